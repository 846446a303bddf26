"""NUTS through nutpie, on a log density that is compiled once for each graph and then serves any data.

nutpie's own PyMC compiler rebuilds an uncached wrapper for every model, which costs seconds. Here the data are
arguments of one Numba function, which PyTensor caches on disk, and the Deterministics follow afterwards in a batch.
"""

import contextlib
import time
import warnings
from collections import deque
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from zoo.models import Array, Draws, Progress, Sample, chunks, in_chains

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


@dataclass(frozen=True, eq=False)
class _Graph:
    """A model's log density and recorded variables, as functions of its unconstrained values and its data."""

    values: list[Any]
    shapes: list[tuple[int, ...]]
    data: list[Any]
    logp: Any
    recorded: list[Any]

    def matches(self, other: "_Graph") -> bool:
        from pytensor.graph.basic import equal_computations

        ours, theirs = ([*graph.values, *graph.data] for graph in (self, other))
        if self.shapes != other.shapes or [x.type for x in ours] != [x.type for x in theirs]:
            return False
        outputs = [[graph.logp, *graph.recorded] for graph in (self, other)]
        return len(self.recorded) == len(other.recorded) and equal_computations(*outputs, ours, theirs)

    def _flattened(self, outputs: list[Any]) -> tuple[Any, list[Any], list[Any]]:
        """One flat vector for the values, plain inputs for the data, and `outputs` in terms of them."""
        import pytensor.tensor as pt
        from pytensor.graph import clone_replace

        ends = np.cumsum([0, *(int(np.prod(shape)) for shape in self.shapes)]).tolist()
        x, data = pt.vector(shape=(ends[-1],)), [shared.type() for shared in self.data]
        parts = [x[a:b].reshape(shape) for a, b, shape in zip(ends[:-1], ends[1:], self.shapes, strict=True)]
        swap = dict(zip([*self.values, *self.data], [*parts, *data], strict=True))
        return x, data, clone_replace(outputs, swap)

    @cached_property
    def gradient(self) -> Any:
        """(x, *data) → (logp, its gradient)"""
        import pytensor.tensor as pt
        from pymc.pytensorf import compile, rewrite_pregrad
        from pytensor.graph import clone_replace

        logp = rewrite_pregrad(clone_replace(self.logp))  # rewriting works in place
        slopes = pt.grad(logp, self.values, disconnected_inputs="ignore")
        x, data, outputs = self._flattened([logp, pt.concatenate([slope.ravel() for slope in slopes])])
        return compile([x, *data], outputs, mode="NUMBA", on_unused_input="ignore").vm.jit_fn

    @cached_property
    def unlocked_gradient(self) -> Any:
        """The same, releasing the GIL."""
        import numba

        gradient = self.gradient
        return numba.njit(nogil=True)(lambda *arguments: gradient(*arguments))

    @cached_property
    def expand(self) -> Any:
        """(a stack of x, *data) → the recorded variables"""
        import pytensor
        import pytensor.tensor as pt
        from pytensor.graph import vectorize_graph

        x, data, outputs = self._flattened(self.recorded)
        stack = pt.matrix(shape=(None, *x.type.shape))
        outputs = [
            batch if batch.ndim > one.ndim else pt.repeat(batch[None], stack.shape[0], axis=0)
            for one, batch in zip(outputs, vectorize_graph(outputs, {x: stack}), strict=True)
        ]
        return pytensor.function([stack, *data], outputs, mode="FAST_COMPILE", on_unused_input="ignore")


_compiled: deque[_Graph] = deque(maxlen=32)


def _prepare(model: Any, seed: int) -> tuple[_Graph, list[Array], Array]:
    """The compiled graph, this model's data for it, and the point that chains start around."""
    from pytensor.compile import SharedVariable
    from pytensor.graph.traversal import graph_inputs

    if model.discrete_value_vars or not model.free_RVs:
        raise ValueError("NUTS needs a model whose unknowns are all continuous, and at least one of them")
    start = model.initial_point(seed)
    starts = [start[value.name] for value in model.value_vars]
    logp, recorded = model.logp(), model.replace_rvs_by_values([*model.free_RVs, *model.deterministics])
    data = [x for x in graph_inputs([logp, *recorded]) if isinstance(x, SharedVariable)]
    graph = _Graph(model.value_vars, [x.shape for x in starts], data, logp, recorded)
    known = next((known for known in list(_compiled) if known.matches(graph)), None)
    if known is None:
        _compiled.appendleft(graph)
    arrays = [np.array(shared.get_value(borrow=True), order="C") for shared in data]
    return known or graph, arrays, np.concatenate([x.ravel() for x in starts])


def nuts(model: Any, *, seed: int, chains: int, draws: int, progress: Progress) -> Sample:
    """A run that diverges is repeated once with smaller steps, and one that crawls with a low-rank metric."""
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):  # Numba's advice on performance is not for users
        graph, data, centre = _prepare(model, seed)
        large = sum(array.size for array in data) > LARGE
        gradient = graph.unlocked_gradient if large else graph.gradient
        gradient(centre, *data)
    ready = time.perf_counter()
    progress(0.0)

    def logp(x: Array) -> tuple[float, Array]:
        value, slope = gradient(x, *data)
        return float(value), slope

    # Short gradients run on one thread, which is faster than passing the GIL around. The draws are the same.
    options = {"seed": seed, "chains": chains, "draws": draws, "cores": None if large else 1}
    with ThreadpoolController().limit(limits=1) if large else contextlib.nullcontext():
        x, stats = _run(logp, centre, progress, **options)
        # Low-rank adaptation is not the first choice: from a far start it strands about one chain in fifty.
        if stats["reached_max_treedepth"].mean() > 0.1:
            x, stats = _run(logp, centre, progress, adaptation="low_rank", target_accept=0.9, **options)
        elif stats["diverging"].any():
            x, stats = _run(logp, centre, progress, target_accept=0.98, **options)
    parts = [graph.expand(x[rows], *data) for rows in chunks(len(x), sum(array.size for array in data), 20_000_000)]
    names = [variable.name for variable in (*model.free_RVs, *model.deterministics)]
    found = {name: np.concatenate(values) for name, *values in zip(names, *parts, strict=True)}
    seconds = {"compile": ready - began, "sample": time.perf_counter() - ready}
    return Sample(in_chains(found, chains), "nuts", stats, seconds=seconds)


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

    compiled = from_pyfunc(
        len(centre), lambda: logp, lambda *_: lambda x: {}, [], [], [], make_initial_point_fn=start
    )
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
