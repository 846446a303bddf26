"""Tables out, as CSV that is safe to open in a spreadsheet."""

import re
from typing import TextIO

import pandas as pd

from .names import as_label

# A spreadsheet runs a cell that starts with one of these, after any blanks. A plain signed number is harmless.
FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
SIGNED = re.compile(r"[+-](\d[\d.,]*|\.\d+)([eE][+-]?\d+)?|-")
# Where the separator is set to a semicolon or a tab, a cell can also start inside ours.
INNER = re.compile(r"([;\t\r\n][ \"]*)(?=[=+\-@＝＋－＠])")


def write_csv(frame: pd.DataFrame, stream: TextIO) -> None:
    """Numbers in full, dates as ISO 8601, missing values empty, and an apostrophe before text that could run."""
    safe = frame.set_axis([_defused(str(name)) for name in frame.columns], axis=1)
    for position, dtype in enumerate(frame.dtypes):
        cells = frame.iloc[:, position]
        if dtype.kind == "O":
            safe.isetitem(position, cells.astype(object).map(_defused, na_action="ignore").array)
        elif dtype.kind == "f" and (cells.dropna() % 1 == 0).all() and cells.abs().max() < 2**53:
            safe.isetitem(position, cells.astype("Int64").array)  # 2007, not 2007.0
    safe.to_csv(stream, index=False, lineterminator="\n")


def _defused(cell: object) -> str:
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    text = cell if isinstance(cell, str) else as_label(cell)
    text = INNER.sub(r"\1'", text.replace("\r\n", "\n").replace("\r", "\n"))
    return f"'{text}" if FORMULA.match(text) and not SIGNED.fullmatch(text) else text
