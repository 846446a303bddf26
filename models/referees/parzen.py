"""The Parzen density p(t | x) = Σₙ κₙ(x) N(t | tₙ, σ²) by plain sums."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy import special

from ..core.arrays import Array
from ..core.mixture import Mixture
from ..parts.priors import normal_logpdf


@dataclass(frozen=True, eq=False, kw_only=True)
class ParzenSums(Mixture):
    """A component for each draw of the bandwidth h and of σ. Each is itself a mixture over the training rows."""

    squares: Array = field(repr=False)  # of the distance from each query to each row; infinite for a row left out
    t: Array
    h: Array
    sigma: Array

    @classmethod
    def of(cls, squares: Array, t: Array, h: Array, sigma: Array) -> Self:
        moments = []
        for width, noise in zip(h, sigma, strict=True):
            kappa = special.softmax(-squares / (2 * width**2), axis=1)
            mean = kappa @ (t - t[0])
            sd = np.sqrt(noise**2 + np.vecdot(kappa, np.square(t - t[0] - mean[:, None])))
            moments.append((t[0] + mean, sd, sd * np.linalg.norm(kappa, axis=1)))  # last, the error of a weighted mean
        loc, scale, f_scale = np.moveaxis(np.array(moments), 1, 0)
        return cls(loc, scale, f_scale, squares=squares, t=t, h=h, sigma=sigma)

    def _log_kappa(self, k: int) -> Array:
        return special.log_softmax(-self.squares / (2 * self.h[k] ** 2), axis=1)

    def component_logpdf(self, y: Array) -> Array:
        miss = np.reshape(y, (-1, 1)) - self.t
        terms = (self._log_kappa(k) + normal_logpdf(miss, sigma) for k, sigma in enumerate(self.sigma))
        return np.array([special.logsumexp(each, axis=1) for each in terms])

    def component_cdf(self, y: Array) -> Array:
        miss = np.reshape(y, (-1, 1)) - self.t
        return np.array(
            [np.vecdot(np.exp(self._log_kappa(k)), special.ndtr(miss / s)) for k, s in enumerate(self.sigma)]
        )

    def ppf(self, q: float) -> Array:
        """By bisection."""
        reach, rows = self.sigma.max() * abs(special.ndtri(q)), len(self.squares)
        low, high = np.full(rows, self.t.min() - reach), np.full(rows, self.t.max() + reach)
        for _ in range(40):
            under = self.cdf(middle := (low + high) / 2) < q
            low, high = np.where(under, middle, low), np.where(under, high, middle)
        return (low + high) / 2

    def component_draw(self, rng: np.random.Generator, index: Array) -> Array:
        chosen = np.empty(index.shape, dtype=int)
        for k in np.unique(index):
            at = np.nonzero(index == k)
            chosen[at] = (self._log_kappa(k)[at[1]] + rng.gumbel(size=(len(at[1]), len(self.t)))).argmax(axis=1)
        return rng.normal(self.t[chosen], self.sigma[index])

    def take(self, rows: Array | slice) -> Self:
        own = Mixture(self.loc, self.scale, self.f_scale, weight=self.weight).take(rows)
        return type(self)(**vars(own), squares=self.squares[rows], t=self.t, h=self.h, sigma=self.sigma)


def log_likelihood(squares: Array, miss: Array, h: Array, sigma: Array) -> Array:
    """Σᵢ log p(tᵢ | xᵢ) at each pair (h, σ). `squares` and `miss` set each scored row against every row."""
    total = np.empty(len(h))
    for width in np.unique(h):
        log_kappa, at = special.log_softmax(-squares / (2 * width**2), axis=1), h == width
        terms = log_kappa + normal_logpdf(miss, sigma[at, None, None])
        top = terms.max(axis=2, keepdims=True)
        total[at] = (top[..., 0] + np.log(np.exp((terms - top).clip(-700)).sum(axis=2))).sum(axis=1)
    return total
