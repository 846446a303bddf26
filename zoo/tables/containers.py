"""What Python users hold their data in: NumPy, pandas, Polars, Arrow, lists and dictionaries."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from zoo.models import Array, Extras, chunks

from .columns import MAX_MAGNITUDE, too_large
from .names import counted, listed


@dataclass(frozen=True, eq=False)
class Encoded:
    """Marks values that are already on the scale of `Data.X` or `Data.y`, and are to be taken as they are."""

    values: Array
    extras: Extras = field(default_factory=dict)  # of the rows of an X


def unwrapped(given: Any, name: str) -> pd.DataFrame | pd.Series | Array:
    """A pandas frame or series for what has labels, and an array for what has none."""
    if isinstance(given, pd.DataFrame | pd.Series):
        return given
    if isinstance(given, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(given)
    if hasattr(given, "toarray"):
        raise ValueError(f"{name} is a sparse matrix, which is not supported; pass {name}.toarray()")
    if hasattr(type(given), "collect"):
        given = given.collect()
    if hasattr(given, "to_pandas"):
        return unwrapped(given.to_pandas(), name)
    try:
        if isinstance(given, Mapping):
            return pd.DataFrame(given if any(np.ndim(column) for column in given.values()) else [given])
        if isinstance(given, list | tuple) and given and isinstance(given[0], Mapping):
            return pd.DataFrame(given)
        array = np.asarray(given)
    except ValueError:
        raise ValueError(f"{name} is ragged: its rows or columns differ in length") from None
    if array.dtype.names:
        return pd.DataFrame(array)
    if array.dtype.kind in "US":  # NumPy makes text of a list that mixes numbers and words
        array = np.asarray(given, dtype=object) if array.dtype.kind == "U" else array.astype(str)
    if np.ma.is_masked(given):
        array = np.where(given.mask, np.nan, array)
    if array.ndim > 2 or (array.ndim == 0 and array.dtype == object and given is None):
        raise ValueError(f"{name} must be a table or a column, not {f'of shape {array.shape}' if array.ndim else None}")
    return np.atleast_1d(array)


def is_numeric(given: object) -> bool:
    return isinstance(given, np.ndarray) and given.dtype.kind in "biuf"


def has_names(table: pd.DataFrame) -> bool:
    return list(table.columns) != list(range(table.shape[1]))


def as_column(given: object, name: str = "y") -> pd.Series | Array:
    """A target: flat, or a table of one column."""
    column = unwrapped(given, name)
    if column.ndim == 1:
        return column
    if column.shape[1] != 1:
        raise ValueError(f"{name} must be one column, not {column.shape[1]}")
    return column.iloc[:, 0] if isinstance(column, pd.DataFrame) else column[:, 0]


def row_labels(given: Any) -> pd.Index | None:
    """The labels that the user gave the rows: those of pandas, of a dictionary of series, or of xarray."""
    if isinstance(given, pd.DataFrame | pd.Series):
        return given.index
    if isinstance(given, Mapping) and any(isinstance(column, pd.Series) for column in given.values()):
        return pd.DataFrame(given).index
    if hasattr(given, "indexes") and (index := given.to_pandas().index).name in given.indexes:
        return index
    return None


def paired(y: object, size: int, labels: pd.Index | None, name: str = "y") -> pd.Series | Array:
    """A column, such as the target, for `size` rows of inputs: by label if both have labels, else by position."""
    column, own = as_column(y, name), row_labels(y)
    if len(column) != size:
        raise ValueError(f"X has {counted(size, 'row')} but {name} has {len(column):,}")
    if labels is None or own is None or labels.equals(own):
        return column
    if not (labels.is_unique and own.is_unique):
        problem = f"X and {name} have row labels that repeat, and not in the same order"
    elif ((positions := own.to_flat_index().get_indexer(labels.to_flat_index())) < 0).any():
        problem = f"X has row labels that {name} lacks ({listed(labels[positions < 0][:3])})"
    else:
        return column.take(positions)
    raise ValueError(f"{problem}; give both the same labels or, to pair them by position, pass {name}.to_numpy()")


def for_each_row(given: Any, size: int, labels: pd.Index | None, name: str) -> pd.Series | Array:
    """`paired`, or one number for all the rows."""
    return np.full(size, given) if isinstance(given, Real) else paired(given, size, labels, name)


def find_gaps(X: Array, names: tuple[str, ...]) -> tuple[Array, Array]:
    """Which rows of a float array have a missing value, and how many each column has. Refuses infinity."""
    rows, counts = np.zeros(len(X), dtype=bool), np.zeros(X.shape[1], dtype=int)
    for part in chunks(*X.shape):
        block = X[part]
        if block.min() >= -MAX_MAGNITUDE and block.max() <= MAX_MAGNITUDE:  # false for NaN too
            continue
        if (beyond := np.abs(block) > MAX_MAGNITUDE).any():
            row, d = np.argwhere(beyond)[0]
            where, value = f"column {names[d]!r}, row {part.start + row + 1}", block[row, d]
            raise ValueError(f"{where}: {value} {too_large(value)}")
        missing = np.isnan(block)
        rows[part], counts = missing.any(axis=1), counts + missing.sum(axis=0)
    return rows, counts
