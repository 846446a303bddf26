"""A likelihood that is Gaussian in η, under which the effects integrate out. It is exact, or a stand-in for another.

    log p(t | η) = λ Σ (bᵢηᵢ − wᵢηᵢ²/2) + terms in λ        λ = 1/σ² where that is the one unknown, and otherwise 1

The rows are summed once into cross-products, and never seen again. The coefficients x and the effects of groupings with
few levels form one dense block. A grouping with many levels has a tiny independent block for each, so it is eliminated
level by level, together with the dense block and given the other large groupings (Papaspiliopoulos, Roberts and
Zanella, 2020). Memory grows with the rows plus the levels.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Self

import numpy as np

from ...core.arrays import Array
from .newton import weighted_gram
from .regression import Regression, State
from .triangular import Matrix, backward, cholesky, forward, gram, transposed_times

MOST_DENSE = 160  # effects of small groupings
LEAST_ROWS = 30  # for each level of a small grouping, where the likelihood is not Gaussian


def small_groupings(regression: Regression) -> list[int]:
    """Those that join the dense block. The largest never does, since it costs less on its own."""
    sizes = [q * levels for q, levels in (each.shape for each in regression.levels)]
    order = np.argsort(sizes, kind="stable")[:-1].tolist()
    if not regression.is_conjugate:
        order = [g for g in order if len(regression.data) >= LEAST_ROWS * sizes[g]]
    return [g for g, total in zip(order, np.cumsum([sizes[g] for g in order]), strict=True) if total <= MOST_DENSE]


class Quadratic:
    """Groupings are known by their place in `regression.levels`. `constant` is Σ bᵢ²/wᵢ, which matters only to λ.

    With X the dense block's columns and Z a large grouping's, the cross-products are:

        A = X'WX        b = X'b        own = Z'WZ        own_b = Z'b        with_dense = Z'WX        crossed = Z'WZ₂
    """

    def __init__(
        self, regression: Regression, weight: Array, linear: Array, small: Sequence[int], constant: float = 0.0
    ) -> None:
        self.regression, self.small = regression, small
        self.weight, self.linear, self.constant = weight, linear, constant
        levels, columns = regression.levels, regression.columns
        self.large = [g for g in range(len(levels)) if g not in small]
        weighted = [each.transposed(weight) for each in levels]

        def with_dense(g: int) -> Array:
            return np.hstack([weighted[g] @ columns, *((weighted[g] @ levels[s].matrix).toarray() for s in small)])

        below, width = [with_dense(s) for s in small], columns.shape[1]
        self.A = np.vstack([np.hstack([weighted_gram(columns, weight), *(x[:, :width].T for x in below)]), *below])
        self.b = np.concatenate([linear @ columns, *(linear @ levels[s].matrix for s in small)])
        self.own = {g: levels[g].totals(levels[g].design[:, None] * levels[g].design * weight) for g in self.large}
        self.own_b = {g: levels[g].totals(levels[g].design * linear) for g in self.large}
        self.with_dense = {g: with_dense(g).reshape(*levels[g].shape, -1) for g in self.large}
        self.crossed = {(g, h): weighted[g] @ levels[h].matrix for g, h in permutations(self.large, 2)}

    @property
    def steps(self) -> list[int | None]:
        """Each large grouping has a turn. With none, the dense block has one alone."""
        return [*self.large] or [None]

    def places(self, g: int | None) -> Array:
        """The coordinates of θ that the marginal likelihood of this step depends on."""
        regression = self.regression
        own = [regression.places_of(regression.levels[k].group) for k in (*self.small, g) if k is not None]
        names = [curve.variable("sd") for curve in regression.smooths]
        if regression.learns_scale:
            names.append("sigma")
        return np.sort(np.concatenate([regression.places(*names), *own]))

    def dense(self, state: State) -> Array:
        return np.hstack([state.x, *(np.hstack(list(state.u[s])) for s in self.small)])

    def given(self, g: int | None, state: State) -> "Block":
        """The dense block and grouping g, given the other large groupings as each draw of `state` has them."""
        others = {h: np.hstack(list(state.u[h])) for h in self.large if h != g}
        b, constant = self.b[None], np.array([self.constant])
        own_b = None if g is None else self.own_b[g][:, None]
        for h, u in others.items():
            assert own_b is not None and g is not None
            b = b - u @ self.with_dense[h].reshape(u.shape[1], -1)
            own_b = own_b - (self.crossed[g, h] @ u.T).reshape(len(own_b), -1, len(u)).mT
            constant = constant + np.einsum("ibl,ijl,jbl->b", state.u[h], self.own[h], state.u[h])
            constant = constant - 2 * u @ self.own_b[h].ravel()
            for k in (k for k in others if k < h):
                constant = constant + 2 * np.vecdot(u, (self.crossed[h, k] @ others[k].T).T)
        return Block(self, g, b, own_b, constant)


@dataclass(frozen=True, eq=False)
class Factor:
    """The Cholesky factors of a block's posterior precision under each draw of θ."""

    theta: Array
    log_marginal: Array  # of θ, with the block integrated out
    log_volume: Array  # half the log determinant of the block's covariance
    scale: Array  # λ, as a column
    dense: Array  # L, for the dense block with the levels integrated out
    dense_mean: Array  # L' times its mean
    levels: Matrix[Array]  # C, for each level given the dense block

    def where(self, chosen: Array, other: Self) -> Self:
        """The other's at the `chosen` draws."""

        def pick(ours: Array, theirs: Array) -> Array:
            return np.where(chosen.reshape(-1, *[1] * (ours.ndim - 1)), theirs, ours)

        if chosen.all() or not chosen.any():
            return other if chosen.any() else self
        levels = [[*map(pick, *rows)] for rows in zip(self.levels, other.levels, strict=True)]
        arrays = {name: pick(x, vars(other)[name]) for name, x in vars(self).items() if name != "levels"}
        return dataclasses.replace(self, levels=levels, **arrays)


@dataclass(frozen=True, eq=False)
class Block:
    """`b`, `own_b` and `constant` are the quadratic's, less the share of the groupings that are given."""

    quadratic: Quadratic
    g: int | None
    b: Array
    own_b: Array | None
    constant: Array

    def factor(self, theta: Array) -> Factor:
        quadratic, regression = self.quadratic, self.quadratic.regression
        values, size = regression.values(theta), len(quadratic.b)
        scale = values["sigma"] ** -2.0 if regression.learns_scale else np.ones((len(theta), 1))
        in_scale = (len(regression.data) * np.log(scale[:, 0]) - scale[:, 0] * self.constant) / 2  # the terms in λ
        total = regression.log_prior(theta) + in_scale
        # The right-hand side is a last row of the precision, so that one factorisation solves for it too.
        Q = np.zeros((len(theta), size + 1, size + 1))
        Q[:, :size, :size] = scale[..., None] * quadratic.A
        Q[:, size, :size] = scale * self.b
        Q[:, size, size] = 1e300  # so that Q is positive definite, whatever that row holds
        total += self._add_dense_prior(Q, theta, values)
        C: Matrix[Array] = []
        log_volume = np.zeros(len(theta))
        if self.g is not None and self.own_b is not None:
            levels = regression.levels[self.g]
            K, own = regression.whitener(levels.group, theta, values), quadratic.own[self.g]
            C = cholesky([[scale * own[i, j] + x for j, x in enumerate(row[: i + 1])] for i, row in enumerate(gram(K))])
            shrunk = [[(x / scale)[..., None] for x in row] for row in C]
            across = forward(shrunk, list(quadratic.with_dense[self.g]))
            for i, (G, g) in enumerate(zip(across, forward(C, list(scale * self.own_b)), strict=True)):
                Q[:, :size, :size] -= G.mT @ G
                Q[:, size:, :size] -= g[:, None] @ G
                total += np.vecdot(g, g) / 2 + levels.shape[1] * np.log(K[i][i][:, 0])
                log_volume -= np.log(C[i][i]).sum(axis=1)
        L = _factorised(Q)
        mean, L = L[:, size, :size], L[:, :size, :size]
        log_volume -= np.log(np.diagonal(L, axis1=1, axis2=2)).sum(axis=1)
        return Factor(theta, total + np.vecdot(mean, mean) / 2 + log_volume, log_volume, scale, L, mean, C)

    def _add_dense_prior(self, Q: Array, theta: Array, values: dict[str, Array]) -> Array | float:
        """Add the dense block's prior to Q, in place. Returns the log of the prior's normalising factor."""
        regression, total = self.quadratic.regression, np.zeros(len(theta))
        fixed, start = regression.fixed, regression.columns.shape[1]
        Q[:, : len(fixed.axes), : len(fixed.axes)] += fixed.precision
        Q[:, -1, : len(fixed.axes)] += fixed.targets @ fixed.rows
        for curve, place in regression.smooths.items():
            sd, along = values[curve.variable("sd")], np.arange(place.start, place.stop)
            Q[:, along, along] += sd**-2.0
            total -= len(along) * np.log(sd[:, 0])
        for levels in (regression.levels[s] for s in self.quadratic.small):
            K, (q, count) = regression.whitener(levels.group, theta, values), levels.shape
            along, precision = start + np.arange(q * count).reshape(q, count), gram(K)
            for i, j in np.ndindex(q, q):
                Q[:, along[i], along[j]] += precision[i][j]
            total += count * sum(np.log(K[i][i][:, 0]) for i in range(q))
            start += q * count
        return total

    # Between effects and their standard normal coordinates z, under the block's posterior

    def _level_mean(self, factor: Factor, dense: Array) -> list[Array]:
        """C' times the mean of each level, given the dense block."""
        assert self.g is not None and self.own_b is not None
        return forward(factor.levels, list(factor.scale * (self.own_b - dense @ self.quadratic.with_dense[self.g].mT)))

    def standardised(self, factor: Factor, state: State) -> tuple[Array, Array]:
        """z for the dense block, and for the levels."""
        dense = self.quadratic.dense(state)
        z = np.vecmat(dense, factor.dense) - factor.dense_mean
        if self.g is None:
            return z, np.empty((0, len(z), 0))
        return z, np.subtract(transposed_times(factor.levels, list(state.u[self.g])), self._level_mean(factor, dense))

    def effects(self, factor: Factor, z: Array, level_z: Array, state: State) -> State:
        """The inverse of `standardised`. The groupings that are given stay as `state` has them."""
        quadratic, u = self.quadratic, list(state.u)
        dense = np.linalg.solve(factor.dense.mT, (factor.dense_mean + z)[..., None])[..., 0]
        x, rest = np.split(dense, [state.x.shape[1]], axis=1)
        for s in quadratic.small:
            shape = quadratic.regression.levels[s].shape
            own, rest = np.split(rest, [shape[0] * shape[1]], axis=1)
            u[s] = own.reshape(-1, *shape).swapaxes(0, 1)
        if self.g is not None:
            u[self.g] = np.array(backward(factor.levels, list(self._level_mean(factor, dense) + level_z)))
        return State(factor.theta, x, tuple(u))

    def noise(self, rng: np.random.Generator, size: int) -> tuple[Array, Array]:
        """Standard normal z, as `effects` takes it."""
        q, count = (0, 0) if self.g is None else self.quadratic.regression.levels[self.g].shape
        return rng.standard_normal((size, len(self.quadratic.b))), rng.standard_normal((q, size, count))

    @property
    def cells(self) -> int:
        """The size of the largest array for one draw."""
        return len(self.quadratic.b) ** 2 + (0 if self.g is None else self.quadratic.with_dense[self.g].size)


def _factorised(Q: Array) -> Array:
    """Cholesky factors. Far out in θ, where rounding leaves a matrix indefinite, the last row is NaN."""
    try:
        return np.linalg.cholesky(Q)
    except np.linalg.LinAlgError:
        if len(Q) > 1:
            return np.concatenate([_factorised(half) for half in np.array_split(Q, 2)])
        L = np.eye(Q.shape[1])[None]
        L[:, -1] = np.nan
        return L
