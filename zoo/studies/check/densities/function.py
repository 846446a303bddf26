"""A user's log density, called on many points at once whichever way it was written."""

import dataclasses
import inspect
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from zoo.models import Array, chunks

from ..quantities import Quantity

BATCH = 1021  # a prime, which is unlikely to be the length of any data that the function broadcasts against

type Layout = Literal["single", "rows", "columns"]
"""A point at a time; or many, along the first axis of each argument, or along its last."""


@dataclass(frozen=True, eq=False)
class LogDensity:
    """Maps points × elements to log densities. Wherever the function raises or is not finite, that is −∞."""

    function: Callable[..., object]
    quantities: Sequence[Quantity]  # one for each argument
    whole: Array  # whether each element is a whole number
    layout: Layout = "single"

    @classmethod
    def of(cls, function: Callable[..., object], quantities: Sequence[Quantity], whole: Array) -> Self:
        """Arguments follow the key's order, unless they have the key's very names."""
        names = [each.name for each in quantities]
        with suppress(ValueError, TypeError):  # some compiled functions have no signature
            own = list(inspect.signature(function).parameters)
            if own != names and sorted(own) == sorted(names):
                return cls(lambda *values: function(**dict(zip(names, values, strict=True))), quantities, whole)
        return cls(function, quantities, whole)

    @property
    def name(self) -> str:
        names = ", ".join(each.name for each in self.quantities)
        return names if len(self.quantities) == 1 else f"({names})"

    @property
    def vectorised(self) -> bool:
        return self.layout != "single"

    def __call__(self, x: Array) -> Array:
        if self.whole.all():
            x, places = np.unique(x, axis=0, return_inverse=True)
            return self._values(x)[places.ravel()]
        return self._values(x)

    def fastest(self, x: Array) -> Self:
        """With a layout that takes many points at once, if it gives at `x` just what single points do."""
        values = self(x)
        for layout in "rows", "columns":
            other = dataclasses.replace(self, layout=layout)
            if np.isfinite(values).any():
                # The extremes are the likeliest to differ, as when whole numbers overflow.
                inside = np.flatnonzero(np.isfinite(values))
                inside = inside[np.argsort(values[inside])][np.linspace(0, len(inside) - 1, 61).astype(int)]
                many = other._attempt(x[inside])
                if many is not None and np.allclose(many, values[inside], rtol=1e-9, atol=1e-9):
                    return other
            elif (many := other._attempt(x[:BATCH])) is not None and np.isfinite(other(x)).any():
                return other  # it takes nothing but arrays
        return self

    def complaint(self, x: Array) -> str:
        """Why it has no finite value at any of these points."""
        errors = []
        for point in x[:20]:
            try:
                with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                    self._single(point)
                return "it is not finite at any point tried. If it is the log of a density that underflows, use logpdf"
            except Exception as error:
                errors.append(f"{type(error).__name__}: {error}")
        return f"it raises {errors[0]}"

    def out_of_table(self, point: Array) -> bool:
        """Whether the function raises an IndexError at this point."""
        try:
            self._single(point)
        except Exception as error:
            return isinstance(error, IndexError)
        return False

    def _values(self, x: Array) -> Array:
        values = np.full(len(x), -np.inf)
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            for rows in chunks(len(x), 1, BATCH):
                many = self._attempt(x[rows]) if self.vectorised else None
                values[rows] = [self._guarded(point) for point in x[rows]] if many is None else many
        return np.where(np.isfinite(values), values, -np.inf)

    def _attempt(self, x: Array) -> Array | None:
        """All at once, or None if that fails."""
        # A batch as short as the function's own vectors could be mistaken for one of them.
        padded = np.resize(x, (next(n for n in (61, 251, BATCH) if n >= len(x)), x.shape[1]))
        arguments = self._arguments(padded)
        if self.layout == "columns":
            arguments = [np.moveaxis(each, 0, -1) for each in arguments]
        with suppress(Exception), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            values = np.asarray(self.function(*arguments))
            if values.size == len(padded) and values.dtype.kind in "iuf":
                return values.ravel()[: len(x)].astype(float)
        return None

    def _guarded(self, point: Array) -> float:
        try:
            return self._single(point)
        except Exception:  # outside its support a function may raise anything
            return -np.inf

    def _single(self, point: Array) -> float:
        # Python's whole numbers never overflow, and NumPy's floats give NaN where Python's turn complex.
        arguments = [x if x.ndim else x[()] if x.dtype.kind == "f" else int(x) for x in self._arguments(point)]
        value = np.asarray(self.function(*arguments))
        if value.size != 1:
            raise ValueError(f"it must return one number for each point, not {value.size}; sum its terms")
        return float(value.item())

    def _arguments(self, x: Array) -> list[Array]:
        arguments, start = [], 0
        for each in self.quantities:
            values = x[..., start : start + each.size].reshape(x.shape[:-1] + each.shape)
            arguments.append(values.astype(int if self.whole[start] else float))
            start += each.size
        return arguments
