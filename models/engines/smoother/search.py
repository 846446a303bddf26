"""The training rows that are in reach of a few queries, in compiled code: for many rows of many inputs."""

import numpy as np

from ...core.arrays import Array
from ...core.compiling import jit
from ...core.simd import DOUBLES as W
from ...core.simd import aligned, exceeds, least, load, splat, store, total

QUERIES = 4 * W  # at a time, which is four vector registers
STRIDE = 61  # a first look at rows this far apart bounds each query's least distance


@jit(nogil=True)
def in_reach(Z: Array, labels: Array, queries: Array, blind_to: Array, reach: float) -> tuple[Array, Array]:
    """The rows within `reach` of some query's least squared distance, and queries × rows of the excess over it.

    `queries` is inputs × QUERIES. A query is infinitely far from the rows that have the label which it is `blind_to`.
    """
    rows, squares = np.empty(len(Z), np.intp), np.empty((len(Z), QUERIES))
    points, nearest = aligned(queries.size // W), aligned(QUERIES // W)
    points[:], nearest[:] = queries.ravel(), np.inf
    is_hidden = np.zeros(max(labels.max(), blind_to.max()) + 2, np.bool_)
    is_hidden[blind_to] = True
    for stride in STRIDE, 1:
        count = 0
        for n in range(0, len(Z), stride):
            a = b = c = e = splat(0.0)
            for d in range(Z.shape[1]):
                z, at = Z[n, d], d * QUERIES
                p, q = load(points, at) - z, load(points, at + W) - z
                r, s = load(points, at + 2 * W) - z, load(points, at + 3 * W) - z
                a, b, c, e = a + p * p, b + q * q, c + r * r, e + s * s
            store(squares, count * QUERIES, a)
            store(squares, count * QUERIES + W, b)
            store(squares, count * QUERIES + 2 * W, c)
            store(squares, count * QUERIES + 3 * W, e)
            for k in range(QUERIES if is_hidden[labels[n]] else 0):
                if blind_to[k] == labels[n]:
                    squares[count, k] = np.inf
            beyond = splat(0.0)
            for k in range(0, QUERIES, W):
                square = load(squares, count * QUERIES + k)
                store(nearest, k, least(load(nearest, k), square))
                beyond = beyond + exceeds(square, load(nearest, k) + reach)
            rows[count] = n
            count += total(beyond) < QUERIES
    kept, seen, count = np.empty(count, np.intp), count, 0
    for m in range(seen):  # again, now that the least distances are known
        beyond = splat(0.0)
        for k in range(0, QUERIES, W):
            beyond = beyond + exceeds(load(squares, m * QUERIES + k), load(nearest, k) + reach)
        kept[count] = m
        count += total(beyond) < QUERIES
    kept = kept[:count]
    excess = np.empty((QUERIES, len(kept)))
    for first in range(0, len(kept), 64):  # in tiles, which stay in the cache
        for k in range(QUERIES):
            for m in range(first, min(first + 64, len(kept))):
                excess[k, m] = squares[kept[m], k] - nearest[k]
    return rows[kept], excess
