"""Full Bayes against NUTS on its PyMC model, ridge against scikit-learn, and growth with rows and terms.

ESS per second runs from arrays to draws, each in a fresh process, with imports left out and disk caches warm.
`--warm` skips the runs that warm them. That comparison needs FULL=1.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import zoo
from benchmarks.harness import (
    FULL,
    fresh,
    in_full,
    least_ess,
    load_libraries,
    peak_bytes,
    show,
    timed,
    timed_chains,
    well_posed,
)
from zoo.models import Array, FullBayes, LogNormal, chunks

PEERS = ("nutpie", "nutpie, low-rank", "PyMC NUTS", "NumPyro")


def problem(N: int, M: int, seed: int = 0) -> tuple[Array, Array]:
    """Neighbouring columns have correlation 0.9."""
    rng, X = np.random.default_rng(seed), np.empty((N, M))
    root = np.linalg.cholesky(0.9 ** abs(np.subtract.outer(np.arange(M), np.arange(M))))
    for rows in chunks(N, M, 100_000):
        X[rows] = rng.normal(size=X[rows].shape) @ root.T
    return X, 1 + X @ np.random.default_rng(0).normal(size=M) + rng.normal(size=N)


def plain(X: Array, y: Array) -> Any:
    """The zoo's default model as one would write it by hand, on standardised columns with no rotation."""
    import pymc as pm

    spec = FullBayes().resolve(X, y)
    assert isinstance(spec.alpha, LogNormal)
    assert isinstance(spec.beta, LogNormal)
    with pm.Model() as model:
        alpha = pm.LogNormal("alpha", spec.alpha.mu, spec.alpha.sd)
        beta = pm.LogNormal("beta", spec.beta.mu, spec.beta.sd)
        w, b = pm.Normal("w", 0, tau=alpha, shape=X.shape[1]), pm.Normal("intercept", y.mean(), 10 * y.std())
        pm.Normal("y", b + (X - X.mean(axis=0)) / X.std(axis=0) @ w, tau=beta, observed=y)
    return model


def peer(name: str, rotated: bool, N: int, M: int, draws: int = 1000) -> float:
    """ESS per second on the plain model, or on the zoo's own in coordinates that sample well."""
    load_libraries()
    import nutpie
    import pymc as pm

    if name == "NumPyro":
        import numpyro

        numpyro.set_host_device_count(4)
        import pymc.sampling.jax
    X, y = problem(N, M)

    def run() -> Any:
        model = well_posed("full-bayes", X, y) if rotated else plain(X, y)
        if name.startswith("nutpie"):
            options = {"adaptation": "low_rank" if "low" in name else "diag", "tune": None if draws == 1000 else draws}
            compiled = nutpie.compile_pymc_model(model)
            return nutpie.sample(compiled, chains=4, draws=draws, seed=1, progress_bar=False, **options)
        options = {"nuts_sampler": "pymc" if name == "PyMC NUTS" else "numpyro", "compute_convergence_checks": False}
        return pm.sample(draws, tune=draws, chains=4, cores=2, model=model, random_seed=1, quiet=True, **options)

    seconds, trace = timed_chains(run)
    return least_ess({name: trace.posterior[name] for name in ("alpha", "beta", "w", "intercept")}) / seconds


def ours(sampler: str, N: int, M: int) -> list[float]:
    """ESS per second of a process's first fit, and the median of five later ones on other data."""
    load_libraries()
    rates = []
    for seed in range(6):
        X, y = problem(N, M, seed)
        seconds, fit = timed(lambda: zoo.fit("full-bayes", zoo.Data(X, y), sampler=sampler, seed=1))  # noqa: B023
        rates.append(least_ess(fit.monitored) / seconds)
    return [rates[0], float(np.median(rates[1:]))]


def best_peer(N: int, M: int) -> tuple[float, str]:
    """Unrotated and correlated, the model suits only the low-rank metric, so the others get the rotated form."""
    rates = {}
    for name, rotated in [*((name, True) for name in PEERS), (PEERS[1], False)]:
        if name == "NumPyro" and N > 500:
            continue  # left out for its memory: see docs/benchmarks.md
        if "--warm" not in sys.argv:
            fresh(peer, name, rotated, N, M, 10)  # warms the disk cache
        rates[name if rotated else f"{name}, unrotated"] = fresh(peer, name, rotated, N, M)
        print(N, M, rates, file=sys.stderr, flush=True)
    name = max(rates, key=rates.__getitem__)
    return rates[name], name


def sampling() -> Iterator[list[str]]:
    for N, M, target in ((500, 10, 30), (20_000, 30, 50)):
        theirs, name = best_peer(N, M)
        rows = [("default", fresh(ours, "auto", N, M)[0], target)]
        if N > 500:
            fresh(ours, "nuts", N, M)
            rows += zip(("NUTS, first fit", "NUTS, later fits"), fresh(ours, "nuts", N, M), (5, 20), strict=True)
        for job, rate, least in rows:
            yield [
                f"{job}, N={N:,}, M={M}",
                f"{rate:,.0f}",
                f"{theirs:,.0f} ({name})",
                f"{rate / theirs:.1f}×",
                f"{least}×",
            ]


def growth(N: int) -> list[str]:
    X, y = problem(N, 50)
    seconds, _ = timed(lambda: zoo.fit("full-bayes", zoo.Data(X, y), seed=1).seconds, 3)  # no fit outlives its turn
    return [
        f"N={N:,}, M=50, in memory",
        f"{seconds:.2f}",
        f"{peak_bytes() / 1e6:,.0f}",
        f"{(X.nbytes + y.nbytes) / 1e6:,.0f}",
    ]


def streamed(file: Path, copies: int) -> list[str]:
    seconds, fit = timed(lambda: zoo.fit("full-bayes", zoo.frames([file] * copies, "y"), seed=1))
    N = fit.posterior.total_rows
    return [f"N={N:,}, M=20, from Parquet", f"{seconds:.1f}", f"{peak_bytes() / 1e6:,.0f}", f"{N * 21 * 8 / 1e6:,.0f}"]


def write_parquet(file: Path) -> None:
    import pandas as pd

    X, y = problem(1_000_000, 20)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet(file)


def ridge() -> Iterator[list[str]]:
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    for N, M in ((500, 10), (20_000, 30), (200_000, 50)):
        X, y = problem(N, M)
        search = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-4, 6, 50)))
        theirs, _ = timed(lambda: search.fit(X, y), 5)  # noqa: B023
        seconds, _ = timed(lambda: zoo.estimate("ridge", zoo.Data(X, y)), 5)  # noqa: B023
        yield [f"N={N:,}, M={M}", f"{1e3 * seconds:.1f}", f"{1e3 * theirs:.1f}", f"{theirs / seconds:.1f}×", "2×"]


def wide(folder: Path) -> Iterator[list[str]]:
    """The whole command, from a CSV file to a report."""
    import pandas as pd

    rng, file = np.random.default_rng(0), folder / "wide.csv"
    X = rng.normal(size=(300, 5000)).round(5)
    pd.DataFrame(X).add_prefix("x").assign(y=X[:, :10].sum(axis=1) + rng.normal(size=300)).to_csv(file, index=False)
    for name in ("ols", "ridge", "bayes-linear", "full-bayes"):
        options = ["--target", "y", "--model", name, "--out", str(folder / "wide.html")]
        command = [sys.executable, "-m", "zoo", "fit", str(file), *options]
        seconds, done = timed(partial(subprocess.run, command, capture_output=True, text=True))
        assert "Report:" in done.stderr, done.stderr  # the exit code is the verdict, which for ols is inconclusive
        yield [f"`{name}`", f"{seconds:.1f}", "10"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        fresh(write_parquet, file := Path(folder, "million.parquet"))
        sizes = [fresh(growth, 100_000), fresh(growth, 1_000_000)]
        sizes += [fresh(streamed, file, copies) for copies in in_full(50)]
        show(["300 × 5,000, fit and report", "Seconds", "Target"], wide(Path(folder)))
    show(["`full-bayes`", "Seconds", "Peak MB, whole process", "Data, MB"], sizes)
    if FULL:
        show(["`full-bayes`", "ESS/s", "Fastest peer's ESS/s", "Ratio", "Target"], sampling())
    show(["`ridge`, tuned", "ms", "RidgeCV, 50 penalties, ms", "Ratio", "Target"], ridge())


if __name__ == "__main__":
    main()
