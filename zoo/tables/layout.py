"""Where the table lies in a sheet of cells: below any titles, and above any totals and footnotes."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from zoo.models import Array

from .dates import is_date
from .dialect import NO_NUMBER
from .learning import UNNAMED
from .names import as_label, counted, loosely, place, tidy
from .numerals import numeral

HEAD = 200  # lines searched for the header
TOTAL = re.compile(r"((grand|overall) )?(totals?|sum|mean|average|summe|gesamt|totale?|totaal|合计|合計|итого):?")


def header_row(rows: Sequence[Sequence[Any]], wanted: Sequence[str]) -> tuple[int, int]:
    """The row that names the most of the wanted columns, and how many it names. Failing that, the first full row."""
    keys = {loosely(name) for name in wanted}
    first = [text for cell in rows[0] if (text := as_label(cell))]
    if keys <= set(map(loosely, first)) and 2 * len(first) > len(rows[0]) and len(first) > 1:
        return 0, len(keys)
    filled = [[text for cell in row if (text := as_label(cell))] for row in rows]
    matches = [len(keys.intersection(map(loosely, row))) for row in filled]
    widest = max(map(len, filled))
    best = max(range(len(rows)), key=lambda i: (matches[i], 2 * len(filled[i]) > widest))
    return best, matches[best]


def trimmed(grid: pd.DataFrame, wanted: Sequence[str], keep_blank: bool) -> tuple[pd.DataFrame, list[str]]:
    """The table in a grid of cells, under its header, and notes on the rows that were not part of it."""
    head = grid.iloc[:HEAD].to_numpy(dtype=object)
    top, matched = header_row(head.tolist(), wanted)
    names = [as_label(cell) for cell in head[top]]
    if not matched and all(_is_value(name) for name in names if name):
        raise ValueError(f"{place(grid.index, top)} holds values, not names: add a header row that names the columns")
    above = sum(any(map(tidy, row)) for row in head[:top])
    notes = [f"Skipped {counted(above, 'line')} above the header."] if above else []

    body = grid.iloc[top + 1 :]
    filled = np.column_stack([_filled(cells) for _, cells in body.items()])
    width = max((d + 1 for d, name in enumerate(names) if name), default=0)
    if filled[:, width:].any():
        where = place(body.index, int(np.argmax(filled[:, width:].any(axis=1))))
        raise ValueError(f"{where} has more fields than the header has names; quote any value that holds the separator")
    used = [d for d in range(width) if names[d] or filled[:, d].any()]
    body, filled = body.iloc[:, used], filled[:, used]
    body.columns = pd.Index([names[d] or f"{UNNAMED}{d + 1}" for d in used])

    keep = np.ones(len(body), dtype=bool) if keep_blank else filled.any(axis=1)
    for row, what in _not_data(body, filled).items():
        keep[row] = False
        notes.append(f"Skipped {place(body.index, row)}, {what}.")
    return body if keep.all() else body[keep], notes


def _filled(cells: pd.Series) -> Array:
    return (cells.astype(str).str.strip() != "").to_numpy(dtype=bool)


def _is_value(cell: Any) -> bool:
    cell = tidy(cell) if isinstance(cell, str) else cell
    return bool(numeral(cell)) or is_date(cell)


def _not_data(body: pd.DataFrame, filled: Array) -> dict[int, str]:
    """The rows that hold units, totals or a footnote."""
    rows, found = np.flatnonzero(filled.any(axis=1)), {}
    if len(rows) > 1 and body.shape[1] > 1 and _holds_units(body.iloc[rows[:20], filled[rows[0]]]):
        found[int(rows[0])] = "which holds units"
    for row in rows[:0:-1][:HEAD]:
        column = int(np.argmax(filled[row]))
        text = tidy(body.iloc[row, column])
        alone = column == 0 and filled[row].sum() == 1 and body.shape[1] > 1
        if _is_value(text) or text in NO_NUMBER:
            break
        if TOTAL.fullmatch(text.lower()) and (body.iloc[:, column] == body.iloc[row, column]).sum() == 1:
            found[int(row)] = "which holds totals"
        elif text.startswith("```") or (alone and (re.match(r"[#*]|\w+: ", text) or not filled[row - 1].any())):
            found[int(row)] = "a footnote"
        else:
            break
    return found


def _holds_units(top: pd.DataFrame) -> bool:
    """Whether the first row has words, and has them only above numbers and dates."""
    first = [tidy(cell) for cell in top.iloc[0]]
    below = [[cell for cell in cells if tidy(cell) not in NO_NUMBER] for cells in top.iloc[1:].to_numpy(object).T]
    numeric = all(cells and all(map(_is_value, cells)) for cells in below)
    return numeric and not any(map(_is_value, first)) and not NO_NUMBER.issuperset(first)
