"""Pairs of inputs at which a kernel is wanted. What does not depend on its hyperparameters is computed once."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ...core.arrays import Array
from ...core.inputs import Recoding


@dataclass(frozen=True, eq=False)
class Pairs:
    """The pairs (X[i], Z[j]), where `i` and `j` broadcast together. A kernel gives a flat array, a value a pair."""

    X: Array
    Z: Array
    i: Array
    j: Array
    _kept: dict[Hashable, "Pairs"] = field(default_factory=dict, init=False)

    @classmethod
    def grid(cls, X: Array, Z: Array) -> "Pairs":
        return cls(X, Z, np.arange(len(X))[:, None], np.arange(len(Z)))

    @classmethod
    def diagonal(cls, X: Array) -> "Pairs":
        return cls(X, X, np.arange(len(X)), np.arange(len(X)))

    def mapped(self, function: Callable[[Array], Array], key: Hashable = None) -> "Pairs":
        """The same pairs in other coordinates. With a `key` they are kept for the next call."""
        if key in self._kept:
            return self._kept[key]
        X = function(self.X)
        found = replace(self, X=X, Z=X if self.Z is self.X else function(self.Z))
        return found if key is None else self._kept.setdefault(key, found)

    def recoded(self, recoding: Recoding) -> "Pairs":
        return self.mapped(recoding, recoding) if recoding else self

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.i.shape, self.j.shape)

    @cached_property
    def squares(self) -> Array:
        """(x − z)², a row for each input. Subtracting first keeps it exact at any offset."""
        squares = np.empty((self.X.shape[1], *self.shape))
        for x, z, row in zip(self.X.T, self.Z.T, squares, strict=True):
            np.square(np.subtract(x.take(self.i), z.take(self.j), out=row), out=row)
        return squares.reshape(len(squares), -1)

    def distances(self, scales: Array) -> Array:
        """Σ scale·(x − z)² over the inputs, for each pair."""
        return scales @ self.squares if len(scales) > 1 else scales[0] * self.squares[0]

    def moments(self, weight: Array) -> Array:
        """Σ weight·(x − z)² over the pairs, for each input."""
        return self.squares @ weight
