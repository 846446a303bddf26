"""Independence Metropolis on the hyperparameters: one factorisation a draw, no gradient, and all in parallel.

The proposal is learnt first and then frozen, so the chains target the true posterior however poor it is. A poor one
only makes them stick, which shows in the importance weights. Then random-walk steps are added, to walk out of the
corners that it undervalues; and if that fails too, NUTS takes over.
"""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from ..arrays import Array, Draws
from ..cores import in_threads, one_blas_thread
from ..method import Note, Progress
from .modes import Mode, Target, find_arms
from .proposal import Proposal
from .threads import worth_threads

ROUNDS = 6
PATIENCE = 6000  # the most draws that an attempt may need: NUTS costs as much as a few hundred thousand
EXPLORING, SAMPLING = 0.8, 0.45  # how much the posterior is flattened
LEAST_EFFICIENCY = 0.05  # the importance weights' effective sample size, as a share of their number
MOST_PARETO_K = 0.7
CHEAP = 0.6e-3  # seconds a draw, below which there is no call to be sparing
ENOUGH_ESS, ENOUGH_R_HAT = 600, 1.009  # a margin inside the usual 400 and 1.01


@dataclass(frozen=True, eq=False)
class Run:
    u: Array  # chain × draw × hyperparameter
    sampler: str
    stats: Draws
    notes: tuple[Note, ...]


@dataclass(frozen=True, eq=False)
class Batch:
    """Independent proposals, with the log posterior and the proposal's log density, up to its constant, at each."""

    U: Array
    lp: Array
    lq: Array
    log_constant: float

    @classmethod
    def of(
        cls, target: Target, proposal: Proposal, rng: np.random.Generator, size: int, progress: Progress | None = None
    ) -> "Batch":
        U, log_constant = proposal.draw(rng, size)
        return cls(U, target(U, progress), proposal.logpdf(U), log_constant)

    @property
    def log_weight(self) -> Array:
        return self.lp - self.lq

    @property
    def log_evidence(self) -> float:
        return float(special.logsumexp(self.log_weight) - np.log(len(self.U)) + self.log_constant)


def efficiency(log_weight: Array) -> float:
    return float(1 / np.square(special.softmax(log_weight)).sum() / len(log_weight))


def pareto_k(log_weight: Array) -> float:
    """Hill's estimate of the weights' tail index. Above 0.7, their mean cannot be trusted."""
    top = np.sort(log_weight)[-int(min(len(log_weight) / 5, 2 * len(log_weight) ** 0.5)) - 2 :]
    return float(np.mean(top[1:] - top[0]))


def _stage(progress: Progress, start: float, end: float) -> Progress:
    return lambda part: progress(start + part * (end - start))


def _open_ended(progress: Progress, first: int, last: int) -> Progress:
    """For these draws of a run whose end is not known in advance, so that it leaves room for more."""
    return _stage(progress, first / (first + 400), last / (last + 400))


def sample(
    target: Target, modes: list[Mode], rng: np.random.Generator, chains: int, draws: int | None, progress: Progress
) -> Run:
    with one_blas_thread():
        proposal, batches = adapt(target, modes, rng, chains * (draws or 1000), _stage(progress, 0, 0.3))
        progress = _stage(progress, 0.3, 1)
        for attempt in _chains, _chains, _walking_chains:
            run, tried = attempt(target, proposal, batches[-1], rng, chains, draws, progress)
            if run is not None:
                several = Note(f"The posterior has {len(modes)} modes, and the chains jump between them.")
                return Run(run.u, run.sampler, run.stats, (*run.notes, *[several] * (len(modes) > 1)))
            batches += tried
            proposal = _refitted(proposal, batches, SAMPLING)
        return _nuts(target, modes, proposal, rng, chains, draws)


def adapt(
    target: Target, modes: list[Mode], rng: np.random.Generator, wanted: int, progress: Progress
) -> tuple[Proposal, list[Batch]]:
    """Rounds that aim wide of the posterior, to find its tails, until one meets no surprise or they outcost
    the draws that are `wanted`."""
    proposal, batches = Proposal.around([*modes, *find_arms(target, modes)]), list[Batch]()
    size = 80 + 20 * len(target.centre) * min(len(proposal.patches), 2)
    rounds = int(np.clip(wanted / size, 2, ROUNDS))
    for done in range(rounds):
        batches.append(Batch.of(target, proposal, rng, size, _stage(progress, done / rounds, (done + 1) / rounds)))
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
    target: Target,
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
    step = draws or max(100, (4000 if target.process.solver.seconds < CHEAP else 1200) // chains)
    while True:
        first, total = len(U), len(U) + step * chains
        batch = Batch.of(target, proposal, rng, step * chains, _open_ended(progress, first, total))
        U, lp, log_weight = np.vstack([U, batch.U]), np.append(lp, batch.lp), np.append(log_weight, batch.log_weight)
        batches.append(batch)
        offered = np.append(offered, batch.log_weight + batch.log_constant)
        luck = rng.exponential(size=total)  # −log of a uniform
        for new in np.arange(first, total).reshape(step, -1):
            states.append(np.where(log_weight[new] + luck[new] > log_weight[states[-1]], new, states[-1]))
        visited = np.array(states[1:]).T
        worth, k = efficiency(offered), pareto_k(offered)
        if len(offered) >= 200 and (worth < LEAST_EFFICIENCY or k > MOST_PARETO_K):
            return None, batches
        ess, r_hat = _mixing(U, visited) if not draws else (np.inf, 1.0)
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
    return Run(U[visited], "independence", stats, (Note(text),)), batches


def _mixing(U: Array, visited: Array) -> tuple[float, float]:
    """The worst ESS, in the bulk or a tail, and R-hat. Successive states are independent, so stays give the ESS."""
    stays = np.bincount(visited.ravel(), minlength=len(U))
    order = np.argsort(U, axis=0)
    rank = np.empty_like(U)
    np.put_along_axis(rank, order, (np.cumsum(stays[order], axis=0) - stays[order] / 2) / visited.size, axis=0)
    rank = rank.clip(1e-6, 1 - 1e-6)
    scores = np.hstack([special.ndtri(rank), special.ndtri(np.abs(2 * rank - 1).clip(1e-4))])
    values = np.hstack([scores, rank < 0.05, rank > 0.95])
    squares = np.square(values - stays @ values / visited.size)
    ess = visited.size * (stays @ squares) / (stays**2 @ squares + 1e-300)
    half = visited.shape[1] // 2
    halves = scores[visited[:, : 2 * half].reshape(-1, half)]
    r_hat = np.sqrt(1 - 1 / half + halves.mean(axis=1).var(axis=0, ddof=1) / halves.var(axis=1, ddof=1).mean(axis=0))
    return float(ess.min()), float(r_hat.max())


def _walking_chains(
    target: Target,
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
    from arviz_stats.base import array_stats

    starts = rng.choice(len(pilot.U), chains, p=special.softmax(pilot.log_weight))
    u, lp, stride = pilot.U[starts], pilot.lp[starts], proposal.main.root * 2 / pilot.U.shape[1] ** 0.5
    states: list[tuple[Array, ...]] = []
    while True:
        step, made = draws or max(len(states) // 4, 1200 // chains, 25), len(states) * chains
        batch = Batch.of(target, proposal, rng, step * chains, _open_ended(progress, made, made + step * chains))
        for new in np.arange(step * chains).reshape(step, -1):
            log_weight = batch.lp[new] - batch.lq[new]
            jumped = log_weight + rng.exponential(size=chains) > lp - proposal.logpdf(u)
            u, lp = np.where(jumped[:, None], batch.U[new], u), np.where(jumped, batch.lp[new], lp)
            near = u + rng.standard_normal(u.shape) @ stride.T
            walked = (there := target(near)) + rng.exponential(size=chains) > lp
            u, lp = np.where(walked[:, None], near, u), np.where(walked, there, lp)
            states.append((u, lp, jumped, log_weight + batch.log_constant))
        U, *stats = (np.stack(each, axis=1) for each in zip(*states, strict=True))
        if stats[1].mean() < LEAST_EFFICIENCY:
            return None, [batch]
        x = np.moveaxis(U, 2, 0)
        ess = min(array_stats.ess(x).min(), array_stats.ess(x, method="tail", prob=(0.05, 0.95)).min())
        if draws or (ess > ENOUGH_ESS and (chains == 1 or array_stats.rhat(x).max() < ENOUGH_R_HAT)):
            break
        if len(states) * chains > 1.5 * PATIENCE:
            if ess < ENOUGH_ESS / 2 and target.process.solver.seconds < CHEAP:
                return None, [batch]
            break
    text = f"Independence Metropolis accepted {stats[1].mean():.0%} of its proposals, with random-walk steps between."
    named = dict(zip(("lp", "accepted", "log_weight"), stats, strict=True))
    return Run(U, "independence", named, (Note(text),)), [batch]


def _nuts(
    target: Target, modes: list[Mode], proposal: Proposal, rng: np.random.Generator, chains: int, draws: int | None
) -> Run:
    """NUTS on the solver's own gradient, in the coordinates that the proposal learnt."""
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    main, d = proposal.main, len(target.centre)
    rivals = [mode for mode in modes if mode.log_mass > max(m.log_mass for m in modes) - 4]

    def density(z: Array) -> tuple[float, Array]:
        value, gradient = target.gradient(main.centre + main.root @ z)
        return value, gradient @ main.root

    def run(chain: tuple[Mode, np.random.Generator]) -> Any:
        mode, own = chain
        start = main.whitened(mode.centre + mode.root @ own.uniform(-0.3, 0.3, d))
        model = from_pyfunc(
            d,
            lambda: density,
            lambda *_: lambda z: {"z": z.copy()},
            [np.dtype(float)],
            [(d,)],
            ["z"],
            make_initial_point_fn=lambda _: start,
        )
        settings = {"draws": draws or 1000, "tune": 300, "target_accept": 0.9, "progress_bar": False}
        return nutpie.sample(model, seed=int(own.integers(2**31)), chains=1, **settings)

    # They start in different modes, so that R-hat shows it if they cannot cross.
    starts = list(zip(itertools.cycle(rivals), rng.spawn(chains), strict=False))
    traces = list(in_threads(run, starts, worth_threads(target.process.solver)))
    names = {"diverging": "diverging", "energy": "energy", "lp": "logp", "tree_depth": "depth"}
    stats = {ours: np.concatenate([t.sample_stats[theirs].values for t in traces]) for ours, theirs in names.items()}
    u = main.centre + np.concatenate([trace.posterior["z"].values for trace in traces]) @ main.root.T
    return Run(u, "nuts", stats, (Note("Independence Metropolis failed its own check, so NUTS ran instead."),))
