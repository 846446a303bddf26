import numpy as np
import pytest
from scipy import optimize, stats

import zoo
from zoo.models import BayesianLinear, Flat, Normal, Robust


@pytest.fixture(scope="module")
def spoilt():
    """A line with three wild rows."""
    rng = np.random.default_rng(0)
    x = np.linspace(0, 10, 50)
    y = 1 + 2 * x + 0.5 * rng.normal(size=50)
    y[-3:] -= [30, 200, 50]
    return zoo.Data(x, y)


def test_the_estimate_is_the_mode(spoilt):
    def loss(p):
        return -stats.t.logpdf(spoilt.y, 4, p[0] + p[1] * spoilt.X[:, 0], 0.5).sum() + 3 * p[1] ** 2 / 2

    best = optimize.minimize(loss, [1, 2], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-12}).x
    found = zoo.estimate(Robust(nu=4, sigma=0.5, alpha=3.0, intercept=Flat()), spoilt)
    np.testing.assert_allclose([found["intercept"], *found["w"]], best, atol=1e-5)


def test_the_gaussian_limit(spoilt):
    shared = {"alpha": 0.5, "intercept": Normal(0, 2)}
    exact = zoo.fit(BayesianLinear(beta=0.01, **shared), spoilt, seed=0).posterior.marginals()
    draws = (
        Robust(nu=1e9, sigma=10.0, **shared)
        .condition(spoilt.X, spoilt.y)
        .referee()
        .draw(np.random.default_rng(0), 5000)
    )
    for name in ("w", "intercept"):
        assert stats.kstest(np.ravel((draws[name] - exact[name].mean()) / exact[name].std()), "norm").pvalue > 1e-5


def test_outliers_do_not_pull_the_line(spoilt):
    fit = zoo.fit(Robust(), spoilt, seed=0)
    assert fit.diagnosis.verdict == "pass"
    assert fit.sample.flat["w"].mean() == pytest.approx(2, abs=0.1)
    assert fit.estimate["w"][0] == pytest.approx(2, abs=0.1)
    assert zoo.estimate("ols", spoilt)["w"][0] < 0


@pytest.mark.slow
def test_mcmc_agrees_with_the_referee(spoilt):
    assert zoo.validate(Robust(), spoilt, seed=0).verdict == "pass"


@pytest.mark.slow
def test_the_whole_model_is_calibrated(spoilt):
    assert zoo.calibrate(Robust(), spoilt.take(np.arange(0, 45, 3)), seed=0).verdict == "pass"
