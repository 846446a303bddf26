"""`neural-net` with its defaults on the 20 standard splits of four UCI sets: about 20 minutes of one core.

    python -m benchmarks.net_accuracy CACHE [--table]

Each split's scores are kept in the folder CACHE, so a run resumes. `--table` prints those there and fits nothing.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

import zoo
from benchmarks.harness import SHARED, show
from zoo.models import Array

UCI = SHARED / "uci"
SPLITS = 20
TARGETS = {"yacht": (0.45, -0.15), "energy": (0.41, -0.50), "concrete": (4.10, -2.80), "wine_red": (0.60, -0.91)}


def split(name: str, number: int) -> tuple[Array, Array]:
    """Training and test rows, with the target last."""
    table = np.loadtxt(UCI / f"{name}.csv", delimiter=",", skiprows=1)
    test = json.loads((UCI / f"{name}.splits.json").read_text())[number]
    return np.delete(table, test, axis=0), table[test]


def scores(name: str, number: int) -> dict[str, float]:
    train, test = split(name, number)
    start = time.process_time()
    fit = zoo.fit("neural-net", zoo.Data(train[:, :-1], train[:, -1]), seed=number)
    seconds, X, y = time.process_time() - start, test[:, :-1], test[:, -1]
    predicted = fit.predict(X)
    return {
        "rmse": float(np.sqrt(np.mean((predicted["mean"] - y) ** 2))),
        "log_likelihood": float(fit.log_density(X, y).mean()),
        "coverage": float(np.mean((predicted.lower <= y) & (y <= predicted.upper))),
        "seconds": seconds,
        "passed": float(fit.diagnosis.verdict == "pass"),
    }


def row(name: str, results: list[dict[str, float]]) -> list[object]:
    def mean(key: str, form: str) -> str:
        values = [result[key] for result in results]
        return f"{np.mean(values):{form}} ± {np.std(values) / np.sqrt(max(len(values) - 1, 1)):{form}}"

    (rmse, log_likelihood), passed = TARGETS[name], np.mean([result["passed"] for result in results])
    scored = [mean("rmse", ".3f"), f"≤ {rmse:.2f}", mean("log_likelihood", ".3f"), f"≥ {log_likelihood:.2f}"]
    return [name, len(results), *scored, mean("coverage", ".1%"), mean("seconds", ".0f"), f"{passed:.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--table", action="store_true")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    for number in range(0 if options.table else SPLITS):
        for name in TARGETS:
            path = options.cache / f"{name}-{number}.json"
            if not path.exists():
                path.write_text(json.dumps(scores(name, number)))
    found = {name: [json.loads(path.read_text()) for path in options.cache.glob(f"{name}-*.json")] for name in TARGETS}
    header = ["Set", "Splits", "RMSE", "Target", "Log-likelihood", "Target", "90% coverage", "CPU seconds a fit"]
    show([*header, "Passed"], (row(name, results) for name, results in found.items() if results))


if __name__ == "__main__":
    main()
