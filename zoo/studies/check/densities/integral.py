"""Adaptive quadrature of a log density in up to three dimensions, which measures its own error.

A grid needs to know where the mass is, and a thin ridge or a far mode falls between its nodes. So:

1. Scan all scales, and climb from many points to the modes (`search`).
2. Put a simple density on each mode, and add more wherever a node stands for too much mass (`proposal`).
3. Lay scrambled Sobol points by that mixture, and weigh each by the density over the mixture's (`rule`).
4. Measure the error by the scatter among independent scramblings, and lay more until it is small.
"""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from zoo.models import Array, spaced

from . import search
from .function import LogDensity
from .proposal import Proposal
from .rule import Rule
from .space import Space
from .support import LANDMARKS, Support

REPLICATES = 8
ROUNDS = 10  # of fitting the proposal
MOST_PARTS = 80
LEAST_MASS = 1e-7  # of a mode that is worth integrating again for
UNEVEN = 5  # times the average weight, at which a node calls for a new part
REACHES = ((1e13, 1e4), (1e30, 1e13))
"""How far out a real number is followed, and a whole one. The second pair is tried only if mass lies at the first:
far out, formulas cancel to noise and factorials take for ever."""
OUT_OF_REACH = "some of its mass lies too far out, or too near a bound, for floating point"


@dataclass(frozen=True)
class Effort:
    """How much is spent on a function, by whether it is vectorised."""

    scan: int
    looks: int  # for modes beyond a valley, for each dimension
    climbs: int
    fitting: int  # nodes in each round, for each dimension
    most_nodes: int
    worth: float  # what is aimed at before any draws are seen


EFFORT = {True: Effort(150_000, 30_000, 160, 4096, 2**20, 1e6), False: Effort(3000, 2500, 24, 1024, 2**18, 2e5)}


class Improper(ValueError):
    """The mass does not die away within reach."""


@dataclass(frozen=True, eq=False)
class Integral:
    """A normalised density, as a `rule` that is as precise as `worth` independent draws."""

    rule: Rule
    worth: float
    exhausted: bool  # whether more nodes are past the budget, or would not help
    fault: str  # what limits the precision
    support: Support  # as it was given
    space: Space
    proposal: Proposal
    counts: Array
    log_total: float  # of the function as it was given
    ceiling: float  # the log of density over proposal that no point should reach, if the nodes have seen all the mass
    landmarks: Array

    @property
    def density(self) -> LogDensity:
        return self.space.density

    @property
    def complete(self) -> bool:
        """Whether it is a sum over every value in the support, so that nothing can have been missed."""
        low, high = self.space.support.low, self.space.support.high
        return bool(self.support.whole.all() and len(self.rule.nodes) == np.prod(high - low + 1))

    @property
    def note(self) -> str:
        """How the function was read."""
        verb = "summed" if self.support.whole.all() else "integrated"
        precision = "exactly" if self.worth > 1e12 else f"as precisely as by {float(f'{self.worth:.2g}'):,.0f} draws"
        return f"The log density of {self.density.name} was {verb} over {self.space.support}, {precision}."

    def missed(self, points: Array) -> Array:
        """Some of these points, around which the density has mass that the nodes have not seen."""
        some = spaced(len(points), 2000 if self.density.vectorised else 400)
        x = points[np.concatenate([some, points.argmin(axis=0), points.argmax(axis=0)])].astype(float)
        given = dataclasses.replace(self.space, support=self.support)
        x = x[given.allows(x) & (~self.support.whole | (x == x.round())).all(axis=1)]
        x = x[np.isfinite(self.density(x))]
        beyond, u = ~self.space.allows(x), self.space.coordinates(x)
        unseen = np.flatnonzero(np.isfinite(u).all(axis=1) & ~beyond)
        with np.errstate(all="ignore"):
            log_ratios = self.space.log_density(u[unseen]) - self.proposal.log_density(u[unseen], self.counts)
            unseen = unseen[log_ratios > self.ceiling]
            if len(unseen := _few(unseen)):
                axes = search.principal_axes(self.space.log_density, u[unseen])
                masses = self.space.log_density(u[unseen]) + np.linalg.slogdet(axes).logabsdet
                unseen = unseen[masses > self.log_total + np.log(LEAST_MASS)]
        return np.vstack([_few(x[beyond]), x[unseen]])

    def again(self, missed: Array, worth: float) -> "Integral":
        """Afresh, searching from these points too, and to at least this precision."""
        return integrate(self.density, self.support, np.vstack([missed, self.landmarks]), worth)


def _few(x: Array) -> Array:
    return x[spaced(len(x), LANDMARKS)]


def integrate(density: LogDensity, support: Support, landmarks: Array, worth: float = 0.0) -> Integral:
    """The same result every time. `landmarks` are more points to search from, and never limit the search."""
    size = np.maximum(np.median(np.abs(landmarks), axis=0) / 100, 1) if len(landmarks) else 1.0
    near, far = (Space(density, support, size * np.where(support.whole, whole, real)) for real, whole in REACHES)
    with np.errstate(all="ignore"):
        try:
            found = _within(near, landmarks, worth)
            return _within(far, landmarks, worth) if support.whole.any() and found.fault == OUT_OF_REACH else found
        except Improper:
            return _within(far, landmarks, worth)


def _within(given: Space, landmarks: Array, worth: float) -> Integral:
    rng = np.random.default_rng(0)
    space, starts = _explored(given, landmarks, rng)
    effort = EFFORT[space.density.vectorised]
    modes = search.modes(space, starts, effort.looks * len(space.free), effort.climbs, rng)
    if space.room(space.points(modes.highest[None])[0])[0] < 1:
        raise _improper(space)
    proposal = Proposal.around(modes.points, modes.axes, special.softmax(modes.masses), float(space.reach.max()))
    proposal, worth = _fitted(space, proposal, effort, rng), max(worth, effort.worth)
    size = 4 * effort.fitting * len(space.free)
    while True:
        counts = proposal.counts(size // REPLICATES)
        u = np.concatenate([proposal.nodes(counts, rng) for _ in range(REPLICATES)])
        ratios = space.log_density(u) - proposal.log_density(u, counts)
        weights, replicate = special.softmax(ratios), np.arange(len(u)) // counts.sum()
        if not (kept := weights > 0).any():
            raise ValueError(f"the log density of {space.density.name} is finite only on a set with no volume")
        rule = Rule(space.points(u[kept])[0], weights[kept], space.support.whole)
        lost = _lost(space, rule)
        rule, reached = _summed(space, rule, effort) or (rule, 0.0)
        # A single node that outweighs the rest has no scatter to measure.
        reached = reached or min(rule.worth(replicate[kept]), 100 / weights.max() ** 2, 1 / weights.max() ** 3)
        within_reach = 0.01 / max(lost, 1e-100) ** 2  # the draws whose 1% quantile has an error of that size
        exhausted = size >= effort.most_nodes or within_reach < min(reached, worth)
        if exhausted or reached >= worth:
            break
        if weights.max() * len(u) > 4 * UNEVEN:  # more nodes have found what the proposal lacks
            proposal = _fitted(space, _patched(space, proposal, u, weights * len(u)), effort, rng)
        size = min(size * int(np.clip(2 ** np.ceil(np.log2(worth / reached) * 0.8), 2, 4)), effort.most_nodes)
    fault = f"it is too rough for {len(u):,} nodes" + ("" if space.density.vectorised else " (vectorise it for more)")
    log_total = float(special.logsumexp(ratios) - np.log(len(u)))
    return Integral(
        rule=rule,
        worth=min(reached, within_reach),
        exhausted=exhausted,
        fault=OUT_OF_REACH if within_reach < min(reached, worth) else fault,
        support=given.support,
        space=space,
        proposal=proposal,
        counts=counts,
        log_total=log_total,
        ceiling=max(ratios.max() + np.log(10), log_total + np.log(100)),
        landmarks=landmarks,
    )


def _explored(space: Space, landmarks: Array, rng: np.random.Generator) -> tuple[Space, Array]:
    """The space with all that a scan shows of the function, and the coordinates to climb from."""
    x = np.vstack([landmarks, space.points(search.scan(space, 1000, rng))[0]])
    x = x[space.allows(x) & (space.room(x) >= 0)]
    space = dataclasses.replace(space, density=space.density.fastest(x))
    effort = EFFORT[space.density.vectorised]
    u = np.vstack([space.coordinates(landmarks), search.scan(space, effort.scan, rng)])
    heights = space.log_density(u)
    if not (finite := np.isfinite(heights)).any():
        raise ValueError(f"the log density of {space.density.name} cannot be used: {space.density.complaint(x)}")
    marked = len(landmarks)
    own = u[:marked][finite[:marked]]
    chosen = np.vstack([own[spaced(len(own), effort.climbs // 3)], search.starts(u, heights, effort.climbs, rng)])
    narrowed = dataclasses.replace(space, support=_narrowed(space, space.points(u[finite])[0]))
    return narrowed, narrowed.coordinates(space.points(chosen)[0])


def _narrowed(space: Space, finite: Array) -> Support:
    """With bounds at 0 and ±1 where the function is finite only within them, since it may be infinite there."""
    low, high, whole = space.support.low.copy(), space.support.high.copy(), space.support.whole
    for d, x in enumerate(finite.T):
        if not whole[d] and np.isinf(low[d]) and np.isinf(high[d]):
            low[d] = next((bound for bound in (0, -1) if bound < x.min() < bound + 0.1), -np.inf)
            high[d] = 1 if 0.9 < x.max() < 1 else np.inf
        elif whole[d] and np.isinf(low[d]):
            # A table that is indexed by a whole number answers negative indices too, from its other end.
            step = np.eye(len(low))[d]
            if all(map(space.density.out_of_table, [finite[x.argmin()] - step, finite[x.argmax()] + step])):
                low[d], high[d] = np.ceil((x.min() + x.max()) / 2), x.max()
    return dataclasses.replace(space.support, low=low, high=high)


def _fitted(space: Space, proposal: Proposal, effort: Effort, rng: np.random.Generator) -> Proposal:
    """After rounds of EM, with new parts wherever a node stands for too much mass."""
    for done in range(ROUNDS):
        counts = proposal.counts(effort.fitting * len(space.free))
        u = proposal.nodes(counts, rng)
        ratios = space.log_density(u) - proposal.log_density(u, counts)
        if not (finite := np.isfinite(ratios)).any():
            continue
        u, weights = u[finite], special.softmax(ratios[finite])
        proposal = proposal.refitted(u, weights, counts)
        even = weights.max() * counts.sum() < UNEVEN
        if even and done:
            break
        if not even and done < ROUNDS - 3:
            proposal = _patched(space, proposal, u, weights * counts.sum())
    return proposal


def _patched(space: Space, proposal: Proposal, u: Array, loads: Array) -> Proposal:
    """With parts at a few of the nodes whose `loads`, as multiples of the average weight, are far too large."""
    heavy = np.argsort(-loads)[:12]
    heavy = heavy[loads[heavy] >= UNEVEN]
    if not len(heavy) or len(proposal.masses) > MOST_PARTS:
        return proposal
    axes = search.principal_axes(space.log_density, u[heavy], drop=2.0)
    apart = search.distinct(u[heavy], axes, np.log(loads[heavy]))[:4]
    return proposal.extended(u[heavy[apart]], axes[apart])


def _lost(space: Space, rule: Rule) -> float:
    """The mass that lies where there is no room, by carrying on the decay over the last two factors of ten."""
    room = space.room(rule.nodes)
    last, before = rule.weights[room < 1].sum(), rule.weights[(room >= 1) & (room < 2)].sum()
    # Towards 0 there are 300 factors, and too little mass in any one to show that it does not decay.
    least = np.abs(rule.nodes[:, ~rule.whole]).min(axis=1, initial=1)
    deepest, deep = np.histogram(least, [1e-300, 1e-200, 1e-100], weights=rule.weights)[0]
    if (last > 1e-3 and last > 0.9 * before) or deepest > 0.9 * deep > 0.05:
        raise _improper(space)
    decay = min(last / before, 0.99) if before else 0.5
    return float(last * decay / (1 - decay))


def _improper(space: Space) -> Improper:
    return Improper(
        f"the log density of {space.density.name} does not normalise over {space.support}: its mass does not die "
        "away. See that the function gives the log of a density, and -inf outside its support"
    )


def _summed(space: Space, rule: Rule, effort: Effort) -> tuple[Rule, float] | None:
    """For whole numbers, the exact sum over a box three times as wide as all the mass; None if that is too large."""
    if not rule.whole.all():
        return None
    low, high = np.transpose([rule.ppf(d, np.array([1e-9, 1 - 1e-9])) for d in range(len(rule.whole))])
    margin = high - low + 1
    low, high = np.maximum(low - margin, space.support.low), np.minimum(high + margin, space.support.high)
    if math.prod(high - low + 1) > effort.most_nodes / 4:
        return None
    x = np.stack(np.meshgrid(*map(np.arange, low, high + 1)), axis=-1).reshape(-1, len(low))
    weights = special.softmax(space.log_density(x))
    return Rule(x[weights > 0], weights[weights > 0], rule.whole), np.inf
