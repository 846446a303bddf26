"""The solver for many rows and any kernel: f is interpolated from its values at M of the training inputs, Z.

The interpolant f(x) ≈ φ(x)'f(Z) is that of a reference kernel, frozen at fit time. So the rows reduce, once, to
their least-squares estimate of f(Z), whose noise is σ²(Φ'Φ)⁻¹. What is left is a dense GP on M points with the true
kernel: a draw costs O(M³) whatever N is, and predictions return to the prior away from the data.

Rows whose noise differs are first divided by its sd, up to the one factor that may still vary.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import linalg

from ....core.arrays import Array, chunks, spaced
from ....core.sample import Note, Progress
from ....core.threads import in_threads
from ....parts.inducing import InducingPoints, require_made_for
from ....parts.kernels.covariance import Covariance
from ....parts.noise import EVEN, RowNoise
from . import packed
from .dense import Dense
from .solver import Conditional, Gram, Solver, judged

MEASURED_ROWS = 5000  # the error is measured on at most this many
CANDIDATE_ROWS = 30_000  # among which the inducing points are chosen


class _Summary(Dense):
    """A dense GP whose noise covariance is `shape`, times σ² unless that is `known`."""

    def __init__(self, covariance: Covariance, Z: Array, R: Array, shape: Array, known: bool) -> None:
        super().__init__(covariance, Z, R, RowNoise(0.0, 1.0) if known else EVEN)
        self._noise_shape = packed.pack(shape)

    def _add_noise(self, K: Array, variance: float) -> None:
        K += self.noise.variance(variance) * self._noise_shape

    def _on_noise(self, weight: Array) -> float:
        return float(weight @ self._noise_shape * self.noise.share)


class LowRank(Solver):
    name, of_targets = "low-rank", ("_root", "_reduced")

    def __init__(self, covariance: Covariance, X: Array, R: Array, noise: RowNoise, basis: InducingPoints) -> None:
        super().__init__(covariance, X, R, noise)
        require_made_for(basis, covariance)
        if not self.takes(covariance, noise):
            raise ValueError('with known errors the low-rank solver needs a fixed sigma; use solver="auto"')
        self._known = bool(np.any(noise.known))
        self.basis, self._reference = basis, np.array(basis.reference)
        self._choose_pivots()
        self.seconds = 6e-5 + 1e-11 * self.size**3 + 5e-9 * self.size**2 * len(covariance.leaves)
        self.setup = 6e-11 * len(X) * self.size * (self.size + 300)
        self.memory = 24.0 * self.size**2

    @staticmethod
    def takes(covariance: Covariance, noise: RowNoise) -> bool:
        """The rows are reduced once, so their noises must keep the same ratios at every θ."""
        return not np.any(noise.known) or bool(np.all(noise.variance(covariance.fixed[-1] ** 2) > 0))

    @cached_property
    def _root(self) -> Array:
        """Of each row's weight."""
        relative = self.noise.variance(self.covariance.fixed[-1] ** 2) if self._known else self.noise.share
        return np.broadcast_to(relative**-0.5, len(self.X))[:, None]

    def _factor(self, theta: Array) -> Array:
        """What is left of the noise variance once the rows are scaled."""
        return self._reduced[0].noise.variance(self.covariance.noise(theta))

    @property
    def size(self) -> int:
        return len(self._Z)

    def _reference_kernel(self, X: Array, Z: Array) -> Array:
        return self.covariance.matrix(self._reference, X, Z)

    def _whitened(self, X: Array) -> Array:
        return packed.whiten(self._whitener, self._reference_kernel(X, self._Z))

    def _weights(self, X: Array) -> Array:
        """Φ, which interpolates f at these rows from f at the inducing points."""
        return packed.whiten(self._whitener, self._whitened(X), transposed=True)

    def _pieces(self, rows: int) -> list[slice]:
        return list(chunks(rows, self.size, max(100_000, 500 * self.size)))

    def _choose_pivots(self) -> None:
        """Pivoted Cholesky on a pool of rows; then the rows that it explains worst join the pool."""
        X, tolerance = self.X[spaced(len(self.X), CANDIDATE_ROWS)], self.basis.tolerance
        X = np.vstack([X, self.X[self.X.argmin(axis=0)], self.X[self.X.argmax(axis=0)]]) if len(X) < len(self.X) else X
        prior = sum(self.covariance.diagonal(theta, X) for theta in self._reference) / len(self._reference)
        left, pivots = np.ones(len(X)), np.concatenate([X.argmin(axis=0), X.argmax(axis=0)])
        for _ in range(8):
            count = min(max(600, 2 * len(pivots)), 2 * self.basis.most)
            spread = np.searchsorted(np.cumsum(left), (np.arange(count) + 0.5) * left.sum() / count)
            pool = np.union1d(pivots, spread.clip(max=len(X) - 1))
            L, order, rank, _ = linalg.lapack.dpstrf(self._reference_kernel(X[pool], X[pool]).T, tolerance, lower=1)
            if not L[0, 0] > 0:
                raise ValueError("the kernel is zero on these inputs")
            rank = int(np.clip(rank, 1, self.basis.most))
            pivots = pool[order[:rank] - 1]
            self._Z, self._whitener = X[pivots], np.asfortranarray(linalg.lapack.dtrtri(L[:rank, :rank], lower=1)[0])
            if rank == self.basis.most:
                break
            if rank < 0.7 * len(pool) or len(pool) == len(X):  # otherwise the pool was plainly too small
                explained = [np.square(self._whitened(X[at])).sum(axis=1) for at in self._pieces(len(X))]
                left = (prior - np.concatenate(explained)).clip(0)
                if left.mean() < tolerance:
                    break

    @cached_property
    def _reduced(self) -> tuple[_Summary, Array, Array, float]:
        return self._reduce(lambda done: None)

    def _reduce(self, progress: Progress) -> tuple[_Summary, Array, Array, float]:
        """The GP on Z, (Φ'Φ)⁻¹, the residuals' sums of squares and products, and log det Φ'Φ.

        Z's own rows of Φ are those of I, so Φ'Φ is well conditioned.
        """

        def sums(at: slice) -> Array:
            both = np.hstack([self._weights(self.X[at]), self.R[at]]) * self._root[at]
            return both.T @ both

        M, pieces, total = self.size, self._pieces(len(self.X)), np.zeros((self.size + self.R.shape[1],) * 2)
        for batch in chunks(len(pieces), 1, 16):
            total += sum(in_threads(sums, pieces[batch]))
            progress(batch.stop / len(pieces))
        gram, moment = total[:M, :M], total[:M, M:]
        factor = linalg.cho_factor(gram)
        estimate, shape = linalg.cho_solve(factor, moment), linalg.cho_solve(factor, np.eye(self.size))
        log_det = 2 * (np.log(factor[0].diagonal()).sum() - np.log(self._root).sum())
        summary = _Summary(self.covariance, self._Z, estimate, shape, self._known)
        return summary, shape, total[M:, M:] - moment.T @ estimate, log_det

    def prepare(self, progress: Progress) -> None:
        if "_reduced" not in vars(self):
            self._reduced = self._reduce(progress)

    def _whole(self, gram: Gram, noise: Array) -> Gram:
        *_, squares, log_det = self._reduced
        return gram[0] + log_det + (len(self.X) - self.size) * np.log(noise), gram[1] + squares / noise

    def gram(self, theta: Array) -> Gram:
        return self._whole(self._reduced[0].gram(theta), self._factor(theta))

    def gradient(self, theta: Array, weigh: Callable[[Array], Array]) -> tuple[Gram, Array]:
        (summary, _, squares, _), noise = self._reduced, self._factor(theta)
        gram, gradient = summary.gradient(theta, lambda G: weigh(G + squares / noise))
        gram = self._whole(gram, noise)
        on_noise = (np.vdot(weigh(gram[1]), squares) / noise - (len(self.X) - self.size)) / (2 * noise)
        return gram, gradient + summary.noise.share * on_noise * self.covariance.noise_slopes(theta)[
            self.covariance.free
        ]

    def predictor(self, X_new: Array, term: int | None = None) -> Conditional:
        return self._reduced[0].predictor(X_new, term)

    def deviations(self, theta: Array, X_new: Array, size: int, rng: np.random.Generator) -> Array:
        return self._reduced[0].deviations(theta, X_new, size, rng)

    def precision(self, rows: Array) -> Conditional:
        """C⁻¹ = (I − ΦΣΦ')/σ² + ΦΣ(K + σ²Σ)⁻¹ΣΦ', with Σ = (Φ'Φ)⁻¹."""
        (summary, shape, *_), root = self._reduced, self._root[rows]
        Phi = self._weights(self.X[rows]) * root
        spread = Phi @ shape
        residual, outside = self.R[rows] * root - Phi @ summary.R, (1 - np.vecdot(spread, Phi)).clip(0)

        def invert(theta: Array) -> tuple[Array, Array]:
            noise, (solved, diagonal) = self._factor(theta), summary.projected(theta, spread)
            return root * (residual / noise + solved), root[:, 0] ** 2 * (outside / noise + diagonal)

        return invert

    def errors(self, thetas: Array, most: int = MEASURED_ROWS) -> Array:
        """E(f − φ'f(Z))²/2σ² for a row, under the exact GP at each θ. It bounds the expected Kullback–Leibler
        divergence of this solver's evidence and posterior from the exact ones, in nats a row."""
        rows, total = spaced(len(self.X), most), np.zeros(len(thetas))
        inner = [self.covariance.matrix(theta, self._Z, self._Z) for theta in thetas]
        for at in (rows[piece] for piece in self._pieces(len(rows))):
            X, root = self.X[at], self._root[at]
            Phi = self._weights(X) * root
            gram = Phi.T @ Phi
            for k, theta in enumerate(thetas):
                cross = np.vdot(Phi * root, self.covariance.matrix(theta, X, self._Z))
                total[k] += self.covariance.diagonal(theta, X) @ root[:, 0] ** 2 - 2 * cross + np.vdot(gram, inner[k])
        return total.clip(0) / len(rows) / (2 * (1 if self._known else self.covariance.noise(thetas.T)))

    def starts(self) -> list[Array] | None:
        return [np.array(mode) for mode in self.basis.modes] or None

    def notes(self, thetas: Array, beta: Array) -> tuple[Note, ...]:
        error = self.errors(thetas).max()
        text = (
            f"The low-rank solver used {self.size:,} inducing points. On these data its expected divergence from the "
            f"exact GP is at most {error:.2g} nats a row, or {error * len(self.X):.2g} in all."
        )
        return judged(text, error)
