"""From a file of any kind to its table and the way that it spells cells, for training rows and new rows alike."""

import dataclasses
import os
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.models import Array, require

from .delimited import read_delimited
from .dialect import Dialect, sampled
from .layout import Sheet, margins
from .names import as_names, counted, find, numbered, place
from .numerals import looks_grouped
from .parquet import parquet_pieces
from .source import Source
from .totals import totals
from .workbooks import read_workbook


def open_sheet(source: Source, wanted: Sequence[str], decimal: str | None, as_text: Callable[[str], bool]) -> Sheet:
    """The table that has the `wanted` columns. Those whose names are `as_text` keep their cells as they were typed."""
    if not source.is_stdin and not source.path.exists():
        raise ValueError("there is no such file")
    try:
        if source.is_parquet:
            pieces = list(parquet_pieces(source.path, rows=10**6))
            if not pieces:
                raise ValueError("the table is empty: it has no rows")
            return Sheet(numbered(pd.concat(pieces, ignore_index=True)), [])
        with _as_file(source) as file:
            return read_workbook(file, wanted) if file.is_workbook else read_delimited(file, wanted, decimal, as_text)
    except UnicodeError:
        problem = f"it is not {source.encoding or 'UTF-8'} text"
        raise ValueError(f'{problem}; give the option encoding, such as "cp1252" or "utf-16"') from None
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(getattr(error, "strerror", None) or f"it is damaged: {error!s:.200}") from None


@contextmanager
def _as_file(source: Source) -> Iterator[Source]:
    """A pipe can be read only once, so it is first kept in a private file."""
    if source.path.is_file() and not source.is_stdin:
        yield source
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, f"table{source.path.suffix}")
        with nullcontext(sys.stdin.buffer) if source.is_stdin else source.path.open("rb") as pipe:
            copy.write_bytes(pipe.read())
        yield dataclasses.replace(source, path=copy)


def dialect_of(source: Source, found: Sheet, given: Dialect) -> Dialect:
    if source.is_parquet:  # it knows which values are missing, so NA is a label like any other
        return dataclasses.replace(given, missing=given.missing or ())
    shown, usual = given.decimal or found.mark, found.sep != ";"
    if usual and not shown and found.sep != ",":
        texts = (cells for _, cells in found.table.items() if cells.dtype.kind == "O")
        usual = not any(looks_grouped(sampled(cells, given.no_number)) for cells in texts)
    return dataclasses.replace(given, shown_decimal=shown, point_is_usual=usual)


def table_rows(
    source: Source, found: Sheet, dialect: Dialect, levels: Mapping[str, Sequence[str]]
) -> tuple[pd.DataFrame, Array, list[str]]:
    """The table without units and footnotes, which of its rows are totals, and notes on all three.

    `levels` has the columns that are known to hold categories, with any that are known.
    """
    table, notes = found.table, [*found.notes]
    by_position = dict(zip(find(list(levels), table.columns), levels.values(), strict=True))
    if not source.is_parquet and (skipped := margins(table, by_position)):
        notes += [f"Skipped {place(table.index, row)}, {skipped[row]}." for row in sorted(skipped)]
        table = table.drop(table.index[list(skipped)])
    are_totals = np.zeros(len(table), dtype=bool)
    if rows := totals(table, dialect, by_position):
        are_totals[rows] = True
        where = ", ".join(place(table.index, row) for row in rows[:12]) + (", …" if rows[12:] else "")
        notes.append(f"Set aside {counted(len(rows), 'row')} holding the totals of others: {where}.")
    return table, are_totals, notes


def as_words(missing: Sequence[str] | None) -> tuple[str, ...] | None:
    return None if missing is None else as_names("missing", missing)


def as_path(path: str | os.PathLike[str]) -> Path:
    require(isinstance(path, str | os.PathLike), "path", type(path), "a file's name (for a data frame use zoo.Data)")
    return Path(os.path.expanduser(path))


@contextmanager
def about(path: str | os.PathLike[str]) -> Iterator[None]:
    """Every refusal names the file."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
