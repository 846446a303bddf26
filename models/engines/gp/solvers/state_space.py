"""The exact O(N) solver for sums of Exponential and Matérn kernels on one input.

A Matérn process of order ν is Markov in the state (f, (D + 1)f, …), of length ν + ½, where D differentiates with
respect to √(2ν)·x/ℓ (Hartikainen and Särkkä, 2010). So a Kalman filter factorises C.
"""

from functools import cached_property
from importlib import import_module

import numpy as np

from ....core.arrays import Array, chunks
from ....parts.kernels.covariance import Covariance
from ....parts.kernels.library import Exponential, Matern32, Matern52
from ....parts.noise import RowNoise
from .solver import Conditional, Gram, Solver

LINKS: dict[type, tuple[float, ...]] = {Exponential: (1,), Matern32: (1, 1), Matern52: (1, 1, 2 / 3)}
"""The stationary covariance of each coordinate of the state with f, at amplitude 1."""
CHECKPOINT_BYTES = 400e6


def suits(covariance: Covariance, X: Array) -> bool:
    markov = all(type(leaf) in LINKS for leaf in covariance.leaves)
    return X.shape[1] == 1 and markov and all(len(term) == 1 for term in covariance.terms)


class StateSpace(Solver):
    name = "state-space"

    def __init__(self, covariance: Covariance, X: Array, R: Array, noise: RowNoise) -> None:
        super().__init__(covariance, X, R, noise)
        self._kalman = import_module(".kalman", __package__)  # Numba is slow to import
        self._order = np.argsort(X[:, 0], kind="stable")
        self._x, self._R = X[self._order, 0], np.ascontiguousarray(R[self._order])
        links = [LINKS[type(leaf)] for leaf in covariance.leaves]
        self._place = tuple(j for link in links for j in range(len(link)))
        self._term = np.repeat(np.arange(len(links)), list(map(len, links)))
        self._link = np.concatenate(links)
        self._root = np.array([(2 * len(link) - 1) ** 0.5 for link in links])[self._term]
        self._at = {
            name: [covariance.slots[k][name].start for k in self._term] for name in ("lengthscale", "amplitude")
        }
        self._shape = (len(self._place), len(self._place) + R.shape[1])
        self._checkpoints: dict[bytes, tuple[Array, Array]] = {}
        self.seconds = 2e-5 + 3e-9 * len(X) * (6 + np.prod(self._shape))
        self.memory = 16.0 * np.prod(self._shape) * len(X) / self._kalman.BLOCK

    def _system(self, theta: Array) -> tuple[tuple[int, ...], Array, Array, float]:
        rates, link = self._root / theta[self._at["lengthscale"]], self._link * theta[self._at["amplitude"]] ** 2
        return self._place, rates, link, float(self.covariance.noise(theta))

    def gram(self, theta: Array) -> Gram:
        return self._kalman.forward(*self._system(theta), self._x, self._R, np.empty((0, 0, 0)), False)

    def _smooth(self, theta: Array, R: Array, wanted: Array) -> tuple[Array, Array, Array]:
        """For the solver's own R the checkpoints are kept, so that a later chunk of rows costs only its own blocks."""
        system, key = self._system(theta), theta.tobytes()
        kept = self._checkpoints.get(key) if R is self._R else None
        if (marks := kept) is None:
            shape = (-(-len(R) // self._kalman.BLOCK), len(self._place), len(self._place) + R.shape[1])
            marks = np.empty(shape), np.empty(shape)
            self._kalman.forward(*system, self._x, R, marks[0], False)
        found = self._kalman.smooth(np.array(self._place), *system[1:], self._x, R, *marks, kept is None, wanted)
        if R is self._R and len(self._checkpoints) * self.memory < CHECKPOINT_BYTES:
            self._checkpoints[key] = marks
        return found

    def predictor(self, X_new: Array, term: int | None = None) -> Conditional:
        return self._predictor(X_new, term, self._R)

    def _predictor(self, X_new: Array, term: int | None, R: Array) -> Conditional:
        order = np.argsort(X_new[:, 0], kind="stable")
        new, back = X_new[order, 0], np.argsort(order)
        following = np.searchsorted(self._x, new)
        since, until = (new - self._x[following - 1]).clip(0), np.append(self._x, np.inf)[following] - new
        chosen = np.ones(len(self._term)) if term is None else 1.0 * (self._term == term)
        read = chosen * np.equal(self._place, 0)

        def predict(theta: Array) -> tuple[Array, Array]:
            place, rates, link, _ = self._system(theta)
            states, adjoints, _ = self._smooth(theta, R, following)
            found = self._kalman.between(np.array(place), rates, link * chosen, read, since, until, states, adjoints)[
                back
            ]
            return found[:, 1:], (link @ read - found[:, 0]).clip(0)

        return predict

    @cached_property
    def _rank(self) -> Array:
        return np.argsort(self._order)

    def precision(self, rows: Array) -> Conditional:
        wanted, which = np.unique(self._rank[rows], return_inverse=True)

        def invert(theta: Array) -> tuple[Array, Array]:
            solved = self._smooth(theta, self._R, wanted)[2][which]
            return solved[:, 1:], solved[:, 0]

        return invert

    def deviations(self, theta: Array, X_new: Array, size: int, rng: np.random.Generator) -> Array:
        """Matheron's rule: a function from the prior, less what its own noisy data would predict."""
        *system, noise = self._system(theta)
        floor, N, drawn = float(self.covariance.floor(theta)), len(self._x), np.empty((size, len(X_new)))
        both = np.append(self._x, X_new[:, 0])
        order = np.argsort(both, kind="stable")
        for at in chunks(size, len(both) + 20_000):
            normals, prior = rng.standard_normal((2, len(both), at.stop - at.start))
            errors = np.sqrt(max(noise - floor, 0)) * prior[:N]
            self._kalman.forward(*system, floor, both[order], normals, np.empty((0, 0, 0)), True)
            prior[order] = normals
            drawn[at] = (prior[N:] - self._predictor(X_new, None, prior[:N] + errors)(theta)[0]).T
        return drawn
