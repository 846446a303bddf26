"""Independence Metropolis. No proposal depends on the chain, so all are scored at once, in matrix products.

The proposal is learnt first and then frozen, so the chains sample the true posterior however poor it is. A poor one
only makes them stay put, which is plain to see. Then it learns from that run, and another takes more steps between
draws; or the sampler gives up.
"""

import dataclasses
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
MOST_ROUNDS = 8
MOST_THINNING = 32
MOST_REPEATS = 1.8  # how often the typical draw may appear; the effective sample size is the draws over about this
MOST_HELD = 12  # times that any one may


@dataclass(frozen=True, eq=False)
class Chains:
    points: Array  # chain × draw × coordinate
    log_density: Array
    acceptance: float
    thinning: int


@dataclass(frozen=True, eq=False)
class Batch:
    """Draws of a proposal, the log density at each, and their log importance weights."""

    points: Array
    log_density: Array
    log_weights: Array

    @classmethod
    def of(
        cls,
        target: LogDensity,
        proposal: Proposal,
        rng: np.random.Generator,
        size: int,
        progress: Progress | None = None,
    ) -> Self:
        (points, log_proposal), density = proposal.draw(rng, size), np.empty(size)
        for part in chunks(size, 1, 1000):
            density[part] = np.nan_to_num(target(points[part]), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
            if progress:
                progress(part.stop / size)
        return cls(points, density, density - log_proposal)

    @property
    def efficiency(self) -> float:
        if not np.isfinite(self.log_weights).any():
            return 0.0
        return float(1 / np.square(special.softmax(self.log_weights)).sum() / len(self.points))

    def teach(self, proposal: Proposal) -> Proposal:
        weights = special.softmax(self.log_weights).clip(max=len(self.points) ** -0.5)  # after Ionides (2008)
        return proposal.refitted(self.points, weights, weights.sum() ** 2 / (weights @ weights))


def _has_short_tails(target: LogDensity, first: Proposal) -> bool:
    """Whether, four sds out along each axis, the density has fallen nearly as a Gaussian's. A pilot would not look."""
    top, *far = target(first.centre + 4 * np.vstack([0 * first.centre, first.root.T, -first.root.T]))
    return bool(top - max(far) > 0.75 * 4**2 / 2)


def learnt(target: LogDensity, proposal: Proposal, rng: np.random.Generator) -> tuple[Proposal, float]:
    """A better proposal, and its efficiency. Rounds go on while that rises, or falls because new mass was found."""
    size, efficiency = min(600 + 100 * len(proposal.centre), 3000), np.inf
    for done in range(MOST_ROUNDS):
        # Heavier tails than it will be used with, so as to find the posterior's.
        batch = Batch.of(target, dataclasses.replace(proposal, df=proposal.df / 2), rng, size)
        before, efficiency = efficiency, batch.efficiency
        if not efficiency or (done > 1 and max(before, efficiency) < LEAST / 4):
            break
        proposal = batch.teach(proposal)
        if abs(efficiency / before - 1) < 0.1 and efficiency > 0.4:
            break
    return proposal, efficiency


def sample(
    target: LogDensity, proposal: Proposal, rng: np.random.Generator, shape: tuple[int, int], progress: Progress
) -> Chains | None:
    """Draws in the `shape` chains × draws; None if no proposal was found under which the chains move well.

    The first `proposal`, from Laplace's approximation, serves as it is if it is good.
    """
    (chains, draws), thinning = shape, 0
    efficiency = Batch.of(target, proposal, rng, PILOT).efficiency if _has_short_tails(target, proposal) else 0.0
    if efficiency < GOOD:
        proposal, efficiency = learnt(target, proposal, rng)
    while efficiency >= LEAST and (thinning := max(int(np.ceil(0.65 / efficiency)), 2 * thinning)) <= MOST_THINNING:
        burn_in = int(10 / efficiency)
        batch = Batch.of(target, proposal, rng, chains * (burn_in + draws * thinning), progress)
        states = np.array([_walk(batch.log_weights[k::chains], rng) * chains + k for k in range(chains)])
        kept = states[:, burn_in + thinning - 1 :: thinning]
        repeats = np.bincount(kept.ravel())
        if repeats @ repeats <= MOST_REPEATS * kept.size and repeats.max() <= MOST_HELD:
            return Chains(batch.points[kept], batch.log_density[kept], float(np.mean(np.diff(states) != 0)), thinning)
        proposal = batch.teach(proposal)
        if batch.efficiency < efficiency / 2:
            proposal, efficiency = learnt(target, proposal, rng)
    return None


def _walk(log_weights: Array, rng: np.random.Generator) -> Array:
    """Which of its proposals a chain is at after each."""
    state, height, states = 0, -np.inf, []
    luck = rng.exponential(size=len(log_weights))  # −log of a uniform
    for step, (offered, slack) in enumerate(zip(log_weights.tolist(), luck.tolist(), strict=True)):
        if offered + slack > height:
            state, height = step, offered
        states.append(state)
    return np.array(states)
