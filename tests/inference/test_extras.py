"""A fit carries its rows' weights, errors, trials, offsets and groups through to all that follows from it."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import zoo
from zoo.inference import loo
from zoo.models import GLM

rng = np.random.default_rng(0)
N = 40
TABLE = pd.DataFrame(
    {"x": rng.normal(size=N), "n": rng.integers(1, 9, N), "w": rng.integers(1, 5, N), "g": np.resize([*"dcba"], N)}
).assign(y=lambda table: rng.binomial(table.n, special.expit(table.x)))
NEW = pd.DataFrame({"x": [-1.0, 2.0], "n": [20, 5]})


def linear_predictor(fit, table):
    """Draws × rows, for the draws that predictions average over."""
    return fit.components["intercept"][:, None] + fit.components["w"] @ table[["x"]].to_numpy().T


@pytest.fixture(scope="module")
def counts():
    return zoo.fit(GLM("poisson"), zoo.Data(TABLE, formula="y ~ x + offset(log(n))", weights="w"), seed=1)


@pytest.fixture(scope="module")
def successes():
    return zoo.fit("glm", zoo.Data(TABLE, formula="y ~ x", trials="n"), seed=1)


def test_a_prediction_has_its_rows_offset(counts):
    rates, found = NEW.n.to_numpy() * np.exp(linear_predictor(counts, NEW)), counts.predict(NEW, level=0.8)
    np.testing.assert_allclose(found["mean"], rates.mean(axis=0))
    np.testing.assert_allclose(found["sd"] ** 2, rates.mean(axis=0) + rates.var(axis=0))
    np.testing.assert_allclose(found[["mean_lower", "mean_upper"]].T, np.quantile(rates, [0.1, 0.9], axis=0), rtol=5e-3)
    np.testing.assert_allclose(counts.log_density(NEW, [4, 0]), np.log(stats.poisson.pmf([4, 0], rates).mean(axis=0)))
    np.testing.assert_allclose(counts.functions(NEW, 3), NEW.n.to_numpy() * counts.functions(NEW.assign(n=1), 3))
    point = zoo.estimate(counts.given, counts.data)
    np.testing.assert_allclose(point.predict(NEW), NEW.n * np.exp(point["intercept"] + point["w"][0] * NEW.x))
    assert counts.predict(NEW.assign(n=[np.nan, 1])).isna().all(axis=1).tolist() == [True, False]
    assert "Family: poisson, log link" in str(counts)


def test_a_prediction_has_its_rows_trials_or_one(successes):
    p = special.expit(linear_predictor(successes, NEW))
    np.testing.assert_allclose(successes.predict(NEW[["x"]])["mean"], p.mean(axis=0))
    np.testing.assert_allclose(successes.predict(NEW)["mean"], NEW.n * p.mean(axis=0))
    assert successes.predict(NEW[["x"]], trials=NEW.n[::-1]).equals(successes.predict(NEW))
    np.testing.assert_allclose(
        successes.log_density(NEW, [3, 5]), np.log(stats.binom.pmf([3, 5], NEW.n, p).mean(axis=0))
    )
    with pytest.raises(ValueError, match="need their trials"):
        successes.log_density(NEW[["x"]], [1, 0])
    assert successes.update(NEW, [3, 5]).data.extras["trials"].tolist() == [*TABLE.n, 20, 5]


def test_arviz_gets_whole_numbers_and_the_extras(counts):
    tree = counts.idata
    assert tree.observed_data.y.dtype.kind == tree.posterior_predictive.y.dtype.kind == "i"
    np.testing.assert_allclose(tree.constant_data.offset, np.log(TABLE.n))
    rate = TABLE.n * np.exp(tree.posterior.intercept[0, 0].item() + tree.posterior.w[0, 0].item() * TABLE.x)
    np.testing.assert_allclose(tree.log_likelihood.y[0, 0], TABLE.w * stats.poisson.logpmf(TABLE.y, rate))


def test_weights_score_as_repeated_rows_do(counts):
    """Under the same draws, so that there is no Monte Carlo error between the two."""
    repeated = zoo.Data(TABLE.loc[TABLE.index.repeat(TABLE.w)], formula=counts.data.formula)
    posterior = counts.model.condition(repeated.X, repeated.y, **repeated.extras)
    twin = type(counts)(counts.model, repeated, posterior, counts.sample, counts.settings, counts.form, 0)
    ours, theirs = counts.loo(), twin.loo()
    assert (ours.elpd, ours.se, ours.p) == pytest.approx((theirs.elpd, theirs.se, theirs.p))


def test_a_refit_leaves_out_one_copy_of_a_row(counts, monkeypatch):
    monkeypatch.setattr(loo, "MOST_LEVERAGE", 0.0)
    fitted, original = [], loo.Fitted.of
    monkeypatch.setattr(
        loo.Fitted, "of", lambda model, data, settings: fitted.append(data) or original(model, data, settings)
    )
    row = TABLE.w.idxmax()
    assert loo.leave_one_out(counts, np.array([row])).table.refitted.all()
    assert fitted[0].extras["weights"].tolist() == (TABLE.w - (TABLE.index == row)).tolist()


def test_the_pit_of_a_whole_number_is_uniform():
    rng = np.random.default_rng(1)
    x = rng.normal(size=400)
    fit = zoo.fit("glm", zoo.Data(x, rng.random(400) < special.expit(x - 1)), seed=1, draws=100)
    assert stats.kstest(fit.held_out.table.pit, "uniform").pvalue > 1e-4


def test_retuning_keeps_the_weights():
    data, model = zoo.Data(TABLE[:12], formula="y ~ x + offset(n)", weights="w"), "ridge"
    rest = zoo.fit(model, data.take(np.arange(1, 12)), seed=1)
    expected = rest.log_density(TABLE[:1], TABLE.y[:1])[0]
    assert zoo.fit(model, data, seed=1).held_out.table.elpd[0] == pytest.approx(expected)


def test_a_saved_fit_keeps_its_groups_and_extras(tmp_path):
    data = zoo.Data(TABLE, formula="y ~ x + (1 | g) + offset(n / 3)", weights="w")
    fit = zoo.fit("glm", data, seed=1, draws=50)
    loaded, new = zoo.load(fit.save(tmp_path / "fit.nc")), NEW.assign(g=["b", "unseen"], w=[2, 3])
    assert loaded.predict(new).equals(fit.predict(new)) and loaded.data.fingerprint == data.fingerprint
    assert loaded.idata.posterior["g"].to_numpy().tolist() == [*"abcd"]


def test_a_familys_refusal_names_the_line(tmp_path):
    (path := tmp_path / "t.csv").write_text("Claims by x\nx,claims\n1,2\n2,\n3,1\n4,-1\n5,0\n")
    with pytest.raises(ValueError, match=r"t\.csv: column 'claims', line 6: -1 is negative"):
        zoo.fit(GLM("poisson"), zoo.read(path, "claims"))
    with pytest.raises(ValueError, match="as it stands, not for log1p"):
        zoo.fit(GLM("poisson"), zoo.Data(TABLE, formula="log1p(y) ~ x"))


def test_0s_and_1s_stay_gaussian_for_a_gaussian_method_and_for_scikit_learn():
    X, y = TABLE[["x"]], (TABLE.y > 1).astype(float)
    assert "GLM(family='bernoulli')" in zoo.fit("ols", zoo.Data(X, y), seed=1).model_check.command
    assert zoo.Regressor("glm", draws=20).fit(X, y).fit_.model.family_name == "gaussian"
    assert zoo.Regressor(GLM("bernoulli"), draws=20).fit(X, y).fit_.model.family_name == "bernoulli"


def test_sample_weight_is_that_of_weighted_least_squares():
    found = zoo.Regressor("ols").fit(TABLE[["x"]], TABLE.y, sample_weight=TABLE.w).predict(NEW[["x"]])
    np.testing.assert_allclose(found, np.polyval(np.polyfit(TABLE.x, TABLE.y, 1, w=np.sqrt(TABLE.w)), NEW.x))
