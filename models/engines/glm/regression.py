"""The problem that this engine solves, in well-conditioned coordinates. Arrays have their draws first.

    η = columns·x + Σ groups z·u[level]        x = (the fixed coefficients β, then each smooth's wiggles)

θ holds all else, in PyMC's unconstrained coordinates: the family's parameters and the effects' sds and correlations.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from ...core.arrays import Array, Draws, chunks
from ...core.observations import Observations
from ...core.threads import in_threads
from ...parts.effects.groups import Group
from ...parts.effects.smooths import Curve
from ...parts.families.additive import AdditiveNoise, Gaussian
from ...parts.families.family import Family
from ...parts.families.linked import softplus
from ...parts.hyperparameters import Hyperparameters
from ...parts.priors import Hyper, normal_logpdf
from .triangular import Matrix, inverse, less_dot

if TYPE_CHECKING:
    from scipy.sparse import csr_array

CELLS_AT_ONCE = 65_536


@dataclass(frozen=True, eq=False)
class Fixed:
    """The fixed coefficients. The caller's own are origin + axes·β, and a priori rows·β ~ N(targets, I)."""

    columns: Array
    rows: Array
    targets: Array
    origin: Array
    axes: Array

    @classmethod
    def whitened(
        cls, columns: Array, rows: Array, targets: Array, family: Family, data: Observations
    ) -> tuple[Self, Observations]:
        """On nearly orthonormal columns. Under additive noise β and y are counted from the least-squares fit.

        Sums of squares then lose no digits, however collinear the terms are and however well they fit.
        """
        from scipy.linalg import solve_triangular

        gram = columns.T @ columns + family.centre_and_unit(data)[1] ** 2 * (rows.T @ rows)
        root = np.linalg.cholesky(gram + 1e-13 * np.diag(gram.diagonal()))
        axes, origin = solve_triangular(root, np.eye(len(root)), lower=True).T, np.zeros(len(root))
        columns, rows = (axes.T @ columns.T).T, rows @ axes  # each column in one piece, which products like best
        if isinstance(family, AdditiveNoise):
            y = family.start(data)
            origin = np.linalg.solve(columns.T @ columns + 1e-10 * np.eye(len(root)), y @ columns)
            data = dataclasses.replace(data, y=y - columns @ origin, offset=None)
        return cls(columns, rows, targets - rows @ origin, axes @ origin, axes), data

    @cached_property
    def precision(self) -> Array:
        return self.rows.T @ self.rows

    def log_prior(self, beta: Array) -> Array:
        return -np.square(beta @ self.rows.T - self.targets).sum(axis=-1) / 2


@dataclass(frozen=True, eq=False)
class State:
    """Some draws of everything. Each grouping's effects are terms × draws × levels."""

    theta: Array
    x: Array
    u: tuple[Array, ...]

    def take(self, draws: Array | slice) -> "State":
        return State(self.theta[draws], self.x[draws], tuple(u[:, draws] for u in self.u))

    def with_effects(self, g: int, u: Array) -> "State":
        return State(self.theta, self.x, (*self.u[:g], u, *self.u[g + 1 :]))

    def where(self, chosen: Array, other: "State") -> "State":
        """The other's at the `chosen` draws."""
        pairs = zip((other.theta, other.x, *other.u), (self.theta, self.x, *self.u), strict=True)
        theta, x, *u = (np.where(chosen[:, None], *pair) for pair in pairs)
        return State(theta, x, tuple(u))


@dataclass(frozen=True, eq=False)
class Levels:
    """A grouping at the rows."""

    group: Group
    codes: Array
    design: Array  # terms × rows

    @property
    def shape(self) -> tuple[int, int]:
        return self.group.grouping.size, self.group.grouping.levels

    @cached_property
    def matrix(self) -> "csr_array":
        """Z, with a column for each term and level, and a row for each row."""
        from scipy.sparse import csr_array

        (q, count), rows = self.shape, len(self.codes)
        columns = (self.codes[:, None] + count * np.arange(q)).ravel()
        return csr_array((self.design.T.ravel(), columns, q * np.arange(rows + 1)), (rows, q * count))

    def transposed(self, weight: Array) -> "csr_array":
        """Z'W"""
        weighted = self.matrix.copy()
        weighted.data *= np.repeat(weight, self.shape[0])
        return weighted.T

    def totals(self, values: Array) -> Array:
        """The sum over each level's rows, along the last axis."""
        sums = [np.bincount(self.codes, each, self.shape[1]) for each in values.reshape(-1, len(self.codes))]
        return np.reshape(sums, (*values.shape[:-1], -1))


class Regression:
    def __init__(
        self,
        family: Family,
        data: Observations,
        fixed: Fixed,
        dispersion: Mapping[str, Hyper],
        smooths: Sequence[Curve] = (),
        groups: Sequence[Group] = (),
    ) -> None:
        self.family, self.data, self.fixed, self.dispersion = family, data, fixed, dispersion
        bases = [curve.basis(data.X) for curve in smooths]
        ends = np.cumsum([len(fixed.axes), *(B.shape[1] for B in bases)]).tolist()
        self.columns = np.vstack([x.T for x in (fixed.columns, *bases)]).T if bases else fixed.columns
        self.smooths = {curve: slice(*ends[k : k + 2]) for k, curve in enumerate(smooths)}
        self.levels = [Levels(group, group.codes(data.X), group.design(data.X).T.copy()) for group in groups]
        settings = {**dispersion} | {curve.variable("sd"): curve.sd for curve in smooths}
        self.hypers = Hyperparameters(settings | {name: sd for group in groups for name, sd in group.sds.items()})
        self.lkj_shapes = np.concatenate([np.empty(0), *(group.lkj_shapes for group in groups)])
        lkj = [group.variable("lkj") for group in groups for _ in group.lkj_shapes]
        self.names = np.array([*self.hypers.priors, *lkj], dtype=str)  # of the coordinates of θ
        self._blocks: dict[int, list[tuple[slice, Observations]]] = {}
        # The coordinates that are logarithms of something that can be near zero: a `Proposal` takes their cube roots.
        self.may_vanish = np.isin(self.names, [name for name in self.hypers.priors if name != "shape"])

    @cached_property
    def without_effects(self) -> "Regression":
        return Regression(self.family, self.data, self.fixed, self.dispersion) if self.has_effects else self

    @property
    def has_effects(self) -> bool:
        return bool(self.smooths or self.levels)

    @property
    def is_conjugate(self) -> bool:
        """Whether the likelihood is Gaussian, with a precision that is known but for one factor."""
        return isinstance(self.family, Gaussian) and (self.data.se is None or "sigma" not in self.hypers.priors)

    @property
    def learns_scale(self) -> bool:
        """Whether it is conjugate and that one factor, 1/σ², is unknown."""
        return self.is_conjugate and "sigma" in self.hypers.priors

    # θ

    def places(self, *names: str) -> Array:
        """The coordinates of these variables in θ."""
        return np.flatnonzero(np.isin(self.names, names))

    def places_of(self, group: Group) -> Array:
        return self.places(*group.sds, group.variable("lkj"))

    def values(self, theta: Array) -> Draws:
        """Every parameter of the family and every sd, by name, as a column of draws."""
        return {name: x[:, None] for name, x in self.hypers.at(theta[:, : len(self.hypers)]).items()}

    def partials(self, group: Group, theta: Array) -> Array:
        """The group's partial correlations, draws × pairs."""
        free = np.tanh(theta[:, self.names == group.variable("lkj")] / 2)
        return free if group.partials is None else np.tile(group.partials, (len(theta), 1))

    def log_prior(self, theta: Array) -> Array:
        """The log prior density of θ, with its Jacobian."""
        logit = theta[:, len(self.hypers) :]
        lkj = (logit - 2 * softplus(logit)) @ self.lkj_shapes if logit.size else 0.0
        return self.hypers.log_prior(theta[:, : len(self.hypers)]) + lkj

    def whitener(self, group: Group, theta: Array, values: Draws) -> Matrix[Array]:
        """K, lower triangular, such that a level's Ku is standard normal a priori. Its elements are columns."""
        partials = self.partials(group, theta).T[:, :, None]
        return inverse(group.root([values[name] for name in group.sds], list(partials)))

    def level_log_prior(self, g: int, state: State, values: Draws) -> Array:
        """The log prior density of each level's effects in grouping g, draws × levels."""
        K, u = self.whitener(self.levels[g].group, state.theta, values), list(state.u[g])
        terms = (np.log(row[i]) - less_dot(row[i] * -u[i], row[:i], u) ** 2 / 2 for i, row in enumerate(K))
        return sum(terms, np.zeros(1))

    def log_joint_prior(self, state: State) -> Array:
        """The log prior density of θ and all the effects."""
        values = self.values(state.theta)
        total = self.log_prior(state.theta) + self.fixed.log_prior(state.x[:, : len(self.fixed.axes)])
        for curve, place in self.smooths.items():
            total += normal_logpdf(state.x[:, place], values[curve.variable("sd")]).sum(axis=1)
        return total + sum(self.level_log_prior(g, state, values).sum(axis=1) for g in range(len(self.levels)))

    def origin(self, theta: Array, size: int) -> State:
        """This many draws with every effect at 0."""
        u = tuple(np.zeros((q, size, count)) for q, count in (each.shape for each in self.levels))
        return State(np.tile(theta, (size, 1)), np.zeros((size, self.columns.shape[1])), u)

    def typical(self, unit: float) -> Array:
        """θ to start from: each sd at a fair share of its prior's range, σ near `unit`, and no correlation."""
        start = self.hypers.quantiles(0.4)
        if "sigma" in self.hypers.priors:
            start[self.places("sigma")] = np.log(unit)
        return np.append(start, np.zeros(len(self.lkj_shapes)))

    # η and the likelihood

    def blocks(self, draws: int) -> list[tuple[slice, Observations]]:
        """The rows, in pieces such that η for this many draws stays in the processor's cache."""
        if draws not in self._blocks:
            self._blocks[draws] = [
                (rows, self.data.take(rows)) for rows in chunks(len(self.data), draws, CELLS_AT_ONCE)
            ]
        return self._blocks[draws]

    def eta(self, x: Array, u: Sequence[Array] = (), rows: slice = slice(None)) -> Array:
        eta = x @ self.columns[rows].T
        for levels, effects in zip(self.levels, u, strict=False):
            for k, effect in enumerate(effects):
                at_rows = effect.take(levels.codes[rows], axis=1)
                eta += at_rows if k == 0 and levels.group.grouping.intercept else at_rows * levels.design[k, rows]
        return eta

    def log_likelihoods(self, theta: Array, x: Array, u: Sequence[Array] = ()) -> Array:
        """The log likelihood of each row under each of a few draws."""
        h, found = self.values(theta), np.empty((len(x), len(self.data)))
        for rows, data in self.blocks(len(x)):
            found[:, rows] = self.family.log_likelihood(self.eta(x, u, rows), h, data)
        return found

    def log_posterior(self, theta: Array, beta: Array) -> Array:
        """Where there are no effects, for many draws at once: in blocked matrix products, on all cores."""
        values, width = self.values(theta), max(CELLS_AT_ONCE // len(self.data), 8)

        def of(some: slice) -> Array:
            total, parts = np.zeros(some.stop - some.start), list(chunks(some.stop - some.start, 1, width))
            with np.errstate(all="ignore"):
                for rows, data in self.blocks(width):  # outermost, so that the rows stay in the cache
                    columns = self.columns[rows].T
                    for part in parts:
                        h = {name: x[some][part] for name, x in values.items()}
                        total[part] += self.family.total_log_likelihood(beta[some][part] @ columns, h, data)
            return total

        shares = list(chunks(len(beta), 1, max(width, -(-len(beta) // 4))))
        likelihood = np.concatenate(list(in_threads(of, shares, most=len(beta) * len(self.data) / 500_000)))
        return likelihood + self.fixed.log_prior(beta) + self.log_prior(theta)
