"""Gaussian process regression, with priors on the hyperparameters.

    f ~ GP(m, k)        t ~ N(f(X), σ²I)        so that        t ~ N(m, C),  C = K + σ²I

    f(x) | t ~ N(m(x) + k'C⁻¹(t − m), k(x, x) − k'C⁻¹k)

The PyMC model is the definition. The default fit reaches the same posterior through a solver that suits the data.
"""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .core.arrays import Array, as_arrays, centre_and_scale, varying
from .core.lazy import Model, pm, pt
from .core.method import ENGINES, Problem, Referee
from .core.observations import Observations
from .core.spec import require
from .parts.inducing import Frozen, require_solver
from .parts.kernels.composition import Kernel
from .parts.kernels.covariance import Covariance
from .parts.kernels.defaults import filled
from .parts.kernels.library import Matern52, MaternBlend
from .parts.means import MeanSetting, mean_func, require_mean, resolved_mean
from .parts.priors import Flat, Hyper, LogNormal, prior, require_hyper
from .referees import marginal_gp
from .referees.process import KernelMethod


class GP(KernelMethod):
    """Left out, the kernel is `Matern52`; on a table of several inputs, `MaternBlend`, which learns its roughness.

    `sigma` is the sd of the noise. `mean` is a number, a prior or a basis.

    >>> zoo.fit(GP(SE() + Periodic()), data)
    """

    kernel: Kernel | None = None
    sigma: Hyper = None
    mean: MeanSetting = None
    solver: str | Frozen = "auto"

    name = "gp"
    title = "Gaussian process, with priors on its hyperparameters"
    refereed_by = "conditional Gaussian, quadrature"
    equations = (
        r"f \sim \mathcal{GP}(m, k_\theta), \quad t_n \sim \mathcal{N}(f(x_n),\ \sigma^2)",
        r"t \mid \theta, \sigma \sim \mathcal{N}(m,\ C), \quad C = K_\theta + \sigma^2 I",
        r"f(x) \mid t, \theta, \sigma \sim \mathcal{N}(m(x) + k^\top C^{-1}(t - m),\ k(x, x) - k^\top C^{-1} k)",
    )

    def build(self, X: ArrayLike, y: ArrayLike) -> Model:
        """`model.gp` is the `pm.gp` object, whose `conditional` predicts."""
        inputs, y = as_arrays(X, y)
        spec = self.with_defaults(inputs, y)
        assert spec.kernel
        with pm.Model(coords=spec.coords(X)) as model:
            X, t = pm.Data("X", inputs, dims=("row", "input")), pm.Data("t", y, dims="row")
            mean, cov = mean_func(spec.mean), spec.kernel.cov_func(inputs, spec.recoding)
            noise = spec.above_rounding(prior("sigma", spec.sigma) ** 2, cov, X)
            if spec.is_latent(inputs):
                share = spec.jitter_share(inputs)
                model.gp = pm.gp.Latent(mean_func=mean, cov_func=cov + pm.gp.cov.WhiteNoise(pt.sqrt(share * noise)))
                f = model.gp.prior("f", X, reparameterize=False, jitter=0.0, dims="row")
                pm.Normal("y", f, pt.sqrt((1 - share) * noise), observed=t, dims="row")
            else:
                model.gp = pm.gp.Marginal(mean_func=mean, cov_func=cov)
                model.gp.marginal_likelihood("y", X, t, sigma=pt.sqrt(noise), jitter=0.0, dims="row")
        return model

    def with_defaults(self, X: Array, y: Array) -> Self:
        """With a prior for all that was left out."""
        kernel = self.kernel or (MaternBlend() if varying(X) > 1 else Matern52())
        level = self.mean if isinstance(self.mean, int | float) else None
        centre, sd = centre_and_scale(y)
        size = np.log(sd if level is None else np.hypot(sd, centre - level))  # what the kernel has to explain
        # The terms of a sum differ in size by orders of magnitude.
        amplitude = LogNormal(float(size), 1.5) if len(kernel.terms()) == 1 else LogNormal(float(size - 1), 2.0)
        return self.replaced(
            kernel=filled(kernel, self.recoding(X), y, amplitude=amplitude),
            sigma=LogNormal(float(np.log(sd / 5)), 1.5) if self.sigma is None else self.sigma,
            mean=resolved_mean(self.mean, X, y, self.recoding),
        )

    def resolve(self, X: Array, y: Array) -> Self:
        """The engine settles the solver too."""
        return self.resolved_by_engine(X, y) if GP in ENGINES else self.with_defaults(X, y)

    def check(self) -> None:
        require(isinstance(self.kernel, Kernel | None), "kernel", self.kernel, "a kernel such as SE()")
        require_hyper("sigma", self.sigma, zero=True)
        require_mean(self.mean)
        require_solver(self.solver)
        # The likelihood levels off as any of these grows or shrinks, so an improper prior stays improper.
        settings = [setting for leaf in (self.kernel or Matern52()).leaves for setting in leaf.settings()]
        for name, value in (*settings, ("sigma", self.sigma)):
            require(getattr(value, "proper", True), f"a GP's {name}", value, "a number or a proper prior")

    @property
    def proper(self) -> bool:
        return not isinstance(self.mean, Flat)

    # The closed form

    def covariance(self, X: Array) -> Covariance:
        assert self.kernel, "the GP is not resolved"
        return Covariance(self.kernel, self.sigma, X, self.recoding)

    def solvable(self, problem: Problem[Self]) -> Problem[Self]:
        """Quadrature takes three hyperparameters: the noise and an amplitude first."""
        problem = Problem(self.replaced(solver="dense"), problem.data, problem.reductions)
        if not self.covariance(problem.data.X).hypers:
            return super().solvable(problem)
        problem = problem.on_at_most(marginal_gp.MOST_ROWS)
        integral = marginal_gp.MarginalGP(self, problem.data)
        covariance, free = integral.covariance, integral.covariance.free.tolist()
        if len(free) <= marginal_gp.MOST_FREE:
            return problem
        assert self.kernel
        first = [covariance.names["sigma"].start, covariance.slots[0]["amplitude"].start]
        kept = list(dict.fromkeys(index for index in (*first, *free) if index in free))[: marginal_gp.MOST_FREE]
        kernel, sigma = covariance.pinned(self.kernel, covariance.at(integral.mode()), kept)
        words = f"with {len(free) - len(kept)} of the {len(free)} hyperparameters fixed"
        return problem.reduced(words, problem.method.replaced(kernel=kernel, sigma=sigma))

    def referee(self, data: Observations) -> Referee | None:
        return super().referee(data) if self.is_latent(data.X) else marginal_gp.MarginalGP(self, data).referee()
