import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from zoo.diagnostics.scores import crps, scores, stacking
from zoo.models import FAMILIES, Mixture
from zoo.tables import Data


def folded_mean(mean, sd):
    """E|X| for a Gaussian X."""
    return mean * (2 * stats.norm.cdf(mean / sd) - 1) + 2 * sd * stats.norm.pdf(mean / sd)


@given(st.integers(0, 2**32), st.integers(1, 6), st.floats(-8, 8), st.sampled_from([0.02, 0.04, 1]))
def test_crps_of_a_gaussian_mixture_is_its_closed_form_in_any_units(seed, components, exponent, spread):
    rng, unit = np.random.default_rng(seed), 10**exponent
    loc, sd = spread * rng.normal(size=(components, 5)), 1 + spread * rng.uniform(-0.3, 1, (components, 5))
    weight, y = rng.dirichlet(np.ones(components))[:, None], rng.normal(size=5) * [0, 1, 3, 10, 1000]
    between = weight * weight[:, None] * folded_mean(loc - loc[:, None], np.hypot(sd, sd[:, None]))
    exact = (weight * folded_mean(y - loc, sd)).sum(axis=0) - between.sum(axis=(0, 1)) / 2
    found = crps(Mixture(unit * (loc + 1e4), unit * sd, weight=weight), unit * (y + 1e4))
    np.testing.assert_allclose(found / unit, exact, rtol=5e-3 if spread == 1 else 1e-3)


@pytest.mark.parametrize("y", [-1.0, 0.3, 4.0])
def test_crps_of_heavy_tails_and_of_a_logged_target(y):
    below, above = (lambda x: stats.t.cdf(x, 3) ** 2), (lambda x: stats.t.sf(x, 3) ** 2)
    exact = integrate.quad(below, -np.inf, y)[0] + integrate.quad(above, y, np.inf)[0]
    assert crps(Mixture(np.zeros((1, 1)), 1.0, df=3.0), np.array([y])) == pytest.approx(exact, rel=1e-4)

    mu, sd, cdf = 0.5, 0.8, stats.norm.cdf
    z = (y - mu) / sd
    lognormal = np.exp(y) * (2 * cdf(z) - 1) - 2 * np.exp(mu + sd**2 / 2) * (cdf(z - sd) + cdf(sd / 2**0.5) - 1)
    assert crps(Mixture(np.full((1, 1), mu), sd), np.array([y]), np.exp) == pytest.approx(lognormal, rel=1e-3)


@pytest.mark.parametrize("components", [1, 400])
@pytest.mark.parametrize(
    ("family", "mean", "shape", "exact"),
    [
        ("bernoulli", 0.2, np.nan, lambda mean: stats.bernoulli(mean)),
        ("poisson", 3.0, np.nan, stats.poisson),
        ("poisson", 900.0, np.nan, stats.poisson),
        ("negative-binomial", 20.0, 0.3, lambda mean: stats.nbinom(0.3, 0.3 / (0.3 + mean))),
    ],
)
def test_crps_of_whole_numbers_is_the_sum_over_all_of_them(family, mean, shape, exact, components):
    rng, y = np.random.default_rng(0), np.array([0, 1] if family == "bernoulli" else [0, mean, 2 * mean])
    means, weight = mean * rng.lognormal(0, 0.05, (components, 1)), rng.dirichlet(np.ones(components))[:, None]
    eta = np.tile(np.log(means / (1 - means) if family == "bernoulli" else means), len(y))
    k = np.arange(2 * mean + 700)
    expected = np.square((weight * exact(means).cdf(k)).sum(axis=0) - (k >= y[:, None])).sum(axis=1)
    found = crps(FAMILIES[family].predictive(eta, {"shape": shape}).reweighted(weight), y)
    np.testing.assert_allclose(found, expected, rtol=5e-3)


@pytest.mark.parametrize(
    ("family", "shape", "exact"),
    [
        ("gamma", 0.5, stats.gamma(0.5, scale=2)),
        ("gamma", 30, stats.gamma(30, scale=1 / 30)),
        ("beta", 1, stats.beta(0.5, 0.5)),
    ],
)
def test_crps_of_a_bounded_target(family, shape, exact):
    y, end = np.array([0.02, 0.5, 0.97]), min(exact.support()[1], 60)
    below, above = (lambda x: exact.cdf(x) ** 2), (lambda x: exact.sf(x) ** 2)
    expected = [integrate.quad(below, 0, x)[0] + integrate.quad(above, x, end)[0] for x in y]
    assert crps(FAMILIES[family].predictive(np.zeros((1, 3)), {"shape": shape}), y) == pytest.approx(expected, rel=2e-3)


def test_strata_of_many_draws_have_nearly_their_quantiles_and_crps():
    rng = np.random.default_rng(0)
    loc, scale, y = rng.normal(size=(1000, 3)), rng.lognormal(0, 0.03, (1000, 1)), np.array([-3.0, 0, 1])
    mixture, x = Mixture(loc, scale, df=5.0), np.linspace(-30, 30, 601)[:, None, None] + y
    np.testing.assert_allclose(special.stdtr(5, (mixture.ppf(0.95) - loc) / scale).mean(axis=0), 0.95, atol=1e-3)
    cdf = special.stdtr(5, ((x[1:] + x[:-1]) / 2 - loc) / scale).mean(axis=1)
    exact = 0.1 * np.square(cdf - (np.arange(600) >= 300)[:, None]).sum(axis=0)
    np.testing.assert_allclose(crps(mixture, y), exact, rtol=0.01)


def test_a_continuous_prediction_of_a_whole_number_has_a_mass_however_far_out():
    y, uniform = np.array([0.0, 2, -30, 30]), np.full(4, 0.25)
    found = scores(Mixture(np.zeros((1, 4)), 1.5), Data(y, y), np.arange(4), uniform)
    outer, inner = stats.norm(0, 1.5).sf(np.abs(y) + 0.5), stats.norm(0, 1.5).sf(np.abs(y) - 0.5)
    np.testing.assert_allclose(found.whole_elpd, np.log(inner - outer))
    assert found.whole_pit[1] == pytest.approx(1 - inner[1] + 0.25 * (inner - outer)[1])


def test_stacking_by_hand():
    """Two models that each explain only their own rows get those rows' shares; one that is worse on all gets none."""
    elpd = np.array([[0, -1e4, -5]] * 3 + [[-1e4, 0, -5]]) - 1e6
    np.testing.assert_allclose(stacking(elpd), [0.75, 0.25, 0], atol=1e-6)
    np.testing.assert_allclose(stacking(elpd, np.array([1, 1, 2, 6])), [0.4, 0.6, 0], atol=1e-6)


@given(st.integers(0, 2**32), st.integers(1, 12), st.floats(0.01, 100))
def test_stacking_weights_meet_the_conditions_for_an_optimum(seed, models, spread):
    elpd = spread * np.random.default_rng(seed).normal(size=(40, models))
    weights, P = stacking(elpd), np.exp(elpd - elpd.max(axis=1, keepdims=True))
    gain = (P / (P @ weights)[:, None]).mean(axis=0)  # of moving weight to each model; Σ weights·gain is 1
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert gain.max() < 1 + 1e-5
