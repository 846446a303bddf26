"""Sums of Gaussian weights over the training rows, a block of nearby queries at a time and never N×N."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from types import ModuleType

import numpy as np

from ...core.arrays import LOG_2PI, Array, chunks
from ...core.threads import in_threads
from ...parts.kernels.profiles import DEEPEST, at_each, decay

DEPTH = 30.0  # a row is skipped when it weighs under exp(−DEPTH) of the nearest
MANY_ROWS, SHALLOW = 5000, 17.0  # among so many, the depth is this, which costs a third as much in many inputs
FLOOR = -DEEPEST  # exponents stop here, so that no product of two weights is subnormal, which is slow
BLOCK = 64  # queries that share a search for their rows
WORTH_A_THREAD = 500_000  # pairs of rows


@dataclass(frozen=True, eq=False)
class Block:
    """Some queries, and the training rows that can matter to them."""

    queries: Array
    rows: Array
    excess: Array  # queries × rows: the squared distance less the query's least; infinite for a row left out

    def weights(self, h: Array) -> Array:
        """κ, as queries × bandwidths × rows."""
        kappa = _decay(self.excess, h)
        return np.multiply(kappa, 1 / kappa.sum(axis=2, keepdims=True), out=kappa)

    def log_density(self, miss: Array, h: Array, sigma: Array) -> Array:
        """log Σₙ κₙ N(missₙ | 0, σ²), as queries × bandwidths × sigmas. The terms factorise, so it is one product."""
        square = np.square(miss)
        near = _decay(self.excess, h)
        sums = np.log(near @ _decay(square, sigma).transpose(0, 2, 1))
        lost = np.argwhere(sums < FLOOR + DEPTH + 10)  # only the floor is left of these: add them up as logarithms
        excess = self.excess
        if len(lost) and len(self.rows) > MANY_ROWS:
            widest_h, widest_sigma = h[lost[:, 1]].max(), sigma[lost[:, 2]].max()
            kept = (_not_outdone(excess, square, widest_sigma) & _not_outdone(square, excess, widest_h)).any(axis=0)
            excess, square = excess[:, kept], square[:, kept]
        for part in chunks(len(lost), excess.shape[1]):
            q, a, b = lost[part].T
            exponents = excess[q] / h[a, None] ** 2 + square[q] / sigma[b, None] ** 2
            least = exponents.min(axis=1, keepdims=True)
            sums[q, a, b] = np.log(_decay(exponents - least, np.ones(1)).sum(axis=(1, 2))) - least[:, 0] / 2
        return sums - np.log(near.sum(axis=2, keepdims=True)) - np.log(sigma) - LOG_2PI / 2


def _not_outdone(first: Array, second: Array, width: float) -> Array:
    """Whether no other row is as near in the `first` squares, and so much nearer in the `second` as to swamp it."""
    order, found = np.argsort(first, axis=1), np.empty(first.shape, bool)
    ranked = np.take_along_axis(np.where(first < np.inf, second, np.inf), order, axis=1)
    np.put_along_axis(found, order, ranked <= np.minimum.accumulate(ranked, axis=1) + 2 * DEPTH * width**2, axis=1)
    return found


def _decay(squares: Array, widths: Array) -> Array:
    """exp(−squares / 2widths²), as queries × widths × rows."""
    if squares.shape[1] > MANY_ROWS:  # on fewer, importing Numba would cost more than it saves
        exponent = squares[:, None, :] * (0.5 / widths[:, None] ** 2)
        return at_each(decay, exponent.ravel(), 1).reshape(exponent.shape)
    exponent = squares[:, None, :] * (-0.5 / widths[:, None] ** 2)
    return np.exp(np.maximum(exponent, FLOOR, out=exponent), out=exponent)


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Training inputs `Z` and targets `t`, seen from `queries`. A query is blind to the rows that share its label."""

    Z: Array
    t: Array
    queries: Array
    labels: Array | None = None  # of the training rows
    blind_to: Array | None = None  # a label for each query

    @classmethod
    def leaving_out(cls, Z: Array, t: Array, rows: Array, labels: Array) -> "Neighbours":
        return cls(Z, t, Z[rows], labels, labels[rows])

    def only(self, queries: Array | slice) -> "Neighbours":
        blind_to = None if self.blind_to is None else self.blind_to[queries]
        return Neighbours(self.Z, self.t, self.queries[queries], self.labels, blind_to)

    def blocks(self, h: float, layers: int = 1) -> Iterator[Block]:
        """Every query once, with the rows in reach of bandwidth `h`. The caller makes `layers` numbers a pair."""
        return (block for group in self._groups for block in self._blocks(group, h, layers))

    def each[T](self, work: Callable[[Block], T], h: float, layers: int = 1) -> list[T]:
        """`work` on each of the `blocks`, on all cores."""
        threads = len(self.queries) * len(self.t) / WORTH_A_THREAD
        done = in_threads(lambda group: list(map(work, self._blocks(group, h, layers))), self._groups, threads)
        return [result for results in done for result in results]

    @cached_property
    def _groups(self) -> list[Array]:
        size = self._search.QUERIES if self._search else BLOCK
        return list(_clusters(self.queries, np.arange(len(self.queries)), size))

    @property
    def _search(self) -> ModuleType | None:
        """In many inputs a box holds far more rows than any query's ball, and sifting them is worth importing Numba."""
        return import_module(".search", __package__) if len(self.t) > MANY_ROWS and self.Z.shape[1] > 3 else None

    @cached_property
    def _rows(self) -> Array:
        return np.ascontiguousarray(self.Z)

    @cached_property
    def _columns(self) -> Array:
        return np.ascontiguousarray(self.Z.T)

    @property
    def _depth(self) -> float:
        return SHALLOW if len(self.t) > MANY_ROWS else DEPTH

    def _blocks(self, group: Array, h: float, layers: int) -> Iterator[Block]:
        from scipy.spatial import distance

        reach, queries = 2 * self._depth * h * h, self.queries[group]
        if self._search:
            full = np.resize(group, self._search.QUERIES)
            labels = np.zeros(len(self.t), int) if self.labels is None else self.labels
            blind_to = np.full(len(full), -1) if self.blind_to is None else self.blind_to[full]
            rows, excess = self._search.in_reach(self._rows, labels, self.queries[full].T.copy(), blind_to, reach)
            for part in chunks(len(group), len(rows) * layers, 2_000_000):
                yield Block(group[part], rows, excess[: len(group)][part])
            return
        low, high = queries.min(axis=0), queries.max(axis=0)
        to_box, gap = np.zeros((2, len(self.t)))
        for z, a, b in zip(self._columns, low, high, strict=True):
            to_box += np.square(np.subtract(z, np.clip(z, a, b, out=gap), out=gap), out=gap)
        rows = np.flatnonzero(to_box <= np.min(to_box) + reach)
        # Any of these rows bounds a query's least distance, and no row further from the box can then matter.
        some = rows[:: len(rows) // (8 * BLOCK) + 1]
        bound = self._blinded(distance.cdist(queries, self.Z[some], "sqeuclidean"), group, some)
        rows = np.flatnonzero(to_box <= bound.min(axis=1).max() * (1 + 1e-9) + reach)
        near = self.Z[rows]
        for part in chunks(len(group), len(rows) * layers, 500_000):
            squares = self._blinded(distance.cdist(queries[part], near, "sqeuclidean"), group[part], rows)
            squares -= squares.min(axis=1, keepdims=True)
            yield Block(group[part], rows, squares)

    def _blinded(self, squares: Array, queries: Array, rows: Array) -> Array:
        if self.labels is not None and self.blind_to is not None:
            squares[self.blind_to[queries, None] == self.labels[rows]] = np.inf
        return squares

    def moments(self, h: Array) -> Array:
        """Σκt, Σκt² − (Σκt)² and Σκ², each bandwidths × queries."""
        found = np.empty((3, len(self.queries), len(h)))

        def fill(block: Block) -> None:
            origin = self.t[block.rows[block.excess.argmin(axis=1)], None]  # a local one keeps small variances exact
            kappa, t = block.weights(h), self.t[block.rows] - origin
            first, second = np.matvec(kappa, t), np.matvec(kappa, np.square(t, out=t))
            found[:, block.queries] = origin + first, np.maximum(second - first**2, 0), np.vecdot(kappa, kappa)

        self.each(fill, h.max(), len(h))
        return found.transpose(0, 2, 1)

    def log_density(self, y: Array, h: Array, sigma: Array, everywhere: bool = False) -> Array:
        """The Parzen log density of each query's `y`, as queries × bandwidths × sigmas."""
        found = np.empty((len(y), len(h), len(sigma)))

        def fill(block: Block) -> None:
            found[block.queries] = block.log_density(y[block.queries, None] - self.t[block.rows], h, sigma)

        self.each(fill, np.inf if everywhere else h.max(), len(h) + len(sigma))
        # Where no row in reach has a target like y, one out of reach may hold most of the density.
        skipped = -self._depth * np.square(h.max() / h)[:, None] - np.log(sigma)
        unsure = np.flatnonzero((found < skipped + 0.6 * self._depth).any(axis=(1, 2)))
        if len(unsure) and not everywhere:
            found[unsure] = self.only(unsure).log_density(y[unsure], h, sigma, everywhere=True)
        return found


def _clusters(points: Array, index: Array, size: int) -> Iterator[Array]:
    """The leaves of a k-d tree, of at most this `size`."""
    if len(index) > size:
        own = points[index]
        half = size * -(-len(index) // (2 * size))  # so that all but one of the leaves are full
        order = np.argpartition(own[:, np.ptp(own, axis=0).argmax()], half)
        yield from _clusters(points, index[order[:half]], size)
        yield from _clusters(points, index[order[half:]], size)
    elif len(index):
        yield index
