"""Many small Gaussian conditionals at once. The last axis of every array counts them, so loops over it vectorise.

A symmetric matrix is its lower triangle, row by row: element (i, j) stands at i(i + 1)/2 + j.
"""

import numpy as np

from ....core.arrays import Array
from ....core.compiling import jit

compiled = jit(nogil=True, fastmath={"contract", "reassoc"}, error_model="numpy")


@compiled
def distances(points: Array, scales: Array) -> Array:
    """Σ scale·(x − z)² for each pair of `points`, which are point × input × lane."""
    size, inputs, lanes = points.shape
    found = np.zeros((size * (size + 1) // 2, lanes))
    for i in range(size):
        for j in range(i):
            at = i * (i + 1) // 2 + j
            for d in range(inputs):
                scale = scales[d]
                if scale != 0:
                    for n in range(lanes):
                        gap = points[i, d, n] - points[j, d, n]
                        found[at, n] += scale * gap * gap
    return found


@compiled
def moments(points: Array, weight: Array) -> Array:
    """Σ weight·(x − z)² over all pairs and lanes, for each input."""
    size, inputs, lanes = points.shape
    found = np.zeros((inputs, lanes))
    for i in range(size):
        for j in range(i):
            at = i * (i + 1) // 2 + j
            for d in range(inputs):
                for n in range(lanes):
                    gap = points[i, d, n] - points[j, d, n]
                    found[d, n] += weight[at, n] * gap * gap
    return found.sum(axis=1)


@compiled
def eliminate(C: Array, R: Array) -> None:
    """Cholesky's method in place, and R (point × column × lane) becomes L⁻¹R; but the last point is not scaled.

    So C's last element is that point's variance given the others, and R's last row what they leave unexplained.
    """
    size, columns, lanes = R.shape
    total, inverse = np.empty(lanes), np.ones((size, lanes))
    for i in range(size):
        a = i * (i + 1) // 2
        for j in range(i + 1):
            b = j * (j + 1) // 2
            for n in range(lanes):
                total[n] = C[a + j, n]
            for k in range(0, j - 3, 4):  # four at a time, since storing `total` is the dear part
                for n in range(lanes):
                    first = C[a + k, n] * C[b + k, n] + C[a + k + 1, n] * C[b + k + 1, n]
                    total[n] -= first + C[a + k + 2, n] * C[b + k + 2, n] + C[a + k + 3, n] * C[b + k + 3, n]
            for k in range(j - j % 4, j):
                for n in range(lanes):
                    total[n] -= C[a + k, n] * C[b + k, n]
            if j == i < size - 1:
                for n in range(lanes):
                    inverse[i, n] = 1 / np.sqrt(total[n])
            for n in range(lanes):
                C[a + j, n] = total[n] * inverse[j, n]
        for c in range(columns):
            for n in range(lanes):
                total[n] = R[i, c, n]
            for k in range(i):
                for n in range(lanes):
                    total[n] -= C[a + k, n] * R[k, c, n]
            for n in range(lanes):
                R[i, c, n] = total[n] * inverse[i, n]


@compiled
def substitute(L: Array, V: Array) -> None:
    """V (point × column × lane) becomes L⁻ᵀV, for as much of the factor L as V has points."""
    size, columns, lanes = V.shape
    solved = np.empty(lanes)
    for i in range(size - 1, -1, -1):
        a = i * (i + 1) // 2
        for c in range(columns):
            for n in range(lanes):
                solved[n] = V[i, c, n] / L[a + i, n]
            for k in range(i):
                for n in range(lanes):
                    V[k, c, n] -= L[a + k, n] * solved[n]
            for n in range(lanes):
                V[i, c, n] = solved[n]


@compiled
def symmetric(u: Array, v: Array) -> Array:
    """The weight of each stored element of a symmetric matrix C in u'Cv."""
    size, lanes = u.shape
    found = np.empty((size * (size + 1) // 2, lanes))
    for i in range(size):
        for j in range(i + 1):
            at, share = i * (i + 1) // 2 + j, 0.5 if i == j else 1.0
            for n in range(lanes):
                found[at, n] = share * (u[i, n] * v[j, n] + u[j, n] * v[i, n])
    return found
