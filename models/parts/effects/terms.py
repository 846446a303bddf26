"""Fixed terms: their scales and correlations, from which the width of each one's default prior follows."""

import numpy as np

from ...core.arrays import Array, centre_and_scale, chunks

ALIASED = 1e-11  # an eigenvalue of the terms' correlation matrix that counts as 0


def column_scales(X: Array, about_mean: bool) -> tuple[Array, Array]:
    """The centre and scale of each column. One that does not vary has its size as its scale."""
    mean, sd = centre_and_scale(X, constant=0) if X.shape[1] else np.empty((2, 0))
    centre, size = (mean, np.where(sd > 0, sd, np.abs(mean))) if about_mean else (0 * mean, np.hypot(mean, sd))
    return centre, np.where(size > 0, size, 1.0)


def correlations(X: Array, centre: Array, scale: Array) -> Array:
    """Z'Z/N for Z = (X − centre)/scale, summed a block of rows at a time."""
    blocks = (X[rows] - centre for rows in chunks(len(X), X.shape[1], 50_000))
    return sum((Z.T @ Z for Z in blocks), np.zeros(2 * X.shape[1:])) / len(X) / scale / scale[:, None]


def own_spreads(X: Array, about_mean: bool, least_for_indicators: float) -> tuple[Array, Array]:
    """The centre of each column, and the sd of the part of it that the other columns do not explain.

    A prior scaled to that leaves nearly collinear terms, such as year and year², the large weights that they need.
    """
    centre, scale = column_scales(X, about_mean)
    values, vectors = np.linalg.eigh(correlations(X, centre, scale))
    inflation = (vectors**2 / np.where(values > ALIASED, values, np.inf)).sum(axis=1).clip(1)
    for d in np.flatnonzero(scale < least_for_indicators):
        if ((X[:, d] == 0) | (X[:, d] == 1)).all():
            scale[d] = least_for_indicators
    return centre, scale / np.sqrt(inflation)
