"""`compare` against PyMC and ArviZ on the same models, and what running jobs costs and gains."""

from collections.abc import Iterator
from typing import Any

import loky
import numpy as np

import zoo
from benchmarks.harness import ONE_BLAS_THREAD, fresh, in_full, show, timed, timed_chains, well_posed
from zoo.models import FullBayes, Polynomial, cores
from zoo.runtime import jobs

DEGREES = range(3, 6)


def stock(models: dict[str, Any], data: Any) -> Any:
    """What a PyMC user does: sample each model, add its log-likelihood, and call `az.compare`."""
    import arviz as az
    import pymc as pm

    traces = {}
    for name, model in models.items():
        options = {"chains": 4, "cores": min(cores(), 4), "quiet": True, "compute_convergence_checks": False}
        traces[name] = pm.sample(model=well_posed(repr(model), data.X, data.y), random_seed=1, **options)
        pm.compute_log_likelihood(traces[name], model=model.build(data.X, data.y), progressbar=False)
    return az.compare(traces, round_to="none")


def scored(model: str, size: int) -> float:
    x = np.random.default_rng(0).random(size)
    return float(zoo.fit(model, zoo.Data(x, np.sin(9 * x) + np.cos(1e4 * x)), seed=1).loo().elpd)


def in_our_pool(arguments: list[tuple[str, int]]) -> float:
    from benchmarks.comparing import scored  # by a name that workers can import, which a spawned script's is not

    return timed(lambda: jobs.run(scored, arguments))[0]


def in_loky(arguments: list[tuple[str, int]]) -> float:
    def run() -> None:
        with loky.ProcessPoolExecutor(env=ONE_BLAS_THREAD) as pool:
            list(pool.map(scored, *zip(*arguments, strict=True)))

    return timed(run)[0]


def row(job: str, ours: float, peer: str, theirs: float, target: str) -> list[str]:
    return [job, f"{ours:.3g} s", f"{theirs:.3g} s ({peer})", f"{theirs / ours:,.1f}×", target]


def rows() -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    x = rng.random(500)
    data = zoo.Data(x, np.sin(2 * np.pi * x) + 0.3 * rng.normal(size=len(x)))
    models = {f"degree {degree}": FullBayes(basis=Polynomial(degree)) for degree in DEGREES}
    stock(models, data)  # imports, and PyTensor's cache on disk
    ours, result = timed(lambda: zoo.compare(models, data, seed=1), repeats=3)
    theirs, table = timed_chains(lambda: stock(models, data))
    gap = (result.table.elpd - table.elpd).abs().max()
    job = f"Compare {len(models)} degrees of full Bayes, 500 rows (elpd agrees to {gap:.2f})"
    yield row(job, ours, "`pm.sample`, `az.compare`", theirs, "20×")

    scored("ols", 50)  # a notebook has already imported all that a job needs; a command has not
    for count, model, size in ((10, "full-bayes", 100), (10, "lasso", 100), *in_full((40, "gp", 100))):
        arguments = [(model, size)] * count
        theirs = in_loky(arguments)
        for where, ours in (("a notebook", in_our_pool(arguments)), ("a new process", fresh(in_our_pool, arguments))):
            yield row(f"{count} jobs of `{model}` with LOO, from {where}", ours, "plain loky", theirs, "none")


if __name__ == "__main__":
    show(["Job", "Ours", "Peer", "Ratio", "Target"], rows())
