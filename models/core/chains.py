"""R-hat and effective sample size (Vehtari et al., 2021), of a chain × draw array with at least four draws.

They equal ArviZ's, which takes longer to import than many a fit takes to run.
"""

import numpy as np
from scipy import special

from .arrays import Array


def r_hat(x: Array) -> float:
    """The greater of the rank-normalised split R-hats of the draws, and of their distances from the median."""

    def plain(z: Array) -> float:
        within = z.var(axis=1, ddof=1).mean()
        return float(np.sqrt(z.mean(axis=1).var(ddof=1) / within + 1 - 1 / z.shape[1]))

    halves = _split(x)
    return max(plain(_normal_scores(halves)), plain(_normal_scores(np.abs(halves - np.median(halves)))))


def ess_bulk(x: Array) -> float:
    """The effective sample size of the rank-normalised draws."""
    return _ess(_normal_scores(_split(x)))


def ess_tail(x: Array) -> float:
    """The lesser of the effective sample sizes of the 5% and 95% quantiles."""
    return min(_ess(_split(1.0 * (x <= edge))) for edge in np.quantile(x, (0.05, 0.95)))


def mcse_mean(x: Array) -> float:
    """The Monte Carlo standard error of the mean."""
    return float(x.std(ddof=1) / np.sqrt(_ess(_split(x))))


def _split(x: Array) -> Array:
    """Each chain as two, so that a drift shows as a difference between chains."""
    half = x.shape[1] // 2
    return np.vstack([x[:, :half], x[:, -half:]])


def _normal_scores(x: Array) -> Array:
    """The Gaussian quantile at each draw's rank. Ties share their mean rank."""
    _, which, counts = np.unique(x, return_inverse=True, return_counts=True)
    ranks = counts.cumsum() - (counts - 1) / 2
    return special.ndtri((ranks - 3 / 8) / (x.size + 1 / 4))[which]


def _ess(x: Array) -> float:
    """The draws over their autocorrelation time, by Geyer's initial monotone sequence."""
    if not np.ptp(x):
        return float(x.size)
    n, means = x.shape[1], x.mean(axis=1)
    power = np.square(np.abs(np.fft.rfft(x - means[:, None], 2 * n))).mean(axis=0)
    autocovariance = np.fft.irfft(power)[:n] / n
    rho = 1 - (autocovariance[0] * n / (n - 1) - autocovariance) / (autocovariance[0] + means.var(ddof=1))
    rho[0] = 1
    # Sums of neighbouring lags are positive and falling in truth, so they are cut off at the first that is not.
    pairs = rho[: 2 * max((n - 1) // 2, 1)].reshape(-1, 2).sum(axis=1)
    last = int(np.argmin(np.append(pairs[:-1] > 0, False)))
    beyond = rho[2 * last] if pairs[last] >= 0 else max(rho[2 * last], 0)
    time = 2 * np.minimum.accumulate(pairs[:last]).sum() - 1 + beyond
    return float(x.size / max(time, 1 / np.log10(x.size)))
