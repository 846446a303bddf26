"""Numbers as people write them: 1,234.5 and 1 234,5, (12) and 12-, $5 and 39.1 mm."""

import re
from collections import Counter
from collections.abc import Iterable
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from zoo.models import Array

from .dialect import Dialect, distinct, sampled, spread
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


def numeral(cell: Any) -> Numeral | None:
    """None if the cell is not a number."""
    if not isinstance(cell, str):
        real = isinstance(cell, Number | np.bool_) and not isinstance(cell, complex | np.timedelta64)
        return Numeral(dict.fromkeys(DIGITS, float(cell))) if real else None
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


def as_numbers(cells: pd.Series, dialect: Dialect, unit: str = "", advice: str = "") -> Array:
    """Floats, with NaN for what is missing. A cell that is not a number, in `unit` or none, is refused."""
    values = cells.to_numpy(float, na_value=np.nan) if cells.dtype.kind in "biuf" else plain_numbers(cells, dialect)
    if values is None:
        values = _written(cells, dialect, unit, advice)
    codes = [found.readings["."] for found in map(numeral, dialect.missing or ()) if found and "." in found.readings]
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def plain_numbers(cells: pd.Series, dialect: Dialect) -> Array | None:
    """The quick way, for text that is all bare numbers. Arrow rounds correctly, as `float` does."""
    if not isinstance(cells.dtype, pd.StringDtype):
        return None
    mark = dialect.decimal or dialect.shown_decimal or ("." if dialect.point_is_usual else ",")
    text = pc.ascii_trim_whitespace(pa.array(cells))
    text = pc.if_else(pc.is_in(text, pa.array(dialect.no_number)), None, text)
    if mark == ",":
        if not (dialect.decimal or dialect.shown_decimal) or pc.any(pc.match_substring(text, ".")).as_py():
            return None
        text = pc.replace_substring(text, ",", ".")
    try:
        text[:100].cast(pa.float64())  # a cast that fails is slow, so let it fail early
        return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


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
        elif mark is None and found.doubtful and not (dialect.point_is_usual and "." in values[code]):
            both = " or ".join(f"{reading:.15g}" for reading in found.readings.values())
            problem = f'could be {both}; give the option decimal, as "." or ","'
        elif (mark or ".") not in found.readings:
            problem = f"is not a number with {mark!r} as the decimal mark"
        else:
            numbers.append(found.readings[mark or "."])
            continue
        raise complaint(cells, int(np.argmax(codes == code)), problem)
    return spread(numbers, codes)


def table_mark(table: pd.DataFrame, dialect: Dialect) -> str | None:
    """The decimal mark that a table's columns of numbers agree on, if they show one."""
    marks = set()
    for _, cells in table.iloc[:: max(1, len(table) // 50), :200].items():
        numerals = [numeral(cell) for cell in sampled(cells, dialect.no_number)]
        if 2 * numerals.count(None) < len(numerals):
            marks.add(shown_mark(numerals))
    marks.discard(None)
    return marks.pop() if len(marks) == 1 else None
