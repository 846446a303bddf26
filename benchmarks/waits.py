"""The time that a fit is expected to take, which its first line of progress gives, against the time that it takes.

None of these tables is among those from which the engines' formulas were made.
"""

import zoo
from benchmarks.gp_tables import friedman
from benchmarks.harness import fresh, in_full, show, timed
from zoo.models import as_method
from zoo.runtime import pace

CASES = (
    ("gp", 700, 8),
    ("kernel-ridge", 150_000, 8),
    ("nadaraya-watson", 20_000, 12),
    ("neural-net", 3000, 6),
    ("lasso", 3000, 200),
    ("robust", 200_000, 30),
    *in_full(("gp", 150, 45), ("gp", 100_000, 5)),
)


def row(model: str, rows: int, inputs: int) -> list[str]:
    data, expected = zoo.Data(friedman(rows, inputs), "y"), pace.here(as_method(model).expected_seconds(rows, inputs))
    taken = timed(lambda: zoo.fit(model, data, seed=1))[0]
    return [f"`{model}`, {rows:,} × {inputs}", f"{expected:.0f}", f"{taken:.0f}", f"{taken / expected:.1f}"]


if __name__ == "__main__":
    show(["Fit", "Expected seconds", "Taken", "Ratio"], (fresh(row, *case) for case in CASES))
