"""Progress on standard error, for work that lasts.

A clock writes it, in a thread of its own, so work that has nothing to report for a while is still not silent.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

# In seconds.
PATIENCE = 2.0  # before a task is shown
FIRST_WORD = 4.0  # before a command says what it is, if no task has
BETWEEN_LINES = 10.0  # in a pipe or a log, where a line cannot be written over
LONG, EVIDENCE = 600.0, 3.0  # a wait that earns a warning, and for how long its pace must have been watched
TICK = 0.2

TRUSTED = 0.25  # once this much is done, the pace alone gives the time left

BAR = 20


@dataclass
class Task:
    """Work under way. Times are those of `time.monotonic`."""

    description: str
    start: float
    expected: float = 0.0  # seconds in all, if that can be told from the size of the work
    done: float = 0.0
    first: tuple[float, float] | None = None  # when it first reported, and what

    def advance(self, done: float, now: float) -> None:
        self.done = min(done, 1.0)
        if self.first is None and done > 0:
            self.first = now, self.done

    def left(self, now: float) -> float | None:
        """Seconds: at first as was expected, and more and more by the pace."""
        paced, expected = self._left_at_pace(now), self.expected - (now - self.start)
        if expected <= 0 or self.done >= TRUSTED:
            return paced
        return expected if paced is None else expected + (paced - expected) * self.done / TRUSTED

    def _left_at_pace(self, now: float) -> float | None:
        """That since the first report: what came before it, such as compiling, is not repeated."""
        if self.first is None or self.done >= 1:
            return None
        since, before = self.first if self.done > self.first[1] else (self.start, 0.0)
        return (now - since) * (1 - self.done) / (self.done - before) if self.done > before else None

    def is_long(self, now: float) -> bool:
        watched = self.first is not None and self.done > self.first[1] and now - self.first[0] > EVIDENCE
        return (watched or self.expected > LONG) and (self.left(now) or 0) > LONG

    def line(self, now: float, bar: bool) -> str:
        if (left := self.left(now)) is None:
            return f"{self.description}: {duration(now - self.start)} so far"
        drawn = f"{'█' * round(BAR * self.done):·<{BAR}} " if bar else ""
        return f"{self.description}: {drawn}{self.done:.0%}, about {duration(left)} left"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@dataclass
class Display:
    """Decides what to write at each tick. Between tasks it speaks for the `command`, if there is one."""

    live: bool  # a terminal or a notebook, where a task's line is written over
    command: Task | None = None
    quicker: str = ""
    task: Task | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)
    spoke: float | None = None
    shown: Task | None = None
    warned: bool = False
    width: int = 0  # of the line that stands unfinished

    def tick(self, now: float) -> None:
        with self.lock:
            task, quiet = self.task, now - (self.spoke or 0) >= BETWEEN_LINES
            if task and not self.warned and task.is_long(now):
                warning = f"{task.description} will take about {duration(task.left(now) or 0)}. {self.quicker}"
                self.warned = True
                self._write(warning.strip(), now)
            elif task and now - task.start >= PATIENCE:
                if self.live or quiet or task is not self.shown:
                    self.shown = task
                    self._write(task.line(now, bar=self.live), now, finished=not self.live)
            elif self.command and now - self.command.start >= FIRST_WORD and (quiet or self.spoke is None):
                self._write(self.command.line(now, bar=False), now)  # a whole line, since results may follow at once

    def begin(self, task: Task) -> bool:
        """False if another is under way: only the outermost shows."""
        with self.lock:
            self.task = self.task or task
            return self.task is task

    def end(self) -> None:
        with self.lock:
            self.task = None
            if self.width:
                print(f"\r{'':{self.width}}\r", end="", file=sys.stderr, flush=True)
                self.width = 0

    def _write(self, text: str, now: float, finished: bool = True) -> None:
        over = "\r" if self.width else ""
        print(f"{over}{text:{self.width}}", end="\n" if finished else "", file=sys.stderr, flush=True)
        self.spoke, self.width = now, 0 if finished else len(text)


_display: ContextVar[Display | None] = ContextVar("display", default=None)
_silent: ContextVar[bool] = ContextVar("silent", default=False)


def _is_live() -> bool:
    return (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules


@contextmanager
def _running(display: Display) -> Iterator[None]:
    def clock() -> None:
        while not stop.wait(TICK):
            try:
                display.tick(time.monotonic())
            except (OSError, ValueError):  # nobody is reading any more
                return

    stop, token = threading.Event(), _display.set(display)
    (thread := threading.Thread(target=clock, daemon=True)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        _display.reset(token)


@contextmanager
def command(name: str, quicker: str = "") -> Iterator[None]:
    """A whole command, whose progress is written to a pipe too. `quicker` goes with the warning of a long wait."""
    with _running(Display(_is_live(), Task(f"Running {name}", time.monotonic()), quicker)):
        yield


@contextmanager
def silenced() -> Iterator[None]:
    """For work that is shown elsewhere, such as one job of a study."""
    token = _silent.set(True)
    try:
        yield
    finally:
        _silent.reset(token)


@contextmanager
def task(description: str, expected: float = 0.0) -> Iterator[Callable[[float], None]]:
    """Yields a function to call, from any thread, with the fraction done. `expected` is its length in seconds."""
    display, own = _display.get(), Task(description, time.monotonic(), expected)
    if display is None and _is_live() and not _silent.get():
        with _running(Display(live=True)), task(description, expected) as progress:
            yield progress
    elif display is None or _silent.get() or not display.begin(own):
        yield lambda done: None
    else:
        try:
            yield lambda done: own.advance(done, time.monotonic())
        finally:
            display.end()
