"""Training data as arrays, with what is needed to encode new rows the same way."""

import copy
import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from zoo.models import Array, Inputs

from .columns import Column
from .containers import Encoded, as_column, find_gaps, has_names, is_numeric, paired, row_labels, unwrapped
from .dates import as_datetimes
from .dialect import Dialect
from .encoding import Encoding
from .expressions import invert
from .features import MAX_FEATURES
from .gaps import Gaps
from .learning import Learnt, Request, learn_table
from .names import counted, listed, loosely, tidy
from .recoding import recoding

IN_MEMORY = Dialect(missing=())  # a frame has its own mark for what is missing, so "NA" is a label like any other


class Data:
    """Inputs `X` (N×D floats) and target `y` (N), with the names `features` and `target`.

    The values are copied. Rows with a missing value are dropped, and `notes` says so.

    X: the inputs, as an array, a list, a dictionary, or a pandas or Polars frame.
    y: the target, or the name of its column in X. If X and y both have row labels, they are matched by them.
    formula: in place of y, such as "log(price) ~ carat + cut".
    categories: columns to take as categories, whatever they look like.

    >>> Data({"cut": ["good", "fair", "good"], "price": [5, 3, 6]}, "price").features
    ('cut[good]',)
    """

    X: Array
    y: Array
    rows: Array  # each row's position in the table given
    raw: Array | None  # the input columns' own values, where X is something else
    encoding: Encoding
    notes: tuple[str, ...]  # rows dropped, columns left out
    source: str | None  # the file read
    options: dict[str, Any]  # the keywords that `read` was given

    def __init__(
        self, X: object, y: object = None, *, formula: str | None = None, categories: Sequence[str] | None = None
    ) -> None:
        labels, X = row_labels(X), unwrapped(X, "X")
        if formula is not None or isinstance(y, str) or y is None:
            if not isinstance(X, pd.DataFrame) or not (y is None or isinstance(y, str)):
                raise ValueError("give X and y, or a data frame and either its target's name or a formula")
            self._hold(learn_table(X, Request.of(y, None, formula, categories=categories), IN_MEMORY))
            return
        y = paired(y, len(X), labels)
        if not X.size:
            raise ValueError(f"the table is empty: X has no {'columns' if len(X) else 'rows'}")
        if isinstance(X, np.ndarray) and is_numeric(X) and not categories and is_numeric(flat := np.asarray(y)):
            self._hold(_from_arrays(X.reshape(len(X), -1), flat, _target_name(y, ())))
        else:
            self._hold(_from_frame(X, y, categories))

    @classmethod
    def of(cls, learnt: Learnt, source: str | None = None, options: Mapping[str, Any] | None = None) -> Self:
        """Data that are already encoded."""
        data = cls.__new__(cls)
        data._hold(learnt, source, options)
        return data

    def _hold(self, learnt: Learnt, source: str | None = None, options: Mapping[str, Any] | None = None) -> None:
        self.encoding, self.X, self.y, self.rows, notes, self.raw = learnt
        self.notes, self.source, self.options = tuple(notes), source, dict(options or {})

    def __len__(self) -> int:
        return len(self.y)

    def __repr__(self) -> str:
        head = f"{counted(len(self), 'row')}{f' of {self.source}' if self.source else ''}"
        return "\n".join([f"{head}: {self.target!r} from {listed(self.features)}", *self.notes])

    # The inputs

    @property
    def features(self) -> tuple[str, ...]:
        return self.encoding.features

    @property
    def kinds(self) -> tuple[str, ...]:
        """What each column of `X` is.

        "number", "date" (days since 1970), "indicator" (0 or 1: a category's level, a comparison, or a product of
        those) or "interaction" (a number times an indicator).
        """
        return self.encoding.kinds

    @property
    def intercept(self) -> bool:
        """False if the formula removes the intercept, as `y ~ x - 1` does."""
        return self.encoding.intercept

    def described(self) -> Inputs:
        """What a method may need to know of the columns of `X`."""
        found = recoding(self.encoding, self.X, self.y, self.raw)
        return Inputs(self.features, self.kinds, self.encoding.sources, self.intercept, found)

    def axis(self, column: int, values: Array) -> Array:
        """Values of a column of `X` as the user knows them: dates stay dates."""
        return as_datetimes(values) if self.kinds[column] == "date" else values

    @property
    def formula(self) -> str | None:
        return self.encoding.formula

    def inputs(self, rows: Array | slice = slice(None)) -> pd.DataFrame:
        """These rows of the input columns as the user knows them: numbers, dates and labels. `encode` undoes it."""
        raw = (self.X if self.raw is None else self.raw)[rows]
        columns = {column.name: column.shown(raw[:, d]) for d, column in enumerate(self.encoding.inputs)}
        return pd.DataFrame(columns, index=range(len(raw)))

    def encode(self, X_new: object, allow_unseen: bool = False) -> Array:
        """New inputs as the columns of `X`. A row with a missing value is NaN, as is a new category if it is allowed.

        Columns are matched by name, or by position where there are no names. An array of numbers as wide as `X` is
        taken as encoded already, unless it could as well be the table's own columns.
        """
        return self._encoded(X_new, allow_unseen)[0]

    def row_labels(self, X_new: object) -> pd.Index | None:
        """The labels of new rows, if they have any."""
        return None if self._is_one_row(X_new) else row_labels(X_new)

    def _encoded(self, X_new: object, allow_unseen: bool = False) -> tuple[Array, dict[str, Array]]:
        """X, and the values of the input columns if they were given."""
        if isinstance(X_new, Encoded):
            return X_new.values, {}
        encoding, given = self.encoding, unwrapped(X_new, "X")
        if not encoding.inputs:
            return np.empty((len(given), 0)), {}
        if isinstance(given, pd.Series):
            given = self._from_series(given)
        if isinstance(given, pd.DataFrame) and not self._matches_by_name(given):
            if set(given.columns) == set(range(given.shape[1])):  # pandas' own labels count the columns
                given = given.sort_index(axis=1)
            given = given.to_numpy() if len(set(given.dtypes)) == 1 else given.to_numpy(dtype=object)
        if isinstance(given, np.ndarray):
            if given.ndim == 1:
                one_row = len(encoding.inputs) > 1 and len(given) in (len(encoding.inputs), len(self.features))
                given = given[None] if one_row else given.reshape(-1, 1 if len(given) else len(encoding.inputs))
            if is_numeric(given) and self._is_encoded(given):
                X = np.asarray(given, dtype=float, order="C")
                missing, _ = find_gaps(X, self.features)
                return np.where(missing[:, None], np.nan, X) if missing.any() else X, {}
            if given.shape[1] != len(encoding.inputs):
                fitted = f"{len(encoding.inputs)} ({listed(encoding.names)})"
                raise ValueError(f"X has {counted(given.shape[1], 'column')}, but the model was fitted on {fitted}")
            given = pd.DataFrame(given, columns=list(encoding.names)).infer_objects()
        values = encoding.values(encoding.select(given), allow_unseen=allow_unseen)
        return encoding.design(values, given.index), values

    def _is_one_row(self, given: object) -> bool:
        """A series is one row if its labels are the inputs' names, and otherwise one column."""
        if not isinstance(given, pd.Series) or given.index.dtype.kind != "O" or not self.encoding.names:
            return False
        return set(self.encoding.names) <= set(given.index)

    def _from_series(self, series: pd.Series) -> pd.DataFrame | Array:
        if self._is_one_row(series):
            return series.to_frame().T.infer_objects()
        return series.to_frame() if series.name or series.dtype.kind not in "biuf" else series.to_numpy(float)

    def _matches_by_name(self, table: pd.DataFrame) -> bool:
        if self.encoding.named:
            return has_names(table) or tuple(map(str, table.columns)) == self.encoding.names
        return set(self.features) <= {loosely(str(name)) for name in table.columns}

    def _is_encoded(self, X: Array) -> bool:
        encoding = self.encoding
        if X.shape[1] != len(self.features):
            return False
        if encoding.direct or X.shape[1] != len(encoding.inputs) or np.array_equal(X, self.X):
            return True
        if any(not level.lstrip("-")[:1].isdigit() for column in encoding.inputs for level in column.levels):
            return True  # numbers cannot stand for these labels
        raise ValueError(
            f"an array could hold {listed(encoding.names)} or {listed(self.features)}; "
            "pass a data frame or a dictionary, so that the columns have names"
        )

    # The target

    @property
    def target(self) -> str:
        """What `y` is, such as "log(price)"."""
        return self.encoding.target

    @property
    def target_column(self) -> str:
        """The column that `y` is made from, such as "price"."""
        return self.encoding.output.name

    @property
    def transformed(self) -> bool:
        return not isinstance(self.encoding.transform, str)

    def encode_target(self, y_new: object) -> tuple[Array, Array]:
        """New values of the target column on the scale of `y`, and log |d y / d original| for each."""
        encoding = self.encoding
        if isinstance(y_new, Encoded):
            y = y_new.values
        else:
            cells = pd.Series(as_column(y_new))
            y = encoding.response(encoding.output.read(cells, encoding.dialect), cells.index)
        return y, invert(encoding.transform, y)[1]

    def encode_pair(self, X_new: object, y_new: object) -> tuple[Array, Array, Array]:
        """`encode` and `encode_target` together, with the rows matched as `Data(X, y)` matches them."""
        X = self.encode(X_new)
        return X, *self._target_for(X_new, y_new, len(X))

    def _target_for(self, X_new: object, y_new: object, size: int) -> tuple[Array, Array]:
        if isinstance(y_new, Encoded):
            return self.encode_target(Encoded(paired(y_new.values, size, None)))
        return self.encode_target(paired(y_new, size, self.row_labels(X_new)))

    def decode_target(self, y: Array) -> Array:
        """Values on the scale of `y` in the target column's own units. Order is kept, so quantiles stay quantiles."""
        return invert(self.encoding.transform, y)[0]

    @property
    def log_jacobian(self) -> Array:
        """Added to a log density of `y`, gives that of the target column in its own units."""
        return invert(self.encoding.transform, self.y)[1]

    # Other rows, under the same encoding

    def take(self, rows: Array) -> Self:
        part = copy.copy(self)
        part.X, part.y, part.rows = self.X[rows], self.y[rows], self.rows[rows]
        part.raw = None if self.raw is None else self.raw[rows]
        return part

    def labelled(self, names: Sequence[str]) -> Self:
        """Data from a bare array, with these names for its columns."""
        named, features = copy.copy(self), tuple(map(tidy, names))
        fields = {"inputs": tuple(map(Column, features)), "features": features, "recipes": features, "named": True}
        named.encoding = dataclasses.replace(self.encoding, **fields)  # type: ignore[arg-type]
        return named

    def extended(self, X_new: object, y_new: object) -> Self:
        """These rows and the whole ones among the new."""
        X, values = self._encoded(X_new)
        y, gaps = self._target_for(X_new, y_new, len(X))[0], Gaps()
        if not len(X):
            raise ValueError("the table is empty: X has no rows")
        inputs = values or {"the new inputs": X.sum(axis=1)}
        whole = np.flatnonzero(gaps.add(inputs | {self.target_column: y}, len(X)))
        both = copy.copy(self)
        both.X, both.y = np.vstack([self.X, X[whole]]), np.append(self.y, y[whole])
        both.rows, both.notes = np.append(self.rows, self.rows.max() + 1 + whole), (*self.notes, *gaps.notes())
        if self.raw is not None:
            raw = [values.get(name, np.full(len(X), np.nan))[whole] for name in self.encoding.names]
            both.raw = np.vstack([self.raw, np.column_stack(raw)])
        both.source, both.options = None, {}  # the file no longer holds all the rows
        return both

    @property
    def fingerprint(self) -> str:
        """Differs between data that would give different fits or scores."""
        transform = self.encoding.transform if self.transformed else ""
        digest = hashlib.sha256(repr((self.X.shape, transform, self.intercept)).encode())
        for array in (self.X, self.y):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]


def _target_name(y: object, taken: Sequence[str]) -> str:
    name = getattr(y, "name", None)
    name = tidy(name) if isinstance(name, str) and name.strip() else "y"
    while name in taken:
        name += "_"
    return name


def _positional(width: int) -> tuple[str, ...]:
    return tuple(f"x{d + 1}" for d in range(width))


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


def _from_frame(X: pd.DataFrame | pd.Series | Array, y: pd.Series | Array, categories: Sequence[str] | None) -> Learnt:
    table = pd.DataFrame(X).infer_objects()
    named = has_names(table)
    names = tuple(map(tidy, table.columns)) if named else _positional(table.shape[1])
    target = _target_name(y, names)
    given = tidy(getattr(y, "name", ""))
    if named and given in names and table.iloc[:, names.index(given)].equals(y):
        raise ValueError(f"the target {given!r:.60} cannot also be an input; drop it from X")
    table = table.set_axis(list(names), axis=1).assign(**{target: pd.Series(y).array})
    learnt = learn_table(table, Request.of(target, names, None, categories=categories), IN_MEMORY, chosen=[target])
    return learnt._replace(encoding=dataclasses.replace(learnt.encoding, named=named))
