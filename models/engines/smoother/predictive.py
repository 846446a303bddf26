"""The predictive distribution of Nadaraya–Watson."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from ...core.arrays import LOG_2PI, Array
from ...core.mixture import Mixture
from .neighbours import Block, Neighbours


@dataclass(frozen=True, eq=False, kw_only=True)
class Parzen(Mixture):
    """Each component is itself a mixture, Σₙ κₙ N(tₙ, σ²), for one bandwidth and one σ. Its terms are never stored.

    Components that share a bandwidth or a σ, as a quadrature's do, share the work.
    """

    neighbours: Neighbours = field(repr=False)
    h: Array  # the distinct bandwidths
    sigma: Array
    pairs: tuple[Array, Array]  # each component's place in `h` and in `sigma`

    @classmethod
    def of(cls, neighbours: Neighbours, h: Array, sigma: Array, weight: Array | None = None) -> "Parzen":
        (h, a), (sigma, b) = np.unique(h, return_inverse=True), np.unique(sigma, return_inverse=True)
        mean, spread, concentration = neighbours.moments(h)[:, a]
        scale = np.sqrt(sigma[b, None] ** 2 + spread)
        f_scale = scale * np.sqrt(concentration)  # the standard error of a weighted mean
        return cls(mean, scale, f_scale, weight=weight, neighbours=neighbours, h=h, sigma=sigma, pairs=(a, b))

    def component_logpdf(self, y: Array) -> Array:
        return self.neighbours.log_density(self._each(y), self.h, self.sigma)[:, *self.pairs].T

    def component_cdf(self, y: Array) -> Array:
        y, found = self._each(y), np.empty(self.loc.shape)

        def fill(block: Block) -> None:
            miss = y[block.queries, None] - self.neighbours.t[block.rows]
            below = block.weights(self.h) @ special.ndtr(miss[:, :, None] / self.sigma)
            found[:, block.queries] = below[:, *self.pairs].T

        self.neighbours.each(fill, self.h.max(), len(self.h) + len(self.sigma))
        return found.clip(0, 1)

    def component_ppf(self, q: float) -> Array:
        return np.stack([self.reweighted(one[:, None]).ppf(q) for one in np.eye(len(self.loc))])

    def ppf(self, q: float) -> Array:
        return self._quantiles([q])[0]

    def summary(self, quantiles: Sequence[float]) -> Array:
        return np.column_stack([self.mean(), self.std(), self.f_std(), *self._quantiles(quantiles)])

    def _quantiles(self, levels: Sequence[float]) -> Array:
        """They share one search for the neighbours."""
        found = np.empty((len(levels), self.loc.shape[1]))
        weight = np.broadcast_to(1 / len(self.loc) if self.weight is None else self.weight, self.loc.shape)

        def fill(block: Block) -> None:
            grid = np.zeros((len(self.sigma), len(self.h), len(block.queries)))
            np.add.at(grid, self.pairs[::-1], weight[:, block.queries])
            mass = grid.transpose(2, 0, 1) @ block.weights(self.h)
            mixture = _gaussians(mass, self.neighbours.t[block.rows], self.sigma)
            for q, row in zip(levels, found, strict=True):
                row[block.queries] = mixture.ppf(q)

        self.neighbours.each(fill, self.h.max(), len(self.h) + len(self.sigma))
        return found

    def component_draw(self, rng: np.random.Generator, index: Array) -> Array:
        which, u, found = self.pairs[0][index], rng.random(index.shape), np.empty(index.shape)
        for block in self.neighbours.blocks(self.h.max(), len(self.h)):
            for query, kappa in zip(block.queries, block.weights(self.h), strict=True):
                # The k-th bandwidth's weights add up from k to k + 1, so one search serves every draw.
                place = np.searchsorted(np.cumsum(kappa), which[:, query] + u[:, query])
                found[:, query] = self.neighbours.t[block.rows[place % len(block.rows)]]
        return found + self.sigma[self.pairs[1][index]] * rng.normal(size=index.shape)

    def take(self, rows: Array | slice) -> "Parzen":
        shared: dict[str, Any] = {"h": self.h, "sigma": self.sigma, "pairs": self.pairs}
        own = Mixture(self.loc, self.scale, self.f_scale, weight=self.weight).take(rows)
        return Parzen(**vars(own), neighbours=self.neighbours.only(rows), **shared)

    def _each(self, y: Array) -> Array:
        return np.broadcast_to(y, self.loc.shape[1:])


def _gaussians(mass: Array, t: Array, sigma: Array) -> Mixture:
    """Σ mass·N(t, σ²) for each query, given mass as queries × sigmas × rows, in as few terms as will do."""
    origin, step = t.min(), sigma.min() / 2
    margin, span = 7 * sigma.max(), np.ptp(t)
    if (span + 2 * margin) / step > mass[0].size:
        loc = np.broadcast_to(np.tile(t, len(sigma))[:, None], (mass[0].size, len(mass)))
        return Mixture(loc, np.repeat(sigma, len(t))[:, None], weight=mass.reshape(len(mass), -1).T)
    # A Gaussian is a sum of narrower ones on a lattice: to 1e-8, if both factors are √2 steps wide or more.
    lattice, weight = np.arange(-margin, span + margin, step), 0.0
    for k, spread in enumerate(np.sqrt(sigma**2 - 2 * step**2)):
        offsets = np.arange(int(14 * spread / step) + 1)
        first = ((t - origin + margin - 7 * spread) / step + 1e-9).astype(int)
        cells, shares = (first[:, None] + offsets).clip(max=len(lattice) - 1), (lattice[first] - (t - origin))[:, None]
        shares = np.square((shares + step * offsets) / spread)
        shares = np.exp(shares * -0.5 + np.log(step / spread) - LOG_2PI / 2, out=shares)
        weight = weight + _scatter(shares, cells, len(lattice)) @ mass[:, k].T
    loc = np.broadcast_to(origin + lattice[:, None], np.shape(weight))
    return Mixture(loc, np.sqrt(2) * step, weight=np.asarray(weight))


def _scatter(shares: Array, cells: Array, size: int) -> Array:
    from scipy import sparse

    starts = np.arange(len(cells) + 1) * cells.shape[1]
    return sparse.csc_array((shares.ravel(), cells.ravel(), starts), shape=(size, len(cells)))
