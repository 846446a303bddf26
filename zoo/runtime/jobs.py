"""Run a study's independent jobs: on this machine by default, or on a Dask cluster or any other `Executor`."""

import sys
import threading
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, as_completed
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle

from zoo.models import Progress, cores, require

from . import workers
from .results import seeded
from .resuming import Folder, installed
from .workers import Lost as Lost

if TYPE_CHECKING:
    from distributed import Client

CONNECTION_SECONDS = 10

type Scheduler = str | Executor | Client


def run(
    function: Callable[..., Any],
    arguments: Iterable[tuple[Any, ...]],
    *,
    scheduler: Scheduler | None = None,
    resume: str | Path | None = None,
    progress: Progress = lambda fraction: None,
    limit: float | None = None,
    seconds: Sequence[float] | None = None,
) -> list[Any]:
    """`[function(*each) for each in arguments]`, wherever they run. An exception in a job stops them all.

    A job must depend on its arguments alone, its seed among them. `scheduler` is a Dask address or client, or an
    `Executor`. `resume` is a folder that keeps finished jobs. With a `limit` in seconds every job runs in a worker
    process, and one that overruns or crashes gives a `Lost` in place of its result. Given the `seconds` that each is
    expected to take, the longest start first, and count for most in the progress.
    """
    jobs = {index: workers.Job(function, each) for index, each in enumerate(arguments)}
    folder = None if resume is None else Folder(resume)
    keys = {index: folder.key(function, job.arguments) for index, job in jobs.items()} if folder else {}
    results = {index: folder.read(key) for index, key in keys.items() if key in folder} if folder else {}
    lock, tally = threading.Lock(), _Tally(seconds or [1.0] * len(jobs), results)

    def deliver(index: int, result: Any) -> None:
        with lock:
            if folder and not isinstance(result, Lost):
                folder.write(keys[index], result)
            results[index] = result
            progress(tally.finish(index))

    unfinished = {index: jobs[index] for index in tally.waiting}
    with _sent_whole(value for job in jobs.values() for value in job.arguments if callable(value)):
        if scheduler is None:
            workers.run_here(unfinished, deliver, limit)
        elif unfinished:
            with _executor(scheduler) as executor:
                _run_on(executor, unfinished, deliver, limit)
    return [results[index] for index in jobs]


class _Tally:
    """How much of the work is done. The jobs start in the order of `waiting`: the longest first."""

    def __init__(self, lengths: Sequence[float], finished: Container[int]) -> None:
        self.lengths, self.done = lengths, [length * (k in finished) for k, length in enumerate(lengths)]
        self.waiting = sorted((k for k in range(len(lengths)) if k not in finished), key=lambda k: -lengths[k])

    def finish(self, index: int) -> float:
        """The share that is now done. The jobs that started before this one have been running beside it."""
        if index in self.waiting:
            self.done[index], beside = self.lengths[index], self.waiting[: self.waiting.index(index)]
            self.waiting.remove(index)
            for k in beside:
                self.done[k] = min(self.done[k] + self.lengths[index] / max(cores() - 1, 1), 0.9 * self.lengths[k])
        return sum(self.done) / sum(self.lengths)


def study_seed(seed: int | None, resume: str | Path | None) -> int:
    """The seed of a study. If none is given, a resumed study takes up the one that it drew at first."""
    if seed is not None or resume is None:
        return seeded(seed)
    folder = Folder(resume)
    if "seed" not in folder:
        folder.write("seed", seeded(None))
    return folder.read("seed")


@contextmanager
def _sent_whole(functions: Iterable[object]) -> Iterator[None]:
    """The user's own functions go to workers as code and not by name, since a worker may not find their file."""
    names = {getattr(getattr(function, "func", function), "__module__", "") for function in functions}
    names -= cloudpickle.list_registry_pickle_by_value()
    modules = [sys.modules[name] for name in names if name in sys.modules and not installed(name)]
    with ExitStack() as stack:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _run_on(executor: Executor, jobs: dict[int, workers.Job], deliver: workers.Deliver, limit: float | None) -> None:
    futures = {}
    try:
        for index, job in jobs.items():  # as bytes, or Dask would read tuples among the arguments as its own tasks
            futures[executor.submit(workers.run_sent, cloudpickle.dumps(job), limit)] = index
        for future in as_completed(futures):
            deliver(futures[future], cloudpickle.loads(future.result()))
    except CancelledError:
        raise ValueError("the scheduler went away, or cancelled the study") from None
    finally:
        for future in futures:
            future.cancel()


@contextmanager
def _executor(scheduler: Scheduler) -> Iterator[Executor]:
    if isinstance(scheduler, Executor):
        yield scheduler
    elif hasattr(scheduler, "get_executor"):
        yield scheduler.get_executor(pure=False)
    else:
        require(isinstance(scheduler, str) and scheduler, "scheduler", scheduler, "a Dask address or client")
        try:
            from distributed import Client

            client = Client(scheduler, timeout=CONNECTION_SECONDS, set_as_default=False)
        except ImportError:
            raise ValueError("a scheduler needs Dask: install bayes-zoo[dask]") from None
        except (OSError, ValueError) as error:
            raise ValueError(f"cannot reach a Dask scheduler at {scheduler!r}: {error}") from None
        with client:
            yield client.get_executor(pure=False)
