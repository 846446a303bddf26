"""Column names: how they are matched, and how messages point at a cell."""

import datetime
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from zoo.models import Array, suggestion

MOST_LISTED = 12
UNNAMED = "column "  # and its number: the name of a column whose header is blank


def tidy(text: object) -> str:
    """Text without the differences that cannot be seen: outer spaces, padding, and how accents are stored."""
    return unicodedata.normalize("NFC", str(text)).replace("\x00", "").strip()


def as_label(cell: object) -> str:
    """Any cell as text, as a spreadsheet shows it: 2024, not 2024.0."""
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else tidy(cell)


def loosely(text: str) -> str:
    """What is left of a name when case, width, the marks between words and NumPy's leading # are ignored."""
    return re.sub(r"[\s_.]+", " ", unicodedata.normalize("NFKC", text).casefold()).strip().removeprefix("# ")


def says_date(name: str) -> bool:
    return "date" in loosely(name).split()


def listed(names: Iterable[object]) -> str:
    shown = [f"{str(name)!r:.60}" for name in names]
    more = f" and {len(shown) - MOST_LISTED:,} more" if len(shown) > MOST_LISTED else ""
    return ", ".join(shown[:MOST_LISTED]) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def find(wanted: Sequence[str], columns: Iterable[object]) -> list[int]:
    """The position of each wanted column: by its exact name or, failing that, by a loose one."""
    names = [tidy(name) for name in columns]
    exact: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        exact.setdefault(name, []).append(position)
    taken, found = set(wanted), []
    for name in wanted:
        matches = exact.get(name) or [
            position for position, other in enumerate(names) if other not in taken and loosely(other) == loosely(name)
        ]
        if not matches:
            hint = suggestion(name, names)
            hint = hint if hint.endswith("?") else f"the columns are {listed(names)}"
            raise ValueError(f"there is no column {name!r:.60}; {hint}")
        if len(matches) > 1:
            raise ValueError(f"{len(matches)} columns are named {name!r:.60}; rename all but one")
        found.append(matches[0])
    return found


def is_among(name: str, columns: Iterable[object]) -> bool:
    return loosely(name) in (loosely(tidy(other)) for other in columns)


def as_names(option: str, given: object) -> tuple[str, ...]:
    """One name or several, each once."""
    if isinstance(given, str):
        return (tidy(given),)
    if not isinstance(given, Iterable):
        raise ValueError(f"{option} must be a list of text, not {given!r:.60}")
    return tuple(dict.fromkeys(map(tidy, given)))


def numbered(table: pd.DataFrame) -> pd.DataFrame:
    """With its rows numbered from 1, as messages and pages count them, unless they have labels of their own."""
    index = table.index
    unlabelled = index.name is None and index.dtype.kind == "i" and index.equals(pd.RangeIndex(len(table)))
    return table.set_axis(pd.RangeIndex(1, len(table) + 1)) if unlabelled else table


def place(index: pd.Index, position: int) -> str:
    """Where a row is, in the user's terms: the line of a file, or the label in a `numbered` data frame."""
    return f"{'line' if index.name == 'line' else 'row'} {index[position]}"


def complaint(cells: pd.Series, faulty: Array | pd.Series, problem: str) -> ValueError:
    """The error about the first of the cells that are marked as faulty."""
    position = int(np.argmax(faulty))
    value = str(cells.iloc[position])
    return ValueError(f"column {cells.name!r:.60}, {place(cells.index, position)}: {value!r:.60} {problem}")
