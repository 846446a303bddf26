"""PyMC's own step methods. The loop is ours because `pm.sample` returns a short trace on Ctrl-C, as if it had ended."""

import functools
import warnings
from typing import Any

import numpy as np

from zoo.models import Progress, Sample

from .density import Density, Stopwatch

WARM_UP = 1000
TARGET_ACCEPT = 0.9
NUTS_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "lp": "model_logp",
    "tree_depth": "depth",
    "reached_max_treedepth": "reached_max_treedepth",
}


def pymc_nuts(model: Any, *, seed: int, chains: int, draws: int, progress: Progress) -> Sample:
    """NUTS in Python, with a diagonal mass matrix."""
    return _run(model, "pymc-nuts", seed, chains, WARM_UP, draws, progress)


def metropolis(model: Any, *, seed: int, chains: int, draws: int, progress: Progress) -> Sample:
    """A Gaussian random walk in one coordinate at a time."""
    return _run(model, "metropolis", seed, chains, max(WARM_UP, draws // 4), draws, progress)


def slice_sampler(model: Any, *, seed: int, chains: int, draws: int, progress: Progress) -> Sample:
    """Stepping out and shrinking, in one coordinate at a time."""
    return _run(model, "slice", seed, chains, max(WARM_UP, draws // 4), draws, progress)


def demetropolis(model: Any, *, seed: int, chains: int, draws: int, progress: Progress) -> Sample:
    """Differential evolution that proposes from the chain's own past, so it works with any number of chains."""
    return _run(model, "demetropolis", seed, chains, max(2 * WARM_UP, draws), draws, progress)


@functools.lru_cache(maxsize=1)
def _step_method(model: Any, name: str, graph: object, shapes: tuple[tuple[int, ...], ...]) -> tuple[Any, Any]:
    """The step method and its untuned state, kept for the next run unless the model's graph or shapes change."""
    import pymc as pm

    from .graphs import needing_gradient

    kind, options = {
        "pymc-nuts": (pm.NUTS, {"target_accept": TARGET_ACCEPT}),
        "metropolis": (pm.Metropolis, {}),
        "slice": (pm.Slice, {}),
        "demetropolis": (pm.DEMetropolisZ, {}),
    }[name]
    with needing_gradient():  # blocked: one compiled graph for all variables, where PyMC would make one for each
        step = kind(model=model, blocked=True, rng=0, **options)
    return step, step.sampling_state


def _run(model: Any, name: str, seed: int, chains: int, tune: int, draws: int, progress: Progress) -> Sample:
    from pymc.exceptions import SamplingError

    watch, target = Stopwatch(), Density(model, seed)
    logp = target.function("value")
    rngs = np.random.default_rng(seed).spawn(chains)
    starts = [target.start(rng, logp) for rng in rngs]
    step, untuned = _step_method(model, name, target.logp.graph, tuple(x.shape for x in target.logp.arguments))
    vectors = np.empty((chains, draws, len(starts[0])))
    kept: dict[str, list[Any]] = {stat: [] for stat in NUTS_STATS if name == "pymc-nuts"}
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            step.step(target.split(starts[0]))  # Numba compiles at the first call
            watch.ready(target, progress)
            for chain, (rng, start) in enumerate(zip(rngs, starts, strict=True)):
                step.sampling_state, point = untuned, target.split(start)
                step.setup_chain(rng, tune, draws)
                for draw in range(-tune, draws):
                    if draw == 0:
                        step.stop_tuning()
                    point, (stats,) = step.step(point)
                    progress((chain + (tune + draw + 1) / (tune + draws)) / chains)
                    if draw >= 0:
                        vectors[chain, draw] = target.join(point)
                        for stat, values in kept.items():
                            values.append(stats[NUTS_STATS[stat]])
    except SamplingError as error:
        raise ValueError(f"{name} failed: {str(error).splitlines()[0]}") from None
    stats = {stat: np.reshape(values, (chains, draws)) for stat, values in kept.items()}
    return Sample(target.variables(vectors), name, stats, seconds=watch.seconds)
