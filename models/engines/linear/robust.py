"""The engine of robust regression: a well-conditioned form of the model for NUTS, and the mode."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...core.arrays import Array, Draws
from ...core.lazy import Model, pm, pt
from ...core.method import Posterior
from ...core.mixture import Mixture
from ...core.protocols import Estimates, Whitening
from ...parts.priors import prior
from ...robust import Robust
from .posterior import LinearPosterior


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
            rows[0], targets[0] = np.append(1, stated[2] @ to_theta) / stated[1], stated[0] / stated[1]
        return columns, rows, targets

    @cached_property
    def mode(self) -> tuple[Array, dict[str, float]]:
        """(θ₀, eta) by reweighted least squares, in turn with the most probable log σ and log ν."""
        from scipy.optimize import minimize_scalar

        (columns, rows, targets), t = self._system, self.y - self.design.scaling.y_centre
        h = {name: self.typical[name] for name in ("nu", "sigma")}
        residual = t - np.median(t)

        def loss(u: float, name: str) -> float:
            own = self.hypers.priors[name]
            new = h | {name: own.lowest + np.exp(u)}
            fit = Mixture(residual, new["sigma"], df=new["nu"]).component_logpdf(np.zeros(1)).sum()
            return -(fit + float(own.logpdf_of_coordinate(np.array(u))))

        for _ in range(200):
            root = np.sqrt((h["nu"] + 1) / (h["nu"] * h["sigma"] ** 2 + residual**2))
            best = np.linalg.lstsq(np.vstack([columns * root[:, None], rows]), np.append(t * root, targets))[0]
            before, residual = residual, t - columns @ best
            for (name, own), median in zip(self.hypers.priors.items(), self.hypers.quantiles(0.5), strict=True):
                u = minimize_scalar(loss, bounds=(median - 18, median + 12), args=(name,)).x
                h[name] = own.lowest + float(np.exp(u))
            if np.abs(residual - before).max() < 1e-6 * h["sigma"]:
                break
        return best, h

    def _theta(self, both: Array) -> Array:
        return np.concatenate([both[..., :1] * self.design.intercept, both[..., 1:] @ self.axes[0].T], axis=-1)

    def estimate(self) -> Estimates:
        return {**self.terms.in_units(self._theta(self.mode[0])), **self.mode[1]}

    def point(self, X_new: Array) -> Array:
        return self.terms.function(X_new, self._theta(self.mode[0]))
