"""Run the catalogue: identities to a tolerance, distributions in units of Monte Carlo error."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from zoo.diagnostics.diagnosis import worst
from zoo.inference import samplers
from zoo.models import Array, Sample, Verdict
from zoo.runtime.progress import task
from zoo.runtime.results import Result, seeded
from zoo.studies.check.agreement import REFERENCE_DRAWS, Reference, agree
from zoo.studies.check.verdict import BUDGET, Trial, settle

from . import counting, functions, lecture, logistic, weights
from .entries import Approximation, Distribution, Entry, Identity, Misprint
from .sampling import Claim, generative_model

if TYPE_CHECKING:
    from zoo.reporting import Page

TOPICS: dict[str, Callable[[], Iterator[Entry]]] = {
    "Least squares": weights.least_squares,
    "Penalties": weights.penalties,
    "Bayesian regression": weights.bayes,
    logistic.TOPIC: logistic.laplace,
    "The dual form": functions.duality,
    "Kernels": functions.kernels,
    counting.TOPIC: counting.counts,
    "Gaussian processes": functions.processes,
    "Kernel smoothing": functions.smoothing,
    "Networks": weights.network,
}
TOLERANCE = 1e-6  # of the largest number compared, or of 1: what a numerical optimiser can reach
DRAWS = 5000
OPPOSITE = {"pass": "fail", "fail": "pass", "inconclusive": "inconclusive"}  # a misprint passes when its check fails


class Outcome(NamedTuple):
    verdict: Verdict
    stated: dict[str, Array]  # the formula's numbers
    found: dict[str, Array]  # the other route's
    detail: str


class Row(NamedTuple):
    topic: str
    entry: Entry
    outcome: Outcome
    misprints: list[tuple[Misprint, Outcome]]


def formulas(seed: int | None = None) -> "Formulas":
    """Check every formula by two routes, and see that the same checks reject its common misprints.

    Args:
        seed: For the MCMC and the figures' draws. Left out, a fresh one is drawn, and kept in the result.

    >>> result = zoo.formulas(seed=1)
    >>> result.report("formulas.html")
    """
    seed, start = seeded(seed), time.perf_counter()
    entries = [(topic, entry) for topic, each in TOPICS.items() for entry in each()]
    claims = {entry.variable: entry.value for _, entry in entries if isinstance(entry, Distribution)}
    with task("Checking the formulas") as progress:
        model = generative_model()

        def run(seed: int, draws: int) -> Sample:
            return samplers.sample(model, "nuts", seed=seed, chains=4, draws=draws, progress=progress)

        # One trial for all the distributions, so that the chance of a false alarm is the catalogue's, not each entry's.
        trial = settle(run, partial(_reference, claims), {}, seed=seed, draws=DRAWS, budget=BUDGET * DRAWS)
    rows, rng = [], np.random.default_rng(seed)
    for topic, entry in entries:
        wrong = [(misprint, _misprinted(entry, misprint, trial, rng)) for misprint in entry.misprints]
        right = _compared(entry, entry.value) if isinstance(entry, Identity) else _sampled(entry, entry.value, trial)
        rows.append(Row(topic, entry, right, wrong))
    return Formulas(rows, trial, seed, time.perf_counter() - start)


def _reference(claims: dict[str, Claim], rng: np.random.Generator) -> Reference:
    draws = {name: claim.draw(rng, REFERENCE_DRAWS)[None] for name, claim in claims.items()}
    return Reference(draws, claims, joint=[[name] for name in claims])


def _compared(entry: Identity, value: ArrayLike) -> Outcome:
    stated, found = np.asarray(value, dtype=float), np.asarray(entry.found, dtype=float)
    if stated.shape != found.shape:
        return Outcome("fail", {}, {}, f"its shape is {stated.shape}, not {found.shape}")
    gap = np.abs(stated - found).max()
    allowed, detail = TOLERANCE * max(np.abs(found).max(), 1), f"the routes differ by {gap:.2g}"
    if isinstance(entry, Approximation):
        allowed, detail = entry.within, f"its error is {gap:.2g}, where {entry.within:.2g} is allowed"
    return Outcome("pass" if gap <= allowed else "fail", {"": stated}, {"": found}, detail)


def _sampled(entry: Distribution, claim: Claim, trial: Trial, tests: pd.DataFrame | None = None) -> Outcome:
    if tests is None:
        tests = trial.agreement.table[trial.agreement.table.quantity.str.match(rf"{entry.variable}\b")]
    furthest, draws = tests.loc[tests.z.abs().idxmax()], trial.sample.flat[entry.variable]
    verdict: Verdict = "inconclusive" if trial.verdict == "inconclusive" else "fail" if tests.off.any() else "pass"
    which = f"the furthest of {len(tests)} statistics ({furthest.statistic})"
    detail = f"{which} is {abs(furthest.z):,.1f} Monte Carlo errors out"
    found = {"mean": draws.mean(axis=0), "sd": draws.std(axis=0)}
    return Outcome(verdict, {"mean": claim.mean(), "sd": claim.std()}, found, detail)


def _misprinted(entry: Entry, misprint: Misprint, trial: Trial, rng: np.random.Generator) -> Outcome:
    try:
        value = misprint.value()
    except ValueError:
        return Outcome("fail", {}, {}, "the shapes do not conform")
    if isinstance(entry, Identity):
        return _compared(entry, value)
    if (least := value.covariance.diagonal().min()) <= 0:
        return Outcome("fail", {}, {}, f"it gives a variance of {least:.3g}")
    return _sampled(entry, value, trial, agree(trial.sample.draws, _reference({entry.variable: value}, rng)).table)


@dataclass(frozen=True, eq=False, repr=False)
class Formulas(Result):
    """It passes when every formula agrees with its second route and every misprint is rejected."""

    rows: list[Row]
    trial: Trial
    seed: int
    seconds: float

    @property
    def topics(self) -> dict[str, list[Row]]:
        """The rows of each topic, in the lecture's order."""
        return {topic: list(rows) for topic, rows in groupby(self.rows, key=lambda row: row.topic)}

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each formula and each misprint. A misprint's `verdict` is "pass" when its `check` fails."""
        records: list[tuple[str, ...]] = []
        for topic, entry, right, wrong in self.rows:
            records.append((topic, entry.title, "formula", entry.route, right.verdict, right.verdict, right.detail))
            records += [
                (topic, entry.title, "misprint", entry.route, found.verdict, OPPOSITE[found.verdict], found.detail)
                for _, found in wrong
            ]
        return pd.DataFrame(records, columns=["topic", "formula", "kind", "route", "check", "verdict", "detail"])

    @property
    def verdict(self) -> Verdict:
        return worst(self.table["verdict"])

    @property
    def summary(self) -> str:
        passed, kind = self.table["verdict"] == "pass", self.table["kind"]
        agreed, rejected = passed[kind == "formula"], passed[kind == "misprint"]
        return (
            f"{agreed.sum()} of {len(agreed)} formulas agree with an independent route, and the same checks reject"
            f" {rejected.sum()} of {len(rejected)} common misprints."
        )

    @cached_property
    def slides(self) -> dict[str, lecture.Slide]:
        """The page's figures, as `zoo.slides` gives them."""
        return lecture.slides(self.seed)

    @cached_property
    def costs(self) -> pd.DataFrame:
        """A Gram matrix from features and from the kernel, timed on this machine."""
        return counting.costs()

    def page(self) -> "Page":
        from zoo.reporting.pages.formulas import page

        return page(self)

    def to_dict(self) -> dict[str, Any]:
        table = self.table.to_dict(orient="records")
        return {
            "verdict": self.verdict,
            "summary": self.summary,
            "seed": self.seed,
            "table": table,
            "seconds": self.seconds,
        }

    def __str__(self) -> str:
        lines = [f"formulas: {self.verdict}", self.summary, f"Seed {self.seed}."]
        for topic, rows in self.table.groupby("topic", sort=False):
            lines += ["", str(topic)]
            for row in rows.itertuples():
                misprint = "  a misprint is rejected" if row.check == "fail" else "  a misprint"
                what = row.formula if row.kind == "formula" else misprint
                lines.append(f"  {row.verdict}  {what}: {row.detail}")
        return "\n".join(lines)
