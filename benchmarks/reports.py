"""From a CSV to a finished report, against a plain PyMC and ArviZ script; and drawing time against rows."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import zoo

from .harness import FULL, ONE_BLAS_THREAD, SHARED, in_full, show, timed

DIABETES = SHARED / "real/diabetes.csv"


def whole_process(page: Path) -> Iterator[list[str]]:
    commands = [
        ["zoo", "fit", DIABETES, "--target", "y", "--model", "full-bayes", "--seed", "1", "--out", page],
        ["benchmarks.reports_peer", DIABETES, page],
    ]
    seconds = []
    for command, limit in zip(commands, ({}, ONE_BLAS_THREAD), strict=True):
        words = [sys.executable, "-m", *map(str, command)]
        run = partial(subprocess.run, words, env=os.environ | limit, check=True, capture_output=True)
        run()  # warms the disk caches
        seconds.append(timed(run, repeats=3 if FULL else 1)[0])
    ours, peer = seconds
    yield [
        "`full-bayes` on `diabetes.csv`, CSV to report",
        f"{ours:.1f} s",
        f"{peer:.1f} s",
        f"{peer / ours:.1f}×",
        "≥ 2×",
    ]


def against_rows(page: Path) -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    for model, columns in (*in_full(("FullBayes(basis=Polynomial(5))", 1)), ("FullBayes()", 10)):
        first = 0.0
        for rows in (1000, *in_full(30_000), 1_000_000):
            X = rng.random((rows, columns))
            data = zoo.Data(X, np.sin(2 * np.pi * X[:, 0]) + 0.2 * rng.normal(size=rows))
            if not first:
                zoo.fit(model, data, seed=0).report(page)  # loads the libraries
            fits = [zoo.fit(model, data, seed=seed) for seed in range(3)]
            seconds = float(np.median([timed(partial(fit.report, page))[0] for fit in fits]))
            first = first or seconds
            size = f"{page.stat().st_size / 1e6:.2f} MB"
            yield [f"`{model}`", f"{rows:,} × {columns}", f"{seconds:.2f} s", f"{seconds / first:.2f}×", size]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder) / "page.html"
        show(["Whole process", "Ours", "PyMC and ArviZ script", "Ratio", "Target"], whole_process(page))
        show(["Report of", "Data", "Time", "Against 1,000 rows (target: near 1×)", "Size"], against_rows(page))


if __name__ == "__main__":
    main()
