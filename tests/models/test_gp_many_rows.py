"""The approximations for many rows, and the sampler for many hyperparameters, against exact answers."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import special, stats
from zoo.models.engines.gp import hamiltonian, sampler, thinning
from zoo.models.engines.smoother import neighbours
from zoo.models.parts.inducing import Neighbours

import zoo
from zoo.models import GP, SE, Exponential, KernelRidge, LogNormal, Matern32, NadarayaWatson, Normal, thin
from zoo.storage.migrations import with_exact_solver


def rough(rows, inputs=2):
    rng = np.random.default_rng(rows)
    X = rng.random((rows, inputs))
    return X, np.sin(9 * X[:, 0]) * np.abs(np.cos(7 * X[:, 1])) + 0.1 * rng.normal(size=rows)


def quiet(done):
    pass


def test_on_a_line_one_neighbour_each_side_predicts_an_exponential_kernel_exactly():
    """With no noise the process is Markov."""
    x, new = np.arange(60.0)[:, None], np.array([[7.4], [30.5], [58.9]])
    y, model = np.sin(x[:, 0]), GP(Exponential(5, 1), 0, mean=0)
    few = model.replaced(solver=Neighbours([(5, 1, 0)], 2, 2)).condition(x, y).predictive(new, None)
    exact = model.condition(x, y).predictive(new, None)
    np.testing.assert_allclose([few.mean(), few.std()], [exact.mean(), exact.std()], atol=1e-7)


def test_the_error_that_is_reported_is_the_real_one():
    (X, y), kernel = rough(192), Matern32(0.4, 1)
    precision = np.linalg.inv(kernel(X) + 0.01 * np.eye(len(y)))
    mean, variance = y - precision @ y / precision.diagonal(), 1 / precision.diagonal()
    verdicts = []
    for count in 2, 40:
        posterior = GP(kernel, 0.1, 0, Neighbours([(0.4, 0.4, 1, 0.1)], count, count)).condition(X, y)
        ours = posterior.held_out(np.arange(len(y)), None)
        ratio, miss = variance / ours.std() ** 2, (ours.mean() - mean) / ours.std()
        found = posterior.process.solver.errors(posterior.theta, np.zeros(0))(count)
        assert found == pytest.approx(np.mean(ratio - 1 - np.log(ratio) + miss**2) / 2, rel=1e-4)
        verdicts.append(posterior.notes(["a", "b"])[0].verdict)
    assert verdicts == ["inconclusive", "pass"]


@pytest.mark.parametrize("solver", ["dense", "low-rank", Neighbours([(0.3, 0.3, 1, 0.2)], 39, 40)], ids=str)
@pytest.mark.parametrize("names", [("weights",), ("weights", "se", "offset")], ids=str)
def test_weights_known_errors_and_offsets(solver, names):
    (X, y), rng = rough(40), np.random.default_rng(0)
    extras = {name: rng.uniform(0.2, 2, 40) for name in names}
    posterior = GP(SE(0.3, 1), 0.2, Normal(0, 1), solver).condition(X, y, **extras)
    C = SE(0.3, 1)(X) + 1 + np.diag(0.04 / extras["weights"] + extras.get("se", 0) ** 2)
    t, precision, tolerance = y - extras.get("offset", 0), np.linalg.inv(C), 0.05 if solver == "low-rank" else 1e-6
    assert posterior.marginal_likelihood({})[0] == pytest.approx(
        stats.multivariate_normal(cov=C).logpdf(t), abs=tolerance
    )
    held_out, variance = posterior.held_out(np.arange(40), None), 1 / precision.diagonal()
    np.testing.assert_allclose(held_out.mean(), y - precision @ t * variance, atol=tolerance)
    np.testing.assert_allclose(held_out.std() ** 2, variance, rtol=tolerance)


def test_saved_fits_of_the_first_version_keep_their_exact_solver():
    X = np.zeros((1500, 2))
    assert with_exact_solver(GP(), X).solver == with_exact_solver(KernelRidge(), X).solver == "dense"
    assert with_exact_solver(GP(), X[:, :1]).solver == "auto"  # the state-space solver, as it was


def test_the_pointwise_groups_wait_until_they_are_read(sine, monkeypatch):
    fit, calls = zoo.fit(GP(SE()), zoo.Data(*sine), seed=1, draws=10), []
    original = fit.posterior.likelihood
    monkeypatch.setattr(fit.posterior, "likelihood", lambda *given: calls.append(1) or original(*given))
    tree = fit.idata
    assert not calls
    expected = original(np.arange(30), fit.sample.flat).component_logpdf(fit.data.y)
    np.testing.assert_allclose(tree["log_likelihood"]["y"].to_numpy().reshape(40, 30), expected)


@pytest.mark.slow
def test_a_few_weighted_rows_stand_for_all():
    posterior = GP(Matern32(), solver="neighbours").condition(*rough(6000))
    whole, few = posterior.process, posterior.log_posterior.process
    assert len(few.solver.rows) < 1000
    mode, rng = posterior.modes[0], np.random.default_rng(1)
    thetas = posterior.covariance.at(mode.centre + rng.normal(size=(20, 4)) @ mode.root.T)
    assert whole.log_likelihood(thetas).std() > 0.5
    np.testing.assert_allclose(few.log_likelihood(thetas), whole.log_likelihood(thetas), atol=0.5)
    assert thinning.checked(whole, few, thetas, quiet)[0].verdict == "pass"
    # The same number of rows, weighted with no look at the terms, will not do, and the check says so.
    blind = few.solver.weighted(few.solver.rows, np.full(len(few.solver.rows), 6000 / len(few.solver.rows)))
    assert thinning.checked(whole, type(few)(blind, few.mean), thetas, quiet)[0].verdict == "inconclusive"


@pytest.mark.slow
def test_neighbours_predict_as_the_exact_gp_does():
    X, y = rough(2500)
    fit = zoo.fit(GP(Matern32(), solver="neighbours"), zoo.Data(X[:2400], y[:2400]), seed=1)
    assert fit.diagnosis.verdict == "pass"
    draws = thin(fit.sample.flat, 4)
    ours, exact = (each.predictive(X[2400:], draws) for each in (fit.posterior, fit.model.plain(fit.posterior.data)))
    assert np.sqrt(np.mean(np.square((ours.loc - exact.loc) / exact.scale))) < 0.1
    np.testing.assert_allclose(ours.scale, exact.scale, rtol=0.02)


@pytest.mark.slow
def test_hamiltonian_and_independence_chains_agree():
    tailed = GP(SE(LogNormal(-0.5, 0.7))).condition(*rough(40, inputs=4))  # a little of its mass lies far out
    assert not hamiltonian.suits(tailed.log_posterior, tailed.modes)
    X, rng = rough(100, inputs=4)[0], np.random.default_rng(0)
    posterior = GP(SE()).condition(X, np.sin(3 * X).sum(axis=1) + 0.2 * rng.normal(size=100))
    given = posterior.log_posterior, posterior.modes, np.random.default_rng(1), 4, 3000, quiet
    ours, theirs = hamiltonian.sample(*given), sampler.sample(*given)
    for power in 1, 2:
        first, second = (np.moveaxis((run.u - theirs.u.mean(axis=(0, 1))) ** power, 2, 0) for run in (ours, theirs))
        error = np.hypot(array_stats.mcse(first), array_stats.mcse(second))
        assert np.all(np.abs(first.mean(axis=(1, 2)) - second.mean(axis=(1, 2))) < 5 * error)
    evidence = np.log(np.exp(theirs.stats["log_weight"]).mean())
    assert ours.stats["log_evidence"][0, 0] == pytest.approx(evidence, abs=0.25)  # five times the bridge's error


def test_the_smoother_prunes_only_what_does_not_count(monkeypatch):
    monkeypatch.setattr(neighbours, "MANY_ROWS", 100)
    X, y = rough(400, inputs=5)
    posterior = NadarayaWatson((0.1,) * 5, 0.1).condition(X, y)
    ours, plain = (each.held_out(np.arange(400), None) for each in (posterior, posterior.model.plain(posterior.data)))
    assert max(len(block.rows) for block in ours.neighbours.blocks(1.0)) < 400
    for found, expected in (ours.mean(), plain.mean()), (ours.logpdf(y), plain.logpdf(y)), (ours.cdf(y), plain.cdf(y)):
        np.testing.assert_allclose(found, expected, atol=1e-3)


def test_the_smoothers_density_at_a_far_target_is_the_sum_over_every_row(monkeypatch):
    monkeypatch.setattr(neighbours, "MANY_ROWS", 100)
    (X, y), targets = rough(400, inputs=5), np.array([4.0, -6.0, 9.0])
    h, sigma = np.array([0.02, 0.05]), np.array([0.01, 0.1])
    found = neighbours.Neighbours(X[3:], y[3:], X[:3]).log_density(targets, h, sigma)
    log_kappa = special.log_softmax(-np.square(X[:3, None] - X[3:]).sum(axis=2)[:, None] / 2 / h[:, None] ** 2, axis=2)
    alike = stats.norm.logpdf(targets[:, None, None], y[3:], sigma[:, None])
    np.testing.assert_allclose(found, special.logsumexp(log_kappa[:, :, None] + alike[:, None], axis=3), rtol=1e-9)


def test_cliques_that_are_not_kept_give_the_exact_likelihood(monkeypatch):
    monkeypatch.setattr("zoo.models.engines.gp.solvers.neighbours.KEPT_CELLS", 0)
    (X, y), model = rough(45), GP(Matern32())
    thetas = np.array([[0.3, 0.4, 1, 0.1], [0.5, 0.2, 2, 0.3], [np.nan, 1, 1, 1]])
    ours = model.replaced(solver=Neighbours([(0.3, 0.4, 1, 0.1)], 44, 45)).condition(X, y).process
    assert not ours.solver._keeps_cliques
    expected = [*model.condition(X, y).process.log_likelihood(thetas[:2]), -np.inf]
    np.testing.assert_allclose(ours.log_likelihood(thetas), expected, rtol=1e-9)


def test_the_model_takes_weights_known_errors_and_offsets():
    (X, y), rng = rough(12), np.random.default_rng(0)
    extras = {name: rng.uniform(0.2, 2, 12) for name in ("weights", "se", "offset")}
    model = GP(SE(0.3, 1), LogNormal(0, 1), mean=0).build(X, y, **extras)
    C = SE(0.3, 1)(X) + np.diag(0.04 / extras["weights"] + extras["se"] ** 2)
    found = model.compile_logp(model["y"], mode="FAST_COMPILE")({"sigma_log__": np.log(0.2)})
    assert found == pytest.approx(stats.multivariate_normal(extras["offset"], C).logpdf(y))
