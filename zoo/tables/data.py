"""Training data as arrays, with what is needed to encode new rows the same way."""

import copy
import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from zoo.models import Array, Extras, Inputs, at_rows

from .columns import Column
from .containers import Encoded, as_column, for_each_row, paired, row_labels
from .dates import as_datetimes
from .encoding import Encoding
from .expressions import invert
from .extras import PLAIN
from .gaps import Gaps
from .in_memory import learn_objects
from .learning import Learnt
from .matching import is_one_row, matched
from .names import counted, listed, numbered, place, tidy
from .recoding import recoding


class Data:
    """Inputs `X` (N×D floats) and target `y` (N), with the names `features` and `target`.

    The values are copied. Rows with a missing value are dropped, and `notes` says so.

    Args:
        X: The inputs, as an array, a list, a dictionary, or a pandas or Polars frame.
        y: The target, or the name of its column in X. If X and y both have row labels, they are matched by them.
        formula: In place of y, such as "log(price) ~ carat + cut".
        categories: Columns to take as categories, whatever they look like.
        weights, se, trials: Each row's weight, known standard error and number of trials: a column's name, or values.

    >>> Data({"cut": ["good", "fair", "good"], "price": [5, 3, 6]}, "price").features
    ('cut[good]',)
    """

    X: Array
    y: Array
    rows: Array  # each row's position in the table given
    places: pd.Index  # and its line, label or number from 1 there
    raw: Array | None  # the values of the encoding's `columns`, where X is something else
    extras: Extras  # those of weights, se, trials and offset that the rows have
    encoding: Encoding
    notes: tuple[str, ...]  # rows dropped, columns left out
    source: str | None  # the file read
    options: dict[str, Any]  # the keywords that `read` was given
    table: pd.DataFrame | None = None  # the data frame given, for the columns that the model does not use

    def __init__(
        self,
        X: object,
        y: object = None,
        *,
        formula: str | None = None,
        categories: Sequence[str] | None = None,
        weights: object = None,
        se: object = None,
        trials: object = None,
    ) -> None:
        self._hold(learn_objects(X, y, formula, categories, {"weights": weights, "se": se, "trials": trials}))
        if isinstance(X, pd.DataFrame):
            self.table = X.copy(deep=False)  # pandas copies the values only if the caller changes them

    def __getstate__(self) -> dict[str, object]:
        """Without the `table`, which no worker process needs."""
        return {name: value for name, value in vars(self).items() if name != "table"}

    @classmethod
    def of(cls, learnt: Learnt, source: str | None = None, options: Mapping[str, Any] | None = None) -> Self:
        """Data that are already encoded."""
        data = cls.__new__(cls)
        data._hold(learnt, source, options)
        return data

    def _hold(self, learnt: Learnt, source: str | None = None, options: Mapping[str, Any] | None = None) -> None:
        self.encoding, self.X, self.y, self.rows, notes, self.raw, extras, places = learnt
        self.extras, self.places = extras or {}, pd.Index(self.rows + 1) if places is None else places
        self.notes, self.source, self.options = tuple(notes), source, dict(options or {})

    def __len__(self) -> int:
        return len(self.y)

    def __repr__(self) -> str:
        head = f"{counted(len(self), 'row')}{f' of {self.source}' if self.source else ''}"
        return "\n".join([f"{head}: {self.target!r} from {listed(self.features)}", *self.notes])

    def complaint(self, position: int, problem: str) -> ValueError:
        """The error about a row's target, with the row as the user knows it."""
        where = f"column {self.target_column!r:.60}, {place(self.places, position)}"
        problem = f"{self.target} = {problem}" if self.transformed else problem
        return ValueError(f"{self.source}: {where}: {problem}" if self.source else f"{where}: {problem}")

    # The inputs

    @property
    def features(self) -> tuple[str, ...]:
        return self.encoding.features

    @property
    def kinds(self) -> tuple[str, ...]:
        """What each column of `X` is.

        "number", "date" (days since 1970), "indicator" (0 or 1: a category's level, a comparison, or a product of
        those), "interaction" (a number times an indicator) or "group" (the position among a grouping's `levels`).
        """
        return self.encoding.kinds

    @property
    def intercept(self) -> bool:
        """False if the formula removes the intercept, as `y ~ x - 1` does."""
        return self.encoding.intercept

    @property
    def levels(self) -> dict[str, list[str]]:
        """The labels of each grouping's levels."""
        encoding = self.encoding
        columns = dict(zip(encoding.names, encoding.inputs, strict=True))
        return {each.name: own.labels(columns) for each, own in zip(encoding.groupings, encoding.levels, strict=True)}

    def described(self) -> Inputs:
        """What a method may need to know of the columns of `X`."""
        encoding, found = self.encoding, recoding(self.encoding, self.X, self.y, self.raw)
        structure = encoding.groupings, encoding.smooths, encoding.fixed
        return Inputs(self.features, self.kinds, encoding.sources, self.intercept, found, *structure)

    def axis(self, column: int, values: Array) -> Array:
        """Values of a column of `X` as the user knows them: dates stay dates."""
        return as_datetimes(values) if self.kinds[column] == "date" else values

    @property
    def formula(self) -> str | None:
        return self.encoding.formula

    @property
    def column_values(self) -> Array:
        """Rows × the encoding's `columns`, before any formula: numbers, days, and positions among a column's levels."""
        return self.X if self.raw is None else self.raw

    def inputs(self, rows: Array | slice = slice(None), extras: bool = True) -> pd.DataFrame:
        """These rows of the input columns as the user knows them: numbers, dates and labels. `encode` undoes it.

        With `extras`, the columns of the rows' weights, errors, trials and offsets follow.
        """
        raw, columns = self.column_values[rows], self.encoding.columns
        chosen = enumerate(columns if extras else self.encoding.inputs)
        return pd.DataFrame({column.name: column.shown(raw[:, d]) for d, column in chosen}, index=range(len(raw)))

    def encode(self, X_new: object, allow_unseen: bool = False) -> Array:
        """New inputs as the columns of `X`. A row with a missing value is NaN, as is a new category if it is allowed.

        Columns are matched by name, or by position where there are no names. An array of numbers as wide as `X` is
        taken as encoded already, unless it could as well be the table's own columns.
        """
        return self._design(matched(X_new, self.encoding, self.X), allow_unseen)[0]

    def encode_rows(self, X_new: object, allow_unseen: bool = False, scored: bool = False, **given: object) -> Encoded:
        """`encode`, with the rows' extras: from their columns, or `given` by name. Rows to be `scored` need trials."""
        if isinstance(X_new, Encoded) and X_new.extras:
            X, extras = X_new.values, X_new.extras
        else:
            rows = matched(X_new, self.encoding, self.X)
            X, table = self._design(rows, allow_unseen)[0], self._beside(X_new, rows, scored, given)
            extras = self.encoding.extras_of(self.encoding.values(table, self.encoding.beside), table.index)
        if "weights" in extras:  # a weight of 0 keeps a row out of a fit, and says nothing of its noise
            extras = extras | {"weights": np.where(extras["weights"] == 0, 1.0, extras["weights"])}
        return Encoded(X, extras)

    def row_labels(self, X_new: object) -> pd.Index | None:
        """The labels of new rows, if they have any."""
        return None if is_one_row(X_new, self.encoding) else row_labels(X_new)

    def _design(self, rows: pd.DataFrame | Array, allow_unseen: bool = False) -> tuple[Array, dict[str, Array]]:
        """X, and the values of the input columns if they were given."""
        if isinstance(rows, np.ndarray):
            return rows, {}
        values = self.encoding.values(rows, self.encoding.inputs, allow_unseen=allow_unseen)
        return self.encoding.design(values, rows.index), values

    def _beside(
        self, X_new: object, rows: pd.DataFrame | Array, scored: bool, given: Mapping[str, object]
    ) -> pd.DataFrame:
        """A table that holds the new rows' extras."""
        table = rows if isinstance(rows, pd.DataFrame) else numbered(pd.DataFrame(index=range(len(rows))))
        for name, column in given.items():
            if name not in PLAIN:
                raise TypeError(f"there is no keyword {name!r}; a row's extras are {', '.join(PLAIN)}")
            if column is None:
                continue
            if not isinstance(source := dict(self.encoding.extras).get(name), str) or source not in self.encoding.plain:
                raise ValueError(f"{name} cannot be given apart: the model was fitted without, or needs their column")
            each = for_each_row(column, len(table), self.row_labels(X_new), name)
            table = table.assign(**{source: pd.Series(each).array})
        if scored:
            self.encoding.require_trials(table)
        return table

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
            table = numbered(pd.Series(as_column(y_new)).to_frame(self.target_column))
            y = encoding.response(encoding.values(table, [encoding.output])[self.target_column], table.index)
        return y, invert(encoding.transform, y)[1]

    def encode_pair(self, X_new: object, y_new: object, **given: object) -> tuple[Encoded, Array, Array]:
        """`encode_rows` and `encode_target` together, with the rows matched as `Data(X, y)` matches them."""
        rows = self.encode_rows(X_new, False, True, **given)
        return rows, *self._target_for(X_new, y_new, len(rows.values))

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
        """The rows at these positions, from 0, with the same encoding."""
        part = copy.copy(self)
        part.X, part.y, part.rows = self.X[rows], self.y[rows], self.rows[rows]
        part.raw = None if self.raw is None else self.raw[rows]
        part.extras, part.places = at_rows(self.extras, rows), self.places[rows]
        return part

    def labelled(self, names: Sequence[str]) -> Self:
        """Data from a bare array, with these names for its columns."""
        named, features = copy.copy(self), tuple(map(tidy, names))
        fields = {"inputs": tuple(map(Column, features)), "features": features, "recipes": features, "named": True}
        named.encoding = dataclasses.replace(self.encoding, **fields)  # type: ignore[arg-type]
        return named

    def extended(self, X_new: object, y_new: object, allow_unseen: bool = False, **given: object) -> Self:
        """These rows and the whole ones among the new. A grouping's new levels follow its others.

        With `allow_unseen`, a row with a category that training did not see is dropped, and is no error.
        """
        encoding, gaps, rows = self.encoding, Gaps(), matched(X_new, self.encoding, self.X)
        (X, values), table = self._design(rows, allow_unseen), self._beside(X_new, rows, True, given)
        y = self._target_for(X_new, y_new, len(X))[0]
        if not len(X):
            raise ValueError("the table is empty: X has no rows")
        values = (values or {"the new inputs": X.sum(axis=1)}) | encoding.values(table, encoding.beside)
        whole = gaps.add(values | {self.target_column: y}, len(X))
        kept, dropped = encoding.usable(values, table.index, whole, y)
        values, new, both = at_rows(values, kept), np.flatnonzero(kept), copy.copy(self)
        both.notes, X = (*self.notes, *gaps.notes(), *dropped), X[new]
        if encoding.groupings:
            both.encoding = encoding.grown(table.iloc[new])
            X, inputs = both._design(table.iloc[new])
            values |= inputs
        both.X, both.y = np.vstack([self.X, X]), np.append(self.y, y[new])
        both.rows, both.places = np.append(self.rows, self.rows.max() + 1 + new), self.places.append(table.index[new])
        extras = encoding.extras_of(values, table.index[new])
        both.extras = {name: np.append(self.extras[name], x) for name, x in extras.items()}
        if self.raw is not None:
            own = dict(zip(encoding.names, X.T, strict=True)) if encoding.direct else {}
            raw = [(own | values).get(column.name, np.full(len(X), np.nan)) for column in encoding.columns]
            both.raw = np.vstack([self.raw, np.column_stack(raw)])
        both.source, both.options = None, {}  # the file no longer holds all the rows
        return both

    @property
    def fingerprint(self) -> str:
        """Differs between data that would give different fits or scores."""
        transform = self.encoding.transform if self.transformed else ""
        beyond = (*self.extras, *self.encoding.groupings, *self.encoding.smooths)
        digest = hashlib.sha256(repr((self.X.shape, transform, self.intercept, *beyond)).encode())
        for array in (self.X, self.y, *self.extras.values()):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]
