"""Every solver against `pm.gp.Marginal` and against the book's formulas written with explicit inverses."""

import numpy as np
import pytest
from scipy import stats
from zoo.models.engines.gp.likelihood import with_solver
from zoo.models.parts.inducing import Neighbours

from zoo.models import (
    GP,
    SE,
    Exponential,
    Linear,
    Matern32,
    Matern52,
    MaternBlend,
    Normal,
    Periodic,
    Polynomial,
    PolynomialKernel,
    RationalQuadratic,
)

CASES = [
    ("dense", Matern52(), 3),
    ("dense", MaternBlend(), 2),
    ("dense", SE() + SE() * Periodic() + RationalQuadratic(), 1),
    ("dense", (Matern32(inputs=[1]) + Linear()) * Exponential() + PolynomialKernel(2), 2),
    ("state-space", Exponential(), 1),
    ("state-space", Matern32(), 1),
    ("state-space", Matern52() + Exponential(), 1),
    ("low-rank", SE(), 1),
    ("low-rank", SE() + Linear(), 2),
    # With every other row as a neighbour it is exact.
    ("neighbours", MaternBlend(), 3),
    pytest.param(("neighbours", Matern32(inputs=[1]) * Periodic(inputs=[0]) + Linear(), 2), marks=pytest.mark.slow),
]


def sample(inputs, rows=150):
    """Unsorted, with ties."""
    rng = np.random.default_rng(inputs)
    X = rng.integers(0, 400, (rows, inputs)) / 100
    return X, 3 + np.sin(2 * X[:, 0]) + 0.3 * X[:, -1] + 0.2 * rng.normal(size=rows)


@pytest.fixture(scope="module", params=CASES, ids=lambda case: f"{case[0]}: {case[1]}")
def case(request):
    """A posterior, a θ that it could have drawn, and the tolerance that its solver is held to."""
    solver, kernel, inputs = request.param
    model, rows = GP(kernel, mean=Normal(2, 1.5), solver=solver), sample(inputs, 40 if solver == "neighbours" else 150)
    if solver == "neighbours":
        exact = model.replaced(solver="dense").condition(*rows)
        model = model.replaced(solver=Neighbours([exact.covariance.at(exact.covariance.hypers.quantiles(0.3))], 39, 40))
    posterior = model.condition(*rows)
    assert posterior.process.solver.name == solver
    theta = posterior.theta * 1.03 if solver == "low-rank" else posterior.covariance.at(posterior.log_posterior.centre)
    return posterior, theta, 2e-2 if solver == "low-rank" else 1e-8


def by_the_book(posterior, theta, X_new, rows=slice(None), term=None):
    """The mean's prior goes into the kernel as a constant."""
    X, t = posterior.X[rows], posterior.y[rows] - 2
    k = posterior.covariance.pinned(posterior.model.kernel, theta, [])[0]
    part, level = (k, 1) if term is None else (k.kernels[term], term == 0)
    inverse = np.linalg.inv(k(X) + 1.5**2 + theta[-1] ** 2 * np.eye(len(X)))
    cross = part(X_new, X) + level * 1.5**2
    return 2 * level + cross @ inverse @ t, part(X_new) + level * 1.5**2 - cross @ inverse @ cross.T


def new_inputs(posterior):
    """Before, among, on and after the training rows, out of order."""
    return np.vstack([np.outer([4.3, -0.2, 1.234, 9.0, 2.0005], np.ones(posterior.X.shape[1])), posterior.X[:2]])


def test_log_density_is_that_of_pm_gp(case):
    posterior, theta, tolerance = case
    model, covariance = posterior.textbook(), posterior.covariance
    logp = model.compile_logp(mode="FAST_COMPILE")
    point = {f"{name}_log__": np.log(theta[at]) for name, at in covariance.variables.items()}
    # The joint density is quadratic in the mean's weight, so three values give its integral.
    low, middle, high = (logp(point | {"intercept": level}) for level in (1.0, 2.0, 3.0))
    bend, slope = 2 * middle - low - high, (high - low) / 2
    expected = middle + slope**2 / (2 * bend) + np.log(2 * np.pi / bend) / 2
    # PyMC adds 1e-12 to r², which moves the Exponential's diagonal by 1e-6.
    tolerance = max(tolerance, 1e-2 * ("Exponential" in repr(posterior.model)), 1e-6)
    assert posterior.log_posterior(np.log(theta[covariance.free])[None])[0] == pytest.approx(expected, abs=tolerance)


def test_log_likelihood_is_a_multivariate_normal(case):
    posterior, theta, tolerance = case
    K = posterior.covariance.pinned(posterior.model.kernel, theta, [])[0](posterior.X)
    expected = stats.multivariate_normal(cov=K + 1.5**2 + theta[-1] ** 2 * np.eye(len(K))).logpdf(posterior.y - 2)
    assert posterior.process.log_likelihood(theta[None])[0] == pytest.approx(expected, abs=tolerance)


def test_gradient_matches_differences(case):
    posterior, theta, _ = case
    u, target = np.log(theta[posterior.covariance.free]), posterior.log_posterior
    steps = 1e-5 * np.eye(len(u))
    value, gradient = target.gradient(u)
    assert value == pytest.approx(target(u[None])[0])
    np.testing.assert_allclose(gradient, (target(u + steps) - target(u - steps)) / 2e-5, rtol=1e-4, atol=1e-4)


def test_predictions_and_parts(case):
    posterior, theta, tolerance = case
    X_new, draws = new_inputs(posterior), posterior.covariance.named(theta[None])
    for _ in range(2):  # the second time, the state-space solver starts from its checkpoints
        found, (mean, covariance) = posterior.predictive(X_new, draws), by_the_book(posterior, theta, X_new)
        np.testing.assert_allclose((found.mean() - mean) / found.f_std(), 0, atol=10 * tolerance)
        np.testing.assert_allclose(found.f_std(), np.sqrt(covariance.diagonal()), rtol=10 * tolerance)
    parts = list(posterior.parts(X_new, draws).values())
    if parts:
        np.testing.assert_allclose(sum(part.mean() for part in parts), found.mean(), atol=1e-7)
    if parts and len(parts) == len(posterior.model.kernel.kernels) and "Periodic" not in repr(posterior.model):
        for term, part in enumerate(parts):
            expected = by_the_book(posterior, theta, X_new, term=term)[1].diagonal()
            np.testing.assert_allclose(part.std() ** 2, expected, rtol=10 * tolerance)


@pytest.mark.parametrize("solver", ["dense", "low-rank"])
def test_a_periodic_part_gives_its_average_to_the_first(solver):
    X, y = sample(1)
    slow, drift, cycle = SE(2.0, 1.0), SE(3.0, 1.0), Periodic(1.0, 0.7, 1.3)
    found = GP(slow + drift * cycle, 0.2, 0, solver).condition(X, y).parts(X, {}).values()
    average = cycle([0.0], np.arange(100) * 1.3 / 100).mean()
    C = slow(X) + drift(X) * cycle(X) + 0.04 * np.eye(len(y))
    for part, K in zip(found, [slow(X) + average * drift(X), drift(X) * (cycle(X) - average)], strict=True):
        np.testing.assert_allclose(part.mean(), K @ np.linalg.solve(C, y), atol=2e-3)
        np.testing.assert_allclose(part.std() ** 2, np.diag(K - K @ np.linalg.solve(C, K)), rtol=1e-2)


def test_held_out_rows_match_refits(case):
    posterior, theta, tolerance = case
    rows = np.array([len(posterior.y) - 1, 3, int(posterior.X[:, 0].argmax()), int(posterior.X[:, 0].argmin())])
    found = posterior.held_out(rows, posterior.covariance.named(theta[None]))
    for row, mean, sd in zip(rows, found.mean(), found.std(), strict=True):
        expected = by_the_book(posterior, theta, posterior.X[[row]], np.arange(len(posterior.y)) != row)
        assert mean == pytest.approx(expected[0][0], abs=tolerance)
        assert sd == pytest.approx(np.sqrt(expected[1][0, 0] + theta[-1] ** 2), rel=tolerance)


def test_function_draws_are_jointly_right(case):
    posterior, theta, tolerance = case
    X_new, size = new_inputs(posterior)[:5], 4000
    draws = posterior.covariance.named(np.tile(theta, (size, 1)))
    mean, covariance = by_the_book(posterior, theta, X_new)
    z = np.linalg.solve(
        np.linalg.cholesky(covariance), (posterior.functions(X_new, draws, np.random.default_rng(0)) - mean).T
    )
    np.testing.assert_allclose(z @ z.T / size, np.eye(5), atol=5 * (2 / size) ** 0.5 + tolerance)


def test_the_fast_form_has_the_models_gradient():
    posterior = GP(Matern32(), mean=Polynomial(1), solver="state-space").condition(*(x[:25] for x in sample(1)))
    fast, textbook = with_solver(posterior.model, posterior.process), posterior.textbook()
    point = {name: x + 0.1 for name, x in textbook.initial_point().items()}
    ours, theirs = (model.compile_dlogp(mode="FAST_COMPILE")(point) for model in (fast, textbook))
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


def test_low_rank_bounds_its_real_error_and_returns_to_the_prior():
    X, y = sample(2, rows=600)
    given = GP(SE(0.8, 1.0), sigma=0.2, mean=3, solver="low-rank")
    posterior = given.condition(X, y)
    solver, theta = posterior.process.solver, posterior.theta
    assert solver.size < 300
    assert "inducing points" in posterior.notes(["a", "b"])[0].text
    far = posterior.predictive(np.array([[50.0, 50.0], [-7.0, 2.0]]), None)
    np.testing.assert_allclose([far.mean(), far.f_std()], [[3, 3], [1, 1]], atol=1e-9)
    assert given.resolve(X, y) == posterior.model == posterior.model.resolve(X, y)

    basis = type(solver.basis)(solver.basis.reference, tolerance=0.05)
    coarse = GP(SE(0.8, 1.0), sigma=0.2, mean=3, solver=basis).condition(X, y)
    poor = coarse.process.solver
    Phi, noise = poor._weights(X), 0.04 * np.eye(len(X))
    ratio = np.linalg.solve(Phi @ given.kernel(poor._Z) @ Phi.T + noise, given.kernel(X) + noise)
    divergence = (ratio.trace() - len(X) - np.linalg.slogdet(ratio)[1]) / 2
    assert 1 < divergence < len(X) * poor.errors(theta[None])[0]
    assert coarse.notes(["a", "b"])[0].verdict == "inconclusive"


@pytest.mark.parametrize("solver", ["dense", "state-space", "low-rank"])
def test_a_basis_as_mean_is_a_linear_kernel(solver):
    X, y = sample(1)
    posterior = GP(Matern52(1.0, 0.7), 0.2, Polynomial(1), solver).condition(X, y)
    z = (X - X.mean()) / X.std()
    C = Matern52(1.0, 0.7)(X) + (3 * y.std()) ** 2 * (1 + z @ z.T) + 0.04 * np.eye(len(y))
    expected = stats.multivariate_normal(cov=C).logpdf(y - y.mean())
    assert posterior.marginal_likelihood({})[0] == pytest.approx(expected, abs=2e-2 if solver == "low-rank" else 1e-7)


def test_the_solver_follows_the_kernel_and_the_data():
    X, y = sample(1, rows=5000)
    for kernel, rows, name in [
        (Matern32(1, 1), 5000, "state-space"),
        (SE(1, 1), 5000, "low-rank"),
        (SE(1, 1), 99, "dense"),
    ]:
        assert GP(kernel, 0.2).condition(X[:rows], y[:rows]).process.solver.name == name
    assert GP(Exponential(0.3, 1), 0.2).condition(*sample(2, rows=4100)).process.solver.name == "neighbours"


def test_requests_past_a_limit_are_refused():
    rng = np.random.default_rng(0)
    X, y = rng.random((30_000, 6)), rng.normal(size=30_000)
    with pytest.raises(ValueError, match=r'limited to [\d,]+ rows.*solver="auto"'):
        GP(solver="dense").condition(X, y)
    with pytest.raises(ValueError, match="one input"):
        GP(solver="state-space").condition(X[:50], y[:50])
    with pytest.raises(ValueError, match="200 inputs"):
        GP().condition(np.ones((5, 300)), y[:5])
