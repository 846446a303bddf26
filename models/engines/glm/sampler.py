"""Which sampler suits a regression, and for how long it runs.

no effects, Gaussian             σ alone is sampled, with β integrated out along axes that need no factorisation
no effects                       β and θ together, by independence Metropolis
Gaussian, one large grouping     θ alone, likewise; the effects are then drawn exactly
all else, or if those stick      Metropolis within Gibbs
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from ...core.arrays import Array, Draws, chunks
from ...core.sample import Progress
from ...core.threads import in_threads
from ...referees.quadrature import LogDensity
from ..convergence import shortfall
from . import independence
from .approximation import Approximation, batches, exact_quadratic, marginal, starting_points
from .newton import Mode, Peak, find_peak, joint_peak
from .proposal import Proposal
from .regression import Regression, State
from .sweeps import Record, Sweeper
from .taylor import Taylor

INDEPENDENCE, GIBBS = "independence", "gibbs"
MOST_KEPT = 80_000_000  # draws × effects, by default: 640 MB
MOST_THINNING = 16
THREADED_CELLS = 120_000  # that a sweep of one chain works through
NUTS_ROWS = 100_000  # past this NUTS would take hours, so chains that mix slowly are left for the diagnosis to judge


@dataclass(frozen=True, eq=False)
class Run:
    """Arrays are chain × draw × …, and each of `u` ends in levels × terms."""

    theta: Array
    x: Array
    u: list[Array]
    sampler: str = "exact"
    note: str = ""

    @classmethod
    def empty(cls, regression: Regression, chains: int, draws: int) -> "Run":
        sizes = [len(regression.names)], [regression.columns.shape[1]], *(x.shape[::-1] for x in regression.levels)
        theta, x, *u = (np.empty((chains, draws, *size)) for size in sizes)
        return cls(theta, x, u)

    @property
    def shape(self) -> tuple[int, int]:
        """How many chains, and how many draws in each."""
        return len(self.theta), self.theta.shape[1]

    def keep(self, place: tuple[int | slice, int | slice], state: State) -> None:
        self.theta[place], self.x[place] = state.theta, state.x
        for kept, u in zip(self.u, state.u, strict=True):
            kept[place] = np.moveaxis(u, 0, -1)

    def by(self, sampler: str, note: str) -> "Run":
        return Run(self.theta, self.x, self.u, sampler, note)

    def by_independence(self, chains: independence.Chains | None) -> "Run":
        if chains is None:
            return self
        thinned = f", and kept one step in {chains.thinning}" if chains.thinning > 1 else ""
        note = f"Independence Metropolis accepted {chains.acceptance:.0%} of its proposals{thinned}."
        return self.by(INDEPENDENCE, note)


def default_draws(regression: Regression, chains: int) -> int:
    effects = sum(q * count for q, count in (each.shape for each in regression.levels))
    return int(np.clip(MOST_KEPT // (chains * (effects + 1)), 250, 1000))


def sample(
    regression: Regression,
    mode: Mode,
    approximation: Callable[[], Approximation],
    watched: Callable[[Run], Draws],
    rng: np.random.Generator,
    chains: int,
    draws: int | None,
    progress: Progress,
) -> Run | None:
    """None if no sampler here mixes well.

    `mode` is that of the regression without its effects. `watched` gives the flat draws that the diagnosis will judge.
    """
    run = Run.empty(regression, chains, draws or default_draws(regression, chains))
    found = None
    if not regression.has_effects:
        found = (_spectral if regression.is_conjugate else _joint)(regression, mode, run, rng, progress)
    elif regression.is_conjugate and len(approximation().peaks) == 1:
        found = _collapsed(approximation(), run, rng, progress)
    return found or _gibbs(approximation(), watched, run, rng, progress)


def _independently(
    regression: Regression, log_density: LogDensity, peak: Peak, run: Run, rng: np.random.Generator, progress: Progress
) -> Run | None:
    """With θ filled in. Where nothing in θ is free there is no chain at all."""
    if not len(peak.at):
        return run
    proposal = Proposal.around(peak, regression.may_vanish)
    if not (chains := independence.sample(independence.Target(log_density), proposal, rng, run.shape, progress)):
        return None
    run.theta[:] = chains.points
    return run.by_independence(chains)


def _joint(regression: Regression, mode: Mode, run: Run, rng: np.random.Generator, progress: Progress) -> Run | None:
    """Independence Metropolis on θ and β together."""
    k = len(mode.theta.at)
    cubic = Taylor.of(regression, mode.beta)
    target = independence.Target(lambda x: regression.log_posterior(x[:, :k], x[:, k:]), cubic)
    rooted = np.append(regression.may_vanish, np.zeros(run.x.shape[2], dtype=bool))
    proposal = Proposal.around(joint_peak(regression, mode), rooted)
    chains = independence.sample(target, proposal, rng, run.shape, progress)
    if chains is None:
        return None
    run.theta[:], run.x[:] = np.split(chains.points, [k], axis=2)
    return run.by_independence(chains)


def _spectral(regression: Regression, mode: Mode, run: Run, rng: np.random.Generator, progress: Progress) -> Run | None:
    """Along axes on which both the data's precision and the prior's are diagonal, each coordinate is on its own."""
    from scipy.linalg import eigh

    quadratic, fixed = exact_quadratic(regression), regression.fixed
    balance = 1 / max(fixed.precision.diagonal().max(), 1e-300) * quadratic.A.diagonal().max()
    axes = eigh(quadratic.A, quadratic.A + min(balance, 1e300) * fixed.precision)[1]
    seen, prior = np.vecdot(axes.T @ quadratic.A, axes.T).clip(0), np.square(fixed.rows @ axes).sum(axis=0)
    seen_shift, prior_shift = quadratic.b @ axes, fixed.targets @ fixed.rows @ axes

    def given(theta: Array) -> tuple[Array, Array, Array]:
        """λ, and the precision of each coordinate and that times its mean."""
        scale = regression.values(theta)["sigma"] ** -2.0 if theta.shape[1] else np.ones((len(theta), 1))
        return scale[:, 0], scale * seen + prior, scale * seen_shift + prior_shift

    def log_density(theta: Array) -> Array:
        scale, precision, shift = given(theta)
        rows = len(regression.data) * np.log(scale) - scale * quadratic.constant
        return regression.log_prior(theta) + (rows + (shift**2 / precision - np.log(precision)).sum(axis=1)) / 2

    if found := _independently(regression, log_density, find_peak(log_density, mode.theta.at), run, rng, progress):
        for theta, x in zip(run.theta, run.x, strict=True):
            _, precision, shift = given(theta)
            x[:] = (shift / precision + rng.standard_normal(x.shape) / np.sqrt(precision)) @ axes.T
    return found


def _collapsed(approximation: Approximation, run: Run, rng: np.random.Generator, progress: Progress) -> Run | None:
    """Independence Metropolis on θ with the effects integrated out, and then the effects given each θ."""
    [(g, peak)] = approximation.peaks.items()
    regression, centre = approximation.quadratic.regression, approximation.centre
    block, (chains, draws) = approximation.quadratic.given(g, centre), run.shape
    log_density = marginal(block, centre.theta, np.arange(len(peak.at)))
    found = _independently(regression, log_density, peak, run, rng, lambda done: progress(done / 2))
    if found is None:
        return None

    def complete(job: tuple[int, np.random.Generator]) -> None:
        chain, rng = job
        for part in batches(block, draws):
            theta = run.theta[chain, part]
            run.keep((chain, part), block.effects(block.factor(theta), *block.noise(rng, len(theta)), centre))

    for done, _ in enumerate(in_threads(complete, list(enumerate(rng.spawn(chains)))), 1):
        progress((1 + done / chains) / 2)
    return found


def _gibbs(
    approximation: Approximation,
    watched: Callable[[Run], Draws],
    run: Run,
    rng: np.random.Generator,
    progress: Progress,
) -> Run | None:
    """Chains that have not mixed run for as long again, and drop every other draw, so memory stays the same."""
    sweeper, (chains, draws) = Sweeper(approximation), run.shape
    regression, start = sweeper.regression, starting_points(approximation, rng, chains)
    # Small problems spend their time in Python, so their chains step together. Large ones have a thread each.
    cells = sum(x.size for x in sweeper.quadratic.with_dense.values())
    cells += 0 if regression.is_conjugate else len(regression.data)
    chain_batches = list(chunks(chains, 1, 1 if cells > THREADED_CELLS else chains))
    states, rngs = [start.take(batch) for batch in chain_batches], rng.spawn(len(chain_batches))
    warm_up = int(np.clip(0.3 * draws, 120, 400)) // (2 if regression.is_conjugate else 1)
    done, planned = 0, warm_up + draws

    def advance(k: int, count: int, thinning: int = 1, first: int | None = None) -> Record:
        """Warms batch k of the chains up or, from its draw `first`, keeps its draws."""
        record: Record = defaultdict(list)
        with np.errstate(all="ignore"):
            sweeps = sweeper.sweeps(states[k], rngs[k], record if first is None else None)
            for draw, state in enumerate(islice(sweeps, thinning - 1, count * thinning, thinning)):
                states[k] = state
                if first is not None:
                    run.keep((chain_batches[k], first + draw), state)
        return record

    def advance_all(count: int, thinning: int = 1, first: int | None = None) -> list[Record]:
        nonlocal done
        work = partial(advance, count=count, thinning=thinning, first=first)
        records = list(in_threads(work, range(len(chain_batches))))
        done += count * thinning
        progress(done / planned)
        return records

    for share in (8, 8, 4, 2):
        sweeper.tune(advance_all(warm_up // share))
    thinning, filled = 1, 0
    while True:
        for part in chunks(draws - filled, 1, 50):
            advance_all(part.stop - part.start, thinning, filled + part.start)
        longer = shortfall(watched(run), chains, draws)
        hopeless = thinning * max(longer, 2) > MOST_THINNING
        if longer <= 1 or (hopeless and len(regression.data) > NUTS_ROWS):
            thinned = f" One sweep in {thinning} was kept." if thinning > 1 else ""
            return run.by(GIBBS, f"Blocks of effects were sampled in turn, by Metropolis within Gibbs.{thinned}")
        if hopeless:
            return None
        filled, thinning, planned = draws // 2, 2 * thinning, planned + draws * thinning
        for kept in (run.theta, run.x, *run.u):
            for chain in kept:
                chain[:filled] = chain[draws % 2 + 1 :: 2]
