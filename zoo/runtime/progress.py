"""Progress on standard error, for work that lasts."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

PATIENCE = 2.0  # seconds before anything is shown

announce: ContextVar[bool] = ContextVar("announce", default=False)
"""Whether to write plain lines when nobody is watching a terminal. The command line sets it."""
_busy: ContextVar[bool] = ContextVar("busy", default=False)


class _Bar(tqdm):
    monitor_interval = 0  # no thread of its own
    _lock = threading.RLock()  # tqdm's own lock is shared between processes, and starts one to track it


class _Lines(_Bar):
    """For a pipe or a log, where a line cannot be written over."""

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if msg is None:
            print(self, file=sys.stderr, flush=True)


@contextmanager
def task(description: str) -> Iterator[Callable[[float], None]]:
    """Yields a function to call, from any thread, with the fraction done. Only the outermost task shows."""
    live = sys.stderr.isatty() or "ipykernel" in sys.modules
    if _busy.get() or not (live or announce.get()):
        yield lambda fraction: None
        return
    options = {"desc": description, "total": 1, "delay": PATIENCE, "leave": False, "miniters": 0, "smoothing": 0}
    if live:
        bar = _Bar(**options, bar_format="{desc} {bar:20} {percentage:3.0f}%, {remaining} left", mininterval=0.2)
    else:
        bar = _Lines(**options, bar_format="{desc}: {percentage:.0f}%, {remaining} left", mininterval=0)

    def show(fraction: float) -> None:
        if bar.update(fraction - bar.n) and not live:
            bar.mininterval = 10

    token = _busy.set(True)
    try:
        with bar:
            yield show
    finally:
        _busy.reset(token)
