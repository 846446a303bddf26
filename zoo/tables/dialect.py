"""How a table spells its cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from zoo.models import Array, require

from .names import tidy

NO_LABEL = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"})
NO_NUMBER = NO_LABEL | {"na", "NAN", "NaT", "None", "none", "-", "--", "–", "—", ".", "..", "?"}
SPREADSHEET_ERRORS = frozenset({"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"})
SAMPLE = 500  # cells that a column's kind and spelling are judged on; every cell is then held to them


@dataclass(frozen=True)
class Dialect:
    """The user's options, and what the table as a whole suggests where a column could be read two ways."""

    decimal: str | None = None
    dayfirst: bool | None = None
    date_format: str | None = None
    missing: tuple[str, ...] | None = None
    shown_decimal: str | None = None  # the mark that the table's other numbers use
    point_is_usual: bool = True  # whether 1.234 may be trusted to be a little over one

    def __post_init__(self) -> None:
        require(self.decimal in (None, ".", ","), "decimal", self.decimal, '"." or ","')
        require(self.dayfirst in (None, True, False), "dayfirst", self.dayfirst, "True or False")
        usable = self.date_format is None or (isinstance(self.date_format, str) and "%" in self.date_format)
        require(usable, "date_format", self.date_format, 'a pattern such as "%d/%m/%y"')

    @property
    def no_number(self) -> frozenset[str]:
        """The words for a missing number or date."""
        return NO_NUMBER | SPREADSHEET_ERRORS | set(self.missing or ())

    @property
    def no_label(self) -> frozenset[str]:
        """The words for a missing category. Given ones replace the usual, since NA may be Namibia."""
        return NO_LABEL | SPREADSHEET_ERRORS if self.missing is None else frozenset({"", *self.missing})


def distinct(cells: pd.Series, missing: frozenset[str]) -> tuple[Array, list[object]]:
    """Each cell's number among the distinct values, −1 if it is missing, and those values with their text tidied."""
    try:
        codes, found = pd.factorize(cells)
    except (TypeError, NotImplementedError):
        raise ValueError(f"column {cells.name!r:.60} holds lists or other objects, not single values") from None
    numbers: dict[object, int] = {}
    values = (tidy(value) if isinstance(value, str) else value for value in found.tolist())
    renumbered = [-1 if value in missing else numbers.setdefault(value, len(numbers)) for value in values]
    return np.array([*renumbered, -1])[codes], list(numbers)


def spread(values: Sequence[float] | Array, codes: Array) -> Array:
    """From a number for each distinct value to one for each cell."""
    return np.append(np.asarray(values, dtype=float), np.nan)[codes]


def sampled(cells: pd.Series, missing: frozenset[str]) -> list[object]:
    """Filled cells from all along the column."""
    codes, values = distinct(cells.iloc[:: max(1, len(cells) // SAMPLE)], missing)
    if not values:
        codes, values = distinct(cells, missing)
    return [values[code] for code in codes[codes >= 0][: 2 * SAMPLE]]


def cast(cells: pd.Series, kind: pa.DataType, dialect: Dialect) -> pd.Series | None:
    """Text as numbers or times, all at once by Arrow. None unless every cell is missing or written in the plain way."""
    if not isinstance(cells.dtype, pd.StringDtype):
        return None
    text = pa.array(cells)
    shortest = pc.min(pc.binary_length(text)).as_py() or 0
    if any(len(word.encode()) >= shortest for word in dialect.no_number):  # dates are longer than any usual such word
        text = pc.if_else(pc.is_in(text, pa.array(dialect.no_number)), None, text)
    try:
        text[:100].cast(kind)  # a cast that fails is slow, so let it fail early
        return text.cast(kind).to_pandas()
    except pa.ArrowInvalid:
        return None
