"""The closed form that the lasso and the horseshoe share: with orthogonal columns, the weights are independent.

Column j then gives its weight a least-squares estimate ûⱼ with standard error σ/‖φⱼ‖, and nothing else does. So

    p(h | t) ∝ p(h) · p(the residuals | σ) · Πⱼ ∫ N(ûⱼ | u, σ²/‖φⱼ‖²) p(u | h) du

for the hyperparameters h, which quadrature integrates out.
"""

import dataclasses
from typing import Self

import numpy as np

from ..core.arrays import Array, Draws
from ..core.method import Problem, Referee
from ..core.observations import Observations
from ..core.spec import require
from ..parts.linear import LinearMethod, as_inputs_of, independent_columns, root_weights
from ..parts.priors import Normal, normal_logpdf
from .quadrature import Quadrature

MOST_TERMS, MOST_ROWS = 12, 500


class SparseLinear(LinearMethod):
    """A linear method whose prior treats each weight u alike and apart, given the hyperparameters."""

    def orthogonal_marginal(self, h: Draws, rows: int, estimate: Array, se: Array) -> Array:
        """log ∫ N(estimate | u, se²) p(u | h) du, for each draw (down) and each weight (across)."""
        raise NotImplementedError

    def orthogonal_weights(self, h: Draws, rows: int, estimate: Array, se: Array, rng: np.random.Generator) -> Array:
        """A draw of each u from that integrand."""
        raise NotImplementedError

    def with_defaults(self, y: Array) -> Self:
        require(self.terms.size, "the number of terms", 0, f"1 or more for the {self.name}")
        return self

    def _columns(self, rows: Observations) -> Array:
        """Those that u multiplies, about their means if there is an intercept, and times the roots of the weights."""
        A = self.terms.columns(rows.X) if self.terms.scaling.standardised else self.terms(rows.X)
        return root_weights(rows)[:, None] * (A - self.terms.intercept * np.average(A, 0, rows.weights))

    def solvable(self, problem: Problem[Self]) -> Problem[Self]:
        """The same prior on orthogonal columns of the same lengths."""
        problem = problem.on_at_most(MOST_ROWS)
        terms, data = self.terms, problem.data
        rows = self.weighted(data)
        A, root = self._columns(rows), root_weights(rows)[:, None]
        lengths = np.linalg.norm(A, axis=0)
        orthogonal = np.allclose(A.T @ A / np.outer(lengths, lengths).clip(1e-300), np.eye(terms.size), 0, 1e-9)
        centred = np.allclose(np.average(terms.columns(data.X), 0, rows.weights), 0)
        centred &= not isinstance(self.intercept, Normal)
        if orthogonal and (centred or not terms.intercept) and terms.size <= MOST_TERMS:
            return problem
        kept = independent_columns(problem)[: max(1, min(MOST_TERMS, len(data) - 6))]
        require(len(kept), "the number of terms that vary", 0, "1 or more")
        ones = np.ones((len(data), int(terms.intercept)))
        Q, R = np.linalg.qr(root * np.column_stack([ones, terms.columns(data.X)[:, kept]]))
        X = (Q * np.copysign(1, R.diagonal()))[:, ones.shape[1] :] * lengths[kept] / root
        some = f"{len(kept)} of the" if len(kept) < terms.size else "the"
        return as_inputs_of(problem, dataclasses.replace(data, X=X), f"with {some} terms made orthogonal")

    def referee(self, data: Observations) -> Referee:
        terms, hypers, N, (model, probes) = self.terms, self.hyperparameters, len(data), self.probed(data)
        rows = self.weighted(data)
        A, root, y_mean = self._columns(rows), root_weights(rows), terms.intercept * np.average(rows.y, 0, rows.weights)
        lengths, t, weight = np.linalg.norm(A, axis=0), root * (rows.y - y_mean), root @ root
        estimate = A.T @ t / lengths**2
        rss = np.square(t - A @ estimate).sum()
        mean, spread, _ = self.intercept_prior() or (y_mean, np.inf, None)

        def log_posterior(U: Array) -> Array:
            h = hypers.at(U)
            sigma = h["sigma"]
            total = self.orthogonal_marginal(h, N, estimate, sigma[:, None] / lengths).sum(axis=1)
            total -= (N - terms.intercept - terms.size) * np.log(sigma) + rss / (2 * sigma**2)
            if np.isfinite(spread):
                total += normal_logpdf(y_mean - mean, np.sqrt(spread**2 + sigma**2 / weight))
            return total + hypers.log_prior(U)

        centre = hypers.coordinates(hypers.typical({"sigma": np.sqrt(rss / N)}, tail=0.2))
        grid = Quadrature.over(log_posterior, centre - 8, centre + 8, 1e-6) if hypers else None

        def draw(rng: np.random.Generator, size: int) -> Draws:
            U = grid.interpolated.draw(rng, size) if grid else np.empty((size, 0))
            h = hypers.at(U)
            u = self.orthogonal_weights(h, N, estimate, h["sigma"][:, None] / lengths, rng)
            made = {"w": np.linalg.solve(terms.to_prior, u.T).T}
            if terms.intercept:  # the mean of f over the rows is independent of the weights
                precision = weight / h["sigma"] ** 2 + spread**-2
                level = rng.normal(y_mean + (mean - y_mean) / spread**2 / precision, precision**-0.5)
                made["intercept"] = level - made["w"] @ np.average(terms(data.X), 0, rows.weights)
            return made | hypers.free(U) | {"f": self.function(probes, made)}

        return Referee(model, draw, grid.marginals(hypers) if grid else {})
