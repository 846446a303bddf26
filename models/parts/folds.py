"""For a smoother that predicts each row from the others: which those are, and how narrow its kernel may be."""

import numpy as np

from ..core.arrays import Array, centre_and_scale

REPLICATES = 5  # an x with this many different targets is a level of a design, which new rows will share


def resolution(values: Array) -> float:
    """The usual gap between distinct values; 0 if there is only one."""
    gaps = np.diff(np.unique(values))
    return float(np.median(gaps)) if len(gaps) else 0.0


def narrowest(X: Array) -> Array:
    """The least bandwidth for each input: at it the next distinct x weighs exp(−8)."""
    gaps = np.array([resolution(column) for column in X.T])
    return np.where(gaps > 0, gaps, centre_and_scale(X)[1]) / 4


def folds(X: Array, y: Array) -> Array:
    """A label for each row, which is predicted from the rows with other labels.

    Rows at one x leave together, or each would be predicted by its twin at no bandwidth at all. True replicates
    are the best evidence of the noise, so they leave one at a time.
    """
    order = np.lexsort([y, *X.T])
    new_x = np.append(True, np.diff(X[order], axis=0).any(axis=1))
    site = np.cumsum(new_x) - 1
    targets = np.bincount(site, new_x | np.append(True, np.diff(y[order]) != 0))
    labels = np.empty(len(y), dtype=int)
    labels[order] = np.cumsum(new_x | (targets[site] >= REPLICATES) | (site[-1] == 0))
    return labels


def scored_rows(X: Array, y: Array, most: int) -> Array:
    """At most `most` rows, spread evenly over the data whatever their order."""
    if len(y) <= most:
        return np.arange(len(y))
    strata = np.arange(most + 1) * len(y) // most  # one row at random from each, so that no period is picked out
    return np.lexsort([y, *X.T])[np.random.default_rng(0).integers(strata[:-1], strata[1:])]
