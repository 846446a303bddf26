"""The engine and its retesting, on draws whose distribution and autocorrelation are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, special, stats

from zoo.models import Sample
from zoo.studies.check.agreement import Reference, agree
from zoo.studies.check.discrepancies import are_whole
from zoo.studies.check.verdict import settle


def chains(rng, draws, size=(), rho=0.0, count=4):
    """Stationary AR(1) chains of standard normals."""
    noise = rng.normal(size=(count, draws, *size))
    noise[:, 1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], noise, axis=1)


def normal(rng, size=()):
    return Reference({"x": rng.normal(size=(1, 20_000, *size))}, {"x": stats.norm()})


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_each_statistic_has_its_own_monte_carlo_error(rng):
    """Antithetic AR(1) chains: τ is (1+ρ)/(1−ρ) for x, and (1+ρ²)/(1−ρ²) for x²."""
    found = agree({"x": chains(rng, 25_000, rho=-0.5)}, normal(rng)).table.set_index("statistic")
    assert found.mcse["mean"] == pytest.approx(np.sqrt(1 / 3 / 100_000), rel=0.08)
    assert found.mcse["sd"] == pytest.approx(np.sqrt(5 / 3 / 2 / 100_000), rel=0.08)


@pytest.mark.parametrize("distribution", [stats.norm(), stats.gamma(4), stats.cauchy()], ids=lambda d: d.dist.name)
def test_z_is_standard_normal_for_right_draws(rng, distribution):
    size = 100
    draws = distribution.ppf(special.ndtr(chains(rng, 500, (size,), rho=0.5)))
    reference = Reference({"x": distribution.rvs((1, 4000, size), random_state=rng)}, joint=[])
    for statistic, z in agree({"x": draws}, reference).table.groupby("statistic").z:
        if statistic == "CDF":  # the worst of many, and so not normal
            assert z.abs().max() < stats.norm.isf(1e-5 / (2 * 105 * size))
            continue
        assert abs(z.mean()) < 4.5 / np.sqrt(len(z)), statistic
        assert abs(z.std() - 1) < 4.5 / np.sqrt(2 * len(z)), statistic


def test_z_is_standard_normal_for_correlations(rng):
    mix = np.linalg.cholesky([[1, 0.8], [0.8, 1]]).T
    sides = [
        {f"v{k}": chains(rng, draws, (2,), rho, count) @ mix for k in range(100)}
        for draws, rho, count in [(500, 0.5, 4), (3000, 0, 1)]
    ]
    table = agree(sides[0], Reference(sides[1], joint=[[name] for name in sides[1]])).table
    z = table.z[table.statistic == "correlation"]
    assert len(z) == 100
    assert abs(z.mean()) < 0.45
    assert abs(z.std() - 1) < 0.32


@pytest.mark.parametrize(
    ("spoil", "quantity", "statistic", "error"),
    [
        (lambda x: x + np.array([0, 0.1, 0]), "x[1]", "mean", 0.1),
        (lambda x: x * [1, 1, 1.1], "x[2]", "sd", np.log(1.1)),
        (lambda x: x @ np.linalg.cholesky([[1, 0, 0.3], [0, 1, 0], [0.3, 0, 1]]).T, "x[0], x[2]", "correlation", 0.3),
    ],
)
def test_a_failure_names_the_quantity_and_the_size(rng, spoil, quantity, statistic, error):
    found = agree({"x": spoil(chains(rng, 5000, (3,)))}, normal(rng, (3,)))
    worst = found.off.iloc[0]
    assert (found.verdict, worst.quantity, worst.statistic) == ("fail", quantity, statistic)
    assert abs(worst.error - error) < 4.5 * worst.mcse
    assert f"The {statistic} of {quantity} is" in found.findings()[0]


def test_tails_catch_a_shape_with_the_right_mean_and_sd(rng):
    skewed = (rng.gamma(9, size=(4, 5000)) - 9) / 3
    assert set(agree({"x": skewed}, normal(rng)).off.family) == {"quantile", "cdf"}


@pytest.mark.parametrize(
    "other",
    [stats.laplace(0, 0.5**0.5), stats.logistic(0, 3**0.5 / np.pi), stats.t(10, 0, 0.8**0.5)],
    ids=lambda d: d.dist.name,
)
def test_the_cdf_tells_a_normal_from_its_likes(rng, other):
    found = agree({"x": other.rvs((4, 15_000), random_state=rng)}, normal(rng))
    row = found.table.set_index("statistic").loc["CDF"]
    assert found.verdict == "fail" and row.off
    share = other.cdf(stats.norm.ppf(row.reference))
    assert abs(row.sampled - share) < 5 * np.sqrt(share * (1 - share) / 60_000)


def test_a_gap_in_the_cdf_as_large_as_the_one_that_is_stated_is_seen(rng):
    right = agree({"x": chains(rng, 5000)}, normal(rng))
    assert "in a CDF" in right.precision()
    gap, u = right.unseen["cdf"], rng.random((4, 5000))
    assert gap < 0.04
    heaped = np.where((u > 0.505) & (u < 0.505 + gap), 0.505, u)  # a slice of the mass is moved to its lower edge
    assert "CDF" in set(agree({"x": special.ndtri(heaped)}, normal(rng)).off.statistic)


@pytest.mark.parametrize("statistic", ["funnel", "shared scale"])
def test_dependence_in_scale_is_seen_where_there_is_no_correlation(rng, statistic):
    def draws(size):
        x = rng.normal(size=(*size, 4))
        x[..., 3] *= np.exp(0.2 * (x[..., 1] if statistic == "funnel" else np.abs(x[..., 1])))
        return x

    joint = draws((1, 20_000))
    assert agree({"x": draws((4, 4000))}, Reference({"x": joint})).excess < 1.5
    found = agree({"x": draws((4, 4000))}, Reference({"x": rng.permuted(joint, axis=1)}))
    assert ("x[1], x[3]", statistic) in set(zip(found.off.quantity, found.off.statistic, strict=True))
    assert any("dependence in scale of x[1], x[3]" in sentence for sentence in found.findings())


def test_one_correlation_among_thousands_is_found(rng):
    x = chains(rng, 500, (80,))
    x[..., 70] = 0.3 * x[..., 11] + np.sqrt(0.91) * x[..., 70]
    found = agree({"x": x}, normal(rng, (80,)), independent=True)
    assert found.tests == 5 * 80 + 4 * 80 * 79 // 2
    assert found.off.quantity.iloc[0] == "x[11], x[70]"


def test_quantiles_stand_in_for_moments_that_do_not_exist(rng):
    reference = Reference({"x": rng.standard_cauchy((1, 50_000))}, {"x": stats.cauchy()})
    x = rng.standard_cauchy((4, 5000))
    assert {"median", "spread"} <= set(agree({"x": x}, reference).table.statistic)
    assert agree({"x": x}, reference).excess < 1.3
    assert agree({"x": x + 0.2}, reference).off.statistic.iloc[0] == "median"
    assert agree({"x": x * 1.3}, reference).off.statistic.iloc[0] == "spread"


def test_too_few_draws_or_chains_that_disagree_never_pass(rng):
    short = agree({"x": chains(rng, 100)}, normal(rng))
    assert short.verdict != "pass"
    assert short.unseen["mean"] > 0.1
    apart = chains(rng, 5000) + np.array([[0.4], [-0.4], [0], [0]])
    assert agree({"x": apart}, normal(rng)).verdict == "inconclusive"
    assert agree({"x": np.zeros((4, 5000))}, normal(rng)).verdict == "inconclusive"


def test_a_constant_must_be_met():
    reference = Reference({"c": np.full((1, 100), 2.5)})
    assert agree({"c": np.full((4, 100), 2.5)}, reference).verdict == "pass"
    assert agree({"c": np.full((4, 100), 2.5001)}, reference).verdict == "fail"


@given(st.floats(-8, 8), st.floats(-1e6, 1e6))
def test_units_and_offsets_change_nothing(power, offset):
    rng = np.random.default_rng(1)
    x, r = chains(rng, 100, (2,), rho=0.3), rng.normal(size=(1, 500, 2))
    moved = agree({"x": (x + offset) * 10**power}, Reference({"x": (r + offset) * 10**power}))
    np.testing.assert_allclose(moved.table.z, agree({"x": x}, Reference({"x": r})).table.z, atol=1e-5)


@pytest.mark.parametrize(
    ("draws", "message"),
    [
        ({"y": np.zeros((4, 50))}, "no variable 'x'"),
        ({"x": np.zeros((4, 50, 2))}, "shape"),
        ({"x": np.zeros((4, 3))}, "at least 8 draws"),
        ({"x": np.full((4, 50), np.nan)}, "not finite"),
    ],
)
def test_draws_that_cannot_be_compared_are_refused(rng, draws, message):
    with pytest.raises(ValueError, match=message):
        agree(draws, normal(rng))


def settled(shifts, draws=1000, budget=20_000, rho=0.0):
    """A trial whose runs have exactly these means, the last repeating."""
    shifts = list(shifts)

    def run(seed, draws):
        x = chains(np.random.default_rng(seed), draws, rho=rho)
        return Sample({"x": x - x.mean() + (shifts.pop(0) if len(shifts) > 1 else shifts[0])}, "test")

    return settle(run, normal, {}, seed=0, draws=draws, budget=budget)


def test_short_chains_are_extended_until_a_pass_means_something():
    trial = settled([0], draws=200)
    assert trial.verdict == "pass"
    assert len(trial.runs) > 1
    assert trial.agreement.unseen["mean"] <= 0.1


def test_chains_that_crawl_and_disagree_are_not_run_again(rng):
    stuck = Sample({"x": chains(rng, 1000, rho=0.995)}, "nuts", {"reached_max_treedepth": np.ones((4, 1000), bool)})
    trial = settle(lambda seed, draws: stuck, normal, {}, seed=0, draws=1000, budget=20_000)
    assert (trial.verdict, len(trial.runs)) == ("inconclusive", 1)


def test_the_budget_is_kept():
    trial = settled([0], draws=500, budget=3000, rho=0.9)
    assert trial.verdict == "inconclusive"
    assert sum(int(run.split()[0].replace(",", "")) for run in trial.runs) <= 3000


@pytest.mark.parametrize(
    ("shifts", "budget", "verdict", "runs"),
    [
        ([0.06, 0], 20_000, "pass", 2),
        ([0.06], 20_000, "fail", 2),
        ([0.06], 1000, "inconclusive", 1),
        ([0.3], 20_000, "fail", 1),
    ],
    ids=["a fluke", "confirmed", "no budget to retest", "clear at once"],
)
def test_a_borderline_result_is_retested_on_fresh_chains(shifts, budget, verdict, runs):
    trial = settled(shifts, budget=budget)
    assert (trial.verdict, len(trial.runs)) == (verdict, runs)


@pytest.mark.slow
def test_error_rates_on_fixed_traces(rng):
    reference, seeds = normal(rng, (10,)), 400
    right = [agree({"x": chains(rng, 1500, (10,))}, reference).verdict for _ in range(seeds)]
    shifted = [agree({"x": chains(rng, 1500, (10,)) + 0.1 * np.eye(10)[3]}, reference).verdict for _ in range(seeds)]
    assert right.count("fail") <= stats.binom.ppf(0.999, seeds, 0.01)
    assert right.count("inconclusive") <= 0.05 * seeds
    assert shifted.count("fail") >= 0.95 * seeds


def test_floats_too_large_for_a_fraction_are_not_taken_for_whole_numbers():
    rows = np.array([[0, 3, 1e9], [0, 3, 0.5], 1e8 + np.array([0.5, 10.5, 20.5])], dtype=np.float32)
    assert are_whole(rows).tolist() == [True, False, False]
