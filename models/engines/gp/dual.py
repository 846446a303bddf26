"""Kernel ridge's engine: a fixed Gaussian process, stretched by an unknown σ."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Array, Draws, as_inputs, chunks
from ...core.lazy import Model, Tensor
from ...core.mixture import Mixture
from ...core.protocols import Estimates, Marginal, Whitening
from ...core.sample import Note, Progress, Sample
from ...kernel_ridge import KernelRidge
from .fixed import FixedPosterior
from .process import misfit, weights
from .solvers.dense import Dense


class DualPosterior(FixedPosterior[KernelRidge]):
    """Every variance of the process with noise λ is multiplied by σ²/λ, which is S/χ²(df) a posteriori."""

    exact_loo_rows, refit_rows = 60, 2000

    @property
    def penalty(self) -> float:
        return float(self.covariance.noise(self.theta))

    @property
    def df(self) -> int:
        return len(self.y) - self.mean.size

    @cached_property
    def misfit(self) -> float:
        """S = (t − b)'(K + λI)⁻¹(t − b)"""
        return max(0.0, float(misfit(self.mean, self.process.grams(self.theta[None])[1][0])))

    @property
    def degenerate(self) -> bool:
        return not self.model.sigma and not (self.df and self.misfit)

    @property
    def sigma(self) -> float:
        """As given, or its estimate."""
        return self.model.sigma or (self.penalty * self.misfit / max(self.df, 1)) ** 0.5

    def textbook(self) -> Model:
        if self.degenerate:
            raise ValueError("the mean alone fits these rows exactly, so sigma has no posterior; give it a value")
        return super().textbook()

    def stretch_in(self, model: Model) -> Tensor | float:
        return (self.model.sigma or model["sigma"]) / self.penalty**0.5

    def coordinates(self, model: Model) -> Sequence[Whitening]:
        noise = [] if self.model.sigma else [Whitening(("sigma",), np.log(self.sigma))]
        return [*noise, *super().coordinates(model)]

    @cached_property
    def dual(self) -> Array:
        """The dual weights, a = (K + λI)⁻¹(t − b)."""
        solved = self.process.solver.precision(np.arange(len(self.y)))(self.theta)[0]
        beta = weights(self.mean, self.process.grams(self.theta[None])[1][0])[0]
        return solved[:, -1] - solved[:, :-1] @ beta

    def _solve(self, B: Array) -> Array:
        if not isinstance(self.process.solver, Dense):
            raise ValueError('the equivalent kernel needs the dense solver; use solver="dense"')
        return self.process.solver.solve(self.theta, B)

    def equivalent_kernel(self, X_new: ArrayLike) -> Array:
        """The weight of each training target in each prediction: y(x) = Σ k̂(x, xₙ)·tₙ, about a fixed mean."""
        X_new, H = as_inputs(X_new), self.mean.columns(self.X)
        smoother, solved = self._solve(self.covariance.matrix(self.theta, self.X, X_new)).T, self._solve(H)
        return smoother + (self.mean.columns(X_new) - smoother @ H) @ np.linalg.solve(H.T @ solved, solved.T)

    def estimate(self) -> Estimates:
        return super().estimate() | {"sigma": self.sigma, "penalty": self.model.penalty or 0.0, "dual": self.dual}

    def point(self, X_new: Array) -> Array:
        if not isinstance(self.process.solver, Dense):
            return super().point(X_new)
        beta = weights(self.mean, self.process.grams(self.theta[None])[1][0])[0]
        parts = [
            self.covariance.matrix(self.theta, X_new[at], self.X) @ self.dual for at in chunks(len(X_new), len(self.y))
        ]
        return self.mean.offset + (self.mean.columns(X_new) @ beta + np.concatenate([np.empty(0), *parts]))

    def draw_scales(self, rng: np.random.Generator, size: int) -> Draws:
        return {} if self.model.sigma else {"sigma": np.sqrt(self.penalty * self.misfit / rng.chisquare(self.df, size))}

    def _mixture(self, loc: Array, f_variance: Array, noise: Array | float, draws: Draws | None) -> Mixture:
        if draws or self.model.sigma:
            stretch = self.model.stretch(draws or {})
            return Mixture(loc, stretch * np.sqrt(f_variance + noise), stretch * np.sqrt(f_variance))
        return _student(loc, f_variance, noise, self.misfit, self.df)

    def held_out(self, rows: Array, draws: Draws | None) -> Mixture:
        if draws or self.model.sigma:
            return super().held_out(rows, draws)
        error, variance = self.process.held_out(self.theta[None], rows)
        others = (self.misfit - error**2 / variance).clip(0)  # S without the row
        noise = self.noise.take(rows).variance(self.penalty)
        return _student(self.y[rows] - error, (variance - noise).clip(0), noise, others, self.df - 1)

    def draw(self, rng: np.random.Generator, chains: int, draws: int | None, progress: Progress) -> Sample:
        return Sample({}, "exact", independent=True) if self.degenerate else super().draw(rng, chains, draws, progress)

    def marginals(self) -> Mapping[str, Marginal]:
        return {} if self.degenerate else super().marginals()

    def notes(self, features: Sequence[str]) -> Sequence[Note]:
        text = "The mean alone fits these rows exactly, which leaves nothing to estimate the noise from."
        return [Note(text, "inconclusive")] if self.degenerate else super().notes(features)

    def marginal_likelihood(self, draws: Draws) -> Array:
        variance = np.ravel(self.model.stretch(draws)) ** 2
        return super().marginal_likelihood(draws) + (self.misfit * (1 - 1 / variance) - self.df * np.log(variance)) / 2


def _student(loc: Array, f_variance: Array, noise: Array | float, misfit: Array | float, df: int) -> Mixture:
    if df < 1:
        return Mixture(loc, np.full(loc.shape, np.inf), np.inf)
    return Mixture(loc, np.sqrt(misfit / df * (f_variance + noise)), np.sqrt(misfit / df * f_variance), df)
