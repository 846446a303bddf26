"""Weighted nodes that stand for a distribution: their marginals, their draws, and how precise they are."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from zoo.models import Array

from ..discrepancies import KURTOSIS_FOR_MEAN, KURTOSIS_FOR_SD

LEVELS = (0.002, 0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99, 0.998)  # where the error of a CDF is measured


@dataclass(frozen=True, eq=False)
class Rule:
    """`nodes` is node × element, and `weights` sum to 1."""

    nodes: Array
    weights: Array
    whole: Array  # whether each element is a whole number

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        """Independent draws, size × element."""
        x = self.nodes[rng.choice(len(self.weights), size, p=self.weights)]
        return x.astype(int) if self.whole.all() and np.abs(x).max() < 2**53 else x

    def marginal(self, elements: Array) -> "Marginals":
        """Of these elements, in their own shape."""
        return Marginals(self, elements)

    @cached_property
    def _sorted(self) -> list[tuple[Array, Array]]:
        """For each element, its values in order and the mass below each, which ends with the whole."""
        orders = np.argsort(self.nodes, axis=0).T
        return [(x[k], np.append(0, self.weights[k].cumsum())) for x, k in zip(self.nodes.T, orders, strict=True)]

    def cdf(self, d: int, x: Array) -> Array:
        values, below = self._sorted[d]
        return below[np.searchsorted(values, x, side="right")].clip(0, 1)

    def ppf(self, d: int, q: Array | float) -> Array:
        values, below = self._sorted[d]
        return values[np.searchsorted(below[1:], q).clip(max=len(values) - 1)]

    @cached_property
    def moments(self) -> tuple[Array, Array, Array]:
        """Each element's mean, sd and kurtosis."""
        origin = self.nodes[self.weights.argmax()]
        mean = origin + self.weights @ (self.nodes - origin)
        sd = np.sqrt(self.weights @ np.square(self.nodes - mean))
        z = ((self.nodes - mean) / np.where(sd > 0, sd, 1)).clip(-1e50, 1e50)
        return mean, sd, self.weights @ np.square(z * z)

    def worth(self, replicate: Array) -> float:
        """How many independent draws would be as precise, for the statistic that the nodes give least well.

        `replicate` numbers the independent sets of nodes, whose scatter measures the error.
        """
        (mean, _, kurtosis), elements = self.moments, range(self.nodes.shape[1])
        statistics = [self.nodes[:, d] <= point for d in elements for point in self.ppf(d, np.array(LEVELS))]
        ranks = [self.cdf(d, self.nodes[:, d]) - 0.5 for d in elements]
        statistics += [a * b for a, b in combinations(ranks, 2)]
        statistics += [self.nodes[:, d] - mean[d] for d in elements if kurtosis[d] < KURTOSIS_FOR_MEAN]
        statistics += [np.square(self.nodes[:, d] - mean[d]) for d in elements if kurtosis[d] < KURTOSIS_FOR_SD]
        least = np.inf
        for values in statistics:
            if np.ptp(values.astype(float)):
                centred = values - self.weights @ values
                sums = np.bincount(replicate, self.weights * centred)
                variance = len(sums) * sums.var(ddof=1)
                least = min(least, self.weights @ np.square(centred) / variance if variance else np.inf)
        return float(least)


@dataclass(frozen=True, eq=False)
class Marginals:
    """Some of a rule's elements, as a `Marginal`."""

    rule: Rule
    elements: Array

    def mean(self) -> Array:
        return self.rule.moments[0][self.elements]

    def std(self) -> Array:
        """Infinite where it rests on the furthest nodes, so that tests do without it."""
        _, sd, kurtosis = self.rule.moments
        return np.where(kurtosis > KURTOSIS_FOR_MEAN, np.inf, sd)[self.elements]

    def cdf(self, x: Array) -> Array:
        pairs = zip(self.elements.flat, np.ravel(x), strict=True)
        return np.reshape([self.rule.cdf(d, point) for d, point in pairs], self.elements.shape)

    def ppf(self, q: float | Array) -> Array:
        pairs = zip(self.elements.flat, np.broadcast_to(q, self.elements.shape).flat, strict=True)
        return np.reshape([self.rule.ppf(d, level) for d, level in pairs], self.elements.shape)

    def pdf(self, x: Array) -> Array:
        """For a figure: the slope of the CDF, over a window that holds about a hundredth of the mass."""
        level = self.cdf(x)
        reach = np.minimum(np.abs(x - self.ppf(level - 0.005)), np.abs(self.ppf(level + 0.005) - x)).clip(1e-300)
        return (self.cdf(x + reach) - self.cdf(x - reach)) / (2 * reach)
