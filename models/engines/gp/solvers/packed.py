"""Symmetric matrices as one triangle in LAPACK's rectangular full packed order: half the memory, at full speed.

SciPy's wrappers hold the interpreter lock, so the dear routines are called directly, and threads can overlap them.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cython_blas, cython_lapack, lapack

from ....core.arrays import Array


def pack(matrix: Array) -> Array:
    return lapack.dtrttf(matrix, uplo="L")[0]


def indices(n: int) -> tuple[Array, Array]:
    """The row and the column of each packed element."""
    rows = np.broadcast_to(np.arange(n, dtype=float)[:, None], (n, n))
    return pack(rows).astype(np.int32), pack(rows.T).astype(np.int32)


def cholesky(n: int, packed: Array) -> Array:
    """The lower factor L, in place."""
    info = np.zeros(1, np.intc)
    _call("dpftrf", b"N", b"L", n, packed, info)
    if info[0]:
        raise np.linalg.LinAlgError("the covariance is not positive definite")
    return packed


def solve(factor: Array, B: Array, transposed: bool = False) -> Array:
    """L⁻¹B, or L⁻ᵀB."""
    return lapack.dtfsm(1.0, factor, B, uplo="L", trans="T" if transposed else "N")


def inverse(n: int, factor: Array) -> Array:
    """(LL')⁻¹, in place."""
    _call("dpftri", b"N", b"L", n, factor, np.zeros(1, np.intc))
    return factor


def whitener(n: int, factor: Array) -> Array:
    """L⁻¹, unpacked. For many right-hand sides, multiplying by it is twice as fast as solving."""
    L = lapack.dtfttr(n, factor, uplo="L")[0]
    _call("dtrtri", b"L", b"N", n, L, n, np.zeros(1, np.intc))
    return L


def whiten(whitener: Array, rows: Array, transposed: bool = False) -> Array:
    """L⁻¹, or L⁻ᵀ, times each row of a C-ordered matrix, in place."""
    n = len(whitener)
    _call("dtrmm", b"L", b"L", b"T" if transposed else b"N", b"N", n, len(rows), np.ones(1), whitener, n, rows, n)
    return rows


def _call(name: str, *arguments: bytes | int | Array) -> None:
    def pointer(value: bytes | int | Array) -> Any:
        if isinstance(value, np.ndarray):
            return ctypes.c_void_p(value.ctypes.data)
        return value if isinstance(value, bytes) else ctypes.byref(ctypes.c_int(value))

    _routine(name)(*map(pointer, arguments))


@cache
def _routine(name: str) -> Any:
    capsule = (vars(cython_lapack)["__pyx_capi__"] | vars(cython_blas)["__pyx_capi__"])[name]
    signature = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return ctypes.CFUNCTYPE(None)(address(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature))
