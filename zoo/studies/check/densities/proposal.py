"""The proposal of importance sampling: a mixture that covers a density's mass, and so says where nodes should lie."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special, stats

from zoo.models import Array, chunks

UNIT = 0.6  # a logistic of this scale has an sd a little over 1
LIGHT, HEAVY = 0.05, 0.7  # the `tails` of a part that fits a piece of the bulk, and of one that flanks a mode
WITH_TAILS = 4  # the greatest modes get parts with heavy tails as well
SHARED = 0.25  # of the nodes, which are spread evenly over the parts whatever their mass


@dataclass(frozen=True, eq=False)
class Proposal:
    """Each part is centre + axes @ z, where z = UNIT sinh(tail t) / tail, and each element of t is logistic.

    z falls off as a power of about 1 / tail, so the heaviest parts put some nodes at every scale.
    """

    centres: Array  # part × coordinate
    axes: Array  # part × coordinate × axis
    tails: Array
    masses: Array  # the share of the density that each stands for

    @classmethod
    def around(cls, modes: Array, axes: Array, masses: Array, reach: float) -> Self:
        """Of these modes, the greatest first. The heaviest parts put about one node in 500 as far out as `reach`."""
        few = np.arange(min(len(modes), WITH_TAILS))
        parts = np.concatenate([np.arange(len(modes)), few, few])
        tails = np.repeat([LIGHT, HEAVY, np.log(reach) / 7], [len(modes), len(few), len(few)])
        masses = masses[parts] * np.where(tails == LIGHT, 1, 0.2)
        return cls(modes[parts], axes[parts], tails, masses / masses.sum())

    @cached_property
    def _inverses(self) -> Array:
        return np.linalg.inv(self.axes)

    def counts(self, size: int) -> Array:
        """How many of about `size` nodes each part gets. Sobol's points are even only in powers of two."""
        shares = (1 - SHARED) * self.masses + SHARED / len(self.masses)
        return 2 ** np.log2(size * shares).round().clip(2).astype(int)

    def nodes(self, counts: Array, rng: np.random.Generator) -> Array:
        """One scrambled Sobol sequence, through each part's quantiles."""
        cube = stats.qmc.Sobol(self.centres.shape[1], bits=52, rng=rng).random(int(counts.max()))
        t = special.logit(cube.clip(1e-16))
        parts = zip(self.centres, self.axes, self.tails, counts, strict=True)
        return np.concatenate([c + UNIT * np.sinh(tail * t[:n]) / tail @ axes.T for c, axes, tail, n in parts])

    def log_density(self, u: Array, counts: Array) -> Array:
        """Of nodes that are shared out by `counts`."""
        parts = chunks(len(u), len(counts), 200_000)
        return np.concatenate([np.empty(0), *(special.logsumexp(self._terms(u[rows], counts), 0) for rows in parts)])

    def _whitened(self, u: Array) -> Array:
        """Part × axis × point."""
        return self._inverses @ (u.T - self.centres[..., None])

    def _terms(self, u: Array, counts: Array) -> Array:
        """Part × point: the log of each part's share, times its density."""
        tails = self.tails[:, None, None]
        y = np.abs(self._whitened(u) * (tails / UNIT)).clip(max=1e100)
        root = np.sqrt(1 + y * y)
        t = np.log(y + root) / tails
        each = -t - np.log(UNIT * root * np.square(1 + np.exp(-t)))
        return each.sum(axis=1) + (np.log(counts / counts.sum()) - np.linalg.slogdet(self.axes).logabsdet)[:, None]

    def refitted(self, u: Array, weights: Array, counts: Array) -> Self:
        """After a step of EM on weighted nodes. A part moves as far as its own nodes can be trusted."""
        shares = special.softmax(self._terms(u, counts), axis=0) * weights
        masses, centres, axes, whitened = shares.sum(axis=1), self.centres.copy(), self.axes.copy(), self._whitened(u)
        for k in np.flatnonzero((self.tails == LIGHT) & (masses > 1e-100)):
            w, z = shares[k] / masses[k], whitened[k].clip(-100, 100)
            trust = 1 / (1 + 8 * w @ w)
            mean = trust * z @ w
            z = z - mean[:, None]
            centres[k] += axes[k] @ mean
            axes[k] = axes[k] @ np.linalg.cholesky((1 - trust) * np.eye(len(z)) + trust * (z * w) @ z.T)
        return type(self)(centres, axes, self.tails, masses)

    def extended(self, centres: Array, axes: Array) -> Self:
        """With new parts, which start with a quarter of the mass."""
        masses = np.concatenate([0.75 * self.masses, np.full(len(centres), 0.25 / len(centres))])
        tails = np.concatenate([self.tails, np.full(len(centres), LIGHT)])
        return type(self)(np.vstack([self.centres, centres]), np.vstack([self.axes, axes]), tails, masses)
