"""Work on many θ at once."""

from collections.abc import Callable, Sequence

from ...core.arrays import chunks
from ...core.sample import Progress
from ...core.threads import cores, in_threads, one_blas_thread
from .solvers.solver import Solver

SCRATCH = 1e9  # bytes, over all threads
WORTH_A_THREAD = 1e-4  # seconds of one item's work; with less, threads would only queue for the interpreter


def worth_threads(solver: Solver, effort: float = 1) -> int:
    """How many threads pay, and fit in memory, for work that costs `effort` factorisations an item."""
    return max(1, int(min(cores(), SCRATCH / solver.memory, solver.seconds * effort / WORTH_A_THREAD)))


def each[Item, T](
    function: Callable[[Item], T],
    items: Sequence[Item],
    solver: Solver,
    effort: float = 1,
    progress: Progress | None = None,
) -> list[T]:
    """`function` of each item, in order. `effort` is its cost, counted in the solver's factorisations."""
    seconds, results = solver.seconds * effort, []
    workers = max(1, min(worth_threads(solver, effort), len(items)))
    batches = [items[at] for at in chunks(len(items), 1, int(min(0.02 / seconds, len(items) / workers)))]
    with one_blas_thread():
        for batch in in_threads(lambda batch: [function(item) for item in batch], batches, workers):
            results += batch
            if progress:
                progress(len(results) / len(items))
    return results


def stage(progress: Progress, start: float, end: float) -> Progress:
    """For a part of the work that takes from `start` to `end` of its time."""
    return lambda part: progress(start + part * (end - start))
