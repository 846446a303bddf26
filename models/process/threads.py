"""Work on many θ at once."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from ..arrays import chunks
from ..method import Progress
from ..solvers.solver import Solver

SCRATCH = 1e9  # bytes, over all threads
WORTH_A_THREAD = 1e-4  # seconds of one item's work; with less, threads would only queue for the interpreter


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> Any:
    """BLAS threads would fight ours, and would make rounding, and so the draws, depend on the number of cores."""
    return _libraries().limit(limits=1, user_api="blas")


def each[T](
    function: Callable[[Any], T],
    items: Sequence[Any],
    solver: Solver,
    effort: float = 1,
    progress: Progress | None = None,
) -> list[T]:
    """`function` of each item, in order. `effort` is its cost, counted in the solver's factorisations."""
    seconds, results = solver.seconds * effort, []
    workers = max(1, int(min(os.cpu_count() or 1, len(items), SCRATCH / solver.memory, seconds / WORTH_A_THREAD)))
    batches = [items[at] for at in chunks(len(items), 1, int(min(0.02 / seconds, len(items) / workers)))]
    with one_blas_thread(), ThreadPoolExecutor(workers) as pool:
        for batch in (pool.map if workers > 1 else map)(lambda batch: [function(item) for item in batch], batches):
            results += batch
            if progress:
                progress(len(results) / len(items))
    return results
