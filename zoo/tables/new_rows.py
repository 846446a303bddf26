"""Read a file of new rows for a model that is already fitted, by the same steps as its training rows."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict, Unpack

import numpy as np
import pandas as pd

from zoo.models import Array, at_rows

from .columns import Column
from .containers import Encoded
from .data import Data
from .dialect import Dialect
from .gaps import Gaps
from .layout import Sheet
from .learning import encoded
from .names import as_label, complaint, counted
from .opening import about, as_path, as_words, dialect_of, open_sheet, table_rows
from .source import Source


class Reading(TypedDict, total=False):
    """The options of `read` that say how a file is written."""

    missing: Sequence[str] | None
    decimal: str | None
    dayfirst: bool | None
    date_format: str | None
    sep: str | None
    sheet: str | int | None
    skip_rows: int | None
    encoding: str | None


LAYOUT = ("sep", "sheet", "skip_rows")
READING = tuple(Reading.__annotations__)


class NewRows(NamedTuple):
    table: pd.DataFrame  # the file's rows: inputs as numbers, dates and labels, and other columns as they stand
    X: Encoded  # a row for each of those, NaN if it cannot be predicted
    notes: list[str]


def read_new(path: str | Path, data: Data, *, allow_unseen: bool = False, **options: Unpack[Reading]) -> NewRows:
    """Rows to predict from a model fitted on `data`. Each keeps its place, even a total or one with gaps.

    The options are those of `read`; whatever they and the file leave open is read as it was in training.
    With `allow_unseen`, a category that training did not see is no error.

    >>> predictions = fit.predict(read_new("new.csv", fit.data).X)
    """
    fitted = data.encoding
    with about(path):
        table, are_totals, notes, dialect = _as_trained(path, options, data, fitted.columns)
        rows, gaps = table[~are_totals], Gaps()
        values = fitted.values(rows, fitted.columns, dialect, allow_unseen)
        X = np.full((len(table), len(fitted.features)), np.nan)
        X[~are_totals] = fitted.design(values, rows.index)
        extras = {name: np.full(len(table), np.nan) for name, _ in fitted.extras}
        for name, known in fitted.extras_of(values, rows.index).items():
            extras[name][~are_totals] = known
    whole = gaps.add(values, len(rows))
    if not whole.all():
        notes.append(f"Left {(~whole).sum():,} of {counted(len(table), 'row')} empty for missing values, in {gaps}.")
    if (unseen := fitted.unseen(values, len(rows)) & whole).any():
        notes.append(f"Left {unseen.sum():,} of {counted(len(table), 'row')} empty for unseen categories.")
    for column, position in fitted.positions(table, fitted.columns).items():
        shown = pd.Series(column.shown(values[column.name]), rows.index).reindex(table.index)
        unread = are_totals | (shown.isna().to_numpy() if column.levels else False)
        if unread.any():  # a total's cells, and an unseen category, stay as they were written
            written = table.iloc[:, position].astype(object).map(as_label, na_action="ignore").replace("", None)
            shown = shown.astype(object).mask(unread, written)
        table.isetitem(position, shown)
    return NewRows(table.reset_index(drop=True), Encoded(X, extras), notes)


def read_test(path: str | Path, data: Data, *, allow_unseen: bool = False, **options: Unpack[Reading]) -> Data:
    """The whole rows of a file that has the target too, encoded as `data` was. The options are as in `read_new`.

    >>> held_out = read_test("test.csv", data)
    """
    fitted = data.encoding
    with about(path):
        columns = (*fitted.columns, fitted.output)
        table, are_totals, notes, dialect = _as_trained(path, options, data, columns)
        table, gaps = table[~are_totals], Gaps()
        fitted.require_trials(table)
        values = fitted.values(table, columns, dialect, allow_unseen)
        whole = gaps.add(values, len(table))
        whole, dropped = fitted.usable(values, table.index, whole, values[fitted.output.name])
        rows = np.flatnonzero(~are_totals)[whole]
        learnt = encoded(fitted, at_rows(values, whole), table.index[whole], rows, notes + gaps.notes() + dropped)
        return Data.of(learnt, str(path), options)


def _as_trained(
    path: str | Path, options: Reading, data: Data, columns: Sequence[Column]
) -> tuple[pd.DataFrame, Array, list[str], Dialect]:
    """What `table_rows` gives, and the dialect, with training's word on what the file and the options leave open."""
    trained = data.encoding.dialect
    names = [column.name for column in columns if column.name not in data.encoding.optional]
    if unknown := options.keys() - READING:
        raise TypeError(f"there is no option {min(unknown)!r}")
    missing = data.options.get("missing") if options.get("missing") is None else options["missing"]
    date_format = options.get("date_format") or trained.date_format
    given = Dialect(options.get("decimal"), options.get("dayfirst"), date_format, as_words(missing))
    layout = options.get("sep"), options.get("sheet"), options.get("skip_rows")
    source = Source(as_path(path), *layout, options.get("encoding") or data.options.get("encoding"))
    mark = trained.decimal or trained.shown_decimal

    def opened(source: Source) -> tuple[Sheet, dict[Column, int]]:
        sheet = open_sheet(source, names, given.decimal or mark, as_text=lambda name: True)
        return sheet, data.encoding.positions(sheet.table, columns)

    try:
        found, present = opened(source)
    except ValueError:  # perhaps it needs the options that the training file did
        same = {name: x for name, x in data.options.items() if name in LAYOUT and options.get(name) is None}
        as_in_training = dataclasses.replace(source, **same)
        if source.is_stdin or source == as_in_training:
            raise
        source = as_in_training
        found, present = opened(source)
    dialect = dialect_of(source, found, given)
    if dialect.shown_decimal is None:
        # A file that is laid out for the other mark than training's settles nothing, and doubt is refused.
        clash = (mark, found.sep) == (",", ",") or ((mark, found.sep) == (".", ";") and trained.point_is_usual)
        usual = dialect.point_is_usual and not clash
        dialect = dataclasses.replace(dialect, shown_decimal=None if clash else mark, point_is_usual=usual)
    for column, position in present.items():
        cells = found.table.iloc[:, position]
        # A workbook shows 10% for a cell that holds 0.1, and calamine does not tell how a cell is shown.
        if source.is_workbook and column.unit == "%" and (bare := cells.map(type).isin([int, float])).any():
            problem = "could be a fraction or a percentage, and training read 10% as 10; save the sheet as CSV"
            raise complaint(cells, bare, problem)
    levels = {column.name: () if column.kind == "group" else column.levels for column in present if column.levels}
    table, are_totals, notes = table_rows(source, found, dialect, levels)
    for column in (column for column in columns if column not in present):
        plain = data.encoding.plain.get(column.name)
        meaning = "each row is of a new level" if plain is None else f"it is taken as {plain:g}"
        notes.append(f"There is no column {column.name!r}, so {meaning}.")
    return table, are_totals, notes, dialect
