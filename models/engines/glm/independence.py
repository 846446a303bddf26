"""Independence Metropolis. No proposal depends on the chain, so all are scored at once, in matrix products.

The proposal is learnt first and then frozen, so the chains sample the true posterior however poor it is. A poor one
only makes them stay put, which is plain to see: then more steps are taken between draws, or the sampler gives up.
"""

import dataclasses
from dataclasses import dataclass

import numpy as np
from scipy import special

from ...core.arrays import Array, chunks
from ...core.sample import Progress
from ...referees.quadrature import LogDensity
from .newton import Peak
from .proposal import Proposal

PILOT = 200
GOOD, LEAST = 0.8, 0.1  # the effective size of the proposals' importance weights, as a share of their number
ROUNDS = 5
MOST_THINNING = 32
MOST_REPEATS = 1.8  # how often the typical draw may appear; the effective sample size is the draws over about this
MOST_HELD = 12  # times that any one may


@dataclass(frozen=True, eq=False)
class Chains:
    points: Array  # chain × draw × coordinate
    log_density: Array
    acceptance: float
    thinning: int


def _scored(
    log_density: LogDensity, proposal: Proposal, rng: np.random.Generator, size: int, progress: Progress
) -> tuple[Array, Array, Array]:
    """Draws of the proposal, the log density at each, and their log importance weights."""
    (points, log_proposal), density = proposal.draw(rng, size), np.empty(size)
    for part in chunks(size, 1, 1000):
        density[part] = np.nan_to_num(log_density(points[part]), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
        progress(part.stop / size)
    return points, density, density - log_proposal


def _efficiency(log_weights: Array) -> float:
    finite = np.isfinite(log_weights).any()
    return float(1 / np.square(special.softmax(log_weights)).sum() / len(log_weights)) if finite else 0.0


def _has_short_tails(log_density: LogDensity, peak: Peak) -> bool:
    """Whether, four sds out along each axis, the density has fallen nearly as a Gaussian's. A pilot would not look."""
    top, *far = log_density(peak.at + 4 * np.vstack([0 * peak.at, peak.root.T, -peak.root.T]))
    return bool(top - max(far) > 0.75 * 4**2 / 2)


def learnt(log_density: LogDensity, peak: Peak, rng: np.random.Generator) -> tuple[Proposal, float]:
    """The proposal and its efficiency. Laplace's approximation serves if it is good."""
    best = latest = Proposal.around(peak)
    score = 0.0
    if _has_short_tails(log_density, peak):
        score = _efficiency(_scored(log_density, best, rng, PILOT, lambda done: None)[2])
    size = min(600 + 100 * len(peak.at), 3000)
    for done in range(ROUNDS if score < GOOD else 0):
        # Heavier tails than it will be used with, so as to find the posterior's.
        searching = dataclasses.replace(latest, df=latest.df / 2)
        points, _, log_weights = _scored(log_density, searching, rng, size, lambda done: None)
        efficiency = _efficiency(log_weights)
        if efficiency < (LEAST / 4 if done > 1 else 1 / size):
            break
        weights = special.softmax(log_weights).clip(max=size**-0.5)  # truncated, after Ionides (2008)
        latest = latest.refitted(points, weights, weights.sum() ** 2 / (weights @ weights))
        if done and efficiency < 1.1 * score:
            return latest, efficiency
        best, score = latest, efficiency
    return best, score


def sample(
    log_density: LogDensity, peak: Peak, rng: np.random.Generator, shape: tuple[int, int], progress: Progress
) -> Chains | None:
    """Draws in the `shape` chains × draws; None if no proposal was found under which the chains move well."""
    chains, draws = shape
    proposal, efficiency = learnt(log_density, peak, rng)
    if efficiency < LEAST:
        return None
    thinning, burn_in = int(np.ceil(0.65 / efficiency)), int(10 / efficiency)
    found = _scored(log_density, proposal, rng, chains * (burn_in + draws * thinning), progress)
    luck = rng.exponential(size=len(found[0]))  # −log of a uniform
    while True:
        points, density, log_weights = found
        states = np.array([_walk(log_weights[k::chains], luck[k::chains]) * chains + k for k in range(chains)])
        kept = states[:, burn_in + thinning - 1 :: thinning]
        repeats = np.bincount(kept.ravel())
        if repeats @ repeats <= MOST_REPEATS * kept.size and repeats.max() <= MOST_HELD:
            acceptance = float(np.mean(np.diff(states) != 0))
            return Chains(points[kept], density[kept], acceptance, thinning)
        if 2 * thinning > MOST_THINNING:
            return None
        more = _scored(log_density, proposal, rng, chains * draws * thinning, progress)
        a, b, c = map(np.concatenate, zip(found, more, strict=True))
        found, luck, thinning = (a, b, c), np.append(luck, rng.exponential(size=len(more[0]))), 2 * thinning


def _walk(log_weights: Array, luck: Array) -> Array:
    """Which of its proposals a chain is at after each."""
    state, height, states = 0, -np.inf, []
    for step, (offered, slack) in enumerate(zip(log_weights.tolist(), luck.tolist(), strict=True)):
        if offered + slack > height:
            state, height = step, offered
        states.append(state)
    return np.array(states)
