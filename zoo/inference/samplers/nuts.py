"""NUTS through nutpie, on a log density that is compiled once for each graph and then serves any data.

nutpie's own PyMC compiler rebuilds an uncached wrapper for every model, which costs seconds. Here the data are
arguments of one Numba function, which PyTensor caches on disk, and the Deterministics follow afterwards in a batch.
"""

import contextlib
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from zoo.models import Array, Draws, Note, Progress, Sample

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
        notes = []
        if (lost := _stranded(x, stats["lp"])).any():
            again: dict[str, Any] = options | {"seed": seed ^ 1, "chains": int(lost.sum()), "target_accept": 0.9}
            x[lost], theirs = _run(logp, np.concatenate(x[~lost]), progress, **again)
            for name, values in theirs.items():
                stats[name][lost] = values
            notes.append(Note(f"Chains that settled on a mode of negligible mass were run again: {lost.sum()}."))
    progress(1.0)
    return Sample(density.variables(x), "nuts", stats, notes=tuple(notes), seconds=watch.seconds)


def _stranded(x: Array, lp: Array) -> Array:
    """The chains on a separate mode that holds under a five-hundredth of the best one's mass.

    A mode's mass is taken as its typical density times its volume, which a chain can measure only in few dimensions.
    """
    _, draws, size = x.shape
    if size > 20 or draws < 20 * size + 50:
        return np.zeros(len(x), dtype=bool)
    centred, height = x - x.mean(axis=1, keepdims=True), lp.mean(axis=1)
    mass = height + np.linalg.slogdet(centred.mT @ centred)[1] / 2
    # A chain that is merely stuck has a small volume but no lower density, and is left for the diagnosis to find.
    return (mass < mass.max() - np.log(500)) & (height < height[mass.argmax()] - 3 * lp[mass.argmax()].std())


def _run(logp: Any, centre: Array, progress: Progress, *, draws: int, **options: Any) -> tuple[Array, Draws]:
    """The unconstrained draws, by chain, and their statistics. Chains start around `centre`, or at one of its rows."""
    import nutpie
    import pyarrow
    from nutpie.compiled_pyfunc import from_pyfunc

    size = centre.shape[-1]

    def start(seed: int) -> Array:
        rng = np.random.default_rng(seed)
        return rng.choice(centre) if centre.ndim > 1 else centre + rng.uniform(-1, 1, size)

    done = 0.0

    def watch(chains: list[Any]) -> None:
        nonlocal done
        done = sum(chain.finished_draws / chain.total_draws for chain in chains) / len(chains)

    compiled = from_pyfunc(size, lambda: logp, lambda *_: lambda x: {}, [], [], [], make_initial_point_fn=start)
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
    return x.reshape(-1, draws, size), stats
