"""`validate`: is the model the one that the closed form solves, and is the default fit that model's posterior?"""

import dataclasses
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from zoo.diagnostics.adequacy.findings import ModelCheck
from zoo.diagnostics.diagnosis import worst
from zoo.inference.fitted import conditioned
from zoo.inference.fitting import Fit, fit
from zoo.inference.routes import Settings
from zoo.inference.samplers import SamplerLike, label
from zoo.models import ENSEMBLE, FAMILIES, Comparison, Method, Problem, Sample, Verdict, as_method, name_of, require
from zoo.runtime import jobs, pace
from zoo.runtime.progress import task
from zoo.runtime.results import Result
from zoo.studies.check.agreement import Agreement, Reference
from zoo.studies.check.study import Check, run_settings
from zoo.studies.check.verdict import Target, Trial, joined, settle
from zoo.tables import Data

from .engine_leg import POSITION, SCORE, DefaultFit, EngineLeg
from .model_leg import ModelLeg
from .subsets import expected_seconds, some_rows, subset

if TYPE_CHECKING:
    from zoo.reporting import Page

MOST_FITS = 10  # default fits that the engine leg may pool
OFFSET = 1e-3  # the most that rounding the target may cost, in standard errors of its mean

type Runner = Callable[[Callable[..., Any], Sequence[tuple[Any, ...]]], list[Any]]


def validate(
    model: Method | str,
    data: Data,
    *,
    seed: int | None = None,
    sampler: SamplerLike = "nuts",
    draws: int | None = None,
    chains: int = 4,
    budget: int | None = None,
    scheduler: jobs.Scheduler | None = None,
    resume: str | Path | None = None,
    brief: bool = False,
) -> "Validation":
    """Test a method on these data in two legs, and fail if either does.

    The model leg samples the method's PyMC model, and tests the draws against its closed form. The engine leg tests
    the default fit, its draws and its predictions, against that PyMC model.

    Args:
        model: A method, its short name or its text.
        data: From `zoo.Data` or `zoo.read`.
        seed: Left out, a fresh one is drawn and reported.
        sampler: A name, a `Sampler` or a function, as in `check`. It is for the model leg, as are the next three.
        draws: The length of each chain in the first run.
        chains: How many.
        budget: The most draws that each chain may have in all; by default 20 times `draws`.
        scheduler: A Dask address or client, or an `Executor`, to send each run to.
        resume: A folder that keeps finished runs.
        brief: Take fewer of a large table's rows and inputs, as `zoo validate` does when no model is named.

    >>> result = zoo.validate("lasso", data)
    >>> result.verdict, result.legs["model"].scope
    """
    require(isinstance(data, Data), "data", type(data), "zoo.Data(X, y) or zoo.read(file, target)")
    options: dict[str, object] = {
        "sampler": None if sampler == "nuts" else sampler,
        "draws": draws,
        "chains": None if chains == Settings.chains else chains,
        "budget": budget,
        "brief": brief or None,
    }
    settings, draws, budget = run_settings(jobs.study_seed(seed, resume), sampler, draws, chains, budget)
    start, given = time.perf_counter(), as_method(model)
    part, cut = subset(given, data, brief)
    run: Runner = partial(jobs.run, scheduler=scheduler, resume=resume)
    expected = pace.here(expected_seconds(given, data, brief), parts=1)
    with task(f"Validating {name_of(given)}", expected) as progress, threadpool_limits(1, "blas"):
        posterior = conditioned(given, part)[2]
        unresolved = given.for_inputs(part.described())
        problem = _within_reach(unresolved, Problem(posterior.model, posterior.data, cut))
        if brief:
            problem = problem.on_at_most(given.brief_rows)
        engine, referee = EngineLeg(problem), ModelLeg(problem.method.solvable(problem), settings.sampler, chains)
        engine.progress, referee.progress = lambda done: progress(done / 2), lambda done: progress((1 + done) / 2)
        audit = []
        if not problem.reductions:
            engine.posterior = posterior  # the very one that `fit` makes
            audit = list(problem.method.audit(unresolved, problem.data))
        engine_check, first = _engine_leg(engine, audit, part.features, settings.seed, run)
        legs = {"model": _model_leg(referee, part.features, settings.seed, draws, budget, run), "engine": engine_check}
    default = Fit(given, data, posterior, first.sample, Settings(settings.seed), first.form, first.seconds)
    tested = None if problem.reductions else default
    return Validation(given, data, part, legs, settings.seed, time.perf_counter() - start, tested, options)


def _within_reach(given: Method, problem: Problem[Method]) -> Problem[Method]:
    """As much of the problem as a PyMC model can be evaluated on."""
    X, y = problem.data.X, problem.data.y
    if (
        FAMILIES[problem.method.family_name].link == "identity"
        and np.spacing(np.abs(y).max()) * np.sqrt(len(y)) > OFFSET * y.std() > 0
    ):
        centred = dataclasses.replace(problem.data, y=y - np.median(y))
        resolved = given.resolve(X, centred.y, **centred.extras)
        problem = problem.reduced("with the target's offset taken out", resolved, centred)
    return problem.method.affordable(problem)


def _scope(*reductions: str) -> str:
    words = ", ".join(filter(None, reductions))
    return f"checked {words}" if words else ""


def _model_leg(leg: ModelLeg, features: Sequence[str], seed: int, draws: int, budget: int, run: Runner) -> "Outcome":
    start, referee, labels = time.perf_counter(), leg.referee, leg.labels(features)
    if referee is None:
        nothing = Agreement.inapplicable("The method has no closed form on these data, so its model was not tested.")
        trial = Trial("inconclusive", nothing, Sample({}, label(leg.sampler)), Reference({}))
        return Outcome(trial, labels, seed, 0.0, "not checked, for want of a closed form")

    def sample(seed: int, draws: int) -> Sample:
        return run(ModelLeg.sample, [(leg, seed, draws)])[0]

    trial = settle(sample, partial(Reference.of, referee), labels, seed=seed, draws=draws, budget=budget)
    return Outcome(trial, labels, seed, time.perf_counter() - start, _scope(*leg.problem.reductions, referee.scope))


def _engine_leg(
    leg: EngineLeg, audit: list[Comparison], features: Sequence[str], seed: int, run: Runner
) -> tuple["Outcome", DefaultFit]:
    """The leg, and its first fit, which is the user's own. More fits, from other seeds, add precision."""
    start, labels = time.perf_counter(), leg.labels(features)
    (first,) = run(EngineLeg.fit, [(leg, seed)])
    comparisons = (*audit, *first.comparisons)
    unused, length = [first], first.tested.draws[POSITION].shape[1]

    def sample(seed: int, draws: int) -> Sample:
        rng, made = np.random.default_rng(seed), list[Sample]()
        while sum(each.draws[POSITION].shape[1] for each in made) < draws:
            made.append((unused.pop() if unused else run(EngineLeg.fit, [(leg, int(rng.integers(2**31)))])[0]).tested)
        return reduce(joined, made)

    shown = [name for name in first.tested.draws if name not in (POSITION, SCORE)]
    target = Target(shown, partial(leg.test, labels=labels))
    # Once a comparison has failed, or the chains are plainly apart, more fits would change nothing.
    settled = not all(each.agrees for each in comparisons) or any(n.verdict != "pass" for n in first.sample.notes)
    budget = length if settled or first.sample.sampler == ENSEMBLE else MOST_FITS * length
    trial = settle(sample, lambda rng: target, labels, seed=seed, draws=length, budget=budget)
    scope = _scope(*leg.problem.reductions, "within each run of an ensemble" * (first.sample.sampler == ENSEMBLE))
    return Outcome(trial, labels, seed, time.perf_counter() - start, scope, comparisons), first


@dataclass(frozen=True, eq=False, repr=False)
class Outcome(Check):
    """One leg of a validation: tests of draws and, for the engine, `comparisons` at those draws."""

    comparisons: tuple[Comparison, ...] = ()

    @property
    def verdict(self) -> Verdict:
        if not all(each.agrees for each in self.comparisons):
            return "fail"
        return self.trial.verdict

    def summary(self) -> list[str]:
        """The reasons for the verdict."""
        if faults := [str(each) for each in self.comparisons if not each.agrees]:
            return faults + self.trial.agreement.findings()
        agreed = ["At those draws, its predictions are the formulas' and the model's."] if self.comparisons else []
        first, *rest = self.trial.summary()
        return [first, *agreed, *rest] if self.verdict == "pass" else [first, *rest]

    def advice(self) -> list[str]:
        """What to do next; nothing after a pass."""
        if self.verdict == "pass":
            return []
        if not self.trial.sample.draws:
            return ["`calibrate` tests a model with a proper prior, and needs no closed form."]
        if not isinstance(self.trial.reference, Target):
            return self.trial.advice()
        return ['Fit with form="whitened", which samples the PyMC model itself, and see whether the answer changes.']

    def to_dict(self) -> dict[str, Any]:
        comparisons = [dataclasses.asdict(each) | {"agrees": each.agrees} for each in self.comparisons]
        return super().to_dict() | {"comparisons": comparisons}


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Result):
    """`legs["model"]` and `legs["engine"]` each have a verdict and a scope. The whole has the worse verdict."""

    model: Method
    data: Data
    part: Data  # what the model was resolved on
    legs: dict[str, Outcome]
    seed: int
    seconds: float
    tested_fit: Fit | None  # the default fit, if the engine leg ran on the whole problem
    options: dict[str, object]  # its keywords, None where they were left alone

    @property
    def verdict(self) -> Verdict:
        return worst(leg.verdict for leg in self.legs.values())

    @property
    def scope(self) -> str:
        """What either leg left out; empty if both took the whole problem."""
        return "; ".join(f"{name} leg {leg.scope}" for name, leg in self.legs.items() if leg.scope)

    @property
    def sampler(self) -> str:
        """That of the model leg."""
        return self.legs["model"].sampler

    @property
    def table(self) -> pd.DataFrame:
        """A row for each test of either leg."""
        return pd.concat([leg.table.assign(leg=name) for name, leg in self.legs.items()], ignore_index=True)

    @property
    def unseen(self) -> dict[str, float]:
        """The errors that would have been caught 95 times in 100, in whichever leg sees them less well."""
        each = [leg.unseen for leg in self.legs.values()]
        return {kind: max(sizes.get(kind, 0) for sizes in each) for sizes in each for kind in sizes}

    @property
    def title(self) -> str:
        return f"{name_of(self.model)} on {self.data.target}"

    @cached_property
    def fit(self) -> Fit:
        """The default fit, which the page shows. Unless it was tested, it is of part of a large table."""
        return self.tested_fit or fit(self.model, some_rows(self.part, bool(self.options["brief"])), seed=self.seed)

    @cached_property
    def model_check(self) -> ModelCheck:
        """That of `fit`."""
        found = self.fit.model_check
        return dataclasses.replace(found, notes=(*found.notes, self._fit_scope)) if self._fit_scope else found

    @property
    def _fit_scope(self) -> str:
        """A sentence on what `fit` leaves out; empty if it is of the whole table."""
        sizes = zip(self.fit.data.X.shape, self.data.X.shape, ("rows", "inputs"), strict=True)
        parts = [f"{some:,} of the table's {every:,} {what}" for some, every, what in sizes if some < every]
        return f"To save time, the model was fitted to {' and '.join(parts)}. `zoo fit` takes all." if parts else ""

    def page(self) -> "Page":
        from zoo.reporting.pages.validation import page

        return page(self)

    def to_dict(self) -> dict[str, Any]:
        """The model leg's figures stand at the top too, under the verdict and scope of the whole."""
        legs = {name: leg.to_dict() for name, leg in self.legs.items()}
        return legs["model"] | {
            "model": repr(self.model),
            "target": self.data.target,
            "rows": len(self.data),
            "verdict": self.verdict,
            "scope": self.scope,
            "summary": [sentence for leg in self.legs.values() for sentence in leg.summary()],
            "advice": [step for leg in self.legs.values() for step in leg.advice()],
            "unseen": self.unseen,
            "table": self.table.to_dict(orient="records"),
            "legs": legs,
            "model_check": self.model_check.to_dict(),
            "seconds": self.seconds,
        }

    def __str__(self) -> str:
        parts = [f"{self.title}: {self.verdict}" + (f": {self.scope}" if self.scope else "")]
        for name, leg in self.legs.items():
            parts.append(f"{LEGS[name]}: {str(leg).partition(': ')[2]}")
        return "\n\n".join([*parts, str(self.model_check)])


LEGS = {"model": "Model leg, MCMC against the closed form", "engine": "Engine leg, the default fit against the model"}
