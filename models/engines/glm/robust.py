"""The engine of robust regression: the student family on the linear engine's terms, and a form of it for NUTS."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from ...core.arrays import Array, Draws
from ...core.lazy import Model, pm, pt
from ...core.method import Posterior
from ...core.observations import Observations
from ...core.protocols import Estimates, Whitening
from ...core.sample import Note, Progress, Sample
from ...parts.priors import prior
from ...robust import Robust
from ..linear.posterior import LinearPosterior
from .newton import posterior_modes
from .regression import Fixed, Regression
from .solver import Solver


class RobustPosterior(LinearPosterior[Robust]):
    log_likelihood = Posterior.log_likelihood  # row by row, since the noise is not Gaussian

    @cached_property
    def typical(self) -> dict[str, float]:
        """Each hyperparameter at the median of its prior."""
        return {name: float(x[0]) for name, x in self.hypers.at(self.hypers.quantiles(0.5)[None]).items()}

    @cached_property
    def axes(self) -> tuple[Array, Array]:
        """θ₁: = to_theta·eta, and the prior sd of eta: w along the principal axes of Φ, each in its natural unit."""
        design, alpha = self.design, self.typical["alpha"]
        _, s, rotation = np.linalg.svd(design.factor @ design.from_prior)
        s = np.append(s, np.zeros(design.size - len(s)))
        unit = (s**2 / (design.rows * design.scaling.y_scale**2) + alpha) ** -0.5
        return design.from_prior @ rotation.T * unit, alpha**-0.5 / unit

    def collapsed(self) -> Model:
        """Nothing integrates out, but on `axes` and about the mean of y no digits are lost."""
        (columns, rows, targets), t = self._system, self.y - self.terms.scaling.y_centre
        means, unit = np.append(0, self.design.means[:-1] @ self.axes[0]), self.terms.scaling.y_scale
        with pm.Model() as model:
            nu, sigma = prior("nu", self.model.nu), prior("sigma", self.model.sigma)
            eta = pm.Normal("eta", 0, self.axes[1], shape=self.design.size)
            # The mean of f over the rows is nearly independent of the weights, as θ₀ need not be.
            if not self.terms.intercept:
                level = pt.zeros(())
            elif self.design.intercept_prior(self.model):
                mean = (targets[0] - rows[0, 1:] @ eta) / rows[0, 0] + means[1:] @ eta
                level = unit * pm.Normal("level", mean / unit, 1 / (rows[0, 0] * unit))
            else:
                level = unit * pm.Flat("level")
            pm.Deterministic("theta", pt.concatenate([[level - means[1:] @ eta], self.axes[0] @ eta]))
            f = level + pm.Data("columns", (columns - means)[:, 1:]) @ eta
            pm.StudentT("centred_y", nu, mu=f, sigma=sigma, observed=pm.Data("t", t))
        return model

    def complete(self, draws: Draws, rng: np.random.Generator) -> Draws:
        return self.terms.in_units(draws["theta"]) | {name: draws[name] for name in (*self.hypers.priors, "theta")}

    def coordinates(self, model: Model) -> Sequence[Whitening]:
        if "y" not in model:  # the fast form is in good coordinates already
            return ()
        return self.whitenings(self.typical, self.axes[0], 0.0, np.ones(self.design.size), self.typical["sigma"])

    @cached_property
    def _system(self) -> tuple[Array, Array, Array]:
        """Over (θ₀, eta): the columns, and the prior as rows of a least-squares problem with their targets."""
        design, (to_theta, prior_sd) = self.design, self.axes
        columns = np.column_stack([np.full(len(self.y), design.intercept), self.terms.columns(self.X) @ to_theta])
        rows, targets = np.diag(np.append(not design.intercept, 1 / prior_sd)), np.zeros(design.size + 1)
        if stated := design.intercept_prior(self.model):
            rows[0], targets[0] = np.append(1, stated.at @ to_theta) / stated.sd, stated.mean / stated.sd
        return columns, rows, targets

    @cached_property
    def _solver(self) -> Solver:
        family, rows = self.model.distribution, Observations(self.X, self.y - self.terms.scaling.y_centre)
        fixed, data = Fixed.whitened(*self._system, family, rows)
        return Solver(Regression(family, data, fixed, {"sigma": self.model.sigma, "df": self.model.nu}))

    def _named(self, theta: Array, x: Array, u: list[Array]) -> Draws:
        """Draws of the solver's regression, as the model's variables."""
        regression = self._solver.regression
        both, h = regression.fixed.origin + x @ regression.fixed.axes.T, regression.values(theta)
        coefficients = np.hstack([both[:, :1] * self.design.intercept, both[:, 1:] @ self.axes[0].T])
        noise = {"nu": h["df"][:, 0], "sigma": h["sigma"][:, 0]}
        return self.terms.in_units(coefficients) | {x: noise[x] for x in self.hypers.priors} | {"theta": coefficients}

    def draw(self, rng: np.random.Generator, chains: int, draws: int | None, progress: Progress) -> Sample | Note:
        monitored = partial(self.model.monitored, data=self.data)
        return self._solver.sample(self._named, monitored, rng, chains, draws, progress)

    @cached_property
    def _mode(self) -> Draws:
        with np.errstate(all="ignore"):
            mode = posterior_modes(self._solver.regression, tolerance=1e-14)[0][0]
        found = self._named(mode.theta.at[None], mode.beta.at[None], [])
        return self.hypers.filled(found, 1) | found

    def estimate(self) -> Estimates:
        noise = {name: float(self._mode[name][0]) for name in ("nu", "sigma")}
        return {**self.terms.in_units(self._mode["theta"][0]), **noise}

    def point(self, X_new: Array) -> Array:
        return self.terms.function(X_new, self._mode["theta"][0])
