"""Read a file of training rows."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .data import Data
from .dialect import Dialect
from .learning import learn_table
from .names import loosely, says_date
from .opening import about, as_path, as_words, dialect_of, open_sheet, table_rows
from .request import Request
from .source import Source


def read(
    path: str | Path,
    target: str | None = None,
    features: Sequence[str] | None = None,
    formula: str | None = None,
    *,
    weights: str | None = None,
    se: str | None = None,
    trials: str | None = None,
    categories: Sequence[str] | None = None,
    dates: Sequence[str] | None = None,
    numbers: Sequence[str] | None = None,
    missing: Sequence[str] | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    date_format: str | None = None,
    sep: str | None = None,
    sheet: str | int | None = None,
    skip_rows: int | None = None,
    encoding: str | None = None,
) -> Data:
    """Training data from a CSV, TSV, Excel or Parquet file, or from standard input if `path` is "-".

    The keywords settle what the file leaves open; where one is needed, the error names it.

    Args:
        target: The column to predict.
        features: The input columns. Left out, they are all that can be used.
        formula: In place of those two.
        weights, se, trials: The columns of the rows' weights, known standard errors, and numbers of trials.
        categories, dates, numbers: Columns to read as such, whatever they look like.
        missing: Further words or numbers that stand for a missing value.
        decimal: "." or ",".
        dayfirst: How to read 01/02/2024.
        date_format: A pattern such as "%d/%m/%y".
        sep: The separator.
        sheet: Its name, or its number from 1.
        skip_rows: Lines to ignore at the top.
        encoding: Of a text file that is not UTF-8.

    >>> data = zoo.read("sales.csv", formula="log(sold) ~ price + shop", decimal=",")
    """
    extras = {"weights": weights, "se": se, "trials": trials}
    request = Request.of(target, features, formula, extras, categories=categories, dates=dates, numbers=numbers)
    given = Dialect(decimal, dayfirst, date_format, as_words(missing))
    source = Source(as_path(path), sep, sheet, skip_rows, encoding)
    labelled = (*request.labelled, *request.grouped)
    verbatim = set(map(loosely, (*labelled, *request.dates)))
    with about(path):
        found = open_sheet(source, request.names, decimal, lambda name: loosely(name) in verbatim or says_date(name))
        dialect = dialect_of(source, found, given)
        table, are_totals, notes = table_rows(source, found, dialect, dict.fromkeys(labelled, ()))
        learnt = learn_table(table[~are_totals] if are_totals.any() else table, request, dialect)
    rows = np.flatnonzero(~are_totals)[learnt.rows] if are_totals.any() else learnt.rows
    options = {
        "target": None if formula else request.target,
        "features": None if formula else request.features,
        "formula": formula,
        **extras,
        **{name: getattr(request, name) or None for name in ("categories", "dates", "numbers")},
        **{name: getattr(given, name) for name in ("missing", "decimal", "dayfirst", "date_format")},
        **{name: getattr(source, name) for name in ("sep", "sheet", "skip_rows", "encoding")},
    }
    options = {name: list(x) if isinstance(x, tuple) else x for name, x in options.items() if x is not None}
    return Data.of(learnt._replace(rows=rows, notes=notes + learnt.notes), str(path), options)
