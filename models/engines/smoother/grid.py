"""Quadrature over the bandwidth and σ, either of which may be fixed, for a likelihood that is cheap only on a grid."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ...core.arrays import Array
from ...parts.hyperparameters import Hyperparameters
from ...referees.quadrature import Quadrature
from .likelihood import Surface


@dataclass(frozen=True, eq=False)
class Grid:
    """The posterior of those of the bandwidth and σ that have priors."""

    hypers: Hyperparameters
    quadrature: Quadrature
    error: float = 0.0  # measured: how far the log density that is drawn from lies from the exact one

    @classmethod
    def over(cls, surface: Surface, hypers: Hyperparameters, centre: Array) -> "Grid":
        """`centre` is a likely bandwidth and σ."""
        free = centre[[name in hypers.priors for name in hypers.settings]]
        start = np.log(np.maximum(free - hypers.lowest, free / 100))
        return cls(hypers, Quadrature.over(partial(_log_posterior, surface, hypers), start - 3, start + 3, 1e-6))

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        u, weights = self.quadrature.rule()
        return weights @ u, np.sqrt(weights @ np.square(u - weights @ u))

    @property
    def centre(self) -> Array:
        return np.concatenate(list(self.hypers.at(self.moments[0][None]).values()))

    def mass_beyond(self, factor: float) -> float:
        """The probability that the bandwidth or σ is further than this factor from the centre."""
        h, sigma, weights = self.rule(1e-9, stride=1)
        far = np.abs(np.log(np.column_stack([h, sigma]) / self.centre)).max(axis=1) > np.log(factor)
        return float(weights[far].sum())

    def checked(self, exact: Surface) -> "Grid":
        return dataclasses.replace(self, error=float(np.ptp(self._shortfall(exact)[1])) / 2)

    def corrected(self, exact: Surface) -> "Grid":
        """Tilted to match the exact likelihood around the centre. What a tilt cannot match is the error."""
        u, shortfall = self._shortfall(exact)
        design = np.column_stack([u - self.moments[0], np.ones(len(u))])
        tilt = np.linalg.lstsq(design, shortfall)[0]
        values = self.quadrature.values + sum(map(np.multiply, tilt, np.ix_(*self.quadrature.axes)))
        error = float(np.abs(shortfall - design @ tilt).max())
        tilted = dataclasses.replace(self.quadrature, values=values)
        return Grid(self.hypers, tilted.interpolated, error)  # which lets go of the table

    def _shortfall(self, exact: Surface) -> tuple[Array, Array]:
        mean, sd = self.moments
        u = mean + 1.5 * sd * (np.indices([3] * len(mean)).reshape(len(mean), -1).T - 1)
        return u, _log_posterior(exact, self.hypers, u) - self.quadrature.interpolated.log_density(u)

    def log_likelihood(self, U: Array) -> Array:
        """From the spline."""
        return self.quadrature.interpolated.log_density(U) - self.hypers.log_prior(U)

    def rule(self, lost: float, stride: int) -> tuple[Array, Array, Array]:
        """The bandwidth, σ and weight of each node."""
        U, weights = self.quadrature.rule(lost, stride)
        h, sigma = self.hypers.at(U).values()
        return h, sigma, weights[:, None]


def _log_posterior(surface: Surface, hypers: Hyperparameters, U: Array) -> Array:
    (h, a), (sigma, b) = (np.unique(x, return_inverse=True) for x in hypers.at(U).values())
    return surface(h, sigma)[a, b] + hypers.log_prior(U)
