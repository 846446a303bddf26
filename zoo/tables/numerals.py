"""Numbers as people write them: 1,234.5 and 1 234,5, (12) and 12-, $5 and 39.1 mm."""

import datetime
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from zoo.models import Array

from .dialect import Dialect, cast, distinct, spread
from .names import complaint

TRUTH = {"true": 1.0, "false": 0.0}
CURRENCIES = "$€£¥₹₩"
ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans("−–\xa0\u2009\u202f’", "--   '")
WRITTEN = re.compile(
    rf"""(?P<bracket>\()? (?P<sign>[+-])? (?:(?P<currency>[{CURRENCIES}])\ ?(?P<inner>-)?)?
    (?P<digits>[.,]?\d(?:[\d.,\ ']*[\d.])?) (?P<exponent>[eE][+-]?\d+)? (?P<trailing>-)?
    \ ?(?P<unit>(?:[^\W\d_]|[%‰°℃{CURRENCIES}])[^\d\s()]{{0,11}}[23]?)? (?(bracket)\))""",
    re.VERBOSE,
)
PADDED = r"\s*0\d{2,}\s*"  # two digits may be a month or an hour
DURATION = re.compile(r"-?\d+ days \+?\d\d:\d\d:\d\d(\.\d+)?")  # as pandas writes one
# The whole part may be grouped in threes, or in the Indian way.
DIGITS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([, ']\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([. ']\d{3})+)(,\d*)?"),
}


class Numeral(NamedTuple):
    """A cell's value under each decimal mark that can read it, and the unit written beside it."""

    readings: dict[str, float]
    unit: str = ""

    @property
    def doubtful(self) -> bool:
        return len(set(self.readings.values())) > 1


def numeral(cell: object) -> Numeral | None:
    """None if the cell is not a number. A duration is a number of days."""
    if isinstance(cell, datetime.timedelta | np.timedelta64) or (isinstance(cell, str) and DURATION.fullmatch(cell)):
        cell = pd.Timedelta(cell) / pd.Timedelta(days=1)
    if isinstance(cell, Real | Decimal | np.bool_):
        return Numeral(dict.fromkeys(DIGITS, float(cell)))
    if not isinstance(cell, str):
        return None
    text = cell.translate(ASCII)
    if text.lower().lstrip("+-") in ("inf", "infinity", "∞"):
        return Numeral(dict.fromkeys(DIGITS, np.inf))
    match = WRITTEN.fullmatch(text) if len(text) < 400 else None
    if not match:
        return None
    sign = "-" if match["sign"] == "-" or match["inner"] or match["trailing"] or match["bracket"] else ""
    readings = {
        mark: float(sign + re.sub(rf"[^\d{mark}]", "", match["digits"]).replace(",", ".") + (match["exponent"] or ""))
        for mark, pattern in DIGITS.items()
        if pattern.fullmatch(match["digits"])
    }
    return Numeral(readings, (match["currency"] or "") + (match["unit"] or "")) if readings else None


def shown_mark(numerals: Iterable[Numeral | None]) -> str | None:
    """The decimal mark of most of the numbers that only one mark can read."""
    votes = Counter(mark for found in numerals if found and len(found.readings) == 1 for mark in found.readings)
    return votes.most_common(1)[0][0] if votes else None


def unit_of(sample: Sequence[object]) -> str | None:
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


def as_numbers(cells: pd.Series, dialect: Dialect, unit: str = "", advice: str = "") -> Array:
    """Floats, with NaN for what is missing. A cell that is not a number, in `unit` or none, is refused."""
    if cells.dtype.kind == "m":
        cells = cells / pd.Timedelta(days=1)
    plain = cells if cells.dtype.kind in "biuf" else _plain(cells, dialect)
    values = _written(cells, dialect, unit, advice) if plain is None else plain.astype(float).to_numpy()
    codes = [found.readings["."] for found in map(numeral, dialect.missing or ()) if found and "." in found.readings]
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def _plain(cells: pd.Series, dialect: Dialect) -> pd.Series | None:
    """The quick way, for text that is all bare numbers."""
    mark = dialect.decimal or dialect.shown_decimal or ("." if dialect.point_is_usual else None)
    if mark == "," and isinstance(cells.dtype, pd.StringDtype) and not cells.str.contains(".", regex=False).any():
        return cast(cells.str.replace(",", "."), pa.float64(), dialect)
    return cast(cells, pa.float64(), dialect) if mark == "." else None


def _written(cells: pd.Series, dialect: Dialect, unit: str, advice: str) -> Array:
    codes, values = distinct(cells, dialect.no_number)
    if all(str(value).lower() in TRUTH for value in values):
        return spread([TRUTH[str(value).lower()] for value in values], codes)
    numerals = [numeral(value) for value in values]
    mark = dialect.decimal or shown_mark(numerals) or dialect.shown_decimal
    # Beside 12% or 1.2k a bare number could be on either scale; beside a price it could not.
    mixable = unit in CURRENCIES or not any(found and found.unit for found in numerals)
    numbers = []
    for code, found in enumerate(numerals):
        if not found or (found.unit != unit and (found.unit or (not mixable and any(found.readings.values())))):
            problem = f"is not a number{f' in {unit}' if unit else ''}{advice}"
        elif mark is None and found.doubtful and not (dialect.point_is_usual and "." in str(values[code])):
            both = " or ".join(f"{reading:.15g}" for reading in found.readings.values())
            problem = f'could be {both}; give the option decimal, as "." or ","'
        elif (mark or ".") not in found.readings:
            problem = f"is not a number with {mark!r} as the decimal mark"
        else:
            numbers.append(found.readings[mark or "."])
            continue
        raise complaint(cells, codes == code, problem)
    return spread(numbers, codes)


def table_mark(samples: Iterable[Sequence[object]]) -> str | None:
    """The decimal mark that a table's columns of numbers agree on, if they show one."""
    columns = ([numeral(cell) for cell in sample] for sample in samples)
    marks = {shown_mark(numerals) for numerals in columns if 2 * numerals.count(None) < len(numerals)} - {None}
    return marks.pop() if len(marks) == 1 else None


def looks_grouped(sample: Sequence[object]) -> bool:
    """Whether it has numbers like 1.025 beside ones like 974, as whole numbers with points between thousands do."""
    numerals = {cell: found for cell in sample if isinstance(cell, str) and (found := numeral(cell))}
    pointed = [found for cell, found in numerals.items() if "." in cell]
    return 0 < len(pointed) < len(numerals) and all(found.doubtful for found in pointed)
