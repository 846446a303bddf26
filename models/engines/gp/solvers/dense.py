"""The exact solver for any kernel: one Cholesky factorisation, O(N³)."""

import dataclasses
from collections.abc import Callable, Iterable

import numpy as np

from ....core.arrays import Array, chunks, gaussian_draws
from ....parts.kernels.covariance import Covariance
from ....parts.kernels.pairs import Pairs
from ....parts.noise import EVEN, RowNoise
from . import packed
from .solver import Conditional, Gram, Solver

MAX_BYTES = 4e9
BLOCK = 50_000  # pairs at a time, so that a kernel's temporary arrays stay in the processor's cache


def most_rows(inputs: int) -> int:
    """The rows for which the pairs' distances and the matrices of a gradient fit in `MAX_BYTES`."""
    return int((MAX_BYTES / (4 * (inputs + 9))) ** 0.5)


def require_dense(X: Array, remedy: str) -> None:
    rows, inputs = X.shape
    if rows > most_rows(inputs):
        raise ValueError(
            f"a dense kernel matrix on {inputs:,} input{'s' * (inputs > 1)} is limited to {most_rows(inputs):,} rows "
            f"({MAX_BYTES / 1e9:.0f} GB), not {rows:,}; {remedy}"
        )


class Dense(Solver):
    name = "dense"

    def __init__(self, covariance: Covariance, X: Array, R: Array, noise: RowNoise = EVEN) -> None:
        super().__init__(covariance, X, R, noise)
        self.n = len(X)
        self._i, self._j = packed.indices(self.n)
        self._diagonal = np.flatnonzero(self._i == self._j)
        self._diagonal = self._diagonal[np.argsort(self._i[self._diagonal])]
        self._lag: Array | None = None
        size, pairs = len(self._i), Pairs(X, X, self._i, self._j)
        steps = np.unique(np.diff(np.sort(X[:, 0])))
        if covariance.stationary and X.shape[1] == 1 and len(steps) < self.n / 2:
            # A regular series has few distinct lags: evaluate the kernel once for each.
            lags, which = np.unique(np.abs(X[self._i, 0] - X[self._j, 0]), return_inverse=True)
            if len(lags) < size / 3:
                self._lag, size = which, len(lags)
                pairs = Pairs(lags[:, None], np.zeros((1, 1)), np.arange(size), np.zeros(size, int))
        self._kept = [(at, Pairs(pairs.X, pairs.Z, pairs.i[at], pairs.j[at])) for at in chunks(size, 1, BLOCK)]
        self.seconds = 6e-5 + 1e-11 * self.n**3 + 1e-9 * size * (8 * len(covariance.leaves) + X.shape[1])
        self.memory = 24.0 * self.n**2

    @property
    def _blocks(self) -> Iterable[tuple[slice, Pairs]]:
        """Pairs keep their distances, a matrix for each input. That pays only if θ varies."""
        return self._kept if self.covariance.hypers else ((at, dataclasses.replace(pairs)) for at, pairs in self._kept)

    def _add_noise(self, K: Array, variance: float) -> None:
        K[self._diagonal] += self.noise.variance(variance)

    def _on_noise(self, weight: Array) -> float:
        return float(np.sum(weight[self._diagonal] * self.noise.share))

    def _kernel(self, theta: Array) -> Array:
        blocks = [self.covariance(theta, pairs) for _, pairs in self._blocks]
        K = np.concatenate(blocks) if len(blocks) > 1 else blocks[0]
        return K if self._lag is None else K[self._lag]

    def _slopes(self, theta: Array, weight: Array) -> Array:
        weight = weight if self._lag is None else np.bincount(self._lag, weight)
        return np.sum([self.covariance.slopes(theta, pairs, weight[at]) for at, pairs in self._blocks], axis=0)

    def _factor(self, theta: Array) -> Array:
        K = self._kernel(theta)
        self._add_noise(K, self.covariance.noise(theta))
        return packed.cholesky(self.n, K)

    def _gram(self, factor: Array, white: Array) -> Gram:
        return 2 * np.log(factor[self._diagonal]).sum(), white.T @ white

    def gram(self, theta: Array) -> Gram:
        factor = self._factor(theta)
        return self._gram(factor, packed.solve(factor, self.R))

    def solve(self, theta: Array, B: Array) -> Array:
        """C⁻¹B"""
        factor = self._factor(theta)
        return packed.solve(factor, packed.solve(factor, B), transposed=True) if B.size else B

    def gradient(self, theta: Array, weigh: Callable[[Array], Array]) -> tuple[Gram, Array]:
        """½ tr((ABA' − C⁻¹) ∂C), with A = C⁻¹R: a quarter of the cost of differentiating through the factor."""
        factor = self._factor(theta)
        white = packed.solve(factor, self.R)
        gram, A = self._gram(factor, white), packed.solve(factor, white, transposed=True)
        weight = packed.pack((A @ weigh(gram[1]) @ A.T).T) - packed.inverse(self.n, factor)
        weight[self._diagonal] /= 2  # each of the other elements stands for two
        gradient = self._on_noise(weight) * self.covariance.noise_slopes(theta) + self._slopes(theta, weight)
        return gram, gradient[self.covariance.free]

    def projected(self, theta: Array, B: Array) -> tuple[Array, Array]:
        """BC⁻¹R, and the diagonal of BC⁻¹B'."""
        factor = self._factor(theta)
        V = packed.whiten(packed.whitener(self.n, factor), B.copy())
        return V @ packed.solve(factor, self.R), np.vecdot(V, V)

    def predictor(self, X_new: Array, term: int | None = None) -> Conditional:
        parts = list(chunks(len(X_new), self.n, max(BLOCK, 256 * self.n)))
        kept = [Pairs.grid(X_new[at], self.X) for at in parts] if len(X_new) * self.X.size < 3e7 else None
        itself = Pairs.diagonal(X_new)

        def predict(theta: Array) -> tuple[Array, Array]:
            factor = self._factor(theta)
            white, whitener = packed.solve(factor, self.R), packed.whitener(self.n, factor)
            means, variance = np.empty((len(X_new), white.shape[1])), self.covariance(theta, itself, term)
            for index, at in enumerate(parts):
                pairs = kept[index] if kept else Pairs.grid(X_new[at], self.X)
                cross = self.covariance(theta, pairs, term).reshape(-1, self.n)
                V = packed.whiten(whitener, cross)
                means[at] = V @ white
                variance[at] -= np.vecdot(V, V)
            return means, variance.clip(0)

        return predict

    def precision(self, rows: Array) -> Conditional:
        def invert(theta: Array) -> tuple[Array, Array]:
            factor = self._factor(theta)
            if len(rows) < self.n / 10:  # these columns of L⁻¹ cost less than all of it
                columns = packed.solve(factor, 1.0 * (np.arange(self.n)[:, None] == rows)).T
            else:
                columns = packed.whitener(self.n, factor).T[rows]
            return columns @ packed.solve(factor, self.R), np.vecdot(columns, columns)

        return invert

    def spread(self, theta: Array, X_new: Array) -> Array:
        """The covariance of the function at new rows, given the data."""
        V = packed.solve(self._factor(theta), self.covariance.matrix(theta, X_new, self.X).T)
        return self.covariance.matrix(theta, X_new, X_new) - V.T @ V

    def deviations(self, theta: Array, X_new: Array, size: int, rng: np.random.Generator) -> Array:
        return gaussian_draws(self.spread(theta, X_new), size, rng)
