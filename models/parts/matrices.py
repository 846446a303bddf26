"""Changes of units as matrices. They are nearly diagonal, so with thousands of terms they are held sparse."""

from typing import TYPE_CHECKING

import numpy as np

from ..core.arrays import Array, chunks

if TYPE_CHECKING:
    from scipy.sparse import csr_array

type Matrix = Array | csr_array
"""Either kind has `@`, `.T`, `abs` and slices."""

MOST_DENSE = 400  # rows, up to which a dense product is quicker than importing and building a sparse one


def compact(A: Array) -> Matrix:
    if len(A) <= MOST_DENSE:
        return A
    from scipy import sparse

    return sparse.csr_array(A)


def dense(A: Matrix) -> Array:
    return A if isinstance(A, np.ndarray) else A.toarray()


def applied(A: Matrix, stack: Array) -> Array:
    """Ax for one x, or for each of a stack. A sparse product transposes the stack, so that is done in the cache."""
    if isinstance(A, np.ndarray) or stack.ndim == 1:
        return stack @ A.T
    out = np.empty((*stack.shape[:-1], A.shape[0]))
    rows, into = stack.reshape(-1, A.shape[1]), out.reshape(-1, A.shape[0])
    for part in chunks(len(rows), A.shape[1], 50_000):
        into[part] = (A @ rows[part].T).T
    return out


def affine(shift: Array, stretch: Array) -> Matrix:
    """A, with [1, shift + stretch·x] = [1, x] A."""
    if len(shift) < MOST_DENSE:
        A = np.diag(np.append(1.0, stretch))
        A[0, 1:] = shift
        return A
    from scipy import sparse

    return sparse.block_array([[np.ones((1, 1)), shift[None]], [None, sparse.diags_array(stretch)]], format="csr")


def identity(size: int) -> Matrix:
    return affine(np.zeros(size), np.ones(size))[1:, 1:]
