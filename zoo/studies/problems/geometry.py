"""Posteriors that are hard for their shape or their size."""

from collections.abc import Mapping

import numpy as np
from scipy import linalg, special, stats

from zoo.models import Array, Draws, Marginal, Mixture, Model, Quadrature, pm

from .problem import Problem


class NearlyGaussian(Problem):
    """Poisson rates under gamma priors: rate | y ~ Gamma(2 + y, 0.01 + 1)."""

    name = "nearly-gaussian"
    hard = "Nothing: three independent rates, each with plenty of data."
    counts = np.array([400, 650, 900])

    def build(self) -> Model:
        with pm.Model() as model:
            rate = pm.Gamma("rate", 2, 0.01, shape=3)
            pm.Poisson("y", rate, observed=self.counts)
        return model

    def marginals(self) -> Mapping[str, Marginal]:
        return {"rate": stats.gamma(2 + self.counts, scale=1 / 1.01)}

    def draw(self, rng: np.random.Generator, size: int) -> Draws:
        return {"rate": rng.gamma(2 + self.counts, 1 / 1.01, (size, 3))}


class IllConditioned(Problem):
    """A regression on collinear inputs: w | y ~ N(A⁻¹X'y, A⁻¹), where A = I + X'X."""

    name = "ill-conditioned"
    hard = "A Gaussian in 8 dimensions, 100 times as long as it is wide, and not along the axes."
    X = np.geomspace(0.1, 100, 8)[:, None] * linalg.hadamard(8) / np.sqrt(8)
    y = np.linspace(-2, 2, 8)

    def build(self) -> Model:
        with pm.Model() as model:
            w = pm.Normal("w", 0, 1, shape=8)
            pm.Normal("y", self.X @ w, 1, observed=self.y)
        return model

    def _moments(self) -> tuple[Array, Array]:
        factor = linalg.cho_factor(np.eye(8) + self.X.T @ self.X)
        return linalg.cho_solve(factor, self.X.T @ self.y), linalg.cho_solve(factor, np.eye(8))

    def marginals(self) -> Mapping[str, Marginal]:
        mean, covariance = self._moments()
        return {"w": stats.norm(mean, np.sqrt(covariance.diagonal()))}

    def draw(self, rng: np.random.Generator, size: int) -> Draws:
        return {"w": rng.multivariate_normal(*self._moments(), size, method="cholesky")}


class Banana(Problem):
    """Only b − a² is observed. With b integrated out, p(a | y) ∝ N(a | 0, 1) N(y | −a², 2² + σ²)."""

    name = "banana"
    hard = "A narrow ridge that bends, so that no one metric or Gaussian fits all of it."
    y, sigma = -2.0, 0.3

    def build(self) -> Model:
        with pm.Model() as model:
            a, b = pm.Normal("a", 0, 1), pm.Normal("b", 0, 2)
            pm.Normal("y", b - a**2, self.sigma, observed=self.y)
        return model

    def draw(self, rng: np.random.Generator, size: int) -> Draws:
        def log_density(points: Array) -> Array:
            a = points[:, 0]
            return stats.norm.logpdf(a) + stats.norm.logpdf(self.y, -(a**2), np.hypot(2, self.sigma))

        a = Quadrature.over(log_density, np.array([-6.0]), np.array([6.0])).draw(rng, size)[:, 0]
        precision = 2.0**-2 + self.sigma**-2
        return {"a": a, "b": rng.normal((self.y + a**2) / self.sigma**2 / precision, precision**-0.5)}


class HeavyTails(Problem):
    """Cauchy priors and Cauchy data at 0: p(θ | y) ∝ (1 + θ²)⁻², which is Student's t₃ over √3."""

    name = "heavy-tails"
    hard = "Five Student-t variables with 3 degrees of freedom, whose tails are seldom reached and slowly left."

    def build(self) -> Model:
        with pm.Model() as model:
            theta = pm.Cauchy("theta", 0, 1, shape=5)
            pm.Cauchy("y", theta, 1, observed=np.zeros(5))
        return model

    def marginals(self) -> Mapping[str, Marginal]:
        return {"theta": stats.t(3, scale=3**-0.5)}

    def draw(self, rng: np.random.Generator, size: int) -> Draws:
        return {"theta": rng.standard_t(3, (size, 5)) / np.sqrt(3)}


class SeparatedModes(Problem):
    """The sign of the measurement is lost. Each sign gives a conjugate Gaussian, weighted by its evidence."""

    name = "separated-modes"
    hard = "Two modes 20 sds apart, with 69% and 31% of the mass."
    y, sigma, prior_mean, prior_sd = 5.0, 0.5, 2.0, 5.0

    def build(self) -> Model:
        with pm.Model() as model:
            theta = pm.Normal("theta", self.prior_mean, self.prior_sd)
            pm.NormalMixture("y", [0.5, 0.5], pm.math.stack([theta, -theta]), self.sigma, observed=self.y)
        return model

    def _components(self) -> tuple[Array, float, Array]:
        """The modes, their common sd and their weights."""
        signed, precision = np.array([self.y, -self.y]), self.prior_sd**-2 + self.sigma**-2
        means = (self.prior_mean / self.prior_sd**2 + signed / self.sigma**2) / precision
        log_evidence = stats.norm.logpdf(signed, self.prior_mean, np.hypot(self.prior_sd, self.sigma))
        return means, precision**-0.5, special.softmax(log_evidence)

    def marginals(self) -> Mapping[str, Marginal]:
        means, sd, weights = self._components()
        return {"theta": Mixture(means[:, None], np.full((2, 1), sd), weight=weights[:, None])}

    def draw(self, rng: np.random.Generator, size: int) -> Draws:
        means, sd, weights = self._components()
        return {"theta": rng.normal(rng.choice(means, size, p=weights), sd)}


class ThousandDimensions(Problem):
    """Normal means, each measured once: θ | y ~ N(y / (1 + σ²), σ² / (1 + σ²))."""

    name = "thousand-dimensions"
    hard = "1,000 independent Gaussians: too many for a random walk or a cloud of particles."
    y, sigma = 2 * np.sin(np.arange(1000)), np.geomspace(0.1, 10, 1000)

    def build(self) -> Model:
        with pm.Model() as model:
            theta = pm.Normal("theta", 0, 1, shape=1000)
            pm.Normal("y", theta, self.sigma, observed=self.y)
        return model

    def _moments(self) -> tuple[Array, Array]:
        return self.y / (1 + self.sigma**2), self.sigma / np.hypot(1, self.sigma)

    def marginals(self) -> Mapping[str, Marginal]:
        return {"theta": stats.norm(*self._moments())}

    def draw(self, rng: np.random.Generator, size: int) -> Draws:
        return {"theta": rng.normal(*self._moments(), (size, 1000))}
