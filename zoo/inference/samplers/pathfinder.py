"""Pathfinder (Zhang et al. 2022), from pymc-extras: the best Gaussian along each of several L-BFGS paths, resampled.

`fit_pathfinder` compiles the model at every call. These are its parts, run on the density that is compiled already.
"""

import functools
import math
import warnings
from collections.abc import Callable, Sequence

import numpy as np

from zoo.models import Array, Note, Sample, good_k

from .density import Function
from .run import Run

LEAST_PATHS, DRAWS_PER_PATH = 4, 1000  # as in pymc-extras
POOL = 4  # the paths of a chain make at least this many times its draws, to resample from
ELBO_DRAWS = 10


def pathfinder(run: Run, num_paths: int | None = None, maxiter: int = 1000, jitter: float = 2.0) -> Sample:
    """Each "chain" is an independent run of all the paths, so R-hat compares runs."""
    from pymc_extras.inference.pathfinder.importance_sampling import importance_sampling
    from pymc_extras.inference.pathfinder.lbfgs import LBFGSConfig

    paths = num_paths or max(LEAST_PATHS, math.ceil(POOL * run.draws / DRAWS_PER_PATH))
    each, size = max(DRAWS_PER_PATH, math.ceil(POOL * run.draws / paths)), len(run.density.centre)
    history = LBFGSConfig().set_default_maxcor(size).maxcor
    logp, gradient, place = run.counted("value"), run.counted("gradient"), _placing(size, history)
    run.ready()

    def draw(*state_and_z: Array) -> tuple[Array, Array, Array, None]:
        """Draws of the Gaussian at a point of a path, with their log q and log p."""
        try:
            x, log_q = place(*state_and_z)
        except (np.linalg.LinAlgError, ValueError):  # its covariance is not positive definite
            x, log_q = state_and_z[-1] * np.nan, np.zeros(len(state_and_z[-1]))
        return x, log_q, np.array([logp(row)[0] if np.isfinite(row).all() else -np.inf for row in x]), None

    vectors, ks, lost, unfinished = [], [], 0, 0
    for chain, rng in enumerate(np.random.default_rng(run.seed).spawn(run.chains)):
        pool = []
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            for path in range(paths):
                report = functools.partial(run.progress, (chain + path / paths) / run.chains)
                start = run.density.start(rng, gradient, jitter)
                best, finished = _path(gradient, draw, start, history, maxiter, rng, report)
                lost, unfinished = lost + (not best), unfinished + (not finished)
                if best:
                    pool.append(draw(*best, rng.normal(size=(each, size)))[:3])
            if not pool:
                raise ValueError("pathfinder found no Gaussian of finite density along any path; use nuts")
            x, log_q, log_p = map(np.array, zip(*pool, strict=True))
            # Random ranks are resampled and sorted, so that copies stand side by side, where an ESS sees them.
            ranks = rng.permutation(log_q.size)
            chosen = importance_sampling(
                ranks.reshape(-1, each, 1), log_p, log_q, run.draws, "psir", rng.integers(2**31)
            )
        vectors.append(x.reshape(-1, size)[np.argsort(ranks)[np.sort(chosen.samples.ravel())]])
        ks.append(chosen.pareto_k)
    notes = [_trust(float(np.max(ks)), paths * each)]
    total = paths * run.chains
    if lost:
        notes.append(Note(f"Of {total:,} paths, {lost:,} found no Gaussian of finite density, and were left out."))
    if unfinished:
        text = f"The optimisation has not converged: {unfinished:,} of {total:,} paths were cut off."
        notes.append(Note(f"{text} Raise `maxiter`.", "inconclusive"))
    return run.finished(np.array(vectors), notes=notes, converged=not unfinished)


@functools.lru_cache(maxsize=16)
def _placing(size: int, history: int) -> Callable[..., Sequence[Array]]:
    """(a point of a path, standard normal z) → (draws of its Gaussian, their log q). NumPy runs it."""
    import pytensor
    import pytensor.tensor as pt
    from pymc_extras.inference.pathfinder.bfgs_sample import _bfgs_sample_pt

    inputs = [*pt.dvectors(3), *pt.dmatrices(3)]
    return pytensor.function(inputs, _bfgs_sample_pt(*inputs, history, size)[:2], mode="FAST_COMPILE")


def _path(
    gradient: Function,
    draw: Callable[..., object],
    start: Array,
    history: int,
    maxiter: int,
    rng: np.random.Generator,
    report: Callable[[], None],
) -> tuple[list[Array], bool]:
    """The path's point with the best bound, or [] if it has none, and whether the path reached its end."""
    from pymc_extras.inference.pathfinder.lbfgs import LBFGS, LBFGSStatus, LBFGSStreamingCallback

    def energy(x: Array) -> tuple[float, Array]:
        report()
        value, slope = gradient(x)
        return -float(value), -slope

    optimiser = LBFGS(energy, history, maxiter)
    scorer = LBFGSStreamingCallback(energy, start, draw, ELBO_DRAWS, rng, history, optimiser.epsilon)
    _, status = optimiser.minimize_streaming(scorer, start)
    best = [scorer.best_state[name] for name in ("x", "g", "alpha", "s_win", "z_win")] if scorer.best_state else []
    return best, status != LBFGSStatus.MAX_ITER_REACHED


def _trust(k: float, pool: int) -> Note:
    if k > good_k(pool):
        text = f"Pareto k̂ is {k:.2f}, so resampling cannot correct Pathfinder's Gaussians. Do not rely on it."
        return Note(text, "inconclusive")
    return Note("Pathfinder's draws were resampled by their importance weights. That cannot find a distant mode.")
