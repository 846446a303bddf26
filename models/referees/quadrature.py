"""Integrals over one to three hyperparameters, and exact independent draws of them.

The trapezoid rule converges geometrically on a smooth density that vanishes at the ends. So the grid is widened
until its faces are negligible, then refined until dropping every other node changes nothing.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ..core.arrays import Array, chunks
from ..core.protocols import Marginal
from ..parts.hyperparameters import Hyperparameters

type LogDensity = Callable[[Array], Array]
"""Maps K×D points in unbounded coordinates (logarithms, as a rule) to K unnormalised log densities."""

MAX_NODES = 2_000_000


@dataclass(frozen=True, eq=False)
class Quadrature:
    """A density on a regular grid that holds all its mass."""

    log_density: LogDensity
    axes: list[Array]
    values: Array  # the log density at each node, an array axis for each coordinate
    error: float  # measured: the most that the log integral, or a mean or variance in sds, moves on half the grid

    @classmethod
    def over(cls, log_density: LogDensity, low: Array, high: Array, tolerance: float = 1e-9) -> "Quadrature":
        """Integrate to about `tolerance`. The first box, `low` to `high`, should hold every mode; it may be wide."""
        depth = 10 - np.log(tolerance)  # mass is negligible this far below the top
        low, high = np.array(low, dtype=float, ndmin=1), np.array(high, dtype=float, ndmin=1)
        counts = np.full(len(low), (65, 33, 13)[len(low) - 1])
        for _ in range(100):
            axes = [np.linspace(*ends) for ends in zip(low, high, counts, strict=True)]
            values = _evaluate(log_density, _nodes(axes)).reshape(counts)
            if not np.isfinite(values.max()):
                break
            held = np.argwhere(values > values.max() - depth)
            first, last, width = held.min(axis=0), held.max(axis=0), high - low
            step = width / (counts - 1)
            if (first == 0).any() or (last == counts - 1).any():
                low, high = low - (first == 0) * width / 3, high + (last == counts - 1) * width / 3
                if width.max() > 1000:
                    break
                continue
            loose = last - first + 2 < 0.6 * (counts - 1)
            if loose.any():
                low, high = low + loose * (first - 1) * step, high - loose * (counts - 2 - last) * step
                continue
            errors = np.array([_halving_error(axes, values, d) for d in range(len(axes))])
            # Halving the step at least squares the error, and the grid in hand is the finer of the two.
            coarse = errors > np.sqrt(tolerance) / 3
            finer = np.where(coarse, 2 * (3 * counts // 4) + 1, counts)
            if not coarse.any() or finer.prod() > MAX_NODES:
                return cls(log_density, axes, values, float(errors.max()))
            counts = finer
        raise ValueError("the posterior is improper: the data and priors leave a hyperparameter unbounded")

    @cached_property
    def steps(self) -> Array:
        return np.array([axis[1] - axis[0] for axis in self.axes])

    @cached_property
    def log_integral(self) -> float:
        return float(special.logsumexp(self.values) + np.log(self.steps).sum())

    def rule(self, lost: float = 1e-12, stride: int = 1) -> tuple[Array, Array]:
        """Nodes (K×D) and their weights, without the lightest, which together weigh under `lost`."""
        weights = special.softmax(self.values[(slice(None, None, stride),) * len(self.axes)]).ravel()
        order = np.argsort(weights)
        keep = np.sort(order[np.cumsum(weights[order]) >= lost])
        return _nodes([axis[::stride] for axis in self.axes])[keep], weights[keep] / weights[keep].sum()

    def gauss(self, orders: tuple[int, ...]) -> tuple[Array, Array]:
        """A far smaller rule: Gauss's for the first coordinate's marginal, then for each next one given those."""
        nodes, weights = np.empty((1, 0)), np.ones(1)
        for d, order in enumerate(orders):
            rest, rules = _nodes(self.axes[d:]), []
            for node, weight in zip(nodes, weights, strict=True):
                values = _evaluate(self.log_density, np.column_stack([np.tile(node, (len(rest), 1)), rest]))
                x, w = _gauss(self.axes[d], special.softmax(values).reshape(len(self.axes[d]), -1).sum(axis=1), order)
                rules.append((np.column_stack([np.tile(node, (order, 1)), x]), weight * w))
            nodes, weights = (np.concatenate(part) for part in zip(*rules, strict=True))
        return nodes, weights

    def marginal(self, d: int, lowest: float = 0.0, power: float = 1.0) -> "GridMarginal":
        """The distribution of (lowest + exp u)^power, where u is coordinate `d`."""
        others = tuple(k for k in range(len(self.axes)) if k != d)
        return GridMarginal(self.axes[d], special.softmax(self.values).sum(axis=others), lowest, power)

    def marginals(self, hypers: Hyperparameters) -> dict[str, Marginal]:
        """Those of the free hyperparameters, where they are the grid's coordinates."""
        return {name: self.marginal(d, prior.lowest) for d, (name, prior) in enumerate(hypers.priors.items())}

    @cached_property
    def interpolated(self) -> "Quadrature":
        """With a quintic spline through the nodes for its log density, so that draws cost no more evaluations."""
        from scipy.interpolate import NdBSpline, make_interp_spline

        knots, coefficients = [], self.values.clip(self.values.max() - 200)
        for d, axis in enumerate(self.axes):
            spline = make_interp_spline(axis, coefficients, k=5, axis=d)
            knots.append(spline.t)
            coefficients = np.moveaxis(spline.c, 0, d)
        return dataclasses.replace(self, log_density=NdBSpline(tuple(knots), coefficients, 5))

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        """Exact independent draws, by rejection under a step function that lies above the density."""
        corners = np.lib.stride_tricks.sliding_window_view(self.values, (2,) * len(self.axes))
        ceiling = corners.max(axis=tuple(range(-len(self.axes), 0))) + 0.1
        while True:
            chances, kept, count = special.softmax(ceiling).ravel(), [], 0
            rate = np.exp(special.logsumexp(self.values) - special.logsumexp(ceiling))
            while count < size:
                cells = rng.choice(chances.size, int(1.05 * (size - count) / rate) + 10, p=chances)
                offsets = np.column_stack(np.unravel_index(cells, ceiling.shape))
                points = [axis[0] for axis in self.axes] + (offsets + rng.random(offsets.shape)) * self.steps
                excess = _evaluate(self.log_density, points) - ceiling.ravel()[cells]
                if excess.max() > 0:  # the density peaks inside a cell: raise the ceiling and start again
                    ceiling = ceiling + excess.max() + 0.1
                    break
                kept.append(points[rng.random(len(points)) < np.exp(excess)])
                count += len(kept[-1])
            else:
                return np.concatenate(kept)[:size]


@dataclass(frozen=True, eq=False)
class GridMarginal:
    """x = (lowest + exp u)^power, given u's mass at evenly spaced nodes.

    Sinc interpolation between the nodes keeps the rule's accuracy.
    """

    u: Array
    mass: Array
    lowest: float = 0.0
    power: float = 1.0

    def mean(self) -> float:
        return float(self.mass @ self._value(self.u))

    def std(self) -> float:
        return float(self.mean() * np.sqrt(self.mass @ np.square(self._value(self.u) / self.mean() - 1)))

    def pdf(self, x: Array) -> Array:
        u = self._coordinate(x)
        inside, u = (self.u[0] < u) & (u < self.u[-1]), u.clip(self.u[0], self.u[-1])
        density = np.sinc(self._offsets(u)) @ self.mass / (self.u[1] - self.u[0])
        slope = abs(self.power) * self._value(u) / (1 + self.lowest * np.exp(-u))
        return np.where(inside, density.clip(0), 0) / slope

    def cdf(self, x: Array) -> Array:
        return self._below(self._coordinate(x))

    def ppf(self, q: float) -> Array:
        from scipy.optimize import brentq

        return self._value(brentq(lambda u: self._below(np.array(u)) - q, self.u[0], self.u[-1], xtol=1e-13))

    def _value(self, u: Array) -> Array:
        return (self.lowest + np.exp(u)) ** self.power

    def _coordinate(self, x: Array) -> Array:
        with np.errstate(over="ignore", divide="ignore"):
            return np.log(np.clip(np.maximum(x, 0.0) ** (1 / self.power) - self.lowest, 1e-300, 1e300))

    def _below(self, u: Array) -> Array:
        """The chance that x is under its value at u."""
        sine_integral = special.sici(np.pi * self._offsets(u))[0]
        return (0.5 + np.sign(self.power) * sine_integral @ self.mass / np.pi).clip(0, 1)

    def _offsets(self, u: Array) -> Array:
        return (u[..., None] - self.u) / (self.u[1] - self.u[0])


def maximise(score: LogDensity, low: Array, high: Array, tolerance: float = 1e-7) -> Array:
    """The best point in a box: the best of a coarse grid, then of ever smaller grids that follow it."""
    low, high = np.array(low, dtype=float, ndmin=1), np.array(high, dtype=float, ndmin=1)
    points = _nodes([np.linspace(a, b, 33) for a, b in zip(low, high, strict=True)])
    best, step = points[_evaluate(score, points).argmax()], (high - low) / 96
    pattern = _nodes([np.array([0, -1, 1, -2, 2, -3, 3])] * len(low))  # the centre comes first, and so wins ties
    for _ in range(500):
        points = np.clip(best + step * pattern, low, high)
        winner = _evaluate(score, points).argmax()
        best = points[winner]
        if np.abs(pattern[winner]).max() < 3:
            if step.max() < tolerance:
                break
            step = step / 3
    return best


def choose(values: Array, log_weights: Array, rng: np.random.Generator) -> Array:
    """One value along the first axis, with chance proportional to its weight."""
    log_weights = np.fmax(log_weights, -np.inf)
    total = np.exp(log_weights - log_weights.max(axis=0)).cumsum(axis=0)
    index = (total < total[-1] * rng.random(total.shape[1:])).sum(axis=0)
    return np.take_along_axis(values, index[None], axis=0)[0]


def _gauss(x: Array, mass: Array, order: int) -> tuple[Array, Array]:
    """Golub and Welsch's rule, from the polynomials that are orthonormal under `mass`."""
    centred = x - mass @ x
    powers = np.polynomial.hermite_e.hermevander(centred / max(np.sqrt(mass @ centred**2), 1e-12), order - 1)
    orthonormal = np.linalg.qr(np.sqrt(mass)[:, None] * powers)[0]
    nodes, vectors = np.linalg.eigh(orthonormal.T * centred @ orthonormal)
    return nodes + mass @ x, vectors[0] ** 2


def _nodes(axes: list[Array]) -> Array:
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def _evaluate(log_density: LogDensity, points: Array) -> Array:
    with np.errstate(all="ignore"):
        values = np.concatenate([log_density(points[part]) for part in chunks(len(points), 1, 2048)])
    return np.where(np.isnan(values), -np.inf, values)


def _halving_error(axes: list[Array], values: Array, d: int) -> float:
    mass = special.softmax(values).sum(axis=tuple(k for k in range(len(axes)) if k != d))
    centred = axes[d] - mass @ axes[d]
    z = centred / max(np.sqrt(mass @ centred**2), axes[d][1] - axes[d][0])
    signed = mass * (-1) ** np.arange(len(mass))
    return float(max(abs(signed.sum()), abs(signed @ z) / 3, abs(signed @ z**2) / 9))
