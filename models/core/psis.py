"""PSIS"""

import numpy as np
from scipy import special

from .arrays import Array


def smoothed(log_ratio: Array) -> tuple[Array, Array]:
    """PSIS down each column: the smoothed log weights, and Pareto k̂.

    The largest ratios give way to the quantiles of a generalised Pareto fitted to them (Zhang and Stephens, 2009).
    ArviZ does the same one row of data at a time; this does a chunk at once.
    """
    S = len(log_ratio)
    n = int(min(S / 5, 3 * np.sqrt(S)))
    if n < 5:
        return log_ratio, np.full(log_ratio.shape[1], np.inf)
    log_ratio = log_ratio - log_ratio.max(axis=0)
    order = np.argpartition(log_ratio, -n - 1, axis=0)[-n - 1 :]
    order = np.take_along_axis(order, np.take_along_axis(log_ratio, order, axis=0).argsort(axis=0), axis=0)
    ratios = np.exp(np.take_along_axis(log_ratio, order, axis=0))
    tail, m = ratios[1:] - ratios[0], 30 + int(np.sqrt(n))
    with np.errstate(all="ignore"):
        b = (1 - np.sqrt(m / (np.arange(m)[:, None] + 0.5))) / (3 * tail[int(n / 4 + 0.5) - 1]) + 1 / tail[-1]
        shapes = np.log((1 - b[:, None] * tail).prod(axis=1)) / n  # it overflows only where k̂ is far past any use
        b = (b * special.softmax(n * (np.log(-b / shapes) - shapes - 1), axis=0)).sum(axis=0)
        shape = np.log1p(-b * tail).mean(axis=0)
        k = (n * shape + 5) / (n + 10)  # drawn a little towards ½
        quantiles = -shape / b * np.expm1(-k * np.log1p(-(np.arange(n)[:, None] + 0.5) / n)) / k
        smoothed = np.log(np.where(np.isfinite(k), quantiles + ratios[0], ratios[1:]).clip(1e-300, 1))
    np.put_along_axis(log_ratio, order[1:], smoothed, axis=0)
    return log_ratio, np.where(np.isfinite(k), k, np.inf)
