"""The algebra of a Gaussian process at given hyperparameters θ, on any solver, with the mean integrated out.

With C = K + σ²I and A = H'C⁻¹H + I, the mean's weights are β ~ N(A⁻¹H'C⁻¹t, A⁻¹) (Rasmussen and Williams, 2.7).
"""

from collections.abc import Callable

import numpy as np

from ...core.arrays import LOG_2PI, Array
from ...core.sample import Note, Progress
from ...parts.means import Mean
from .parallel import each
from .solvers.solver import Gram, Solver

MEMO_CELLS = 10_000_000


class Process:
    """Methods take a row of θ for each draw, and work once for each distinct row."""

    def __init__(self, solver: Solver, mean: Mean) -> None:
        self.solver, self.mean, self.covariance = solver, mean, solver.covariance
        self._memo: dict[bytes, Gram] = {}

    def grams(self, thetas: Array, progress: Progress | None = None) -> tuple[Array, Array]:
        """Each log det C, which is infinite where C is not positive, and each R'C⁻¹R."""
        keys, width = [theta.tobytes() for theta in thetas], self.mean.size + 1
        if len(self._memo) * (width**2 + 50) > MEMO_CELLS:
            self._memo = {}

        def gram(theta: Array) -> Gram:
            try:
                with np.errstate(all="ignore"):
                    return solver.gram(theta)
            except np.linalg.LinAlgError:
                return failed

        solver, failed = self.solver, (np.inf, np.eye(width))
        new = [np.frombuffer(key) for key in dict.fromkeys(keys) if key not in self._memo]
        solver.prepare(lambda done: None)
        found = solver.grams_at_once(new, progress) or each(gram, new, solver, progress=progress)
        for theta, (log_det, G) in zip(new, found, strict=True):
            self._memo[theta.tobytes()] = (log_det, G) if np.isfinite(log_det + G.sum()) else failed
        log_dets, Gs = zip(*(self._memo[key] for key in keys), strict=True)
        return np.array(log_dets), np.array(Gs)

    def log_likelihood(self, thetas: Array, progress: Progress | None = None) -> Array:
        return integrated(self.mean, len(self.solver.X), *self.grams(thetas, progress))

    def gradient(self, theta: Array) -> tuple[float, Array]:
        """The log likelihood, and its gradient in the logarithms of the free hyperparameters."""

        def weigh(G: Array) -> Array:
            beta, root = weights(self.mean, G)
            residual = np.append(-beta, 1)
            return np.outer(residual, residual) + np.pad(root @ root.T, (0, 1))

        self.solver.prepare(lambda done: None)
        gram, gradient = self.solver.gradient(theta, weigh)
        return float(integrated(self.mean, len(self.solver.X), *gram)), gradient

    def gradient_given_mean(self, theta: Array, beta: Array) -> tuple[float, Array, Array]:
        """The same with the mean's weights held at β, and the gradient in β too."""
        residual = np.append(-beta, 1)
        (log_det, G), gradient = self.solver.gradient(theta, lambda G: np.outer(residual, residual))
        return -(log_det + residual @ G @ residual + len(self.solver.X) * LOG_2PI) / 2, gradient, G[:-1] @ residual

    def draw_weights(self, thetas: Array, rng: np.random.Generator, stretch: Array | float = 1.0) -> Array:
        beta, root = weights(self.mean, self.grams(thetas)[1])
        return beta + stretch * np.matvec(root, rng.standard_normal(beta.shape))

    def latent(self, thetas: Array, X_new: Array, term: int | None = None, *, mean: bool = True) -> tuple[Array, Array]:
        """The mean and variance of f at new rows, or of one `term` of the kernel, with or without the `mean`."""
        predict, H = self.solver.predictor(X_new, term), self.mean.columns(X_new) * mean

        def at(theta: Array, beta: Array, root: Array) -> tuple[Array, Array]:
            smoothed, variance = predict(theta)
            rest = H - smoothed[:, :-1]
            return mean * self.mean.offset + (smoothed[:, -1] + rest @ beta), variance + np.square(rest @ root).sum(1)

        return self._over(thetas, at, effort=2 + len(X_new) / 100)

    def held_out(self, thetas: Array, rows: Array) -> tuple[Array, Array]:
        """For each of these rows given all the others: the error of the predicted y, and its variance."""
        invert = self.solver.precision(rows)

        def at(theta: Array, beta: Array, root: Array) -> tuple[Array, Array]:
            solved, diagonal = invert(theta)
            precision = np.maximum(diagonal - np.square(solved[:, :-1] @ root).sum(axis=1), 1e-14 * diagonal)
            return (solved[:, -1] - solved[:, :-1] @ beta) / precision, 1 / precision

        return self._over(thetas, at, effort=3)

    def functions(
        self, theta: Array, X_new: Array, beta: Array, rng: np.random.Generator, stretch: Array | float = 1.0
    ) -> Array:
        """A joint draw of f for each row of `beta`, at one θ."""
        smoothed, variance = self.solver.predictor(X_new)(theta)
        if len(X_new) == 1:
            deviations = np.sqrt(variance) * rng.standard_normal((len(beta), 1))
        else:
            deviations = self.solver.deviations(theta, X_new, len(beta), rng)
        rest = self.mean.columns(X_new) - smoothed[:, :-1]
        return self.mean.offset + (smoothed[:, -1] + beta @ rest.T + stretch * deviations)

    def notes(self, thetas: Array) -> tuple[Note, ...]:
        return self.solver.notes(thetas, weights(self.mean, self.grams(thetas[:1])[1][0])[0])

    def _over(
        self, thetas: Array, at: Callable[[Array, Array, Array], tuple[Array, Array]], effort: float
    ) -> tuple[Array, Array]:
        distinct, which = np.unique(thetas, axis=0, return_inverse=True)
        cases = list(zip(distinct, *weights(self.mean, self.grams(distinct)[1]), strict=True))
        first, second = zip(*each(lambda case: at(*case), cases, self.solver, effort), strict=True)
        return np.array(first)[which], np.array(second)[which]


def weights(mean: Mean, G: Array) -> tuple[Array, Array]:
    """β's posterior mean and a square root of its covariance, from one R'C⁻¹R or a stack of them."""
    values, vectors = np.linalg.eigh(G[..., :-1, :-1])
    root = vectors / np.sqrt(values.clip(0) + (not mean.flat))[..., None, :]
    return np.matvec(root, np.vecmat(G[..., :-1, -1], root)), root


def misfit(mean: Mean, G: Array) -> Array:
    """t'(C + HH')⁻¹t"""
    return G[..., -1, -1] - np.vecdot(G[..., :-1, -1], weights(mean, G)[0])


def integrated(mean: Mean, rows: int, log_det: Array | float, G: Array) -> Array:
    """log p(t | θ), with the function and the mean integrated out."""
    return np.linalg.slogdet(weights(mean, G)[1])[1] - (log_det + misfit(mean, G) + rows * LOG_2PI) / 2
