"""Where the table lies in a sheet of cells: its header, and the units and footnotes that are no part of it."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from zoo.models import Array

from .dates import is_date
from .dialect import NO_NUMBER
from .names import UNNAMED, as_label, counted, loosely, place
from .numerals import TRUTH, numeral

HEAD = 200  # rows searched for the header, and for footnotes
TOO_WIDE = "has more fields than the header has names; quote any value that holds the separator"

type Row = list[str]


class Header(NamedTuple):
    names: Row
    top: int  # its first row
    end: int  # the row after its last
    matched: int  # how many of the wanted columns it names


class Sheet(NamedTuple):
    table: pd.DataFrame
    notes: list[str]
    sep: str | None = None  # of a text file
    mark: str | None = None  # the decimal mark that the first rows show


def is_value(text: str) -> bool:
    return bool(numeral(text)) or is_date(text) or text.lower() in TRUTH


def find_header(rows: Sequence[Row], wanted: Sequence[str]) -> Header:
    """The row, or the two rows, that name the most of the wanted columns. Failing that, the first full row."""
    keys, widest = set(map(loosely, wanted)), max(sum(map(bool, row)) for row in rows)

    def header(top: int, end: int) -> Header:
        names = rows[top] if end == top + 1 else _joined(rows[top], rows[top + 1], keys)
        return Header(names, top, end, len(keys.intersection(map(loosely, names))))

    def merit(found: Header) -> tuple[int, bool]:
        return found.matched, 2 * sum(map(bool, found.names)) > widest

    best = header(0, 1)
    if merit(best) < (len(keys), True):
        singles = [header(top, top + 1) for top in range(len(rows))]
        best = max(singles + [header(top, top + 2) for top in range(len(rows) - 1)], key=merit)
    if best.end == best.top + 1:  # names that are blank or repeat may be completed by the row above or below
        tops = [top for top in (best.top - 1, best.top) if 0 <= top < len(rows) - 1]
        pairs = [header(top, top + 2) for top in tops if top < best.top or all(map(_could_name, rows[top + 1]))]
        best = min([best, *(pair for pair in pairs if pair.matched >= best.matched)], key=_flaws)
    # Below two rows of names, pandas gives the index's names a row of their own, which is empty if it has none.
    if 2 <= best.end < len(rows) and not best.names[0] and any(rows[best.end - 2]):
        both = list(zip(best.names, rows[best.end], strict=True))
        if not any(cell and (name or is_value(cell)) for name, cell in both):
            best = best._replace(names=[name or cell for name, cell in both], end=best.end + 1)
    return best._replace(matched=len(keys.intersection(map(loosely, best.names))))


def _could_name(text: str) -> bool:
    """Of values, only years head columns."""
    return not is_value(text) or bool(re.fullmatch(r"(19|20)\d\d", text))


def _joined(upper: Row, lower: Row, keys: set[str]) -> Row:
    """Names such as "size mean". An upper name runs on to the right, and a lower one that is asked for stands alone."""
    names, group = [], ""
    for above, below in zip(upper, lower, strict=True):
        group = above or (group if below else "")
        alone = below == group or (loosely(below) in keys and lower.count(below) == 1)
        names.append(below if alone else f"{group} {below}".strip())
    return names


def _flaws(header: Header) -> int:
    """How many names are blank or repeat. Blanks on the left are usual, above row labels."""
    first = next((d for d, name in enumerate(header.names) if name), 0)
    return len(header.names) - first - len(set(header.names) - {""})


def headed(body: pd.DataFrame, header: Header, rows: Sequence[Row]) -> Sheet:
    """The body under the header's names, without the columns that have neither a name nor a value."""
    names = header.names
    if not any(names):
        raise ValueError("it is empty")
    if not header.matched and all(is_value(name) for name in names if name):
        raise ValueError("its first row holds values, not names: add a header row that names the columns")
    width = max(d + 1 for d, name in enumerate(names) if name)
    unnamed = {d: filled(body.iloc[:, d]) for d, name in enumerate(names) if not name}
    for d in range(width, len(names)):
        if unnamed[d].any():
            raise ValueError(f"{place(body.index, int(np.argmax(unnamed[d])))} {TOO_WIDE}")
    used = [d for d in range(width) if names[d] or unnamed[d].any()]
    table = body.iloc[:, used].set_axis([names[d] or f"{UNNAMED}{d + 1}" for d in used], axis=1)
    above = sum(map(any, rows[: header.top]))
    notes = [f"Skipped {counted(above, 'line')} above the header."] if above else []
    if header.end > header.top + 1:
        notes.append(f"The header is {header.end - header.top} rows, whose names were joined.")
    return Sheet(table, notes)


def filled(cells: pd.Series) -> Array:
    if cells.dtype.kind != "O":
        return cells.notna().to_numpy()
    return (cells.notna() & (cells.astype(str).str.strip() != "")).to_numpy(dtype=bool)


def as_rows(table: pd.DataFrame) -> list[Row]:
    return [["" if pd.isna(cell) else as_label(cell) for cell in row] for row in table.to_numpy(dtype=object)]


def margins(table: pd.DataFrame, labelled: Collection[int]) -> dict[int, str]:
    """The positions of a first row of units and of footnotes, and what each is.

    Both have words where the column has numbers or dates, so neither could be data. The `labelled` columns are known
    to hold categories.
    """
    found: dict[int, str] = {}
    if len(table) < 2 or table.shape[1] < 2:
        return found
    first, *below = as_rows(table.iloc[:20])

    def holds_values(d: int) -> bool:
        cells = [row[d] for row in below if row[d] not in NO_NUMBER]
        return d not in labelled and 2 * sum(map(is_value, cells)) >= len(cells) > 0

    words = [d for d, cell in enumerate(first) if cell]
    if all(holds_values(d) and not is_value(first[d]) for d in words) and not NO_NUMBER.issuperset(first):
        found[0] = "which holds units"
    footnotes: dict[int, str] = {}
    for position in range(len(table) - 1, max(len(table) - HEAD, -1), -1):
        text, *rest = as_rows(table.iloc[[position]])[0]
        if any(rest):  # the table ends here. If no row has more than one cell, lone cells are its data.
            return found | footnotes
        if text.startswith("```") or (text not in NO_NUMBER and not is_value(text) and holds_values(0)):
            footnotes[position] = "a footnote"
    return found
