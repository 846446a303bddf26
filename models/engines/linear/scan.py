"""Cheap moves for a horseshoe with more terms than rows, one or two weights at a time.

Drawn in turn, a weight and its local scale hold each other in place, and so do terms that could stand in for one
another. Between the dear draws of all the weights, these moves switch terms on and off and trade them.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ...core.arrays import Array
from ...core.compiling import jit

NEIGHBOURS = 32  # a term is traded with those most like it
TRADED, TRADES = 24, 16  # how many of the largest weights are offered a trade and how often
PASSES = 4  # in a scan: for a little more time, four give the slowest weight two or three times the ESS of one
STRIDE = 3.0  # of a proposal in log λ: wide, to reach from the spike to the slab

compiled = jit(nogil=True, error_model="numpy")


class Columns(NamedTuple):
    """With u the weights, the likelihood is that of b − Au ~ N(0, σ²I)."""

    A: Array  # transposed, so that each column is contiguous
    b: Array
    squares: Array
    neighbours: Array
    signs: Array  # of each pair's correlation; 0 unless each is the other's neighbour, so that trades are reversible

    @classmethod
    def of(cls, A: Array, b: Array) -> Self:
        squares = np.square(A).sum(axis=0)
        unit = A / np.sqrt(squares).clip(1e-300)
        alike = unit.T @ unit
        # Ties are broken alike for both of a pair, or the copies of one column would all choose the same few.
        jitter = np.random.default_rng(0).uniform(0, 1e-6, alike.shape)
        nearness = np.abs(alike) + jitter + jitter.T - 2 * np.eye(len(alike))
        neighbours = np.argsort(-nearness, axis=1)[:, : max(min(NEIGHBOURS, len(alike) - 1), 1)]
        chosen = np.zeros(alike.shape, dtype=bool)
        np.put_along_axis(chosen, neighbours, True, axis=1)
        signs = np.take_along_axis(np.where(alike < 0, -1.0, 1.0) * chosen.T, neighbours, axis=1)
        return cls(np.ascontiguousarray(A.T), np.array(b), squares, np.ascontiguousarray(neighbours), signs)


@jit(nogil=True, fastmath=True)
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for n in range(len(a)):
        total += a[n] * b[n]
    return total


@compiled
def _move(residual: Array, column: Array, by: float) -> None:
    for n in range(len(residual)):
        residual[n] -= by * column[n]


@compiled
def switch(
    columns: Columns, residual: Array, u: Array, local: Array, tau: float, slab: float, sigma: float, noise: Array
) -> None:
    """For each term, a Metropolis step on λ with its own weight integrated out, then a draw of that weight."""
    for j in range(len(u)):
        precision = columns.squares[j] / sigma**2
        pull = _dot(columns.A[j], residual) / sigma**2 + precision * u[j]
        old, new = local[j], local[j] * math.exp(STRIDE * noise[0, j])
        prior_old, prior_new = (tau * old) ** -2 + slab**-2, (tau * new) ** -2 + slab**-2  # the weight's precision
        total_old, total_new = prior_old + precision, prior_new + precision
        odds = new / old * (1 + old * old) / (1 + new * new) * math.sqrt(prior_new * total_old / prior_old / total_new)
        if noise[2, j] < odds * math.exp(pull**2 * (1 / total_new - 1 / total_old) / 2):
            local[j], total_old = new, total_new
        drawn = pull / total_old + noise[1, j] / math.sqrt(total_old)
        _move(residual, columns.A[j], drawn - u[j])
        u[j] = drawn


@compiled
def trade(
    columns: Columns, residual: Array, u: Array, local: Array, largest: Array, sigma: float, noise: Array
) -> None:
    """Two terms swap weights and scales, which the prior does not notice. `largest` follows the weights about."""
    for i in range(len(largest)):
        for attempt in range(noise.shape[2]):
            j, place = largest[i], int(noise[0, i, attempt] * columns.neighbours.shape[1])
            k, sign = columns.neighbours[j, place], columns.signs[j, place]
            by_j, by_k, A = sign * u[k] - u[j], sign * u[j] - u[k], columns.A
            gain = by_j * _dot(A[j], residual) + by_k * _dot(A[k], residual) - by_j * by_k * _dot(A[j], A[k])
            gain -= (by_j**2 * columns.squares[j] + by_k**2 * columns.squares[k]) / 2
            if sign and j != k and noise[1, i, attempt] < math.exp(gain / sigma**2):
                _move(residual, A[j], by_j)
                _move(residual, A[k], by_k)
                u[j], u[k], local[j], local[k] = sign * u[k], sign * u[j], local[k], local[j]
                for other in range(len(largest)):
                    if largest[other] == k:
                        largest[other] = j
                largest[i] = k


def scan(
    columns: Columns, u: Array, local: Array, tau: float, slab: float, sigma: float, rng: np.random.Generator
) -> None:
    """Moves one chain's `u` and `local` in place."""
    residual = columns.b - u @ columns.A
    for _ in range(PASSES):
        noise = np.concatenate([rng.standard_normal((2, len(u))), rng.random((1, len(u)))])
        switch(columns, residual, u, local, tau, slab, sigma, noise)
        largest = np.argsort(-np.abs(u))[:TRADED]
        trade(columns, residual, u, local, largest, sigma, rng.random((2, len(largest), TRADES)))
