"""Posteriors in which one variable sets the scale of others."""

import functools
from collections.abc import Mapping

import numpy as np
from scipy import stats

from zoo.models import Array, Draws, Marginal, Model, Quadrature, pm

from .problem import Problem

# The effects of coaching in eight schools, and their standard errors (Rubin, 1981).
SCHOOLS = {"school": list("ABCDEFGH")}
EFFECT = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERROR = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


class Funnel(Problem):
    """Neal's (2003) funnel."""

    name = "funnel"
    hard = "The scale of nine variables ranges over orders of magnitude. With no data, SMC starts at the answer."

    def build(self) -> Model:
        with pm.Model() as model:
            v = pm.Normal("v", 0, 3)
            pm.Normal("x", 0, pm.math.exp(v / 2), shape=9)
        return model

    def marginals(self) -> Mapping[str, Marginal]:
        return {"v": stats.norm(0, 3)}

    def draw(self, rng: np.random.Generator, size: int) -> Draws:
        v = rng.normal(0, 3, size)
        return {"v": v, "x": np.exp(v / 2)[:, None] * rng.normal(size=(size, 9))}


class EightSchoolsCentred(Problem):
    """Given τ all is Gaussian, which leaves one dimension for quadrature."""

    name = "eight-schools-centred"
    hard = "A funnel from real data: where the schools' spread is small, their effects are pinned together."

    def build(self) -> Model:
        with pm.Model(coords=SCHOOLS) as model:
            mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
            theta = pm.Normal("theta", mu, tau, dims="school")
            pm.Normal("y", theta, ERROR, observed=EFFECT, dims="school")
        return model

    def marginals(self) -> Mapping[str, Marginal]:
        return {"tau": _log_tau().marginal(0)}

    def draw(self, rng: np.random.Generator, size: int) -> Draws:
        tau = np.exp(_log_tau().draw(rng, size))
        mu = rng.normal(*_mu_given(tau))
        precision = ERROR**-2 + tau**-2
        theta = rng.normal((EFFECT / ERROR**2 + mu / tau**2) / precision, precision**-0.5)
        return {"mu": mu[:, 0], "tau": tau[:, 0], "theta": theta}


class EightSchoolsNoncentred(EightSchoolsCentred):
    """The same posterior of μ, τ and θ."""

    name = "eight-schools-noncentred"
    hard = "The same model with the funnel written out of it. The spread is still skewed."

    def build(self) -> Model:
        with pm.Model(coords=SCHOOLS) as model:
            mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
            theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", dims="school"), dims="school")
            pm.Normal("y", theta, ERROR, observed=EFFECT, dims="school")
        return model

    def draw(self, rng: np.random.Generator, size: int) -> Draws:
        draws = super().draw(rng, size)
        return draws | {"z": (draws["theta"] - draws["mu"][:, None]) / draws["tau"][:, None]}


def _mu_given(tau: Array) -> tuple[Array, Array]:
    """The mean and sd of μ | τ, y, for a column of τ."""
    weight = 1 / (ERROR**2 + tau**2)
    precision = 5.0**-2 + weight.sum(axis=1, keepdims=True)
    return (weight * EFFECT).sum(axis=1, keepdims=True) / precision, precision**-0.5


@functools.cache
def _log_tau() -> Quadrature:
    """p(τ | y) ∝ p(τ) p(μ) p(y | μ, τ) / p(μ | τ, y) at any μ: here, at its conditional mean."""

    def log_density(log_tau: Array) -> Array:
        tau = np.exp(log_tau)
        mu, sd = _mu_given(tau)
        likelihood = stats.norm.logpdf(EFFECT, mu, np.hypot(ERROR, tau)).sum(axis=1, keepdims=True)
        prior = stats.halfcauchy.logpdf(tau, scale=5) + log_tau + stats.norm.logpdf(mu, 0, 5)
        return (prior + likelihood + np.log(sd))[:, 0]

    return Quadrature.over(log_density, np.array([-10.0]), np.array([6.0]))
