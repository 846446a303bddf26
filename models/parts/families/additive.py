"""Families in which noise is added to the function: y = η + s·ε, with s² = σ²/weight + se²."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from ...core.arrays import Array, centre_and_scale
from ...core.lazy import Tensor, pm, pt
from ...core.mixture import Mixture
from ...core.observations import Observations
from .family import Family, Parameters


class AdditiveNoise(Family):
    link, accepts, weights_count = "identity", ("weights", "offset", "se"), False

    def variance(self, h: Parameters, data: Observations) -> Array:
        """s², which is the variance of y if ε is Gaussian."""
        own = np.square(h["sigma"]) if data.weights is None else np.square(h["sigma"]) / data.weights
        return own if data.se is None else own + np.square(data.se)

    def scale(self, sigma: Tensor, rows: Mapping[str, Tensor]) -> Tensor:
        """s, in a `pm.Model`."""
        own = sigma / pt.sqrt(rows["weights"]) if "weights" in rows else sigma
        return pt.sqrt(own**2 + rows["se"] ** 2) if "se" in rows else own

    def start(self, data: Observations) -> Array:
        return data.y if data.offset is None else data.y - data.offset

    def centre_and_unit(self, data: Observations) -> tuple[float, float]:
        centre, sd = map(float, centre_and_scale(self.start(data), constant=0))
        known = 0.0 if data.se is None else float(np.median(data.se))
        return centre, max(sd, known) or abs(centre) or 1.0


class Gaussian(AdditiveNoise):
    """y ~ N(η, s²)"""

    name, parameters = "gaussian", ("sigma",)

    def distribution(
        self, eta: Tensor, h: Mapping[str, Tensor], rows: Mapping[str, Tensor]
    ) -> tuple[type["pm.Distribution"], dict[str, Tensor]]:
        return pm.Normal, {"mu": eta, "sigma": self.scale(h["sigma"], rows)}

    def predictive(self, eta: Array, h: Parameters) -> Mixture:
        return Mixture(eta, h["sigma"])

    def kernel(self, eta: Array, h: Parameters, data: Observations) -> Array:
        variance = self.variance(h, data)
        return -(np.square(data.y - eta) / variance + np.log(variance)) / 2

    def kernel_derivatives(self, eta: Array, h: Parameters, data: Observations) -> tuple[Array, Array]:
        precision = 1 / self.variance(h, data)
        return precision * (data.y - eta), precision


class Student(AdditiveNoise):
    """y = η + s·T(df)"""

    name, parameters, log_concave = "student", ("sigma", "df"), False

    def distribution(
        self, eta: Tensor, h: Mapping[str, Tensor], rows: Mapping[str, Tensor]
    ) -> tuple[type["pm.Distribution"], dict[str, Tensor]]:
        return pm.StudentT, {"nu": h["df"], "mu": eta, "sigma": self.scale(h["sigma"], rows)}

    def predictive(self, eta: Array, h: Parameters) -> Mixture:
        return Mixture(eta, h["sigma"], df=h["df"])

    def kernel(self, eta: Array, h: Parameters, data: Observations) -> Array:
        df, width = h["df"], h["df"] * self.variance(h, data)
        constant = special.betaln(df / 2, 0.5) + np.log(width) / 2
        return -(df + 1) / 2 * np.log1p(np.square(data.y - eta) / width) - constant

    def kernel_derivatives(self, eta: Array, h: Parameters, data: Observations) -> tuple[Array, Array]:
        df, variance, residual = h["df"], self.variance(h, data), data.y - eta
        return (df + 1) * residual / (df * variance + residual**2), (df + 1) / ((df + 3) * variance)

    def observed_curvature(self, eta: Array, h: Parameters, data: Observations) -> Array:
        """It is negative at an outlier."""
        width, square = h["df"] * self.variance(h, data), np.square(self.start(data) - eta)
        return (h["df"] + 1) * (width - square) / np.square(width + square)
