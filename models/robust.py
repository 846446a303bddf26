"""Robust regression: Student-t noise, under which an outlier loses its pull on the fit.

    t ~ StudentT(ν, Φw, σ)        w ~ N(0, I/α)

The mode is least squares with each row weighted by (ν + 1)/(ν + (residual/σ)²). As ν grows this is `BayesianLinear`.
"""

import dataclasses
from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .core.arrays import Array, Draws, as_arrays, count
from .core.lazy import Model, pm
from .core.method import Problem, Referee
from .core.observations import Observations
from .core.spec import require
from .parts.bases import Basis
from .parts.families.additive import Student
from .parts.linear import LinearMethod, as_inputs_of
from .parts.priors import (
    Above,
    Flat,
    Gamma,
    Hyper,
    LogNormal,
    Normal,
    Prior,
    normal_logpdf,
    prior,
    require_hyper,
    require_proper,
)
from .referees.around_peak import AroundPeak

REFEREED_ROWS = 150
REFEREED_NU = 4.0


class Robust(LinearMethod):
    """Linear regression with Student-t noise, which discounts outliers.

    Args:
        nu: ν, the degrees of freedom: a number or a prior. The fewer, the heavier the tails.
        sigma: The noise's scale: a number or a prior. Its sd is σ√(ν/(ν − 2)).
        alpha: The precision of the weights, a number.
        basis, intercept: As in `LeastSquares`.

    >>> zoo.fit(Robust(nu=4), data)
    """

    nu: Hyper = None
    sigma: Hyper = None
    alpha: float | None = None
    basis: Basis | None = None
    intercept: bool | Flat | Normal = True

    name = "robust"
    title = "Linear regression with Student-t noise, for data with outliers"
    refereed_by = "quadrature on one term, Gaussian limit"
    equations = (
        r"t_n \sim \mathrm{StudentT}(\nu,\ b + w^\top \phi(x_n),\ \sigma)",
        r"w \sim \mathcal{N}(0,\ \alpha^{-1} I)",
    )
    distribution = Student()

    def build(self, X: ArrayLike, y: ArrayLike) -> Model:
        spec = self.resolve(*as_arrays(X, y))
        with pm.Model(coords=spec.coords(X)) as model:
            Phi, t = pm.Data("Phi", spec.terms(X), dims=("row", "term")), pm.Data("t", np.ravel(y), dims="row")
            nu, sigma, alpha = prior("nu", spec.nu), prior("sigma", spec.sigma), prior("alpha", spec.alpha)
            w = spec.terms.prior("w", pm.Normal, alpha**-0.5)
            b = spec.intercept_variable(w)
            pm.StudentT("y", nu, mu=b + Phi @ w, sigma=sigma, observed=t, dims="row")
        return model

    def with_defaults(self, y: Array) -> Self:
        require(self.terms.size, "the number of terms", 0, "1 or more for robust regression")
        sd = self.terms.scaling.y_scale
        bulk = _median_deviation(y) or sd
        return self.replaced(
            nu=self.nu or Above(2.0, Gamma(2.0, 0.1)),  # above 2, so that predictions have an sd
            sigma=self.sigma or Above(1e-6 * bulk, LogNormal(float(np.log(bulk / 2)), 1.5)),
            alpha=self.alpha or (10 * sd) ** -2,
        )

    @property
    def hypers(self) -> Mapping[str, Hyper]:
        return {"alpha": self.alpha, "nu": self.nu, "sigma": self.sigma}

    @property
    def standardises(self) -> bool:
        return self.alpha is None

    def check(self) -> None:
        super().check()
        require(not isinstance(self.alpha, Prior), "alpha", self.alpha, "a positive number")
        for name, value in (("nu", self.nu), ("sigma", self.sigma), ("alpha", self.alpha)):
            require_hyper(name, value)
            require_proper(name, value)

    @property
    def family_name(self) -> str:
        return "student"

    # The closed form

    def noise(self, h: Draws) -> dict[str, Array]:
        return {"sigma": h["sigma"], "df": h["nu"]}

    def prior_weights(self, h: Draws, rows: int, rng: np.random.Generator) -> Array:
        return rng.normal(size=(count(h), self.terms.size)) / np.sqrt(h["alpha"])[:, None]

    def log_prior(self, draws: Draws, data: Observations) -> Array:
        """α is a number, so the prior of the weights is at the top level too."""
        top, alpha = super().log_prior(draws, data), self.hyperparameters.filled(draws, count(draws))["alpha"]
        return (0 if top is None else top) - alpha * np.square(draws["w"] @ self.terms.to_prior.T).sum(axis=1) / 2

    def solvable(self, problem: Problem[Self]) -> Problem[Self]:
        """With one term and ν fixed there are three unknowns, few enough for quadrature."""
        if isinstance(self.nu, Prior):
            problem = problem.reduced(f"with nu fixed at {REFEREED_NU:g}", self.replaced(nu=REFEREED_NU))
        problem = problem.on_at_most(REFEREED_ROWS)
        if self.terms.size == 1:
            return problem
        Z, y = self.terms.columns(problem.data.X), problem.data.y
        strongest = np.abs((y - y.mean()) @ Z).argmax()
        unit = 1 if self.terms.scaling.standardised else self.terms.to_standard[strongest + 1, strongest + 1]
        return as_inputs_of(problem, dataclasses.replace(problem.data, X=unit * Z[:, [strongest]]), "on one term")

    def referee(self, data: Observations) -> Referee:
        terms, hypers, (model, probes) = self.terms, self.hyperparameters, self.probed(data)
        size = 1 + terms.intercept  # of θ, which comes first in each point
        spread = _median_deviation(data.y) or terms.scaling.y_scale

        def unknowns(points: Array) -> Draws:
            return terms.in_units(np.pad(points[:, :size], ((0, 0), (2 - size, 0)))) | hypers.free(points[:, size:])

        def log_posterior(points: Array) -> Array:
            made = unknowns(points)
            total = self.predictive(data.X, made).component_logpdf(data.y).sum(axis=1)
            total += normal_logpdf(made["w"] @ terms.to_prior[0], hypers.at(points[:, size:])["alpha"] ** -0.5)
            if stated := self.intercept_prior():
                total += normal_logpdf(made["intercept"] + made["w"] @ stated.at - stated.mean, stated.sd)
            return total + hypers.log_prior(points[:, size:])

        level = [np.median(data.y) - terms.scaling.y_centre] if terms.intercept else []
        start = np.concatenate([level, [0], hypers.coordinates(hypers.typical({"sigma": spread}))])
        grid = AroundPeak(log_posterior, start, np.append(np.full(size, spread), np.ones(len(hypers))))

        def draw(rng: np.random.Generator, size: int) -> Draws:
            made = unknowns(grid.draw(rng, size))
            return made | {"f": self.function(probes, made)}

        return Referee(model, draw)


def _median_deviation(y: Array) -> float:
    """The median absolute deviation: a spread that outliers do not inflate."""
    return float(np.median(np.abs(y - np.median(y))))
