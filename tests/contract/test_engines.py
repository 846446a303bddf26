"""Each engine's own log density is its method's PyMC model's, up to a constant. The net's test is among its own."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from zoo.models.engines.gp.likelihood import with_solver
from zoo.models.engines.smoother.likelihood import exact
from zoo.models.horseshoe import LOCAL, prior_sd

from zoo.inference.coordinates import Whitened
from zoo.inference.samplers.density import Density
from zoo.models import (
    GP,
    SE,
    Above,
    FullBayes,
    Gamma,
    Horseshoe,
    KernelRidge,
    Lasso,
    LeastSquares,
    Matern32,
    NadarayaWatson,
    Normal,
    Polynomial,
    Ridge,
    Robust,
    in_chains,
)

rng = np.random.default_rng(0)
X = 3 + rng.random((30, 2))
Y = 5 + np.sin(4 * X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=30)


def log_density(model, x):
    """At each row of unconstrained values, Jacobians included."""
    logp = Density(model, 0).logp
    return np.concatenate([logp.graph.batched(row[None], *logp.arguments)[0] for row in x])


def plain_log_density(model, draws):
    """At flat draws, in the variables' own units."""
    import pymc as pm

    plain = pm.model.transform.remove_value_transforms(model)
    return log_density(plain, Density(plain, 0).vectors(in_chains(draws, 1))[0])


def some_draws(posterior):
    return posterior.draw(np.random.default_rng(0), 1, 5, lambda fraction: None).flat


def assert_differ_by_a_constant(ours, theirs, tolerance=1e-7):
    assert np.ptp(theirs) > 0.01
    assert np.ptp(ours - theirs) < tolerance


@pytest.mark.parametrize("model", [Lasso(), Lasso(0.1, basis=Polynomial(2)), Lasso(basis=Polynomial(2))], ids=repr)
def test_lasso(model):
    posterior = model.condition(X, Y)
    draws = some_draws(posterior)
    u = np.linalg.solve(posterior.design.from_prior, draws["theta"][:, 1:].T)
    h = posterior.hypers.filled(draws, 5)
    ours = posterior.log_joint(h, posterior.design.rss(draws["theta"]), np.abs(u).sum(axis=0))
    ours += sum(prior.logpdf(h[name]) for name, prior in posterior.hypers.priors.items())
    assert_differ_by_a_constant(ours, plain_log_density(posterior.textbook(), draws))


@pytest.mark.parametrize("model", [Horseshoe(basis=Polynomial(2)), Horseshoe(0.5, intercept=Normal(0, 2))], ids=repr)
def test_horseshoe(model):
    """The marginal likelihood of the scales, times the Gaussian that the sampler draws the weights from."""
    posterior = model.condition(X, Y)
    draws = some_draws(posterior)
    h, theta = posterior.hypers.filled(draws, 5), draws["theta"]
    factors = list(map(posterior._factoriser.given, prior_sd(h, draws["local"]), h["sigma"]))
    ours = np.array([factor.log_evidence for factor in factors])
    unknowns = np.column_stack([theta[:, 0], np.linalg.solve(posterior.design.from_prior, theta[:, 1:].T).T])
    for k, factor in enumerate(factors):  # a draw is linear in its noise, which gives its mean and a root
        noises = np.eye(unknowns.shape[1] + 1)[:, 1:]
        mean, *steps = (factor.draw(SimpleNamespace(normal=lambda size, z=z: z)) for z in noises)
        root = (steps - mean).T
        ours[k] -= np.linalg.slogdet(root)[1] + np.square(np.linalg.solve(root, unknowns[k] - mean)).sum() / 2
    ours += posterior.hypers.log_density(draws) + LOCAL.logpdf(draws["local"]).sum(axis=1)
    assert_differ_by_a_constant(ours, plain_log_density(posterior.textbook(), draws))


@pytest.mark.parametrize(
    "model", [Robust(basis=Polynomial(2)), Robust(intercept=Normal(1, 2)), Robust(alpha=2, intercept=False)], ids=repr
)
def test_robust(model):
    posterior = model.condition(X, Y)
    fast, textbook = Density(posterior.collapsed(), 0), posterior.textbook()
    x = fast.centre + 0.1 * rng.normal(size=(5, len(fast.centre)))
    draws = posterior.complete({name: values[0] for name, values in fast.variables(x[None]).items()}, rng)
    theirs = log_density(textbook, Density(textbook, 0).vectors(in_chains(draws, 1))[0])
    assert_differ_by_a_constant(log_density(fast.model, x), theirs, 1e-6)


def in_the_engines_coordinates(posterior, draws):
    """The model's density, in coordinates in which the engine says that all but the hyperparameters are N(0, I)."""
    textbook = posterior.textbook()
    whitened = Whitened(textbook, posterior.coordinates(textbook))
    z = whitened.coordinates(in_chains(draws, 1))[0]
    return z, log_density(whitened.model, z)


@pytest.mark.parametrize(
    "model",
    [LeastSquares(Polynomial(2)), Ridge(Above(0.1, Gamma(2, 1))), FullBayes(basis=Polynomial(3), intercept=False)],
    ids=repr,
)
def test_gaussian_linear(model):
    posterior = model.condition(X, Y)
    draws = some_draws(posterior)
    z, theirs = in_the_engines_coordinates(posterior, draws)
    ours = posterior.log_posterior(posterior.hypers.coordinates(draws))
    assert_differ_by_a_constant(ours - np.square(z[:, len(posterior.hypers) :]).sum(axis=1) / 2, theirs, 1e-6)


@pytest.mark.parametrize(
    "model", [KernelRidge(SE(0.4)), KernelRidge(SE(0.5), 0.1, Polynomial(1)), GP(SE(0.5, 1), 0.2)], ids=repr
)
def test_kernel_ridge_and_a_fixed_gp(model):
    posterior = model.condition(X, Y)
    draws = some_draws(posterior)
    z, theirs = in_the_engines_coordinates(posterior, draws)
    ours = posterior.marginal_likelihood(draws) - np.square(z[:, "sigma" in draws :]).sum(axis=1) / 2
    assert_differ_by_a_constant(ours, theirs, 1e-4)  # K and its jitter keep about six digits


@pytest.mark.parametrize(
    ("model", "inputs", "tolerance"),
    [
        (GP(mean=Polynomial(1)), 2, 1e-6),
        (GP(Matern32(), Above(0.05, Gamma(2, 5)), solver="state-space"), 1, 1e-6),
        (GP(SE(), solver="low-rank"), 1, 0.5),
    ],
    ids=repr,
)
def test_gp(model, inputs, tolerance):
    posterior = model.condition(X[:, :inputs], Y)
    draws = some_draws(posterior)
    ours = plain_log_density(with_solver(posterior.model, posterior.process), draws)
    assert_differ_by_a_constant(ours, plain_log_density(posterior.textbook(), draws), tolerance)
    # The sampler integrates the mean out as well, as the closed form does.
    plain = posterior.model.plain(posterior.data)
    np.testing.assert_allclose(posterior.marginal_likelihood(draws), plain.marginal_likelihood(draws), atol=tolerance)


def test_nadaraya_watson():
    posterior = NadarayaWatson().condition(np.round(X, 1), Y)
    draws = some_draws(posterior)
    ours = exact(posterior.others, Y)(draws["stretch"], draws["sigma"]).diagonal() + posterior.hypers.log_density(draws)
    assert_differ_by_a_constant(ours, plain_log_density(posterior.textbook(), draws))


def test_any_coordinates_leave_the_posterior_as_it_is():
    """Even absurd ones: the density in z is the density in x times the Jacobian."""
    import pymc as pm

    from zoo.models import Whitening

    with pm.Model() as model:
        scale = pm.HalfNormal("scale")
        pm.Normal("x", 0, scale, shape=2)
    axes = np.array([[1.0, 3.0], [0.0, -0.2]])
    whitened = Whitened(model, [Whitening(("x",), np.array([7.0, -1]), axes, centre=scale**2, scale=1 / scale)])
    z = rng.normal(size=(5, 3))
    s = np.exp(whitened.blocks[0].origin + z[:, :1])
    x = [7, -1] + (s**2 + z[:, 1:] / s) @ axes.T
    stated = stats.halfnorm.logpdf(s[:, 0]) + stats.norm(0, s).logpdf(x).sum(axis=1) - np.log(s[:, 0])
    assert_differ_by_a_constant(log_density(whitened.model, z), stated, 1e-6)
    np.testing.assert_allclose(whitened.coordinates({"scale": s.T, "x": x[None]})[0], z)
