"""Numba functions that keep their machine code on disk."""

from collections.abc import Callable

import numba


def jit[F: Callable[..., object]](**options: object) -> Callable[[F], F]:
    """`numba.njit(cache=True)`, but where no folder can be written it compiles in each process, and does not raise."""

    def compiled(function: F) -> F:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:
            return numba.njit(**options)(function)

    return compiled
