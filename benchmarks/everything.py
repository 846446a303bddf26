"""Every method × every job × Python and the command line × three sizes, with time, peak memory and a peer.

    python -m benchmarks.everything [--method ols ...] [--size small ...] [--job fit ...] [--interface python]

The tables are Old Faithful (272 rows), a tenth of the diamonds (5,394 rows, 23 columns once encoded) and all of them.
Python times leave imports out; command-line times are those of the whole process. A peer is listed only where it
gives the same answer.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

import zoo
from benchmarks.harness import fresh, peak_bytes, show, timed
from zoo.models import methods

REAL = Path(__file__).resolve().parents[2] / "shared/data/real"
SIZES = {
    "small": ("old_faithful.csv", "waiting", 1),
    "usual": ("diamonds.csv", "price", 10),
    "large": ("diamonds.csv", "price", 1),
}
JOBS = ("fit", "predict", "loo", "validate", "report", "save", "load")


def _peer(name: str, data: Any) -> tuple[str, dict[str, Callable[[], Any]]]:
    """The peer's name, and those of its jobs that give the zoo's answer, in order."""
    X, y, kept = data.X, data.y, {}
    if name == "ols":
        import statsmodels.api as sm

        return "statsmodels", {
            "fit": lambda: kept.update(fit=(fit := sm.OLS(y, sm.add_constant(X)).fit()), se=fit.bse),
            "predict": lambda: kept["fit"].get_prediction(sm.add_constant(X)).summary_frame(0.1),
        }
    if name == "bayes-linear":
        from scipy.stats import norm
        from sklearn.linear_model import BayesianRidge
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        pipeline = make_pipeline(StandardScaler(), BayesianRidge())

        def fit() -> Any:
            ridge = pipeline.fit(X, y)[-1]
            return np.random.default_rng(0).multivariate_normal(ridge.coef_, ridge.sigma_, 4000, method="eigh")

        return "scikit-learn", {
            "fit": fit,
            "predict": lambda: norm(*pipeline.predict(X, return_std=True)).interval(0.9),
        }
    if name in ("full-bayes", "robust") and len(y) < 10_000:
        import bambi

        table = pd.DataFrame((X - X.mean(axis=0)) / X.std(axis=0)).add_prefix("x").assign(y=y)
        family = "t" if name == "robust" else "gaussian"
        model = bambi.Model("y ~ " + " + ".join(table.columns[:-1]), table, family=family)
        options = {"chains": 4, "random_seed": 1, "inference_method": "nutpie", "progressbar": False}
        return "Bambi", {
            "fit": lambda: kept.update(trace=model.fit(**options)),
            "predict": lambda: model.predict(kept["trace"], kind="response", data=table, inplace=False),
        }
    return "", {}


def in_python(name: str, file: Path, target: str, jobs: tuple[str, ...]) -> list[str]:
    import h5netcdf  # noqa: F401
    import nutpie  # noqa: F401
    import pymc  # noqa: F401

    from zoo import loo, reporting, saving  # noqa: F401

    data, table, saved = zoo.read(file, target), pd.read_csv(file), file.with_suffix(".nc")
    try:
        seconds, fit = _best(lambda: zoo.fit(name, data, seed=1))
    except ValueError:
        return ["refused", *[""] * (len(jobs) + 1)]
    work = {
        "predict": lambda: fit.predict(table),
        "loo": lambda: loo.leave_one_out(fit),
        "validate": lambda: zoo.validate(name, data, seed=1),
        "report": lambda: fit.report(file.with_suffix(".html")),
        "save": lambda: fit.save(saved),
        "load": lambda: zoo.load(saved),
    }
    times = {job: seconds if job == "fit" else _best(work[job])[0] for job in jobs}
    peak = peak_bytes()
    with contextlib.redirect_stdout(sys.stderr):
        peer, theirs = _peer(name, data)
        ratios = [f"{job} {_best(run)[0] / times[job]:.1f}×" for job, run in theirs.items() if job in times]
    return [
        *(f"{each:.3g}" for each in times.values()),
        f"{peak / 1e6:,.0f}",
        f"{peer}: {', '.join(ratios)}" * bool(peer),
    ]


def _best(work: Callable[[], Any]) -> tuple[float, Any]:
    """Quick work is repeated, so that one-off costs do not drown it."""
    seconds, result = timed(work)
    return timed(work, 3) if seconds < 0.3 else (seconds, result)


def on_command_line(name: str, file: Path, target: str) -> list[str]:
    table = [str(file), "--target", target, "--model", name, "--seed", "1"]
    saved = str(file.with_suffix(".nc"))
    commands = [
        ["fit", *table, "--save", saved],
        ["predict", saved, str(file)],
        ["compare", *table, "--json"],
        ["validate", *table, "--json"],
        ["report", saved, "--out", str(file.with_suffix(".html"))],
    ]
    cells, peak = [], 0
    for command in commands:
        start = time.perf_counter()
        quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        _, status, usage = os.wait4(subprocess.Popen([sys.executable, "-m", "zoo", *command], **quiet).pid, 0)
        if os.waitstatus_to_exitcode(status) == 2:
            return ["refused", *[""] * len(commands)]
        cells.append(f"{time.perf_counter() - start:.3g}")
        peak = max(peak, usage.ru_maxrss)
    return [*cells, f"{peak * 1024 / 1e6:,.0f}"]


@click.command()
@click.option("--method", "names", multiple=True, default=list(methods()))
@click.option("--size", "sizes", multiple=True, default=list(SIZES))
@click.option("--job", "jobs", multiple=True, default=JOBS, help="In Python. Loading needs saving.")
@click.option("--interface", "interfaces", multiple=True, default=["python", "command"])
def main(names: tuple[str, ...], sizes: tuple[str, ...], jobs: tuple[str, ...], interfaces: tuple[str, ...]) -> None:
    def rows(measure: Callable[[str, Path, str], list[str]]) -> Iterator[list[str]]:
        for source, target, step in map(SIZES.__getitem__, sizes):
            with tempfile.TemporaryDirectory() as folder:
                table = pd.read_csv(REAL / source)[::step]
                table.to_csv(file := Path(folder, source), index=False)
                yield from ([f"`{name}`", f"{len(table):,}", *measure(name, file, target)] for name in names)

    if "python" in interfaces:
        header = ["Python, seconds", "Rows", *jobs, "Peak MB", "Peer's time over ours"]
        show(header, rows(lambda *case: fresh(in_python, *case, jobs)))
    if "command" in interfaces:
        header = [
            "Command, seconds",
            "Rows",
            "fit and save",
            "load and predict",
            "compare",
            "validate",
            "report",
            "Peak MB",
        ]
        show(header, rows(on_command_line))


if __name__ == "__main__":
    main()
