"""The lasso's engine: Gibbs sampling for the posterior, and the exact sparse estimate."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from ...core.arrays import Array, Draws, chunks, spaced
from ...core.lazy import Model
from ...core.protocols import Estimates, Whitening
from ...core.spec import is_number
from ...lasso import Lasso
from ...parts.linear import root_weights
from .gibbs import GibbsPosterior, Scales


class LassoPosterior(GibbsPosterior[Lasso]):
    def scale(self, h: Draws) -> Array:
        """b, the scale of each weight's Laplace prior."""
        return self.model.scale(h, self.design.rows)

    def coordinates(self, model: Model) -> Sequence[Whitening]:
        return self.partly_centred(self.scale(self.hypers_in(model)), self.typical(0.5)["sigma"])

    def log_joint(self, h: Draws, rss: Array, size: Array) -> Array:
        """log p(t, u | h), up to a constant, given the residual sum of squares and ‖u‖₁."""
        b, sigma = self.scale(h), h["sigma"]
        return -self.design.rows * np.log(sigma) - rss / (2 * sigma**2) - self.design.size * np.log(b) - size / b

    def sweeps(self, rng: np.random.Generator, chains: int) -> Iterator[Draws]:
        """A Laplace variable is a Gaussian whose variance is exponential, and given u its precision is Wald's."""
        N, M = self.design.rows, self.design.size
        h = self.start(rng, chains)
        walks = [self.walk(*self.hypers.priors) for _ in range(2 if self.is_wide else 1)]
        relative = np.ones((chains, M))  # each weight's sd, over b

        def scales(h: Draws) -> Scales:
            return relative * self.scale(h)[:, None], 0.0

        def given(**new: Array) -> Array:
            return self.log_joint(h | new, rss, size)

        while True:
            h, factors = self.collapsed_steps(h, scales, walks, rng)
            u, theta = self.weights(factors, rng)
            rss, size = self.design.rss(theta) + self.design.roundoff, np.abs(u).sum(axis=1)
            h["sigma"] = self.update("sigma", h["sigma"], lambda x: given(sigma=x), (2 * N + M) ** -0.5, rng)
            if "rate" in h:
                h["rate"] = self.update("rate", h["rate"], lambda x: given(rate=x), M**-0.5, rng)
            yield h | {"theta": theta}
            # The root of Michael, Schucany and Haas, written so that it cannot cancel when u is far inside b.
            near, half = np.abs(u) / self.scale(h)[:, None], rng.normal(size=u.shape) ** 2 / 2
            far = near + half + np.sqrt(half * (half + 2 * near))
            relative = np.sqrt(np.where(rng.random(u.shape) * (far + near) < far, far, near**2 / far))

    # The sparse estimate

    @cached_property
    def mode(self) -> tuple[float, Array, float]:
        """λ, ŵ in the prior's coordinates, and the mean of f over the rows."""
        N, rate, stated = self.design.rows, self.model.rate, self.design.intercept_prior(self.model)
        penalty = 0.0 if is_number(rate) else self.model.penalty or self._best_penalty()
        sigma = self.typical(1.0)["sigma"]
        for _ in range(200):  # σ matters only under a fixed rate or beside a prior on the intercept
            if is_number(rate):  # the joint mode of w and σ is the lasso with Nλ = 2σr
                penalty = 2 * sigma * rate / N
            u, level = self._minimum(penalty, sigma)
            if "sigma" not in self.hypers.priors or not (is_number(rate) or stated):
                break
            rss = self._rss(u) + self.design.total * (level - self.design.means[-1]) ** 2
            pull = rate * np.abs(u).sum() if is_number(rate) else 0.0
            count = N - self.design.intercept + (len(u) + 1 if is_number(rate) else 0)
            before, sigma = sigma, (pull + np.sqrt(pull**2 + 4 * count * rss)) / (2 * max(count, 1))
            if abs(sigma - before) < 1e-13 * sigma:
                break
        return penalty, u, level

    def _minimum(self, penalty: float, sigma: float) -> tuple[Array, float]:
        """ŵ and the mean of f. A prior on the intercept is one more row: the mean of y, less the prior's mean."""
        design, threshold = self.design, self.design.rows * penalty / 2
        if (stated := design.intercept_prior(self.model)) is None:
            return soft_least_squares(self.A, design.target, threshold), design.means[-1]
        row = (design.means[:-1] - stated.at) @ design.from_prior
        gap = design.means[-1] - stated.mean
        noise = sigma**2 / design.total  # the variance of the mean of y
        weight = sigma / np.sqrt(stated.sd**2 + noise)
        u = soft_least_squares(np.vstack([self.A, weight * row]), np.append(design.target, weight * gap), threshold)
        return u, design.means[-1] - noise / (stated.sd**2 + noise) * (gap - row @ u)

    def _rss(self, u: Array) -> float:
        return float(np.square(self.design.target - self.A @ u).sum()) + self.design.roundoff

    def _best_penalty(self) -> float:
        """λ by leave-one-out error along the path. While no weight changes sign, a residual e becomes e/(1 − h)."""
        design, A, b, N = self.design, self.A, self.design.target, self.design.rows
        top = np.abs(A.T @ b).max()
        if N < 3 or top == 0:
            return 2 * (top or 1.0) / N
        thresholds = top * np.geomspace(1, 1e-5 if design.size < N - 1 else 1e-2, 41)
        path = [soft_least_squares(A, b, threshold) for threshold in thresholds]
        inverses = {(u != 0).tobytes(): np.linalg.pinv(A[:, u != 0]) for u in path}
        scores, rows = np.zeros(len(path)), self.model.weighted(self.data).take(spaced(N, 20_000))
        for part in map(rows.take, chunks(len(rows), design.size)):
            root = root_weights(part)
            Z = root[:, None] * design.centred(part.X, design.from_prior)
            t = root * (part.y - design.scaling.y_centre - design.means[-1])
            level = design.intercept * root / design.total**0.5  # the intercept's column, of length 1
            free = {
                key: 1 - level**2 - np.square(Z[:, np.frombuffer(key, bool)] @ inverse).sum(axis=1)
                for key, inverse in inverses.items()
            }
            scores += [np.square((t - Z @ u) / free[(u != 0).tobytes()].clip(1e-9)).sum() for u in path]
        best = np.argsort(scores, kind="stable")[: 5 if N * design.size <= 1000 else 1].tolist()
        if len(best) > 1:  # with few rows, signs do change: refit the best few without each row
            best = sorted(best, key=lambda k: _refitted_error(Z, t, thresholds[k], level))
        return float(2 * thresholds[best[0]] / N)

    @cached_property
    def theta(self) -> Array:
        slopes = self.design.from_prior @ self.mode[1]
        return np.append(self.mode[2] - self.design.means[:-1] @ slopes, slopes)

    def estimate(self) -> Estimates:
        """ŵ, its λ, and the residual sd, counting a degree of freedom for each weight that is not zero."""
        penalty, u, _ = self.mode
        found: Estimates = {**self.terms.in_units(self.theta)}
        if not self.design.scaling.standardised:
            found["w"] = u  # with its zeros exact
        freedom = max(self.design.rows - self.design.intercept - int(np.count_nonzero(u)), 1)
        residual_sd = np.sqrt((self.design.rss(self.theta) + self.design.roundoff) / freedom)
        sigma = self.model.sigma if is_number(self.model.sigma) else residual_sd
        return found | {"sigma": float(sigma), "penalty": float(penalty)}

    def point(self, X_new: Array) -> Array:
        return self.terms.function(X_new, self.theta)


def soft_least_squares(A: Array, b: Array, threshold: float) -> Array:
    """argmin ½‖b − Au‖² + threshold·‖u‖₁, exactly.

    Au is the shortest x with |A'(b − x)| ≤ threshold, and u holds the multipliers of those constraints. Lawson and
    Hanson solve such a least-distance problem by non-negative least squares, in finitely many steps.
    """
    from scipy.optimize import nnls

    size, lengths = np.linalg.norm(b), np.linalg.norm(A, axis=0)
    if threshold >= np.abs(A.T @ b).max():
        return np.zeros(A.shape[1])
    lengths[lengths == 0] = 1
    G = np.hstack([A / lengths, -A / lengths])
    bounds = (b @ G - threshold / np.tile(lengths, 2)) / size
    v = nnls(np.vstack([G, bounds]), np.append(np.zeros(len(b)), 1), maxiter=100 * len(bounds))[0]
    return np.subtract(*v.reshape(2, -1)) / (1 - bounds @ v) * size / lengths


def _refitted_error(Z: Array, t: Array, threshold: float, level: Array) -> float:
    """The lasso's leave-one-out squared error, on columns and targets that are orthogonal to `level`."""
    total = 0.0
    for n in range(len(t)):
        shift = np.delete(level, n) * level[n] / (1 - level[n] ** 2)  # centres the other rows afresh
        u = soft_least_squares(np.delete(Z, n, 0) + np.outer(shift, Z[n]), np.delete(t, n) + shift * t[n], threshold)
        total += ((t[n] - Z[n] @ u) / (1 - level[n] ** 2)) ** 2
    return total
