"""Stein's test on bare arrays, with draws and gradients that are known exactly.

Right draws cross a limit in 0.4% of runs, so a test that they do not allows 1.5 times the limit.
"""

import numpy as np
import pytest
from scipy import signal, special, stats

from zoo.models import Sample
from zoo.studies.check.stein import stein
from zoo.studies.check.verdict import Target, settle

CLEAR = 1.5


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def normals(rng, size, draws=1000, rho=0.0):
    """Four stationary AR(1) chains of standard normals."""
    noise = rng.normal(size=(4, draws, size))
    noise[:, 1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], noise, axis=1)


def named(x, score, **options):
    return stein(x, score, [f"x{k}" for k in range(x.shape[2])], **options)


def banded(size, correlation):
    return correlation ** np.abs(np.subtract.outer(np.arange(size), np.arange(size)))


def gaussian(rng, size, correlation=0.999, draws=1000, rho=0.0):
    """Draws with sd 1, and the precision."""
    covariance = banded(size, correlation)
    return normals(rng, size, draws, rho) @ np.linalg.cholesky(covariance).T, np.linalg.inv(covariance)


def correlated(rng, size):
    x, precision = gaussian(rng, size, rho=0.4)
    return x, -x @ precision


def skewed(rng, size):
    """A correlated mixture of the logs of exponential variables."""
    u, root = np.log(-special.log_ndtr(normals(rng, size, rho=0.3))), np.linalg.cholesky(banded(size, 0.9))
    return u @ root.T, (1 - np.exp(u)) @ np.linalg.inv(root)


def repeating(rng, size):
    """Independence Metropolis, which here refuses about half of its moves."""
    width = 1 + 0.9 / np.sqrt(size)
    x = width * normals(rng, size)
    x[:, 0] /= width
    log_weight, thresholds = -(x * x).sum(axis=2) * (1 - width**-2) / 2, np.log(rng.random(x.shape[:2]))
    for t in range(1, x.shape[1]):
        stay = thresholds[:, t] > log_weight[:, t] - log_weight[:, t - 1]
        x[stay, t], log_weight[stay, t] = x[stay, t - 1], log_weight[stay, t - 1]
    return x, -x


def gibbs(rng, size):
    """A sweep over the coordinates of a Gaussian is a step of Gauss and Seidel's iteration, with noise."""
    x, precision = gaussian(rng, size, 0.5)
    lower, noise = np.linalg.inv(np.tril(precision)), normals(rng, size) * np.sqrt(precision.diagonal())
    for t in range(1, x.shape[1]):
        x[:, t] = (noise[:, t] - x[:, t - 1] @ np.triu(precision, 1).T) @ lower.T
    return x, -x @ precision


@pytest.mark.parametrize("make", [correlated, skewed, repeating, gibbs])
def test_z_is_standard_normal_for_right_draws_of_many_coordinates(rng, make):
    found = named(*make(rng, 150))
    assert found.excess < CLEAR
    # The whitened coordinates' tests are close to independent, so that their average has the usual error.
    for statistic in ("conditional mean", "conditional sd"):
        z = found.table.z[found.table.statistic == statistic]
        assert abs(z.mean()) < 5 / np.sqrt(len(z)), statistic
        assert abs(z.std() - 1) < 5 / np.sqrt(2 * len(z)), statistic


def test_a_normals_monte_carlo_errors_are_the_usual_ones(rng):
    x = normals(rng, 1, 5000)
    found = named(3 + 2 * x, -x / 2, independent=True).table.set_index("statistic")
    assert found.mcse["mean"] == pytest.approx(1 / np.sqrt(20_000))
    assert found.mcse["sd"] == pytest.approx(1 / np.sqrt(2 * 20_000), rel=0.07)
    assert found.reference["mean"] == pytest.approx(3)
    assert found.reference["sd"] == pytest.approx(2, rel=0.002)


@pytest.mark.parametrize(
    ("spoil", "statistic", "error", "words"),
    [
        (lambda x: x + 0.15 * np.eye(4)[2], "mean", 0.15, "sd too high"),
        (lambda x: x * [1, 1, 0.85, 1], "sd", np.log(0.85), "% too low"),
    ],
)
def test_a_failure_names_the_coordinate_the_size_and_the_side(rng, spoil, statistic, error, words):
    x, precision = gaussian(rng, 4, 0.5, draws=3000)
    found = named(spoil(x), -spoil(x) @ precision)
    worst = found.off.iloc[0]
    assert (found.verdict, worst.quantity, worst.statistic) == ("fail", "x2", statistic)
    assert abs(worst.error - error) < 5 * worst.mcse
    assert found.findings()[0].startswith(f"The {statistic} of x2 is about") and words in found.findings()[0]


def test_errors_along_and_across_a_narrow_ridge_are_both_seen(rng):
    x, precision = gaussian(rng, 6, 0.99999, draws=2000)
    along = x + 0.15
    assert named(along, -along @ precision).off.statistic.iloc[0] == "mean"
    middle = x.mean(axis=2, keepdims=True)
    across = middle + 1.15 * (x - middle)  # which moves no marginal
    assert set(named(across, -across @ precision).off.statistic) >= {"pooled sd", "conditional sd"}


def test_the_best_mean_field_and_the_best_gaussian_both_fail(rng):
    """At ADVI's optimum E[g] = 0 and E[x·g] = −1 for each coordinate, so those two alone would pass it."""
    precision = np.linalg.inv(banded(2, 0.8))
    x = normals(rng, 2) / np.sqrt(precision.diagonal())
    sds = named(x, -x @ precision).table.query("statistic == 'sd'")
    assert sds.off.all() and np.all(np.abs(sds.error - np.log(0.6)) < 5 / np.sqrt(2 * 4000))
    u = np.log(3) - 1 / 6 + normals(rng, 1) / np.sqrt(3)  # for the log of a Gamma(3)
    assert "skewness of x0" in named(u, 3 - np.exp(u)).findings()[0]


def test_a_correlation_that_the_model_lacks_is_found(rng):
    x = normals(rng, 30)
    x[..., 20] = 0.3 * x[..., 7] + np.sqrt(0.91) * x[..., 20]
    worst = named(x, -x).off.iloc[0]
    assert (worst.quantity, worst.error > 0) == ("x7, x20", True)


def test_a_pass_rules_out_what_it_must_see(rng):
    x = normals(rng, 3, 400)
    strict, lax = (named(x, -x, independent=True, must_see=size) for size in (0.1, 0.2))
    assert strict.shortfall > 1 > lax.shortfall
    assert strict.unseen["mean"] == pytest.approx(stats.norm.isf([0.0015 / 6, 0.05]).sum() / 40, rel=0.03)


def test_a_noisy_gradient_needs_more_draws(rng):
    """x1 has sd exp(x0). Its mean could move by a change where it is wide, which hardly touches its gradient."""
    x = normals(rng, 2, 5000) * [0.7, 1]
    score = np.stack([-x[..., 0] / 0.49 + x[..., 1] ** 2 - 1, -x[..., 1] * np.exp(-x[..., 0])], axis=2)
    x[..., 1] *= np.exp(x[..., 0])
    row = named(x, score).table.query("quantity == 'x1' and statistic == 'mean'").iloc[0]
    assert row.unseen > 1.5 * (row.limit + 1.645) * row.mcse


@pytest.mark.parametrize("rho", [0.3, 0.95], ids=["mixing", "drifting"])
def test_unidentified_chains_in_their_own_modes_show_a_wrong_temperature(rng, rho):
    u = np.concatenate([normals(rng, 30, 2000, rho), normals(rng, 30, 2000) / 30], axis=2)
    rotation = stats.ortho_group.rvs(60, random_state=rng)
    x, score = u @ rotation + 100 * rng.normal(size=(4, 1, 60)), -(u * np.repeat([1, 900], 30)) @ rotation
    right = named(x, score, identified=False, must_see=0.2)
    assert right.excess < CLEAR and right.shortfall < 1 and right.converged
    assert "with the others held" in right.precision()
    hot = named(x, 1.44 * score, identified=False, must_see=0.2)
    assert hot.verdict == "fail" and hot.findings()[0].startswith("Taken together, the sds are about")
    assert named(x, score).verdict == "inconclusive"


def test_a_score_with_no_variance_or_a_few_wild_draws_never_pass(rng):
    x = rng.gamma(1.2, size=(4, 5000, 1))
    found = named(x, 0.2 / x - 1)
    assert found.verdict != "pass" and "no finite variance" in found.obstacle
    x = normals(rng, 1, 5000)
    x[0, :3] = 1000
    assert named(x, -x).verdict != "pass"


def test_draws_so_wide_that_their_gradients_explode_fail(rng):
    u = 6 * normals(rng, 2)  # for the logs of exponential variables
    found = named(u, 1 - np.exp(u))
    assert found.verdict == "fail" and found.table.query("statistic == 'sd'").off.all()


@pytest.mark.parametrize("identified", [True, False])
@pytest.mark.parametrize(("value", "words"), [(2.0, "x1 never move"), (np.nan, "of x1 are not finite")])
def test_a_constant_or_missing_coordinate_fails(rng, identified, value, words):
    x = normals(rng, 2, 100)
    x[..., 1] = value
    found = named(x, -x, identified=identified)
    assert found.verdict == "fail" and words in found.findings()[0]


def test_units_and_offsets_change_nothing(rng):
    x, score = skewed(rng, 3)
    units = np.array([1e-9, 1, 1e9])
    np.testing.assert_allclose(named((x + 1e4) * units, score / units).table.z, named(x, score).table.z, atol=1e-5)


def test_arrays_that_do_not_match_are_refused():
    x = np.zeros((4, 50, 2))
    for arguments, words in [((x, x[0], "ab"), "chain × draw"), ((x, x, "a"), "names"), ((x[:, :3],) * 2, "8 draws")]:
        with pytest.raises(ValueError, match=words):
            stein(*[*arguments, "ab"][:3])


def test_settle_extends_chains_for_a_target():
    def run(seed, draws):
        return Sample({"x": normals(np.random.default_rng(seed), 2, draws)}, "test")

    target = Target(["x"], lambda sample: named(sample.draws["x"], -sample.draws["x"]))
    trial = settle(run, lambda rng: target, {}, seed=0, draws=300, budget=20_000)
    assert trial.verdict == "pass" and len(trial.runs) > 1
    assert any("mode that the draws miss" in sentence for sentence in trial.summary())


@pytest.mark.slow
@pytest.mark.parametrize("make", [correlated, skewed, repeating, gibbs])
@pytest.mark.parametrize(("size", "runs"), [(1, 1000), (20, 400), (1000, 5)])
def test_false_alarms_are_rare(rng, make, size, runs):
    alarms = sum(named(*make(rng, size)).verdict == "fail" for _ in range(runs))
    assert alarms <= stats.binom.ppf(0.9999, runs, 0.004)
