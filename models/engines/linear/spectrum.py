"""The Gaussian linear model given its precisions α and β, for many (α, β) at once.

One SVD turns the weights into independent coordinates z, with θ₁: = Wz:

    zⱼ ~ N(0, 1/α)        qⱼ ~ N(sⱼzⱼ, 1/β)        and a residual sum of squares that no z can explain.

A proper prior on the intercept adds one more observation of z, through the mean of y: a rank-one update.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import lapack

from ...core.arrays import LOG_2PI, Array
from .design import Design, InterceptPrior


@dataclass(frozen=True, eq=False)
class Spectrum:
    design: Design
    W: Array
    s: Array
    q: Array
    rss: float
    prior: InterceptPrior | None

    @classmethod
    def of(cls, design: Design, prior: InterceptPrior | None, flat: bool) -> Self:
        """Under a `flat` prior on the weights, aliased columns are dropped."""
        B = np.eye(design.size)[:, design.independent] if flat else design.from_prior
        A, rank = design.factor @ B, int(design.independent.sum())
        if flat or design.scaling.standardised or not rank:
            U, s, Vt = np.linalg.svd(A)
        else:
            U, s, Vt = _graded_svd(A)
            lost = np.finfo(float).eps * np.linalg.norm(np.abs(design.factor) @ np.abs(B) @ np.abs(Vt[:rank].T), axis=0)
            if not np.all(lost < 1e-4 * s[:rank]):
                raise ValueError(
                    "these raw terms are too nearly collinear to put a prior on: centre the inputs, lower the degree, "
                    "or leave the prior out so that it acts on standardised columns"
                )
        q, blank = U[:, :rank].T @ design.target, np.zeros(B.shape[1] - rank)
        rss = float(np.square(design.target - U[:, :rank] @ q).sum())
        return cls(design, B @ Vt.T, np.append(s[:rank], blank), np.append(q, blank), max(rss, design.roundoff), prior)

    @cached_property
    def lever(self) -> Array:
        """g: the mean of f is the intercept, where its prior is stated, plus g·z."""
        return (self.design.means[:-1] - self.prior[2]) @ self.W if self.prior else np.zeros_like(self.s)

    @property
    def gap(self) -> float:
        """How far the mean of y lies from the intercept's prior mean."""
        return float(self.design.means[-1]) - (self.prior[0] if self.prior else 0.0)

    def rotated(self, X: Array) -> Array:
        """H, with f = the mean of f + Hz."""
        return self.design.centred(X, self.W)

    def theta(self, level: Array, z: Array) -> Array:
        slopes = z @ self.W.T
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
            spread = self.prior[1] ** 2 + 1 / (design.total * beta) + variance @ self.lever**2
            surprise = self.gap - beta * (variance @ (self.lever * self.s * self.q))
            value -= LOG_2PI + np.log(spread) + surprise**2 / spread
        return value / 2


class Conditional:
    """The posterior of z and of the level (the mean of f over the rows) at each of K pairs (α, β)."""

    def __init__(self, spectrum: Spectrum, alpha: Array, beta: Array) -> None:
        self.spectrum, self.beta = spectrum, beta
        design, g = spectrum.design, spectrum.lever
        self.variance = 1 / (alpha[:, None] + np.outer(beta, spectrum.s**2))
        before = beta[:, None] * self.variance * (spectrum.s * spectrum.q)
        # The mean of y observes g·z, blurred by the intercept's prior and by the noise of a mean.
        noise = design.intercept / (design.total * beta)
        self.blur = noise + (spectrum.prior[1] ** 2 if spectrum.prior else np.inf)
        self.gain = self.variance * g
        self.spread = self.blur + self.gain @ g
        self.mean = before + self.gain * ((spectrum.gap - before @ g) / self.spread)[:, None]
        self.pull = noise / self.blur  # the share of the level that its prior decides
        self.level_variance = noise * (1 - self.pull)

    def level(self, z: Array) -> Array:
        return self.spectrum.design.means[-1] - self.pull * (self.spectrum.gap - z @ self.spectrum.lever)

    def moments(self, H: Array, level: Array | float = 1.0) -> tuple[Array, Array]:
        """Mean and variance, K×n, of level·(the level) + Hz."""
        mean = self.mean @ H.T + self.level(self.mean)[:, None] * level
        variance = self.variance @ np.square(H).T + self.level_variance[:, None] * np.square(level)
        if self.spectrum.lever.any():
            pull, along, own = self.pull[:, None] * level, self.gain @ H.T, (self.gain @ self.spectrum.lever)[:, None]
            variance += pull * (2 * along + pull * own) - np.square(along + pull * own) / self.spread[:, None]
        return mean, variance.clip(0)

    def draw(self, rng: np.random.Generator, stretch: Array) -> Array:
        """A θ for each `stretch` of the sds, from its own pair or the only one. Matheron's rule makes the update."""
        error = np.sqrt(self.variance) * rng.normal(size=(len(stretch), self.mean.shape[1]))
        if self.spectrum.prior:
            seen = error @ self.spectrum.lever + np.sqrt(self.blur) * rng.normal(size=len(error))
            error -= self.gain * (seen / self.spread)[:, None]
        z = self.mean + stretch[:, None] * error
        level = self.level(z) + stretch * np.sqrt(self.level_variance) * rng.normal(size=len(z))
        return self.spectrum.theta(level, z)


def _graded_svd(A: Array) -> tuple[Array, Array, Array]:
    """Jacobi's SVD keeps small singular values accurate where columns differ in scale, as raw powers do."""
    rows, size = A.shape
    s, U, V, scale, _, _ = lapack.dgejsv(np.vstack([A, np.zeros((max(size - rows, 0), size))]), joba=2)
    return U[:rows], s * scale[0] / scale[1], V.T
