"""Every method × every job × Python and the command line × two sizes, with time, peak memory and a peer.

    python -m benchmarks.everything [--method ols ...] [--size small ...] [--limit SECONDS]

The tables are Old Faithful (272 rows) and, with FULL=1, the diamonds (53,940 rows, 23 columns once encoded).
The kernel methods and the net take a twentieth of the diamonds, since other scripts time them on more.
A Python job of a few seconds is timed again, to leave out imports and cold caches on both sides. Command-line
times are of the whole process.
A job is stopped at the limit, and then neither it nor what needs it is tried on the command line.
"""

import contextlib
import math
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import click
import pandas as pd

import zoo
from benchmarks.everything_peers import SAMPLING, Jobs, peer
from benchmarks.harness import SHARED, in_full, peak_bytes, show, timed, timed_chains
from zoo.models import methods

REAL = SHARED / "real"
SIZES = {"small": ("old_faithful.csv", "waiting"), "large": ("diamonds.csv", "price")}
ON_FEWER_ROWS = ("kernel-ridge", "nadaraya-watson", "gp", "neural-net")
JOBS = ("fit", "predict", "effect", "importance", "save", "load", "report", "loo")
AGAIN = 8.0  # seconds
OVER, REFUSED = math.inf, math.nan
type Times = dict[str, float]
type Case = tuple[str, Path, str]  # the method, the file and its target


def ours(name: str, file: Path, target: str) -> Jobs:
    from zoo.inference.loo import leave_one_out

    data, table, saved, kept = zoo.read(file, target), pd.read_csv(file), file.with_suffix(".nc"), {}
    return {
        "fit": lambda: kept.update(fit=zoo.fit(name, data, seed=1)),
        "predict": lambda: kept["fit"].predict(table),
        "effect": lambda: kept["fit"].effect(table.columns[0]),
        "importance": lambda: kept["fit"].importance(),
        "save": lambda: kept["fit"].save(saved),
        "load": lambda: zoo.load(saved),
        "report": lambda: kept["fit"].report(file.with_suffix(".html")),
        "loo": lambda: leave_one_out(kept["fit"]),
    }


def theirs(name: str, file: Path, target: str) -> Jobs:
    return peer(name, file, target)[1]()


def _work(jobs: Callable[..., Jobs], case: Case, done: Times, pipe: Any) -> None:
    """Says when each job starts, and then what it took."""
    os.setsid()
    sys.stdout = sys.stderr
    chains = jobs is theirs and peer(*case)[0] in SAMPLING
    for job, run in jobs(*case).items():
        if job == "fit" or job not in done:
            pipe.send(job)
            try:
                clock = timed_chains if chains and job == "fit" else timed
                seconds = clock(run)[0]
                if seconds < AGAIN:
                    seconds = clock(run, 1 if seconds > 0.1 else 5)[0]
            except ValueError:
                seconds = REFUSED
            pipe.send((seconds, peak_bytes()))
            if job == "fit" and math.isnan(seconds):
                break
    pipe.send(None)


def in_python(jobs: Callable[..., Jobs], case: Case, limit: float) -> tuple[Times, int]:
    """Each job's seconds, and the peak memory. After a job is stopped, a new process does the rest."""
    context, times, peak = multiprocessing.get_context("spawn"), dict[str, float](), 0
    while True:
        pipe, end = context.Pipe()
        (process := context.Process(target=_work, args=(jobs, case, times, end))).start()
        end.close()
        while (job := pipe.recv()) and pipe.poll(limit):
            seconds, memory = pipe.recv()
            times, peak = {job: seconds} | times, max(peak, memory)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid or 0, signal.SIGKILL)
        process.join()
        if job:
            times.setdefault(job, OVER)
        if job in (None, JOBS[0], JOBS[-1]):
            return times, peak


def on_command_line(case: Case, known: Times) -> tuple[Times, int]:
    name, file, target = case
    table, saved = [str(file), "--target", target, "--model", name, "--seed", "1"], str(file.with_suffix(".nc"))
    commands = {
        "fit": ["fit", *table, "--save", saved],
        "predict": ["predict", saved, str(file)],
        "effect": ["effect", saved, pd.read_csv(file, nrows=0).columns[0]],
        "importance": ["importance", saved],
        "report": ["report", saved, "--out", str(file.with_suffix(".html"))],
        "loo": ["compare", *table, "--json"],
    }
    times, peak = {job: known[job] for job in commands if job in known}, 0
    for job in [job for job, seconds in times.items() if math.isfinite(seconds)]:
        start, quiet = time.perf_counter(), subprocess.DEVNULL
        process = subprocess.Popen([sys.executable, "-m", "zoo", *commands[job]], stdout=quiet, stderr=quiet)
        _, status, usage = os.wait4(process.pid, 0)
        times[job] = REFUSED if os.waitstatus_to_exitcode(status) == 2 else time.perf_counter() - start
        peak = max(peak, 1024 * usage.ru_maxrss)
    return times, peak


def rounded(x: float) -> str:
    return f"{float(f'{x:.2g}'):g}"


def row(case: Case, limit: float) -> list[str]:
    def cell(seconds: float | None) -> str:
        if seconds is None or math.isnan(seconds):
            return "–" if seconds is None else "refused"
        return f">{limit:g}" if seconds == OVER else rounded(seconds)

    def ratio(job: str) -> str:
        text = f"{job} {'>' * (peers[job] == OVER)}{rounded(min(peers[job], limit) / python[job])}×"
        return f"**{text}**" if peers[job] < python[job] else text

    (python, peak), data = in_python(ours, case, limit), zoo.read(*case[1:])
    (command, command_peak), rival = on_command_line(case, python), peer(*case)[0]
    peers = in_python(theirs, case, limit)[0] if rival else {}
    ratios = [ratio(job) for job in JOBS if job in peers and math.isfinite(python.get(job, OVER))]
    both = [
        cell(python.get(job)) + (f" / {cell(command[job])}" if math.isfinite(command.get(job, OVER)) else "")
        for job in JOBS
    ]
    memory = f"{peak / 1e6:,.0f} / {command_peak / 1e6:,.0f}" if command_peak else "–"
    return [f"`{case[0]}`", f"{len(data):,}", *both, memory, f"{rival}: {', '.join(ratios)}" * bool(ratios)]


@click.command()
@click.option("--method", "names", multiple=True, default=list(methods()))
@click.option("--size", "sizes", multiple=True, default=["small", *in_full("large")])
@click.option("--limit", default=60.0, help="Seconds for one job.")
def main(names: tuple[str, ...], sizes: tuple[str, ...], limit: float) -> None:
    def rows() -> Iterator[list[str]]:
        for size, name in product(sizes, names):
            (source, target), step = SIZES[size], 20 if size == "large" and name in ON_FEWER_ROWS else 1
            with tempfile.TemporaryDirectory() as folder:
                pd.read_csv(REAL / source)[::step].to_csv(file := Path(folder, source), index=False)
                yield row((name, file, target), limit)

    show(["Seconds: Python / command", "Rows", *JOBS, "Peak MB", "The peer's time over ours, in Python"], rows())


if __name__ == "__main__":
    main()
