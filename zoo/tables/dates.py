"""Dates, as days since the start of 1970. A time with a zone is brought to UTC; one without is taken as it stands."""

import datetime
import re
import threading
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from zoo.models import Array

from .dialect import Dialect, cast, distinct, spread
from .names import complaint
from .numerals import ASCII, numeral

SPREADSHEET_1970 = 25_569  # the day number that spreadsheets give to 1970-01-01
TIME = r"(?P<time>(?:[T ,]+\d{1,2}:\d\d.{0,60})?)"
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
YEAR_FIRST = re.compile(
    rf"\d{{4}}(?:([-/.])(?:0?[1-9]|1[0-2])\1\d{{1,2}}{TIME}|[-/](?:0[1-9]|1[0-2])|[- ]?Q[1-4]|[- ](?i:{MONTH}))"
)
YEAR_LAST = re.compile(rf"(?P<a>\d{{1,2}})(?P<mark>[-/.])(?P<b>\d{{1,2}})(?P=mark)(?P<year>\d{{4}}|\d\d){TIME}")
MONTH_NAMED = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:\d{{1,2}}(?:st|nd|rd|th)?[- ./]*)?{MONTH}[- /]*(?:\d{{1,2}}(?:st|nd|rd|th)?[-, /]+)?"
    rf"(?P<year>\d{{4}}|\d\d){TIME}",
    re.IGNORECASE,
)
ZONE = re.compile(r"\d:\d\d.*(?:Z|UTC|GMT|[+-]\d)", re.IGNORECASE)
# People mean UTC+2 as two hours ahead, but dateutil reads it as POSIX does, two behind. A bare +2 it reads right.
NAMED_OFFSET = re.compile(r"\(?(?:UTC|GMT) ?([+-][\d:]+)\)?(?: \(.*\))?", re.IGNORECASE)
_QUIET = threading.Lock()  # columns are read in threads, and all threads share the warning filters


def as_datetimes(days: Array, unit: str = "ms") -> Array:
    """Days since 1970 as datetime64."""
    ticks = np.timedelta64(1, "D") / np.timedelta64(1, unit)  # type: ignore[call-overload]
    return np.round(np.asarray(days, dtype=float) * ticks).astype(f"datetime64[{unit}]")


def is_date(cell: object) -> bool:
    """Whether it has a form that is known. Left to itself, pandas makes a date of "today", "May" or "3-4"."""
    if isinstance(cell, str):
        return any(shape.fullmatch(cell.translate(ASCII)) for shape in (YEAR_FIRST, YEAR_LAST, MONTH_NAMED))
    return isinstance(cell, datetime.date | np.datetime64 | pd.Period)


def is_season(cell: object) -> bool:
    """Whether it is two years running, as 2011-12 is. Up to that one, a season also reads as a month."""
    match = re.fullmatch(r"(\d{4})[-/](\d\d)", str(cell))
    return match is not None and (int(match[1]) + 1) % 100 == int(match[2])


def as_days(cells: pd.Series, dialect: Dialect, numbered: bool = False) -> tuple[Array, Array, bool | None]:
    """Days since 1970 (NaN if missing), whether each came with a zone, and whether the day was taken to come first.

    If `numbered`, 20240131 and a spreadsheet's 45322 are dates.
    """
    stamps = cells if cells.dtype.kind == "M" else _iso(cells, dialect)
    if stamps is not None:
        stamps = stamps if isinstance(stamps.dtype, np.dtype) else pd.to_datetime(stamps)
        return _days(stamps), np.full(len(cells), stamps.dt.tz is not None), dialect.dayfirst
    codes, values = distinct(cells, dialect.no_number)
    dayfirst = dialect.dayfirst
    if dayfirst is None and not dialect.date_format:
        dayfirst = _day_comes_first(cells, codes, values)
    days = formatted(values, dialect.date_format) if dialect.date_format else np.full(len(values), np.nan)
    zoned = np.full(len(values), "%z" in (dialect.date_format or "").lower())
    rest = np.flatnonzero(np.isnan(days))
    spelt = np.array([_unambiguous(values[code], dialect, dayfirst, numbered) for code in rest], dtype=object)
    zoned[rest] = [bool(text and ZONE.search(text)) for text in spelt]
    for form in ("ISO8601", "mixed"):  # the first is a hundred times quicker
        left = np.isnan(days[rest])
        days[rest[left]] = _parsed(spelt[left], form)
    if np.isnan(days).any():
        code = int(np.argmax(np.isnan(days)))
        raise complaint(cells, codes == code, _problem(str(values[code]), dialect, dayfirst))
    return spread(days, codes), spread(zoned, codes) == 1, dayfirst


def formatted(values: Sequence[object], date_format: str) -> Array:
    """Days for the values that follow the user's pattern, and NaN for the others."""
    try:
        return _parsed([str(value).removesuffix(".0") for value in values], date_format)
    except (ValueError, re.error) as error:
        raise ValueError(f"date_format {date_format!r:.60} cannot be used: {error}") from None


def from_number(cell: object) -> str | None:
    """The date that a number such as 20240131, or a spreadsheet's day number from 1927 to 2119, stands for."""
    found = numeral(cell)
    number = next(iter(found.readings.values())) if found and not found.unit else 0
    if 10_000 <= number < 80_000:
        return str(as_datetimes(np.array(number - SPREADSHEET_1970)))
    match = re.fullmatch(r"([12]\d{3})(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])", f"{number:.15g}")
    return "-".join(match.groups()) if match else None


def _iso(cells: pd.Series, dialect: Dialect) -> pd.Series | None:
    """The quick way, for text that is all ISO 8601: either all without a zone, or all with one."""
    if dialect.date_format:
        return None
    naive = cast(cells, pa.timestamp("us"), dialect)
    return cast(cells, pa.timestamp("us", "UTC"), dialect) if naive is None else naive


def _day_comes_first(cells: pd.Series, codes: Array, values: Sequence[object]) -> bool | None:
    """How to read 01/02/2024, as the column's other dates show. None if it does not arise."""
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
            raise complaint(cells, codes == code, problem)
    return None


def _unambiguous(cell: object, dialect: Dialect, dayfirst: bool | None, numbered: bool) -> str | None:
    """The cell in a form that has one reading, or None: left to itself, the parser guesses."""
    if not is_date(cell):
        return from_number(cell) if numbered and not dialect.date_format else None
    if not isinstance(cell, str):
        return str(cell.start_time if isinstance(cell, pd.Period) else cell)
    text = NAMED_OFFSET.sub(r"\1", cell.translate(ASCII))
    if _short_year(text):
        return None
    if quarter := re.fullmatch(r"(\d{4})[- ]?Q(\d)", text):
        return f"{quarter[1]}-{3 * int(quarter[2]) - 2}-1"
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
    return "is not a date; correct it, or give the option date_format, missing or categories"


def _parsed(values: Sequence[str] | Array, form: str) -> Array:
    with _QUIET, warnings.catch_warnings(action="ignore"):
        return _days(pd.to_datetime(pd.Series(values, dtype=object), format=form, utc=True, errors="coerce"))


def _days(stamps: pd.Series) -> Array:
    utc = stamps if stamps.dt.tz is None else stamps.dt.tz_convert(None)
    return utc.to_numpy("datetime64[us]").view("timedelta64[us]") / np.timedelta64(1, "D")
