"""Metropolis within Gibbs, in coordinates in which the approximation is a standard normal.

Each large grouping has a turn. First its sds move, with the dense block's. Under a Gaussian likelihood the effects are
integrated out for that, and then drawn exactly. Under any other they keep their standardised values z, so that they
follow the sds as if they were integrated out; then the dense block's z moves, and then each level's on its own. Every
such move is accepted or refused by the true likelihood, so a poor approximation costs speed and nothing else.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations, product

import numpy as np

from ...core.arrays import Array
from .approximation import Approximation, replaced
from .newton import Peak
from .proposal import Proposal, t_log_density, t_step
from .quadratic import Block, Factor
from .regression import Regression, State
from .triangular import gram

LEVEL_DF = 6.0  # a level with no events has the prior's tail on one side, which is longer than the approximation's
OFTEN_REFUSED = 0.65  # an acceptance below this
ACCEPTANCE = 0.35  # that step sizes are tuned to, where a whole step does worse

type Move = tuple[str, int | None]
"""What moves, and in which grouping's turn."""
type Record = dict[Move, list[tuple[Array, Array]]]
"""For each move, where it left the chains and whether each accepted it."""


@dataclass(frozen=True, eq=False)
class Point:
    """Chains in the middle of a turn."""

    state: State
    factor: Factor
    z: Array
    level_z: Array
    likelihood: Array  # of each level's rows, or of all the rows as one level
    log_density: Array  # in (θ, z)

    def where(self, chosen: Array, other: "Point") -> "Point":
        z = np.where(chosen[:, None], other.z, self.z)
        likelihood = np.where(chosen[:, None], other.likelihood, self.likelihood)
        state, factor = self.state.where(chosen, other.state), self.factor.where(chosen, other.factor)
        return Point(state, factor, z, self.level_z, likelihood, np.where(chosen, other.log_density, self.log_density))


class Sweeper:
    def __init__(self, approximation: Approximation) -> None:
        self.quadratic = quadratic = approximation.quadratic
        self.regression = regression = quadratic.regression
        self.places = {g: quadratic.places(g) for g in quadratic.steps}
        self.dispersion = regression.places(*regression.family.parameters)
        rooted, size = regression.may_vanish, len(quadratic.b)
        first = {("sds", g): Proposal.around(peak, rooted[self.places[g]]) for g, peak in approximation.peaks.items()}
        if not regression.is_conjugate:
            standard = Proposal.around(Peak(np.zeros(size), np.eye(size)), np.zeros(size, dtype=bool))
            first |= {("dense", g): standard for g in quadratic.steps}
            first["dispersion", quadratic.steps[0]] = Proposal.around(approximation.dispersion, rooted[self.dispersion])
        self.proposals = {move: proposal for move, proposal in first.items() if len(proposal.centre)}
        self.sizes: dict[Move, float] = defaultdict(lambda: 1.5)
        self.acceptance: dict[Move, float] = {}
        self.nestings = list(nestings(regression, quadratic.large))

    def tune(self, records: list[Record]) -> None:
        """Adapt each move's step size and proposal to what it did in these records. For the warm-up only."""
        for move in records[0]:
            steps = [step for record in records for step in record[move]]
            points, accepted = map(np.concatenate, zip(*steps, strict=True))
            self.acceptance[move] = float(accepted.mean())
            self.sizes[move] = min(self.sizes[move] * np.exp(3 * (accepted.mean() - ACCEPTANCE)), 2.0)
            if move in self.proposals:
                worth = 0.4 * accepted.sum() * min(self.sizes[move], 1) ** 2
                self.proposals[move] = self.proposals[move].refitted(points, np.ones(len(points)), worth)

    def sweeps(self, state: State, rng: np.random.Generator, record: Record | None = None) -> Iterator[State]:
        """The chains after each of an endless run of sweeps."""
        quadratic, point = self.quadratic, None
        while True:
            for g in quadratic.steps:
                block = quadratic.given(g, state)
                if self.regression.is_conjugate:
                    state = self._exact_turn(block, state, rng, record)
                else:
                    point = point if point and len(quadratic.steps) == 1 else self._start(block, state)
                    point = self._corrected_turn(block, point, rng, record)
                    state = point.state
            for nesting in self.nestings:
                state = shifted(self.regression, nesting, state, rng)
            yield state

    def _size(self, move: Move, rng: np.random.Generator, chains: int) -> Array:
        return np.minimum(self.sizes[move] * rng.uniform(0.4, 1.6, (chains, 1)), 1)

    def _proposed(self, move: Move, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """New points, and the rise in log density over which each is accepted."""
        proposal = self.proposals[move]
        v, before = proposal.standard(points)
        points, after = proposal.point(t_step(v, proposal.df, self._size(move, rng, len(v)), rng))
        return points, after - before - rng.exponential(size=len(v))

    def _exact_turn(self, block: Block, state: State, rng: np.random.Generator, record: Record | None) -> State:
        move, places, factor = ("sds", block.g), self.places[block.g], block.factor(state.theta)
        if move in self.proposals:
            points, threshold = self._proposed(move, state.theta[:, places], rng)
            offered = block.factor(replaced(state.theta, places, points))
            accepted = offered.log_marginal - factor.log_marginal > threshold
            factor = factor.where(accepted, offered)
            if record is not None:
                record[move].append((factor.theta[:, places], accepted))
        return block.effects(factor, *block.noise(rng, len(state.theta)), state)

    # Under a likelihood that is not Gaussian

    def _scored(self, block: Block, factor: Factor, z: Array, level_z: Array, state: State) -> Point:
        regression, rows = self.regression, self.regression.log_likelihoods(state.theta, state.x, state.u)
        likelihood = rows.sum(axis=1)[:, None] if block.g is None else regression.levels[block.g].totals(rows)
        log_density = likelihood.sum(axis=1) + regression.log_joint_prior(state) + factor.log_volume
        return Point(state, factor, z, level_z, likelihood, log_density)

    def _start(self, block: Block, state: State) -> Point:
        factor = block.factor(state.theta)
        return self._scored(block, factor, *block.standardised(factor, state), state)

    def _corrected_turn(self, block: Block, point: Point, rng: np.random.Generator, record: Record | None) -> Point:
        # The dense block has the most coordinates. If it is often refused, it sets the pace, and gets a second try.
        tries = 1 + (self.acceptance.get(("dense", block.g), 1.0) < OFTEN_REFUSED)
        for kind, places in (
            ("sds", self.places[block.g]),
            ("dispersion", self.dispersion),
            *[("dense", None)] * tries,
        ):
            if (move := (kind, block.g)) not in self.proposals:
                continue
            factor, z, dense = point.factor, point.z, places is None
            points, threshold = self._proposed(move, z if dense else factor.theta[:, places], rng)
            if places is None:
                z = points
            else:  # the quadratic does not depend on the family's parameters
                theta = replaced(factor.theta, places, points)
                factor = block.factor(theta) if kind == "sds" else dataclasses.replace(factor, theta=theta)
            state = block.effects(factor, z, point.level_z, point.state)
            offered = self._scored(block, factor, z, point.level_z, state)
            accepted = offered.log_density - point.log_density > threshold
            point = point.where(accepted, offered)
            if record is not None:
                record[move].append((point.z if dense else point.factor.theta[:, places], accepted))
        return point if block.g is None else self._levels_moved(block, block.g, point, rng, record)

    def _levels_moved(
        self, block: Block, g: int, point: Point, rng: np.random.Generator, record: Record | None
    ) -> Point:
        """Given all else the levels are independent, so one pass over the rows gives each a move of its own."""
        regression, old, move = self.regression, point.state, ("levels", g)
        level_z = t_step(point.level_z, LEVEL_DF, self._size(move, rng, len(point.z)), rng, axis=0)
        new = block.effects(point.factor, point.z, level_z, old)
        likelihood = regression.levels[g].totals(regression.log_likelihoods(new.theta, new.x, new.u))
        values = regression.values(old.theta)
        rise = likelihood - point.likelihood
        rise += regression.level_log_prior(g, new, values) - regression.level_log_prior(g, old, values)
        threshold = t_log_density(level_z, LEVEL_DF, axis=0) - t_log_density(point.level_z, LEVEL_DF, axis=0)
        accepted = rise > threshold - rng.exponential(size=rise.shape)
        if record is not None:
            record[move].append((np.empty(0), accepted.mean(axis=1)))
        return Point(
            old.with_effects(g, np.where(accepted, new.u[g], old.u[g])),
            point.factor,
            point.z,
            np.where(accepted, level_z, point.level_z),
            np.where(accepted, likelihood, point.likelihood),
            point.log_density + np.where(accepted, rise, 0).sum(axis=1),
        )


@dataclass(frozen=True, eq=False)
class Nesting:
    """Each level of the `inner` grouping lies within one of the `outer`, and both have the same term."""

    outer: int
    inner: int
    outer_term: int
    inner_term: int
    parents: Array


def nestings(regression: Regression, large: list[int]) -> Iterator[Nesting]:
    for outer, inner in permutations(large, 2):
        above, below = regression.levels[outer], regression.levels[inner]
        parents = np.zeros(below.shape[1], dtype=np.intp)
        parents[below.codes] = above.codes
        if np.array_equal(parents[below.codes], above.codes):
            for i, j in product(range(above.shape[0]), range(below.shape[0])):
                if np.array_equal(above.design[i], below.design[j]):
                    yield Nesting(outer, inner, i, j, parents)


def shifted(regression: Regression, nesting: Nesting, state: State, rng: np.random.Generator) -> State:
    """Adding δ to a school and taking it from its classes leaves η as it is, so the prior alone gives δ's Gaussian.

    Drawn in turn, each given the other, the two would creep along that ridge.
    """
    values, moments = regression.values(state.theta), []
    for g, term in ((nesting.outer, nesting.outer_term), (nesting.inner, nesting.inner_term)):
        row = gram(regression.whitener(regression.levels[g].group, state.theta, values))[term]
        moments.append((row[term], sum(x * u for x, u in zip(row, state.u[g], strict=True))))
    (outer_precision, outer_pull), (inner_precision, inner_pull) = moments
    count = regression.levels[nesting.outer].shape[1]
    precision = outer_precision + inner_precision * np.bincount(nesting.parents, minlength=count)
    pull = np.array([np.bincount(nesting.parents, each, count) for each in np.asarray(inner_pull)]) - outer_pull
    delta = pull / precision + rng.standard_normal(pull.shape) / np.sqrt(precision)
    outer, inner = state.u[nesting.outer].copy(), state.u[nesting.inner].copy()
    outer[nesting.outer_term] += delta
    inner[nesting.inner_term] -= delta[:, nesting.parents]
    return state.with_effects(nesting.outer, outer).with_effects(nesting.inner, inner)
