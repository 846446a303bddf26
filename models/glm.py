"""Generalised linear, mixed and additive models: the first choice for estimating effects.

    t ~ Family(mean = link⁻¹(η))        η = b + w·x + offset + Σ smooths s(x) + Σ groups z·u[level]

The formula gives the terms, the groups and the smooths. Each weight has a prior of its own, wide enough to leave it to
the data. A grouping's effects share a Gaussian whose sds are learnt, and a smooth's wiggles likewise.
"""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .core.arrays import Array, as_arrays
from .core.lazy import Model, pm
from .core.method import Method, Problem, Referee
from .core.observations import Observations
from .parts.additive_model import AdditiveModel
from .parts.priors import Flat, Hyper, Normal, prior, priors
from .referees import glm as closed_form
from .referees import glm_reductions


class GLM(AdditiveModel):
    """A generalised linear model, with the terms, groups and smooths of the data's formula.

    Args:
        family: Left out, it is bernoulli for a yes/no target, binomial given trials, and otherwise gaussian.
        priors: A prior of your own for any term or sd, in the data's units and under its name in the summary.
        sigma: The scale of the noise: a number or a prior. With known errors, 0 leaves those alone.
        intercept: False for none, True for the default prior, `Flat()`, or a `Normal` in the data's units.
        df, shape: A number or a prior, for the families that have one: see `HasFamily`.

    >>> data = zoo.Data(table, formula="claims ~ age + (1 | district) + offset(log(holders))")
    >>> zoo.fit(GLM("poisson", priors={"age": Normal(0, 0.1), "sd_district": HalfNormal(0.5)}), data)
    """

    family: str | None = None
    priors: tuple[tuple[str, Hyper], ...] = ()
    sigma: Hyper = None
    intercept: bool | Flat | Normal = True

    name = "glm"
    title = "Generalised linear model, with groups and smooths"
    refereed_by = "conjugate Gaussian, quadrature"
    equations = (
        r"t_n \sim \mathrm{Family}(g^{-1}(\eta_n)), \quad w_j \sim \mathcal{N}(m_j,\ s_j^2)",
        r"\eta_n = b + w^\top x_n + \sum_s B_s(x_n)^\top b_s + \sum_g z_{gn}^\top u_{g,l(n)}",
        r"b_s \sim \mathcal{N}(0,\ \mathrm{sd}_s^2 I), \quad u_{gl} \sim \mathcal{N}(0,\ S_g R_g S_g)",
    )
    accepts: ClassVar[tuple[str, ...]] = (*AdditiveModel.accepts, "groups", "smooths")

    def build(self, X: ArrayLike, y: ArrayLike, **extras: Array) -> Model:
        inputs, y = as_arrays(X, y)
        spec = self.resolve(inputs, y, **extras)
        with pm.Model(coords=spec.coords(X)) as model:
            Phi, t = pm.Data("Phi", inputs[:, : spec.terms], dims=("row", "term")), pm.Data("t", y, dims="row")
            w = priors("w", spec.w, dims="term") if spec.w else np.zeros(0)
            eta = spec.intercept_variable(w) + Phi @ w
            for effect in spec.effects:
                eta += effect.in_model(inputs)
            dispersion = {name: prior(name, setting) for name, setting in spec.dispersion.items()}
            spec.distribution.observe(eta, dispersion, t, **extras)
        return model

    @classmethod
    def candidates(cls, X: Array) -> Sequence[Method]:
        """With more terms than rows, priors that shrink nothing predict badly."""
        return [cls()] if X.shape[1] < len(X) else []

    # The closed form

    def affordable(self, problem: Problem[Self]) -> Problem[Self]:
        return glm_reductions.affordable(problem)

    def solvable(self, problem: Problem[Self]) -> Problem[Self]:
        return glm_reductions.solvable(problem)

    def referee(self, data: Observations) -> Referee | None:
        return closed_form.referee(self, data)
