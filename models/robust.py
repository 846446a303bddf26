"""Robust regression: Student-t noise, under which an outlier loses its pull on the fit.

    t ~ StudentT(ν, Φw, σ)        w ~ N(0, I/α)

The mode is least squares with each row weighted by (ν + 1)/(ν + (residual/σ)²). As ν grows this is `BayesianLinear`.
"""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, Draws, as_arrays, spaced
from .bases import Basis
from .lazy import pm
from .linear.base import LinearMethod, LinearPosterior
from .method import Posterior, Referee
from .mixture import Mixture
from .priors import Above, Flat, Gamma, Hyper, LogNormal, Normal, Prior, hyper_variable, require_hyper
from .quadrature import Quadrature
from .spec import require

REFEREED_ROWS = 150


class Robust(LinearMethod):
    """`sigma` is the noise's scale; its sd is σ√(ν/(ν − 2))."""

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

    def build(self, X: ArrayLike, y: ArrayLike) -> Any:
        given = self.condition(*as_arrays(X, y))
        to_theta, prior_sd = given.axes
        with pm.Model() as model:
            nu, sigma = hyper_variable("nu", given.model.nu), hyper_variable("sigma", given.model.sigma)
            eta = pm.Normal("eta", 0, pm.Data("eta_sd", prior_sd), shape=len(prior_sd))
            pm.StudentT("y", nu, mu=given.function_variable(eta, to_theta), sigma=sigma, observed=pm.Data("t", given.y))
        return model

    def check(self) -> None:
        super().check()
        require(not isinstance(self.alpha, Prior), "alpha", self.alpha, "a positive number")
        for name, value in (("nu", self.nu), ("sigma", self.sigma), ("alpha", self.alpha)):
            require_hyper(name, value)
            require(getattr(value, "proper", True), name, value, "a number or a proper prior")

    @property
    def proper(self) -> bool:
        return self.proper_intercept

    def condition(self, X: Array, y: Array) -> "RobustPosterior":
        spec, design = self.designed([(X, y)], standardised=self.alpha is None)
        require(design.size, "the number of terms", 0, "1 or more for robust regression")
        sd = design.scaling.y_scale
        bulk = float(np.median(np.abs(y - np.median(y)))) or sd  # a spread that outliers do not inflate
        spec = dataclasses.replace(
            spec,
            nu=spec.nu or Above(2.0, Gamma(2.0, 0.1)),  # above 2, so that predictions have an sd
            sigma=spec.sigma or Above(1e-6 * bulk, LogNormal(float(np.log(bulk / 2)), 1.5)),
            alpha=spec.alpha or (10 * sd) ** -2,
        )
        return RobustPosterior(spec, X, y, design)


class RobustPosterior(LinearPosterior):
    coordinates = (*LinearPosterior.coordinates, "nu_excess", "sigma_excess")

    @cached_property
    def priors(self) -> dict[str, Prior]:
        return {name: h for name in ("nu", "sigma") if isinstance(h := getattr(self.model, name), Prior)}

    @cached_property
    def axes(self) -> tuple[Array, Array]:
        """θ₁: = to_theta·eta, and the prior sd of eta: w along the principal axes of Φ, each in its natural unit."""
        design, alpha = self.design, self.model.alpha
        _, s, rotation = np.linalg.svd(design.factor @ design.from_prior)
        s = np.append(s, np.zeros(design.size - len(s)))
        unit = (s**2 / (design.rows * design.scaling.y_scale**2) + alpha) ** -0.5
        return design.from_prior @ rotation.T * unit, alpha**-0.5 / unit

    def predictive(self, X_new: Array, draws: Draws | None) -> Mixture:
        assert draws is not None
        nu = draws["nu"][:, None] if "nu" in draws else self.model.nu
        return Mixture(self.design.function(X_new, draws["theta"]), self.noise(draws)[:, None], df=nu)

    log_likelihood = Posterior.log_likelihood  # row by row, since the noise is not Gaussian

    def log_prior(self, draws: Draws) -> Array:
        weights = draws["theta"][:, 1:] if self.design.scaling.standardised else draws["w"]
        top = sum(prior.logpdf(draws[name]) for name, prior in self.priors.items())
        return top - self.model.alpha * np.square(weights).sum(axis=1) / 2

    @cached_property
    def _system(self) -> tuple[Array, Array, Array]:
        """Over (θ₀, eta): the columns, and the prior as rows of a least-squares problem with their targets."""
        design, (to_theta, prior_sd) = self.design, self.axes
        columns = np.column_stack([np.full(len(self.y), design.intercept), design.columns(self.X) @ to_theta])
        rows, targets = np.diag(np.append(not design.intercept, 1 / prior_sd)), np.zeros(design.size + 1)
        if prior := self.model.intercept_prior(design):
            rows[0], targets[0] = np.append(1, prior[2] @ to_theta) / prior[1], prior[0] / prior[1]
        return columns, rows, targets

    @cached_property
    def mode(self) -> tuple[Array, dict[str, float]]:
        """(θ₀, eta) by reweighted least squares, in turn with the most probable log σ and log ν."""
        from scipy.optimize import minimize_scalar

        (columns, rows, targets), t = self._system, self.y - self.design.scaling.y_centre
        h = {name: getattr(self.model, name) for name in ("nu", "sigma")}
        h |= {name: float(prior.ppf(0.5)) for name, prior in self.priors.items()}
        residual = t - np.median(t)

        def loss(u: float, name: str) -> float:
            x = getattr(self.priors[name], "floor", 0) + np.exp(u)
            new = h | {name: x}
            fit = Mixture(residual, new["sigma"], df=new["nu"]).component_logpdf(np.zeros(1)).sum()
            return -(fit + self.priors[name].logpdf(x) + u)

        for _ in range(200):
            root = np.sqrt((h["nu"] + 1) / (h["nu"] * h["sigma"] ** 2 + residual**2))
            best = np.linalg.lstsq(np.vstack([columns * root[:, None], rows]), np.append(t * root, targets))[0]
            before, residual = residual, t - columns @ best
            for name, prior in self.priors.items():
                floor = getattr(prior, "floor", 0)
                u = np.log(prior.ppf(0.5) - floor) + np.array([-18, 12])
                h[name] = floor + float(np.exp(minimize_scalar(loss, bounds=u, args=(name,)).x))
            if np.abs(residual - before).max() < 1e-6 * h["sigma"]:
                break
        return best, h

    def _theta(self, both: Array) -> Array:
        return np.concatenate([both[..., :1] * self.design.intercept, both[..., 1:] @ self.axes[0].T], axis=-1)

    def estimate(self) -> dict[str, Any]:
        return self.design.in_units(self._theta(self.mode[0])) | self.mode[1]

    def point(self, X_new: Array) -> Array:
        return self.design.function(X_new, self._theta(self.mode[0]))

    def prior_functions(self, X_new: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array] | None:
        if not self.model.proper:
            return None
        _, rows, targets = self._system
        theta = self._theta(np.linalg.solve(rows, (targets + rng.normal(size=(size, len(rows)))).T).T)
        draws = {name: prior.draw(rng, size) for name, prior in self.priors.items()} | {"theta": theta}
        return self.design.function(X_new, theta), self.noise(draws)[:, None]

    def referee(self) -> Referee | None:
        """With one term and ν fixed there are three unknowns, few enough for quadrature."""
        design, rows = self.design, spaced(len(self.y), REFEREED_ROWS)
        spec, X = dataclasses.replace(self.model, nu=self.mode[1]["nu"]), self.X[rows]
        if design.size > 1:
            strongest = np.abs(design.target @ design.factor).argmax()
            spec = dataclasses.replace(spec, basis=None, scaling=None)
            X = (design.columns(X) @ design.from_prior)[:, [strongest]]
        part = spec.condition(X, self.y[rows])
        scope = ["one term"] * (design.size > 1) + ["nu fixed"] * ("nu" in self.priors)
        scope += [f"{len(rows)} of the rows"] * (len(rows) < len(self.y))
        (columns, prior_rows, targets), (best, h) = part._system, part.mode
        t, free = part.y - part.design.scaling.y_centre, slice(not design.intercept, 2)
        se = (np.square(columns).sum(axis=0) / h["sigma"] ** 2 + np.square(prior_rows).sum(axis=0)) ** -0.5
        noise = part.priors.get("sigma")
        floor = getattr(noise, "floor", 0.0)

        def unknowns(points: Array) -> tuple[Array, Array]:
            """The weights are in standard errors from the mode, through a sinh that draws their long tails in."""
            both = np.tile(best, (len(points), 1))
            both[:, free] += se[free] * 3 * np.sinh(points[:, : 1 + design.intercept] / 3)
            return both, floor + np.exp(points[:, -1]) if noise else np.full(len(points), spec.sigma)

        def log_posterior(points: Array) -> Array:
            both, sigma = unknowns(points)
            total = Mixture(both @ columns.T, sigma[:, None], df=spec.nu).component_logpdf(t).sum(axis=1)
            total += np.log(np.cosh(points[:, : 1 + design.intercept] / 3)).sum(axis=1)
            total -= np.square(both @ prior_rows.T - targets).sum(axis=1) / 2
            return total + (noise.logpdf(sigma) + points[:, -1] if noise else 0)

        centre = np.array([0.0] * (1 + design.intercept) + [np.log(h["sigma"] - floor)] * bool(noise))
        reach = np.array([8.0] * (1 + design.intercept) + [1.0] * bool(noise))
        grid = Quadrature.over(log_posterior, centre - reach, centre + reach, tolerance=1e-4)

        def draw(rng: np.random.Generator, size: int) -> Draws:
            both, sigma = unknowns(grid.draw(rng, size))
            theta = part._theta(both)
            made = part.design.in_units(theta) | {"f": part.design.function(part.probes, theta)}
            return made | ({"sigma": sigma} if noise else {})

        return Referee(part.probed(part.textbook()), draw, scope=", ".join(scope))
