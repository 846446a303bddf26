"""A block of points, each with its neighbours: the small dense GPs that the nearest-neighbour solver is made of."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from ....core.arrays import Array
from ....parts.kernels.pairs import Pairs
from ....parts.noise import RowNoise
from . import lanes
from .solver import Solver

ABSENT = 1e60  # times the noise of a neighbour that only fills a place, so that it says nothing


@cache
def _pattern(size: int, count: int) -> tuple[Array, Array]:
    i, j = np.tril_indices(size)
    return i[:, None] * count + np.arange(count), j[:, None] * count + np.arange(count)


@dataclass(frozen=True, eq=False)
class _Within(Pairs):
    """The pairs within each clique. Their distances cost less to work out again than to fetch from memory."""

    @cached_property
    def _points(self) -> Array:
        return np.ascontiguousarray(self.X.reshape(-1, self.i.shape[1], self.X.shape[1]).mT)

    @cached_property
    def squares(self) -> Array:
        return np.array([self.distances(one) for one in np.eye(self.X.shape[1])])

    def distances(self, scales: Array) -> Array:
        return lanes.distances(self._points, scales).ravel()

    def moments(self, weight: Array) -> Array:
        return lanes.moments(self._points, weight.reshape(self.shape))


class Cliques:
    """`members` has a row of training rows for each clique, with −1 for none. The last is predicted from the others.

    With `X_new` the last is a new point instead, which has no noise and an R of zero.
    """

    def __init__(self, solver: Solver, members: Array, X_new: Array | None = None) -> None:
        members, self.covariance = members.T, solver.covariance
        X, self._R = solver.X[members], np.ascontiguousarray(solver.R[members].mT)
        noise = solver.noise.take(members)
        self._noise = RowNoise(np.where(members < 0, ABSENT, noise.share), noise.known + np.zeros(members.shape))
        if X_new is not None:
            X[-1], self._R[-1] = X_new, 0
            self._noise = RowNoise(*(np.vstack([x[:-1], 0 * x[-1]]) for x in vars(self._noise).values()))
        X = X.reshape(members.size, -1)
        self._pairs, self._diagonal = (
            _Within(X, X, *_pattern(*members.shape)),
            np.arange(len(members) + 1).cumsum()[1:] - 1,
        )

    def _eliminated(self, theta: Array, term: int | None = None) -> tuple[Array, Array]:
        C, R = self.covariance(theta, self._pairs).reshape(self._pairs.shape), self._R.copy()
        if term is not None:
            C[-len(R) :] = self.covariance(theta, self._pairs, term).reshape(C.shape)[-len(R) :]
        C[self._diagonal] += self._noise.variance(self.covariance.noise(theta))
        lanes.eliminate(C, R)
        return C, R

    def conditionals(self, theta: Array, term: int | None = None) -> Array:
        """A row for each last point: what its neighbours leave of its R, and then its variance given them."""
        C, R = self._eliminated(theta, term)
        return np.vstack([R[-1], C[-1]]).T

    def solved(self, theta: Array) -> tuple[Array, Array]:
        """The `conditionals`, and the neighbours' C⁻¹[R, k], where k is their covariance with the last point."""
        C, R = self._eliminated(theta)
        V = np.concatenate([R[:-1], C[-len(R) : -1, None]], axis=1)
        lanes.substitute(C, V)
        return np.vstack([R[-1], C[-1]]).T, V

    def slopes(self, theta: Array, solved: tuple[Array, Array], B: Array, weights: Array) -> Array:
        """The gradient in log θ of −½ Σ weight·(log d + r'Br/d), where r is what is left of R and d its variance.

        With u = (−C⁻¹k, 1), ∂d = u'∂Cu and ∂r = −(C⁻¹R)'∂Cu. So each clique's gradient is u'∂Cv, for one vector v.
        """
        r, d, V = solved[0][:, :-1], solved[0][:, -1], solved[1]
        u, pull = np.vstack([-V[:, -1], np.ones(len(d))]), r @ B
        v = u * (np.vecdot(pull, r) / d - 1) / 2
        v[:-1] += np.einsum("icn,nc->in", V[:, :-1], pull)
        v *= weights / d
        gradient = self.covariance.slopes(theta, self._pairs, lanes.symmetric(u, v).ravel())
        return gradient + np.sum(u * v * self._noise.share) * self.covariance.noise_slopes(theta)
