"""The structure of a series, as a kernel with priors and in words.

    k = trend + swings + growth × (seasons + weekdays + walk + short-term) + other inputs

Any of these may be absent. An engine chooses among them; this file says what each choice means.
"""

import functools
import operator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...core.arrays import Array, centre_and_scale
from ..durations import days, in_words
from ..priors import LogNormal
from .composition import Kernel, Leaf
from .growth import Growth
from .library import Exponential, Matern32, Matern52, MaternBlend, Periodic

CALENDAR = {"daily": days("1 day"), "weekly": days("1 week"), "yearly": days("1 year")}
CLEAR_GROWTH = 1.3  # a smaller factor from the first date to the last is not called growth


def about(median: float, sd: float) -> LogNormal:
    return LogNormal(float(np.log(median)), sd)


@dataclass(frozen=True)
class Series:
    """What the priors are scaled to. Times are in days."""

    column: int  # of X, that holds the date
    others: tuple[int, ...]  # the columns that the kernel of the other inputs sees
    middle: float
    span: float
    step: float
    sd: float  # of the target

    @classmethod
    def of(cls, X: Array, y: Array, column: int) -> Self:
        """A column that only restates the date is left out. Where dates repeat, the others may interact with it."""
        t, varies = X[:, column], np.flatnonzero(np.ptp(X, axis=0) > 0).tolist()
        others, dates = [d for d in varies if abs(np.corrcoef(t, X[:, d])[0, 1]) < 0.9999], np.unique(t)
        if others and len(dates) < 0.8 * len(t):
            others = sorted([*others, column])
        span, step, sd = float(np.ptp(t)), float(np.median(np.diff(dates))), float(centre_and_scale(y)[1])
        return cls(column, tuple(others), float(dates[0]) + span / 2, span, step, sd)

    def can_show(self, period: float) -> bool:
        """Whether the rows cover about two periods, and fall at least twice in each."""
        return 1.95 * self.step < period < (self.span + self.step) / 1.9

    @property
    def is_monthly(self) -> bool:
        return 28 <= self.step <= 31


@dataclass(frozen=True)
class Season:
    """A pattern that repeats, and drifts. With `doubt`, the sd of its log period, it is a cycle from the spectrum."""

    period: float
    doubt: float = 0.0

    def kernel(self, series: Series) -> Kernel:
        at = (series.column,)
        # The calendar's seasons keep their shape for many periods. A cycle is rounder, and soon loses its phase.
        drift, shape = (about(10 * self.period, 1.5), 1.5) if self.doubt else (about(50 * self.period, 0.8), 0.6)
        period = about(self.period, self.doubt) if self.doubt else self.period
        pattern = Periodic(about(shape, 0.7), about(0.4 * series.sd, 1.5), period=period, inputs=at)
        return Exponential(drift, 1.0, inputs=at) * pattern

    @property
    def words(self) -> str:
        names = [name for name, period in CALENDAR.items() if period == self.period]
        return f"a {names[0]} season" if names else f"a cycle of about {in_words(self.period)}"


def short_term(series: Series) -> Leaf:
    """An autoregression of order one. With a long lengthscale it is a random walk."""
    return Exponential(about(4 * series.step, 1.0), about(0.2 * series.sd, 1.5), inputs=(series.column,))


@dataclass(frozen=True)
class Structure:
    trend: bool = True
    swings: bool = False  # about the trend, over a dozen steps or so
    seasons: tuple[Season, ...] = ()
    walk: bool = False  # a random walk, which a season has in its own drifting average
    weekdays: bool = False  # a month's total depends on which days of the week it has five of
    short_term: bool = True
    growth: bool = False

    def kernel(self, series: Series) -> Kernel:
        """The priors of the other inputs' term are left to the defaults."""
        at, span, step, sd = (series.column,), series.span, series.step, series.sd
        terms, scaled = list[Kernel](), [season.kernel(series) for season in self.seasons]
        if self.trend:
            terms.append(Matern52(about(span, 0.7), about(sd, 1.5), inputs=at))
        if self.swings:
            terms.append(Matern32(about(12 * step, 0.5), about(0.15 * sd, 1.0), inputs=at))
        if self.walk:
            scaled.append(Exponential(about(span, 1.0), about(0.4 * sd, 1.5), inputs=at))
        if self.weekdays:  # they follow from the day of the week of the month's date
            scaled.append(Periodic(1.0, about(0.02 * sd, 1.5), period=CALENDAR["weekly"], inputs=at))
        if self.short_term:
            scaled.append(short_term(series))
        if self.growth and scaled:
            growth = Growth(span, 1.0, centre=series.middle, ratio=about(1.0, 1.0), bend=about(1.0, 0.4), inputs=at)
            scaled = [growth * functools.reduce(operator.add, scaled)]
        if series.others:
            scaled.append((MaternBlend if len(series.others) > 1 else Matern52)(inputs=series.others))
        return functools.reduce(operator.add, terms + scaled)

    def words(self, series: Series, direction: int, growth: float) -> str:
        """`direction` is the sign of a steady rise or fall, or 0. `growth` is g's last value over its first."""
        slope = {1: "a rising trend", -1: "a falling trend", 0: "a level that wanders"}[direction]
        found, seasons = [slope if self.trend else "a steady level"], [season.words for season in self.seasons]
        swelling = int(growth > CLEAR_GROWTH) - int(growth < 1 / CLEAR_GROWTH)
        change = ""
        if swelling:
            verb = ("grow" if swelling > 0 else "shrink") + ("s" if len(seasons) == 1 else "")
            change = f" that {verb} " + ("with it" if self.trend and swelling == direction else "over time")
        if seasons:
            found.append(" and ".join(seasons) + change)
        if self.weekdays:
            found.append("an effect of which weekdays a month has")
        if self.short_term:
            found.append("short-term swings" + ("" if seasons else change))
        if series.others:
            found.append("an effect of the other inputs")
        if not seasons:
            found.append("no season")
        return f"{', '.join(found[:-1])}, and {found[-1]}"
