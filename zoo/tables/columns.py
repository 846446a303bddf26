"""A column's description (numbers, dates, categories or groups), and how cells are read under it."""

import dataclasses
import re
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd

from zoo.models import Array

from .dates import as_datetimes, as_days
from .dialect import Dialect, distinct, spread
from .names import as_label, complaint, listed, loosely
from .numerals import as_numbers

type Kind = Literal["number", "date", "category", "group"]
"""A column of kind "group" only labels groups, so it may have any number of levels, and new ones."""

MAX_MAGNITUDE = 1e100  # squares and their sums must not overflow
UNSEEN = -1  # the position of a label that is not among the levels


@dataclasses.dataclass(frozen=True)
class Column:
    name: str
    kind: Kind = "number"
    unit: str = ""  # written beside each number
    levels: tuple[str, ...] = ()
    dayfirst: bool | None = None
    numbered: bool = False  # dates came as numbers
    zoned: bool | None = None  # whether dates came with a time zone; None takes either
    numbers: tuple[float, ...] = ()  # what the levels stand for, where a formula uses both x and C(x)

    def read(self, cells: pd.Series, dialect: Dialect, advice: str = "") -> Array:
        """Floats: numbers, days since 1970 or positions in `levels`, with NaN for what is missing."""
        cells = cells.rename(self.name)
        if self.levels:
            codes, values = distinct(cells, dialect.no_label.difference(self.levels))
            labels = [*map(as_label, values)]
            positions = np.array([*map(self._position, labels)], dtype=float)
            if self.kind == "group":  # new levels are numbered on from the last
                new = positions == UNSEEN
                positions[new] = len(self.levels) + pd.factorize(np.array(labels, dtype=object)[new])[0]
            return spread(positions, codes)
        if self.kind == "date":
            dayfirst = self.dayfirst if dialect.dayfirst is None else dialect.dayfirst
            days, zoned, _ = as_days(cells, dataclasses.replace(dialect, dayfirst=dayfirst), self.numbered)
            self.require_zones(cells, days, zoned)
            return days
        numbers = as_numbers(cells, dialect, self.unit, advice)
        if (beyond := (numbers > MAX_MAGNITUDE) | (numbers < -MAX_MAGNITUDE)).any():
            raise complaint(cells, beyond, too_large(numbers[beyond][0]))
        return numbers

    def require_zones(self, cells: pd.Series, days: Array, zoned: Array) -> None:
        """A clock time with no zone is no instant, so it cannot be set beside one that has a zone."""
        if self.zoned is not None and (unlike := (zoned != self.zoned) & ~np.isnan(days)).any():
            has = "no time zone" if self.zoned else "a time zone"
            problem = f"has {has}, unlike the first training row; give every time its zone, or give none"
            raise complaint(cells, unlike, problem)

    def shown(self, values: Array) -> Array | pd.Categorical | pd.DatetimeIndex:
        """The inverse of `read`: numbers, dates or labels."""
        if self.levels:
            codes = np.where(values < len(self.levels), values, -1).astype(int)
            return pd.Categorical.from_codes(codes, pd.Index(self.levels))
        if self.kind == "date":
            return pd.DatetimeIndex(as_datetimes(values, "us"), tz="UTC" if self.zoned else None)
        return values

    def pruned(self, values: Array, baseline: str | None = None) -> tuple[Self, Array]:
        """With only the levels that these rows have, `baseline` first, and the rows' positions among them."""
        if not self.levels:
            return self, values
        codes = values.astype(int)
        order = np.flatnonzero(np.bincount(codes)).tolist()
        if baseline is not None:
            if (first := self._position(baseline)) not in order:
                levels = listed(self.levels[i] for i in order)
                raise ValueError(f"ref={baseline!r:.60} is not among the categories of {self.name!r:.60} ({levels})")
            order.sort(key=lambda position: position != first)
        if order == list(range(len(self.levels))):
            return self, values
        positions = np.zeros(len(self.levels))
        positions[order] = range(len(order))
        numbers = tuple(self.numbers[i] for i in order) if self.numbers else ()
        return dataclasses.replace(self, levels=tuple(self.levels[i] for i in order), numbers=numbers), positions[codes]

    def grown(self, cells: pd.Series, dialect: Dialect) -> Self:
        """A column of groups with the new labels among these cells, numbered as `read` numbers them."""
        if self.kind != "group":
            return self
        labels = map(as_label, distinct(cells, dialect.no_label.difference(self.levels))[1])
        new = dict.fromkeys(label for label in labels if self._position(label) == UNSEEN)
        return dataclasses.replace(self, levels=(*self.levels, *new))

    def _position(self, label: str) -> int:
        """Among the levels: by the exact label or, failing that, by the only one that is spelt like it."""
        alike = self._by_spelling.get(spelling(label), {})
        return next(iter(alike.values())) if len(alike) == 1 else alike.get(label, UNSEEN)

    @cached_property
    def _by_spelling(self) -> dict[str, dict[str, int]]:
        found: dict[str, dict[str, int]] = {}
        for position, level in enumerate(self.levels):
            found.setdefault(spelling(level), {})[level] = position
        return found


def too_large(value: float) -> str:
    return "is infinite" if np.isinf(value) else f"is too large: the limit is {MAX_MAGNITUDE:g}"


def spelling(label: str) -> str:
    """The same for `Male`, `male` and `MALE.`, and for 7, 7.0 and 007. In codes such as Aa and AA, case counts."""
    if re.fullmatch(r"-?\d+(\.\d*)?", label):
        return re.sub(r"^0+(?=\d)|\.0*$", "", label)
    return loosely(label) if len(label) > 2 else label
