"""How often `fit.model_check` is doubtful of right models, of wrong ones, and of trivially wrong ones on many rows.

    python -m benchmarks.model_check [RUNS [FIRST_SEED [PART …]]]

The parts are right, wrong and trivial.
"""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import signal, special

import zoo
from zoo.diagnostics.adequacy.findings import ModelCheck
from zoo.inference.fitting import Fit
from zoo.models import Array
from zoo.reporting.figures.run import as_run
from zoo.reporting.pages import trace

LEVELS = 20  # of the column id
MANY = 25  # further inputs, v0, v1, …


class World:
    """Inputs x and z, a category c, a time t and a subject id, and ways to draw a target about them."""

    def __init__(self, rows: int, seed: int) -> None:
        self.rng, self.rows = np.random.default_rng(seed), rows
        self.x, self.z, self.e = self.rng.normal(size=(3, rows))
        self.t, self.id = np.arange(rows), self.rng.permutation(rows) % LEVELS
        self.c, self.pair = self.rng.integers(3, size=rows), self.t // 2
        self.many = self.rng.normal(size=(rows, MANY if rows <= 1000 else 0))
        self.eta = 0.6 * self.x - 0.3 * self.z

    def effects(self, codes: Array, sd: float = 1.0) -> Array:
        return self.rng.normal(0, sd, codes.max() + 1)[codes]

    def serial(self, rho: float) -> Array:
        return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], self.e)

    def yes(self, eta: Array) -> Array:
        return self.rng.binomial(1, special.expit(eta))

    def counts(self, eta: Array, shape: float | None = None) -> Array:
        return self.rng.poisson(np.exp(eta) * (1 if shape is None else self.rng.gamma(shape, 1 / shape, self.rows)))

    def with_outlier(self) -> Array:
        """One row, far out in x, that lies well off the line."""
        self.x[0] = 8
        return 0.6 * self.x + self.e - 10 * (self.t == 0)

    def table(self, y: Array) -> pd.DataFrame:
        columns = {name: getattr(self, name) for name in ("x", "z", "t", "id", "pair")}
        columns |= {f"v{d}": column for d, column in enumerate(self.many.T)}
        return pd.DataFrame(columns | {"c": pd.Categorical.from_codes(self.c, pd.Index([*"abc"])), "n": 10, "y": y})


class Case(NamedTuple):
    model: str
    terms: str
    target: Callable[[World], Array]
    sizes: tuple[int, ...] = (300,)
    kind: str = ""  # of the finding that a wrong model should get
    share: float = 1.0  # of the runs, for a method that is slow
    traced: bool = False  # whether the check is given only the fit's trace, as if it were someone else's

    def table(self, rows: int, seed: int) -> pd.DataFrame:
        world = World(rows, seed)
        return world.table(self.target(world))

    def fit(self, rows: int, seed: int) -> Fit:
        trials = "n" if '"binomial"' in self.model else None
        return zoo.fit(
            self.model, zoo.Data(self.table(rows, seed), formula=f"y ~ {self.terms}", trials=trials), seed=seed
        )


def plain(w: World) -> Array:
    return w.eta + w.e


def wavy(w: World) -> Array:
    return np.sin(2 * w.x) + 0.3 * w.e


def dense(w: World) -> Array:
    return w.many @ w.rng.normal(0, 0.3, MANY) + w.e


WIDE = " + ".join(f"v{d}" for d in range(MANY))
POISSON, NEGATIVE = 'GLM("poisson")', 'GLM("negative-binomial")'
RIGHT = {
    "ols": Case("ols", "x + z + c + t + id", plain, (20, 100, 1000)),
    "ridge": Case("ridge", "x + z + c", plain, (30, 300)),
    "ridge, 25 inputs": Case("ridge", WIDE, dense, (20, 60), share=0.5),
    "bayes-linear, 25 inputs": Case("bayes-linear", WIDE, dense, (100,), share=0.5),
    "lasso": Case("lasso", "x + z + c + t", plain, (100,), share=0.3),
    "kernel-ridge": Case("kernel-ridge", "x", wavy, (100,), share=0.3),
    "full-bayes": Case("full-bayes", "x + z + c", plain, (30, 300)),
    "horseshoe": Case("horseshoe", "x + z + c + t", plain, (100,), share=0.3),
    "robust": Case("robust", "x + z", lambda w: w.eta + w.rng.standard_t(4, w.rows), (100,), share=0.3),
    "gp": Case("gp", "x", wavy, (60,), share=0.2),
    "gp, on a plane": Case("gp", "x + z", plain, (60,), share=0.2),
    "glm": Case("glm", "x + z + c + t", plain, (30, 300)),
    "glm, a smooth": Case("glm", "s(x) + z", wavy, (200,), share=0.3),
    "glm, groups": Case("glm", "x + z + (1 | id)", lambda w: plain(w) + w.effects(w.id), (100, 600)),
    "glm, groups of two": Case("glm", "x + t + (1 | pair)", lambda w: w.x + w.e + w.effects(w.pair), (200,), share=0.5),
    "glm, slopes": Case(
        "glm", "x + z + (x | id)", lambda w: plain(w) + w.effects(w.id) + w.x * w.effects(w.id), share=0.5
    ),
    "bernoulli": Case("glm", "x + z + c", lambda w: w.yes(w.eta), (60, 1000)),
    "bernoulli, rare": Case("glm", "x + z + c", lambda w: w.yes(w.eta - 3), (500,)),
    "binomial": Case('GLM("binomial")', "x + z", lambda w: w.rng.binomial(10, special.expit(w.eta)), (100,)),
    "poisson": Case(POISSON, "x + z + c", lambda w: w.counts(1 + w.eta), (40, 400)),
    "poisson, groups": Case(POISSON, "x + z + (1 | id)", lambda w: w.counts(w.eta + w.effects(w.id, 0.5)), share=0.2),
    "negative-binomial": Case(NEGATIVE, "x + z", lambda w: w.counts(1 + w.eta, 2), (200,)),
    "gamma": Case('GLM("gamma")', "x + z", lambda w: w.rng.gamma(3, np.exp(w.eta) / 3), (200,)),
    "beta": Case('GLM("beta")', "x + z", lambda w: w.rng.beta(*20 * special.expit([w.eta, -w.eta])), (200,)),
    "A trace, Gaussian": Case("glm", "x + z + c", plain, (100,), share=0.5, traced=True),
    "A trace, Poisson": Case(POISSON, "x + z", lambda w: w.counts(w.eta), (100,), share=0.5, traced=True),
}
WRONG = {
    "Yes or no, as a quantity": Case("ols", "x + z", lambda w: w.yes(w.eta), kind="two values"),
    "Counts of mean 3, as Gaussian": Case("ols", "x + z", lambda w: w.counts(1 + w.eta), kind="counts"),
    "A log-normal target, as Gaussian": Case("glm", "x + z", lambda w: np.exp(w.eta + w.e / 2), kind="range"),
    "Shares, as Gaussian": Case("glm", "x + z", lambda w: special.expit(2 * w.eta + w.e / 2), kind="range"),
    "Counts of shape 3, as Poisson": Case(POISSON, "x + z", lambda w: w.counts(1 + w.eta, 3), kind="overdispersion"),
    "A quarter of counts set to 0": Case(
        POISSON, "x + z", lambda w: w.counts(2 + w.eta) * w.yes(1.1 + 0 * w.x), kind="zeros"
    ),
    "Student-t noise, 3 df": Case("ols", "x + z", lambda w: w.eta + w.rng.standard_t(3, w.rows), kind="heavy tails"),
    "Exponential noise": Case("ols", "x + z", lambda w: w.eta + w.rng.exponential(size=w.rows), kind="skew"),
    "0.3 x², in sds of the noise": Case("ols", "x + z", lambda w: plain(w) + 0.3 * w.x**2, kind="curve"),
    "0.5 x² in the log odds": Case("glm", "x + z", lambda w: w.yes(w.eta + 0.5 * w.x**2 - 0.5), (1000,), "curve"),
    "0.4 x z": Case("ridge", "x + z + c", lambda w: plain(w) + 0.4 * w.x * w.z, kind="interaction"),
    "A slope that is 0.9 more in one category": Case(
        "glm", "x + z + c", lambda w: plain(w) + 0.9 * w.x * (w.c == 1), kind="interaction"
    ),
    "A season of amplitude 0.8": Case(
        "glm", "x + t", lambda w: w.x + w.e + 0.8 * np.sin(np.pi * w.t / 6), kind="season"
    ),
    "Noise of sd exp(0.3 x)": Case("ols", "x + z", lambda w: w.eta + np.exp(0.3 * w.x) * w.e, kind="varying noise"),
    "Noise in proportion to the mean": Case(
        "ols", "x + z", lambda w: np.exp(w.eta / 2 + w.e / 8), kind="varying noise"
    ),
    "Serial correlation of 0.35": Case("ols", "x + t", lambda w: w.x + w.serial(0.35), kind="serial"),
    "Subjects of sd 0.7, as a quantity": Case(
        "glm", "x + z + id", lambda w: plain(w) + w.effects(w.id, 0.7), kind="groups"
    ),
    "Slopes of sd 0.7 by subject": Case(
        "glm", "x + z + (1 | id)", lambda w: plain(w) + w.effects(w.id) + w.x * w.effects(w.id, 0.7), kind="slopes"
    ),
    "A prior of 0 ± 0.1 on 0.6": Case('GLM(priors={"x": Normal(0, 0.1)})', "x + z", plain, kind="prior"),
    "A prior of 0 ± 0.001 on 0.6": Case('GLM(priors={"x": Normal(0, 0.001)})', "x + z", plain, kind="prior"),
    "One row at x = 8, 10 sds off": Case("glm", "x + z", World.with_outlier, (100,), "influence"),
}
TRIVIAL = {
    "0.05 x² + 0.05 x z": Case("ols", "x + z", lambda w: plain(w) + 0.05 * w.x * (w.x + w.z)),
    "A season of amplitude 0.1": Case("ols", "x + t", lambda w: w.x + w.e + 0.1 * np.sin(np.pi * w.t / 6)),
    "Noise of sd exp(0.05 x)": Case("ols", "x + z", lambda w: w.eta + np.exp(0.05 * w.x) * w.e),
    "Student-t noise, 20 df": Case("ols", "x + z", lambda w: w.eta + w.rng.standard_t(20, w.rows)),
    "Serial correlation of 0.05": Case("ols", "x + t", lambda w: w.x + w.serial(0.05)),
    "Subjects of sd 0.07": Case("ols", "x + z + id", lambda w: plain(w) + w.effects(w.id, 0.07)),
}


def of_trace(fit: Fit) -> ModelCheck:
    return trace.checked_model(fit.idata, as_run(fit), [trace.checks(fit.idata, "y")])


def tally(case: Case, rows: int, seeds: Iterable[int]) -> tuple[int, int, Counter[str], float]:
    """The runs, how many were doubtful, how many had each kind of finding, and the check's median CPU seconds."""
    doubtful, kinds, seconds = 0, Counter[str](), []
    for seed in seeds:
        fit, start = case.fit(rows, seed), time.process_time()
        check = of_trace(fit) if case.traced else fit.model_check
        doubtful += check.verdict == "doubtful"
        seconds.append(time.process_time() - start)
        kinds.update(set(check.kinds))
    return len(seconds), doubtful, kinds, float(np.median(seconds))


def main(runs: int = 100, first: int = 1000, parts: Iterable[str] = ("right", "wrong", "trivial")) -> None:
    for part in parts:
        print(f"\n| {part.capitalize()} | Rows | Runs | Doubtful | Findings | CPU s |\n|---|--:|--:|--:|---|--:|")
        for name, case in {"right": RIGHT, "wrong": WRONG, "trivial": TRIVIAL}[part].items():
            for rows in (1_000_000,) if part == "trivial" else case.sizes:
                count = max(round(runs * (0.05 if part == "trivial" else case.share)), 1)
                done, doubtful, kinds, seconds = tally(case, rows, range(first, first := first + count))
                found = ", ".join(f"{kind} {times}" for kind, times in kinds.most_common())
                print(f"| {name} | {rows:,} | {done} | {doubtful} | {found} | {seconds:.2f} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]), *filter(None, [sys.argv[3:]]))  # type: ignore[arg-type]
