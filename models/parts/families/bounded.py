"""Families for continuous targets with a bound: positive amounts, and shares between 0 and 1."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from ...core.arrays import Array
from ...core.lazy import Tensor, pm, pt
from ...core.observations import Observations, require_rows
from .family import Parameters
from .linked import Linked, LinkedFamily


class GammaFamily(LinkedFamily):
    """y ~ Gamma with mean μ and variance μ²/(shape·weight), log μ = η"""

    name, link, parameters, weights_count = "gamma", "log", ("shape",), False

    def distribution(
        self, eta: Tensor, h: Mapping[str, Tensor], rows: Mapping[str, Tensor]
    ) -> tuple[type["pm.Distribution"], dict[str, Tensor]]:
        shape = h["shape"] * rows["weights"] if "weights" in rows else h["shape"]
        return pm.Gamma, {"alpha": shape, "beta": shape * pt.exp(-eta)}

    def kernel(self, eta: Array, h: Parameters, data: Observations) -> Array:
        k, log_ratio = self._shape(h, data), np.log(data.y) - eta
        return k * (log_ratio - np.exp(log_ratio)) + (k * np.log(k) - special.gammaln(k))

    def kernel_derivatives(self, eta: Array, h: Parameters, data: Observations) -> tuple[Array, Array]:
        k, ratio = self._shape(h, data), data.y * self.inverse_link(-eta)
        return k * (ratio - 1), k * ratio

    def _shape(self, h: Parameters, data: Observations) -> Array | float:
        return h["shape"] if data.weights is None else h["shape"] * data.weights

    def moments(self, mean: Array, shape: Array | float, trials: Array | float) -> tuple[Array, Array]:
        return mean, mean**2 / shape

    def constant(self, y: Array, trials: Array | float) -> Array:
        return np.where(y > 0, -np.log(y), -np.inf)

    def cdf(self, y: Array, given: Linked) -> Array:
        return special.gammainc(given.shape, np.maximum(y, 0) * given.shape / given.loc)

    def ppf(self, q: float, given: Linked) -> Array:
        return special.gammaincinv(given.shape, q) * given.loc / given.shape

    def draw(self, rng: np.random.Generator, given: Linked) -> Array:
        return rng.gamma(given.shape, given.loc / given.shape)

    def require(self, data: Observations) -> None:
        super().require(data)
        require_rows(data.y > 0, data.y, "is not above 0, as the gamma family needs")


class BetaFamily(LinkedFamily):
    """y ~ Beta(μ·shape, (1 − μ)·shape), logit μ = η"""

    name, link, parameters = "beta", "logit", ("shape",)

    def distribution(
        self, eta: Tensor, h: Mapping[str, Tensor], rows: Mapping[str, Tensor]
    ) -> tuple[type["pm.Distribution"], dict[str, Tensor]]:
        return pm.Beta, {"alpha": h["shape"] * pt.sigmoid(eta), "beta": h["shape"] * pt.sigmoid(-eta)}

    def _arguments(self, eta: Array, shape: Array | float) -> tuple[Array, Array]:
        return shape * special.expit(eta), shape * special.expit(-eta)

    def kernel(self, eta: Array, h: Parameters, data: Observations) -> Array:
        a, b = self._arguments(eta, h["shape"])
        log_beta = special.gammaln(a) + special.gammaln(b) - special.gammaln(h["shape"])
        return a * np.log(data.y) + b * np.log1p(-data.y) - log_beta

    def kernel_derivatives(self, eta: Array, h: Parameters, data: Observations) -> tuple[Array, Array]:
        a, b = self._arguments(eta, h["shape"])
        rate = a * b / h["shape"]  # at which a grows with η, and b shrinks
        miss = special.logit(data.y) - special.digamma(a) + special.digamma(b)
        return rate * miss, rate**2 * (special.zeta(2, a) + special.zeta(2, b))

    def moments(self, mean: Array, shape: Array | float, trials: Array | float) -> tuple[Array, Array]:
        return mean, mean * (1 - mean) / (1 + shape)

    def constant(self, y: Array, trials: Array | float) -> Array:
        return np.where((y > 0) & (y < 1), -np.log(y) - np.log1p(-y), -np.inf)

    def cdf(self, y: Array, given: Linked) -> Array:
        return special.betainc(*self._arguments(given.eta, given.shape), np.clip(y, 0, 1))

    def ppf(self, q: float, given: Linked) -> Array:
        return special.betaincinv(*self._arguments(given.eta, given.shape), q)

    def draw(self, rng: np.random.Generator, given: Linked) -> Array:
        return np.asarray(rng.beta(*np.maximum(self._arguments(given.eta, given.shape), 1e-300)))

    def require(self, data: Observations) -> None:
        super().require(data)
        advice = "for a share of a known total, use the binomial family"
        require_rows((data.y > 0) & (data.y < 1), data.y, f"is not strictly between 0 and 1, as beta needs; {advice}")
