"""The closed form of a Gaussian process with a family: predictions from draws of f, and quadrature on three rows.

f = m(X) + Lv        LL' = K        f(x) | f ~ N(m(x) + k'K⁻¹(f − m(X)), k(x, x) − k'K⁻¹k)
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import linalg, special

from ..core.arrays import Array, Draws, count, gaussian_draws, groups
from ..core.method import Posterior, Referee
from ..core.mixture import Mixture
from ..core.observations import Observations, at_rows
from ..parts.families.choice import HasFamily
from ..parts.hyperparameters import Hyperparameters
from ..parts.kernels.covariance import Covariance
from ..parts.means import Mean
from .process import KernelMethod, require_joint
from .quadrature import Quadrature

JITTER = 1e-6  # K is singular to rounding, so f has this share of the kernel's greatest variance as noise of its own
MOST_ROWS = 3  # that quadrature takes


class FamilyMethod(KernelMethod, HasFamily):
    """y ~ Family(f), with a Gaussian process prior on f."""


def normal_scores(size: int) -> Array:
    """The middle of each of `size` equal strata of a standard normal, in an order that follows no pattern."""
    scores = special.ndtri((np.argsort(np.argsort(np.arange(size) * 0.618034 % 1)) + 0.5) / size)[:, None]
    return scores / (scores.std() or 1)


class GivenFunction[M: FamilyMethod](Posterior[M]):
    """Predictions from draws of the hyperparameters and of f at the training rows."""

    @cached_property
    def covariance(self) -> Covariance:
        return self.model.covariance(self.X)

    @cached_property
    def mean(self) -> Mean:
        return self.model.mean_for(self.y)

    def prior_covariance(self, theta: Array) -> Array:
        K = self.covariance.matrix(theta, self.X, self.X)
        return K + JITTER * K.diagonal().max() * np.eye(len(K))

    def _each(self, X_new: Array, draws: Draws) -> Iterator[tuple[Array, Array, Array, Array]]:
        """For each distinct θ: itself, the draws that share it, the mean of f at the new rows in each, and L⁻¹k."""
        here, there = (self.mean.at(X, draws) for X in (self.X, X_new))
        for theta, at in groups(self.covariance.of(draws)):
            L = np.linalg.cholesky(self.prior_covariance(theta))
            V = linalg.solve_triangular(L, self.covariance.matrix(theta, self.X, X_new), lower=True)
            yield theta, at, there[at] + linalg.solve_triangular(L, (draws["f"] - here)[at].T, lower=True).T @ V, V

    def latent(self, X_new: Array, draws: Draws) -> tuple[Array, Array]:
        """The mean and sd of f at new rows, under each draw."""
        loc, variance = np.empty((2, count(draws), len(X_new)))
        for theta, at, centre, V in self._each(X_new, draws):
            loc[at], variance[at] = centre, self.covariance.diagonal(theta, X_new) - np.square(V).sum(axis=0)
        return loc, np.sqrt(variance.clip(0))

    def latent_functions(self, X_new: Array, draws: Draws, rng: np.random.Generator) -> Array:
        f = np.empty((count(draws), len(X_new)))
        for theta, at, centre, V in self._each(X_new, draws):
            f[at] = centre + gaussian_draws(self.covariance.matrix(theta, X_new, X_new) - V.T @ V, at.sum(), rng)
        return f

    def predictive(self, X_new: Array, draws: Draws | None) -> Mixture:
        """Each draw takes f from its own stratum, so that together they spread as f does."""
        assert draws is not None
        loc, sd = self.latent(X_new, draws)
        return self.model.around(loc + sd * normal_scores(len(loc)), draws)

    def functions(self, X_new: Array, draws: Draws, rng: np.random.Generator) -> Array:
        require_joint(X_new)
        return self.model.around(self.latent_functions(X_new, draws, rng), draws).loc

    def likelihood(self, rows: Array, draws: Draws) -> Mixture:
        return self.model.around(draws["f"][:, rows], draws).given(**at_rows(self.extras, rows))

    def held_out(self, rows: Array, draws: Draws | None) -> Mixture:
        assert draws is not None
        return self.likelihood(rows, draws)

    def log_likelihood(self, draws: Draws) -> Array:
        y = self.likelihood(np.arange(len(self.y)), draws)
        return (y.copies * y.component_logpdf(self.y)).sum(axis=1)


def referee(method: FamilyMethod, data: Observations) -> Referee | None:
    """For a method whose hyperparameters are all numbers: p(f | t) ∝ N(f | offset, K + HH') · p(t | f)."""
    plain, family = GivenFunction(method, data.X, data.y, **data.extras), method.distribution
    if plain.mean.flat or len(data) > MOST_ROWS:
        return None
    H, h = plain.mean.columns(data.X), Hyperparameters(method.dispersion).typical({})
    precision, start = np.linalg.inv(plain.prior_covariance(plain.covariance.fixed) + H @ H.T), family.start(data)
    # Any coordinates would do. These are from the likelihood's curvature at the rows' own values.
    curvature = family.derivatives(start, h, data)[1]
    spread = np.linalg.inv(precision + np.diag(curvature))
    centre, root = start + spread @ precision @ (plain.mean.offset - start), np.linalg.cholesky(spread)

    def log_posterior(Z: Array) -> Array:
        f = centre + Z @ root.T
        prior = -np.vecdot((f - plain.mean.offset) @ precision, f - plain.mean.offset) / 2
        with np.errstate(all="ignore"):
            return np.nan_to_num(prior + family.log_likelihood(f, h, data).sum(axis=1), nan=-np.inf, neginf=-np.inf)

    grid = Quadrature.over(log_posterior, np.full(len(data), -8.0), np.full(len(data), 8.0), 1e-4)

    def draw(rng: np.random.Generator, size: int) -> Draws:
        return {"f": centre + grid.interpolated.draw(rng, size) @ root.T}

    return Referee(method.build(data.X, data.y, **data.extras), draw)
