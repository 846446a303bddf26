"""The formulas that a kernel applies to each pair, which are most of a GP's work.

Each is written once. It runs in NumPy on a few pairs, and on many as one compiled loop in vector instructions.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from ...core.arrays import Array

type Formula = Callable[..., Array]

FEW = 10_000  # pairs, which are not worth importing Numba for
DEEPEST = 200.0  # exp(−x) stops at 1e-87, since subnormal numbers would slow a factorisation tenfold


def decay(x: Array, rate: float) -> Array:
    return _exp_minus(rate * x)


def matern(r2: Array, order: float, a: float, b: float, c: float) -> Array:
    """(a + bs + cs²) exp(−s), with s² = order·r²."""
    s = _root(order * r2)
    return (a + s * (b + c * s)) * _exp_minus(s)


def matern_falloff(r2: Array, order: float, a: float, b: float, c: float) -> Array:
    """−2 ∂log(matern)/∂r²"""
    s = _root(order * r2 + 1e-100)
    return order * (a - b + s * (b - 2 * c + c * s)) / (s * (a + s * (b + c * s)))


def matern_line_share(r2: Array, order: float, a: float, b: float, c: float) -> Array:
    """∂log(matern)/∂a + ∂log(matern)/∂b"""
    s = _root(order * r2)
    return (1 + s) / (a + s * (b + c * s))


def at_each(formula: Formula, x: Array, *numbers: float) -> Array:
    """One of the formulas above at each element of x, which it may overwrite."""
    if len(x) < FEW:
        return formula(x, *numbers)
    if (done := _compiled(formula)(x, tuple(map(float, numbers)))) < len(x):
        x[done:] = formula(x[done:], *numbers)
    return x


def _root(x: Array) -> Array:
    return np.sqrt(np.minimum(x, DEEPEST**2))


def _exp_minus(x: Array) -> Array:
    return np.exp(-np.minimum(x, DEEPEST))


@cache
def _define_for_vectors() -> None:
    from numba.extending import overload

    from ...core.simd import exp, least, sqrt

    overload(_root)(lambda x: lambda x: sqrt(least(x, DEEPEST**2)))
    overload(_exp_minus)(lambda x: lambda x: exp(-1.0 * least(x, DEEPEST)))


@cache
def _compiled(formula: Formula) -> Callable[[Array, tuple[float, ...]], int]:
    """A loop that overwrites as many whole vectors as x has, and says how many elements that is."""
    from numba.extending import register_jitable

    from ...core import simd  # as a module, since a loop that closes over its functions cannot be cached
    from ...core.compiling import jit

    def loop(x: Array, numbers: tuple[float, ...]) -> int:
        whole = len(x) - len(x) % simd.DOUBLES
        for at in range(0, whole, simd.DOUBLES):
            simd.store(x, at, formula(simd.load(x, at), *numbers))
        return whole

    loop.__qualname__ = f"{formula.__name__}_loop"  # Numba's cache goes by the name
    _define_for_vectors()
    register_jitable(formula)
    return jit(nogil=True)(loop)
