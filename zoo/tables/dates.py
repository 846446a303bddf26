"""Dates, as days since the start of 1970. A time with a zone is brought to UTC; one without is taken as it stands."""

import datetime
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from zoo.models import Array

from .dialect import Dialect, distinct, spread
from .names import complaint
from .numerals import ASCII, numeral

SPREADSHEET_1970 = 25_569  # the day number that spreadsheets give to 1970-01-01
TIME = r"(?P<time>(?:[T ,]+\d{1,2}:\d\d.{0,30})?)"
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
YEAR_FIRST = re.compile(rf"\d{{4}}(?:([-/.])(?:0?[1-9]|1[0-2])\1\d{{1,2}}{TIME}|[-/](?:0[1-9]|1[0-2])|-?Q[1-4])")
YEAR_LAST = re.compile(rf"(?P<a>\d{{1,2}})(?P<mark>[-/.])(?P<b>\d{{1,2}})(?P=mark)(?P<year>\d{{4}}|\d\d){TIME}")
MONTH_NAMED = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:\d{{1,2}}(?:st|nd|rd|th)?[- ./]*)?{MONTH}[- /]*(?:\d{{1,2}}(?:st|nd|rd|th)?[-, /]+)?"
    rf"(?P<year>\d{{4}}|\d\d){TIME}",
    re.IGNORECASE,
)


def as_datetimes(days: Array, unit: str = "ms") -> Array:
    """Days since 1970 as datetime64."""
    ticks = np.timedelta64(1, "D") / np.timedelta64(1, unit)  # type: ignore[call-overload]
    return np.round(np.asarray(days, dtype=float) * ticks).astype(f"datetime64[{unit}]")


def is_date(cell: Any) -> bool:
    if isinstance(cell, str):
        return any(shape.fullmatch(cell.translate(ASCII)) for shape in (YEAR_FIRST, YEAR_LAST, MONTH_NAMED))
    return isinstance(cell, datetime.date | np.datetime64 | pd.Period)


def day_comes_first(cells: pd.Series, dialect: Dialect) -> bool | None:
    """How to read 01/02/2024: as the user says, or as the column's other dates show. None if it does not arise."""
    if dialect.dayfirst is not None or dialect.date_format or cells.dtype.kind != "O":
        return dialect.dayfirst
    codes, values = distinct(cells, dialect.no_number)
    matches = [YEAR_LAST.fullmatch(str(value).translate(ASCII)) for value in values]
    full = [(code, match) for code, match in enumerate(matches) if match and len(match["year"]) == 4]
    first, second = (sum(int(match[part]) > 12 for _, match in full) for part in "ab")
    if first or second:
        return first >= second
    for code, match in full:
        if match["mark"] == ".":
            return True
        if int(match["a"]) != int(match["b"]):
            problem = "could have the day or the month first; give the option dayfirst, as true or false"
            raise complaint(cells, int(np.argmax(codes == code)), problem)
    return None


def as_days(cells: pd.Series, dialect: Dialect, numbered: bool = False) -> Array:
    """Days since 1970, with NaN for what is missing. If `numbered`, 20240131 and a spreadsheet's 45322 are dates."""
    if cells.dtype.kind == "M":
        return _days(pd.to_datetime(cells, utc=True))
    dayfirst = day_comes_first(cells, dialect)
    codes, values = distinct(cells, dialect.no_number)
    days = formatted(values, dialect.date_format) if dialect.date_format else np.full(len(values), np.nan)
    rest = np.flatnonzero(np.isnan(days))
    spelt = np.array([_unambiguous(values[code], dialect, dayfirst, numbered) for code in rest], dtype=object)
    for form in ("ISO8601", "mixed"):  # the first is a hundred times quicker
        left = np.isnan(days[rest])
        days[rest[left]] = _parsed(spelt[left], form)
    if np.isnan(days).any():
        code = int(np.argmax(np.isnan(days)))
        raise complaint(cells, int(np.argmax(codes == code)), _problem(str(values[code]), dialect, dayfirst))
    return spread(days, codes)


def formatted(values: list[Any], date_format: str) -> Array:
    """Days for the values that follow the user's pattern, and NaN for the others."""
    try:
        return _parsed([str(value).removesuffix(".0") for value in values], date_format)
    except (ValueError, re.error) as error:
        raise ValueError(f"date_format {date_format!r:.60} cannot be used: {error}") from None


def from_number(cell: Any) -> str | None:
    """The date that a number such as 20240131, or a spreadsheet's day number from 1927 to 2119, stands for."""
    found = numeral(cell)
    number = next(iter(found.readings.values())) if found and not found.unit else 0
    if 10_000 <= number < 80_000:
        return str(as_datetimes(np.array(number - SPREADSHEET_1970)))
    match = re.fullmatch(r"([12]\d{3})(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])", f"{number:.15g}")
    return "-".join(match.groups()) if match else None


def _unambiguous(cell: Any, dialect: Dialect, dayfirst: bool | None, numbered: bool) -> Any:
    """The cell in a form that has one reading, or None: left to itself, the parser guesses."""
    if not is_date(cell):
        return from_number(cell) if numbered and not dialect.date_format else None
    if not isinstance(cell, str):
        return str(cell.start_time if isinstance(cell, pd.Period) else cell)
    text = cell.translate(ASCII)
    if _short_year(text):
        return None
    if match := YEAR_LAST.fullmatch(text):
        day, month = match.group("a", "b") if dayfirst else match.group("b", "a")
        usable = int(month) <= 12 and not dialect.date_format
        return f"{match['year']}-{month}-{day}{match['time']}" if usable else None
    return text


def _short_year(text: str) -> bool:
    match = YEAR_LAST.fullmatch(text) or MONTH_NAMED.fullmatch(text)
    return match is not None and len(match["year"]) == 2


def _problem(text: str, dialect: Dialect, dayfirst: bool | None) -> str:
    if dialect.date_format:
        return f"is not a date of the form {dialect.date_format}"
    if _short_year(text):
        return 'does not say its century; give the option date_format, such as "%d/%m/%y" (69 to 99 are 19xx)'
    if YEAR_LAST.fullmatch(text):
        return f"is not a date with the {'day' if dayfirst else 'month'} first"
    return "is not a date"


def _parsed(values: Any, form: str) -> Array:
    with warnings.catch_warnings(action="ignore"):
        return _days(pd.to_datetime(pd.Series(values, dtype=object), format=form, utc=True, errors="coerce"))


def _days(stamps: pd.Series) -> Array:
    return stamps.dt.tz_localize(None).to_numpy("datetime64[us]").view("timedelta64[us]") / np.timedelta64(1, "D")
