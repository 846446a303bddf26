"""The array types that every method shares, and how data are brought to a common scale."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

ROUNDING = 4 * float(np.finfo(float).eps)  # the relative error that a few steps of arithmetic leave
LOG_2PI = float(np.log(2 * np.pi))

type Array = NDArray[Any]
type Draws = dict[str, Array]
"""Values by variable name. The first axis counts draws, except in a `Sample`, where it counts chains."""


def as_inputs(X: ArrayLike) -> Array:
    """N×D floats; a flat array is one input."""
    X = np.asarray(X, dtype=float)
    return X.reshape(-1, 1) if X.ndim < 2 else X


def as_arrays(X: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
    """N×D inputs and N targets, as floats."""
    X, y = as_inputs(X), np.asarray(y, dtype=float).reshape(-1)
    if len(X) != len(y):
        raise ValueError(f"X has {len(X)} rows but y has {len(y)}")
    return without_rounding(X), y


def without_rounding(X: Array) -> Array:
    """X, with each input that varies by rounding alone made constant. Standardising would blow its noise up."""

    def is_flat(values: Array) -> Array:
        return np.ptp(values, axis=0) <= 2 * ROUNDING * np.abs(values[0])

    suspects = np.flatnonzero(is_flat(X[:100])) if len(X) else ()
    if noisy := [d for d in suspects if is_flat(X[:, d]) and np.ptp(X[:, d])]:
        X = X.copy()
        X[:, noisy] = np.median(X[:, noisy], axis=0)
    return X


def chunks(rows: int, width: int, cells: int = 1_000_000) -> Iterator[slice]:
    """Slices of `rows` such that each, times `width`, holds about `cells` numbers."""
    step = max(1, cells // max(width, 1))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def centre_and_scale(values: Array, constant: float = 1.0) -> tuple[Array, Array]:
    """Mean and sd down the first axis, exact at large offsets. What does not vary gets the scale `constant`."""
    origin = values[0]
    parts = list(chunks(len(values), origin.size, 50_000))
    shift = sum((values[rows] - origin).sum(axis=0) for rows in parts) / len(values)
    sd = np.sqrt(sum(np.square(values[rows] - origin - shift).sum(axis=0) for rows in parts) / len(values))
    return origin + shift, np.where(sd > 0, sd, constant)


def varying(X: Array) -> int:
    """How many inputs a default reckons with: those that vary, and at least one."""
    return max(int(np.count_nonzero((X != X[:1]).any(axis=0))), 1)


def feature_names(X: ArrayLike) -> list[str] | None:
    """The names of a data frame's columns; None for a bare array."""
    return [str(name) for name in X.columns] if hasattr(X, "columns") else None


def count(draws: Draws) -> int:
    """How many flat draws there are."""
    return len(next(iter(draws.values()), ()))


def groups(rows: Array) -> Iterator[tuple[Array, Array]]:
    """Each distinct row of a matrix, and a mask of the rows that equal it."""
    distinct, which = np.unique(rows, axis=0, return_inverse=True)
    return ((row, which == k) for k, row in enumerate(distinct))


def gaussian_draws(K: Array, size: int, rng: np.random.Generator) -> Array:
    """Draws from N(0, K). On a dense grid K is singular, which Cholesky's factorisation copes with if it pivots."""
    from scipy.linalg import lapack

    L, order, rank, _ = lapack.dpstrf(K, lower=1)
    return rng.standard_normal((size, rank)) @ np.tril(L[:, :rank])[np.argsort(order)].T


def spaced(size: int, most: int) -> Array:
    """At most `most` of `size` positions, evenly spaced, from the first to the last."""
    return np.linspace(0, size - 1, min(size, most)).round().astype(int)


def spread_rows(X: Array, most: int) -> Array:
    """At most `most` rows, in their own order, spread evenly along the first input."""
    return np.sort(np.argsort(X[:, :1].sum(axis=1), kind="stable")[spaced(len(X), most)])


def thin(draws: Draws, most: int) -> Draws:
    """At most `most` draws, evenly spaced, so that every chain has its share."""
    keep = spaced(count(draws), most)
    return {name: values[keep] for name, values in draws.items()}
