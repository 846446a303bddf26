"""Laplace's approximation for logistic regression (Bishop, PRML, §4.5), with its error measured by quadrature."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.linalg import det, inv
from scipy import stats
from scipy.special import expit as sigmoid
from scipy.special import log_expit, logsumexp, softmax

from zoo.models import Array

from .entries import Approximation, Entry, Identity, Misprint, gradient, minimum

TOPIC = "Logistic regression"
ALPHA, TRUE, ROWS = 0.25, np.array([0.5, 1.5]), 40
X_NEW = np.array([-4.0, -1.0, 0.5, 3.0])


def features(x: Array) -> Array:
    return np.vander(x, 2, increasing=True)


def moderated(mean: Array, variance: Array) -> Array:
    """The probit approximation to the average of σ(a) over a ~ N(mean, variance)."""
    return sigmoid(mean / np.sqrt(1 + np.pi * variance / 8))


@dataclass(frozen=True, eq=False)
class Example:
    """Yes/no targets t ~ Bernoulli(σ(w·φ(x))), under w ~ N(0, I/α)."""

    x: Array
    t: Array

    @classmethod
    def of(cls, rows: int) -> "Example":
        x = np.linspace(-2, 2, rows)
        return cls(x, 1.0 * (np.random.default_rng(0).random(rows) < sigmoid(features(x) @ TRUE)))

    def log_joint(self, w: Array) -> Array:
        """log p(t, w), for one w or for each of a stack."""
        likelihood = log_expit(w @ features(self.x).T * (2 * self.t - 1)).sum(axis=-1)
        return likelihood + stats.norm.logpdf(w, 0, ALPHA**-0.5).sum(axis=-1)

    # The approximation

    def precision(self, w: Array) -> Array:
        Phi = features(self.x)
        y = sigmoid(Phi @ w)
        return ALPHA * np.eye(2) + Phi.T * (y * (1 - y)) @ Phi

    @cached_property
    def mode(self) -> Array:
        Phi, w = features(self.x), np.zeros(2)
        for _ in range(30):
            w = w - inv(self.precision(w)) @ (Phi.T @ (sigmoid(Phi @ w) - self.t) + ALPHA * w)
        return w

    @property
    def S(self) -> Array:
        return inv(self.precision(self.mode))

    @property
    def log_evidence(self) -> float:
        return float(self.log_joint(self.mode) + np.log(det(2 * np.pi * self.S)) / 2)

    def activation(self, x: Array) -> tuple[Array, Array]:
        """The mean and variance of a = w·φ(x)."""
        return features(x) @ self.mode, np.sum(features(x) @ self.S * features(x), axis=1)

    # The exact posterior, on a grid that knows nothing of the approximation

    @cached_property
    def grid(self) -> tuple[Array, Array, float]:
        """Points, the posterior's mass at each, and the log evidence."""
        axis, step = np.linspace(-8, 10, 181, retstep=True)
        points = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
        density = self.log_joint(points)
        return points, softmax(density), float(logsumexp(density) + 2 * np.log(step))

    def exact_moments(self) -> tuple[Array, Array]:
        """The mean and sd of each weight."""
        points, mass, _ = self.grid
        return mass @ points, np.sqrt(mass @ np.square(points - mass @ points))

    def exact_predictive(self, x: Array) -> Array:
        points, mass, _ = self.grid
        return mass @ sigmoid(points @ features(x).T)


def laplace() -> Iterator[Entry]:
    example, quadrature = Example.of(ROWS), "quadrature"
    w, S, (mean, sd) = example.mode, example.S, example.exact_moments()
    curvature = -gradient(lambda at: gradient(example.log_joint, at), w)
    yield Identity(
        "Newton's method finds the mode",
        r"w \leftarrow w - S\,(\Phi^\top (y - t) + \alpha w), \quad y_n = \sigma(w^\top \phi_n)",
        w,
        "a numerical optimiser",
        minimum(lambda at: -example.log_joint(at), 2),
    )
    yield Identity(
        "The curvature at the mode",
        r"S^{-1} = \alpha I + \sum_n y_n (1 - y_n)\, \phi_n \phi_n^\top",
        inv(S),
        "finite differences",
        curvature,
        [
            Misprint(
                r"S = \alpha I + \sum_n y_n (1 - y_n)\, \phi_n \phi_n^\top",
                "A curvature is a precision, and no covariance.",
                lambda: S,
            )
        ],
    )
    yield Approximation(
        "Laplace's approximation to the posterior: its means, then its sds, in units of the exact sds",
        r"p(w \mid t) \approx \mathcal{N}(w_{\mathrm{MAP}},\ S)",
        np.append(w / sd, np.sqrt(S.diagonal()) / sd),
        quadrature,
        np.append(mean / sd, np.ones(2)),
        within=1 / 3,
    )
    yield Approximation(
        "Laplace's approximation to the evidence",
        r"\log p(t) \approx \log p(t, w_{\mathrm{MAP}}) + \tfrac{M}{2} \log 2\pi + \tfrac{1}{2} \log |S|",
        example.log_evidence,
        quadrature,
        example.grid[2],
        [
            Misprint(
                r"- \tfrac{1}{2} \log |S|",
                "The minus sign goes with the precision.",
                lambda: example.log_evidence - np.log(det(S)),
            )
        ],
        within=0.1,
    )
    # σ(a) lies within 0.018 of the probit function with the same slope at 0, whose Gaussian average is exact.
    means, variances = np.array([0.5, 2.0, -4.0, 6.0]), np.array([1.0, 4.0, 9.0, 25.0])
    z = np.linspace(-9, 9, 721)
    yield Approximation(
        "The probit approximation",
        r"\int \sigma(a)\, \mathcal{N}(a \mid \mu, v)\, da \approx \sigma(\kappa(v)\, \mu), "
        r"\quad \kappa(v) = (1 + \pi v / 8)^{-1/2}",
        moderated(means, variances),
        quadrature,
        softmax(-(z**2) / 2) @ sigmoid(means + np.outer(z, np.sqrt(variances))),
        [
            Misprint(
                r"\kappa(v) = (1 + \pi v / 8)^{-1}",
                "The square root is lost.",
                lambda: sigmoid(means / (1 + np.pi * variances / 8)),
            ),
            Misprint(r"\kappa(v) = 1", "The mode alone is too sure of itself.", lambda: sigmoid(means)),
        ],
        within=0.02,
    )
    yield Approximation(
        "The predictive probability, by both approximations",
        r"p(t_* = 1 \mid t) \approx \sigma\left(\kappa(\phi_*^\top S \phi_*)\ w_{\mathrm{MAP}}^\top \phi_*\right)",
        moderated(*example.activation(X_NEW)),
        quadrature,
        example.exact_predictive(X_NEW),
        within=0.05,
    )
