"""Pareto-smoothed importance sampling (PSIS), after Vehtari, Simpson, Gelman, Yao and Gabry (2024)."""

import numpy as np
from scipy import special

from .arrays import Array, chunks

MOST_FACTORS = 200  # in one product, which then overflows only where k̂ is over 3


def good_k(draws: int) -> float:
    """The Pareto k̂ up to which PSIS is reliable with this many draws."""
    return min(1 - 1 / np.log10(max(draws, 100)), 0.7)


def smoothed(log_ratio: Array) -> tuple[Array, Array]:
    """PSIS down each column: the smoothed log weights, up to a constant, and Pareto k̂.

    The largest ratios give way to the quantiles of a generalised Pareto fitted to them. Where none can be fitted,
    as to under 25 draws or to ties, the ratios are kept and k̂ is infinite.

    Args:
        log_ratio: The log of the target's density over the proposal's, draw × column.

    Example:
        >>> log_weights, k = smoothed(-log_likelihood)  # draw × row
        >>> weights = special.softmax(log_weights, axis=0)
    """
    draws, columns = log_ratio.shape
    n = int(min(draws / 5, 3 * np.sqrt(draws)))  # the length of the tail
    log_ratio = log_ratio - log_ratio.max(axis=0)
    if n < 5:
        return log_ratio, np.full(columns, np.inf)
    order = np.argpartition(log_ratio, -n - 1, axis=0)[-n - 1 :]
    order = np.take_along_axis(order, np.take_along_axis(log_ratio, order, axis=0).argsort(axis=0), axis=0)
    ratios = np.exp(np.take_along_axis(log_ratio, order, axis=0))
    cutoff, tail = ratios[0], ratios[1:]
    with np.errstate(all="ignore"):
        k, scale = _pareto(tail - cutoff)
        levels = (np.arange(n)[:, None] + 0.5) / n
        quantiles = cutoff + scale * np.expm1(-k * np.log1p(-levels)) / k
    fitted = np.isfinite(k)
    np.put_along_axis(log_ratio, order[1:], np.log(np.where(fitted, quantiles, tail).clip(1e-300, 1)), axis=0)
    return log_ratio, np.where(fitted, k, np.inf)


def _pareto(excess: Array) -> tuple[Array, Array]:
    """The shape and scale of a generalised Pareto for each sorted column, by Zhang and Stephens (2009)."""
    n = len(excess)
    m, quartile = 30 + int(np.sqrt(n)), excess[int(n / 4 + 0.5) - 1]
    grid = (1 - np.sqrt(m / (np.arange(m)[:, None] + 0.5))) / (3 * quartile) + 1 / excess[-1]  # of −shape / scale
    # The mean logarithm of 1 − grid·excess. The logarithm of a product is far cheaper than a sum of logarithms.
    products = ((1 - grid[:, None] * excess[part]).prod(axis=1) for part in chunks(n, 1, MOST_FACTORS))
    shapes = np.log(list(products)).sum(axis=0) / n
    b = (grid * special.softmax(n * (np.log(-grid / shapes) - shapes - 1), axis=0)).sum(axis=0)
    shape = np.log1p(-b * excess).mean(axis=0)
    return (n * shape + 5) / (n + 10), -shape / b  # the shape is drawn a little towards ½
