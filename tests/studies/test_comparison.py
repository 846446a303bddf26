import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import zoo
from zoo.models import BayesianLinear, FullBayes, LeastSquares, Method, Polynomial, Ridge, Spec, methods
from zoo.reporting.pages.comparison import sweeps
from zoo.studies.compare import scoring as trials

ALPHA, BETA = 0.01, 25.0
CUBIC = BayesianLinear(alpha=ALPHA, beta=BETA, basis=Polynomial(3, constant=True), intercept=False)


def by_hand(x, y, x_new):
    """The predictive distribution of `CUBIC`, straight from the book."""
    Phi, new = np.vander(x, 4), np.vander(x_new, 4)
    S = np.linalg.inv(ALPHA * np.eye(4) + BETA * Phi.T @ Phi)
    return stats.norm(BETA * new @ S @ Phi.T @ y, np.sqrt(1 / BETA + np.sum(new @ S * new, axis=1)))


def timeless(result):
    found = json.loads(result.to_json())
    return found | {"table": [row | {"seconds": 0} for row in found["table"]]}


@pytest.fixture(scope="module")
def data(sine):
    return zoo.Data(*sine)


@pytest.fixture(scope="module")
def bishop(shared):
    return zoo.read(shared / "prml/curvefitting.csv", target="y")


@pytest.fixture
def broken():
    class Broken(Method):
        def build(self, X, y):
            raise KeyError("oops")

    yield Broken()
    del Spec.known["Broken"]


def test_every_column_matches_brute_force(data):
    x, y = data.X[:, 0], data.y
    held = [by_hand(np.delete(x, i), np.delete(y, i), x[[i]]) for i in range(len(y))]
    mean, sd = np.array([each.mean()[0] for each in held]), np.array([each.std()[0] for each in held])
    z, elpd = (y - mean) / sd, stats.norm.logpdf(y, mean, sd)
    Phi = np.vander(x, 4)
    expected = {
        "elpd": elpd.sum(),
        "se": np.sqrt(30) * elpd.std(ddof=1),
        "rmse": np.sqrt(np.mean((y - mean) ** 2)),
        "crps": np.mean(sd * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)),
        "coverage": np.mean(np.abs(z) < stats.norm.ppf(0.95)),
        "log_evidence": stats.multivariate_normal(cov=Phi @ Phi.T / ALPHA + np.eye(30) / BETA).logpdf(y),
    }
    for options in ({}, {"folds": 30}):
        result = zoo.compare({"line": "ols", "cubic": CUBIC}, data, seed=1, **options)
        assert list(result.table.index) == ["cubic", "line"]
        assert result.table.loc["cubic", list(expected)].to_dict() == pytest.approx(expected, rel=1e-5)
        assert result.table.dse["line"] == pytest.approx(np.sqrt(30) * (result.pointwise.line - elpd).std())
        assert np.isnan(result.table.log_evidence["line"])
        assert result.winner == "cubic"
        assert "cubic wins" in str(result)


@pytest.mark.parametrize("kind", [BayesianLinear, Ridge, LeastSquares])
def test_loo_repeats_the_tuning_as_brute_force_refits_do(bishop, kind):
    model, X, y = kind(basis=Polynomial(5)), bishop.X, bishop.y
    refits = (zoo.fit(model, zoo.Data(np.delete(X, i, 0), np.delete(y, i)), seed=1) for i in range(10))
    expected = [each.log_density(X[[i]], y[[i]])[0] for i, each in enumerate(refits)]
    np.testing.assert_allclose(zoo.compare([model], bishop, seed=1).pointwise.iloc[:, 0], expected, rtol=1e-5)


def test_a_test_set_may_be_a_file_a_frame_arrays_or_data(sine, tmp_path):
    frame = pd.DataFrame({"x": sine[0][:, 0], "t": sine[1]})
    train, test = frame[::2], frame[1::2]
    pd.concat([test, pd.DataFrame({"x": [0.5]})]).to_csv(tmp_path / "test.csv", index=False)
    expected = by_hand(train.x, train.t.to_numpy(), test.x).logpdf(test.t)
    for given in (test, (test[["x"]], test.t), zoo.Data(test, "t"), tmp_path / "test.csv"):
        result = zoo.compare([CUBIC], zoo.Data(train, "t"), seed=1, test=given)
        np.testing.assert_allclose(result.pointwise.iloc[:, 0], expected, rtol=1e-7)
    assert "Test set: " in str(result)  # the file's last row has no target


def test_a_test_set_with_other_categories_is_refused():
    train, test = (pd.DataFrame({"kind": list(kinds) * 3, "y": np.arange(9.0)}) for kinds in ("bcd", "acd"))
    with pytest.raises(ValueError, match="other inputs, categories or target"):
        zoo.compare(["ols"], zoo.Data(train, "y"), test=zoo.Data(test, "y"))


def test_test_rows_with_an_unseen_category_can_be_dropped(tmp_path):
    train, test = (pd.DataFrame({"kind": list(kinds) * 3, "y": np.arange(9.0)}) for kinds in ("bcd", "acd"))
    test.to_csv(tmp_path / "test.csv", index=False)
    known = zoo.compare(["ols"], zoo.Data(train, "y"), test=test[test.kind != "a"])
    for given in (test, tmp_path / "test.csv"):
        result = zoo.compare(["ols"], zoo.Data(train, "y"), test=given, allow_unseen=True)
        assert result.pointwise.equals(known.pointwise) and "3 of 9 rows for unseen categories" in str(result)


def test_scores_are_in_the_targets_own_units(sine):
    frame = pd.DataFrame({"x": sine[0][:, 0], "t": np.exp(sine[1])})
    plain, scaled, logged, by_hand_logged = (
        zoo.compare([LeastSquares(Polynomial(3))], each, seed=1)
        for each in (
            zoo.Data(frame, "t"),
            zoo.Data(frame, formula="I(t * 1000) ~ x"),
            zoo.Data(frame, formula="log(t) ~ x"),
            zoo.Data(*sine),
        )
    )
    columns = ["elpd", "rmse", "crps", "coverage"]
    np.testing.assert_allclose(scaled.table[columns], plain.table[columns], rtol=1e-6)
    assert logged.table.elpd.item() == pytest.approx(by_hand_logged.table.elpd.item() - sine[1].sum())
    medians = np.exp(next(iter(by_hand_logged.trials.values())).rows.predicted)
    assert logged.table.rmse.item() == pytest.approx(np.sqrt(np.mean((medians - frame.t) ** 2)))


def test_near_twins_are_not_told_apart_and_share_the_weight(data):
    models = {"a": Ridge(1e-6, basis=Polynomial(3)), "b": Ridge(2e-6, basis=Polynomial(3)), "line": "ols"}
    result = zoo.compare(models, data, seed=1)
    assert (result.winner, sorted(result.contenders)) == (None, ["a", "b"])
    assert "cannot tell" in result.conclusion[0]
    assert result.table.weight[["a", "b"]].sum() > 0.9


def test_a_lead_that_rests_on_one_row_is_no_win(sine):
    y = sine[1] + 5 * (np.arange(30) == 15)
    loose = BayesianLinear(alpha=ALPHA, beta=1.0, basis=Polynomial(3))
    result = zoo.compare({"tight": CUBIC, "loose": loose}, zoo.Data(sine[0], y), seed=1)
    assert result.table.elpd_diff["tight"] < -100
    assert result.winner is None
    assert "ahead of tight, but too unevenly" in " ".join(result.conclusion)


def test_a_model_that_cannot_be_scored_is_a_row_with_its_reason(data, broken, tmp_path):
    result = zoo.compare({"<b>mine</b>": broken, "ols": "ols"}, data, seed=1)
    assert list(result.table.index) == ["ols", "<b>mine</b>"]
    assert result.table.note.iloc[1] == "KeyError: 'oops'."
    assert json.loads(result.to_json())["table"][1]["elpd"] is None
    page = result.report(tmp_path / "page.html").read_text()
    assert "&lt;b&gt;mine" in page
    assert "<b>mine" not in page
    with pytest.raises(ValueError, match=r"no model could be scored.*no finite density"):
        zoo.compare(["ols"], zoo.Data(np.arange(6.0), 2 * np.arange(6.0)))
    with pytest.raises(ValueError, match="y is constant"):
        zoo.compare(["full-bayes"], zoo.Data(np.arange(6.0), np.ones(6)))


def test_bishops_points_show_evidence_and_loo_against_degree(bishop, tmp_path):
    result = zoo.compare(FullBayes.candidates(bishop.X), bishop, seed=1)
    ((setting, rows),) = sweeps(result)
    assert (setting, list(rows.index)) == ("degree", list(range(10)))
    assert rows.elpd[3] > rows.elpd[[0, 1, 2, 9]].max()
    assert rows.log_evidence[3] > rows.log_evidence[[0, 1, 2, 9]].max()
    page = result.report(tmp_path / "page.html").read_text()
    assert "the evidence is greatest at" in page
    assert f"zoo compare {bishop.source} --target y --model " in page


@pytest.mark.slow
def test_with_no_models_the_whole_zoo_is_tried(data):
    result = zoo.compare(data, seed=1)
    suited = {kind for kind in methods().values() if kind.candidates(data.X)}
    assert {type(result.models[name]) for name in result.pointwise} == suited


def test_resuming_refits_only_new_models_or_changed_data(data, tmp_path, monkeypatch):
    fitted = []
    monkeypatch.setattr(trials, "fit", lambda model, *a, **k: fitted.append(model.name) or zoo.fit(model, *a, **k))
    first = zoo.compare(["ols"], data, resume=tmp_path)
    same = zoo.Data(data.X, data.y)
    same.encode(data.X)  # what this leaves in caches is no change
    second = zoo.compare(["ols", CUBIC], same, resume=tmp_path)
    assert (fitted, second.seed) == (["ols", "bayes-linear"], first.seed)
    zoo.compare(["ols"], zoo.Data(data.X, data.y + 1), resume=tmp_path)
    assert fitted[2:] == ["ols"]


def test_a_cluster_gives_the_same_comparison(data, cluster):
    here, there = (
        zoo.compare(["ols", "full-bayes", CUBIC], data, seed=3, folds=3, scheduler=scheduler)
        for scheduler in (None, cluster.scheduler_address)
    )
    assert timeless(here) == timeless(there)


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ([], {}, "at least one model"),
        (["olz"], {}, "did you mean ols"),
        (["ols"], {"folds": 1}, "folds must be a whole number from 2 to 30"),
        (["ols"], {"folds": 2, "test": "t.csv"}, "not both"),
        (["ols"], {"test": 3}, "test must be"),
        (["ols"], {"test": pd.DataFrame({"x1": [1.0]})}, "no column 'y'"),
        (["ols"], {"test": ([0.1, 0.2], [1.0, np.nan])}, "at least 2 rows"),
        (["ols"], {"budget": -1}, "budget must be"),
    ],
)
def test_bad_arguments_are_refused(data, models, options, message):
    with pytest.raises(ValueError, match=message):
        zoo.compare(models, data, **options)
