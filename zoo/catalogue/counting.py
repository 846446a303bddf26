"""The kernel trick: how many features a polynomial kernel stands for, and what it saves to leave them unbuilt."""

import math
import timeit
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations_with_replacement, islice

import numpy as np
import pandas as pd

from zoo.models import Array, Polynomial, PolynomialKernel

from .entries import Approximation, Entry, Identity, Misprint, N

TOPIC = "The kernel trick"
DEGREES = (2, 3, 4)
FEW_INPUTS, MANY_INPUTS = 10, 100
TIMED_ROWS, MOST_BUILT = 40, 20_000  # and features, past which a time is scaled up


def features(d: int, q: int) -> int:
    """How many monomials of d inputs have degree q or less."""
    return math.comb(d + q, q)


def products(rows: int, length: int) -> int:
    """The multiplications in a symmetric Gram matrix of vectors of this length."""
    return rows * (rows + 1) // 2 * length


def counts() -> Iterator[Entry]:
    x, z, cubic = np.array([[0.5, -1.0]]), np.array([[2.0, 0.3]]), Polynomial(3, constant=True)
    ways = [6 / math.prod(map(math.factorial, [3 - len(f), *Counter(f).values()])) for f in cubic.monomials(2)]
    yield Identity(
        "The polynomial kernel",
        r"(1 + x^\top z)^q = \sum_{|k| \le q} \binom{q}{k} x^k z^k",
        (1 + x[0] @ z[0]) ** 3,
        "weighted monomials",
        (cubic(x) * cubic(z))[0] @ ways,
    )
    built = [Polynomial(q, constant=True)(np.ones((N, FEW_INPUTS))) for q in DEGREES]
    yield Identity(
        "The number of monomials",
        r"M = \binom{d + q}{q} \quad (d = 10,\ q = 2, 3, 4)",
        [features(FEW_INPUTS, q) for q in DEGREES],
        "listing them",
        [Phi.shape[1] for Phi in built],
    )
    # The ratio is the product of 1/(1 + k/d) for k up to q, which is within q(q + 1)/2d of 1.
    yield Approximation(
        "The number of monomials of many inputs",
        r"\frac{d^q / q!}{M} \approx 1 \quad (d = 100,\ q = 2, 3, 4)",
        [MANY_INPUTS**q / math.factorial(q) / features(MANY_INPUTS, q) for q in DEGREES],
        "its limit as d grows",
        np.ones(len(DEGREES)),
        within=max(DEGREES) * (max(DEGREES) + 1) / (2 * MANY_INPUTS),
    )
    yield Identity(
        "The multiplications in a Gram matrix built from features",
        r"\frac{N (N + 1)}{2} \binom{d + q}{q} \quad (N = 6,\ d = 10,\ q = 2, 3, 4)",
        [products(N, features(FEW_INPUTS, q)) for q in DEGREES],
        "counting them",
        [sum((a * b).size for a, b in combinations_with_replacement(Phi, 2)) for Phi in built],
        [
            Misprint(
                r"\frac{N (N + 1)}{2} \binom{d}{q}",
                "That counts only the products of q distinct inputs.",
                lambda: [products(N, math.comb(FEW_INPUTS, q)) for q in DEGREES],
            )
        ],
    )


def costs() -> pd.DataFrame:
    """The work and the time for one Gram matrix, from features and from the kernel, with a row for each degree."""
    X, table = np.random.default_rng(0).normal(size=(TIMED_ROWS, MANY_INPUTS)) / 10, {}
    padded = np.vstack([X.T, np.ones(TIMED_ROWS)])  # a factor of 1 gives the monomials of lower degree
    for q in DEGREES:
        count, kernel = features(MANY_INPUTS, q), PolynomialKernel(degree=q, amplitude=1.0)
        factors = np.array(list(islice(combinations_with_replacement(range(len(padded)), q), MOST_BUILT)))
        table[q] = {
            "features": count,
            "products, features": products(TIMED_ROWS, count),
            "products, kernel": products(TIMED_ROWS, MANY_INPUTS),
            "ms, features": _milliseconds(partial(_gram, padded, factors)) * count / len(factors),
            "ms, kernel": _milliseconds(partial(kernel, X, X)),
            "scaled up": count > MOST_BUILT,
        }
    return pd.DataFrame.from_dict(table, orient="index").rename_axis("degree")


def _gram(inputs: Array, factors: Array) -> Array:
    built = inputs[factors].prod(axis=1)
    return built.T @ built


def _milliseconds(work: Callable[[], Array]) -> float:
    return 1e3 * min(timeit.repeat(work, number=1, repeat=5))
