"""`neural-net` on large tables: how far another seed moves its predictions, and what leave-one-out costs.

    python -m benchmarks.net_stability [friedman|power_plant|diamonds ...]

Every fifth row is held out. The shift is the median over those rows, in predictive sds.
"""

import sys

import numpy as np
import pandas as pd

import zoo
from benchmarks.harness import SHARED, show, timed


def friedman() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    a, b, c, d, e, _ = X = rng.random((6, 10_000))
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + rng.normal(size=len(a))
    return pd.DataFrame(X.T).add_prefix("x").assign(y=y)


TABLES = {
    "friedman": friedman,
    "power_plant": lambda: pd.read_csv(SHARED / "uci/power_plant.csv"),
    "diamonds": lambda: pd.read_csv(SHARED / "real/diamonds.csv")[::8].rename(columns={"price": "y"}),
}


def row(name: str) -> list[str]:
    table = TABLES[name]()
    train, test = table.drop(table.index[::5]), table[::5]
    data = zoo.Data(train.drop(columns="y"), train.y)
    other = zoo.fit("neural-net", data, seed=0).predict(test)
    seconds, fit = timed(lambda: zoo.fit("neural-net", data, seed=1))
    (loo_seconds, held_out), own = timed(lambda: fit.held_out), fit.predict(test)
    shift = np.median(abs(own["mean"] - other["mean"]) / own["sd"])
    scores = held_out.table.elpd.mean(), fit.log_density(test, test.y).mean()
    size = f"{name}, {len(data):,} × {data.X.shape[1]}"
    return [
        size,
        fit.diagnosis.verdict,
        f"{shift:.3f}",
        f"{seconds:.0f}",
        f"{loo_seconds:.0f}",
        *map("{:.2f}".format, scores),
    ]


if __name__ == "__main__":
    header = ["Table", "Verdict", "Shift (target 0.1)", "Fit, s", "LOO, s", "LOO's log-likelihood", "Held-out rows'"]
    show(header, map(row, sys.argv[1:] or TABLES))
