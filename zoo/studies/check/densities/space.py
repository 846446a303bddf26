"""Coordinates u without bounds, in which a density that is infinite at a bound is tame."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from zoo.models import Array

from .function import LogDensity
from .support import Support

SMALLEST = 1e-300


@dataclass(frozen=True, eq=False)
class Space:
    """A log above a bound, a logit between two, log ratios on a simplex, and rounding for a whole number."""

    density: LogDensity
    support: Support
    reach: Array  # the largest size that each element is given, where it has no bound

    @cached_property
    def free(self) -> Array:
        """The elements that have a coordinate: all but the last of each simplex."""
        return np.delete(np.arange(len(self.reach)), [each[-1] for each in self.support.simplexes]).astype(int)

    @cached_property
    def _sides(self) -> tuple[Array, Array]:
        """Whether each element has a lower bound that its coordinate removes, and an upper one."""
        real = ~self.support.whole
        below, above = real & np.isfinite(self.support.low), real & np.isfinite(self.support.high)
        for shares in self.support.simplexes:
            above[shares] = False
        return below, above

    @property
    def transformed(self) -> Array:
        """Whether each coordinate is a log or a logit."""
        return np.logical_or(*self._sides)[self.free]

    def points(self, u: Array) -> tuple[Array, Array]:
        """The points at these coordinates, and the log Jacobian at each."""
        (below, above), low, high = self._sides, self.support.low, self.support.high
        v = np.zeros((len(u), len(low)))
        v[:, self.free] = u
        x, slopes = np.where(self.support.whole, v.round(), v), np.zeros(v.shape)
        with np.errstate(all="ignore"):
            for d in np.flatnonzero(below & above):
                width, t = high[d] - low[d], v[:, d]
                x[:, d] = np.where(t < 0, low[d] + width * special.expit(t), high[d] - width * special.expit(-t))
                slopes[:, d] = np.log(width) + special.log_expit(t) + special.log_expit(-t)
            for d in np.flatnonzero(below ^ above):
                x[:, d] = low[d] + np.exp(v[:, d]) if below[d] else high[d] - np.exp(v[:, d])
                slopes[:, d] = v[:, d]
            for shares in self.support.simplexes:
                slopes[:, shares] = special.log_softmax(v[:, shares], axis=1)
                x[:, shares] = np.exp(slopes[:, shares])
        return x, slopes.sum(axis=1)

    def coordinates(self, x: Array) -> Array:
        """The inverse of `points`. They are not finite for a point that lies on or beyond a bound."""
        below, above = self._sides
        with np.errstate(all="ignore"):
            up, down = np.log(x - self.support.low), np.log(self.support.high - x)
            v = np.select([below & above, below, above], [up - down, up, down], x)
            for shares in self.support.simplexes:
                v[:, shares] -= v[:, shares[-1:]]
        return v[:, self.free]

    def room(self, x: Array) -> Array:
        """By how many factors of ten each point could go further: out to the reach, or in to a bound's last digit."""
        (below, above), low, high = self._sides, self.support.low, self.support.high
        with np.errstate(all="ignore"):
            outward = np.where(np.where(x > 0, np.isinf(high), np.isinf(low)), self.reach / np.abs(x), np.inf)
            down = np.where(below, (x - low) / np.fmax(8 * np.spacing(np.abs(low)), SMALLEST), np.inf)
            up = np.where(above, (high - x) / np.fmax(8 * np.spacing(np.abs(high)), SMALLEST), np.inf)
            return np.log10(np.minimum(outward, np.minimum(down, up)).min(axis=1))

    def allows(self, x: Array) -> Array:
        """Whether each point is in the support."""
        inside = ((self.support.low <= x) & (x <= self.support.high)).all(axis=1)
        for elements in self.support.ordered:
            inside &= (x[:, elements[:-1]] < x[:, elements[1:]]).all(axis=1)
        return inside

    def log_density(self, u: Array) -> Array:
        """Of the coordinates themselves; −∞ where there is no room."""
        (x, slope), values = self.points(u), np.full(len(u), -np.inf)
        inside = self.allows(x) & (self.room(x) >= 0)
        values[inside] = self.density(x[inside]) + slope[inside]
        return values
