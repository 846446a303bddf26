"""What a column holds (numbers, dates or categories), learnt from the training rows and then held to."""

import dataclasses
import re
from collections import Counter
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from zoo.models import Array

from .dates import as_datetimes, as_days, day_comes_first, formatted, from_number, is_date
from .dialect import Dialect, distinct, sampled, spread
from .names import as_label, complaint, listed, loosely
from .numerals import TRUTH, as_numbers, numeral, plain_numbers

type Kind = Literal["number", "date", "category"]

MAX_LEVELS = 2_000
MAX_UNDECLARED_LEVELS = 100
MAX_MAGNITUDE = 1e100  # squares and their sums must not overflow
DECLARE = "name it in the option categories"


class Unusable(ValueError):
    """A column that predicts nothing. It is left out, with a note, unless the user asked for it."""


@dataclasses.dataclass(frozen=True)
class Column:
    name: str
    kind: Kind = "number"
    unit: str = ""  # written beside each number
    levels: tuple[str, ...] = ()
    dayfirst: bool | None = None
    numbered: bool = False  # dates came as numbers

    def read(self, cells: pd.Series, dialect: Dialect, advice: str = "") -> Array:
        """Floats: numbers, days since 1970 or positions in `levels`, with NaN for what is missing."""
        cells = cells.rename(self.name)
        if self.kind == "category":
            return self._positions(cells, dialect)
        if self.kind == "date":
            dayfirst = self.dayfirst if dialect.dayfirst is None else dialect.dayfirst
            return as_days(cells, dataclasses.replace(dialect, dayfirst=dayfirst), self.numbered)
        if cells.dtype.kind == "m" or _holds_durations(cells):
            cells = pd.to_timedelta(cells) / pd.Timedelta(days=1)
        values = as_numbers(cells, dialect, self.unit, advice)
        if (beyond := np.abs(values) > MAX_MAGNITUDE).any():
            row = int(np.argmax(beyond))
            raise complaint(cells, row, too_large(values[row]))
        return values

    def shown(self, values: Array) -> Any:
        """The inverse of `read`: numbers, dates or labels."""
        if self.kind == "category":
            return pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), pd.Index(self.levels))
        return as_datetimes(values, "us") if self.kind == "date" else values

    def pruned(self, values: Array) -> tuple[Self, Array]:
        """Without the levels that none of these rows has, and the rows' positions among those that are left."""
        if self.kind != "category":
            return self, values
        used, positions = np.unique(values.astype(int), return_inverse=True)
        return dataclasses.replace(self, levels=tuple(self.levels[i] for i in used)), positions.astype(float)

    def _positions(self, cells: pd.Series, dialect: Dialect) -> Array:
        exact = {level: position for position, level in enumerate(self.levels)}
        spellings = Counter(map(_spelling, self.levels))
        loose = {_spelling(level): position for level, position in exact.items() if spellings[_spelling(level)] == 1}
        codes, values = distinct(cells, dialect.no_label - set(exact))
        positions = [exact.get(label, loose.get(_spelling(label))) for label in map(as_label, values)]
        if None in positions:
            problem = f"is not among the categories that the model was fitted on ({listed(self.levels)})"
            raise complaint(cells, int(np.argmax(codes == positions.index(None))), problem)
        return spread(positions, codes)


def too_large(value: float) -> str:
    return "is infinite" if np.isinf(value) else f"is too large: the limit is {MAX_MAGNITUDE:g}"


def learn(cells: pd.Series, dialect: Dialect, declared: Kind | None = None) -> tuple[Column, Array, list[str]]:
    """The column's description, its values under it, and notes on whatever was not read just as it stands."""
    name = str(cells.name)
    if declared == "category" or (declared is None and isinstance(cells.dtype, pd.CategoricalDtype)):
        return _categories(cells, dialect, declared=True)
    named_date = declared != "number" and cells.dtype.kind not in "mM" and "date" in loosely(name).split()
    if not named_date and declared != "date" and (plain := plain_numbers(cells, dialect)) is not None:
        cells = pd.Series(plain, cells.index, name=name, copy=False)
    typed = cells.dtype.kind in "biufcmM"
    sample = [] if typed and not named_date and declared != "date" else sampled(cells, dialect.no_number)
    if not sample and not (typed and cells.notna().any()):
        raise Unusable(f"column {name!r:.60} is empty")

    # A frame's small numbers could count days from any origin; in a file they come from a spreadsheet.
    counts_days = typed and named_date and declared is None and min(sample) < 1e7
    numbered = (declared == "date" or named_date) and not counts_days and bool(sample) and all(map(from_number, sample))
    if declared == "date" or numbered or cells.dtype.kind == "M" or _are_dates(sample, dialect):
        column = Column(name, "date", dayfirst=day_comes_first(cells, dialect), numbered=numbered)
        values = column.read(cells, dialect)
        first = int(np.argmax(~np.isnan(values)))
        example = f"{as_label(cells.iloc[first])} is {as_datetimes(values[first]).astype('datetime64[D]')}"
        return column, values, [f"The numbers in {name!r} were read as dates: {example}."] if numbered else []

    unit = "" if typed or _holds_durations(cells) else _unit(sample)
    if unit is None and declared is None:
        return _categories(cells, dialect, declared=False)
    column = Column(name, unit=unit or "")
    advice = "" if declared else f"; correct it, list it in the option missing or, for categories, {DECLARE}"
    return column, column.read(cells, dialect, advice), [f"{name!r} is in units of {unit}."] if unit else []


def _holds_durations(cells: pd.Series) -> bool:
    return cells.dtype == object and pd.api.types.infer_dtype(cells) == "timedelta"


def _are_dates(sample: list[Any], dialect: Dialect) -> bool:
    dates = np.array([is_date(cell) for cell in sample], dtype=bool)
    if dialect.date_format:
        dates |= ~np.isnan(formatted(sample, dialect.date_format)) & np.array([not numeral(x) for x in sample], bool)
    return bool(sample) and 2 * dates.sum() >= len(sample)


def _unit(sample: list[Any]) -> str | None:
    """The unit of a column of numbers, often none. None if the column is not meant as numbers.

    A column that is mostly numbers is one, so that a stray word is refused and does not make categories of the rest.
    """
    if all(str(cell).lower() in TRUTH for cell in sample):
        return ""
    numerals = {cell: found for cell in set(sample) if (found := numeral(cell))}
    if not numerals:
        return None
    unit, count = Counter(numerals[cell].unit for cell in sample if cell in numerals).most_common(1)[0]
    varied = sum(found.unit == unit for found in numerals.values()) > 1  # "3rd" alone is not a number of rds
    mostly = count >= 0.75 * len(sample) and varied if unit else 2 * count >= len(sample)
    return unit if mostly or len(numerals) > max(10, len(set(sample)) / 2) else None


def _categories(cells: pd.Series, dialect: Dialect, declared: bool) -> tuple[Column, Array, list[str]]:
    name = str(cells.name)
    codes, values = distinct(cells, dialect.no_label)
    filled, size = int((codes >= 0).sum()), len(values)
    if not values:
        raise Unusable(f"column {name!r:.60} is empty")
    if not declared and (size == filled >= 5 or size > max(20, filled / 2)):
        found = f"{size:,} different values in {filled:,} rows"
        raise Unusable(f"column {name!r:.60} looks like an identifier, with {found}; to use it, {DECLARE}")
    if size > (MAX_LEVELS if declared else MAX_UNDECLARED_LEVELS):
        fix = f"the limit is {MAX_LEVELS:,}" if size > MAX_LEVELS else f"leave it out or, to use it, {DECLARE}"
        raise ValueError(f"column {name!r:.60} has {size:,} categories; {fix}")

    labels = [as_label(value) for value in values]
    usual: dict[str, str] = {}  # the commonest way to write each category
    for code in np.argsort(-np.bincount(codes[codes >= 0]), kind="stable"):
        usual.setdefault(_spelling(labels[code]), labels[code])
    read_as = {label: label if declared else usual[_spelling(label)] for label in labels}
    notes = [
        f"In {name!r}, {label!r} was read as {level!r}; to keep them apart, {DECLARE}."
        for label, level in read_as.items()
        if label != level
    ]
    levels = _ordered(set(read_as.values()), cells)
    position = {level: i for i, level in enumerate(levels)}
    positions = spread([position[read_as[label]] for label in labels], codes)
    return Column(name, "category", levels=levels), positions, notes


def _ordered(levels: set[str], cells: pd.Series) -> tuple[str, ...]:
    """In the user's own order if there is one, else with 2 before 10. The first is the baseline."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return tuple(label for label in dict.fromkeys(map(as_label, cells.cat.categories)) if label in levels)
    return tuple(sorted(levels, key=lambda level: (re.sub(r"\d+", lambda run: run[0].zfill(20), level), level)))


def _spelling(label: str) -> str:
    """The same for `Male`, `male` and `MALE.`, and for 7 and 7.0. In codes such as Aa and AA, case counts."""
    if re.fullmatch(r"-?\d+(\.\d*)?", label):
        return re.sub(r"\.0*$", "", label)
    return loosely(label) if len(label) > 2 else label
