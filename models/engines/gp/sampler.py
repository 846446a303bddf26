"""Independence Metropolis on the hyperparameters: one factorisation a draw, no gradient, and all in parallel.

The proposal is learnt first and then frozen, so the chains sample the true posterior however poor it is. A poor one
only makes them stick, which shows in the importance weights. Then random-walk steps are added, to walk out of the
corners that it undervalues; and if that fails too, the engine hands over to NUTS.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ...core.arrays import Array, Draws
from ...core.psis import smoothed
from ...core.sample import Note, Progress
from ...core.threads import one_blas_thread
from ..convergence import mixing
from .modes import LogPosterior, Mode, find_ridges
from .parallel import stage
from .proposal import Proposal

ROUNDS = 6
PATIENCE = 6000  # the most draws that an attempt may need: NUTS costs as much as a few hundred thousand
EXPLORING, SAMPLING = 0.8, 0.45  # how much the posterior is flattened
LEAST_EFFICIENCY = 0.05  # the importance weights' effective sample size, as a share of their number
MOST_PARETO_K = 0.7
EVEN = 0.5  # weights this efficient are sound whatever k̂ says, since it describes a tail however slight
CHEAP = 0.6e-3  # seconds a draw, below which there is no call to be sparing
ENOUGH_ESS, ENOUGH_R_HAT = 600, 1.009  # a margin inside the usual 400 and 1.01


@dataclass(frozen=True, eq=False)
class Run:
    u: Array  # chain × draw × hyperparameter
    stats: Draws
    notes: tuple[Note, ...]
    sampler: str = "independence"


@dataclass(frozen=True, eq=False)
class Batch:
    """Independent proposals, with the log posterior and the proposal's log density, up to its constant, at each."""

    U: Array
    lp: Array
    lq: Array
    log_constant: float

    @classmethod
    def of(
        cls,
        posterior: LogPosterior,
        proposal: Proposal,
        rng: np.random.Generator,
        size: int,
        progress: Progress | None = None,
    ) -> "Batch":
        U, log_constant = proposal.draw(rng, size)
        return cls(U, posterior(U, progress), proposal.logpdf(U), log_constant)

    @property
    def log_weight(self) -> Array:
        return self.lp - self.lq

    @property
    def log_evidence(self) -> float:
        return float(special.logsumexp(self.log_weight) - np.log(len(self.U)) + self.log_constant)


def efficiency(log_weight: Array) -> float:
    return float(1 / np.square(special.softmax(log_weight)).sum() / len(log_weight))


def open_ended(progress: Progress, first: int, last: int) -> Progress:
    """For these draws of a run whose end is not known in advance, so that it leaves room for more."""
    return stage(progress, first / (first + 400), last / (last + 400))


def sample(
    posterior: LogPosterior,
    modes: list[Mode],
    rng: np.random.Generator,
    chains: int,
    draws: int | None,
    progress: Progress,
) -> Run | None:
    """None if every attempt failed its check."""
    with one_blas_thread():
        proposal, batches = adapt(posterior, modes, rng, chains * (draws or 1000), stage(progress, 0, 0.3))
        progress = stage(progress, 0.3, 1)
        for attempt in _chains, _chains, _walking_chains:
            run, tried = attempt(posterior, proposal, batches[-1], rng, chains, draws, progress)
            if run is not None:
                if len(modes) == 1:
                    return run
                several = Note(f"The posterior has {len(modes)} modes, and the chains jump between them.")
                return Run(run.u, run.stats, (*run.notes, several))
            batches += tried
            proposal = _refitted(proposal, batches, SAMPLING)
    return None


def adapt(
    posterior: LogPosterior, modes: list[Mode], rng: np.random.Generator, wanted: int, progress: Progress
) -> tuple[Proposal, list[Batch]]:
    """Rounds that aim wide of the posterior, to find its tails, until one meets no surprise or they outcost
    the draws that are `wanted`."""
    proposal, batches = Proposal.around([*modes, *find_ridges(posterior, modes)]), list[Batch]()
    size = 80 + 20 * len(posterior.centre) * min(len(proposal.components), 2)
    rounds = int(np.clip(wanted / size, 2, ROUNDS))
    for done in range(rounds):
        batches.append(Batch.of(posterior, proposal, rng, size, stage(progress, done / rounds, (done + 1) / rounds)))
        aimed = special.softmax(_power(batches[-1], EXPLORING) * batches[-1].lp - batches[-1].lq)
        surprise = aimed.max() * size
        # Another round must pay for itself, so settle for ever less.
        if done == rounds - 1 or (done and surprise < 2 + 2 * done):
            break
        proposal = _refitted(proposal, batches, EXPLORING)
    # The better the last proposal met its aim, the less margin the next one needs.
    return _refitted(proposal, batches, SAMPLING * min(1, surprise / 5)), batches


def _power(batch: Batch, flattening: float) -> float:
    """The power of the posterior that a proposal aims at. This one costs about the same in any dimension."""
    return 1 - flattening / (batch.U.shape[1] + 1) ** 0.5


def _refitted(proposal: Proposal, batches: list[Batch], flattening: float) -> Proposal:
    """Aim at a power of the posterior. Batches count by effective size, their weights truncated (Ionides, 2008)."""
    power, top = _power(batches[0], flattening), max(batch.lp.max() for batch in batches)
    logs = [power * (batch.lp - top) - batch.lq + batch.log_constant for batch in batches]
    weights = [special.softmax(log).clip(max=len(log) ** -0.5) for log in logs]
    weights = [w * w.sum() / (w @ w) for w in weights]
    level = np.average([special.logsumexp(log) - np.log(len(log)) for log in logs], weights=[w.sum() for w in weights])
    U, lp = np.concatenate([batch.U for batch in batches]), np.concatenate([batch.lp for batch in batches])
    return proposal.refitted(U, power * (lp - top) - level, np.concatenate(weights))


def _chains(
    posterior: LogPosterior,
    proposal: Proposal,
    pilot: Batch,
    rng: np.random.Generator,
    chains: int,
    draws: int | None,
    progress: Progress,
) -> tuple[Run | None, list[Batch]]:
    """The run, or None if it failed its check, and its proposals. Left to choose, it stops once it has enough."""
    starts = rng.choice(len(pilot.U), chains, p=special.softmax(pilot.log_weight))
    U, lp = pilot.U[starts], pilot.lp[starts]
    log_weight, offered = lp - proposal.logpdf(U), np.empty(0)
    states, batches = [np.arange(chains)], []
    step = draws or max(100, (4000 if posterior.seconds < CHEAP else 1200) // chains)
    while True:
        first, total = len(U), len(U) + step * chains
        batch = Batch.of(posterior, proposal, rng, step * chains, open_ended(progress, first, total))
        U, lp, log_weight = np.vstack([U, batch.U]), np.append(lp, batch.lp), np.append(log_weight, batch.log_weight)
        batches.append(batch)
        offered = np.append(offered, batch.log_weight + batch.log_constant)
        slack = rng.exponential(size=total)  # −log of a uniform
        for new in np.arange(first, total).reshape(step, -1):
            states.append(np.where(log_weight[new] + slack[new] > log_weight[states[-1]], new, states[-1]))
        visited = np.array(states[1:]).T
        worth, k = efficiency(offered), smoothed(offered.clip(offered.max() - 700)[:, None])[1][0]
        if len(offered) >= 200 and (worth < LEAST_EFFICIENCY or (k > MOST_PARETO_K and worth < EVEN)):
            return None, batches
        ess, r_hat = mixing(np.moveaxis(U[visited], 2, 0)) if not draws else (np.inf, 1.0)
        if ess > ENOUGH_ESS and r_hat < ENOUGH_R_HAT:
            break
        if len(offered) * ENOUGH_ESS > PATIENCE * ess or len(offered) > PATIENCE + step * chains:
            return None, batches
        step = max(visited.shape[1] // 4, 25)
    accepted = np.diff(states, axis=0).T != 0
    stats = {"lp": lp[visited], "accepted": accepted, "log_weight": offered.reshape(-1, chains).T}
    text = (
        f"Independence Metropolis accepted {accepted.mean():.0%} of its proposals; their weights' Pareto k is {k:.2f}."
    )
    return Run(U[visited], stats, (Note(text),)), batches


def _walking_chains(
    posterior: LogPosterior,
    proposal: Proposal,
    pilot: Batch,
    rng: np.random.Generator,
    chains: int,
    draws: int | None,
    progress: Progress,
) -> tuple[Run | None, list[Batch]]:
    """Each draw is an independence step and then a random-walk one.

    Where draws are dear, NUTS would take most of an hour; so a run that is merely short is left for the diagnosis.
    """
    starts = rng.choice(len(pilot.U), chains, p=special.softmax(pilot.log_weight))
    u, lp, stride = pilot.U[starts], pilot.lp[starts], proposal.main.root * 2 / pilot.U.shape[1] ** 0.5
    states: list[tuple[Array, ...]] = []
    while True:
        step, made = draws or max(len(states) // 4, 1200 // chains, 25), len(states) * chains
        batch = Batch.of(posterior, proposal, rng, step * chains, open_ended(progress, made, made + step * chains))
        for new in np.arange(step * chains).reshape(step, -1):
            log_weight = batch.lp[new] - batch.lq[new]
            jumped = log_weight + rng.exponential(size=chains) > lp - proposal.logpdf(u)
            u, lp = np.where(jumped[:, None], batch.U[new], u), np.where(jumped, batch.lp[new], lp)
            near = u + rng.standard_normal(u.shape) @ stride.T
            walked = (there := posterior(near)) + rng.exponential(size=chains) > lp
            u, lp = np.where(walked[:, None], near, u), np.where(walked, there, lp)
            states.append((u, lp, jumped, log_weight + batch.log_constant))
        U, *stats = (np.stack(each, axis=1) for each in zip(*states, strict=True))
        if stats[1].mean() < LEAST_EFFICIENCY:
            return None, [batch]
        ess, r_hat = mixing(np.moveaxis(U, 2, 0))
        if draws or (ess > ENOUGH_ESS and r_hat < ENOUGH_R_HAT):
            break
        if len(states) * chains > 1.5 * PATIENCE:
            if ess < ENOUGH_ESS / 2 and posterior.seconds < CHEAP:
                return None, [batch]
            break
    text = f"Independence Metropolis accepted {stats[1].mean():.0%} of its proposals, with random-walk steps between."
    named = dict(zip(("lp", "accepted", "log_weight"), stats, strict=True))
    return Run(U, named, (Note(text),)), [batch]
