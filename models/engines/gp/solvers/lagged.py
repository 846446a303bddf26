"""The dense solver for a regular series whose kernel is not a function of the lag alone.

Each term is a product of factors that depend only on the lag, and of others, such as a growth or another input's
kernel. A regular series has few distinct lags, so the first kind costs next to nothing.
"""

import copy
from dataclasses import dataclass

import numpy as np

from ....core.arrays import Array
from ....core.inputs import Recoding
from ....parts.kernels.covariance import Covariance
from ....parts.kernels.library import Linear
from ....parts.kernels.pairs import Pairs
from ....parts.noise import EVEN, RowNoise
from .dense import Dense

MOST_ROWS = 1200  # it keeps a matrix for each group of terms

type Term = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Group:
    """The terms that share their other factors: `outer` × `inner`, either of which may be missing."""

    outer: Covariance | None
    inner: Covariance | None
    fixed: Array | None  # `outer` at every pair and amplitudes of 1, if nothing else in it is free
    amplitudes: list[int]  # where those stand in θ


def lag_column(covariance: Covariance, X: Array) -> int | None:
    """The regularly spaced input that the most leaves see alone, if that saves work which `Dense` would do."""
    if len(X) > MOST_ROWS or not covariance.hypers or (covariance.stationary and X.shape[1] == 1):
        return None
    counts = [len(_along(covariance, X, column)) for column in range(X.shape[1])]
    x = X[:, column := int(np.argmax(counts))]
    regular = counts[column] and len(np.unique(np.diff(np.sort(x)))) < len(x) / 2
    return column if regular and np.array_equal(covariance.recoding(X)[:, column], x) else None


def _along(covariance: Covariance, X: Array, column: int) -> set[int]:
    """The leaves that are functions of the lag in this column."""
    leaves = enumerate(covariance.leaves)
    return {k for k, leaf in leaves if not isinstance(leaf, Linear) and leaf.columns(X.shape[1]) == [column]}


class Lagged(Dense):
    def __init__(self, covariance: Covariance, X: Array, R: Array, noise: RowNoise = EVEN, *, column: int) -> None:
        super().__init__(covariance, X, R, noise)
        self._pairs = Pairs(X, X, self._i.astype(np.intp), self._j.astype(np.intp))
        lags, self._which = np.unique(np.abs(X[self._i, column] - X[self._j, column]), return_inverse=True)
        apart = np.outer(lags, np.arange(X.shape[1]) == column)
        self._lags = Pairs(apart, apart[:1], np.arange(len(lags)), np.zeros(len(lags), int))

        along, inners = _along(covariance, X, column), dict[Term, list[Term]]()
        for term in covariance.terms:
            inners.setdefault(tuple(k for k in term if k not in along), []).append(tuple(k for k in term if k in along))
        self._groups = [self._group(outer, [term for term in terms if term]) for outer, terms in inners.items()]
        self._groups += [self._group(outer, []) for outer, terms in inners.items() if () in terms and any(terms)]
        varying = sum(len(group.outer.terms[0]) for group in self._groups if group.outer and group.fixed is None)
        pairs = len(self._i) * (3 * len(self._groups) + (8 + X.shape[1]) * varying)
        self.seconds = 2e-4 + 1e-11 * self.n**3 + 1e-9 * (pairs + 8 * len(lags) * len(along))
        self.memory += 8.0 * self.n**2 * len(self._groups)

    def _group(self, outer: Term, inner: list[Term]) -> Group:
        def part(terms: list[Term], recoding: Recoding) -> Covariance:
            found = copy.copy(self.covariance)
            found.terms, found.recoding = terms, recoding
            return found

        theta, slots = self.covariance.fixed.copy(), self.covariance.slots
        theta[amplitudes := [slots[k]["amplitude"].start for k in outer]] = 1
        first = part([outer], self.covariance.recoding) if outer else None
        free = any(np.isnan(theta[at]).any() for k in outer for at in slots[k].values())
        fixed = first(theta, self._pairs) if first and not free else None
        return Group(first, part(inner, Recoding()) if inner else None, fixed, amplitudes)

    def _outer(self, group: Group, theta: Array) -> Array | float:
        if group.fixed is not None:
            return group.fixed * np.prod(theta[group.amplitudes]) ** 2
        return group.outer(theta, self._pairs) if group.outer else 1.0

    def _inner(self, group: Group, theta: Array) -> Array | float:
        return group.inner(theta, self._lags).take(self._which) if group.inner else 1.0

    def _kernel(self, theta: Array) -> Array:
        K = np.zeros(len(self._which))
        for group in self._groups:
            K += self._inner(group, theta) * self._outer(group, theta)
        return K

    def _slopes(self, theta: Array, weight: Array) -> Array:
        gradient = np.zeros(len(theta))
        for group in self._groups:
            if group.inner:
                by_lag = np.bincount(self._which, weight * self._outer(group, theta))
                gradient += group.inner.slopes(theta, self._lags, by_lag)
            if group.fixed is not None:
                gradient[group.amplitudes] += 2 * weight @ (self._inner(group, theta) * self._outer(group, theta))
            elif group.outer:
                gradient += group.outer.slopes(theta, self._pairs, weight * self._inner(group, theta))
        return gradient
