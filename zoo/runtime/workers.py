"""Jobs on this machine. They start in this process, and worker processes join in only if the work lasts."""

import contextlib
import math
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, wait
from contextvars import ContextVar
from dataclasses import dataclass
from multiprocessing import resource_tracker
from typing import Any

import cloudpickle
import loky
import scipy.linalg  # noqa: F401 (threadpoolctl limits only the libraries that are already loaded)
from threadpoolctl import threadpool_limits

from .progress import silenced

PATIENCE = 2.0  # seconds of work before a worker is worth its imports
MAX_PROCESSES = 16  # each holds PyMC and its compiled graphs: about 500 MB
TICK = 0.05  # seconds between looks at the clock and at Ctrl-C

type Deliver = Callable[[int, Any], None]

_nested: ContextVar[bool] = ContextVar("nested", default=False)
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Lost:
    """In place of the result of a job that was stopped at its limit, or that killed its process."""

    reason: str


@dataclass(frozen=True, eq=False)
class Job:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __call__(self) -> Any:
        return self.function(*self.arguments)


@contextlib.contextmanager
def _working() -> Iterator[None]:
    """One BLAS thread everywhere, since their number changes the rounding; and no progress bars but the study's."""
    token = _nested.set(True)
    try:
        with threadpool_limits(1, "blas"), silenced():
            yield
    finally:
        _nested.reset(token)


def run_sent(job: bytes, limit: float | None = None) -> bytes:
    """What a worker runs, ours or Dask's."""
    if limit is not None:
        with contextlib.closing(_Worker(threading.Event())) as worker:
            return cloudpickle.dumps(worker.run(job, limit))
    with _one_at_a_time, _working():  # PyTensor cannot compile in two threads at once
        return cloudpickle.dumps(cloudpickle.loads(job)())


def run_here(jobs: dict[int, Job], deliver: Deliver, limit: float | None) -> None:
    """Deliver every job's result. However this ends, no worker is left."""
    waiting, unfinished = deque(jobs), set(jobs)
    stop, failures = threading.Event(), list[BaseException]()

    def take() -> Iterator[int]:
        with contextlib.suppress(IndexError):
            while not stop.is_set():
                yield waiting.popleft()

    def finish(index: int, result: Any) -> None:
        deliver(index, result)
        unfinished.discard(index)

    def attend() -> None:
        """Keep one worker busy."""
        stop.wait(PATIENCE if limit is None else 0)
        try:
            with contextlib.closing(_Worker(stop)) as worker:
                for index in take():
                    try:
                        result = worker.run(cloudpickle.dumps(jobs[index]), limit or math.inf)
                    except Exception:
                        if limit is not None:
                            raise
                        result = Lost("failed")  # a true error will recur here, with its traceback
                    if limit is None and isinstance(result, Lost):
                        waiting.append(index)
                        return
                    if not stop.is_set():
                        finish(index, result)
        except BaseException as error:
            failures.append(error)
            stop.set()

    alone = _nested.get() or multiprocessing.current_process().daemon  # another pool already has the cores
    processes = min(1 if alone else loky.cpu_count(), MAX_PROCESSES, len(jobs))
    threads = [threading.Thread(target=attend) for _ in range(processes - (limit is None))]
    try:
        for thread in threads:
            thread.start()
        with _working():
            longest = 0.0  # after the first job, which pays for imports and compiling
            while unfinished and not stop.is_set():
                if limit is None and not waiting and longest < PATIENCE and len(jobs) > 2 * processes:
                    waiting.extend(list(unfinished)[:1])  # quick jobs are redone sooner than a cold worker ends them
                for index in take() if limit is None else ():
                    start, first = time.monotonic(), len(unfinished) == len(jobs)
                    finish(index, jobs[index]())
                    longest = max(longest, 0 if first else time.monotonic() - start)
                time.sleep(TICK if unfinished else 0)
    finally:
        stop.set()
        for thread in threads:
            if thread.ident:
                thread.join()
    if failures:
        raise failures[0]


class _Worker:
    """One process, started at first use, so that it can be killed without harm to other jobs."""

    def __init__(self, stop: threading.Event) -> None:
        self.stop = stop
        self.executor: loky.ProcessPoolExecutor | None = None

    def run(self, job: bytes, limit: float) -> Any:
        deadline = time.monotonic() + limit
        if self.executor is None:
            # The workers of Dask and of multiprocessing.Pool are daemons, which may have no children.
            multiprocessing.current_process().daemon = False
            keep = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}  # or loky takes compiled graphs for a leak, and restarts
            self.executor = loky.ProcessPoolExecutor(1, initializer=_die_with, initargs=(os.getpid(),), env=keep)
            if os.name == "posix":  # Ctrl-C is for the parent. The child inherits the mask of this thread.
                resource_tracker.ensure_running()  # starting it later would lift the mask
                signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        future = self.executor.submit(run_sent, job)
        while not (future.done() or self.stop.is_set() or time.monotonic() > deadline):
            wait([future], TICK)
        try:
            return cloudpickle.loads(future.result(0))
        except BrokenExecutor:
            lost = Lost("its process died, perhaps for want of memory")
        except ImportError as error:
            return Lost(f"its worker could not load it ({error})")
        except TimeoutError:
            if future.done():
                raise
            lost = Lost(f"stopped after {limit:g} s")
        self.close()
        return lost

    def close(self) -> None:
        if self.executor is not None:
            self.executor.shutdown(kill_workers=True)
            self.executor = None


def _die_with(parent: int) -> None:
    """A parent that is killed outright cannot stop its workers, so they watch for that."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(10 * TICK)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
