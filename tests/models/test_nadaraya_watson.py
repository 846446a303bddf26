import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from statsmodels.nonparametric.kernel_regression import KernelReg
from zoo.models.engines.smoother import posterior

import zoo
from zoo.models import LogNormal, NadarayaWatson
from zoo.studies.validate import subsets

PRIORS = NadarayaWatson(bandwidth=LogNormal(-2.5, 1), sigma=LogNormal(-2, 1))


def waves(rows, inputs=1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((rows, inputs))
    return X, np.sin(2 * np.pi * X).sum(axis=1) + 0.2 * rng.normal(size=rows)


def brute_log_density(X, y, at, target, h, sigma):
    log_kappa = special.log_softmax(-np.square((X - at) / h).sum(axis=1) / 2)
    return special.logsumexp(log_kappa + stats.norm.logpdf(target, y, sigma))


@pytest.mark.parametrize("bandwidth", [(0.05,), (0.1, 0.3)])
def test_the_mean_is_statsmodels(bandwidth):
    (X, y), new = waves(200, len(bandwidth)), waves(40, len(bandwidth), seed=1)[0]
    theirs = KernelReg(y, X, "c" * len(bandwidth), reg_type="lc", bw=bandwidth, rng=0).fit(new)[0]
    fit = zoo.fit(NadarayaWatson(bandwidth=bandwidth), zoo.Data(X, y), seed=0)
    np.testing.assert_allclose(fit.predict(new)["mean"], theirs, atol=1e-10)


def test_the_bandwidth_is_statsmodels():
    X, y = waves(100)
    theirs = abs(KernelReg(y, X, "c", reg_type="lc", bw="cv_ls", rng=0).bw[0])
    assert zoo.estimate("nadaraya-watson", zoo.Data(X, y))["bandwidth"] == pytest.approx(theirs, abs=1e-4)


@given(st.floats(0.003, 1), st.floats(0.005, 1), st.floats(-1, 2), st.floats(-30, 30))
def test_the_predictive_is_the_parzen_density(h, sigma, at, target):
    X, y = waves(300)
    found = NadarayaWatson(bandwidth=h, sigma=sigma).condition(X, y).predictive(np.array([[at]]), None)
    kappa = special.softmax(-np.square((X[:, 0] - at) / h) / 2)
    assert found.std()[0] ** 2 == pytest.approx(sigma**2 + kappa @ y**2 - (kappa @ y) ** 2, rel=1e-7)
    assert found.logpdf(np.array([target]))[0] == pytest.approx(brute_log_density(X, y, at, target, h, sigma), rel=1e-6)
    assert kappa @ stats.norm.cdf(found.ppf(0.05), y, sigma) == pytest.approx(0.05, abs=1e-7)


def test_draws_follow_the_predictive(sine):
    found = NadarayaWatson().condition(*sine).predictive(np.array([[0.3]]), None)
    draws = found.rvs(np.random.default_rng(0), 2000)[:, 0]
    many = NadarayaWatson().condition(*sine).predictive(np.full((2000, 1), 0.3), None)
    assert stats.kstest(many.cdf(draws), "uniform").pvalue > 1e-5


def test_the_textbook_density_is_the_quadratures(sine):
    X, y = np.round(sine[0], 1), sine[1]  # ties, some of them replicates
    logp, grid = NadarayaWatson().build(X, y).compile_logp(mode="FAST_COMPILE"), NadarayaWatson().condition(X, y).grid
    for u in ([-3.0, -2.0], [-1.0, 0.5], [-6.0, -4.0]):
        point = {"bandwidth_interval__": np.array(u[0]), "sigma_interval__": np.array(u[1])}
        assert logp(point) == pytest.approx(grid.quadrature.log_density(np.array([u]))[0], rel=1e-9)


def test_loo_is_that_of_refits(sine):
    X, y = sine
    ours = zoo.fit(PRIORS, zoo.Data(X, y), seed=0).held_out.table["elpd"].to_numpy()
    for n in (0, 11, ours.argmin()):
        rest = np.arange(len(y)) != n
        refit = PRIORS.condition(X[rest], y[rest]).predictive(X[[n]], None).logpdf(y[[n]])
        assert ours[n] == pytest.approx(refit[0], abs=5e-3)


def test_the_table_of_distances_gives_the_exact_posterior(monkeypatch):
    X, y = waves(600)
    y[7] += 3
    tabulated = NadarayaWatson().condition(X, y).grid
    monkeypatch.setattr(posterior, "EXACT_ROWS", 1000)
    mean, sd = NadarayaWatson().condition(X, y).grid.moments
    assert np.abs((tabulated.moments[0] - mean) / sd).max() < 0.05
    np.testing.assert_allclose(tabulated.moments[1], sd, rtol=0.03)


def test_a_table_that_starts_far_from_the_posterior_still_finds_it(monkeypatch):
    X, y = waves(600)
    mean, sd = NadarayaWatson().condition(X, y).grid.moments
    monkeypatch.setattr(posterior.ParzenPosterior, "best_bandwidth", 1e-5)
    monkeypatch.setattr(posterior.ParzenPosterior, "best_sigma", 1e3)
    monkeypatch.setattr(posterior, "MOST_TABLES", 1)
    assert np.abs((NadarayaWatson().condition(X, y).grid.moments[0] - mean) / sd).max() < 0.05


def test_a_table_invents_no_second_mode(shared, monkeypatch):
    """Neighbouring diamonds have nearly the same price, which misleads a table far from its centre."""
    monkeypatch.setattr(subsets, "BRIEF_ROWS", 2000)
    part, _ = subsets.subset(NadarayaWatson(), zoo.read(shared / "real" / "diamonds.csv", "price"), brief=True)
    model, rows = NadarayaWatson().resolve(part.X, part.y), zoo.models.spread_rows(part.X, 600)
    tabulated = model.condition(part.X[rows], part.y[rows]).grid.moments
    monkeypatch.setattr(posterior, "EXACT_ROWS", 1000)
    np.testing.assert_allclose(tabulated, model.condition(part.X[rows], part.y[rows]).grid.moments, rtol=0.03)


def test_repeated_rows_leave_the_bandwidth_alone(sine):
    X, y = sine
    once, thrice = (zoo.Data(np.repeat(X, k, axis=0), np.repeat(y, k)) for k in (1, 3))
    assert zoo.estimate(PRIORS, thrice)["bandwidth"] == pytest.approx(zoo.estimate(PRIORS, once)["bandwidth"], rel=0.01)
    medians = [np.median(zoo.fit("nadaraya-watson", data, seed=0).sample.flat["bandwidth"]) for data in (once, thrice)]
    assert medians[1] > 0.7 * medians[0]


def test_replicates_show_the_noise_and_rounded_targets_get_no_spikes():
    x = np.repeat([0.0, 1.0, 2.0], 60)
    y = np.round(20 * x**2 + 2 * np.random.default_rng(0).normal(size=180))
    fit = zoo.fit("nadaraya-watson", zoo.Data(x, y), seed=0)
    found = fit.predict([0, 1, 2])
    np.testing.assert_allclose(found["upper"] - found["lower"], 2 * stats.norm.ppf(0.95, scale=2), rtol=0.4)
    assert fit.sample.flat["sigma"].min() >= 0.5


def test_a_far_query_gets_the_nearest_row(sine):
    X, y = sine
    found = zoo.fit("nadaraya-watson", zoo.Data(X, y), seed=0).predict([-1e99, -1e4, 1e17, 1e99])
    assert np.isfinite(found.to_numpy()).all()
    np.testing.assert_allclose(found["mean"], y[[0, 0, -1, -1]])


def test_an_idle_input_gets_a_wide_bandwidth():
    X, y = waves(200)
    idle = np.random.default_rng(1).random(200)
    fit = zoo.fit("nadaraya-watson", zoo.Data(np.column_stack([1e6 * X, 1e6 * idle]), y), seed=0)
    useful, useless = fit.sample.flat["bandwidth"].mean(axis=0)
    assert useless > 4 * useful


@pytest.mark.parametrize("inputs", [pytest.param(1, marks=pytest.mark.slow), 2])
def test_many_rows_need_little_memory(inputs):
    X, y = waves(100_000, inputs)
    new = 0.1 + 0.8 * waves(50, inputs, seed=1)[0]
    tracemalloc.start()
    found = zoo.fit(NadarayaWatson(scored=200), zoo.Data(X, y), seed=0).predict(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6
    assert np.sqrt(np.mean((found["mean"] - np.sin(2 * np.pi * new).sum(axis=1)) ** 2)) < 0.05


@pytest.mark.slow
def test_mcmc_agrees_with_the_referee(sine):
    assert zoo.validate("nadaraya-watson", zoo.Data(*sine), seed=0).verdict == "pass"
