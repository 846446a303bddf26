"""Runs of one sampler, on the clock and within a budget."""

import contextlib
import gc
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import NoReturn

import numpy as np

from zoo.models import Sample

from .subjects import Sampling

FIRST_DRAWS, MOST_DRAWS = 200, 200_000  # in each chain
MOST_CELLS = 50_000_000  # numbers in one run's draws
LEAST_GROWTH = 1.25  # a run that is not this much longer than the last would tell nothing new
COMPILING = 30  # seconds beyond the budget for a function's first call


class Overrun(BaseException):
    """The budget is spent. It is no `Exception`, lest a sampler catch it and carry on."""


class Timer:
    """Counts CPU seconds, summed over chains, from the end of compiling.

    A function of the user's may work in other processes or wait for a device, so it is charged the time on the clock
    where that is more.
    """

    def __init__(self, sampling: Sampling, budget: float, *, function: bool) -> None:
        self.sampling, self.left, self.function = sampling, budget, function
        self.form: str | None = None  # the one that the last run took
        self.compile_seconds = math.nan
        self._began: tuple[float, float] | None = None

    def first(self, seed: int) -> tuple[Sample, float]:
        """The first and shortest run, with its time."""
        if not (self.sampling.warms_up and math.isnan(self.compile_seconds)):
            return self.run(seed, FIRST_DRAWS)
        budget = self.left
        self.left += COMPILING
        _, cold = self.run(seed, FIRST_DRAWS)
        self.left = budget
        sample, seconds = self.run(seed, FIRST_DRAWS)
        self.compile_seconds += max(cold - seconds, 0.0)
        return sample, seconds

    def run(self, seed: int, draws: int) -> tuple[Sample, float]:
        """One run, with its time. Raises `Overrun` as soon as the budget is spent."""
        called, self._began = _cpu_seconds(), None
        try:
            with contextlib.redirect_stdout(sys.stderr), contextlib.ExitStack() as self._on_the_clock:
                sample, self.form = self.sampling.run(seed, draws, self._progress)
                seconds = self._elapsed()
        finally:
            if math.isnan(self.compile_seconds) and self._began:
                self.compile_seconds = self._began[0] - called
        self.left -= seconds
        return sample, seconds

    def _progress(self, fraction: float) -> None:
        """The first call starts the clock."""
        if self._began is None:
            gc.freeze()  # or a sweep of all that compiling left behind could land in the timing
            self._on_the_clock.callback(gc.unfreeze)
            if self.function:  # it reports no progress, and may hang
                self._on_the_clock.enter_context(_alarm(self.left))
            self._began = _cpu_seconds(), time.perf_counter()
        if self._elapsed() > self.left:
            raise Overrun

    def _elapsed(self) -> float:
        assert self._began, "a sampler reports its progress before it ends"
        cpu = _cpu_seconds() - self._began[0]
        return max(cpu, time.perf_counter() - self._began[1]) if self.function else cpu


def _cpu_seconds() -> float:
    """This process's, and those of its children that have ended."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


@contextlib.contextmanager
def _alarm(seconds: float) -> Iterator[None]:
    """Interrupt the block after this long. Where that cannot be done, the job's own limit ends its process."""

    def ring(*_: object) -> NoReturn:
        raise Overrun

    if os.name != "posix" or threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, max(seconds, 1e-3))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


def longer(sample: Sample, factor: float) -> int:
    """The next run's draws in each chain; 0 if it would be past the limits."""
    draws = next(iter(sample.draws.values())).shape[1]
    most = min(MOST_DRAWS, MOST_CELLS * draws // sum(x.size for x in sample.draws.values()))
    wanted = min(math.ceil(draws * np.clip(factor, 1.5, 5)), most)
    return wanted if wanted >= LEAST_GROWTH * draws else 0
