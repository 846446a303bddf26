"""Learn an encoding from what is in memory: a data frame, or inputs and a target apart."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from zoo.models import Array

from .columns import Column
from .containers import find_gaps, for_each_row, has_names, is_numeric, paired, row_labels, unwrapped
from .dialect import Dialect
from .encoding import Encoding
from .features import MAX_FEATURES
from .gaps import Gaps
from .learning import Learnt, learn_table
from .names import find, numbered, tidy
from .request import Request

IN_MEMORY = Dialect(missing=())  # a frame has its own mark for what is missing, so "NA" is a label like any other


def learn_objects(
    X: object, y: object, formula: str | None, categories: Sequence[str] | None, extras: Mapping[str, object]
) -> Learnt:
    """The arguments are those of `Data`."""
    labels, X = row_labels(X), unwrapped(X, "X")
    extras = {name: x for name, x in extras.items() if x is not None}
    extras = {name: x if isinstance(x, str) else for_each_row(x, len(X), labels, name) for name, x in extras.items()}
    if formula is not None or isinstance(y, str) or y is None:
        if not isinstance(X, pd.DataFrame) or not (y is None or isinstance(y, str)):
            raise ValueError("give X and y, or a data frame and either its target's name or a formula")
        table, beside = _with_extras(X, extras)
        return learn_table(numbered(table), Request.of(y, None, formula, beside, categories=categories), IN_MEMORY)
    y = paired(y, len(X), labels)
    if not X.size:
        raise ValueError(f"the table is empty: X has no {'columns' if len(X) else 'rows'}")
    if isinstance(X, np.ndarray) and is_numeric(X) and not (categories or extras) and is_numeric(flat := np.asarray(y)):
        return _from_arrays(X.reshape(len(X), -1), flat, _free_name(y, "y", ()))
    return _from_frame(X, y, categories, extras)


def _free_name(column: object, default: str, taken: Collection[str]) -> str:
    name = getattr(column, "name", None)
    name = tidy(name) if isinstance(name, str) and name.strip() else default
    while name in taken:
        name += "_"
    return name


def _positional(width: int) -> tuple[str, ...]:
    return tuple(f"x{d + 1}" for d in range(width))


def _holds(table: pd.DataFrame, column: object) -> bool:
    """Whether this is one of the table's own columns."""
    names, name = [*map(tidy, table.columns)], tidy(getattr(column, "name", ""))
    return name in names and isinstance(column, pd.Series) and table.iloc[:, names.index(name)].equals(column)


def _with_extras(table: pd.DataFrame, extras: Mapping[str, object]) -> tuple[pd.DataFrame, dict[str, str]]:
    """The table with a column for each extra that came as an array, and the name of every extra's column."""
    names = {}
    for extra, given in extras.items():
        if isinstance(given, str):
            names[extra] = given
        elif _holds(table, given):
            names[extra] = _free_name(given, extra, ())
        else:
            names[extra] = _free_name(given, extra, [*map(tidy, table.columns)])
            table = table.assign(**{names[extra]: pd.Series(given).array})
    return table, names


def _from_arrays(X: Array, y: Array, target: str) -> Learnt:
    """The quick way, for numbers alone: one look for gaps, and one copy."""
    if X.shape[1] > MAX_FEATURES:
        raise ValueError(f"X has {X.shape[1]:,} columns: the limit is {MAX_FEATURES:,}")
    names = _positional(X.shape[1])
    floats, y = np.asarray(X, dtype=float, order="C"), np.asarray(y, dtype=float)
    with_gaps = {names[d]: floats[:, d] for d in np.flatnonzero(find_gaps(floats, names)[1])}
    find_gaps(y[:, None], (target,))  # refuses infinity
    gaps = Gaps(chosen=[target])
    rows, notes = np.flatnonzero(gaps.add(with_gaps | {target: y}, len(y))), gaps.notes()
    encoding = Encoding(tuple(map(Column, names)), names, names, Column(target), target, target, IN_MEMORY, named=False)
    if notes:
        floats = floats.take(rows, axis=0)
    elif np.may_share_memory(floats, X):
        floats = floats.copy()  # a fit reads its rows long after, when the caller may have reused the array
    return Learnt(encoding, floats, y[rows], rows, notes)


def _from_frame(
    X: pd.DataFrame | pd.Series | Array,
    y: pd.Series | Array,
    categories: Sequence[str] | None,
    extras: Mapping[str, object],
) -> Learnt:
    table = pd.DataFrame(X).infer_objects()
    named = has_names(table)
    names = tuple(map(tidy, table.columns)) if named else _positional(table.shape[1])
    if named and _holds(table, y):
        raise ValueError(f"the target {_free_name(y, 'y', ())!r:.60} cannot also be an input; drop it from X")
    target = _free_name(y, "y", names)
    table, beside = _with_extras(table.set_axis(list(names), axis=1).assign(**{target: pd.Series(y).array}), extras)
    taken = find(list(beside.values()), table.columns)
    inputs = [name for d, name in enumerate(names) if d not in taken]
    request = Request.of(target, inputs, None, beside, categories=categories)
    learnt = learn_table(numbered(table), request, IN_MEMORY, chosen=[target, *beside.values()])
    return learnt._replace(encoding=dataclasses.replace(learnt.encoding, named=named))
