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

from zoo.models import Array, require

from .agreement import MIN_DRAWS, Agreement, limits, require_length
from .averages import WORKING, Drifting, averages, heavy_tails, widths, with_limits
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

    table = with_limits(table, limits(table, FALSE_ALARMS, counts, independent))
    sizes = {"mean": must_see, "sd": np.log1p(must_see), "pooled": np.log1p(must_see)}
    table["must_see"] = table.family.map(sizes).where(table.unseen.notna())
    return Agreement(
        table.drop(columns=WORKING),
        sum(counts.values()),
        float(draws.rhat().max()) if identified else np.nan,
        basis="gradient" if identified else "gradient, others held",
        caveats=(MODES,) if identified else (MODES, UNIDENTIFIED),
        obstacle=heavy_tails(table, draws.flat.shape[1], identified),
    )


def _require_testable(x: Array, score: Array, names: Sequence[str], must_see: float) -> None:
    if x.ndim != 3 or not x.size or x.shape != score.shape:
        raise ValueError(f"x and score must both be chain × draw × coordinate, not {x.shape} and {score.shape}")
    if len(names) != x.shape[2]:
        raise ValueError(f"there are {len(names):,} names for {x.shape[2]:,} coordinates")
    require_length(x.shape[1])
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
    means = averages(draws, names, "mean", -s, response=np.abs(_covariance(s, u)))
    sds = widths(draws, names, "sd", stretch, response=sd_response)
    families = [*_in_units(draws, means, sds), *_shapes(draws, names, marginal)]
    if len(names) > 1:
        y, s = conditional
        families += [
            widths(draws, [POOLED], "pooled sd", -(y * s + 1).mean(axis=0, keepdims=True)),
            averages(draws, names[1:], "conditional mean", -s[1:]),
            widths(draws, names[1:], "conditional sd", -(y * s + 1)[1:]),
        ]
    if 1 < len(names) <= MOST_WHITENED:
        families.append(_pairs(draws, names, conditional))
    return families


def _unidentified(draws: Chains, scores: Chains, names: Array) -> list[pd.DataFrame]:
    """Each coordinate with the others held, and all together."""
    size, chains, _ = draws.values.shape
    draws = Drifting(draws.values, draws.independent)
    centres = draws.values.mean(axis=2, keepdims=True)
    shift = -(scores.values * draws.values.std(axis=2, keepdims=True)).reshape(size, -1)
    stretch = -((draws.values - centres) * scores.values + 1).reshape(size, -1)
    # About its own mean a chain's variance is too small, by a share of about one over its effective length. That is
    # added back, and counted as an error too, since a chain that has barely moved cannot measure it well.
    alone = [Chains(draws.values[:, [chain]], draws.independent) for chain in range(chains)]
    bias = np.mean([1 / chain.ess(chain.flat / robust_sd(chain.flat)[:, None]) for chain in alone], axis=0)
    means = averages(draws, names, "mean", shift, response=shift.var(axis=1), bias=bias)
    sds = widths(draws, names, "sd", stretch + bias[:, None], response=stretch.var(axis=1), bias=bias)

    def pooled(terms: Array, bias: float) -> pd.DataFrame:
        return widths(draws, [POOLED], "pooled sd", terms.mean(axis=0, keepdims=True), response=2.0, bias=bias)

    # Pooling shrinks the noise and not the bias. The other chains' centre has no bias, but is noisy if it is far off.
    choices = [pooled(stretch + bias[:, None], bias.mean())]
    if chains > 1:
        elsewhere = (centres.sum(axis=1, keepdims=True) - centres) / (chains - 1)
        choices.append(pooled(-((draws.values - elsewhere) * scores.values + 1).reshape(size, -1), 0.0))
    return [*_in_units(draws, means, sds), min(choices, key=lambda choice: choice.resolution.item())]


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
        rows = averages(draws, names, statistic, -window * (polynomial * slope + derivative))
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
    return averages(draws, names[i] + ", " + names[j], "conditional correlation", -bounded[i] * s[j])


def _covariance(a: Array, b: Array) -> Array:
    return (a * (b - b.mean(axis=1, keepdims=True))).mean(axis=1)
