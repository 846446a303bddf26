"""Leapfrog steps under a mass matrix with a block for each unit.

A unit's inputs are strongly correlated, and so are its weights. A diagonal mass would take steps as small as their
narrowest combination.
Numba does not notice a change in another file: after editing `gradient.py`, delete `__pycache__`.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ...core.arrays import Array
from ...core.simd import SINGLES as LANES
from ...core.simd import load, splat, store
from .gradient import Target, aligned, compiled, log_density

DIVERGENT = 1000.0  # the energy error at which a trajectory is abandoned, as in Stan
EVERY = 4  # steps between the gradients that are kept; neighbours say much the same


class Mass(NamedTuple):
    """Block b covers θ[edges[b] : edges[b + 1]]. The blocks are padded to one size."""

    edges: Array
    root: Array  # each block's Cholesky factor
    inverse: Array  # flat, with each row padded to whole vectors

    @classmethod
    def of(cls, edges: Array, blocks: Array, free: Array) -> Self:
        """Elements that are not `free` (block × element) do not move."""
        size = blocks.shape[1]
        both = free[:, :, None] & free[:, None, :]
        blocks = np.where(both, blocks, np.eye(size))
        inverse = np.zeros((len(blocks), size, LANES * -(-size // LANES)))
        inverse[..., :size] = np.linalg.inv(blocks) * both
        return cls(edges, np.linalg.cholesky(blocks), aligned(inverse.ravel()))

    def momentum(self, rng: np.random.Generator) -> Array:
        """A draw from N(0, M)."""
        padded = np.matvec(self.root, rng.normal(size=self.root.shape[:2]))
        return padded[np.arange(padded.shape[1]) < np.diff(self.edges)[:, None]]


@compiled
def _velocity(mass: Mass, momentum: Array, velocity: Array) -> None:
    """M⁻¹p. A block writes a little past its end, which the next one writes over."""
    edges, root, inverse = mass
    size = root.shape[1]
    stride = len(inverse) // (len(root) * size)
    for b in range(len(root)):
        first, count = edges[b], edges[b + 1] - edges[b]
        for i in range(0, count, LANES):
            total = splat(np.float32(0))
            for j in range(count):
                total = total + momentum[np.uintp(first + j)] * load(inverse, (b * size + j) * stride + i)
            store(velocity, first + i, total)


@compiled
def _kinetic(mass: Mass, momentum: Array, velocity: Array) -> float:
    """p'M⁻¹p/2"""
    _velocity(mass, momentum, velocity)
    energy = 0.0
    for i in range(len(momentum)):
        energy += momentum[i] * velocity[i] / 2
    return energy


@compiled
def leapfrog(
    target: Target, theta: Array, momentum: Array, mass: Mass, step: float, steps: int, gradients: Array
) -> tuple[float, float, float, float]:
    """Moves θ and the momentum along a trajectory, and fills `gradients` with some of those on the way.

    Returns the log density at each end, the energy at the start, and the error in energy.
    """
    gradient, velocity = np.empty(len(theta)), np.empty(len(theta) + LANES, np.float32)
    first = lp = log_density(target, theta, gradient)
    energy, error = _kinetic(mass, momentum, velocity) - first, 0.0
    for k in range(steps):
        kick = step if k else step / 2
        for i in range(len(theta)):
            momentum[i] += kick * gradient[i]
        _velocity(mass, momentum, velocity)
        for i in range(len(theta)):
            theta[i] += step * velocity[i]
        lp = log_density(target, theta, gradient)
        if k % EVERY == 0:
            for i in range(len(theta)):
                gradients[k // EVERY, i] = gradient[i]
        if not -lp - energy < DIVERGENT:  # the kinetic energy can only add to the error
            return first, lp, energy, math.inf
    for i in range(len(theta)):
        momentum[i] += step / 2 * gradient[i]
    error = _kinetic(mass, momentum, velocity) - lp - energy
    return first, lp, energy, error if abs(error) < DIVERGENT else math.inf
