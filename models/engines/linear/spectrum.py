"""The Gaussian linear model given its precisions α and β, for many (α, β) at once.

One SVD turns the weights into independent coordinates z, with θ₁: = Wz:

    zⱼ ~ N(0, 1/α)        qⱼ ~ N(sⱼzⱼ, 1/β)        and a residual sum of squares that no z can explain.

A proper prior on the intercept adds one more observation of z, through the mean of y: a rank-one update.

With far more terms than rows the spectrum is thin: W has only the directions that the data see. In all the others the
weights keep their prior, so one last z stands for them together.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import lapack

from ...core.arrays import LOG_2PI, Array, chunks
from ...core.threads import in_threads
from ...parts.linear import InterceptPrior
from ...parts.matrices import Matrix, dense, identity
from .design import Design

FEW_TERMS = 100  # up to which a square W costs nothing


@dataclass(frozen=True, eq=False)
class Spectrum:
    design: Design
    W: Array
    s: Array
    q: Array
    rss: float
    prior: InterceptPrior | None
    V: Array | None = None  # in a thin spectrum, the directions of z among the weights that the prior acts on

    @classmethod
    def of(cls, design: Design, prior: InterceptPrior | None, flat: bool, square: bool = False) -> Self:
        """Under a `flat` prior on the weights, aliased columns are dropped. One that is `square` is never thin."""
        B = identity(design.size)[:, design.independent] if flat else design.prior_axes
        A, rank = design.factor @ B, int(design.independent.sum())
        thin = not square and B.shape[1] > max(len(A) + 2, FEW_TERMS)
        if flat or design.scaling.standardised or not rank:
            U, s, Vt = _wide_svd(A) if thin else np.linalg.svd(A)
        else:
            U, s, Vt = _graded_svd(A, thin)
            lost = np.finfo(float).eps * np.linalg.norm(np.abs(design.factor) @ abs(B) @ np.abs(Vt[:rank].T), axis=0)
            if not np.all(lost < 1e-4 * s[:rank]):
                raise ValueError(
                    "these raw terms are too nearly collinear to put a prior on: centre the inputs, lower the degree, "
                    "or leave the prior out so that it acts on standardised columns"
                )
        V = Vt.T
        if thin:
            seen = _lever(design, prior) @ B
            V = np.column_stack([V[:, :rank], _new_direction(V[:, :rank], seen), np.zeros(len(V))])
        q, blank = U[:, :rank].T @ design.target, np.zeros(V.shape[1] - rank)
        rss = max(float(np.square(design.target - U[:, :rank] @ q).sum()), design.roundoff)
        return cls(design, B @ V, np.append(s[:rank], blank), np.append(q, blank), rss, prior, V if thin else None)

    @cached_property
    def lever(self) -> Array:
        """g: the mean of f is the intercept, where its prior is stated, plus g·z."""
        return _lever(self.design, self.prior) @ self.W

    @property
    def gap(self) -> float:
        """How far the mean of y lies from the intercept's prior mean."""
        return float(self.design.means[-1]) - (self.prior.mean if self.prior else 0.0)

    def rotated(self, X: Array) -> Array:
        """H, with f = the mean of f + Hz."""
        if self.V is None:
            return self.design.centred(X, self.W)
        return self.along(self.design.terms.columns(X) - self.design.means[:-1])

    def along(self, A: Matrix) -> Array:
        """H, such that each element of Aθ₁: is distributed as that of Hz."""
        H = A @ self.W
        if self.V is not None:
            A = A @ self.design.prior_axes
            whole = (A * A).sum(axis=1)
            unseen = whole - np.square(H).sum(axis=1)
            cancels = np.flatnonzero(unseen < 1e-4 * whole)
            unseen[cancels] = np.square(dense(A[cancels]) - H[cancels] @ self.V.T).sum(axis=1)
            H[:, -1] = np.sqrt(unseen)
        return H

    def theta(self, level: Array, z: Array, from_prior: Array | None = None) -> Array:
        """Where the data see nothing, the weights of a thin spectrum are those of a draw `from_prior`, or zero."""
        if self.V is None or from_prior is None:
            slopes = z @ self.W.T
        else:
            slopes = (z - from_prior @ self.V) @ self.V.T + from_prior
            slopes = slopes if self.design.scaling.standardised else slopes @ self.design.prior_axes.T
        return np.column_stack([level - slopes @ self.design.means[:-1], slopes])

    def log_marginal(self, alpha: Array, beta: Array) -> Array:
        """log p(y | α, β). Where α = 0 or the intercept is flat, it holds up to a constant."""
        design = self.design
        variance = 1 / (alpha[:, None] + np.outer(beta, self.s**2))
        value = np.log(variance).sum(axis=1) + len(self.s) * np.log(np.where(alpha > 0, alpha, 1))
        value -= beta * (self.rss + alpha * (variance @ self.q**2))
        value += (design.rows - design.intercept) * (np.log(beta) - LOG_2PI) - design.intercept * np.log(design.total)
        value += design.log_weights
        if self.prior:
            spread = self.prior.sd**2 + 1 / (design.total * beta) + variance @ self.lever**2
            innovation = self.gap - beta * (variance @ (self.lever * self.s * self.q))
            value -= LOG_2PI + np.log(spread) + innovation**2 / spread
        return value / 2


class Conditional:
    """The posterior of z and of the level (the mean of f over the rows) at each of K pairs (α, β)."""

    def __init__(self, spectrum: Spectrum, alpha: Array, beta: Array) -> None:
        self.spectrum, self.alpha, self.beta = spectrum, alpha, beta
        design, g = spectrum.design, spectrum.lever
        self.variance = 1 / (alpha[:, None] + np.outer(beta, spectrum.s**2))
        before = beta[:, None] * self.variance * (spectrum.s * spectrum.q)
        # The mean of y observes g·z, with the variance of the intercept's prior and of a mean: a Kalman update.
        noise = design.intercept / (design.total * beta)
        self.observation_variance = noise + (spectrum.prior.sd**2 if spectrum.prior else np.inf)
        self.gain = self.variance * g
        self.spread = self.observation_variance + self.gain @ g  # the innovation's variance
        self.innovation = (spectrum.gap - before @ g) / self.spread  # over that variance
        self.mean = before + self.gain * self.innovation[:, None]
        self.pull = noise / self.observation_variance  # the share of the level that its prior decides
        self.level_variance = noise * (1 - self.pull)

    def level(self, z: Array) -> Array:
        return self.spectrum.design.means[-1] - self.pull * (self.spectrum.gap - z @ self.spectrum.lever)

    def moments(self, H: Array, level: Array | float = 1.0) -> tuple[Array, Array]:
        """Mean and variance, K×n, of level·(the level) + Hz."""
        mean = self.mean @ H.T + self.level(self.mean)[:, None] * level
        variance = self.variance @ np.square(H).T + self.level_variance[:, None] * np.square(level)
        return mean, (variance + self._update(H, level)).clip(0)

    def _update(self, H: Array, level: Array | float) -> Array | float:
        """What the intercept's prior adds to that variance, where it bears on z."""
        if not self.spectrum.lever.any():
            return 0.0
        pull, along, own = self.pull[:, None] * level, self.gain @ H.T, (self.gain @ self.spectrum.lever)[:, None]
        return pull * (2 * along + pull * own) - np.square(along + pull * own) / self.spread[:, None]

    def residuals(self, H: Array, t: Array, weights: Array | float) -> tuple[Array, Array]:
        """For training rows with targets t: each one's residual, and one minus its leverage, or NaN if that is lost."""
        spectrum, design, (mean, variance) = self.spectrum, self.spectrum.design, self.moments(H)
        beta = self.beta[:, None] * weights
        residual, free = t - mean, 1 - beta * variance
        free[free < 1e-9] = np.nan
        if design.size + design.intercept < design.rows or not self.alpha.all():
            return residual, free
        # Least squares would pass through these rows, so both are the prior's doing alone, and need no subtraction.
        U = H / np.where(spectrum.s > 0, spectrum.s, np.inf)
        through = np.abs(1 - weights * (design.intercept / design.total + np.square(U).sum(axis=1))) < 1e-11
        shrunk, pull = self.alpha[:, None] * self.variance, self.pull[:, None]
        level_gap = spectrum.gap - self.mean @ spectrum.lever
        moved = (self.gain @ H.T) * self.innovation[:, None] - pull * level_gap[:, None]
        left = weights * (shrunk @ np.square(U).T + pull / design.total) - beta * self._update(H, 1.0)
        return np.where(through, shrunk @ (U * spectrum.q).T - moved, residual), np.where(through, left, free)

    def draw(self, rng: np.random.Generator, stretch: Array) -> Array:
        """A θ for each `stretch` of the sds, from its own pair or the only one. Matheron's rule makes the update."""
        error = np.sqrt(self.variance) * rng.normal(size=(len(stretch), self.mean.shape[1]))
        if self.spectrum.prior:
            seen = error @ self.spectrum.lever + np.sqrt(self.observation_variance) * rng.normal(size=len(error))
            error -= self.gain * (seen / self.spread)[:, None]
        z = self.mean + stretch[:, None] * error
        level = self.level(z) + stretch * np.sqrt(self.level_variance) * rng.normal(size=len(z))
        if (V := self.spectrum.V) is None:
            return self.spectrum.theta(level, z)
        theta, sd = np.empty((len(z), len(V) + 1)), stretch / np.sqrt(self.alpha)

        def fill(job: tuple[slice, np.random.Generator]) -> None:
            part, own = job
            from_prior = sd[part, None] * own.standard_normal((len(z[part]), len(V)))
            theta[part] = self.spectrum.theta(level[part], z[part], from_prior)

        parts = list(chunks(len(z), len(V), 500_000))
        list(in_threads(fill, list(zip(parts, rng.spawn(len(parts)), strict=True))))
        return theta


def _lever(design: Design, prior: InterceptPrior | None) -> Array:
    """From where the intercept's prior is stated to the centre of the data. As a rule that is rounding error alone."""
    lever = design.means[:-1] - prior.at if prior else np.zeros(design.size)
    return np.where(np.abs(lever) < 1e-13, 0.0, lever)


def _new_direction(V: Array, x: Array) -> Array:
    """The unit vector along what the orthonormal V leaves of x, or zeros if that is nothing."""
    rest = x - V @ (x @ V)
    rest -= V @ (rest @ V)  # twice is enough for orthogonality
    length = np.linalg.norm(rest)
    return rest / length if length > 1e-14 * np.linalg.norm(x) else 0 * rest


def _wide_svd(A: Array) -> tuple[Array, Array, Array]:
    """Through AA', which is several times quicker, unless squaring would cost the small values over four digits."""
    squares, U = np.linalg.eigh(A @ A.T)
    if not len(A) or squares[0] <= 1e-4 * squares[-1]:
        return np.linalg.svd(A, full_matrices=False)
    s, U = np.sqrt(squares[::-1]), U[:, ::-1]
    return U, s, (U / s).T @ A


def _graded_svd(A: Array, thin: bool = False) -> tuple[Array, Array, Array]:
    """Jacobi's SVD keeps small singular values accurate where columns differ in scale, as raw powers do."""
    if thin:
        V, s, Ut = _graded_svd(A.T)
        return Ut.T, s, V.T
    rows, size = A.shape
    s, U, V, scale, _, _ = lapack.dgejsv(np.vstack([A, np.zeros((max(size - rows, 0), size))]), joba=2)
    return U[:rows], s * scale[0] / scale[1], V.T
