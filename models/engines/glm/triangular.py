"""Cholesky's algebra for a great many tiny matrices at once: one for each draw and level.

A matrix is a list of rows whose elements are whole arrays, or PyTensor expressions, so each step is one operation on
all of them. LAPACK would spend its time on the calls.
"""

from collections.abc import Sequence

from ...core.arrays import Array
from ...core.lazy import Tensor

type Matrix[T] = Sequence[Sequence[T]]


def less_dot[T: (Array, Tensor)](start: T, a: Sequence[T], b: Sequence[T]) -> T:
    """start − a·b, over the shorter of the two."""
    for left, right in zip(a, b, strict=False):
        start = start - left * right
    return start


def cholesky[T: (Array, Tensor)](A: Matrix[T]) -> Matrix[T]:
    """C with CC' = A. Each row stops at the diagonal."""
    C: list[list[T]] = []
    for i, given in enumerate(A):
        row: list[T] = forward(C, given[:i])
        C.append([*row, less_dot(given[i], row, row) ** 0.5])
    return C


def forward[T: (Array, Tensor)](C: Matrix[T], b: Sequence[T]) -> list[T]:
    """C⁻¹b"""
    x: list[T] = []
    for i, element in enumerate(b):
        x.append(less_dot(element, C[i], x) / C[i][i])
    return x


def backward[T: (Array, Tensor)](C: Matrix[T], b: Sequence[T]) -> list[T]:
    """C'⁻¹b"""
    x: list[T] = []
    for i in reversed(range(len(b))):
        x.insert(0, less_dot(b[i], [row[i] for row in C[i + 1 :]], x) / C[i][i])
    return x


def transposed_times[T: (Array, Tensor)](C: Matrix[T], x: Sequence[T]) -> list[T]:
    """C'x"""
    return [sum((C[k][i] * x[k] for k in range(i + 1, len(x))), C[i][i] * x[i]) for i in range(len(x))]


def gram[T: (Array, Tensor)](K: Matrix[T]) -> Matrix[T]:
    """K'K, where K is lower triangular and has its zeros."""
    return [transposed_times(K, [row[j] for row in K]) for j in range(len(K))]


def inverse[T: (Array, Tensor)](C: Matrix[T]) -> Matrix[T]:
    """C⁻¹, with its zeros."""
    zero, size = 0 * C[0][0], len(C)
    columns = [forward(C, [zero + float(i == j) for i in range(size)]) for j in range(size)]
    return [[column[i] for column in columns] for i in range(size)]
