"""Gaussian process regression, with priors on the hyperparameters.

    f ~ GP(m, k)        t ~ N(f(X), σ²I)        so that        t ~ N(m, C),  C = K + σ²I

    f(x) | t ~ N(m(x) + k'C⁻¹(t − m), k(x, x) − k'C⁻¹k)

The PyMC model is the definition. The default fit reaches the same posterior through a solver that suits the data.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, as_arrays, as_inputs, centre_and_scale
from .kernels import Matern52, MaternBlend
from .lazy import pm, pt
from .method import Method
from .priors import Flat, Hyper, LogNormal, require_hyper
from .process.composition import Kernel
from .process.covariance import Covariance
from .process.defaults import filled
from .process.latent import latent_function, mean_function, mean_weights, require_textbook
from .process.means import Mean, MeanSetting, require_mean, resolved_mean
from .process.posterior import FixedPosterior, HyperPosterior, KernelPosterior
from .process.referee import conditional
from .solvers.choice import CHOICES, Choice, require_size, settled
from .solvers.dense import require_dense
from .solvers.low_rank import InducingPoints
from .spec import require

BLENDED_ROWS = 2000  # past this the solver is low-rank, and needs a smooth kernel


class GP(Method):
    """Left out, the kernel is `Matern52`; on a table of several inputs, `MaternBlend`, which learns its roughness."""

    kernel: Kernel | None = None
    sigma: Hyper = None
    mean: MeanSetting = None
    solver: Choice = "auto"

    name = "gp"
    title = "Gaussian process, with priors on its hyperparameters"
    refereed_by = "conditional Gaussian, quadrature"
    equations = (
        r"f \sim \mathcal{GP}(m, k_\theta), \quad t_n \sim \mathcal{N}(f(x_n),\ \sigma^2)",
        r"t \mid \theta, \sigma \sim \mathcal{N}(m,\ C), \quad C = K_\theta + \sigma^2 I",
        r"f(x) \mid t, \theta, \sigma \sim \mathcal{N}(m(x) + k^\top C^{-1}(t - m),\ k(x, x) - k^\top C^{-1} k)",
    )

    def build(self, X: ArrayLike, y: ArrayLike, X_new: ArrayLike | None = None) -> Any:
        """With priors, the marginal model, and `f` at `X_new` if given. With none, the latent `f` at X."""
        X, y = as_arrays(X, y)
        require_textbook(len(y))
        covariance, mean = self._with_priors(X, y)._pieces(X, y)
        origin = X.mean(axis=0)  # pm.gp expands ‖x − z‖², which cancels far from zero
        with pm.Model() as model:
            t = pm.Data("t", y)
            if not covariance.priors:
                f = latent_function(covariance, mean, X)
                pm.Normal("y", f, pm.Data("sigma", covariance.noise(covariance.fixed) ** 0.5), observed=t)
                return model
            theta, beta, inputs = covariance.variables(), mean_weights(mean), pm.Data("X", X - origin)
            m, k, sigma = mean_function(mean, beta, X), covariance.pymc(theta, origin), pt.sqrt(covariance.noise(theta))
            gp = pm.gp.Marginal(mean_func=pm.gp.mean.Constant(m), cov_func=k)
            gp.marginal_likelihood("y", inputs, t, sigma=sigma, jitter=0.0)
            if X_new is not None:
                new, given = as_inputs(X_new), {"X": inputs, "y": t - m, "sigma": sigma}
                rest = conditional(k, given, pm.Data("X_new", new - origin), covariance.floor(theta))
                trend = pm.Data("H_new", mean.columns(new)) @ beta if mean.size else 0
                pm.Deterministic("f", model["y_centre"] + trend + rest)
        return model

    def check(self) -> None:
        require(isinstance(self.kernel, Kernel | None), "kernel", self.kernel, "a kernel such as SE()")
        require_hyper("sigma", self.sigma, zero=True)
        require_mean(self.mean)
        known = isinstance(self.solver, InducingPoints) or self.solver in CHOICES
        require(known, "solver", self.solver, f"one of {', '.join(CHOICES)}")
        # The likelihood levels off as any of these grows or shrinks, so an improper prior stays improper.
        settings = [setting for leaf in (self.kernel or Matern52()).leaves for setting in leaf.settings()]
        for name, value in (*settings, ("sigma", self.sigma)):
            require(getattr(value, "proper", True), f"a GP's {name}", value, "a number or a proper prior")

    @property
    def proper(self) -> bool:
        return not isinstance(self.mean, Flat)

    @property
    def durations(self) -> tuple[str, ...]:
        return self.kernel.durations if self.kernel else ()

    @classmethod
    def candidates(cls, X: Array) -> Sequence[Method]:
        return [cls()] if len(X) <= 2000 or X.shape[1] == 1 else []

    def dense(self) -> Self:
        return dataclasses.replace(self, solver="dense")

    def resolve(self, X: Array, y: Array) -> Self:
        require_size(X)
        if self.solver == "dense":
            require_dense(X, 'use solver="auto"')
        model = self._with_priors(X, y)
        return dataclasses.replace(model, solver=settled(self.solver, *model._pieces(X, y), X, y))

    def condition(self, X: Array, y: Array) -> KernelPosterior:
        model = self.resolve(X, y)
        covariance, mean = model._pieces(X, y)
        return (HyperPosterior if covariance.priors else FixedPosterior)(model, X, y, covariance, mean, model.solver)

    def _with_priors(self, X: Array, y: Array) -> Self:
        kernel = self.kernel or (MaternBlend() if X.shape[1] > 1 and len(X) <= BLENDED_ROWS else Matern52())
        level = self.mean if isinstance(self.mean, int | float) else None
        centre, sd = centre_and_scale(y)
        size = np.log(sd if level is None else np.hypot(sd, centre - level))  # what the kernel has to explain
        # The terms of a sum differ in size by orders of magnitude.
        amplitude = LogNormal(float(size), 1.5) if len(kernel.terms()) == 1 else LogNormal(float(size - 1), 2.0)
        return dataclasses.replace(
            self,
            kernel=filled(kernel, X, y, amplitude=amplitude),
            sigma=LogNormal(float(np.log(sd / 5)), 1.5) if self.sigma is None else self.sigma,
            mean=resolved_mean(self.mean, X, y),
        )

    def _pieces(self, X: Array, y: Array) -> tuple[Covariance, Mean]:
        assert self.kernel, "the GP is not resolved"
        return Covariance(self.kernel, self.sigma, X), Mean.of(self.mean, y)
