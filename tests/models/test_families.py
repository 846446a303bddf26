"""Each family against SciPy's distribution, and its PyMC statement against its NumPy one."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

from zoo.models import FAMILIES, Observations

rng = np.random.default_rng(0)
ETA = rng.normal(0.5, 0.7, (3, 6))
H = {"sigma": np.array([[0.5], [1], [2]]), "df": np.array([[3.0], [5], [30]]), "shape": np.array([[0.8], [4], [20]])}
EXTRAS = {
    "offset": rng.normal(size=6),
    "weights": np.array([1, 2, 0.5, 3, 1, 1.5]),
    "se": rng.random(6),
    "trials": np.array([1.0, 2, 5, 9, 40, 300]),
}

pytestmark = [pytest.mark.parametrize("name", FAMILIES), pytest.mark.parametrize("plain", [True, False])]


def outside(name, offset=0.0, weights=1.0, se=0.0, trials=1):
    """SciPy's distribution for each draw and row."""
    eta, k = ETA + offset, H["shape"]
    s, p, mu = np.sqrt(H["sigma"] ** 2 / weights + se**2), special.expit(eta), np.exp(eta)
    return {
        "gaussian": stats.norm(eta, s),
        "student": stats.t(H["df"], eta, s),
        "bernoulli": stats.bernoulli(p),
        "binomial": stats.binom(np.asarray(trials, dtype=int), p),
        "poisson": stats.poisson(mu),
        "negative-binomial": stats.nbinom(k, k / (k + mu)),
        "gamma": stats.gamma(k * weights, scale=mu / (k * weights)),
        "beta": stats.beta(p * k, (1 - p) * k),
    }[name]


def case(name, plain):
    family = FAMILIES[name]
    extras = {} if plain else {key: EXTRAS[key] for key in family.accepts}
    h, theirs = {key: H[key] for key in family.parameters}, outside(name, **extras)
    y = theirs.rvs(random_state=1)[1].astype(float)
    copies = extras.get("weights", 1) if family.weights_count else 1
    log_density = theirs.logpmf(y) if family.discrete else theirs.logpdf(y)
    return family, h, Observations(y, y, **extras), theirs, log_density, copies


def test_the_predictive_is_scipys(name, plain):
    family, h, data, theirs, log_density, copies = case(name, plain)
    ours = family.predictive(ETA, h).given(**data.extras)
    np.testing.assert_allclose(ours.component_logpdf(data.y), log_density, rtol=1e-9)
    np.testing.assert_allclose(ours.component_cdf(data.y), theirs.cdf(data.y), rtol=1e-9)
    np.testing.assert_allclose(ours.loc, theirs.mean())
    np.testing.assert_allclose(ours.component_variance() + 0 * ETA, theirs.var())
    np.testing.assert_array_equal(ours.copies, copies)
    for q in (0.01, 0.3, 0.95):
        y = ours.ppf(q)
        if family.discrete:
            assert np.all(theirs.cdf(y).mean(axis=0) >= q) and np.all(theirs.cdf(y - 1).mean(axis=0) < q)
        else:
            np.testing.assert_allclose(theirs.cdf(y).mean(axis=0), q, rtol=1e-5)


def test_draws_have_a_uniform_pit(name, plain):
    family, h, data, *_ = case(name, plain)
    ours, rng = family.predictive(ETA, h).given(**data.extras), np.random.default_rng(2)
    pit = np.array([ours.pit(y, rng.random(6)) for y in ours.rvs(rng, 400)])
    pit = pit[:, (pit < 1).all(axis=0)]  # a beta with a small shape has draws that round to 1
    assert pit.size and all(stats.kstest(row, "uniform").pvalue > 1e-6 for row in pit.T)


def test_the_samplers_likelihood_and_its_slope(name, plain):
    family, h, data, _, log_density, copies = case(name, plain)
    gap = family.log_likelihood(ETA, h, data) - copies * log_density
    np.testing.assert_allclose(gap - gap[0], 0, atol=1e-9)
    below, at, above = (family.log_likelihood(ETA + step, h, data) for step in (-1e-4, 0, 1e-4))
    slope, curvature = family.derivatives(ETA, h, data)
    np.testing.assert_allclose(slope, (above - below) / 2e-4, rtol=1e-5, atol=1e-7)
    if name not in ("student", "beta"):  # these give Fisher's information
        np.testing.assert_allclose(curvature, (2 * at - above - below) / 1e-8, rtol=1e-3, atol=1e-4)


def test_the_pymc_likelihood_is_scipys(name, plain):
    family, h, data, _, log_density, copies = case(name, plain)
    with pm.Model() as model:
        t, parameters = pm.Data("t", data.y, dims="row"), {key: pm.math.constant(x[1, 0]) for key, x in h.items()}
        family.observe(pm.math.constant(ETA[1]), parameters, t, **data.extras)
    assert model.logp().eval(mode="FAST_COMPILE") == pytest.approx((copies * log_density[1]).sum())
