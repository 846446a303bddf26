"""NUTS through nutpie, on a log density that is compiled once for each graph and then serves any data.

nutpie's own PyMC compiler rebuilds an uncached wrapper for every model, which costs seconds. Here the data are
arguments of one Numba function, which PyTensor caches on disk, and the Deterministics follow afterwards in a batch.
"""

import contextlib
from typing import Any

import numpy as np

from zoo.models import Array, Draws, Note, Progress, Sample

from .run import Run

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


def nuts(
    run: Run,
    target_accept: float | None = None,
    tune: int | None = None,
    max_treedepth: int | None = None,
    adaptation: str | None = None,
) -> Sample:
    """A run that diverges may be repeated with smaller steps, and one that crawls with a low-rank metric."""
    settings = {"target_accept": target_accept, "tune": tune, "maxdepth": max_treedepth, "adaptation": adaptation}
    given = {name: value for name, value in settings.items() if value is not None}
    density, gradient = run.density, run.counted("gradient")
    run.ready()

    def logp(x: Array) -> tuple[float, Array]:
        value, slope = gradient(x)
        return float(value), slope

    def attempt(centre: Array, **changes: float | str) -> tuple[Array, Draws]:
        options: dict[str, Any] = {"seed": run.seed, "chains": run.chains} | changes | given
        return _run(logp, centre, run.progress, draws=run.draws, cores=1, **options)

    x, stats = attempt(density.centre)
    if not run.retry:
        return run.finished(x, stats)
    notes = []
    crawled, diverged = stats["reached_max_treedepth"].mean(), stats["diverging"].sum()
    # Low-rank adaptation is not the first choice: from a far start it strands about one chain in fifty.
    if crawled > 0.1 and adaptation is None:
        x, stats = attempt(density.centre, adaptation="low_rank", target_accept=0.9)
        why = f"{crawled:.0%} of a first run's draws reached the greatest tree depth"
        notes.append(
            Note(f'{why}, so it was run again with adaptation="low_rank" and target_accept={target_accept or 0.9}.')
        )
    elif diverged and target_accept is None:
        x, stats = attempt(density.centre, target_accept=0.98)
        notes.append(
            Note(f"A first run diverged at {diverged:,} of its draws, so it was run again with target_accept=0.98.")
        )
    if (lost := _stranded(x, stats["lp"])).any():
        x[lost], theirs = attempt(
            np.concatenate(x[~lost]), seed=run.seed ^ 1, chains=int(lost.sum()), target_accept=0.9
        )
        for name, values in theirs.items():
            stats[name][lost] = values
        how = f"from the others' draws, with target_accept={target_accept or 0.9}"
        notes.append(Note(f"Chains that settled on a mode of negligible mass were run again {how}: {lost.sum()}."))
    return run.finished(x, stats, notes)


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
