"""Independence Metropolis. No proposal depends on the chain, so all are scored at once, in matrix products.

The proposal is learnt first and then frozen, so the chains sample the true posterior however poor it is. A poor one
only makes them stay put, which is plain to see. Then it learns from that run, and another takes more steps between
draws; or the sampler gives up.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from ...core.arrays import Array, chunks
from ...core.sample import Progress
from ...referees.quadrature import LogDensity
from .proposal import Proposal

PILOT = 200
GOOD, LEAST = 0.8, 0.05  # the effective size of the proposals' importance weights, as a share of their number
ROUGH = 0.5  # nats
MOST_ROUNDS = 8
MOST_THINNING = 32
MOST_REPEATS = 1.8  # how often the typical draw may appear; the effective sample size is the draws over about this
MOST_HELD = 12  # times that any one may


@dataclass(frozen=True, eq=False)
class Chains:
    points: Array  # chain × draw × coordinate
    acceptance: float
    thinning: int


@dataclass(frozen=True, eq=False)
class Target:
    """A log density, and perhaps a `quick` one that also gives a bound on its own error at each point."""

    log_density: LogDensity
    quick: Callable[[Array], tuple[Array, Array]] | None = None

    def exactly(self, points: Array) -> Array:
        return np.nan_to_num(self.log_density(points), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)

    def roughly(self, points: Array) -> tuple[Array, Array]:
        """Values that are off by no more than `ROUGH`, and a bound for each."""
        if self.quick is None:
            return self.exactly(points), np.zeros(len(points))
        values, errors = self.quick(points)
        if (loose := ~(errors < ROUGH)).any():
            values[loose], errors[loose] = self.exactly(points[loose]), 0
        return values, errors


@dataclass(frozen=True, eq=False)
class Batch:
    """Draws of a proposal, and their log importance weights, each to within its error."""

    points: Array
    log_proposal: Array
    log_weights: Array
    errors: Array

    @classmethod
    def of(
        cls, target: Target, proposal: Proposal, rng: np.random.Generator, size: int, progress: Progress | None = None
    ) -> Self:
        points, log_proposal = proposal.draw(rng, size)
        density, errors = np.empty((2, size))
        for part in chunks(size, 1, 1000):
            density[part], errors[part] = target.roughly(points[part])
            if progress:
                progress(part.stop / size)
        return cls(points, log_proposal, density - log_proposal, errors)

    @property
    def efficiency(self) -> float:
        if not np.isfinite(self.log_weights).any():
            return 0.0
        return float(1 / np.square(special.softmax(self.log_weights)).sum() / len(self.points))

    def refitted(self, proposal: Proposal) -> Proposal:
        """The proposal that made this batch, moved towards its points by their truncated importance weights."""
        weights = special.softmax(self.log_weights).clip(max=len(self.points) ** -0.5)  # after Ionides (2008)
        return proposal.refitted(self.points, weights, weights.sum() ** 2 / (weights @ weights))


def _has_short_tails(target: Target, first: Proposal) -> bool:
    """Whether, four sds out along each axis, the density has fallen nearly as a Gaussian's. A pilot would not look."""
    top, *far = target.roughly(first.centre + 4 * np.vstack([0 * first.centre, first.root.T, -first.root.T]))[0]
    return bool(top - max(far) > 0.75 * 4**2 / 2)


def adapted(target: Target, proposal: Proposal, rng: np.random.Generator) -> tuple[Proposal, float]:
    """A better proposal, and its efficiency. Rounds go on while that rises, or falls because new mass was found."""
    size, efficiency = min(600 + 100 * len(proposal.centre), 3000), np.inf
    for done in range(MOST_ROUNDS):
        # Heavier tails than it will be used with, so as to find the posterior's.
        batch = Batch.of(target, dataclasses.replace(proposal, df=proposal.df / 2), rng, size)
        before, efficiency = efficiency, batch.efficiency
        if not efficiency or (done > 1 and max(before, efficiency) < LEAST / 4):
            break
        proposal = batch.refitted(proposal)
        if abs(efficiency / before - 1) < 0.1 and efficiency > 0.4:
            break
    return proposal, efficiency


def sample(
    target: Target, proposal: Proposal, rng: np.random.Generator, shape: tuple[int, int], progress: Progress
) -> Chains | None:
    """Draws in the `shape` chains × draws; None if no proposal was found under which the chains move well.

    The first `proposal`, from Laplace's approximation, serves as it is if it is good.
    """
    (chains, draws), thinning = shape, 0
    lighter = dataclasses.replace(proposal, df=3 * proposal.df)
    efficiency = Batch.of(target, lighter, rng, PILOT).efficiency if _has_short_tails(target, proposal) else 0.0
    proposal, efficiency = (lighter, efficiency) if efficiency >= GOOD else adapted(target, proposal, rng)
    while efficiency >= LEAST:
        thinning = max(int(np.ceil(0.65 / efficiency)), 2 * thinning)
        if thinning > MOST_THINNING:
            break
        burn_in = int(10 / efficiency)
        batch = Batch.of(target, proposal, rng, chains * (burn_in + draws * thinning), progress)
        states = _walks(target, batch, chains, rng)
        kept = states[:, burn_in + thinning - 1 :: thinning]
        repeats = np.bincount(kept.ravel())
        if repeats @ repeats <= MOST_REPEATS * kept.size and repeats.max() <= MOST_HELD:
            return Chains(batch.points[kept], float(np.mean(np.diff(states) != 0)), thinning)
        proposal = batch.refitted(proposal)
        if batch.efficiency < efficiency / 2:
            proposal, efficiency = adapted(target, proposal, rng)
    return None


def _walks(target: Target, batch: Batch, chains: int, rng: np.random.Generator) -> Array:
    """Which of the batch each chain is at after each of its proposals.

    Where a decision is too close for the weights' errors, they are worked out exactly and the walk is taken again. So
    the chains are the very ones that exact weights would give.
    """
    offers, weights, errors = np.arange(len(batch.points)).reshape(chains, -1), batch.log_weights, batch.errors
    slack = rng.exponential(size=offers.shape)  # −log of a uniform: a step may lose this much log weight
    while True:
        states = np.array([own[_walk(weights[own], each)] for own, each in zip(offers, slack, strict=True)])
        old, new = states[:, :-1], offers[:, 1:]
        close = np.abs(weights[new] + slack[:, 1:] - weights[old]) < errors[new] + errors[old]
        if not close.any():
            return states
        vaguer = np.unique(np.where(errors[new] > errors[old], new, old)[close])
        weights[vaguer], errors[vaguer] = target.exactly(batch.points[vaguer]) - batch.log_proposal[vaguer], 0


def _walk(log_weights: Array, slack: Array) -> Array:
    """Most proposals are taken, so the loop visits only those that lose to the one before, and what follows them."""
    states, weights, offers = np.arange(len(slack)), log_weights.tolist(), (log_weights + slack).tolist()
    step = 0
    for held in np.flatnonzero((log_weights + slack)[1:] <= log_weights[:-1]).tolist():
        if held >= step:  # the chain does reach it
            step = held + 1
            while step < len(offers) and offers[step] <= weights[held]:
                states[step], step = held, step + 1
    return states
