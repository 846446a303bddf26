"""What the families with a link share: the mean of y is exp(η) or the logistic of η, and the spread follows from it."""

import dataclasses
from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from ...core.arrays import Array
from ...core.mixture import Mixture
from ...core.observations import Observations
from .family import Family, Parameters

MOST_ETA = 300.0  # exp(η), and its square, stay finite


def softplus(x: Array, out: Array | None = None) -> Array:
    """log(1 + eˣ), fifteen times as fast as `np.logaddexp` unless eˣ would overflow."""
    if x.max(initial=0) > MOST_ETA:
        return np.logaddexp(0, x, out=out)
    value = np.exp(x, out=out)
    return np.log1p(value, out=value)


class LinkedFamily(Family):
    """The methods from `moments` to `draw` describe each component of a `Linked` mixture."""

    def inverse_link(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta, MOST_ETA)) if self.link == "log" else special.expit(eta)

    def predictive(self, eta: Array, h: Parameters) -> "Linked":
        return Linked.of(self, eta, h.get("shape", np.nan))

    def centre_and_unit(self, data: Observations) -> tuple[float, float]:
        """Half an event is added, so that rows which are all zero have a centre too."""
        weights = np.ones(len(data)) if data.weights is None else data.weights
        offset = np.zeros(len(data)) if data.offset is None else data.offset
        total = weights @ data.y + self.discrete / 2
        if self.link == "log":
            return float(np.log(total / (weights @ np.exp(offset - offset.max()))) - offset.max()), 1.0
        trials = weights.sum() if data.trials is None else weights @ data.trials
        return float(special.logit(total / (trials + self.discrete)) - np.average(offset, weights=weights)), 1.0

    def start(self, data: Observations) -> Array:
        y, trials = data.y + self.discrete / 2, (1.0 if data.trials is None else data.trials) + self.discrete
        eta = np.log(y) if self.link == "log" else special.logit(y / trials)
        return eta if data.offset is None else eta - data.offset

    @abstractmethod
    def moments(self, mean: Array, shape: Array | float, trials: Array | float) -> tuple[Array, Array]:
        """The mean and variance of y, given the inverse link of η."""

    @abstractmethod
    def constant(self, y: Array, trials: Array | float) -> Array:
        """What `kernel` leaves out of the log density; −∞ at a y that cannot occur."""

    @abstractmethod
    def cdf(self, y: Array, given: "Linked") -> Array: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, given: "Linked") -> Array: ...

    def ppf(self, q: float, given: "Linked") -> Array:
        """For a continuous family. A discrete one's quantiles are found by search."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, kw_only=True)
class Linked(Mixture):
    """A mixture of such a family. `loc` and `scale` are each component's mean and sd."""

    family: LinkedFamily
    eta: Array  # with the offset
    shape: Array | float  # NaN if the family has none
    trials: Array | float = 1.0

    @classmethod
    def of(cls, family: LinkedFamily, eta: Array, shape: Array | float, trials: Array | float = 1.0) -> Self:
        mean, variance = family.moments(family.inverse_link(eta), shape, trials)
        return cls(mean, np.sqrt(variance), family=family, eta=eta, shape=shape, trials=trials)

    @property
    def discrete(self) -> bool:
        return self.family.discrete

    @property
    def dear(self) -> bool:
        return self.family.name != "bernoulli"

    def given(
        self,
        weights: Array | None = None,
        se: Array | None = None,
        trials: Array | None = None,
        offset: Array | None = None,
    ) -> Self:
        if weights is None and trials is None and offset is None:
            return self
        counted = weights is not None and self.family.weights_count
        shape = self.shape if weights is None or counted else self.shape * weights
        eta = self.eta if offset is None else self.eta + offset
        made = self.of(self.family, eta, shape, self.trials if trials is None else trials)
        return dataclasses.replace(made, weight=self.weight, copies=weights if counted and weights is not None else 1.0)

    def component_logpdf(self, y: Array) -> Array:
        y = np.broadcast_to(y, self.loc.shape[1:]) if np.ndim(y) < 2 else y
        with np.errstate(all="ignore"):
            constant = self.family.constant(y, self.trials)
            rows = Observations(y, y, trials=np.broadcast_to(self.trials, y.shape))
            return np.where(np.isneginf(constant), -np.inf, self.family.kernel(self.eta, vars(self), rows) + constant)

    def component_cdf(self, y: Array) -> Array:
        return self.family.cdf(np.floor(y) if self.discrete else y, self)

    def component_ppf(self, q: float) -> Array:
        return self.family.ppf(q, self)

    def component_draw(self, rng: np.random.Generator, index: Array) -> Array:
        chosen = self.of(self.family, *(self._pick(x, index) for x in (self.eta, self.shape, self.trials)))
        return self.family.draw(rng, chosen).astype(float)

    def _quantile(self, q: float) -> Array:
        return self._least_count(q) if self.discrete else super()._quantile(q)

    def _least_count(self, q: float) -> Array:
        """The least whole y whose CDF reaches q: strides that double from a gamma's quantile, and then bisection."""
        mean, sd = self.mean(), self.std()
        with np.errstate(all="ignore"):
            guess = special.gammaincinv((mean / sd) ** 2, q) * sd**2 / mean
        probe = np.round(np.where(np.isfinite(guess), guess, mean)).clip(0, 1e15)
        low, high, stride = np.full(len(sd), -1.0), np.full(len(sd), np.inf), np.ceil(sd / 100).clip(1, 1e15)
        left = np.flatnonzero(~np.isnan(probe))
        while len(left):
            reached = self.take(left).cdf(probe[left]) >= q
            low[left] = np.where(reached, low[left], probe[left])
            high[left] = np.where(reached, probe[left], high[left])
            middle = np.floor((low + high) / 2)
            probe = np.where(np.isinf(high), low + stride, np.maximum(middle, high - stride))
            stride = 2 * stride
            left = left[(high[left] - low[left] > 1) & (low[left] < 1e15)]
        return np.where(np.isnan(sd), np.nan, high)
