"""The default GP on the 20 standard splits of the UCI sets: `python -m benchmarks.gp_accuracy [yacht energy ...]`."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import zoo

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data" / "uci"
TARGETS = {"yacht": "−0.10", "energy": "−0.50"}
DRAWS = 40  # in each chain. A prediction averages over 100 or so draws, however many there are.


def score(table: pd.DataFrame, test: list[int], seed: int) -> dict[str, float]:
    train, X, y = table.drop(index=test), table.drop(columns="y").loc[test], table.y[test]
    fit = zoo.fit("gp", zoo.Data(train.drop(columns="y"), train.y), seed=seed, draws=DRAWS)
    predicted = fit.predict(X)
    return {
        "rmse": float(np.sqrt(np.mean((predicted["mean"] - y) ** 2))),
        "log_likelihood": float(fit.log_density(X, y).mean()),
        "coverage": float(y.between(predicted.lower, predicted.upper).mean()),
    }


def main(names: list[str]) -> None:
    print("| Set | Test RMSE | Test log-likelihood | Target | 90% coverage |\n|---|---|---|---|---|")
    for name in names:
        table, rows = pd.read_csv(FOLDER / f"{name}.csv"), []
        for seed, test in enumerate(json.loads((FOLDER / f"{name}.splits.json").read_text())):
            rows.append(score(table, test, seed))
            print(name, seed, rows[-1], file=sys.stderr, flush=True)
        scores = pd.DataFrame(rows)
        mean, error = scores.mean(), scores.sem()
        print(
            f"| {name} | {mean.rmse:.2f} ± {error.rmse:.2f} | {mean.log_likelihood:.3f} ± {error.log_likelihood:.3f} "
            f"| {TARGETS.get(name, '')} | {mean.coverage:.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:] or list(TARGETS))
