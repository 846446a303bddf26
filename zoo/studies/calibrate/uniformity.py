"""Are these ranks uniform? Simultaneous bands for their ECDF, and the test that the bands amount to.

The bands are those of Säilynoja, Bürkner and Vehtari (2022): binomial intervals at every point, all at one pointwise
level, chosen so that the whole curve stays inside with the probability wanted. That probability is found exactly.
"""

import numpy as np
from scipy import stats

from zoo.models import Array

SMALLEST = 1e-12  # rounding hides any chance below this


def ecdf(ranks: Array, levels: int) -> Array:
    """How many ranks are at most k, for k = 0 … levels − 2. The last count would always be all of them."""
    return np.cumsum(np.bincount(ranks, minlength=levels))[:-1]


def p_value(ranks: Array, levels: int) -> float:
    """The chance that uniform ranks stray, somewhere, as far as these do at their worst point."""
    counts, each = ecdf(ranks, levels), _binomials(len(ranks), levels)
    tail = min(each.cdf(counts).min(), each.sf(counts - 1).min())
    if tail < SMALLEST:
        return float(tail * 2 * (levels - 1))  # Bonferroni's bound
    return max(1 - coverage(*_pointwise(len(ranks), levels, tail * (1 + 1e-9)), len(ranks)), float(tail))


def band(n: int, levels: int, alpha: float) -> tuple[Array, Array]:
    """The least and greatest counts, which the ECDF of n uniform ranks leaves with a chance of at most `alpha`."""
    safe, unsafe = alpha / (2 * levels), alpha
    for _ in range(20):
        tail = np.sqrt(safe * unsafe)
        safe, unsafe = (tail, unsafe) if coverage(*_pointwise(n, levels, tail), n) >= 1 - alpha else (safe, tail)
    return _pointwise(n, levels, safe)


def coverage(low: Array, high: Array, n: int) -> float:
    """The chance that the ECDF stays within these counts. Multinomial counts are Poisson ones, given their sum."""
    rate = n / (len(low) + 1)
    step = stats.poisson.pmf(np.arange(int(rate + 10 * np.sqrt(rate)) + 30), rate)
    mass, first = np.ones(1), 0  # over the counts first, first + 1, … that stayed inside so far
    for least, most in zip([*low, n], [*high, n], strict=True):
        least = max(least, first)
        mass, first = np.convolve(mass, step)[least - first : max(most - first + 1, 0)], least
        if not len(mass):
            return 0.0
    return float(mass[0] / stats.poisson.pmf(n, n))


def _binomials(n: int, levels: int) -> stats.rv_discrete:
    return stats.binom(n, np.arange(1, levels) / levels)


def _pointwise(n: int, levels: int, tail: float) -> tuple[Array, Array]:
    low = _binomials(n, levels).ppf(tail).astype(int)
    return low, n - low[::-1]
