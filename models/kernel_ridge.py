"""Kernel ridge regression: ridge in its dual form, as the mode of a posterior over functions.

    f ~ N(0, (σ²/λ)K)        t ~ N(b + f, σ²I)        a = (K + λI)⁻¹(t − b)        y(x) = b + k(x)'a

That is a Gaussian process with noise λ, stretched by σ/√λ. The intercept b and log σ have flat priors. Left out, λ
and the lengthscale minimise the exact leave-one-out squared error.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, Draws, as_arrays, as_inputs, chunks
from .kernels import SE
from .lazy import pm
from .method import Marginal, Method, Note, Progress, Referee, Sample
from .mixture import Mixture
from .priors import Flat, LogFlat, Normal, Prior, hyper_variable, require_hyper
from .process.composition import Kernel
from .process.covariance import Covariance
from .process.defaults import filled
from .process.latent import latent_function
from .process.means import Mean, MeanSetting, require_mean, resolved_mean
from .process.posterior import FixedPosterior
from .process.process import misfit, weights
from .process.tuning import tune
from .solvers.dense import require_dense
from .spec import require

MAX_INPUTS = 2000


class KernelRidge(Method):
    kernel: Kernel = SE()
    penalty: float | None = None
    mean: MeanSetting = None
    sigma: float | None = None

    name = "kernel-ridge"
    title = "Kernel ridge regression: ridge in its dual form"
    refereed_by = "(K+λI)⁻¹t, Student's t"
    equations = (
        r"f \sim \mathcal{N}(0,\ \sigma^2 K / \lambda), \quad t_n \sim \mathcal{N}(b + f_n,\ \sigma^2)",
        r"a = (K + \lambda I)^{-1}(t - b), \quad y(x) = b + k(x)^\top a",
    )

    def build(self, X: ArrayLike, y: ArrayLike) -> Any:
        given = self.condition(*as_arrays(X, y))
        with pm.Model() as model:
            sigma = pm.Data("sigma", float(self.sigma)) if self.sigma else given.noise_variable()
            stretch = sigma / pm.Data("root_penalty", given.penalty**0.5)
            f = latent_function(given.covariance, given.mean, given.X, stretch, given.typical_stretch)
            pm.Normal("y", f, sigma, observed=pm.Data("t", given.y))
        return model

    def check(self) -> None:
        require(isinstance(self.kernel, Kernel), "kernel", self.kernel, "a kernel such as SE()")
        require_hyper("penalty", self.penalty)
        require_hyper("sigma", self.sigma)
        require_mean(self.mean)
        require(not isinstance(self.mean, Normal), "kernel ridge's mean", self.mean, "a number or a basis")
        settings = [setting for leaf in self.kernel.leaves for setting in leaf.settings()]
        for name, value in (*settings, ("penalty", self.penalty), ("sigma", self.sigma)):
            require(not isinstance(value, Prior), f"kernel ridge's {name}", value, "a number (GP takes priors)")

    @property
    def proper(self) -> bool:
        return self.sigma is not None and isinstance(self.mean, int | float)

    @property
    def tuned(self) -> tuple[str, ...]:
        settings = (setting for leaf in self.kernel.leaves for setting in (*leaf.settings(), ("penalty", self.penalty)))
        searched = ("lengthscale", "period", "penalty")
        return tuple(dict.fromkeys(name for name, value in settings if value is None and name in searched))

    @property
    def durations(self) -> tuple[str, ...]:
        return self.kernel.durations

    @classmethod
    def candidates(cls, X: Array) -> Sequence[Method]:
        return [cls()] if len(X) <= 2000 else []

    def dense(self) -> Self:
        return self

    def resolve(self, X: Array, y: Array) -> Self:
        if X.shape[1] > MAX_INPUTS:
            raise ValueError(f"kernel ridge is limited to {MAX_INPUTS:,} inputs, not {X.shape[1]:,}; use Ridge")
        require_dense(X, "use GP, which has solvers for more")
        setting = Flat() if self.mean is None else resolved_mean(self.mean, X, y)
        mean = Mean.of(setting, y, flat=True)
        if np.linalg.matrix_rank(mean.columns(X)) < mean.size:
            raise ValueError("the mean function's terms are collinear on these rows; use a smaller basis")
        kernel = filled(self.kernel, X, y, amplitude=1.0, raw=self.penalty is not None)
        kernel, penalty = tune(kernel, self.penalty, mean, X, y)
        return dataclasses.replace(self, kernel=kernel, penalty=penalty, mean=setting)

    def condition(self, X: Array, y: Array) -> "DualPosterior":
        model = self.resolve(X, y)
        assert model.penalty is not None
        covariance = Covariance(model.kernel, model.penalty**0.5, X)
        return DualPosterior(model, X, y, covariance, Mean.of(model.mean, y, flat=True), "dense")


class DualPosterior(FixedPosterior):
    """Every variance of the process with noise λ is multiplied by σ²/λ, which is S/χ²(df) a posteriori."""

    exact_loo_rows = 60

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
    def typical_stretch(self) -> float:
        """The size of σ/√λ, as a unit for NUTS."""
        return float(
            (self.model.sigma or self.mean.unit or np.abs(self.y - self.mean.offset).max()) / self.penalty**0.5
        )

    def noise_variable(self) -> Any:
        if self.degenerate:
            raise ValueError("the mean alone fits these rows exactly, so sigma has no posterior; give it a value")
        return hyper_variable("sigma", LogFlat(), unit=self.typical_stretch * self.penalty**0.5)

    @cached_property
    def dual(self) -> Array:
        """a"""
        solved, beta = (
            self._solve(self.process.solver.R),
            weights(self.mean, self.process.grams(self.theta[None])[1][0])[0],
        )
        return solved[:, -1] - solved[:, :-1] @ beta

    def _solve(self, B: Array) -> Array:
        solver: Any = self.process.solver
        return solver.solve(self.theta, B)

    def equivalent_kernel(self, X_new: ArrayLike) -> Array:
        """The weight of each training target in each prediction: y(x) = Σ k̂(x, xₙ)·tₙ, about a fixed mean."""
        X_new, H = as_inputs(X_new), self.mean.columns(self.X)
        smoother, solved = self._solve(self.covariance.matrix(self.theta, self.X, X_new)).T, self._solve(H)
        return smoother + (self.mean.columns(X_new) - smoother @ H) @ np.linalg.solve(H.T @ solved, solved.T)

    def estimate(self) -> dict[str, Any]:
        sigma = self.model.sigma or (self.penalty * self.misfit / max(self.df, 1)) ** 0.5
        return super().estimate() | {"sigma": sigma, "penalty": self.model.penalty, "dual": self.dual}

    def point(self, X_new: Array) -> Array:
        beta = weights(self.mean, self.process.grams(self.theta[None])[1][0])[0]
        parts = [
            self.covariance.matrix(self.theta, X_new[at], self.X) @ self.dual for at in chunks(len(X_new), len(self.y))
        ]
        return self.mean.offset + (self.mean.columns(X_new) @ beta + np.concatenate([np.empty(0), *parts]))

    def _stretch(self, draws: Draws) -> Array | float:
        return (self.model.sigma or draws["sigma"][:, None]) / self.penalty**0.5

    def _scales(self, rng: np.random.Generator, size: int) -> Draws:
        return {} if self.model.sigma else {"sigma": np.sqrt(self.penalty * self.misfit / rng.chisquare(self.df, size))}

    def _mixture(self, loc: Array, f_variance: Array, noise: Array | float, draws: Draws | None) -> Mixture:
        if draws or self.model.sigma:
            stretch = self._stretch(draws or {})
            return Mixture(loc, stretch * np.sqrt(f_variance + noise), stretch * np.sqrt(f_variance))
        return _student(loc, f_variance, noise, self.misfit, self.df)

    def held_out(self, rows: Array, draws: Draws | None) -> Mixture:
        if draws or self.model.sigma:
            return super().held_out(rows, draws)
        error, variance = self.process.held_out(self.theta[None], rows)
        others = (self.misfit - error**2 / variance).clip(0)  # S without the row
        return _student(self.y[rows] - error, (variance - self.penalty).clip(0), self.penalty, others, self.df - 1)

    def draw(self, rng: np.random.Generator, chains: int, draws: int | None, progress: Progress) -> Sample:
        return Sample({}, "exact", independent=True) if self.degenerate else super().draw(rng, chains, draws, progress)

    def prior_functions(self, X_new: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array] | None:
        drawn = super().prior_functions(X_new, size, rng)
        stretch = self._stretch({}) if drawn else 0.0
        return drawn and (self.mean.offset + stretch * (drawn[0] - self.mean.offset), stretch * drawn[1])

    def reported(self, draws: Draws) -> list[str]:
        return [name for name in ("sigma", "intercept", "w", "f") if name in draws]

    def marginals(self) -> Mapping[str, Marginal]:
        return {} if self.degenerate else super().marginals()

    def notes(self, features: Sequence[str]) -> Sequence[Note]:
        text = "The mean alone fits these rows exactly, which leaves nothing to estimate the noise from."
        return [Note(text, "inconclusive")] * self.degenerate

    def log_evidence(self) -> float:
        variance = self._stretch({}) ** 2
        return float(super().log_evidence() + (self.misfit * (1 - 1 / variance) - self.df * np.log(variance)) / 2)

    def referee(self) -> Referee | None:
        return None if self.degenerate else super().referee()


def _student(loc: Array, f_variance: Array, noise: Array | float, misfit: Array | float, df: int) -> Mixture:
    if df < 1:
        return Mixture(loc, np.full(loc.shape, np.inf), np.inf)
    return Mixture(loc, np.sqrt(misfit / df * (f_variance + noise)), np.sqrt(misfit / df * f_variance), df)
