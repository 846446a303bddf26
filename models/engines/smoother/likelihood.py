"""The leave-one-out log likelihood on a grid of bandwidths × sigmas: summed exactly, or from a table of distances."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from ...core.arrays import LOG_2PI, Array, chunks
from ...core.threads import in_threads
from .neighbours import FLOOR, Block, Neighbours

type Surface = Callable[[Array, Array], Array]
"""Maps H bandwidths and S sigmas to H×S log likelihoods."""

BINS, STEP, UNIT = 128, 0.08, 1 / 36  # bin k holds squared distances near UNIT·(exp(STEP·k) − 1), in the centre's units
SQUARES = UNIT * np.expm1(STEP * np.arange(BINS))


def exact(neighbours: Neighbours, y: Array) -> Surface:
    return partial(_summed, neighbours, y)


def _summed(neighbours: Neighbours, y: Array, h: Array, sigma: Array) -> Array:
    return neighbours.log_density(y, h, sigma).sum(axis=0)


@dataclass(frozen=True, eq=False)
class Table:
    """For each row, how many others lie at each distance in x and in t. A grid then costs the same whatever N.

    It is good within a factor of about four of the `h` and `sigma` that it was made for.
    """

    h: float
    sigma: float
    counts: Array
    outliers: Surface  # rows far from all the others, whose terms are too steep to bin

    @classmethod
    def around(cls, neighbours: Neighbours, y: Array, h: float, sigma: float) -> "Table":
        counts = np.zeros((len(y), BINS, BINS), dtype=np.min_scalar_type(len(neighbours.t)))

        def count(block: Block) -> None:
            miss = (y[block.queries, None] - neighbours.t[block.rows]) / sigma
            # Each row rounds at its own threshold, so that the errors cancel even where distances repeat.
            first, second = (block.queries[:, None] * np.array([0.7548776662, 0.5698402910])[:, None, None]) % 1
            cells = _bins(block.excess / h**2, first) * BINS + _bins(miss * miss, second)
            for query, own, excess in zip(block.queries, cells, block.excess, strict=True):
                counts[query] = np.bincount(own[excess < np.inf], minlength=BINS**2).reshape(BINS, BINS)

        neighbours.each(count, 5 * h)
        central = _log_terms(counts, np.ones(1), np.ones(1)).ravel()
        far = np.flatnonzero(central < -12)
        return cls(h, sigma, np.delete(counts, far, axis=0), exact(neighbours.only(far), y[far]))

    def __call__(self, h: Array, sigma: Array) -> Array:
        # The first bin looks like a tie to a kernel narrower than itself, so σ is eased onto a floor.
        eased = (1 + (12 * sigma / self.sigma) ** 4) ** 0.25 / 12
        terms = _log_terms(self.counts, h / self.h, eased) - np.log(eased * self.sigma) - LOG_2PI / 2
        return terms.sum(axis=0) + self.outliers(h, sigma)


def _bins(squares: Array, threshold: Array) -> Array:
    inside = np.minimum(squares, SQUARES[-1]).astype(np.float32)
    return (np.log(1 + inside / UNIT) / STEP + (0.001 + 0.998 * threshold).astype(np.float32)).astype(np.int16)


def _log_terms(counts: Array, h: Array, sigma: Array) -> Array:
    near, alike = (np.exp(np.maximum(-SQUARES / (2 * width[:, None] ** 2), FLOOR)) for width in (h, sigma))

    def terms(part: slice) -> Array:
        weighed = near @ counts[part].astype(float)
        return np.log(weighed @ alike.T / weighed.sum(axis=2, keepdims=True))

    return np.concatenate(list(in_threads(terms, list(chunks(len(counts), BINS**2, 200_000)) or [slice(0)])))


def without_each_row(block: Block, miss: Array, h: float, sigma: Array) -> Array:
    """Each log density had each row not been there to predict from, as sigmas × queries × rows."""
    log_weights = -block.excess / (2 * h * h)
    joint = log_weights - np.square(miss / sigma[:, None, None]) / 2
    with np.errstate(invalid="ignore"):  # NaN where a query would have no row left
        return _sums_without(joint) - _sums_without(log_weights) - np.log(sigma)[:, None, None] - LOG_2PI / 2


def _sums_without(logs: Array) -> Array:
    """The log of the sum along the last axis, less each term in turn. The largest is not taken away by subtraction."""
    top = logs.argmax(axis=-1, keepdims=True)
    peak, rest = np.take_along_axis(logs, top, axis=-1), logs.copy()
    np.put_along_axis(rest, top, -np.inf, axis=-1)
    terms = np.exp(np.maximum(rest - peak, FLOOR))
    found = peak + np.log(1 + terms.sum(axis=-1, keepdims=True) - terms)
    np.put_along_axis(found, top, special.logsumexp(rest, axis=-1, keepdims=True), axis=-1)
    return found
