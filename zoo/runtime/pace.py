"""How long work will take on this machine, given how long it takes on the one where the engines were timed."""

import timeit
from functools import cache

import numpy as np

from zoo.models import cores, one_blas_thread

YARDSTICK = 2.6e-3  # seconds, on that machine, which has two cores
WORTH_MEASURING = 20.0  # seconds of work


def here(seconds: float, parts: int = 4) -> float:
    """For work that has so many `parts` to run side by side. It is only ever shown, so no result depends on it."""
    return seconds * (_slowness() * 2 / min(cores(), max(parts, 2)) if seconds > WORTH_MEASURING else 1)


@cache
def _slowness() -> float:
    def yardstick() -> None:
        """What fits spend their time on: products, exponentials and the interpreter."""
        np.exp(np.matmul(square, square, out=product), out=product)
        sum(x * x for x in range(10_000))

    square, product = np.full((2, 200, 200), 0.01)
    with one_blas_thread():
        return min(timeit.repeat(yardstick, number=1, repeat=30)) / YARDSTICK
