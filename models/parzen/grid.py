"""Quadrature over the bandwidth and σ, either of which may be fixed, for a likelihood that is cheap only on a grid."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..arrays import Array
from ..priors import Above, Prior
from ..quadrature import GridMarginal, Quadrature
from .likelihood import Surface


@dataclass(frozen=True, eq=False)
class Grid:
    """The posterior of u = log(x − floor), for each x of the two that has a prior."""

    priors: Sequence[Any]  # a prior or a number, for the bandwidth and for σ
    quadrature: Quadrature
    error: float = 0.0  # measured: how far the log density that is drawn from lies from the exact one

    @classmethod
    def over(cls, surface: Surface, priors: Sequence[Any], centre: Array) -> "Grid":
        free = [(prior, x) for prior, x in zip(priors, centre, strict=True) if isinstance(prior, Prior)]
        start = np.log([max(x - _floor(prior), x / 100) for prior, x in free])
        return cls(
            priors, Quadrature.over(partial(_log_posterior, surface, priors), start - 3, start + 3, tolerance=1e-6)
        )

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        u, weights = self.quadrature.rule()
        return weights @ u, np.sqrt(weights @ np.square(u - weights @ u))

    @property
    def centre(self) -> Array:
        return np.concatenate(_values(self.priors, self.moments[0][None]))

    @cached_property
    def smooth(self) -> Quadrature:
        """The same posterior, with a quintic spline through the grid for its log density between the nodes."""
        from scipy.interpolate import NdBSpline, make_interp_spline

        knots, coefficients = [], self.quadrature.values
        for d, axis in enumerate(self.quadrature.axes):
            spline = make_interp_spline(axis, coefficients, k=5, axis=d)
            knots.append(spline.t)
            coefficients = np.moveaxis(spline.c, 0, d)
        return dataclasses.replace(self.quadrature, log_density=NdBSpline(tuple(knots), coefficients, 5))

    def checked(self, exact: Surface) -> "Grid":
        return dataclasses.replace(self, error=float(np.ptp(self._shortfall(exact)[1])) / 2)

    def corrected(self, exact: Surface) -> "Grid":
        """Tilted to match the exact likelihood around the centre. What a tilt cannot match is the error."""
        u, shortfall = self._shortfall(exact)
        design = np.column_stack([u - self.moments[0], np.ones(len(u))])
        tilt = np.linalg.lstsq(design, shortfall)[0]
        values = self.quadrature.values + sum(map(np.multiply, tilt, np.ix_(*self.quadrature.axes)))
        error = float(np.abs(shortfall - design @ tilt).max())
        tilted = dataclasses.replace(self, quadrature=dataclasses.replace(self.quadrature, values=values))
        return Grid(self.priors, tilted.smooth, error)  # which lets go of the table

    def _shortfall(self, exact: Surface) -> tuple[Array, Array]:
        mean, sd = self.moments
        u = mean + 1.5 * sd * (np.indices([3] * len(mean)).reshape(len(mean), -1).T - 1)
        return u, _log_posterior(exact, self.priors, u) - self.smooth.log_density(u)

    def log_likelihood(self, values: Array) -> Array:
        """At K×D values of what is free, from the spline."""
        floors = [_floor(prior) for prior in self.priors if isinstance(prior, Prior)]
        u = np.log(np.maximum(values - floors, 1e-300))
        return self.smooth.log_density(u) - _log_prior(self.priors, u)

    def draw(self, rng: np.random.Generator, size: int) -> list[Array]:
        return _values(self.priors, self.smooth.draw(rng, size))

    def rule(self, lost: float, stride: int) -> tuple[Array, Array, Array]:
        u, weights = self.quadrature.rule(lost, stride)
        h, sigma = _values(self.priors, u)
        return h, sigma, weights[:, None]

    def marginals(self) -> list["Shifted"]:
        free = [prior for prior in self.priors if isinstance(prior, Prior)]
        return [Shifted(self.quadrature.marginal(d), _floor(prior)) for d, prior in enumerate(free)]


@dataclass(frozen=True, eq=False)
class Shifted:
    """The distribution of floor + excess."""

    excess: GridMarginal
    floor: float

    def mean(self) -> float:
        return self.floor + self.excess.mean()

    def std(self) -> float:
        return self.excess.std()

    def pdf(self, x: Array) -> Array:
        return self.excess.pdf(x - self.floor)

    def cdf(self, x: Array) -> Array:
        return self.excess.cdf(x - self.floor)

    def ppf(self, q: float) -> float:
        return self.floor + self.excess.ppf(q)


def _floor(prior: Prior) -> float:
    return prior.floor if isinstance(prior, Above) else 0.0


def _values(priors: Sequence[Any], u: Array) -> list[Array]:
    columns = iter(u.T)
    return [_floor(p) + np.exp(next(columns)) if isinstance(p, Prior) else np.full(len(u), float(p)) for p in priors]


def _log_posterior(surface: Surface, priors: Sequence[Any], u: Array) -> Array:
    (h, a), (sigma, b) = (np.unique(x, return_inverse=True) for x in _values(priors, u))
    return surface(h, sigma)[a, b] + _log_prior(priors, u)


def _log_prior(priors: Sequence[Any], u: Array) -> Array:
    free = [prior.prior if isinstance(prior, Above) else prior for prior in priors if isinstance(prior, Prior)]
    return np.sum([prior.logpdf(np.exp(v)) + v for prior, v in zip(free, u.T, strict=True)], axis=0)
