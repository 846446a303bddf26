"""Match new rows, in whatever container they come, to the columns that a model was fitted on."""

import numpy as np
import pandas as pd

from zoo.models import Array

from .containers import Encoded, find_gaps, has_names, is_numeric, unwrapped
from .encoding import Encoding
from .names import counted, listed, loosely, numbered


def matched(X_new: object, encoding: Encoding, trained: Array) -> pd.DataFrame | Array:
    """A table with named columns or, if the rows are encoded already as `trained` is, their X."""
    if isinstance(X_new, Encoded):
        return X_new.values
    given = unwrapped(X_new, "X")
    if isinstance(given, pd.Series):
        given = _from_series(given, encoding)
    if isinstance(given, pd.DataFrame):
        if not encoding.inputs or _matches_by_name(given, encoding):
            return numbered(given)
        if set(given.columns) == set(range(given.shape[1])):  # pandas' own labels count the columns
            given = given.sort_index(axis=1)
        given = given.to_numpy() if len(set(given.dtypes)) == 1 else given.to_numpy(dtype=object)
    if not (width := len(encoding.inputs)):
        return np.empty((len(given), 0))
    if given.ndim == 1:
        one_row = width > 1 and len(given) in (width, len(encoding.features))
        given = given[None] if one_row else given.reshape(-1, 1 if len(given) else width)
    if is_numeric(given) and _is_encoded(given, encoding, trained):
        X = np.asarray(given, dtype=float, order="C")
        missing, _ = find_gaps(X, encoding.features)
        for grouping in encoding.groupings:
            if ((codes := X[:, grouping.column]) < 0).any() or (codes % 1 > 0).any():
                raise ValueError(f"in an array, the levels of {grouping.name!r:.60} are whole numbers from 0")
        return np.where(missing[:, None], np.nan, X) if missing.any() else X
    if given.shape[1] != width:
        fitted = f"{width} ({listed(encoding.names)})"
        raise ValueError(f"X has {counted(given.shape[1], 'column')}, but the model was fitted on {fitted}")
    return numbered(pd.DataFrame(given, columns=list(encoding.names)).infer_objects())


def is_one_row(given: object, encoding: Encoding) -> bool:
    """A series is one row if its labels are the inputs' names, and otherwise one column."""
    if not isinstance(given, pd.Series) or given.index.dtype.kind != "O" or not encoding.columns:
        return False
    needed = {column.name for column in encoding.columns} - encoding.optional
    return (needed or {encoding.columns[0].name}) <= set(given.index)


def _from_series(series: pd.Series, encoding: Encoding) -> pd.DataFrame | Array:
    if is_one_row(series, encoding):
        return series.to_frame().T.infer_objects()
    return series.to_frame() if series.name or series.dtype.kind not in "biuf" else series.to_numpy(float)


def _matches_by_name(table: pd.DataFrame, encoding: Encoding) -> bool:
    if encoding.named:
        return has_names(table) or tuple(map(str, table.columns)) in (encoding.names, ())
    return set(encoding.features) <= {loosely(str(name)) for name in table.columns}


def _is_encoded(X: Array, encoding: Encoding, trained: Array) -> bool:
    if X.shape[1] != len(encoding.features):
        return False
    if encoding.direct or X.shape[1] != len(encoding.inputs) or np.array_equal(X, trained):
        return True
    if any(not level.lstrip("-")[:1].isdigit() for column in encoding.inputs for level in column.levels):
        return True  # numbers cannot stand for these labels
    raise ValueError(
        f"an array could hold {listed(encoding.names)} or {listed(encoding.features)}; "
        "pass a data frame or a dictionary, so that the columns have names"
    )
