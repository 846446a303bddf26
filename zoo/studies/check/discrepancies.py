"""How far draws are from a reference, statistic by statistic, each with its own Monte Carlo error.

Every statistic is, to first order, the average of some function of a draw. Its variance is that function's variance
over that function's effective sample size, which for NUTS differs threefold between a mean and an sd. The
reference's own error is added wherever it is known only through draws.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy import special

from zoo.models import Array

TAILS = (0.05, 0.95)
MOST_PAIRS = 100  # every correlation is screened; this many, the furthest off, get their own autocorrelation time
KURTOSIS_FOR_MEAN, KURTOSIS_FOR_SD = 30.0, 7.0  # past these an average of draws is too skewed to test
MOST_SCALE_PAIRS = 5  # of each kind, likewise
LEVELS = np.array([0.001, 0.002, 0.005, *np.arange(1, 100) / 100, 0.995, 0.998, 0.999])  # at which CDFs are compared
LEAST_IN_A_TAIL = 25  # effective draws that must be expected beyond a level, for it to be tested
EXACT_ESS = 1e10  # what a share that is known exactly counts as
ALWAYS_WHOLE = 2**23  # from here up, every single-precision float is a whole number
SCORES = np.linspace(-3.5, 3.5, 29)

type Sides = tuple[Array, Array]
"""The same standardised function of the draws and of the reference's, each D × draw."""


class Test(NamedTuple):
    """`sampled` and `reference` are in the data's units. `error` and `mcse` are in sds of the reference for a
    location, a log ratio for a width, and a plain difference for a correlation or a CDF."""

    quantity: str
    statistic: str
    sampled: float
    reference: float
    error: float
    mcse: float
    z: float
    ess: float
    at: float = np.nan  # for a share of the draws, the value that they are at or below


@dataclass(frozen=True, eq=False)
class Chains:
    """Draws of D scalar quantities, D × chain × draw."""

    values: Array
    independent: bool

    @cached_property
    def flat(self) -> Array:
        """D × draw, with the chains end to end."""
        return self.values.reshape(len(self.values), -1)

    @cached_property
    def ordered(self) -> Array:
        """Each quantity's draws, sorted."""
        return np.sort(self.flat, axis=1)

    def cdf(self, points: Array) -> Array:
        """The share of each quantity's draws that are at or below each of its row of `points`."""
        counts = [np.searchsorted(row, at, side="right") for row, at in zip(self.ordered, points, strict=True)]
        return np.array(counts) / self.flat.shape[1]

    def ess(self, series: Array) -> Array:
        """The effective sample size for the average of each row of `series`, a function of `flat`."""
        if self.independent or not len(series):
            return np.full(len(series), float(self.flat.shape[1]))
        chains = series.reshape(len(series), *self.values.shape[1:]).astype(float)
        return array_stats.ess(chains, chain_axis=1, draw_axis=2, method="mean")

    def rhat(self) -> Array:
        """Rank-normalised split R-hat: infinite where nothing moves, and NaN for independent draws."""
        if self.independent or not len(self.values):
            return np.full(len(self.values), np.nan)
        D, chains, draws = self.values.shape
        values = self.values if chains > 1 else self.flat[:, : draws // 2 * 2].reshape(D, 2, -1)
        with np.errstate(all="ignore"):
            return np.nan_to_num(array_stats.rhat(values, chain_axis=1, draw_axis=2), nan=np.inf)


class Exact(NamedTuple):
    """What is known of each quantity without Monte Carlo error; NaN where nothing is."""

    mean: Array
    sd: Array
    quantiles: Array  # D × tail
    levels: Array  # the cdf at those quantiles: more than the tail's level for a discrete variable
    grid: Array  # D × level: the quantiles of the reference's draws at `LEVELS`, which are always there
    cdf: Array  # at those points


class Pair:
    """Draws and a reference for the same quantities, none of them constant, standardised by the reference."""

    def __init__(self, names: Array, ours: Chains, theirs: Chains, exact: Exact) -> None:
        self.names, self.ours, self.theirs, self.exact = names, ours, theirs, exact
        origin = theirs.flat[:, :1]
        shifted = theirs.flat - origin
        self.known = np.isfinite(exact.mean) & np.isfinite(exact.sd) & (exact.sd > 0)
        self.centre = np.where(self.known, exact.mean, origin[:, 0] + shifted.mean(axis=1))
        self.sd = np.where(self.known, exact.sd, shifted.std(axis=1))
        self.x, self.r = ((each.flat - self.centre[:, None]) / self.sd[:, None] for each in (ours, theirs))
        self.kurtosis = np.where(np.isinf(exact.sd), np.inf, _fourth(_standard(self.r)))
        self.whole = are_whole(theirs.flat)
        self.binary = self.whole & (theirs.ordered[:, 0] == 0) & (theirs.ordered[:, -1] == 1)
        self.binary &= ((ours.flat == 0) | (ours.flat == 1)).all(axis=1)
        self.kinds = np.select([self.binary, self.whole], ["binary", "whole"], "real")
        self.heavy = self.kurtosis > KURTOSIS_FOR_SD
        # Normal scores, read off the reference's quantiles, have every moment whatever the tails.
        self.x_scores, self.r_scores = self.x.copy(), self.r.copy()
        for d in np.flatnonzero(self.heavy):
            knots = np.quantile(self.r[d], special.ndtr(SCORES))
            scores = [np.interp(each[d], knots, SCORES) for each in (self.x, self.r)]
            if scores[1].std() > 0:
                self.x_scores[d], self.r_scores[d] = ((u - scores[1].mean()) / scores[1].std() for u in scores)

    def locations(self) -> Iterator[Test]:
        """Means; where there is none to speak of, the centre of the normal scores, shown as the median."""
        robust = self.kurtosis > KURTOSIS_FOR_MEAN
        x, r = np.where(robust[:, None], self.x_scores, self.x), np.where(robust[:, None], self.r_scores, self.r)
        ess, error = self.ours.ess(x), x.mean(axis=1)
        mcse = np.sqrt(np.maximum(x.var(axis=1), 1) / ess + (robust | ~self.known) / self.theirs.ess(r))
        for d, name in enumerate(self.names):
            median = robust[d] and not self.binary[d]  # the scores of 0 and 1 only rescale them
            shown = (np.median(self.x[d]), np.median(self.r[d])) if median else (self.x[d].mean(), 0.0)
            sampled, reference = self.centre[d] + self.sd[d] * np.array(shown)
            statistic = "median" if median else "mean"
            yield Test(name, statistic, sampled, reference, error[d], mcse[d], error[d] / mcse[d], ess[d])

    def widths(self) -> Iterator[Test]:
        """Sds; under heavy tails, the sd of the normal scores, shown as half the central 68% interval."""
        x, r = _standard(self.x_scores), _standard(self.r_scores)
        ess, error = self.ours.ess(x * x), np.log(np.maximum(self.x_scores.std(axis=1), 1e-300))
        variance = (np.maximum(_fourth(x), _fourth(r)) - 1) / 4
        share = 1 / ess + (self.heavy | ~self.known) / self.theirs.ess(r * r)
        mcse = np.sqrt(variance * share + share**2)  # the second order is all there is for a fair coin
        for d, name in enumerate(self.names):
            spread = self.heavy[d] and not self.binary[d]
            shown = (_spread(self.x[d]), _spread(self.r[d])) if spread else (self.x[d].std(), 1.0)
            sampled, reference = self.sd[d] * np.array(shown)
            statistic = "spread" if spread else "sd"
            yield Test(name, statistic, sampled, reference, error[d], mcse[d], error[d] / mcse[d], ess[d])

    def tails(self) -> Iterator[Test]:
        """The share of draws below each of the reference's tail quantiles, on the arcsine scale.

        It is shown as the draws' own quantile; but for whole numbers, whose quantiles move in steps, as it is.
        """
        ordered = self.theirs.ordered

        def at(level: float) -> Array:
            return ordered[:, int(level * ordered.shape[1])]

        unit = np.where(self.heavy & (at(0.84) > at(0.16)), (at(0.84) - at(0.16)) / 2, self.sd)
        for k, tail in enumerate(TAILS):
            known = np.isfinite(self.exact.quantiles[:, k])
            quantile = np.where(known, self.exact.quantiles[:, k], at(tail))
            below, theirs = (each.flat <= quantile[:, None] for each in (self.ours, self.theirs))
            level = np.where(known, self.exact.levels[:, k], theirs.mean(axis=1))
            # A tail that was never visited has no autocorrelation of its own to measure.
            unvisited = below.all(axis=1) | ~below.any(axis=1)
            ess = self.ours.ess(np.where(unvisited[:, None], self.x_scores, below))
            se = np.sqrt(1 / ess + ~known / self.theirs.ess(theirs)) / 2
            z = (np.arcsin(np.sqrt(level.clip(0, 1))) - np.arcsin(np.sqrt(below.mean(axis=1)))) / se
            sampled = np.quantile(self.ours.ordered, tail, axis=1)
            slope = (at(tail + 0.02) - at(tail - 0.02)) / 0.04
            error, mcse = (sampled - quantile) / unit, 2 * se * np.sqrt(tail * (1 - tail)) * slope / unit
            for d, name in enumerate(self.names):
                if self.whole[d]:
                    share, side = below[d].mean(), "lower tail" if tail < 0.5 else "upper tail"
                    own = 2 * se[d] * np.sqrt(level[d] * abs(1 - level[d]))
                    yield Test(name, side, share, level[d], share - level[d], own, -z[d], ess[d], quantile[d])
                else:
                    yield Test(name, f"{tail:.0%} quantile", sampled[d], quantile[d], error[d], mcse[d], z[d], ess[d])

    def cdfs(self, ess: Array) -> Iterator[Test]:
        """The share of draws below each point of a fine grid, by its likelihood ratio: the point furthest off.

        `ess` is the least that each quantity's other statistics have. A share gets no more than that, since chains
        that seldom visit a tail cannot show how long they would stay there.
        """
        # At a huge offset draws are rounded, which the reference's own draws show and its formula does not.
        unrounded = np.spacing(np.abs(self.centre)) < 1e-4 * self.sd
        grid, known = self.exact.grid, unrounded & np.isfinite(self.exact.cdf).all(axis=1)
        ours = self.ours.cdf(grid)
        theirs = np.where(known[:, None], self.exact.cdf.clip(0, 1), self.theirs.cdf(grid))
        their_ess = np.where(known, EXACT_ESS, self.theirs.ess(self.r_scores))
        rough = _signed_root(ours, ess[:, None], theirs, their_ess[:, None])
        testable = np.minimum(theirs, 1 - theirs) * np.minimum(ess, their_ess)[:, None] >= LEAST_IN_A_TAIL
        furthest = np.arange(len(grid)), np.argmax(np.abs(rough) * testable, axis=1)
        point, ours, theirs = grid[furthest], ours[furthest], theirs[furthest]
        ess = np.minimum(ess, self.ours.ess(self.ours.flat <= point[:, None]))
        their_ess = np.where(
            known, their_ess, np.minimum(their_ess, self.theirs.ess(self.theirs.flat <= point[:, None]))
        )
        z = _signed_root(ours, ess, theirs, their_ess) * testable[furthest]
        mcse = np.sqrt(1 / ess + 1 / their_ess) / 2  # of a share of ½, which no other share exceeds
        for d, name in enumerate(self.names):
            yield Test(name, "CDF", ours[d], theirs[d], ours[d] - theirs[d], mcse[d], z[d], ess[d], point[d])

    def correlations(self, i: Array, j: Array) -> Iterator[Test]:
        """Between quantities i and j, on Fisher's scale; of normal scores where tails are heavy."""
        values = _standard(self.x_scores), _standard(self.r_scores)
        return self._furthest("correlation", values, values, i, j, MOST_PAIRS)

    def scales(self, i: Array, j: Array) -> Iterator[Test]:
        """Whether one quantity's distance from its centre follows another's value, as in a funnel, or its distance.

        That makes three correlations for each pair. All are of bounded functions, so that no tail can upset them.
        """
        if not len(i):
            return
        # Single precision is ample for these, and halves the time.
        x, r = (np.tanh(each.astype(np.float32) / 2) for each in (self.x_scores, self.r_scores))
        values, sizes = (_standard(x), _standard(r)), (_standard(np.abs(x)), _standard(np.abs(r)))
        both_ways = np.concatenate([i, j]), np.concatenate([j, i])
        yield from self._furthest("funnel", values, sizes, *both_ways, MOST_SCALE_PAIRS)
        yield from self._furthest("shared scale", sizes, sizes, i, j, MOST_SCALE_PAIRS)

    def _furthest(self, statistic: str, first: Sides, second: Sides, i: Array, j: Array, most: int) -> Iterator[Test]:
        """The correlations of rows i of `first` with rows j of `second`: the `most` that are furthest off."""
        if not len(i):
            return
        products = ((u @ v.T)[i, j].astype(float) / u.shape[1] for u, v in zip(first, second, strict=True))
        ours, theirs = (product.clip(-1 + 1e-12, 1 - 1e-12) for product in products)
        # Jitter and rounding move a correlation near ±1 by many of its errors, and by nothing that matters.
        gap = (np.arctanh(ours) - np.arctanh(theirs)) * (np.abs(ours - theirs) > 1e-4)
        keep = np.sort(np.argsort(-np.abs(gap), kind="stable")[:most])
        i, j, ours, theirs, gap = i[keep], j[keep], ours[keep], theirs[keep], gap[keep]
        some = slice(10_000 if self.theirs.independent else None)  # enough for a variance
        a, b = _influence(first[0][i], second[0][j], ours), _influence(first[1][i, some], second[1][j, some], theirs)
        ess = self.ours.ess(a)
        variance = np.maximum(a.var(axis=1), b.var(axis=1)).clip(0.1)
        se = np.sqrt(variance * (1 / ess + 1 / self.theirs.ess(b)))
        error, mcse = ours - theirs, se * (1 - theirs**2)
        for k, name in enumerate(f"{one}, {other}" for one, other in self.names[np.column_stack([i, j])]):
            yield Test(name, statistic, ours[k], theirs[k], error[k], mcse[k], gap[k] / se[k], ess[k])


def are_whole(x: Array) -> Array:
    """Whether each row holds whole numbers, and not merely floats that are all too large to have a fraction."""
    return (x == x.round()).all(axis=-1) & (np.abs(x) < ALWAYS_WHOLE).any(axis=-1)


def constant(name: str, draws: Array, value: float) -> Test:
    """A quantity that the reference fixes must equal it, up to rounding."""
    furthest = draws[np.argmax(np.abs(draws - value))]
    error = (furthest - value) / (abs(value) or 1.0)
    return Test(name, "value", furthest, value, error, 1e-12, error / 1e-12, len(draws))


def _signed_root(ours: Array, our_ess: Array, theirs: Array, their_ess: Array) -> Array:
    """Of twice the log likelihood ratio for two shares' being equal. It is near normal even far out in a tail."""
    pooled = theirs + (ours - theirs) * our_ess / (our_ess + their_ess)

    def deviance(share: Array, ess: Array) -> Array:
        return 2 * ess * (special.rel_entr(share, pooled) + special.rel_entr(1 - share, 1 - pooled))

    return np.sign(ours - theirs) * np.sqrt((deviance(ours, our_ess) + deviance(theirs, their_ess)).clip(0))


def _standard(x: Array) -> Array:
    centred = x - x.mean(axis=1, keepdims=True)
    sd = np.sqrt(np.vecdot(centred, centred) / x.shape[1])
    centred /= np.maximum(sd, np.finfo(x.dtype).tiny)[:, None]
    return centred


def _fourth(x: Array) -> Array:
    squares = x * x
    return np.vecdot(squares, squares) / x.shape[1]


def _spread(x: Array) -> Array:
    low, high = np.quantile(x, special.ndtr([-1.0, 1.0]), axis=-1)
    return (high - low) / 2


def _influence(u: Array, v: Array, correlation: Array) -> Array:
    """What each draw adds to artanh of the correlation of standardised u and v."""
    r = correlation[:, None]
    return (u * v - r * (u * u + v * v) / 2) / (1 - r * r)
