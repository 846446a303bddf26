"""How often a verdict is wrong: `python -m benchmarks.error_rates [seeds] [part …]`. The parts are:

- `formula`: NUTS on a conjugate regression with eleven weights and an unknown noise precision. Each seed's chains are
  tested against the right formula and against four that are just wrong enough to matter: once as a model, whose chains
  can be extended and run afresh, and once as a fixed trace.
- `shapes`: 40,000 exact draws against references with the same means, sds and correlations.
- `model`: NUTS traces against their own model, as they come and with one coordinate spoilt.
- `density`, `predictive`, `evidence`: exact, autocorrelated chains against a log density, a posterior predictive and a
  log evidence, as they come and just wrong enough to matter.
"""

import functools
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt
from scipy import optimize, special, stats

import zoo
from zoo.inference.samplers.density import Density
from zoo.models import Array, Draws, Sample
from zoo.runtime import jobs
from zoo.storage.axes import unlabelled
from zoo.studies.check.standards import standard
from zoo.studies.check.study import DRAWS
from zoo.studies.check.verdict import BUDGET, judge, settle

from .error_rates_forms import Cell, against_densities, against_evidences, against_predictives
from .error_rates_models import MODELS
from .harness import show

ROWS, WEIGHTS = 40, 11
AXES = {"w": unlabelled([WEIGHTS]), "beta": ()}
FORMULAS = [
    "right formula",
    "a mean off by 0.1 sd",
    "an sd 10% too large",
    "an sd 10% too small",
    "a correlation of 0.3 dropped",
]
EXACT = (4, 10_000)  # chains × independent draws, for `shapes`
MORE_DRAWS = 5000  # in each chain of a second trace, made where the first is inconclusive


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


def nuts(model: Any, seed: int, draws: int) -> Draws:
    """Four chains on a model that nutpie has compiled."""
    trace = nutpie.sample(model, seed=seed, chains=4, draws=draws, cores=1, progress_bar=False)
    return {name: x.values for name, x in trace.posterior.items()}


def against_formulas(seed: int) -> list[Cell]:
    """What `zoo.check` does, but with the chains shared among the cases."""

    @functools.cache
    def run(seed: int, draws: int) -> Sample:
        return Sample(nuts(compiled(), seed, draws), "nuts")

    found = []
    for case in FORMULAS:
        refer, _ = standard(formula(case, seed % WEIGHTS), AXES)
        rng, first = np.random.default_rng(seed), []

        def recorded(seed: int, draws: int, first: list[Sample] = first) -> Sample:
            first.append(run(seed, draws))
            return first[-1]

        trial = settle(recorded, refer, {}, seed=seed, draws=DRAWS, budget=BUDGET * DRAWS)
        alone = trial if len(trial.runs) == 1 else judge(first[0], refer(rng), {})
        found += [(case, "given the model", trial.verdict), (case, "given the first trace", alone.verdict)]
    return found


def against_shapes(seed: int) -> list[Cell]:
    """Four quantities, in one of which the shape is wrong, or among which the dependence is."""
    rng, found = np.random.default_rng([seed, 1]), []

    def record(case: str, draws: Draws, references: dict[str, Any]) -> None:
        found.extend((case, kind, zoo.check(draws, each, seed=seed).verdict) for kind, each in references.items())

    normals = {"formula": {"x": stats.multivariate_normal(np.zeros(4))}, "trace": {"x": rng.normal(size=(*EXACT, 4))}}
    likes = {
        "normal": stats.norm(),
        "Laplace": stats.laplace(0, 0.5**0.5),
        "logistic": stats.logistic(0, 3**0.5 / np.pi),
        "t with 10 df": stats.t(10, 0, 0.8**0.5),
    }
    for case, family in likes.items():
        x = rng.normal(size=(*EXACT, 4))
        x[..., seed % 4] = family.rvs(EXACT, random_state=rng)
        record(f"{case}, against the normal", {"x": x}, normals)

    def mixture(variance: Any) -> Draws:
        """Three normals that share a variance."""
        v = variance.rvs(EXACT, random_state=rng)
        return {"variance": v, "w": np.sqrt(v)[..., None] * rng.normal(size=(*EXACT, 3))}

    def shuffled(draws: Draws) -> Draws:
        return {name: rng.permuted(x, axis=1) for name, x in draws.items()}

    variance, w = stats.invgamma(20, scale=20), stats.t(40)
    nig, funnel = mixture(variance), mixture(stats.lognorm(3))
    product = {"formula": {("variance", "w"): [variance, w]}, "trace": shuffled(mixture(variance))}
    right = {"formula": {"variance": variance, "w": w}, "trace": mixture(variance)}
    record("Normal-InverseGamma, against its marginals or itself", nig, right)
    record("Normal-InverseGamma, against the product of its marginals", nig, product)
    record("funnel, against itself", funnel, {"trace": mixture(stats.lognorm(3))})
    record("funnel, against the product of its marginals", funnel, {"trace": shuffled(mixture(stats.lognorm(3)))})
    return found


class Posterior:
    """One of `MODELS`, and the ways to get its draws slightly wrong in one unconstrained coordinate."""

    def __init__(self, build: Callable[[], None]) -> None:
        with pm.Model() as self.model:
            build()
        self.density = Density(self.model, 0)
        size = len(self.density.centre)
        with pm.Model() as tilted:
            build()
            transforms = [(rv, tilted.rvs_to_transforms[rv]) for rv in tilted.free_RVs]
            x = pt.concatenate([(t.forward(rv, *rv.owner.inputs) if t else rv).ravel() for rv, t in transforms])
            z = (x - pm.Data("centre", np.zeros(size))) / pm.Data("unit", np.ones(size))
            pm.Potential("tilt", (pm.Data("slope", np.zeros(size)) * pt.tanh(z / 3)).sum())
        self.compiled = nutpie.compile_pymc_model(tilted)
        self.long_run = self.density.vectors(nuts(self.compiled, 2**31, 50_000)).reshape(-1, size)
        self.mean, self.sd = self.long_run.mean(axis=0), self.long_run.std(axis=0)

    def slope(self, k: int, shift: float) -> float:
        """Of the tilt that moves coordinate k's mean by `shift` sds, by reweighting the long run."""
        z = (self.long_run[:, k] - self.mean[k]) / self.sd[k]
        return optimize.brentq(lambda slope: special.softmax(slope * np.tanh(z / 3)) @ z - shift, -3, 3)

    def traces(self, seed: int, draws: int) -> dict[str, Callable[[], Draws]]:
        """By case. The coordinate and the side of its error change with the seed."""
        k, side = seed // 2 % len(self.mean), (-1) ** seed
        one, stream = np.eye(len(self.mean))[k], 2 * (seed * 100_000 + draws)
        x = self.density.vectors(nuts(self.compiled, stream, draws))

        def tilted() -> Draws:
            model = self.compiled.with_data(centre=self.mean, unit=self.sd, slope=one * self.slope(k, 0.1 * side))
            return nuts(model, stream + 1, draws)

        return {
            "right": lambda: self.density.variables(x),
            "shifted by 0.1 sd": lambda: self.density.variables(x + one * 0.1 * side * self.sd),
            "10% wider": lambda: self.density.variables(x + one * 0.1 * (x - self.mean)),
            "10% narrower": lambda: self.density.variables(x - one * 0.1 * (x - self.mean)),
            "tilted by 0.1 sd": tilted,
        }


@functools.cache
def posterior(name: str) -> Posterior:
    return Posterior(MODELS[name])


def against_models(seed: int) -> list[Cell]:
    """A trace that is inconclusive is followed by a longer one, as a user's would be."""
    found = []
    for name in MODELS:
        model, longer = posterior(name).model, None
        for case, trace in posterior(name).traces(seed, DRAWS).items():
            verdict = zoo.check(trace(), model).verdict
            if verdict == "inconclusive":
                longer = longer or posterior(name).traces(seed, MORE_DRAWS)
                verdict = f"inconclusive, then {zoo.check(longer[case](), model).verdict}"
            found.append((name, case, verdict))
    return found


PARTS = {
    "formula": against_formulas,
    "shapes": against_shapes,
    "model": against_models,
    "density": against_densities,
    "predictive": against_predictives,
    "evidence": against_evidences,
}


def main(seeds: int = 200, *parts: str) -> None:
    for part in parts or PARTS:
        cells = [cell for each in jobs.run(PARTS[part], [(seed,) for seed in range(seeds)]) for cell in each]
        counts: dict[str, dict[str, Counter[str]]] = {}
        for row, column, verdict in cells:
            counts.setdefault(row, {}).setdefault(column, Counter())[verdict] += 1
        columns = list(dict.fromkeys(column for _, column, _ in cells))
        print(f"{part}: the verdicts of {seeds} seeds\n")
        show(["", *columns], ([row, *(tally(each.get(c, Counter())) for c in columns)] for row, each in counts.items()))


def tally(verdicts: Counter[str]) -> str:
    return "; ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), *sys.argv[2:])
