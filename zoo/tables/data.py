"""Training data as arrays, with what is needed to encode new rows the same way."""

import copy
import hashlib
from typing import Any, Self

import numpy as np

from zoo.models import Array, as_arrays, as_inputs


class Data:
    """Inputs `X` (N×D floats) and target `y` (N), with the names `features` and `target`."""

    def __init__(self, X: Any, y: Any) -> None:
        self.X, self.y = as_arrays(X, y)
        self.features = tuple(map(str, getattr(X, "columns", [f"x{d + 1}" for d in range(self.X.shape[1])])))
        self.target = str(getattr(y, "name", "y"))
        self.rows = np.arange(len(self.y))  # each row's position in the table given
        self.source: str | None = None  # the file read
        self.notes: tuple[str, ...] = ()  # rows dropped, columns left out

    def __len__(self) -> int:
        return len(self.y)

    def encode(self, X_new: Any) -> Array:
        """New inputs as the columns of `X`. A row with a missing value is NaN."""
        return as_inputs(X_new[list(self.features)] if hasattr(X_new, "columns") else X_new)

    def encode_target(self, y_new: Any) -> tuple[Array, Array]:
        """New targets on the scale of `y`, and log |d y / d original| for each."""
        y = np.asarray(y_new, dtype=float).reshape(-1)
        return y, np.zeros(len(y))

    def decode_target(self, y: Array) -> Array:
        """Values on the scale of `y` in the target column's own units."""
        return y

    @property
    def log_jacobian(self) -> Array:
        """Added to a log density of `y`, gives that of the target column in its own units."""
        return np.zeros(len(self))

    def axis(self, column: int, values: Array) -> Array:
        """Values of a column of `X` as the user knows them: dates stay dates."""
        return values

    def take(self, rows: Array) -> Self:
        """These rows, under the same encoding."""
        part = copy.copy(self)
        part.X, part.y, part.rows = self.X[rows], self.y[rows], self.rows[rows]
        return part

    def extended(self, X_new: Any, y_new: Any) -> Self:
        """These rows and new ones, under the same encoding."""
        both = copy.copy(self)
        both.X, both.y = np.vstack([self.X, self.encode(X_new)]), np.append(self.y, self.encode_target(y_new)[0])
        both.rows = np.arange(len(both.y))
        return both

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.X.tobytes() + self.y.tobytes()).hexdigest()[:16]
