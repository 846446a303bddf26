"""How often a verdict is wrong, on real NUTS chains: `python -m benchmarks.error_rates [seeds]`.

The model is conjugate regression with eleven weights and an unknown noise precision, which makes 103 tests. Each
seed's chains are tested against the right formula and against four that are just wrong enough to matter: once as a
model, whose chains can be extended and run afresh, and once as a fixed trace.
"""

import functools
import sys
from collections import Counter
from typing import Any

import numpy as np
import nutpie
import pymc as pm
from scipy import stats

from zoo.models import Array, Sample
from zoo.runtime import jobs
from zoo.studies.check.references import formula_reference
from zoo.studies.check.verdict import BUDGET, judge, settle
from zoo.studies.validate.study import DRAWS

ROWS, WEIGHTS = 40, 11
SHAPES = {"w": (WEIGHTS,), "beta": ()}
TARGETS = {
    "right formula": "fail ≤ 1%, inconclusive ≤ 5%",
    "a mean off by 0.1 sd": "fail ≥ 95%",
    "an sd 10% too large": "fail ≥ 95%",
    "an sd 10% too small": "fail ≥ 95%",
    "a correlation of 0.3 dropped": "fail ≥ 95%",
}


@functools.cache
def problem() -> tuple[Any, Array, Array, float, float]:
    """β ~ Gamma(2, 1), w ~ N(0, I/β), t ~ N(Xw, I/β); and the posterior's m, S, a and b (Bishop, exercise 3.12)."""
    rng, lags = np.random.default_rng(0), np.abs(np.subtract.outer(np.arange(WEIGHTS), np.arange(WEIGHTS)))
    S = 0.6**lags
    S[:2], S[:, :2] = 0, 0
    S[:2, :2] = [[1, 0.3], [0.3, 1]]  # a pair apart from the rest, so that dropping its correlation changes no other
    S /= 50
    X = np.linalg.qr(rng.normal(size=(ROWS, WEIGHTS)))[0] @ np.linalg.cholesky(np.linalg.inv(S) - np.eye(WEIGHTS)).T
    t = X @ rng.normal(size=WEIGHTS) + rng.normal(size=ROWS)
    with pm.Model() as model:
        beta = pm.Gamma("beta", 2, 1)
        w = pm.Normal("w", 0, beta**-0.5, shape=WEIGHTS)
        pm.Normal("y", X @ w, beta**-0.5, observed=t)
    m = S @ X.T @ t
    return model, m, S, 2 + ROWS / 2, 1 + (t @ t - m @ X.T @ t) / 2


@functools.cache
def compiled() -> Any:
    """nutpie's own compiler costs more at first than the zoo's, and less in each of hundreds of runs."""
    return nutpie.compile_pymc_model(problem()[0])


def formula(case: str, k: int) -> dict[str, Any]:
    """The posterior, with this case's error in weight k."""
    _, m, S, a, b = problem()
    shape, unit = S * b / a, np.eye(WEIGHTS)[k]
    if case == "a mean off by 0.1 sd":
        m = m + unit * 0.1 * np.sqrt(shape[k, k] * a / (a - 1))
    if case.startswith("an sd"):
        stretch = 1 + unit * (0.1 if "large" in case else -0.1)
        shape = shape * np.outer(stretch, stretch)
    if case.startswith("a correlation"):
        shape[0, 1] = shape[1, 0] = 0
    return {"w": stats.multivariate_t(m, shape, 2 * a), "beta": stats.gamma(a, scale=1 / b)}


def verdicts(seed: int) -> list[tuple[str, str, str]]:
    """What `zoo.check` does, but with the chains shared among the cases."""

    @functools.cache
    def run(seed: int, draws: int) -> Sample:
        trace = nutpie.sample(compiled(), seed=seed, chains=4, draws=draws, cores=1, progress_bar=False).posterior
        return Sample({name: trace[name].values for name in SHAPES}, "nuts")

    found = []
    for case in TARGETS:
        refer = functools.partial(formula_reference, formula(case, seed % WEIGHTS), SHAPES)
        rng, first = np.random.default_rng(seed), []

        def recorded(seed: int, draws: int, first: list[Sample] = first) -> Sample:
            first.append(run(seed, draws))
            return first[-1]

        trial = settle(recorded, refer, {}, seed=seed, draws=DRAWS, budget=BUDGET * DRAWS)
        alone = trial if len(trial.runs) == 1 else judge(first[0], refer(rng), {})
        found += [(case, "model", trial.verdict), (case, "trace", alone.verdict)]
    return found


def main(seeds: int = 200) -> None:
    counts = Counter(row for rows in jobs.run(verdicts, [(seed,) for seed in range(seeds)]) for row in rows)
    print(f"{seeds} seeds; NUTS, starting from 4 × {DRAWS:,} draws\n")
    print("| Case | Given as | Pass | Inconclusive | Fail | Target |\n|---|---|--:|--:|--:|---|")
    for given in ("model", "trace"):
        for case, target in TARGETS.items():
            shares = [f"{counts[case, given, verdict] / seeds:.2%}" for verdict in ("pass", "inconclusive", "fail")]
            print(f"| {case} | {given} | {' | '.join(shares)} | {target} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
