"""`zoo.read`, from a clean CSV file to checked and encoded arrays, against `pandas.read_csv` with no options."""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import zoo
from benchmarks.harness import show, timed

ROWS = 1_000_000
REPEATS = 9


def tables() -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(ROWS, 6)), columns=list("abcdey"))
    shop = rng.choice(["north", "south", "east"], ROWS)
    day = np.datetime64("2000-01-01") + rng.integers(9000, size=ROWS)
    return {
        "6 columns of numbers in full": numbers,
        "The same, to 3 decimals": numbers.round(3),
        "In full, with a category and an ISO date": numbers.assign(shop=shop, day=day),
        "To 3 decimals, with a category and an ISO date": numbers.round(3).assign(shop=shop, day=day),
    }


def clocks(work: Callable[[], object]) -> tuple[float, float]:
    """Wall time, and CPU time over all threads."""
    start = time.process_time()
    return timed(work)[0], time.process_time() - start


def rows(path: Path) -> Iterator[list[str]]:
    for name, table in tables().items():
        table.to_csv(path, index=False)
        readers = partial(zoo.read, path, "y"), partial(pd.read_csv, path)
        ours, theirs = np.median([[clocks(reader) for reader in readers] for _ in range(REPEATS)], axis=0)
        wall, cpu = ours / theirs
        yield [name, f"{ours[0]:.3f} s", f"{theirs[0]:.3f} s", f"{wall:.2f}×", f"{cpu:.2f}×", "at most 2×"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        show([f"{ROWS:,} rows", "Ours", "pandas", "Ratio", "In CPU time", "Target"], rows(Path(folder, "table.csv")))
