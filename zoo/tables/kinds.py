"""Learn from a column's training cells whether it holds numbers, dates or categories, or nothing of use."""

import contextlib
import dataclasses
import re

import numpy as np
import pandas as pd

from zoo.models import Array

from .columns import Column, Kind, spelling
from .dates import as_datetimes, as_days, formatted, from_number, is_date, is_season
from .dialect import Dialect, distinct, sampled, spread
from .names import UNNAMED, as_label, complaint, listed, loosely, says_date
from .numerals import PADDED, numeral, unit_of

MAX_LEVELS = 2_000
MAX_UNDECLARED_LEVELS = 100
DECLARE = "name it in the option categories"
ROW_LABELS = re.compile(rf"{UNNAMED}1|unnamed: 0( \d+)?|row ?(names?|id)")  # as pandas and R save them
ID = re.compile(r"(?i:(.*[\W_])?id)|.*[a-z\d]I[Dd]")  # id, customer_id and CustomerID, but not paid or ACID

type Described = tuple[Column, Array, list[str]]
"""A column's description, its values under it, and notes on whatever was not read just as it stands."""


class Unusable(ValueError):
    """A column that predicts nothing. It is left out, with a note, unless the user asked for it."""


def learn(cells: pd.Series, dialect: Dialect, declared: Kind | None = None) -> Described:
    name = str(cells.name)
    if declared == "group":
        return _groups(cells, dialect)
    if declared == "category" or (declared is None and isinstance(cells.dtype, pd.CategoricalDtype)):
        return _categories(cells, dialect, declared=True)
    may_be_dates = declared == "date" or (declared is None and says_date(name))
    if cells.dtype.kind in "biufc" and not may_be_dates and cells.notna().any():
        return Column(name), Column(name).read(cells, dialect), []
    sample = sampled(cells, dialect.no_number)
    if not sample:
        raise Unusable(f"column {name!r:.60} is empty")
    if declared is None and not dialect.date_format and all(map(is_season, sample)):
        if all(map(is_date, sample)):
            problem = f'could be a month or a season; give the option date_format="%Y-%m" or, for seasons, {DECLARE}'
            raise complaint(cells, cells.astype(str).str.contains(str(sample[0])), problem)
        return _categories(cells, dialect, declared=False)

    numbered = may_be_dates and all(map(from_number, sample))
    if numbered and declared is None and cells.dtype.kind in "iuf":
        # A frame's small numbers could count days from any origin; in a file they come from a spreadsheet.
        numbered = bool(cells.min() > 1e7)
    if declared == "date" or numbered or _are_dates(sample, dialect):
        return _dates(cells, dialect, numbered)

    if declared is None and _are_codes(cells, sample):
        column, positions, notes = _categories(cells, dialect, declared=False)
        return column, positions, [*notes, f"{name!r} has leading zeros, so it is categories; see the option numbers."]
    unit = unit_of(sample)
    if unit is None and declared is None:
        return _categories(cells, dialect, declared=False)
    column = Column(name, unit=unit or "")
    advice = "" if declared else f"; correct it, list it in the option missing or, for categories, {DECLARE}"
    return column, column.read(cells, dialect, advice), [f"{name!r} is in units of {unit}."] if unit else []


def learn_target(cells: pd.Series, dialect: Dialect) -> Described:
    """Numbers; or two labels, such as no and yes, as 0 and 1."""
    try:
        column, values, notes = learn(cells, dialect, "number")
    except ValueError as error:
        words = distinct(cells, dialect.no_label)[1]
        if not 1 < len(words) <= 20 or any((found := numeral(word)) and not found.unit for word in words):
            raise
        column, values, notes = _categories(cells, dialect, declared=False)
        if len(column.levels) != 2:
            raise ValueError(f"{error}; a target of text needs two labels, and has {listed(column.levels)}") from None
        notes.append(f"In {column.name!r}, {column.levels[1]!r} is 1 and {column.levels[0]!r} is 0.")
    if column.kind == "date":
        raise ValueError(f"the target {column.name!r:.60} holds dates, not numbers")
    return column, values, notes


def with_numbers(column: Column, positions: Array, cells: pd.Series, dialect: Dialect) -> Column:
    """A category with the number or date that each of its levels stands for, if they stand for any."""
    try:
        undeclared, values, _ = learn(cells, dialect)
    except ValueError:
        return column
    if undeclared.kind == "category":
        return column
    return dataclasses.replace(column, numbers=tuple(pd.Series(values).groupby(positions).first().tolist()))


def learn_unasked(cells: pd.Series, dialect: Dialect) -> Described:
    """For a column that nobody named. It is of no use if it only labels the rows, or says the same of each."""
    name = str(cells.name)
    labels_rows, is_id = ROW_LABELS.fullmatch(loosely(name)), ID.fullmatch(name)
    identifier = Unusable(f"column {name!r:.60} looks like an identifier; to use it, name it in features or categories")
    try:
        column, values, notes = learn(cells, dialect)
    except ValueError as error:  # such as a stray 15A among numbers
        raise identifier if (labels_rows or is_id) and not isinstance(error, Unusable) else error from None
    if len(column.levels) == 1:
        raise Unusable(f"column {name!r:.60} says only {column.levels[0]!r:.60}")
    if column.kind == "number" and (labels_rows or (is_id and not (values % 1 > 0).any())):
        raise identifier
    if labels_rows and 2 * len(column.levels) > len(values):
        raise identifier
    return column, values, notes


def _are_dates(sample: list[object], dialect: Dialect) -> bool:
    dates = np.array([is_date(cell) for cell in sample])
    if dialect.date_format:
        dates |= ~np.isnan(formatted(sample, dialect.date_format)) & np.array([not numeral(x) for x in sample])
    return bool(2 * dates.sum() >= len(sample))


def _are_codes(cells: pd.Series, sample: list[object]) -> bool:
    """Whether it has whole numbers such as the postcode 02134. Nobody writes a quantity so."""
    numerals = [as_label(cell) for cell in set(sample) if numeral(cell)]
    return bool(numerals and all(map(str.isdigit, numerals)) and cells.astype(str).str.fullmatch(PADDED).any())


def _dates(cells: pd.Series, dialect: Dialect, numbered: bool) -> Described:
    days, zoned, dayfirst = as_days(cells, dialect, numbered)
    first = int(np.argmax(~np.isnan(days)))
    column = Column(str(cells.name), "date", dayfirst=dayfirst, numbered=numbered, zoned=bool(zoned[first]))
    column.require_zones(cells, days, zoned)
    example = f"{as_label(cells.iloc[first])} is {as_datetimes(days[first]).astype('datetime64[D]')}"
    return column, days, [f"The numbers in {column.name!r} were read as dates: {example}."] if numbered else []


def _categories(cells: pd.Series, dialect: Dialect, declared: bool) -> Described:
    name = str(cells.name)
    codes, values = distinct(cells, dialect.no_label)
    counts = np.bincount(codes + 1)[1:]
    filled, size = int(counts.sum()), len(values)
    if not values:
        raise Unusable(f"column {name!r:.60} is empty")
    if not declared and (size == filled >= 5 or size > max(20, filled / 2)):
        found = f"{size:,} different values in {filled:,} rows"
        raise Unusable(f"column {name!r:.60} looks like an identifier, with {found}; to use it, {DECLARE}")
    if size > (MAX_LEVELS if declared else MAX_UNDECLARED_LEVELS):
        fix = f"since the limit is {MAX_LEVELS:,}" if size > MAX_LEVELS else f"or, to use it, {DECLARE}"
        raise ValueError(f"column {name!r:.60} has {size:,} categories; leave it out of features, {fix}")

    labels = [as_label(value) for value in values]
    usual: dict[str, str] = {}  # the commonest way to write each category
    for code in np.argsort(-counts, kind="stable"):
        usual.setdefault(spelling(labels[code]), labels[code])
    read_as = {label: label if declared else usual[spelling(label)] for label in labels}
    notes = [
        f"In {name!r}, {label!r} was read as {level!r}; to keep them apart, {DECLARE}."
        for label, level in read_as.items()
        if label != level
    ]
    levels = _ordered(set(read_as.values()), cells)
    position = {level: i for i, level in enumerate(levels)}
    positions = spread([position[read_as[label]] for label in labels], codes)
    return Column(name, "category", levels=levels), positions, notes


def _groups(cells: pd.Series, dialect: Dialect) -> Described:
    """Labels exactly as typed, however many."""
    codes, values = distinct(cells, dialect.no_label)
    if not values:
        raise Unusable(f"column {cells.name!r:.60} is empty")
    labels = [as_label(value) for value in values]
    levels = _ordered(set(labels), cells)
    if not isinstance(cells.dtype, pd.CategoricalDtype):
        with contextlib.suppress(ValueError):  # if all are numbers, −2 comes before −1, and 1.25 before 1.5
            levels = tuple(sorted(levels, key=float))
    position = {level: i for i, level in enumerate(levels)}
    return Column(str(cells.name), "group", levels=levels), spread([position[label] for label in labels], codes), []


def _ordered(levels: set[str], cells: pd.Series) -> tuple[str, ...]:
    """In the user's own order if there is one, else with 2 before 10. The first is the baseline."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return tuple(label for label in dict.fromkeys(map(as_label, cells.cat.categories)) if label in levels)
    return tuple(sorted(levels, key=lambda level: (re.sub(r"\d+", lambda run: run[0].zfill(20), level), level)))
