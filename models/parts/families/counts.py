"""Families for whole numbers: successes out of trials, and counts with no upper limit."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from scipy import special

from ...core.arrays import Array
from ...core.lazy import Tensor, pm, pt
from ...core.observations import Observations, require_rows
from .family import Parameters
from .linked import Linked, LinkedFamily, softplus

MOST_RATE = 1e18  # that NumPy can draw a count from


def is_count(y: Array) -> Array:
    return (y >= 0) & (y == np.floor(y))


def require_counts(family: str, y: Array) -> None:
    advice = "for a rate, give the count and put offset(log(exposure)) in the formula"
    require_rows(y >= 0, y, f"is negative, and the {family} family is for counts")
    require_rows(is_count(y), y, f"is not a whole number, as the {family} family needs; {advice}")


def log_factorial(y: Array) -> Array:
    """Infinite at what is no count."""
    return np.where(is_count(y), special.gammaln(y + 1), np.inf)


class Canonical(LinkedFamily):
    """A family whose log likelihood is yη − trials·A(η), for some function A."""

    @abstractmethod
    def cumulant(self, eta: Array, out: Array | None = None) -> Array:
        """A(η)"""

    def kernel(self, eta: Array, h: Parameters, data: Observations) -> Array:
        return data.y * eta - (self.cumulant(eta) if data.trials is None else data.trials * self.cumulant(eta))

    def kernel_derivatives(self, eta: Array, h: Parameters, data: Observations) -> tuple[Array, Array]:
        mean, variance = self.moments(self.inverse_link(eta), np.nan, 1.0 if data.trials is None else data.trials)
        return data.y - mean, variance

    def higher_derivatives(self, eta: Array, data: Observations) -> tuple[Array, Array]:
        """The third derivative of −`log_likelihood`, and c such that the fourth is within c·e^|d| at any η + d."""
        second = self.derivatives(eta, {}, data)[1]
        if self.link == "log":
            return second, second
        p = self.inverse_link(eta if data.offset is None else eta + data.offset)
        return second * (1 - 2 * p), second / np.maximum(8 * p * (1 - p), 1)  # a trial's is never over 1/8

    def total_log_likelihood(self, eta: Array, h: Parameters, data: Observations) -> Array:
        """The same sum as two matrix products, with no temporary array: this is where a large fit spends its time."""
        if data.offset is not None:
            eta += data.offset
        copies = np.ones(len(data)) if data.weights is None else data.weights
        linear = eta @ (copies * data.y)
        return linear - self.cumulant(eta, out=eta) @ (copies if data.trials is None else copies * data.trials)


class Binomial(Canonical):
    """y ~ Binomial(trials, p), logit p = η"""

    name, link, discrete = "binomial", "logit", True
    accepts: ClassVar[tuple[str, ...]] = ("weights", "offset", "trials")

    def distribution(
        self, eta: Tensor, h: Mapping[str, Tensor], rows: Mapping[str, Tensor]
    ) -> tuple[type["pm.Distribution"], dict[str, Tensor]]:
        if "trials" not in rows:
            return pm.Bernoulli, {"logit_p": eta}
        return pm.Binomial, {"n": pt.cast(rows["trials"], "int64"), "logit_p": eta}

    def cumulant(self, eta: Array, out: Array | None = None) -> Array:
        return softplus(eta, out)

    def moments(self, mean: Array, shape: Array | float, trials: Array | float) -> tuple[Array, Array]:
        return trials * mean, trials * mean * (1 - mean)

    def constant(self, y: Array, trials: Array | float) -> Array:
        ways = -np.log1p(trials) - special.betaln(y + 1, trials - y + 1)
        return np.where(is_count(y) & (y <= trials), ways, -np.inf)

    def cdf(self, y: Array, given: Linked) -> Array:
        failure, n = self.inverse_link(-given.eta), given.trials
        inside = failure if np.all(np.equal(n, 1)) else special.betainc(n - y, y + 1, failure)
        return np.where(y < 0, 0.0, np.where(y >= n, 1.0, inside))

    def draw(self, rng: np.random.Generator, given: Linked) -> Array:
        return rng.binomial(np.asarray(given.trials, dtype=int), self.inverse_link(given.eta))

    def require(self, data: Observations) -> None:
        super().require(data)
        require_rows(is_count(data.y), data.y, "is not a count of successes; give the count, and trials= beside it")
        if data.trials is None:
            require_rows(data.y <= 1, data.y, "is over 1; name the column of trials with trials=")
        else:
            require_rows(data.y <= data.trials, data.y, "is more successes than the row has trials")


class Bernoulli(Binomial):
    """y is 1 with chance p, logit p = η"""

    name, accepts = "bernoulli", ("weights", "offset")

    def require(self, data: Observations) -> None:
        LinkedFamily.require(self, data)
        require_rows((data.y == 0) | (data.y == 1), data.y, "is neither 0 nor 1, as the bernoulli family needs")


class Poisson(Canonical):
    """y ~ Poisson(μ), log μ = η"""

    name, link, discrete = "poisson", "log", True

    def distribution(
        self, eta: Tensor, h: Mapping[str, Tensor], rows: Mapping[str, Tensor]
    ) -> tuple[type["pm.Distribution"], dict[str, Tensor]]:
        return pm.Poisson, {"mu": pt.exp(eta)}

    def cumulant(self, eta: Array, out: Array | None = None) -> Array:
        return np.exp(eta, out=out)

    def moments(self, mean: Array, shape: Array | float, trials: Array | float) -> tuple[Array, Array]:
        return mean, mean

    def constant(self, y: Array, trials: Array | float) -> Array:
        return -log_factorial(y)

    def cdf(self, y: Array, given: Linked) -> Array:
        return np.where(y < 0, 0.0, special.gammaincc(y + 1, given.loc))

    def draw(self, rng: np.random.Generator, given: Linked) -> Array:
        return rng.poisson(np.minimum(given.loc, MOST_RATE))

    def require(self, data: Observations) -> None:
        super().require(data)
        require_counts(self.name, data.y)


class NegativeBinomial(LinkedFamily):
    """A Poisson whose rate is Gamma-distributed about μ, so that the variance of y is μ + μ²/shape."""

    name, link, discrete, parameters = "negative-binomial", "log", True, ("shape",)

    def distribution(
        self, eta: Tensor, h: Mapping[str, Tensor], rows: Mapping[str, Tensor]
    ) -> tuple[type["pm.Distribution"], dict[str, Tensor]]:
        return pm.NegativeBinomial, {"mu": pt.exp(eta), "alpha": h["shape"]}

    def kernel(self, eta: Array, h: Parameters, data: Observations) -> Array:
        k, y = h["shape"], data.y
        if y.ndim == 1 and np.shape(k)[-1:] in ((), (1,)):  # log Γ is dear, and counts repeat
            counts, which = data.distinct_y
            rising = (special.gammaln(counts + k) - special.gammaln(k))[..., which]
        else:
            rising = special.gammaln(y + k) - special.gammaln(k)
        log_odds = eta - np.log(k)
        return rising + y * log_odds - (y + k) * softplus(log_odds)

    def kernel_derivatives(self, eta: Array, h: Parameters, data: Observations) -> tuple[Array, Array]:
        k = h["shape"]
        p = special.expit(eta - np.log(k))
        return data.y - (data.y + k) * p, (data.y + k) * p * (1 - p)

    def moments(self, mean: Array, shape: Array | float, trials: Array | float) -> tuple[Array, Array]:
        return mean, mean + mean**2 / shape

    def constant(self, y: Array, trials: Array | float) -> Array:
        return -log_factorial(y)

    def cdf(self, y: Array, given: Linked) -> Array:
        return np.where(y < 0, 0.0, special.betainc(given.shape, y + 1, given.shape / (given.shape + given.loc)))

    def draw(self, rng: np.random.Generator, given: Linked) -> Array:
        return rng.poisson(np.minimum(rng.gamma(given.shape, given.loc / given.shape), MOST_RATE))

    def require(self, data: Observations) -> None:
        super().require(data)
        require_counts(self.name, data.y)
