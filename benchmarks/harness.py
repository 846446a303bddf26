"""What the benchmarks share: clocks, fresh processes, the smallest ESS, and Markdown tables."""

import multiprocessing
import os
import resource
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from zoo.models import one_blas_thread

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
ONE_BLAS_THREAD = dict.fromkeys(["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
"""The same limit as `timed_chains` sets, for the environment of a peer that is a whole script."""
FULL = bool(os.environ.get("FULL"))
"""Whether to add the largest cases and the slowest peers, which take several times as long as all the rest."""


def in_full[T](*cases: T) -> tuple[T, ...]:
    """These cases in a full run, and otherwise none."""
    return cases if FULL else ()


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The median wall time, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), result


def timed_chains(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """`timed`, for a peer that runs a chain on each core. Each gets one BLAS thread, as ours do.

    Left alone, BLAS's threads fight the chains, and a peer can run ten times slower than it should.
    """
    with one_blas_thread():
        return timed(work, repeats)


def fresh(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)` in a new process, which has compiled nothing and allocated nothing."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def load_libraries() -> None:
    """So that no side's imports fall inside a timing."""
    import arviz  # noqa: F401
    import jax.numpy  # noqa: F401 (nutpie leaves it to load at first touch, which would fall inside the timing)
    import nutpie  # noqa: F401
    import pymc  # noqa: F401
    import pytensor.link.numba.dispatch  # noqa: F401

    import zoo.inference.fitting  # noqa: F401


def peak_bytes() -> int:
    """The most memory that this process has held (on Linux)."""
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def least_ess(draws: Mapping[str, Any]) -> float:
    """The smallest bulk ESS over every element of arrays that are chain × draw × …"""
    from arviz_stats.base import array_stats

    return min(float(np.min(array_stats.ess(np.asarray(x), chain_axis=0, draw_axis=1))) for x in draws.values())


def well_posed(name: str, X: Any, y: Any) -> Any:
    """A method's PyMC model in its engine's coordinates and with its data frozen in, as a peer samples it best."""
    from pymc.model.transform.optimization import freeze_dims_and_data

    from zoo.inference.coordinates import Whitened
    from zoo.inference.routes import suggested
    from zoo.models import as_method

    posterior = as_method(name).condition(X, y)
    model = posterior.textbook()
    return freeze_dims_and_data(Whitened(model, suggested(posterior, model)).model)


def show(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Each row is printed as soon as it is ready."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
