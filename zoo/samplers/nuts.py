"""NUTS through nutpie, on a log density that is compiled once for each graph and then serves any data.

nutpie's own PyMC compiler rebuilds an uncached wrapper for every model, which costs seconds. Here the data are
arguments of one Numba function, which PyTensor caches on disk, and the Deterministics follow afterwards in a batch.
"""

import contextlib
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from zoo.models import Array, Draws, Progress, Sample

from .density import Density, Stopwatch

STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "lp": "logp",
    "tree_depth": "depth",
    "reached_max_treedepth": "maxdepth_reached",
    "step_size": "step_size",
    "n_steps": "n_steps",
    "acceptance_rate": "mean_tree_accept",
}
LARGE = 20_000  # with this many numbers of data, a gradient takes long enough for chains to run side by side


def nuts(model: Any, *, seed: int, chains: int, draws: int, progress: Progress) -> Sample:
    """A run that diverges is repeated once with smaller steps, and one that crawls with a low-rank metric."""
    watch, density = Stopwatch("nutpie", "pyarrow"), Density(model, seed)
    large = density.size > LARGE
    gradient = density.function("unlocked_gradient" if large else "gradient")
    watch.ready(density, progress)

    def logp(x: Array) -> tuple[float, Array]:
        value, slope = gradient(x)
        return float(value), slope

    # Short gradients run on one thread, which is faster than passing the GIL around. The draws are the same.
    options: dict[str, Any] = {"seed": seed, "chains": chains, "draws": draws, "cores": None if large else 1}
    with ThreadpoolController().limit(limits=1) if large else contextlib.nullcontext():
        x, stats = _run(logp, density.centre, progress, **options)
        # Low-rank adaptation is not the first choice: from a far start it strands about one chain in fifty.
        if stats["reached_max_treedepth"].mean() > 0.1:
            x, stats = _run(logp, density.centre, progress, adaptation="low_rank", target_accept=0.9, **options)
        elif stats["diverging"].any():
            x, stats = _run(logp, density.centre, progress, target_accept=0.98, **options)
    progress(1.0)
    return Sample(density.variables(x.reshape(chains, draws, -1)), "nuts", stats, seconds=watch.seconds)


def _run(logp: Any, centre: Array, progress: Progress, *, draws: int, **options: Any) -> tuple[Array, Draws]:
    """The unconstrained draws, chain after chain, and the sampler's statistics."""
    import nutpie
    import pyarrow
    from nutpie.compiled_pyfunc import from_pyfunc

    def start(seed: int) -> Array:
        return centre + np.random.default_rng(seed).uniform(-1, 1, len(centre))

    done = 0.0

    def watch(chains: list[Any]) -> None:
        nonlocal done
        done = sum(chain.finished_draws / chain.total_draws for chain in chains) / len(chains)

    compiled = from_pyfunc(len(centre), lambda: logp, lambda *_: lambda x: {}, [], [], [], make_initial_point_fn=start)
    running = nutpie.sample(
        compiled,
        draws=draws,
        store_unconstrained=True,
        save_warmup=False,
        progress_bar=False,
        progress_callback=watch,
        blocking=False,
        return_raw_trace=True,
        **options,
    )
    try:
        while True:
            with contextlib.suppress(TimeoutError):
                trace = running.wait(timeout=0.2)
                break
            progress(done)
    except RuntimeError as error:
        raise ValueError(f"NUTS could not sample this model: {str(error).splitlines()[0]}") from error
    except BaseException:
        running.cancel()
        raise
    tables = [pyarrow.record_batch(chain).slice(chain.num_rows - draws) for chain in trace.get_arrow_trace()[1]]
    x = np.concatenate([table["unconstrained_draw"].flatten().to_numpy() for table in tables])
    stats = {ours: np.stack([table[theirs].to_numpy(False) for table in tables]) for ours, theirs in STATS.items()}
    return x.reshape(-1, len(centre)), stats
