"""A skewed Student's t that stands in for a posterior: centre + root·bend(v), where v is a standard t.

`bend` stretches each coordinate by its own amount between each pair of knots. An sd that may be near zero is proposed
by its cube root, which is close to Gaussian, where its logarithm has a long tail to the left.
"""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from ...core.arrays import Array
from .newton import Peak

KNOTS = np.arange(-2.0, 3.0)


def t_log_density(v: Array, df: float, axis: int = -1) -> Array:
    """Of a standard multivariate t, up to a constant."""
    return -(df + v.shape[axis]) / 2 * np.log1p(np.square(v).sum(axis=axis) / df)


def t_step(v: Array, df: float, size: Array | float, rng: np.random.Generator, axis: int = -1) -> Array:
    """A move that is reversible under a standard t: Crank and Nicolson's, given the t's hidden scale.

    Size 1 all but forgets v, and a small size stays near it.
    """
    square = np.square(v).sum(axis=axis, keepdims=True)
    scale = np.sqrt((df + square) / rng.chisquare(df + v.shape[axis], square.shape))
    return np.sqrt(1 - np.square(size)) * v + size * scale * rng.standard_normal(v.shape)


@dataclass(frozen=True, eq=False)
class Proposal:
    centre: Array
    root: Array
    df: float
    anchor: Array  # where a cube root has slope 1
    rooted: Array  # whether each coordinate is the logarithm of a quantity that is proposed by its cube root
    bends: Array | None = None  # where each of the `KNOTS` goes, knots × coordinates

    @classmethod
    def around(cls, peak: Peak, rooted: Array) -> Self:
        """In many dimensions, heavy tails would put most draws too near the centre or too far from it."""
        return cls(peak.at, peak.root, 4.0 + 2 * len(peak.at), peak.at, rooted)

    @cached_property
    def _inverse_root(self) -> Array:
        return np.linalg.inv(self.root)

    def _segments(self, index: Array) -> tuple[Array, Array]:
        """The start and the slope of the straight piece of each coordinate that `index` names."""
        assert self.bends is not None
        start = self.bends[index, np.arange(len(self.centre))]
        return start, self.bends[index + 1, np.arange(len(self.centre))] - start

    def point(self, v: Array) -> tuple[Array, Array]:
        """The point that v stands for, and the log density there, up to a constant."""
        log_density = t_log_density(v, self.df)
        if self.bends is not None:
            index = (v[..., None] > KNOTS[1:-1]).sum(axis=-1)
            start, slope = self._segments(index)
            v, log_density = start + slope * (v - KNOTS[index]), log_density - np.log(slope).sum(axis=-1)
        points = self.centre + v @ self.root.T
        if not self.rooted.any():
            return points, log_density
        cube_root = np.where(self.rooted, 1 + (points - self.anchor) / 3, 1.0)
        log_root = np.log(np.maximum(cube_root, 1e-4))
        # Under zero there is no such point. An infinite density has it refused.
        log_density = np.where((cube_root > 1e-4).all(axis=-1), log_density + log_root.sum(axis=-1), np.inf)
        return np.where(self.rooted, self.anchor + 3 * log_root, points), log_density

    def _unbent(self, points: Array) -> tuple[Array, Array]:
        """bend(v) for these points, and the log Jacobian of their cube roots."""
        log_root = self.rooted * (points - self.anchor) / 3
        points = np.where(self.rooted, self.anchor + 3 * np.expm1(log_root), points)
        return (points - self.centre) @ self._inverse_root.T, log_root.sum(axis=-1)

    def standard(self, points: Array) -> tuple[Array, Array]:
        """The inverse of `point`, with the same log density."""
        v, jacobian = self._unbent(points)
        if self.bends is not None:
            index = (v[..., None] > self.bends[1:-1].T).sum(axis=-1)
            start, slope = self._segments(index)
            v, jacobian = KNOTS[index] + (v - start) / slope, jacobian - np.log(slope).sum(axis=-1)
        return v, t_log_density(v, self.df) + jacobian

    def draw(self, rng: np.random.Generator, size: int) -> tuple[Array, Array]:
        scale = np.sqrt(self.df / rng.chisquare(self.df, (size, 1)))
        return self.point(scale * rng.standard_normal((size, len(self.centre))))

    def refitted(self, points: Array, weights: Array, worth: float) -> Self:
        """Towards weighted points that are worth this many independent ones: the fewer they are, the less far."""
        d, weights = len(self.centre), weights / weights.sum()
        v = self._unbent(points)[0]
        mean = worth / (worth + 1 + d / 4) * (weights @ v)
        scatter = (v - mean).T * weights @ (v - mean)
        own, joint = worth / (worth + 5 + d), worth / (worth + 2 * d + d**2 / 2)
        scatter = joint * scatter + (own - joint) * np.diag(scatter.diagonal()) + (1 - own) * np.eye(d)
        values, vectors = np.linalg.eigh(scatter)
        change = vectors * np.sqrt(values) @ vectors.T
        whitened = np.linalg.solve(change, (v - mean).T).T
        found = np.quantile(whitened, special.ndtr(KNOTS), axis=0, weights=weights, method="inverted_cdf")
        bends = KNOTS[:, None] + min(worth / (worth + 20 * d), 0.95) * (found - KNOTS[:, None])
        # Past the last knot the draws say little, and a tail that is too light makes a chain stick.
        bends[0], bends[-1] = np.minimum(bends[0], bends[1] - 0.6), np.maximum(bends[-1], bends[-2] + 0.6)
        return dataclasses.replace(self, centre=self.centre + self.root @ mean, root=self.root @ change, bends=bends)
