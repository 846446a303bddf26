"""What the checks look at: some rows, each beside its prediction from the others. A fit or a trace supplies them."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
from scipy import special

from zoo.models import Array

from .regression import Leftover, orthonormal, with_intercept

RESOLVED = 1e-12  # the least tail probability that a CDF is trusted to give
MOST_LEVELS = 30  # of a category that gets a column for each
MANY_UNSURE = 0.2  # the share of rows that importance sampling cannot leave out, past which the errors look too small
RUN = 10  # neighbouring rows that are sampled together, so that serial correlation still shows


@dataclass(frozen=True, eq=False)
class Variable:
    """An input at the rows that are checked. The values of a category or a group are codes, and dates are days."""

    name: str
    values: Array
    kind: Literal["number", "date", "category", "group"] = "number"

    @cached_property
    def codes(self) -> Array:
        """Each row's place among the distinct values."""
        return np.unique(self.values, return_inverse=True)[1]

    @property
    def levels(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def is_quantity(self) -> bool:
        return self.kind in ("number", "date") and self.levels > 2

    @cached_property
    def linear(self) -> Array:
        """Centred columns for its plain effect: itself, or one for each level but the first. None if those are many."""
        if self.is_quantity:
            centred = self.values - self.values.mean()
            return (centred / centred.std())[:, None]
        levels = self.levels if self.levels <= MOST_LEVELS and self.kind != "group" else 0
        indicators = self.codes[:, None] == np.arange(1, levels)
        return indicators - indicators.mean(axis=0)

    @cached_property
    def ranks(self) -> Array:
        """From 0 to 1. Ties share theirs."""
        sizes = np.bincount(self.codes)
        return ((np.cumsum(sizes) - sizes / 2) / sizes.sum())[self.codes]


@dataclass(frozen=True)
class Target:
    """What is known of the target over all its rows, checked or not."""

    name: str
    rows: int
    low: float
    high: float
    whole: bool  # whether every value is a whole number
    two_valued: bool
    transformed: bool = False

    @classmethod
    def of(cls, name: str, y: Array, transformed: bool = False) -> Self:
        low, high = float(y.min()), float(y.max())
        two_valued = low < high and bool(((y == low) | (y == high)).all())
        return cls(name, len(y), low, high, bool((y == np.round(y)).all()), two_valued, transformed)

    @property
    def positive(self) -> bool:
        """Whether its log can be taken."""
        return self.low > 0 and not self.transformed


@dataclass(frozen=True, eq=False)
class Residuals:
    """Every array has a value for each row, in the order of the table."""

    target: Target
    family: str  # empty for a trace
    discrete: bool
    places: Array  # in the table; they repeat where weights count rows
    y: Array
    below: Array  # P(Y < y)
    through: Array  # P(Y ≤ y)
    mean: Array
    sd: Array
    eta: Array  # the mean on the scale of the link
    slope: Array  # of the mean in η
    design: Array  # the columns in which the model is at least linear
    variables: tuple[Variable, ...]
    cdf: Callable[[float, Array], Array]  # P(Y ≤ a value), at some `places`
    flattered: bool = False  # whether many predictions still lean towards their own row

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array) -> Self:
        arrays = {
            f.name: x[rows] for f in dataclasses.fields(self) if isinstance(x := getattr(self, f.name), np.ndarray)
        }
        variables = tuple(dataclasses.replace(each, values=each.values[rows]) for each in self.variables)
        return dataclasses.replace(self, variables=variables, **arrays)  # type: ignore[arg-type]

    def mass_to(self, value: float) -> Array:
        return self.cdf(value, self.places)

    @property
    def binary(self) -> bool:
        return self.discrete and self.target.low >= 0 and self.target.high <= 1

    @cached_property
    def pit(self) -> Array:
        """Uniform under the model. A whole number takes a random place within its step of the CDF."""
        uniform = np.random.default_rng(0).spawn(7)[-1].random(len(self))  # no stream that the data could share
        return self.below + uniform * (self.through - self.below)

    @cached_property
    def z(self) -> Array:
        """Quantile residuals (Dunn and Smyth, 1996), which are standard normal under the model in any family."""
        z = special.ndtri(self.pit.clip(RESOLVED, 1 - RESOLVED))
        plain = np.abs(self.y - self.mean) / self.sd
        return np.where(np.abs(self.pit - 0.5) > 0.5 - RESOLVED, np.sign(z) * np.fmax(np.abs(z), plain), z)

    @cached_property
    def expected_z(self) -> Array:
        """`z` averaged over each step of the CDF. Randomising would only hide a pattern in its mean."""
        step = self.through - self.below
        heights = np.exp(-(special.ndtri(np.clip([self.below, self.through], 0, 1)) ** 2) / 2) / np.sqrt(2 * np.pi)
        return np.where(step > 1e-9, (heights[0] - heights[1]) / step.clip(1e-9), self.z)

    @cached_property
    def gain(self) -> Array:
        """In proportion to how far a small change in η moves each row's z."""
        gain = self.slope / self.sd
        return gain / gain.mean() if gain.any() else np.ones(len(self))

    @cached_property
    def tangent(self) -> Array:
        """The directions in which the intercept and the `design` move z."""
        return self.gain[:, None] * with_intercept(self.design)

    @cached_property
    def leverage(self) -> Array:
        """Of each row in the `design`. A flexible model gives it more."""
        return np.square(orthonormal(self.tangent)).sum(axis=1)

    @cached_property
    def prediction(self) -> Variable:
        """η, without a pattern that is no fault: the greater a row's target, the less the others predict for it.

        That part is regressed out, and what remains of it is averaged away among rows with the same inputs.
        """
        own = Leftover.of(self.leverage * (self.y - self.mean) / self.slope.clip(1e-12), with_intercept(self.design))
        eta = self.eta - own.z * (own.z @ self.eta) / max(own.z @ own.z, 1e-300)
        if self.variables or self.family:  # a trace may have inputs that it does not show
            cell = np.zeros(len(self), dtype=int)
            for each in self.variables:
                cell = np.unique(cell * each.levels + each.codes, return_inverse=True)[1]
            eta = (np.bincount(cell, eta) / np.bincount(cell))[cell]
        return Variable("the prediction", eta)

    @property
    def coverage(self) -> str:
        """Of the central 90% intervals, in words."""
        held = np.mean(np.abs(self.pit - 0.5) <= 0.45)
        return f"the {'randomised ' if self.discrete else ''}90% intervals hold {held:.0%} of the rows"


def runs_of_rows(size: int, most: int) -> Array:
    """At most `most` of `size` rows, in runs of neighbours at random places, the same every time."""
    if size <= most:
        return np.arange(size)
    starts = np.sort(np.random.default_rng(0).choice(size // RUN, most // RUN, replace=False))
    return (RUN * starts[:, None] + np.arange(RUN)).ravel()


def counted_rows(copies: Array, most: int) -> Array:
    """At most `most` rows, each about in proportion to its copies: exactly that often, if there is room for all."""
    size = int(np.clip(round(copies.sum()), 1, most))
    places = (np.arange(size) + np.random.default_rng(0).random(size)) * (copies.sum() / size)
    return np.searchsorted(np.cumsum(copies), places).clip(max=len(copies) - 1)
