"""The array types that every method shares, and how data are brought to a common scale."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]
type Draws = dict[str, Array]
"""Values by variable name. The first axis counts draws, except in a `Sample`, where it counts chains."""


def as_inputs(X: ArrayLike) -> Array:
    """N×D floats; a flat array is one input."""
    X = np.asarray(X, dtype=float)
    return X.reshape(-1, 1) if X.ndim < 2 else X


def as_arrays(X: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
    X, y = as_inputs(X), np.asarray(y, dtype=float).reshape(-1)
    if len(X) != len(y):
        raise ValueError(f"X has {len(X)} rows but y has {len(y)}")
    return X, y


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


def spaced(size: int, most: int) -> Array:
    """At most `most` of `size` positions, evenly spaced, from the first to the last."""
    return np.linspace(0, size - 1, min(size, most)).round().astype(int)


def thin(draws: Draws, most: int) -> Draws:
    """At most `most` draws, evenly spaced, so that every chain has its share."""
    keep = spaced(len(next(iter(draws.values()))), most)
    return {name: values[keep] for name, values in draws.items()}
