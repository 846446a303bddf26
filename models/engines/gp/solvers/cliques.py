"""A block of points, each with its neighbours: the small dense GPs that the nearest-neighbour solver is made of."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ....core.arrays import Array
from ....core.inputs import Recoding
from ....core.simd import DOUBLES
from ....parts.kernels.covariance import Covariance
from ....parts.kernels.pairs import Pairs
from ....parts.noise import RowNoise
from . import lanes

ABSENT = 1e60  # times the noise of a neighbour that only fills a place, so that it says nothing


@lru_cache(32)
def _pattern(groups: int, size: int) -> tuple[Array, Array]:
    places, (i, j) = np.arange(groups * size * DOUBLES).reshape(groups, size, DOUBLES), np.tril_indices(size)
    return places[:, i], places[:, j]


@dataclass(frozen=True, eq=False)
class _Within(Pairs):
    """The pairs within each clique. Their distances cost less to work out again than to fetch from memory."""

    def recoded(self, recoding: Recoding) -> Pairs:
        return self  # they come recoded

    @cached_property
    def _points(self) -> Array:
        return np.ascontiguousarray(self.X.reshape(len(self.i), -1, DOUBLES, self.X.shape[1]).mT)

    @cached_property
    def squares(self) -> Array:
        return np.array([self.distances(one) for one in np.eye(self.X.shape[1])])

    def distances(self, scales: Array) -> Array:
        return lanes.distances(self._points, scales)

    def moments(self, weight: Array) -> Array:
        return lanes.moments(self._points, weight)


class Cliques:
    """`members` has a row of training rows for each clique, with −1 for none. The last is predicted from the others.

    With `X_new` the last is a new point instead, which has no noise and an R of zero. Only X is recoded already.
    """

    def __init__(
        self, covariance: Covariance, X: Array, R: Array, noise: RowNoise, members: Array, X_new: Array | None = None
    ) -> None:
        self.covariance, self._count = covariance, len(members)
        # The cliques in groups of eight, as `lanes` takes them. The last one fills up its group.
        self._grouped = (
            np.arange(len(members) + -len(members) % DOUBLES).clip(max=len(members) - 1).reshape(-1, DOUBLES)
        )
        members = np.ascontiguousarray(members[self._grouped].mT)
        X, self._R = X.take(members, axis=0), np.ascontiguousarray(R.take(members, axis=0).mT)
        noise = noise.take(members)
        share, known = np.where(members < 0, ABSENT, noise.share), noise.known + np.zeros(members.shape)
        if X_new is not None:
            X[:, -1], self._R[:, -1], share[:, -1], known[:, -1] = covariance.recoding(X_new)[self._grouped], 0, 0, 0
        X = X.reshape(members.size, -1)
        self._noise, self._pairs = RowNoise(share, known), _Within(X, X, *_pattern(*members.shape[:2]))

    def _conditioned(self, theta: Array, term: int | None, solve: bool) -> tuple[Array, Array]:
        C, size = self.covariance(theta, self._pairs).reshape(self._pairs.shape), self._R.shape[1]
        if term is not None:
            C[:, -size:] = self.covariance(theta, self._pairs, term).reshape(C.shape)[:, -size:]
        found, solved = lanes.conditionals(C, self._noise.variance(self.covariance.noise(theta)), self._R, solve)
        columns = found.shape[1]
        return found.mT.reshape(-1, columns)[: self._count, [*range(1, columns), 0]], solved

    def conditionals(self, theta: Array, term: int | None = None) -> Array:
        """A row for each last point: what its neighbours leave of its R, and then its variance given them."""
        return self._conditioned(theta, term, solve=False)[0]

    def solved(self, theta: Array) -> tuple[Array, Array]:
        """The `conditionals`, and the neighbours' C⁻¹[k, R], where k is their covariance with the last point."""
        return self._conditioned(theta, None, solve=True)

    def slopes(self, theta: Array, solved: tuple[Array, Array], B: Array, weights: Array) -> Array:
        """The gradient in log θ of −½ Σ weight·(log d + r'Br/d), where r is what is left of R and d its variance.

        With u = (−C⁻¹k, 1), ∂d = u'∂Cu and ∂r = −(C⁻¹R)'∂Cu. So each clique's gradient is u'∂Cv, for one vector v.
        """
        found, V = solved[0][self._grouped], solved[1]
        r, d, weights = found[..., :-1], found[..., -1], np.append(weights, np.zeros(-self._count % DOUBLES))
        u, pull = np.concatenate([-V[:, 0], np.ones((len(V), 1, DOUBLES))], axis=1), r @ B
        v = u * ((np.vecdot(pull, r) / d - 1) / 2)[:, None]
        v[:, :-1] += (V[:, 1:] * np.ascontiguousarray(pull.mT)[:, :, None]).sum(axis=1)
        v *= (weights.reshape(d.shape) / d)[:, None]
        gradient = self.covariance.slopes(theta, self._pairs, lanes.symmetric(u, v))
        return gradient + np.sum(u * v * self._noise.share) * self.covariance.noise_slopes(theta)
