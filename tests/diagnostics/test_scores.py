import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from zoo.diagnostics.scores import crps, stacking
from zoo.models import Mixture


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


def test_stacking_by_hand():
    """Two models that each explain only their own rows get those rows' shares; one that is worse on all gets none."""
    elpd = np.array([[0, -1e4, -5]] * 3 + [[-1e4, 0, -5]]) - 1e6
    np.testing.assert_allclose(stacking(elpd), [0.75, 0.25, 0], atol=1e-6)


@given(st.integers(0, 2**32), st.integers(1, 12), st.floats(0.01, 100))
def test_stacking_weights_meet_the_conditions_for_an_optimum(seed, models, spread):
    elpd = spread * np.random.default_rng(seed).normal(size=(40, models))
    weights, P = stacking(elpd), np.exp(elpd - elpd.max(axis=1, keepdims=True))
    gain = (P / (P @ weights)[:, None]).mean(axis=0)  # of moving weight to each model; Σ weights·gain is 1
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert gain.max() < 1 + 1e-5
