"""Quadrature over a posterior with one peak and up to three unknowns, which may be correlated or have long tails."""

import numpy as np

from ..core.arrays import Array
from .quadrature import LogDensity, Quadrature

REACH = 5.0  # of the first grid, in the peak's sds before they are stretched


class AroundPeak:
    """The grid lies along the axes of the peak, through a sinh that draws long tails in. `units` are rough widths."""

    def __init__(self, log_density: LogDensity, start: Array, units: Array) -> None:
        from scipy.optimize import minimize

        def loss(z: Array) -> float:
            with np.errstate(all="ignore"):
                return float(np.nan_to_num(-log_density((start + units * z)[None])[0], nan=1e300))

        def bend(a: Array, b: Array) -> float:
            return loss(best + a + b) - loss(best + a - b) - loss(best - a + b) + loss(best - a - b)

        size, step = len(start), 1e-3
        simplex = {"initial_simplex": np.tri(size + 1, size, -1)}
        best, steps = minimize(loss, np.zeros(size), method="Nelder-Mead", options=simplex).x, step * np.eye(size)
        values, vectors = np.linalg.eigh(np.array([[bend(a, b) for a in steps] for b in steps]) / (2 * step) ** 2)
        self.centre, self.axes = start + units * best, units[:, None] * vectors / np.sqrt(np.abs(values).clip(0.05))

        def stretched(z: Array) -> Array:
            return log_density(self._points(z)) + np.log(np.cosh(z / 3)).sum(axis=1)

        self.grid = Quadrature.over(stretched, np.full(size, -REACH), np.full(size, REACH), 1e-4).interpolated

    def _points(self, z: Array) -> Array:
        return self.centre + 3 * np.sinh(z / 3) @ self.axes.T

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        return self._points(self.grid.draw(rng, size))
