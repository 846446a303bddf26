"""Many small Gaussian conditionals at once, eight to a vector register.

Every array has groups of eight on its first axis, and the eight on its last. A symmetric matrix is its lower
triangle, row by row: element (i, j) stands at i(i + 1)/2 + j.
"""

import numpy as np

from ....core.arrays import Array
from ....core.compiling import jit
from ....core.simd import DOUBLES as W
from ....core.simd import aligned, load, splat, sqrt, store, total

compiled = jit(nogil=True, error_model="numpy")


@compiled
def distances(points: Array, scales: Array) -> Array:
    """Σ scale·(x − z)² for each pair of `points`, which are group × point × input × lane."""
    groups, size, inputs, _ = points.shape
    used, roots = np.flatnonzero(scales), np.sqrt(scales)
    pairs, width = groups * size * (size + 1) // 2, len(used) * W
    found, scaled, at = np.empty((pairs + 3) * W), aligned((size + 3) * len(used)), 0
    for g in range(groups):
        own = points[g]
        for i in range(size):
            for k, column in enumerate(used):  # subtracting first keeps it exact at any offset
                gap = load(own, (i * inputs + column) * W) - load(own, column * W)
                store(scaled, i * width + k * W, roots[column] * gap)
            for j in range(0, i + 1, 4):  # the next row overwrites what goes past the diagonal
                a = b = c = e = splat(0.0)
                for d in range(0, width, W):
                    x, z = load(scaled, i * width + d), j * width + d
                    p, q = x - load(scaled, z), x - load(scaled, z + width)
                    r, s = x - load(scaled, z + 2 * width), x - load(scaled, z + 3 * width)
                    a, b, c, e = a + p * p, b + q * q, c + r * r, e + s * s
                for k, square in enumerate((a, b, c, e)):
                    store(found, at + (j + k) * W, square)
            at += (i + 1) * W
    return found[: pairs * W]


@compiled
def moments(points: Array, weight: Array) -> Array:
    """Σ weight·(x − z)² over all pairs, for each input."""
    groups, size, inputs, _ = points.shape
    sums, width, at = aligned(inputs), inputs * W, 0
    for g in range(groups):
        own = points[g]
        for i in range(size):
            for d in range(0, width, W):
                x, moment = load(own, i * width + d), splat(0.0)
                for j in range(i):
                    gap = x - load(own, j * width + d)
                    moment = moment + load(weight, at + j * W) * gap * gap
                store(sums, d, load(sums, d) + moment)
            at += (i + 1) * W
    return np.array([total(load(sums, d * W)) for d in range(inputs)])


@compiled
def conditionals(C: Array, noise: Array, R: Array, solve: bool) -> tuple[Array, Array]:
    """The last point given the others, under C plus `noise` on its diagonal. R is group × point × column × lane.

    Gives the point's variance, and then what the others leave of its R. If asked to `solve`, it gives their C⁻¹[k, R]
    too, as group × column × point × lane, where k is their covariance with the last point.
    """
    groups, size, columns, _ = R.shape
    last, row, rows = size - 1, size * W, size + columns
    found, solved = np.empty((groups, columns + 1, W)), np.empty((groups if solve else 0, columns + 1, last, W))
    L, inverse = aligned((rows + 3) * size), aligned(size)
    for g in range(groups):
        own, own_noise, own_R = C[g], noise[g], R[g]
        for i in range(size):  # R's columns border the matrix as further rows, which then become L⁻¹R
            for j in range(i + 1):
                store(L, i * row + j * W, load(own, (i * (i + 1) // 2 + j) * W))
            store(L, i * row + i * W, load(L, i * row + i * W) + load(own_noise, i * W))
            for c in range(columns):
                store(L, (size + c) * row + i * W, load(own_R, (i * columns + c) * W))
        _factorise(L, inverse, size, rows)
        for c in range(columns + 1):
            store(found, (g * (columns + 1) + c) * W, load(L, (last + c) * row + last * W))
            if solve:
                _substitute(L, inverse, (last + c) * row, size, solved[g, c])
    return found, solved


@compiled
def _factorise(L: Array, inverse: Array, size: int, rows: int) -> None:
    """Cholesky's method in place, but for scaling the last column. `inverse` gets the reciprocals of the diagonal.

    Four rows go together, so that their sums stay in registers. What that puts above the diagonal is never used.
    """
    row = size * W
    for i in range(0, rows, 4):
        p, q, r, s = i * row, (i + 1) * row, (i + 2) * row, (i + 3) * row
        for j in range(min(i + 4, size)):
            at = j * W
            a, b, c, d = load(L, p + at), load(L, q + at), load(L, r + at), load(L, s + at)
            for k in range(0, at, W):
                shared = load(L, j * row + k)
                a, b = a - shared * load(L, p + k), b - shared * load(L, q + k)
                c, d = c - shared * load(L, r + k), d - shared * load(L, s + k)
            if j >= i:
                pivot = a if j == i else b if j == i + 1 else c if j == i + 2 else d
                store(inverse, at, 1.0 / sqrt(pivot) if j < size - 1 else splat(1.0))
            scale, unused = load(inverse, at), splat(0.0)
            store(L, p + at, a * scale if j <= i else unused)
            store(L, q + at, b * scale if j <= i + 1 else unused)
            store(L, r + at, c * scale if j <= i + 2 else unused)
            store(L, s + at, d * scale)


@compiled
def _substitute(L: Array, inverse: Array, start: int, size: int, solved: Array) -> None:
    """`solved` gets L⁻ᵀ times the row of L that begins at `start`, which is overwritten. The last point is left out."""
    for i in range(size - 2, -1, -1):
        value = load(L, start + i * W) * load(inverse, i * W)
        store(solved, i * W, value)
        for k in range(0, i * W, W):
            store(L, start + k, load(L, start + k) - value * load(L, i * size * W + k))


@compiled
def symmetric(u: Array, v: Array) -> Array:
    """The weight of each stored element of a symmetric matrix C in u'Cv."""
    groups, size, _ = u.shape
    found, at = np.empty(groups * size * (size + 1) // 2 * W), 0
    for first in range(0, groups * size * W, size * W):
        for i in range(first, first + size * W, W):
            for j in range(first, i, W):
                store(found, at, load(u, i) * load(v, j) + load(u, j) * load(v, i))
                at += W
            store(found, at, load(u, i) * load(v, i))
            at += W
    return found
