"""The choice of a kernel for a dated series: a greedy search over sums and products (Duvenaud et al., 2013).

Each structure is scored at its posterior mode, on a bounded number of rows. A term must raise the score by more than
its price, which is set so that noise and random walks are seldom given a season.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...core.arrays import Array
from ...core.observations import Observations
from ...core.spec import require
from ...core.threads import one_blas_thread
from ...gp import GP
from ...parts.kernels.composition import Kernel, Leaf, Values
from ...parts.kernels.covariance import Covariance
from ...parts.kernels.growth import Growth
from ...parts.kernels.periods import find_period
from ...parts.kernels.structure import CALENDAR, Season, Series, Structure, about, short_term
from .modes import LogPosterior, climb
from .posterior import KernelPosterior

LEAST_DATES = 12
SEARCH_ROWS, SHAPE_ROWS, RUNS = 400, 1000, 4  # the most on which structures are compared, and the winner is shaped
SEASON, CYCLE, TERM = 4.0, 10.0, 2.0  # prices, in nats. A cycle pays for the choice of its period too.
SWINGS = -1.0  # they are kept unless the data speak against them
NOISE, WALK = 1, 6  # steps. A short-term part with less memory is noise, and one with more is a level that moves.
MOST_CYCLES, LEAST_REPEATS = 2, 3


@dataclass(frozen=True, eq=False)
class Scored:
    structure: Structure
    score: float
    kernel: Kernel
    covariance: Covariance
    theta: Array  # at the mode

    @property
    def values(self) -> dict[Leaf, Values]:
        return {leaf: self.covariance.values(self.theta, k) for k, leaf in enumerate(self.covariance.leaves)}


def with_structure(model: GP, data: Observations) -> GP:
    """With the kernel that suits these rows, and the words for it. Too few dates keep the usual default."""
    column, plain = model.date_column, model.replaced(date_column=None)
    if column is None or model.kernel:
        return model
    require(column < data.X.shape[1], "date_column", column, "the number of one of the inputs, from 0")
    y = model.with_family(data).distribution.start(data)
    if len(np.unique(data.X[:, column])) < LEAST_DATES or not np.ptp(y):
        return plain
    with one_blas_thread():
        search = Search(plain, data, y, column, SEARCH_ROWS)
        best = search.run()
        proven = search.proven(best)
        if len(data) > SEARCH_ROWS:
            best = Search(plain, data, y, column, SHAPE_ROWS).scored(best.structure, best)
    words = proven.words(search.series, search.direction(), search.growth(best))
    spec = search.spec(plain, best.structure).replaced(structure=words)
    assert spec.kernel
    # Many rows leave little doubt of the amplitudes, and make each draw dear. A table's other inputs need them all.
    if len(data) > SHAPE_ROWS and search.is_gaussian and column not in search.series.others:
        kernel, sigma = best.covariance.pinned(best.kernel, best.theta, [])
        return spec.replaced(kernel=kernel, sigma=sigma if model.sigma is None else model.sigma)
    return spec.replaced(kernel=_with_shapes(spec.kernel, best, column))


def _with_shapes(kernel: Kernel, best: Scored, column: int) -> Kernel:
    """Fixes the date's lengthscales, periods and growth at the mode, and leaves each term's amplitude to be sampled.

    With all of them free the terms can trade roles, and the posterior takes ten times as long to sample.
    """

    def shaped(k: int, leaf: Leaf) -> Leaf:
        shapes = {name: float(x[0]) for name, x in best.covariance.values(best.theta, k).items() if name != "amplitude"}
        return leaf.replaced(**shapes) if leaf.inputs == (column,) else leaf

    return kernel.rebuilt(shaped(k, leaf) for k, leaf in enumerate(kernel.leaves))


class Search:
    def __init__(self, model: GP, data: Observations, y: Array, column: int, rows: int) -> None:
        """`y` is the target on the link's scale, where the search takes any family's noise to be Gaussian."""
        self.t, self.y, self.series = data.X[:, column], y, Series.of(data.X, y, column)
        gaussian = self.is_gaussian = model.with_family(data).is_gaussian
        self.model = (model if gaussian else GP(mean=model.mean, recoding=model.recoding)).replaced(family="gaussian")
        self.data = (data if gaussian else Observations(data.X, y)).take(_subset(self.t, rows))
        self.learns_noise = gaussian and model.sigma is None and data.weights is None

    def spec(self, model: GP, structure: Structure) -> GP:
        """The noise of a series is a smaller share of its spread than the usual prior supposes."""
        sigma = about(0.05 * self.series.sd, 1.5) if self.learns_noise else model.sigma
        return model.replaced(kernel=structure.kernel(self.series), sigma=sigma)

    def run(self) -> Scored:
        series, best = self.series, self.scored(Structure())
        waiting = [Season(period) for period in CALENDAR.values() if series.can_show(period)]
        # A strong season that is not yet in the model hides a weak one, so those that fail are tried again.
        while waiting:
            before = best
            for season in waiting:
                best = self.better(best, SEASON, replace(best.structure, seasons=(*best.structure.seasons, season)))
            waiting = [season for season in waiting if season not in best.structure.seasons and best is not before]
        best = self.better(best, TERM, replace(best.structure, growth=True))
        if series.is_monthly and best.structure.seasons:
            best = self.better(best, SEASON, replace(best.structure, weekdays=True))
        best = self.better(best, SWINGS, replace(best.structure, swings=True))
        for _ in range(MOST_CYCLES):
            before, cycle = best, self.cycle(best.structure)
            if cycle:
                best = self.better(best, CYCLE, replace(best.structure, seasons=(*best.structure.seasons, cycle)))
            if best is before:
                break
        # A drifting season brings a drifting level with it, and may have won by that alone.
        for season in best.structure.seasons:
            rest = tuple(other for other in best.structure.seasons if other != season)
            without = replace(best.structure, seasons=rest, weekdays=best.structure.weekdays and bool(rest))
            best = self.better(best, -SEASON, replace(without, walk=not rest))
        return best

    def proven(self, best: Scored) -> Structure:
        """What can be said in words. The kernel keeps the rest, without which a forecast would be too sure."""

        def beats(simpler: Structure) -> bool:
            return self.scored(simpler, best).score < best.score - TERM

        memory = float(best.values[short_term(self.series)]["lengthscale"][0]) / self.series.step
        # A growth can stand in for the trend, so a plain rise or fall counts whichever term holds it.
        climbs = self.direction() != 0 and float(np.ptp(self._stretches)) > self.series.sd
        moves = memory > WALK or climbs or beats(replace(best.structure, trend=False, swings=False, walk=False))
        swings = memory > NOISE and beats(replace(best.structure, short_term=False))
        return replace(best.structure, trend=moves, short_term=swings)

    def better(self, best: Scored, price: float, structure: Structure) -> Scored:
        rival = self.scored(structure, best)
        return rival if rival.score > best.score + price else best

    def scored(self, structure: Structure, start: Scored | None = None) -> Scored:
        """The log posterior at its mode, less the log prior at its own. The climb begins where `start`'s ended."""
        spec = self.spec(self.model, structure).with_defaults(self.data.X, self.data.y, **self.data.extras)
        assert spec.kernel
        posterior = LogPosterior(KernelPosterior(spec, self.data).system.process("dense"))
        covariance = posterior.covariance
        theta = covariance.at(posterior.centre)
        if start:
            theta[-1] = start.theta[-1]
            for leaf, slots in zip(covariance.leaves, covariance.slots, strict=True):
                for name, value in start.values.get(leaf, {}).items():
                    theta[slots[name]] = value
        starts = np.array([posterior.centre, np.log(theta[covariance.free] - covariance.hypers.lowest)])
        root = np.diag(posterior.width.clip(max=1) / 2)
        mode = climb(posterior, starts[posterior(starts).argmax()], root, [], steps=40, slope=0.1)
        if mode is None:
            return Scored(structure, -np.inf, spec.kernel, covariance, theta)
        score = mode.height - posterior.log_prior(posterior.centre[None])[0]
        return Scored(structure, score, spec.kernel, covariance, covariance.at(mode.centre))

    def cycle(self, structure: Structure) -> Season | None:
        """The strongest line in the spectrum of all the rows that is no harmonic of a season."""
        period, doubt = find_period(self.t, self.y, [season.period for season in structure.seasons])
        usable = self.series.can_show(period) and period * LEAST_REPEATS < self.series.span
        return Season(period, min(doubt, 0.1)) if usable else None

    @cached_property
    def _stretches(self) -> Array:
        """The mean of each sixth of the series."""
        return np.array([stretch.mean() for stretch in np.array_split(self.y[np.argsort(self.t)], 6)])

    def direction(self) -> int:
        """1 if the series rises steadily with the date, −1 if it falls, and otherwise 0."""
        agreement = np.corrcoef(self._stretches, np.arange(6))[0, 1] if np.ptp(self._stretches) else 0.0
        return int(np.sign(agreement)) if abs(agreement) > 0.8 else 0

    def growth(self, best: Scored) -> float:
        """The growth's factor at the last date over that at the first."""
        dates = self.data.X[:, self.series.column]
        ends = self.data.X[[dates.argmin(), dates.argmax()]]
        factors = [leaf.factor(values, ends) for leaf, values in best.values.items() if isinstance(leaf, Growth)]
        return float(factors[0][1] / factors[0][0]) if factors else 1.0


def _subset(t: Array, rows: int) -> Array:
    """Rows that see every scale: a few unbroken runs show the short seasons, and scattered rows the long ones."""
    if len(t) <= rows:
        return np.arange(len(t))
    length = int(0.6 * rows / RUNS)
    runs = np.add.outer(np.linspace(0, len(t) - length, RUNS).astype(int), np.arange(length))
    scattered = np.random.default_rng(0).choice(len(t), rows - runs.size, replace=False)
    return np.argsort(t, kind="stable")[np.union1d(runs, scattered)]
