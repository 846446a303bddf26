"""Files to tables of cells: delimited text, Excel and Parquet."""

import csv
import dataclasses
import gzip
import io
import itertools
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from zoo.models import require, require_count

from .layout import HEAD, header_row, trimmed
from .names import listed
from .numerals import numeral

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq", ".parq")
SPACES = r"\s+"


class Sheet(NamedTuple):
    table: pd.DataFrame
    notes: list[str]
    sep: str | None = None  # of a text file
    typed: bool = False  # the file knows its columns' types, and which values are missing


@dataclasses.dataclass(frozen=True)
class Source:
    """A file, and the user's word on how it is laid out."""

    path: Path
    sep: str | None = None
    sheet: str | int | None = None
    skip_rows: int | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        usable = self.sep in (None, "\\t") or (isinstance(self.sep, str) and len(self.sep.encode()) == 1)
        require(usable and self.sep not in ("\n", "\r", '"'), "sep", self.sep, "one character")
        require_count("skip_rows", self.skip_rows or 0, 0, 10**9)

    def open(self, wanted: Sequence[str], keep_blank: bool = False, decimal: str | None = None) -> Sheet:
        """The table that has the wanted columns. If `keep_blank`, a row with no values keeps its place."""
        suffix = self.path.suffix.lower()
        try:
            if not self.path.exists():
                raise ValueError("there is no such file")
            if suffix in PARQUET:
                return Sheet(parquet_frame(pd.read_parquet(self.path)), [], typed=True)
            grid, sep = (self._workbook(wanted), None) if suffix in WORKBOOKS else self._text(keep_blank, decimal)
        except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
            raise ValueError(getattr(error, "strerror", None) or f"it is damaged: {error!s:.200}") from None
        if grid.empty:
            raise ValueError("it is empty")
        return Sheet(*trimmed(grid, wanted, keep_blank), sep)

    def _workbook(self, wanted: Sequence[str]) -> pd.DataFrame:
        from python_calamine import CalamineError, CalamineWorkbook

        try:
            with CalamineWorkbook.from_path(self.path) as book:
                names = book.sheet_names
                if self.sheet is not None:
                    numbers = {str(i + 1): name for i, name in enumerate(names)} | {name: name for name in names}
                    if str(self.sheet) not in numbers:
                        raise ValueError(f"there is no sheet {self.sheet!r:.60}; the sheets are {listed(names)}")
                    names = [numbers[str(self.sheet)]]
                sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
                grids = {sheet.name: sheet.to_python(skip_empty_area=False) for sheet in sheets}
        except CalamineError as error:
            raise ValueError(f"it is not a workbook, or is damaged: {error!s:.200}") from None
        skip = self.skip_rows or 0
        scores = {name: header_row(rows[skip:][:HEAD], wanted)[1] for name, rows in grids.items() if rows[skip:]}
        best = [name for name, score in scores.items() if score == max(scores.values())]
        if len(best) > 1 and scores[best[0]]:
            raise ValueError(f"the sheets {listed(best)} all have these columns; choose one with the option sheet")
        return _numbered(pd.DataFrame(grids[best[0]][skip:] if best else [], dtype=object), skip, "row")

    def _text(self, keep_blank: bool, decimal: str | None) -> tuple[pd.DataFrame, str]:
        content = self.path.read_bytes()
        content = gzip.decompress(content) if self.path.suffix.lower() == ".gz" else content
        try:
            text = content.decode(self.encoding or "utf-8-sig")
        except (UnicodeError, LookupError) as error:
            problem = f"it is not {self.encoding or 'UTF-8'} text" if isinstance(error, UnicodeError) else str(error)
            raise ValueError(f'{problem}; give the option encoding, such as "cp1252" or "utf-16"') from None
        lines = (match[0] for match in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))
        skipped = list(itertools.islice(lines, self.skip_rows or 0))
        head = list(itertools.islice(lines, HEAD))
        if not "".join(head).strip():
            raise ValueError("it is empty")
        sep = {"\\t": "\t", " ": SPACES}.get(self.sep or "", self.sep) or _separator(head, decimal)
        width = max(map(len, _fields(head, sep)))
        start = sum(map(len, skipped)) + 2 * (sep == SPACES and head[0].startswith("# "))  # as NumPy writes a header
        content = text[start:].rstrip("\r\n").encode()
        del text, lines
        # Among new rows a blank line is nothing, unless there is one column: then it is a missing value.
        by_line = not keep_blank or width == 1
        try:
            grid = pd.read_csv(
                io.BytesIO(content),
                sep=sep,
                header=None,
                names=range(width),
                dtype=str,
                na_filter=False,
                skipinitialspace=True,
                skip_blank_lines=not by_line,
            )
        except pd.errors.ParserError as error:
            raise ValueError(_explained(str(error), len(skipped))) from None
        return _numbered(grid, len(skipped), "line" if by_line else "row"), sep


def parquet_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """With a named index, such as the dates of a series, as a column."""
    stored = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(stored) if stored else frame


def _numbered(grid: pd.DataFrame, skipped: int, word: str) -> pd.DataFrame:
    return grid.set_axis(pd.RangeIndex(skipped + 1, skipped + 1 + len(grid), name=word))


def _fields(lines: list[str], sep: str) -> list[list[str]]:
    if sep == SPACES:
        lines, sep = [re.sub(r"\s+", " ", line.strip()) for line in lines], " "
    try:
        return [row for row in csv.reader(lines, delimiter=sep, skipinitialspace=True) if row]
    except csv.Error as error:
        raise ValueError(f"it is not a table: {error}") from None


def _separator(head: list[str], decimal: str | None) -> str:
    """The mark that splits the most lines into the same number of fields. `csv.Sniffer` trips on titles."""

    def agreement(sep: str) -> int:
        widths = Counter(len(row) for row in _fields(head, sep) if len(row) > 1)
        return max(widths.values(), default=0)

    marks = ["\t", ";", "|"] if decimal == "," and "," not in head[0] else ["\t", ";", "|", ","]
    best = max(marks, key=agreement)  # on a tie the comma loses, since it also stands inside numbers
    spaced = _fields(head, SPACES)
    if agreement(SPACES) > agreement(best) and sum(bool(numeral(cell)) for cell in spaced[-1]) > 1:
        return SPACES if len(spaced[-1]) == len(spaced[0]) - (spaced[0][0] == "#") or not agreement(best) else best
    return best


def _explained(error: str, skipped: int) -> str:
    if match := re.search(r"Expected \d+ fields in line (\d+)", error):
        line = int(match[1]) + skipped
        return f"line {line} has more fields than the header has names; quote any value that holds the separator"
    if match := re.search(r"EOF inside string starting at row (\d+)", error):
        return f"a quote opens in line {int(match[1]) + 1 + skipped} and never closes"
    return f"it is not a table: {error.strip():.200}"
