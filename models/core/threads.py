"""The processor's cores, shared between our threads and BLAS's."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def cores() -> int:
    """Those that this process may use, which in a container are fewer than the machine's."""
    import loky

    return int(loky.cpu_count())


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 (it brings a BLAS of its own)

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """BLAS threads would fight ours, and would make rounding, and so the draws, depend on the number of cores."""
    return _libraries().limit(limits=1, user_api="blas")


def in_threads[Item, T](
    function: Callable[[Item], T], items: Sequence[Item], most: float = float("inf")
) -> Iterator[T]:
    """`map`, on at most `most` cores, for work that releases the interpreter's lock."""
    if min(most, len(items)) < 2 or cores() == 1:
        yield from map(function, items)
        return
    with one_blas_thread(), ThreadPoolExecutor(int(min(most, cores()))) as pool:
        yield from pool.map(function, items)
