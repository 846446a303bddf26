"""Read a file of training rows, or of new rows for a model that is already fitted."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from zoo.models import require

from .data import Data
from .dialect import Dialect
from .learning import Request, learn_table
from .names import as_names, find
from .numerals import table_mark
from .sheets import Sheet, Source


def read(
    path: str | Path,
    target: str | None = None,
    features: Sequence[str] | None = None,
    formula: str | None = None,
    *,
    categories: Sequence[str] | None = None,
    dates: Sequence[str] | None = None,
    missing: Sequence[str] | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    date_format: str | None = None,
    sep: str | None = None,
    sheet: str | int | None = None,
    skip_rows: int | None = None,
    encoding: str | None = None,
) -> Data:
    """Training data from a CSV, TSV, Excel or Parquet file.

    Give the `target` and perhaps the `features` (by default, every column that can be used), or a `formula`. The
    keywords settle what the file leaves open; where one is needed, the error names it.

    categories, dates: columns to read as such, whatever they look like.
    missing: further words or numbers that stand for a missing value.
    decimal: "." or ",". dayfirst: how to read 01/02/2024. date_format: a pattern such as "%d/%m/%y".
    sep: the separator. sheet: its name, or its number from 1. skip_rows: lines to ignore at the top.
    encoding: of a text file that is not UTF-8.
    """
    request = Request.of(target, features, formula, categories, dates)
    given = Dialect(decimal, dayfirst, date_format, _words(missing))
    source = Source(_as_path(path), sep, sheet, skip_rows, encoding)
    with _about(path):
        found = source.open(request.names, decimal=decimal)
        learnt = learn_table(found.table, request, _dialect(found, given))
    options = {
        "target": None if formula else request.target,
        "features": None if formula else request.features,
        "formula": formula,
        "categories": None if categories is None else as_names("categories", categories) or None,
        "dates": request.dates or None,
        **{name: getattr(given, name) for name in ("missing", "decimal", "dayfirst", "date_format")},
        **{name: getattr(source, name) for name in ("sep", "sheet", "skip_rows", "encoding")},
    }
    options = {name: list(x) if isinstance(x, tuple) else x for name, x in options.items() if x is not None}
    return Data.of(learnt._replace(notes=found.notes + learnt.notes), str(path), options)


def read_table(
    path: str | Path,
    data: Data,
    *,
    missing: Sequence[str] | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    date_format: str | None = None,
    sep: str | None = None,
    sheet: str | int | None = None,
    skip_rows: int | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """New rows for a model fitted on `data`: the inputs as numbers, dates and labels, and other columns as they stand.

    Whatever this file and the options leave open is read as it was in training. A row with gaps keeps its place.
    """
    trained, inputs = data.encoding.dialect, data.encoding.inputs
    given = Dialect(
        decimal, dayfirst, date_format or trained.date_format, _words(missing or data.options.get("missing"))
    )
    mark = trained.decimal or trained.shown_decimal
    source = Source(_as_path(path), sep, sheet, skip_rows, encoding or data.options.get("encoding"))
    with _about(path):
        found = source.open(data.encoding.names, keep_blank=True, decimal=decimal or mark)
        table, dialect = found.table.copy(), _dialect(found, given)
        if dialect.shown_decimal is None:
            # A file that is laid out for the other mark than training's settles nothing, and doubt is refused.
            clash = (mark, found.sep) == (",", ",") or ((mark, found.sep) == (".", ";") and trained.point_is_usual)
            usual = dialect.point_is_usual and not clash
            dialect = dataclasses.replace(dialect, shown_decimal=None if clash else mark, point_is_usual=usual)
        for column, position in zip(inputs, find(data.encoding.names, table.columns), strict=True):
            table.isetitem(position, column.shown(column.read(table.iloc[:, position], dialect)))
    return table.reset_index(drop=True)


def _dialect(found: Sheet, given: Dialect) -> Dialect:
    if found.typed:
        return dataclasses.replace(given, missing=given.missing or ())
    shown = given.decimal or table_mark(found.table, given)
    return dataclasses.replace(given, shown_decimal=shown, point_is_usual=found.sep != ";")


def _words(missing: Sequence[str] | None) -> tuple[str, ...] | None:
    return None if missing is None else as_names("missing", missing)


def _as_path(path: str | Path) -> Path:
    require(isinstance(path, str | os.PathLike), "path", type(path), "a file's name (for a data frame use zoo.Data)")
    return Path(os.path.expanduser(path))


@contextmanager
def _about(path: str | Path) -> Iterator[None]:
    """Every refusal names the file."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
