"""Small, ordinary inputs on which a method could give a wrong number and a pass. Each test holds the right value."""

import tracemalloc

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import zoo
from zoo.models import GP, SE, BayesianLinear, Fourier, FullBayes, Lasso, Normal, Periodic, Ridge, methods

ZOO = [name for name, cls in methods().items() if cls.in_zoo]
LINEAR = [name for name in ZOO if "basis" in methods()[name].__dataclass_fields__]
FEW = {"seed": 1, "draws": 200, "chains": 2}

MONTHS = np.arange(72.0)
SEASON = 20 + 5 * np.sin(2 * np.pi * MONTHS / 12) + 0.3 * np.random.default_rng(0).normal(size=72)


@pytest.mark.parametrize("start", [0, 12 * 10**6])
@pytest.mark.parametrize("name", LINEAR)
def test_a_term_that_is_constant_to_rounding_is_a_constant(name, start):
    """The sixth sine is zero at every whole month."""
    fit = zoo.fit(methods()[name](basis=Fourier(6, period=12)), zoo.Data(start + MONTHS, SEASON), **FEW)
    predicted = fit.predict([start + 72.5]).iloc[0]
    # Nothing is known of that sine's weight, so the mean of its draws is the prior's, within their own error.
    error = 0 if fit.sampler == "exact" else 5 * predicted.f_sd / 100**0.5
    assert predicted["mean"] == pytest.approx(21.29, abs=0.4 + error)


@pytest.mark.parametrize("name", ZOO)
def test_an_input_that_is_constant_to_rounding_is_a_constant(name):
    x, column = MONTHS[:24], np.resize([0.3, 0.1 + 0.2, 0.3], 24)
    noisy, exact = (zoo.fit(name, zoo.Data(np.column_stack([x, c]), SEASON[:24]), **FEW) for c in (column, 0 * x + 0.3))
    found = noisy.predict([[3, 0.31]])
    assert found.equals(exact.predict([[3, 0.31]]))
    assert found["mean"][0] == pytest.approx(noisy.predict([[3, 0.3]])["mean"][0], abs=0.5)


def two_stretches(seed, far=200):
    rng = np.random.default_rng(seed)
    x = np.append(rng.uniform(0, 20, 30), rng.uniform(far, far + 20, 30))
    return x, np.sin(2 * np.pi * x / 5) + 0.1 * rng.normal(size=60)


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 16))])
def test_a_period_is_found_across_a_gap(seed):
    predicted = zoo.fit(GP(Periodic()), zoo.Data(*two_stretches(seed)), seed=seed).predict([111.25]).iloc[0]
    assert predicted["mean"] == pytest.approx(1, abs=0.25)


def test_aliases_that_the_data_cannot_tell_apart_widen_the_band():
    """Over 2,000 units, a cycle more or less moves the phase within a stretch by under 4°."""
    predicted = zoo.fit(GP(Periodic()), zoo.Data(*two_stretches(0, 2000)), seed=1).predict([1011.25]).iloc[0]
    assert predicted.lower < -0.5 and predicted.upper > 0.8


@pytest.mark.parametrize("levels", ["ab", "ba"])
@pytest.mark.parametrize("model", ["ols", Ridge(0), FullBayes(alpha=0)], ids=str)
def test_an_empty_cell_is_not_estimable(model, levels, tmp_path):
    a, b = levels
    table = pd.DataFrame([(a, "u", 10), (a, "v", 30), (b, "u", 40)] * 5, columns=["g", "h", "y"])
    table["y"] += np.random.default_rng(0).normal(size=15)
    fit = zoo.fit(model, zoo.Data(table, formula="y ~ g * h"), seed=1)
    seen, empty = fit.predict({"g": [a, b], "h": ["v", "v"]}).to_dict("records")
    assert seen["mean"] == pytest.approx(table.y[1::3].mean()) and seen["sd"] < 2
    assert (empty["sd"], empty["f_sd"], empty["lower"], empty["upper"]) == (np.inf, np.inf, -np.inf, np.inf)
    assert fit.summary().isna().all(axis=1).sum() == 1
    assert fit.report(tmp_path / "page.html").exists()


@pytest.mark.parametrize("seed", range(20))
def test_a_row_that_decides_its_own_weight_is_refitted(seed, monkeypatch):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=25), np.arange(25) == 0])
    fit = zoo.fit("lasso", zoo.Data(X, X @ [2, 4] + rng.normal(size=25)), seed=seed, draws=250)
    refitted = []
    monkeypatch.setattr("zoo.inference.loo._refitted", lambda fit, rows, *_: refitted.extend(rows) or ())
    list(zoo.inference.loo.held_out_mixtures(fit))
    assert 0 in refitted


def test_the_lassos_estimate_heeds_the_prior_on_the_intercept():
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, (30, 2))
    data = zoo.Data(X, 50 + X @ [2, 0] + rng.normal(size=30))
    found = zoo.estimate(Lasso(penalty=1e-6, sigma=1, intercept=Normal(0, 1)), data)
    flat = zoo.estimate(BayesianLinear(1e-9, 1, intercept=Normal(0, 1)), data)
    np.testing.assert_allclose([found["intercept"], *found["w"]], [flat["intercept"], *flat["w"]], atol=1e-4)

    def loss(p):
        return np.square(data.y - p[0] - X @ p[1:]).sum() + 30 * 3.0 * np.abs(p[1:]).sum() + p[0] ** 2

    best = optimize.minimize(loss, [40, 1, 1], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-11}).x
    found = zoo.estimate(Lasso(penalty=3.0, sigma=1, intercept=Normal(0, 1)), data)
    np.testing.assert_allclose([found["intercept"], *found["w"]], best, atol=1e-5)


def test_validate_tests_the_intercept_and_the_function_at_a_large_offset():
    result = zoo.validate("bayes-linear", zoo.Data(MONTHS, 1e13 + SEASON), seed=1)
    tested = result.legs["model"].table.query("statistic == 'mean'").quantity
    assert result.verdict == "pass" and {"intercept", "f[0]"} <= set(tested)


def test_arviz_takes_a_closed_form():
    import matplotlib.pyplot as plt

    fit = zoo.fit(GP(SE(30, 3), 3.0), zoo.Data(MONTHS, SEASON), seed=1)
    assert az.loo(fit.idata).elpd == pytest.approx(fit.loo().elpd, abs=1)
    plt.close(az.plot_khat(fit.loo()).viz["figure"].item())


@pytest.mark.parametrize("name", ZOO)
def test_idata_takes_memory_like_draws_times_rows(name):
    rng = np.random.default_rng(0)
    x = rng.random(240)
    fit = zoo.fit(name, zoo.Data(x, np.sin(6 * x) + 0.2 * rng.normal(size=240)), seed=1, draws=100)
    tracemalloc.start()
    assert fit.idata["log_likelihood"]["y"].shape == (4, 100, 240)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 8 * 400 * 240 + 40e6


def test_numpy_integers_are_counts():
    assert (
        '"seed": 1'
        in zoo.fit("ols", zoo.Data(MONTHS, SEASON), draws=np.int64(10), chains=np.int32(2), seed=1).to_json()
    )
