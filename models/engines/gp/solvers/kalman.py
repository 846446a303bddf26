"""The Kalman filter and the Bryson–Frazier smoother, which inverts nothing and so takes tied inputs in its stride.

A state is the d×(d + c) array [P − P∞ | m], with a mean for each of R's c columns. An adjoint [Λ | λ] has the same
shape, and gives the smoothed mean m + Pλ and covariance P − PΛP. `place` holds each coordinate's position within its
own Matérn term. Given as a tuple, its length is known when compiling and the small loops unroll; given as an array,
one compilation serves every kernel.
"""

import math

import numba
import numpy as np

from ....core.arrays import Array
from ....core.compiling import jit

type Place = tuple[int, ...] | Array

BLOCK = 16  # rows between checkpoints

_compiled = jit(nogil=True, error_model="numpy", fastmath={"contract"})
_inlined = numba.njit(inline="always")


@_inlined
def _transition(place: Place, rates: Array, gap: float, A: Array) -> None:
    """exp(−τ) times [[1, τ, τ²/2], [0, 1, τ], [0, 0, 1]] for each term, with τ = rate·gap."""
    tau = decay = 0.0
    for j in range(len(place)):
        if place[j] == 0:
            tau = min(rates[j] * gap, 200.0)
            decay = math.exp(-tau)
        A[j, j] = decay
        if j > 0 and place[j] > 0:
            A[j - 1, j] = decay * tau
        if j > 1 and place[j] > 1:
            A[j - 2, j] = decay * tau * tau / 2


@_inlined
def _advance(d: int, A: Array, Z: Array) -> None:
    """[D | m] becomes [ADA' | Am]. A is upper triangular, so this works in place."""
    for k in range(Z.shape[1]):
        for i in range(d):
            total = 0.0
            for j in range(i, d):
                total += A[i, j] * Z[j, k]
            Z[i, k] = total
    for k in range(d):
        for i in range(d):
            total = 0.0
            for j in range(i, d):
                total += A[i, j] * Z[k, j]
            Z[k, i] = total


@_inlined
def _observe(place: Place, link: Array, noise: float, Z: Array, row: Array) -> float:
    """Fill `row` with [Ph | h'm], given `link` = P∞h, and return the innovation's variance."""
    d, variance = len(place), 0.0
    for k in range(len(row)):
        total = link[k] if k < d else 0.0
        for i in range(d):
            if place[i] == 0:
                total += Z[i, k]
        row[k] = total
    for i in range(d):
        if place[i] == 0:
            variance += row[i]
    return max(variance, 0.0) + noise


@_compiled
def forward(
    place: Place, rates: Array, link: Array, noise: float, x: Array, R: Array, marks: Array, simulate: bool
) -> tuple[float, Array]:
    """log det C and R'C⁻¹R. Any `marks` receive the state before each block.

    To `simulate`, R holds standard normals, which become draws from N(0, C).
    """
    d, c = len(place), R.shape[1]
    A, Z, row = np.zeros((d, d)), np.zeros((d, d + c)), np.zeros(d + c)
    G, recent, log_det, product = np.zeros((c, c)), np.zeros((c, c)), 0.0, 1.0
    for n in range(len(x)):
        if len(marks) and n % BLOCK == 0:
            for i in range(d):
                for k in range(d + c):
                    marks[n // BLOCK, i, k] = Z[i, k]
        _transition(place, rates, x[n] - x[max(n - 1, 0)], A)
        _advance(d, A, Z)
        variance = _observe(place, link, noise, Z, row)
        precision = 1 / variance
        for k in range(c):
            if simulate:
                R[n, k] = row[d + k] + math.sqrt(variance) * R[n, k]
            row[d + k] -= R[n, k]
            for j in range(k + 1):
                recent[k, j] += row[d + k] * row[d + j] * precision
        for i in range(d):
            for k in range(d + c):
                Z[i, k] -= row[i] * row[k] * precision
        # Summing in runs saves a logarithm for each row, and keeps a million terms from piling up rounding error.
        product *= variance
        if not 1e-150 < product < 1e150 or n % 1024 == 0 or n == len(x) - 1:
            log_det, product = log_det + math.log(product), 1.0
            for k in range(c):
                for j in range(k + 1):
                    G[k, j] = G[j, k] = G[k, j] + recent[k, j]
                    recent[k, j] = 0.0
    return log_det, G


@_compiled
def smooth(
    place: Place,
    rates: Array,
    link: Array,
    noise: float,
    x: Array,
    R: Array,
    marks: Array,
    back_marks: Array,
    fresh: bool,
    wanted: Array,
) -> tuple[Array, Array, Array]:
    """At each `wanted` row, in ascending order: the state before it, its adjoint, and [diag C⁻¹ | C⁻¹R].

    A `fresh` pass visits every block and fills in `back_marks`, the adjoint after each. Later ones visit only the
    blocks that they need.
    """
    d, c, N = len(place), R.shape[1], len(x)
    states, adjoints = np.zeros((len(wanted), d, d + c)), np.zeros((len(wanted), d, d + c))
    solved, q = np.zeros((len(wanted), 1 + c)), len(wanted) - 1
    As, Zs = np.zeros((BLOCK, d, d)), np.zeros((BLOCK, d, d + c))
    rows, precisions = np.zeros((BLOCK, d + c)), np.zeros(BLOCK)
    A, Z, W, row = np.zeros((d, d)), np.zeros((d, d + c)), np.zeros((d, d + c)), np.zeros(d + c)
    for block in range(len(marks) - 1, -1, -1):
        first, size = block * BLOCK, min(BLOCK, N - block * BLOCK)
        if not fresh and (q < 0 or wanted[q] < first):
            continue
        for i in range(d):
            for k in range(d + c):
                if fresh:
                    back_marks[block, i, k] = W[i, k]
                Z[i, k], W[i, k] = marks[block, i, k], back_marks[block, i, k]
        for b in range(size):
            n = first + b
            _transition(place, rates, x[n] - x[max(n - 1, 0)], A)
            for i in range(d):
                for k in range(d + c):
                    Zs[b, i, k] = Z[i, k]
                for j in range(d):
                    As[b, i, j] = A[i, j]
            _advance(d, A, Z)
            precisions[b] = 1 / _observe(place, link, noise, Z, row)
            for k in range(d + c):
                rows[b, k] = row[k] - (R[n, k - d] if k >= d else 0.0)
                for i in range(d):
                    Z[i, k] -= row[i] * rows[b, k] * precisions[b]
        while q >= 0 and wanted[q] == N:  # beyond the last row there is only the filter's state
            for i in range(d):
                for k in range(d + c):
                    states[q, i, k] = Z[i, k]
            q -= 1
        for b in range(size - 1, -1, -1):
            # With the gain K = Ph/S, `row` becomes [ΛK | −C⁻¹R].
            diagonal = precisions[b]
            for k in range(d + c):
                total = rows[b, k] if k >= d else 0.0
                for i in range(d):
                    total += rows[b, i] * W[i, k]
                row[k] = total * precisions[b]
            for i in range(d):
                diagonal += rows[b, i] * precisions[b] * row[i]
            for i in range(d):
                for k in range(d + c):
                    if place[i] == 0:
                        W[i, k] -= row[k]
                    if k < d and place[k] == 0:
                        W[i, k] -= row[i] - (diagonal if place[i] == 0 else 0.0)
            while q >= 0 and wanted[q] == first + b:
                solved[q, 0] = diagonal
                for k in range(d + c):
                    for i in range(d):
                        states[q, i, k], adjoints[q, i, k] = Zs[b, i, k], W[i, k]
                    if k >= d:
                        solved[q, 1 + k - d] = -row[k]
                q -= 1
            for k in range(d + c):  # [Λ | λ] becomes [A'ΛA | A'λ]
                for i in range(d - 1, -1, -1):
                    total = 0.0
                    for j in range(i + 1):
                        total += As[b, j, i] * W[j, k]
                    W[i, k] = total
            for k in range(d):
                for i in range(d - 1, -1, -1):
                    total = 0.0
                    for j in range(i + 1):
                        total += As[b, j, i] * W[k, j]
                    W[k, i] = total
    return states, adjoints, solved


@_compiled
def between(
    place: Place, rates: Array, link: Array, read: Array, since: Array, until: Array, states: Array, adjoints: Array
) -> Array:
    """[variance explained | mean] of read'state, `since` after each state and `until` before each adjoint."""
    d, c = len(place), states.shape[2] - len(place)
    A, Z, w, found = np.zeros((d, d)), np.zeros((d, d + c)), np.zeros(d), np.zeros((len(since), 1 + c))
    for q in range(len(since)):
        for i in range(d):
            for k in range(d + c):
                Z[i, k] = states[q, i, k]
        _transition(place, rates, since[q], A)
        _advance(d, A, Z)
        _transition(place, rates, until[q], A)
        w[:] = 0.0
        for j in range(d):
            pulled = 0.0
            for k in range(d):
                pulled += Z[j, k] * read[k]
            found[q, 0] -= read[j] * pulled
            for i in range(j + 1):
                w[i] += A[i, j] * (link[j] + pulled)
        for i in range(d):
            for j in range(d):
                found[q, 0] += w[i] * adjoints[q, i, j] * w[j]
            for k in range(c):
                found[q, 1 + k] += read[i] * Z[i, d + k] + w[i] * adjoints[q, i, d + k]
    return found
