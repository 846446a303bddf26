"""Coordinates in which Stein's test sees best, learnt for each draw from other draws.

Stein's identity holds in any fixed linear coordinates. In ones that were fitted to the very draws under test it is out
by about coordinates / draws, which is many Monte Carlo errors when the coordinates are many. So the draws are cut
into folds, and each fold is whitened by the two after it. No two folds whiten each other, so their errors are
uncorrelated too.

Every array here is coordinate × draw, with the chains end to end.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from zoo.models import Array

FOLDS = 5
MOST_WHITENED = 2000  # coordinates; the work grows as their cube
FAR = 6.0  # robust sds, past which a draw has less say in the covariance


class View(NamedTuple):
    """Centred coordinates, and the slope of the log density along a direction that moves each at unit speed."""

    position: Array
    score: Array

    def standardised(self) -> "View":
        scale = robust_sd(self.position)[:, None]
        return View(self.position / scale, self.score * scale)


def robust_sd(x: Array) -> Array:
    """Each row's sd as its quartiles give it, so that it exists under any tails. It is never 0."""
    low, high = np.quantile(x, [0.25, 0.75], axis=1)
    sd = np.where(high > low, (high - low) / (2 * special.ndtri(0.75)), x.std(axis=1))
    return np.where(sd > 0, sd, 1.0)


def views(x: Array, score: Array) -> tuple[View, View]:
    """The marginal view and the conditional view of the draws.

    The marginal view moves a coordinate and lets the others follow it, so it sees that coordinate's own mean and sd.
    The conditional view takes each coordinate less its regression on those before it, so it sees the narrow
    directions of a correlated posterior, which no marginal shows.
    """
    x, score = View(x - np.median(x, axis=1, keepdims=True), score).standardised()
    weights = _weights(x, score)
    centred, followed, white, white_score = (np.empty_like(x) for _ in range(4))
    folds = np.array_split(np.arange(x.shape[1]), FOLDS)
    for k, fold in enumerate(folds):
        others = np.concatenate([folds[(k + 1) % FOLDS], folds[(k + 2) % FOLDS]])
        centred[:, fold] = x[:, fold] - np.average(x[:, others], axis=1, weights=weights[others], keepdims=True)
        root = _covariance_root(x[:, others], score[:, others], weights[others])
        if root is None:
            white[:, fold], white_score[:, fold], followed[:, fold] = centred[:, fold], score[:, fold], score[:, fold]
            continue
        white[:, fold] = linalg.solve_triangular(root, centred[:, fold], lower=True)
        white_score[:, fold] = root.T @ score[:, fold]
        followed[:, fold] = root @ white_score[:, fold] / np.square(root).sum(axis=1, keepdims=True)
    # Where a coordinate has nothing to do with the others, letting them follow only adds their noise.
    noise = [((1 + centred * centred) * np.square(each)).mean(axis=1, keepdims=True) for each in (followed, score)]
    return View(centred, np.where(noise[0] < noise[1], followed, score)), View(white, white_score).standardised()


def _weights(x: Array, score: Array) -> Array:
    """Huber's weights, which keep one wild draw from setting the covariance."""
    slopes = (score - np.median(score, axis=1, keepdims=True)) / robust_sd(score)[:, None]
    distance = np.maximum(np.abs(x).max(axis=0), np.abs(slopes).max(axis=0))
    return np.square(FAR / distance.clip(FAR, 1e100))


def _covariance_root(x: Array, score: Array, weights: Array) -> Array | None:
    """The Cholesky factor of the Σ that solves Σ·Cov(score)·Σ = Cov(x); None if these draws cannot give one.

    A Gaussian posterior has score = −Σ⁻¹(x − μ), so this is its covariance exactly, however few or wrong the draws.
    """
    size, moves = len(x), np.diff(x, axis=1).any(axis=0).sum()
    if not 1 < size <= MOST_WHITENED or moves < 1.2 * size + 10:
        return None
    covariance, information = (np.cov(each, aweights=weights, bias=True) for each in (x, score))
    try:
        factor = np.linalg.cholesky(information + 1e-14 * np.diag(information.diagonal()))
        ratios, axes = np.linalg.eigh(factor.T @ covariance @ factor)
    except np.linalg.LinAlgError:
        return None
    if not ratios[0] > 0:
        return None
    root = linalg.solve_triangular(factor.T, axes * ratios**0.25)
    triangle = np.linalg.qr(root.T, mode="r").T
    return triangle * np.sign(triangle.diagonal())
