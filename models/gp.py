"""Gaussian process regression, with priors on the hyperparameters.

    f ~ GP(m, k)        t ~ N(f(X), σ²I)        so that        t ~ N(m, C),  C = K + σ²I

    f(x) | t ~ N(m(x) + k'C⁻¹(t − m), k(x, x) − k'C⁻¹k)

With another family, t ~ Family(f(X)) on the scale of its link, and f cannot be integrated out.

The PyMC model is the definition. The default fit reaches the same posterior through a solver that suits the data.
"""

from dataclasses import field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .core.arrays import Array, Draws, as_arrays, centre_and_scale, varying
from .core.inputs import Inputs
from .core.lazy import Model, pm, pt
from .core.method import ENGINES, Posterior, Problem, Referee
from .core.observations import Observations
from .core.spec import require, require_count
from .parts.hyperparameters import Hyperparameters
from .parts.inducing import Frozen, require_solver
from .parts.kernels.composition import Kernel
from .parts.kernels.covariance import Covariance
from .parts.kernels.defaults import filled
from .parts.kernels.library import Matern52, MaternBlend
from .parts.means import MeanSetting, mean_func, require_mean, resolved_mean
from .parts.priors import Flat, Hyper, LogNormal, prior, require_hyper, require_proper
from .referees import latent_gp, marginal_gp
from .referees.latent_gp import FamilyMethod
from .referees.process import MOST_ROWS

NUTS_ROWS = 24  # of a family's model, that a validation samples


class GP(FamilyMethod):
    """Gaussian process regression, with priors on the hyperparameters.

    Args:
        kernel: Left out, it is `Matern52`; on a table of several inputs, `MaternBlend`, which learns its roughness.
            With a date input it is chosen from trends, seasons and short-term terms; `structure` says what was found.
        sigma: The sd of the noise: a number or a prior.
        mean: A number, a prior or a basis.
        solver: "dense", "state-space", "low-rank" or "neighbours". "auto" picks one to suit the data.
        family, df, shape: As in `GLM`.

    >>> zoo.fit(GP(SE() + Periodic()), data)
    >>> zoo.fit(GP(family="poisson"), counts)
    """

    kernel: Kernel | None = None
    sigma: Hyper = None
    mean: MeanSetting = None
    solver: str | Frozen = "auto"
    date_column: int | None = field(default=None, kw_only=True)  # of X, along which a kernel is yet to be chosen
    structure: str | None = field(default=None, kw_only=True)  # a kernel that was chosen on the data, in words

    name = "gp"
    title = "Gaussian process, with priors on its hyperparameters"
    refereed_by = "conditional Gaussian, quadrature"
    equations = (
        r"f \sim \mathcal{GP}(m, k_\theta), \quad t_n \sim \mathcal{N}(f(x_n),\ \sigma^2)",
        r"t \mid \theta, \sigma \sim \mathcal{N}(m,\ C), \quad C = K_\theta + \sigma^2 I",
        r"f(x) \mid t, \theta, \sigma \sim \mathcal{N}(m(x) + k^\top C^{-1}(t - m),\ k(x, x) - k^\top C^{-1} k)",
    )

    def build(self, X: ArrayLike, y: ArrayLike, **extras: Array) -> Model:
        """`model.gp` is the `pm.gp` object, whose `conditional` predicts."""
        inputs, y = as_arrays(X, y)
        spec = self.with_defaults(inputs, y, **extras)
        assert spec.kernel
        with pm.Model(coords=spec.coords(X)) as model:
            X, t = pm.Data("X", inputs, dims=("row", "input")), pm.Data("t", y, dims="row")
            mean, cov = mean_func(spec.mean), spec.kernel.cov_func(inputs, spec.recoding)
            dispersion = {name: prior(name, setting) for name, setting in spec.dispersion.items()}
            if spec.family == "gaussian":
                noise = spec.above_rounding(dispersion["sigma"] ** 2, cov, X)
                model.gp = spec.observe(mean, cov, noise, X, t, Observations(inputs, y, **extras))
            else:
                jitter = pm.gp.cov.WhiteNoise(pt.sqrt(latent_gp.JITTER * cov(X, diag=True).max()))
                model.gp = pm.gp.Latent(mean_func=mean, cov_func=cov + jitter)
                spec.distribution.observe(model.gp.prior("f", X, jitter=0.0, dims="row"), dispersion, t, **extras)
        return model

    def for_inputs(self, inputs: Inputs) -> Self:
        dates = inputs.of_kind("date")
        if not dates or self.kernel or self.solver == "state-space":  # which takes no season
            return super().for_inputs(inputs)
        unmixed = inputs.recoding.only(lambda columns: dates[0] not in columns)
        return super().for_inputs(replace(inputs, recoding=unmixed)).replaced(date_column=dates[0])

    @property
    def tuned(self) -> tuple[str, ...]:
        return () if self.kernel else ("structure",)

    def with_defaults(self, X: Array, y: Array, **extras: Array) -> Self:
        """With a family, and a prior for all that was left out."""
        if self.date_column is not None and not self.kernel and GP in ENGINES:
            return self.resolve(X, y, **extras)
        spec = self.with_family(data := Observations(X, y, **extras))
        family = spec.distribution
        y, linked = family.start(data), family.link != "identity"
        if linked:  # the rows' own values on the link's scale, about the family's centre and with an sd of 1 or more
            y = family.centre_and_unit(data)[0] + (y - y.mean()) / max(y.std(), 1e-9) * max(y.std(), 1)
        kernel = self.kernel or (MaternBlend() if varying(X) > 1 else Matern52())
        level = self.mean if isinstance(self.mean, int | float) else None
        centre, sd = centre_and_scale(y)
        size = np.log(sd if level is None else np.hypot(sd, centre - level))  # what the kernel has to explain
        # The terms of a sum differ in size by orders of magnitude.
        single = LogNormal(float(size), 1.0 if linked else 1.5)
        amplitude = single if len(kernel.terms()) == 1 else LogNormal(float(size - 1), single.sd + 0.5)
        sigma = self.sigma
        if sigma is None and not linked:
            weight = 0.0 if data.weights is None else np.log(data.weights).mean()  # σ is the noise at a weight of 1
            sigma = LogNormal(float(np.log(sd / 5) + weight / 2), 1.5)
        return spec.replaced(
            kernel=filled(kernel, self.recoding(X), y, amplitude=amplitude),
            sigma=sigma,
            mean=resolved_mean(self.mean, X, y, self.recoding),
        )

    def resolve(self, X: Array, y: Array, **extras: Array) -> Self:
        """The engine settles the solver too."""
        if GP in ENGINES:
            return self.resolved_by_engine(X, y, **extras)
        return self.with_defaults(X, y, **extras)

    def check(self) -> None:
        require(isinstance(self.kernel, Kernel | None), "kernel", self.kernel, "a kernel such as SE()")
        require_hyper("sigma", self.sigma, zero=True)
        require_mean(self.mean)
        require_solver(self.solver)
        require(isinstance(self.structure, str | None), "structure", self.structure, "left out")
        if self.date_column is not None:
            require_count("date_column", self.date_column, 0, 10_000)
        # The likelihood levels off as any of these grows or shrinks, so an improper prior stays improper.
        settings = [setting for leaf in (self.kernel or Matern52()).leaves for setting in leaf.settings()]
        for name, value in (*settings, ("sigma", self.sigma)):
            require_proper(f"a GP's {name}", value)

    @property
    def proper(self) -> bool:
        return not isinstance(self.mean, Flat)

    # The closed form

    @property
    def is_gaussian(self) -> bool:
        return self.family_name == "gaussian"

    def covariance(self, X: Array) -> Covariance:
        """With another family it has no noise."""
        assert self.kernel, "the GP is not resolved"
        return Covariance(self.kernel, self.sigma if self.is_gaussian else 0.0, X, self.recoding)

    def is_latent(self, X: Array) -> bool:
        return super().is_latent(X) if self.is_gaussian else len(X) <= MOST_ROWS

    def plain(self, data: Observations) -> Posterior[Self]:
        if self.is_gaussian:
            return super().plain(data)
        return latent_gp.GivenFunction(self, data.X, data.y, **data.extras)

    def prior_functions(
        self, X_new: Array, size: int, rng: np.random.Generator, data: Observations
    ) -> tuple[Array, Array] | None:
        drawn = super().prior_functions(X_new, size, rng, data)
        if drawn is None or self.is_gaussian:
            return drawn
        y = self.around(drawn[0], Hyperparameters(self.dispersion).draw(rng, size))
        return y.loc, np.broadcast_to(y.scale, y.loc.shape)

    def log_prior(self, draws: Draws, data: Observations) -> Array | None:
        own = None if self.is_gaussian else Hyperparameters(self.dispersion).log_density(draws)
        terms = [term for term in (super().log_prior(draws, data), own) if term is not None]
        return np.sum(terms, axis=0) if terms else None

    def affordable(self, problem: Problem[Self]) -> Problem[Self]:
        if not self.is_gaussian:
            return problem.on_at_most(NUTS_ROWS)
        return super().affordable(problem)

    def solvable(self, problem: Problem[Self]) -> Problem[Self]:
        """Quadrature takes three hyperparameters, the noise and an amplitude first; or a family's f at three rows."""
        problem = Problem(self.replaced(solver="dense"), problem.data, problem.reductions)
        if not self.is_gaussian:
            assert self.kernel
            covariance, dispersion = self.covariance(problem.data.X), Hyperparameters(self.dispersion)
            kernel = covariance.pinned(self.kernel, covariance.at(covariance.hypers.quantiles(0.5)), [])[0]
            medians = {name: float(x.ppf(0.5)) for name, x in dispersion.priors.items()}
            if medians or covariance.hypers:
                fixed = problem.method.replaced(kernel=kernel, **medians)
                problem = problem.reduced("with the hyperparameters fixed at their priors' medians", fixed)
            return problem.on_at_most(latent_gp.MOST_ROWS)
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
        if not self.is_gaussian:
            return latent_gp.referee(self, data)
        return super().referee(data) if self.is_latent(data.X) else marginal_gp.MarginalGP(self, data).referee()
