"""NUTS through nutpie, on a log density that is compiled once for each graph and then serves any data.

nutpie's own PyMC compiler rebuilds an uncached wrapper for every model, which costs seconds. Here the data are
arguments of one Numba function, which PyTensor caches on disk and nutpie calls natively, a chain on each core. The
Deterministics follow afterwards in a batch.
"""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from zoo.models import Array, Draws, Note, Sample, cores, one_blas_thread

from .run import Run

if TYPE_CHECKING:
    from nutpie._lib import PyTrace

    from .callbacks import Callback

CAREFUL = 0.9  # the target_accept of a retry that is not for divergences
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
    from .callbacks import callback

    settings = {"target_accept": target_accept, "tune": tune, "maxdepth": max_treedepth, "adaptation": adaptation}
    given = {name: value for name, value in settings.items() if value is not None}
    gradient = callback(run.density)
    run.ready()

    def attempt(centre: Array = run.density.centre, **changes: float | str) -> tuple[Array, Draws]:
        with one_blas_thread():
            return _run(run, gradient, centre, {"seed": run.seed, "chains": run.chains} | changes | given)

    x, stats = attempt()
    crawled, diverged = stats["reached_max_treedepth"].mean(), stats["diverging"].sum()
    said, careful = [], f"target_accept={target_accept or CAREFUL}"
    # Low-rank adaptation is not the first choice: from a far start it strands about one chain in fifty.
    if run.retry and crawled > 0.1 and adaptation is None:
        x, stats = attempt(adaptation="low_rank", target_accept=CAREFUL)
        why = f"{crawled:.0%} of a first run's draws reached the greatest tree depth"
        said.append(f'{why}, so it was run again with adaptation="low_rank" and {careful}.')
    elif run.retry and diverged and target_accept is None:
        x, stats = attempt(target_accept=0.98)
        said.append(f"A first run diverged at {diverged:,} of its draws, so it was run again with target_accept=0.98.")
    if run.retry and (lost := _stranded(x, stats["lp"])).any():
        others, count = np.concatenate(x[~lost]), int(lost.sum())
        x[lost], theirs = attempt(others, seed=run.seed ^ 1, chains=count, target_accept=CAREFUL)
        for name, values in theirs.items():
            stats[name][lost] = values
        how = f"from the others' draws, with {careful}"
        said.append(f"Chains that settled on a mode of negligible mass were run again {how}: {count}.")
    if gradient.errors:
        said.append(f"The model raised an error at {gradient.errors:,} of the points tried, which were rejected.")
    run.gradients = gradient.calls
    return run.finished(x, stats, [Note(text) for text in said])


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


class _Model:
    """What `nutpie.sample` asks of a compiled model. Its one variable is the unconstrained vector."""

    def __init__(self, gradient: "Callback", size: int, start: Callable[[int], Array]) -> None:
        from nutpie import _lib

        from .callbacks import recorder

        self.n_dim = size
        logp = _lib.LogpFunc(gradient.code.address, gradient.table.ctypes.data, gradient)
        expand = _lib.ExpandFunc(size, size, recorder().address, 0, None)
        sizes: dict[str, int] = {}
        recorded = _lib.PyVariable.new_variables(["x"], ["float64"], [(size,)], sizes, {})
        self._model = _lib.PyMcModel(logp, expand, recorded, size, sizes, {}, start, None)

    def _make_sampler(self, settings: object, init_mean: Array, cores: int, *reporting: object) -> object:
        from nutpie import _lib

        return _lib.PySampler.from_pymc(settings, cores, self._model, *reporting)


def _run(run: Run, gradient: "Callback", centre: Array, options: dict[str, float | str]) -> tuple[Array, Draws]:
    """The unconstrained draws, by chain, and their statistics. Chains start around `centre`, or at one of its rows."""
    import nutpie
    import pyarrow

    size, draws = centre.shape[-1], run.draws

    def start(seed: int) -> Array:
        rng = np.random.default_rng(seed)
        return rng.choice(centre) if centre.ndim > 1 else centre + rng.uniform(-1, 1, size)

    done = 0.0

    def watch(chains: list[nutpie.ChainProgress]) -> None:
        nonlocal done
        done = sum(chain.finished_draws / chain.total_draws for chain in chains) / len(chains)

    running = nutpie.sample(
        _Model(gradient, size, start),
        cores=min(run.chains, cores()) if gradient.parallel else 1,  # the draws are the same on any number
        draws=draws,
        save_warmup=False,
        progress_bar=False,
        progress_callback=watch,
        blocking=False,
        return_raw_trace=True,
        **options,
    )

    def result() -> "PyTrace | None":
        try:
            return running.wait(timeout=0.1)
        except TimeoutError:
            return None
        except RuntimeError as error:
            cause = gradient.raised[0] if gradient.raised else error
            why = (str(cause) or repr(cause)).splitlines()[0]
            raise ValueError(f"NUTS could not sample this model: {why}") from cause

    try:
        while (trace := result()) is None:
            run.progress(done)
    except BaseException:
        with contextlib.suppress(RuntimeError):  # it has stopped already
            running.cancel()
        raise
    kept, tables = (
        [pyarrow.record_batch(chain).slice(chain.num_rows - draws) for chain in part]
        for part in trace.get_arrow_trace()
    )
    x = np.concatenate([chain["x"].flatten().to_numpy() for chain in kept])
    stats = {ours: np.stack([table[theirs].to_numpy(False) for table in tables]) for ours, theirs in STATS.items()}
    return x.reshape(-1, draws, size), stats
