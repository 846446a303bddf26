"""What kind of values a model predicts, as far as its simulated data show. A trace does not name its likelihood."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from zoo.models import Array

MOST_CODES = 20
OFTEN = 50  # simulated values at the greatest code, with none beyond, that show it to be a bound


def is_whole(x: Array) -> bool:
    """Whether all these are whole numbers, however they are stored."""
    return bool(x.dtype.kind in "biu" or ((x == x.round()).all() and np.abs(x).max() < 1e12))


def are_categories(y: Array | None, simulated: Sequence[Array]) -> bool:
    """Whether whole numbers look like the codes of categories, and not like counts.

    Codes are few, start at 0 or 1, and stop dead at the last, where counts tail off. Successes in a few trials stop
    dead too, but are binomial at each row. Ordered categories are not told from the others.

    Args:
        y: The observed values, if they are known.
        simulated: Arrays of data sets × rows. The last should be the posterior's.
    """
    last = simulated[-1].astype(int)
    low, high = min(x.min() for x in simulated), max(x.max() for x in simulated)
    if low not in (0, 1) or not 2 <= high <= MOST_CODES or (y is not None and y.max() > high):
        return False
    return bool(np.count_nonzero(last == high) >= OFTEN) and not _binomial(last)


def _binomial(simulated: Array) -> bool:
    """Whether the values at each row come up about as often as a binomial's, with the row's greatest for trials."""
    trials = simulated.max(axis=0)
    p = simulated.mean(axis=0) / trials.clip(1)
    k = np.arange(trials.max() + 1)[:, None]
    expected = special.binom(trials, k) * p**k * (1 - p) ** (trials - k).clip(0)
    seen = np.array([np.mean(simulated == value, axis=0) for value in k])
    by_chance = expected * (1 - expected) / len(simulated)
    # Three equally likely categories score 0.04.
    return bool((np.square(seen - expected) - by_chance).sum(axis=0).mean() < 0.01)
