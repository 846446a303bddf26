"""`compare` against PyMC and ArviZ on the same models, and what running jobs costs and gains."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import loky
import numpy as np

import zoo
from benchmarks.harness import show, timed
from zoo.models import FullBayes, Polynomial
from zoo.runtime import jobs

DEGREES = range(3, 6)


def stock(models: dict[str, Any], data: Any) -> Any:
    """What a PyMC user does: sample each textbook model, add its log-likelihood, and call `az.compare`."""
    import arviz as az
    import pymc as pm

    traces = {}
    for name, model in models.items():
        with model.build(data.X, data.y):
            traces[name] = pm.sample(chains=4, random_seed=1, quiet=True)
            pm.compute_log_likelihood(traces[name], progressbar=False)
    return az.compare(traces, round_to="none")


def spin(seconds: float) -> None:
    start = time.process_time()
    while time.process_time() - start < seconds:
        pass


def pooled(seconds: float, count: int) -> None:
    with loky.ProcessPoolExecutor() as pool:
        list(pool.map(spin, [seconds] * count))


def row(job: str, ours: float, peer: str, theirs: float, target: str) -> list[str]:
    return [job, f"{ours:.3g} s", f"{theirs:.3g} s ({peer})", f"{theirs / ours:,.1f}×", target]


def rows() -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    x = rng.random(500)
    data = zoo.Data(x, np.sin(2 * np.pi * x) + 0.3 * rng.normal(size=len(x)))
    models = {f"degree {degree}": FullBayes(basis=Polynomial(degree)) for degree in DEGREES}
    stock(dict(list(models.items())[:2]), data)  # imports, and PyTensor's cache on disk
    ours, result = timed(lambda: zoo.compare(models, data, seed=1), repeats=3)
    theirs, table = timed(lambda: stock(models, data))
    gap = (result.table.elpd - table.elpd).abs().max()
    job = f"Compare {len(models)} degrees of full Bayes, 500 rows (elpd agrees to {gap:.2f})"
    yield row(job, ours, "`pm.sample`, `az.compare`", theirs, "20×")

    for count, seconds in ((1000, 1e-4), (24, 0.5)):
        ours, _ = timed(partial(jobs.run, spin, [(seconds,)] * count))
        theirs, _ = timed(partial(pooled, seconds, count))
        yield row(f"{count:,} jobs of {seconds:g} s", ours, "a new process pool", theirs, "none")


if __name__ == "__main__":
    show(["Job", "Ours", "Peer", "Ratio", "Target"], rows())
