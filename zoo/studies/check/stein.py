"""Do these draws come from that density? Stein's test, which needs only the gradient of the log density at each.

If s is the slope of the log density along a direction that moves y at unit speed, then integrating by parts gives

    E[h(y)·s + h′(y)] = 0

for right draws and any smooth h. Each test averages these terms for one h, against their own Monte Carlo error.
For a normal, h = 1 makes the term −y and tests the mean, h = y tests the variance, and so on up Hermite's polynomials.

The identity needs a density with no jumps or hard edges. It holds for each separate mode alone, whatever its weight.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special, stats

from zoo.diagnostics.diagnosis import listed
from zoo.models import Array, require

from .agreement import MIN_DRAWS, POWER, Agreement, limits
from .discrepancies import Chains
from .whitening import MOST_WHITENED, View, robust_sd, views

FALSE_ALARMS = {
    "mean": 0.0015,
    "sd": 0.0011,
    "pooled": 0.0003,
    "shape": 0.0004,
    "conditional": 0.0004,
    "correlation": 0.0003,
}
"""Each family's share of a run's chance of a false alarm, split evenly among its tests."""

MOST_VALUES = 30_000_000  # draws × coordinates, which take about 4 GB to test; more are thinned
MOST_PAIRS = 20  # every pair is screened; this many, the furthest off, are tested
WINDOW = 2.0  # sds: the width of the Gaussian that tapers the polynomials of the shape tests
HEAVY = 0.5  # the Pareto k past which a tail has no variance
BLOCKS = 40  # of each chain, whose averages show a slow drift
POOLED = "all coordinates"
MODES = "A mode that the draws miss, or a wrong weight between separate modes, cannot be seen."
UNIDENTIFIED = "The coordinates are not identified, so whether the chains agree was not tested."


def stein(
    x: Array,
    score: Array,
    names: Sequence[str],
    *,
    independent: bool = False,
    must_see: float = 0.1,
    identified: bool = True,
) -> Agreement:
    """Test draws against the density whose gradient is given at each. Right draws fail in at most 0.4% of runs.

    Args:
        x: The draws in unconstrained coordinates, chain × draw × coordinate.
        score: The gradient of the log density at each, Jacobians included, in the same shape.
        names: What to call each coordinate.
        independent: Whether the draws are independent ones, and not Markov chains.
        must_see: What a pass rules out: 0.1 for a mean off by 0.1 sd and an sd off by 10%.
        identified: False where chains may rightly differ, as a net's do. R-hat is then not used, each chain is
            standardised by itself, and a pass rules out a shift or stretch of one coordinate with the others held,
            and a stretch of all together.

    Example:
        >>> x = np.random.default_rng(0).normal(size=(4, 2000, 2))
        >>> stein(x + [0, 0.2], -(x + [0, 0.2]), ["a", "b"]).off.quantity.iloc[0]
        'b'
    """
    _require_testable(x, score, names, must_see)
    labels, step = np.array(names, dtype=object), min(math.ceil(x.size / MOST_VALUES), x.shape[1] // MIN_DRAWS)
    by_coordinate = (each[:, ::step].transpose(2, 0, 1) for each in (x, score))
    draws, scores = (Chains(np.ascontiguousarray(each, dtype=float), independent) for each in by_coordinate)
    if (impossible := _impossible(draws, scores, labels, identified)) is not None:
        return impossible
    with np.errstate(all="ignore"):  # wrong draws can have scores whose squares overflow
        families = _identified(draws, scores, labels) if identified else _unidentified(draws, scores, labels)
    table = pd.concat(families, ignore_index=True)
    counts = table.family.value_counts().to_dict()
    if "correlation" in counts:
        counts["correlation"] = math.comb(len(labels), 2)

    # Skewed terms that happen to lack their long tail are off on the other side, and understate their error as well.
    # The limit on that side follows Hall's (1992) correction, and there is none if the tail has no variance.
    usual = limits(table, FALSE_ALARMS, counts, independent)
    bend = (usual * table.lean.abs() * 2 / 3).clip(1e-9, 10)
    raised = usual * np.expm1(bend) / bend
    table["limit"] = raised.where(table.pareto_k <= HEAVY, np.inf).where(table.lean * table.z < 0, usual)
    table["off"] = table.z.abs() > table.limit
    table["unseen"] = (raised + special.ndtri(POWER)) * table.resolution
    sizes = {"mean": must_see, "sd": np.log1p(must_see), "pooled": np.log1p(must_see)}
    table["must_see"] = table.family.map(sizes).where(table.unseen.notna())
    return Agreement(
        table.drop(columns=["lean", "pareto_k", "resolution"]),
        sum(counts.values()),
        float(draws.rhat().max()) if identified else np.nan,
        basis="gradient" if identified else "gradient, others held",
        caveats=(MODES,) if identified else (MODES, UNIDENTIFIED),
        obstacle=_heavy_tails(table, draws.flat.shape[1], identified),
    )


def _require_testable(x: Array, score: Array, names: Sequence[str], must_see: float) -> None:
    if x.ndim != 3 or not x.size or x.shape != score.shape:
        raise ValueError(f"x and score must both be chain × draw × coordinate, not {x.shape} and {score.shape}")
    if len(names) != x.shape[2]:
        raise ValueError(f"there are {len(names):,} names for {x.shape[2]:,} coordinates")
    if x.shape[1] < MIN_DRAWS:
        raise ValueError(f"each chain needs at least {MIN_DRAWS} draws")
    require(must_see > 0, "must_see", must_see, "a positive number")


def _impossible(draws: Chains, scores: Chains, names: Array, identified: bool) -> Agreement | None:
    """The failure of draws that no smooth density could give, which need no statistics."""
    for statistic, each in ("draw", draws), ("gradient", scores):
        broken = ~np.isfinite(each.flat)
        if broken.any():
            return Agreement.impossible(f"finite {statistic}", dict(zip(names, broken.mean(axis=1), strict=True)))
    # R-hat finds one stuck chain among others, wherever it is used.
    still = np.ptp(draws.flat, axis=1) == 0 if identified else (np.ptp(draws.values, axis=2) == 0).any(axis=1)
    return Agreement.impossible("movement", dict.fromkeys(names[still], 1.0)) if still.any() else None


def _identified(draws: Chains, scores: Chains, names: Array) -> list[pd.DataFrame]:
    """Each coordinate's marginal, each given those before it, each pair, and all together."""
    marginal, conditional = views(draws.flat, scores.flat)
    y, s = marginal
    # Of all errors that move a mean or an sd by a given amount, the smallest tilts the density by exp(εu) or
    # exp(εu²), where u is the normal score. A noisy gradient sees these far less well than a shift or a stretch.
    u = special.ndtri(stats.rankdata(y, axis=1) / (y.shape[1] + 1))
    stretch = -(y * s + 1)
    sd_response = np.minimum(np.abs(_covariance(stretch, u * u)), stretch.var(axis=1))
    means = _averaged(draws, names, "mean", -s, response=np.abs(_covariance(s, u)))
    sds = _widths(draws, names, "sd", stretch, response=sd_response)
    families = [*_in_units(draws, means, sds), *_shapes(draws, names, marginal)]
    if len(names) > 1:
        y, s = conditional
        families += [
            _widths(draws, [POOLED], "pooled sd", -(y * s + 1).mean(axis=0, keepdims=True)),
            _averaged(draws, names[1:], "conditional mean", -s[1:]),
            _widths(draws, names[1:], "conditional sd", -(y * s + 1)[1:]),
        ]
    if 1 < len(names) <= MOST_WHITENED:
        families.append(_pairs(draws, names, conditional))
    return families


class _Drifting(Chains):
    """Chains in which a slow drift may lie under fast noise, where the usual estimate of an ESS stops too soon."""

    def ess(self, series: Array) -> Array:
        _, chains, length = self.values.shape
        if self.independent or length < 2 * BLOCKS:
            return super().ess(series)
        whole_blocks = series.reshape(len(series), chains, length)[:, :, : length // BLOCKS * BLOCKS]
        blocks = Chains(whole_blocks.reshape(len(series), chains, BLOCKS, -1).mean(axis=3), independent=False)
        slow = blocks.ess(blocks.flat) * series.var(axis=1) / blocks.flat.var(axis=1)
        return np.fmin(super().ess(series), slow)


def _unidentified(draws: Chains, scores: Chains, names: Array) -> list[pd.DataFrame]:
    """Each coordinate with the others held, and all together."""
    size, chains, _ = draws.values.shape
    draws = _Drifting(draws.values, draws.independent)
    centres = draws.values.mean(axis=2, keepdims=True)
    shift = -(scores.values * draws.values.std(axis=2, keepdims=True)).reshape(size, -1)
    stretch = -((draws.values - centres) * scores.values + 1).reshape(size, -1)
    # About its own mean a chain's variance is too small, by a share of about one over its effective length. That is
    # added back, and counted as an error too, since a chain that has barely moved cannot measure it well.
    alone = [Chains(draws.values[:, [chain]], draws.independent) for chain in range(chains)]
    bias = np.mean([1 / chain.ess(chain.flat / robust_sd(chain.flat)[:, None]) for chain in alone], axis=0)
    means = _averaged(draws, names, "mean", shift, response=shift.var(axis=1), doubt=bias)
    sds = _widths(draws, names, "sd", stretch + bias[:, None], response=stretch.var(axis=1), doubt=bias)

    def pooled(terms: Array, doubt: float) -> pd.DataFrame:
        return _widths(draws, [POOLED], "pooled sd", terms.mean(axis=0, keepdims=True), response=2.0, doubt=doubt)

    # Pooling shrinks the noise and not the bias. The other chains' centre has no bias, but is noisy if it is far off.
    choices = [pooled(stretch + bias[:, None], bias.mean())]
    if chains > 1:
        elsewhere = (centres.sum(axis=1, keepdims=True) - centres) / (chains - 1)
        choices.append(pooled(-((draws.values - elsewhere) * scores.values + 1).reshape(size, -1), 0.0))
    return [*_in_units(draws, means, sds), min(choices, key=lambda choice: choice.resolution.item())]


def _averaged(
    draws: Chains,
    quantities: Sequence[str] | Array,
    statistic: str,
    terms: Array,
    response: Array | float = np.nan,
    doubt: Array | float = 0.0,
) -> pd.DataFrame:
    """A test that each row of `terms` averages 0, with `error` and `mcse` in the terms' own sds.

    `response` is how far an error of 1 would move the average, where the test's power is to be stated, and `doubt` is
    any error in the average beyond Monte Carlo's. `lean` is the skewness of the average itself.
    """
    mean, sd = terms.mean(axis=1), terms.std(axis=1).clip(1e-12)
    standard = np.nan_to_num((terms - mean[:, None]) / sd[:, None])
    ess = draws.ess(standard)
    mcse = np.hypot(sd / np.sqrt(ess), doubt)
    # Runs of like terms, as a chain makes them, leave an average up to 1.5 times as skewed as its ESS would suggest.
    skewness = (standard * standard * standard).mean(axis=1) * (1 if draws.independent else 1.5)
    resolution = np.where(np.isfinite(sd), mcse / response, np.inf)
    columns = {"sampled": np.nan, "reference": np.nan, "error": mean / sd, "mcse": mcse / sd}
    columns |= {"z": np.nan_to_num(mean / mcse), "ess": ess, "family": _family(statistic)}
    columns |= {"lean": skewness / np.sqrt(ess), "pareto_k": _tail_index(terms), "resolution": resolution}
    return pd.DataFrame({"quantity": quantities, "statistic": statistic, **columns})


def _family(statistic: str) -> str:
    if statistic in ("skewness", "kurtosis"):
        return "shape"
    return "correlation" if statistic.endswith("correlation") else statistic.split()[0]


def _widths(
    draws: Chains,
    quantities: Sequence[str] | Array,
    statistic: str,
    terms: Array,
    response: Array | float = np.nan,
    doubt: Array | float = 0.0,
) -> pd.DataFrame:
    """The same, as a log ratio of sds: for a normal, the terms average the ratio of the variances, less 1."""
    rows, ratio = _averaged(draws, quantities, statistic, terms, response, doubt), 1 + terms.mean(axis=1)
    # Draws that are far too wide can have such wild gradients that their average is lost in its own error. Capping
    # the terms can only lower the average, so one that stays above 0 still convicts.
    if (wild := np.flatnonzero(rows.pareto_k > HEAVY)).size:
        capped = np.minimum(terms[wild], np.quantile(terms[wild], 0.9, axis=1, keepdims=True))
        tests = _averaged(draws, np.asarray(quantities)[wild], statistic, capped, doubt=np.max(doubt)).set_axis(wild)
        clearer = (tests.z > rows.z[wild].abs()).to_numpy()
        rows.loc[wild[clearer], "z"], ratio[wild[clearer]] = tests.z[clearer], 1 + capped[clearer].mean(axis=1)
    return rows.assign(error=np.log(ratio.clip(1e-6)) / 2, mcse=rows.mcse * terms.std(axis=1) / 2)


def _in_units(draws: Chains, means: pd.DataFrame, sds: pd.DataFrame) -> list[pd.DataFrame]:
    """With the draws' own means and sds, beside those that their errors imply."""
    mean, sd = draws.flat.mean(axis=1), draws.flat.std(axis=1)
    return [
        means.assign(sampled=mean, reference=mean - means.error * sd),
        sds.assign(sampled=sd, reference=sd / np.exp(sds.error)),
    ]


def _shapes(draws: Chains, names: Array, view: View) -> list[pd.DataFrame]:
    """Skewness and kurtosis, which tell a posterior from the Gaussian that fits it best."""
    y, s = view
    window, slope = np.exp(-np.square(y / WINDOW) / 2), s - y / WINDOW**2
    families = []
    for statistic, degree in ("skewness", 2), ("kurtosis", 3):
        polynomial, derivative = special.eval_hermitenorm(degree, y), degree * special.eval_hermitenorm(degree - 1, y)
        rows = _averaged(draws, names, statistic, -window * (polynomial * slope + derivative))
        unit = math.sqrt(math.factorial(degree + 1))  # the sd of the next polynomial, whose mean is this statistic
        families.append(rows.assign(error=unit * rows.error, mcse=unit * rows.mcse))
    return families


def _pairs(draws: Chains, names: Array, view: View) -> pd.DataFrame:
    """A function of one whitened coordinate times another's score, which averages 0 unless their tie is wrong."""
    bounded, s = np.tanh(view.position), view.score
    i, j = np.triu_indices(len(names), 1)
    screen = np.abs(bounded @ s.T) / np.sqrt(np.square(bounded) @ np.square(s).T)
    furthest = np.sort(np.argsort(-screen[i, j], kind="stable")[:MOST_PAIRS])
    i, j = i[furthest], j[furthest]
    return _averaged(draws, names[i] + ", " + names[j], "conditional correlation", -bounded[i] * s[j])


def _covariance(a: Array, b: Array) -> Array:
    return (a * (b - b.mean(axis=1, keepdims=True))).mean(axis=1)


def _tail_index(terms: Array) -> Array:
    """Hill's estimate of each row's Pareto k, from its √N furthest terms. Past ½ there is no variance."""
    count = math.isqrt(terms.shape[1])
    distance = np.abs(terms - np.median(terms, axis=1, keepdims=True)).clip(1e-300)
    furthest = np.log(np.partition(distance, -count - 1, axis=1)[:, -count - 1 :])
    return furthest[:, 1:].mean(axis=1) - furthest[:, 0]


def _heavy_tails(table: pd.DataFrame, draws: int, identified: bool) -> str:
    """Why more draws would not bring a pass, if the tests that it rests on have no Monte Carlo error to speak of."""
    needed = table[table.must_see.notna()]
    surely = needed.pareto_k * (1 - 3 / draws**0.25) > HEAVY  # by three of Hill's standard errors
    probably = (needed.pareto_k > HEAVY) & (draws >= 1000)
    # Products, and scores whose scale drifts, look heavier than they are. They get the benefit of the doubt.
    harmless = (needed.unseen <= needed.must_see) & ((needed.family != "mean") | (not identified))
    heavy = needed[surely | (probably & ~harmless)].sort_values("pareto_k", ascending=False)
    if heavy.empty:
        return ""
    return (
        f"The test does not apply: the gradient for {listed(list(heavy.quantity.unique()))} seems to have no finite "
        f"variance (Pareto k̂ {heavy.pareto_k.iloc[0]:.2f}, over {HEAVY}), as in the neck of a funnel or at stray draws."
    )
