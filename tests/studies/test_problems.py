import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import zoo
from zoo.models import in_chains
from zoo.studies.check.agreement import Reference, agree

# The gradient test needs too many draws on these, so each has a test of its own.
APART = ("thousand-dimensions", "banana", "funnel", "eight-schools-centred")
DEAR = ("simplex", "polynomial", "gp", "change-point", "ill-conditioned")  # to compile


def exact(name, size=8000):
    return zoo.problems[name].draw(np.random.default_rng(1), size)


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * (name in DEAR)) for name in zoo.problems if name not in APART],
)
def test_the_exact_draws_fit_the_models_gradient_and_the_marginals(name):
    problem, draws = zoo.problems[name], in_chains(exact(name, 20_000), 4)
    assert zoo.check(draws, problem.model, seed=1).verdict == "pass"
    reference = Reference.of(problem.reference, np.random.default_rng(2))
    assert agree(draws, reference, independent=True).excess < 1.3  # nine problems share the chance of a false alarm


def test_a_problem_is_checked_against_its_reference():
    problem = zoo.problems["nearly-gaussian"]
    assert zoo.check(problem.model, problem.reference, seed=1).verdict == "pass"
    assert zoo.check(in_chains({"rate": exact(problem.name)["rate"] + 5}, 4), problem.reference).verdict == "fail"


def test_the_funnel_is_the_models_own_prior():
    model = zoo.problems["funnel"].model
    v, x = pm.draw(model.free_RVs, 20_000, random_seed=1, mode="FAST_COMPILE")
    reference = Reference.of(zoo.problems["funnel"].reference, np.random.default_rng(2))
    assert agree(in_chains({"v": v, "x": x}, 4), reference, independent=True).verdict == "pass"


def test_the_banana_is_the_models_density_on_a_grid():
    logp, rng = zoo.problems["banana"].model.compile_logp(), np.random.default_rng(3)
    grid = np.reshape(np.meshgrid(np.arange(-4, 4, 0.02), np.arange(-4, 10, 0.05)), (2, -1)).T
    weights = special.softmax([logp({"a": a, "b": b}) for a, b in grid])
    a, b = (rng.choice(grid, 20_000, p=weights) + rng.uniform(-0.5, 0.5, (20_000, 2)) * [0.02, 0.05]).T
    reference = Reference.of(zoo.problems["banana"].reference, rng)
    assert agree(in_chains({"a": a, "b": b}, 4), reference, independent=True).verdict == "pass"


def test_the_two_forms_of_eight_schools_differ_by_a_jacobian():
    centred, other = (
        zoo.problems[f"eight-schools-{form}"].model.compile_logp(mode="FAST_COMPILE")
        for form in ("centred", "noncentred")
    )
    draws = exact("eight-schools-noncentred", 5)
    for mu, tau, theta, z in zip(*draws.values(), strict=True):
        shared = {"mu": mu, "tau_log__": np.log(tau)}
        assert other(shared | {"z": z}) == pytest.approx(centred(shared | {"theta": theta}) + 8 * np.log(tau))


def test_a_thousand_dimensions_have_the_models_mode_and_curvature():
    problem = zoo.problems["thousand-dimensions"]
    slope, marginal = problem.model.compile_dlogp(mode="FAST_COMPILE"), problem.marginals()["theta"]
    np.testing.assert_allclose(slope({"theta": marginal.mean() + marginal.std()}), -1 / marginal.std())
    z = (exact(problem.name, 20)["theta"] - marginal.mean()) / marginal.std()
    assert stats.kstest(z.ravel(), "norm").pvalue > 1e-4


@pytest.mark.slow
def test_the_modes_have_the_weights_that_the_models_density_gives():
    logp, grid = zoo.problems["separated-modes"].model.compile_logp(mode="FAST_COMPILE"), np.linspace(-9, 9, 181)
    share = special.softmax([logp({"theta": x}) for x in grid])[grid > 0].sum()
    assert share == pytest.approx(0.69, abs=0.005)
    assert stats.binomtest(int((exact("separated-modes")["theta"] > 0).sum()), 8000, share).pvalue > 1e-4


def test_the_change_point_has_the_odds_that_the_models_density_gives():
    logp, draws = zoo.problems["change-point"].model.compile_logp(), exact("change-point")
    given = [[logp({"change": k, "rate_log__": np.log(rate)}) for k in range(1, 20)] for rate in draws["rate"][:1000]]
    chances = special.softmax(given, axis=1)
    seen = (draws["change"][:1000, None] == np.arange(1, 20)).sum(axis=0)
    assert (np.abs(seen - chances.sum(axis=0)) < 4.5 * np.sqrt((chances * (1 - chances)).sum(axis=0)) + 2).all()
