"""Nadaraya–Watson against statsmodels' KernelReg, and how it and the Bayesian lasso grow with the number of rows."""

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from statsmodels.nonparametric.kernel_regression import KernelReg

import zoo
from zoo.models import Array, Lasso

from .harness import fresh, peak_bytes, show, timed


def waves(rows: int, inputs: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(rows)
    X = rng.random((rows, inputs))
    return X, np.sin(2 * np.pi * X).sum(axis=1) + 0.2 * rng.normal(size=rows)


def ours(X: Array, y: Array) -> Array:
    return zoo.estimate("nadaraya-watson", zoo.Data(X, y)).predict(X)


def theirs(X: Array, y: Array) -> Array:
    return KernelReg(y, X, "c" * X.shape[1], reg_type="lc", bw="cv_ls", rng=0).fit(X)[0]


def large(rows: int, inputs: int) -> tuple[float, int]:
    X, y = waves(rows, inputs)
    return timed(lambda: zoo.fit("nadaraya-watson", zoo.Data(X, y), seed=0).predict(X[:1000]))[0], peak_bytes()


def sweep_seconds(rows: int) -> float:
    states: Any = Lasso().condition(*waves(rows, 10)).sweeps(np.random.default_rng(0), 4)
    return timed(lambda: [next(states) for _ in range(300)], 5)[0] / 1200


def table(few: int, many: int) -> Iterator[Sequence[object]]:
    ours(*waves(50, 1))  # imports
    for inputs in (1, 2):
        X, y = waves(few, inputs)
        (mine, found), (peer, expected) = timed(partial(ours, X, y), 5), timed(partial(theirs, X, y))
        name = f"`nadaraya-watson` estimate, N={few:,}, D={inputs} (means within {np.abs(found - expected).max():.0e})"
        yield name, f"{mine:.3f} s", f"KernelReg {peer:.1f} s", f"{peer / mine:.0f}×", "≥ 20×"
    for inputs in (1, 2):
        seconds, peak = fresh(large, many, inputs)
        name = f"`nadaraya-watson` fit and 1,000 predictions, N={many:,}, D={inputs}"
        yield name, f"{seconds:.1f} s, {peak / 1e6:.0f} MB", "", "", "no N×N matrix"
    small, big = sweep_seconds(few), sweep_seconds(10 * many)
    name = f"`lasso` Gibbs sweep, M=10, N={10 * many:,} against N={few:,}"
    yield name, f"{1e6 * big:.0f} µs", f"itself, {1e6 * small:.0f} µs", f"{small / big:.2f}×", "about 1×"


if __name__ == "__main__":
    show(
        ["Work", "Ours", "Peer", "Ratio", "Target"], table(*((100, 1000) if "--small" in sys.argv else (1000, 100_000)))
    )
