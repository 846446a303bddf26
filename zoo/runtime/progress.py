"""Progress on standard error, for work that lasts."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zoo.models import Progress

PATIENCE = 2.0  # seconds before anything is shown

announce: ContextVar[bool] = ContextVar("announce", default=False)
"""Whether to write plain lines when nobody is watching a terminal. The command line sets it."""

_busy: ContextVar[bool] = ContextVar("busy", default=False)


@contextmanager
def task(description: str) -> Iterator["Progress"]:
    """Yields a function to call, from any thread, with the fraction done. Only the outermost task shows."""
    live = sys.stderr.isatty() or "ipykernel" in sys.modules
    if _busy.get() or not (live or announce.get()):
        yield lambda fraction: None
        return
    due, shown = time.monotonic() + PATIENCE, False

    def show(fraction: float) -> None:
        nonlocal due, shown
        if time.monotonic() >= due:
            due, shown = time.monotonic() + (0.2 if live else 10), True
            bar = f"\r{description} {'━' * round(20 * fraction):─<20} {fraction:4.0%}"
            print(bar if live else f"{description}: {fraction:.0%}\n", end="", file=sys.stderr, flush=True)

    token = _busy.set(True)
    try:
        yield show
    finally:
        _busy.reset(token)
        if live and shown:
            print("\r" + " " * (len(description) + 26) + "\r", end="", file=sys.stderr, flush=True)
