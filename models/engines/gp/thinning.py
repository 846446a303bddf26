"""A few rows' terms, weighted so that they stand for the nearest-neighbour likelihood of all the rows.

A sampler needs thousands of evaluations, but only near the posterior. There each row's term is close to a combination
of a few dozen functions of θ. So every term is worked out at a few dozen probes; rows are drawn by their leverage; and
their weights are adjusted until the weighted sum is right at every probe, as a survey is calibrated to a census.
"""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import Array, chunks
from ...core.sample import Note, Progress
from .modes import LogPosterior, Mode, climb, find_modes
from .parallel import stage
from .process import Process
from .solvers.neighbours import Vecchia

ROUNDS, STEPS = 4, 40
GOAL, ACCEPTABLE = 0.02, 0.05  # nats for each hyperparameter: a shift of 0.2 and of 0.3 posterior sds


def _chances(size: Array, total: int) -> Array:
    """Chances in proportion to `size`, none over 1, that add up to about `total`."""
    chance = size * total / size.sum()
    for _ in range(8):
        chance = chance * total / chance.clip(max=1).sum()
    return chance.clip(max=1)


def _by_scale(rows: int) -> Array:
    """The early rows of the order are few, and alone tell of the long range."""
    size = np.arange(1, rows + 1) ** -0.6
    return size / size.sum()


def _uniforms(rows: int) -> Array:
    """The same each time, so that a larger sample holds most of a smaller one."""
    return np.random.default_rng(1).random(rows)


def sketch(solver: Vecchia, total: int) -> Vecchia:
    """With no look at the terms. It has the worth of `total` rows, and serves to find roughly where the modes are."""
    if len(solver.X) <= 1.3 * total:
        return solver
    chance = _chances(_by_scale(len(solver.X)), total)
    kept = _uniforms(len(chance)) < chance
    return solver.weighted(solver.order[kept], total / len(chance) / chance[kept])


def thinned(process: Process, starts: Sequence[Array | Mode] | None, progress: Progress) -> tuple[Process, list[Mode]]:
    """The cheap stand-in and its modes. Each round's probes test the last round's weights before they join in."""
    solver, free = process.solver, len(process.covariance.free)
    assert isinstance(solver, Vecchia)
    total, rows = 200 + 35 * free, len(solver.X)
    if rows <= 1.5 * total:
        return process, find_modes(LogPosterior(process), starts)
    few = Process(sketch(solver, 2 * total), process.mean)
    modes = _on_all_rows(process, find_modes(LogPosterior(few), starts), 2 * total / rows, stage(progress, 0, 0.35))
    features, kept, weights = np.empty((rows, 0), np.float32), np.zeros(0, int), np.zeros(0)
    rng = np.random.default_rng(0)  # so that the estimate is the same in every fit
    for done in range(ROUNDS):
        around = [modes[k % len(modes)] for k in range(probes(free))]
        thetas = process.covariance.at(np.array([mode.centre + mode.root @ rng.normal(size=free) for mode in around]))
        share = stage(progress, 1 - 0.65 * 0.5**done, 1 - 0.65 * 0.5 ** (done + 1))
        terms = solver.terms(thetas, few.draw_weights(thetas, rng), share)
        terms = terms[:, np.isfinite(terms).all(axis=0)]
        level, sums = terms.mean(axis=1), terms.sum(axis=0)
        error = np.var(weights @ terms[kept] - sums) / 2 if done else np.inf
        passed = error < GOAL * free
        total = int(total * (1.5 if done and not passed else 1))
        terms -= level[:, None]
        features = np.hstack([features, terms.astype(np.float32)])
        kept, weights = _calibrated(features, total)
        few = Process(
            solver.weighted(solver.order[kept], weights, float(level.sum() - weights @ level[kept])), process.mean
        )
        modes = find_modes(LogPosterior(few), modes)
        if passed:
            break
    return few, modes


def probes(free: int) -> int:
    """In each round."""
    return 2 * free + 10


def _on_all_rows(process: Process, modes: list[Mode], worth: float, progress: Progress) -> list[Mode]:
    """From the modes of a sketch that has this share of the rows' `worth`, to those of them all."""
    posterior, found = LogPosterior(process), list[Mode]()
    for k, mode in enumerate(modes[:2]):
        # The likelihood's part of the curvature grows with the rows, and the prior's does not.
        values, vectors = np.linalg.eigh(mode.root @ mode.root.T / np.outer(posterior.width, posterior.width))
        root = posterior.width[:, None] * vectors / np.sqrt(1 + (1 / values - 1).clip(0) / min(worth, 1))
        share = stage(progress, k / len(modes[:2]), (k + 1) / len(modes[:2]))
        found += filter(None, [climb(posterior, mode.centre, root, found, STEPS, 0.4, share)])
    best = max((mode.height for mode in found), default=0)
    return sorted((mode for mode in found if mode.height > best - 9), key=lambda mode: -mode.height) or modes


def _calibrated(features: Array, total: int) -> tuple[Array, Array]:
    """About `total` rows, and weights with which their features add up to those of all."""
    rows, count = features.shape
    parts = list(chunks(rows, count))
    gram = sum(features[at].T.astype(float) @ features[at] for at in parts)
    values, vectors = np.linalg.eigh(gram)
    # A direction this slight could not put the sum out by a tenth of a nat, even with no adjustment.
    whiten = vectors / np.sqrt(values.clip(0) + 0.01 * total / rows + 1e-12 * values.max())
    leverage = np.concatenate([np.square(features[at] @ whiten).sum(axis=1) for at in parts]) + 1e-300
    chance = _chances(leverage / leverage.sum() + _by_scale(rows), total)
    kept = np.flatnonzero(_uniforms(rows) < chance)
    F, wanted = features[kept] @ whiten, features.sum(axis=0, dtype=float) @ whiten
    weights, doubt = 1 / chance[kept], (1 - chance[kept]) / chance[kept] ** 2
    for _ in range(6):  # a negative weight would reward a bad fit, so it is held at zero and the rest adjust again
        spread = (F.T * doubt) @ F + 1e-3 * rows / total * np.eye(count)
        weights = (weights + doubt * (F @ np.linalg.solve(spread, wanted - weights @ F))).clip(0)
        doubt = doubt * (weights > 0)
    return kept, weights


def checked(process: Process, few: Process, thetas: Array, progress: Progress) -> tuple[Note, ...]:
    """Half the variance of the two log likelihoods' difference, over draws, is the posteriors' divergence."""
    if few is process:
        return ()
    assert isinstance(few.solver, Vecchia)
    error = np.var(process.log_likelihood(thetas, progress) - few.log_likelihood(thetas), ddof=1) / 2
    text = (
        f"The sampler saw {len(few.solver.rows):,} rows' terms, weighted to stand for all. Checked against all "
        f"at {len(thetas)} draws, that puts its posterior off by {error:.2g} nats."
    )
    return (Note(text, "pass" if error <= ACCEPTABLE * len(process.covariance.free) else "inconclusive"),)
