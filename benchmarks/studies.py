"""`zoo compare` and `zoo validate` with no model, on tables of every shape, each as a whole command with its page."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.gp_tables import all_diamonds, friedman
from benchmarks.harness import in_full, show, timed

RUNS = (
    *in_full(("compare", "8,000 × 6", partial(friedman, 8000, 6), 180)),
    *in_full(("validate", "All the diamonds", all_diamonds, 300)),
    ("validate", "300 × 5,000", partial(friedman, 300, 5000), 300),
)


def rows(folder: Path) -> Iterator[list[object]]:
    for study, name, table, target in RUNS:
        table().to_csv(folder / "table.csv", index=False)
        command = [sys.executable, "-m", "zoo", study, "table.csv", "--target", "y", "--seed", "1"]
        seconds, done = timed(partial(subprocess.run, command, cwd=folder, capture_output=True, text=True))
        assert "Report:" in done.stderr, done.stderr
        print(done.stdout, file=sys.stderr)
        yield [f"`{study}`", name, f"{seconds:.0f}", target]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        show(["Study", "Table", "Seconds", "Target"], rows(Path(folder)))
