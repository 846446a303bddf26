"""Whether a hundred reports in one process grow its memory. It needs no quiet machine."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import zoo

from .harness import peak_bytes, show


def peaks(page: Path) -> Iterator[list[object]]:
    """Every report is of new data. One in five is of a sampled fit, which has the plots of chains too."""
    for count in range(1, 101):
        rng = np.random.default_rng(count)
        x = rng.random(40)
        data = zoo.Data(x, np.sin(2 * np.pi * x) + 0.2 * rng.normal(size=40))
        zoo.fit("gp" if count % 5 == 1 else "full-bayes", data, seed=count).report(page)
        if count in (10, 25, 50, 75, 100):
            yield [count, f"{peak_bytes() / 1e6:.0f} MB"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        show(["Reports written", "Peak memory"], peaks(Path(folder) / "page.html"))
