"""Which sampler gets the right answer soonest?"""

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from threadpoolctl import threadpool_limits

from zoo.diagnostics.diagnosis import listed
from zoo.inference.routes import OWN, require_sampler
from zoo.inference.samplers import Sampler, SamplerLike, available, label
from zoo.models import FastForm, Method, Model, OwnSampler, Progress, Referee, as_method, cores, require, require_count
from zoo.runtime import jobs
from zoo.runtime.progress import task
from zoo.storage.axes import require_same_order
from zoo.storage.traces import TraceLike, load_tree
from zoo.studies.check.references import Formula
from zoo.studies.check.standards import is_model, standard
from zoo.studies.check.targets import model_axes
from zoo.studies.check.verdict import Target
from zoo.studies.problems import Problem
from zoo.studies.terminal import reason
from zoo.tables import Data

from .answers import Answer, GivenAnswer, answer_to_method, answer_to_problem
from .crosscheck import crosschecked
from .entries import Attempt, Entry, run_entry
from .result import Race
from .series import Series
from .subjects import MethodForm, ModelForm, Subject

BUDGET, SERIES_BUDGET = 30, 10  # CPU seconds for each entry and seed
REFERENCE_BUDGETS = 5  # a reference run may take as long as this many entries
COMPILING = 240  # seconds on the clock, beyond four times the budget, before an entry's process is killed
MOST_SEEDS = 100
LOW_RANK = Sampler("nuts", adaptation="low_rank")  # outside a race, `nuts` turns to this when it crawls

type Samplers = SamplerLike | Sequence[SamplerLike] | Mapping[str, SamplerLike]
type ReferenceLike = Model | TraceLike | Formula | Referee | None
type Entrants = list[tuple[Subject, str, SamplerLike]]
"""What runs: each entry's subject, and its sampler with that one's name."""


def race(
    model: "Method | str | Model | Problem | Mapping[str, Model] | Mapping[str, Problem]",
    data: Any = None,
    samplers: Samplers | None = None,
    *,
    reference: ReferenceLike = None,
    seed: int | None = None,
    seeds: int = 1,
    form: str = "both",
    budget: float | None = None,
    scheduler: jobs.Scheduler | None = None,
    resume: str | Path | None = None,
) -> Race | Series:
    """Run each sampler, for ever longer, until its draws agree with the right posterior or are shown not to.

    Args:
        model: A zoo method; a `pm.Model`; a dict of several that share named variables; or one of `zoo.problems`, or
            a dict of those, which gives a race for each.
        data: A method's data. After a PyMC model, the `reference` may stand here.
        samplers: Names, `Sampler` objects or functions, in a list or a dict that names them. All that are installed,
            if it is left out.
        reference: The right answer, in any form that `check` takes. Without one, a method or problem has its own,
            and a PyMC model's entries are held to its gradient and to one another.
        seed, seeds: Each entry is repeated `seeds` times, which gives its time an interval.
        form: Of a method: "textbook", "whitened", "fast", or "both" the first and the last.
        budget: CPU seconds of sampling for each entry and seed: 30, or 10 in a series of problems.
        scheduler, resume: A Dask cluster to run the entries on, and a folder that keeps those that are finished.

    Example:
        >>> zoo.race({"centred": centred, "non-centred": other}, samplers=["nuts", "smc"], seeds=5).table
    """
    several = isinstance(model, Mapping) and len(model) > 0 and all(isinstance(x, Problem) for x in model.values())
    budget = (SERIES_BUDGET if several else BUDGET) if budget is None else budget
    require(isinstance(budget, int | float) and 0 < budget < math.inf, "budget", budget, "a positive number of seconds")
    require_count("seeds", seeds, 1, MOST_SEEDS)
    named = _named(samplers)
    racing = _Racing(named, jobs.study_seed(seed, resume), seeds, budget, {"scheduler": scheduler, "resume": resume})
    if not (is_model(model) or isinstance(model, Mapping | Problem)):
        return racing.method(as_method(model), data, form, reference)
    require(form == "both", "form", form, "left out for a PyMC model, which runs as it is written")
    if isinstance(data, Data) or (data is not None and reference is not None):
        raise ValueError("a PyMC model holds its own data: give only a reference, such as {'x': stats.norm(0, 1)}")
    reference = reference if data is None else data
    if not (several or isinstance(model, Problem)):
        return racing.models(model if isinstance(model, Mapping) else {"": model}, reference)
    require(reference is None, "reference", reference, "left out for a problem, which has its own")
    chosen = {model.name: model} if isinstance(model, Problem) else dict(model)  # type: ignore[arg-type]
    series = racing.problems(chosen)
    return series if several else next(iter(series.races.values()))


def _named(samplers: Samplers | None) -> dict[str, SamplerLike] | None:
    """Each sampler under the name that its row will have."""
    if samplers is None:
        return None
    if isinstance(samplers, Mapping):
        named = {str(name): sampler for name, sampler in samplers.items()}
        listing = list(named.values())
    else:
        listing = [samplers] if isinstance(samplers, str) or not isinstance(samplers, Sequence) else list(samplers)
    require(len(listing), "samplers", samplers, "a list of at least one sampler")
    for sampler in listing:
        require_sampler(sampler)
    if isinstance(samplers, Mapping):
        return named
    named = {}
    for sampler in listing:
        if named.setdefault(label(sampler), sampler) != sampler and callable(sampler):
            raise ValueError(f"two samplers are called {label(sampler)}: give a dict of them, with a name for each")
    return named


@dataclass(frozen=True)
class _Racing:
    """What every kind of race shares."""

    samplers: dict[str, SamplerLike] | None
    seed: int
    seeds: int
    budget: float
    where: dict[str, Any]

    def method(self, given: Method, data: Data, form: str, reference: ReferenceLike) -> Race:
        require(isinstance(data, Data), "data", type(data), "zoo.Data(X, y) or zoo.read(file, target)")
        known = form in ("both", "textbook", "whitened", "fast")
        require(known, "form", form, '"both", "textbook", "whitened" or "fast"')
        fast = MethodForm(given.for_inputs(data.described()), data, "fast")
        entrants = method_entrants(fast.method, data, self.samplers, form)
        answer: Answer
        with self._task(len(entrants)) as progress:
            if reference is None:
                (answer,) = jobs.run(
                    answer_to_method, [(fast, self.seed, REFERENCE_BUDGETS * self.budget)], **self.where
                )
            else:
                answer = _given(reference, {"": fast.model})
            (entries,) = self._run([(entrants, answer)], progress)
        options = self._options(model=repr(given), form=form, reference=None if reference is None else ...)
        return Race(given, data, entries, answer, self.seed, self.seeds, self.budget, options)

    def models(self, models: Mapping[str, Model], reference: ReferenceLike) -> Race:
        fine = len(models) and all(map(is_model, models.values()))
        require(fine, "a dict to race", models, "of pm.Models, or of problems from zoo.problems")
        answer = _given(reference, models)
        entrants = [entry for form, model in models.items() for entry in self._entrants(ModelForm(model, str(form)))]
        with self._task(len(entrants)) as progress:
            (entries,) = self._run([(entrants, answer)], progress)
        if reference is None:
            their_models = [subject.model for subject, *_ in entrants]
            entries = tuple(crosschecked(entries, their_models, answer.variables, self.seed))
        options = self._options(model=..., reference=None if reference is None else ...)
        return Race(None, None, entries, answer, self.seed, self.seeds, self.budget, options)

    def problems(self, problems: Mapping[str, Problem]) -> Series:
        entrants = [self._entrants(ModelForm(problem)) for problem in problems.values()]
        with self._task(sum(map(len, entrants))) as progress:
            answers = jobs.run(answer_to_problem, [(each, self.seed) for each in problems.values()], **self.where)
            results, races = self._run(list(zip(entrants, answers, strict=True)), progress), {}
        for (name, problem), entries, answer in zip(problems.items(), results, answers, strict=True):
            options = self._options(problems=[problem.name])
            races[name] = Race(problem, None, entries, answer, self.seed, self.seeds, self.budget, options)
        options = self._options(problems=[problem.name for problem in problems.values()])
        return Series(races, self.seed, self.seeds, self.budget, options)

    def _entrants(self, subject: ModelForm) -> Entrants:
        everyone: list[SamplerLike] = [*available(), LOW_RANK]
        samplers = self.samplers or {label(each): each for each in everyone}
        for sampler in samplers.values():
            require(sampler not in OWN, "a PyMC model's sampler", sampler, "such as nuts: only a method has its own")
        return [(subject, name, sampler) for name, sampler in samplers.items()]

    def _task(self, entries: int) -> AbstractContextManager[Progress]:
        """An entry typically takes half its budget, and a few seconds to compile."""
        return task("Racing", entries * (self.seeds * self.budget / 2 + 3) / max(min(cores(), entries), 1))

    def _run(self, races: Sequence[tuple[Entrants, Answer]], progress: Progress) -> list[tuple[Entry, ...]]:
        """The entries of all these races, as one set of jobs."""
        arguments = [
            (subject, name, _sendable(sampler), answer, self.seed, self.seeds, self.budget)
            for entrants, answer in races
            for subject, name, sampler in entrants
        ]
        limit = 4 * self.seeds * self.budget + COMPILING
        results = iter(jobs.run(run_entry, arguments, progress=progress, limit=limit, **self.where))

        def entry(subject: Subject, name: str, result: Entry | jobs.Lost) -> Entry:
            if isinstance(result, jobs.Lost):
                return Entry(name, subject.form, (Attempt("failed", f"It was lost: {result.reason}."),))
            return result

        return [tuple(entry(subject, name, next(results)) for subject, name, _ in entrants) for entrants, _ in races]

    def _options(self, **subject: Any) -> dict[str, Any]:
        """The keywords that repeat the run, with `...` for what was in memory."""
        given = (self.samplers or {}).items()
        spelled = all(isinstance(sampler, str | Sampler) and label(sampler) == name for name, sampler in given)
        samplers = None if self.samplers is None else list(self.samplers) if spelled else ...
        seeds = self.seeds if self.seeds > 1 else None
        return subject | {"samplers": samplers, "seeds": seeds, "budget": self.budget, "seed": self.seed}


def method_entrants(method: Method, data: Data, samplers: Mapping[str, SamplerLike] | None, form: str) -> Entrants:
    """Each sampler on each form. A method's own route counts as fast."""
    posterior = method.condition(data.X, data.y, **data.extras)
    has_fast = isinstance(posterior, FastForm) and posterior.collapsed() is not None
    forms = [form] if form != "both" else ["textbook", "fast"] if has_fast else ["textbook"]
    if samplers is None:
        has_own = form in ("both", "fast") and isinstance(posterior, OwnSampler)
        own = ["exact" if posterior.closed_form else "auto"] if has_own else []
        samplers = {name: name for name in [*own, *available()]}
    return [
        (MethodForm(method, data, each), name, sampler)
        for name, sampler in samplers.items()
        for each in (["fast"] if sampler in OWN and form in ("both", "fast") else forms)
    ]


def _given(reference: ReferenceLike, models: Mapping[str, Model]) -> GivenAnswer:
    """The answer for these models. A reference that does not fit one of them is refused before anything runs."""
    first, *others = every = [model_axes(model) for model in models.values()]
    shared = [name for name in first if all(name in axes for axes in others)]
    if not shared:
        raise ValueError(f"the models {listed(list(models))} share no named variable, so they cannot be compared")
    if reference is None:
        for name in shared:
            for form, axes in zip(list(models)[1:], others, strict=True):
                require_same_order(axes[name], first[name], f"{name} in the model {form}")
        return GivenAnswer({}, shared)
    if isinstance(reference, str | Path):  # read now, as a worker may be on another machine
        reference = load_tree(reference)
    with threadpool_limits(1, "blas"):  # as in a job, since the number of threads changes the rounding
        standards = {
            str(form): standard(reference, axes, model)
            for (form, model), axes in zip(models.items(), every, strict=True)
        }
    tested: list[str] = []
    for refer, _ in standards.values():
        right = refer(np.random.default_rng(0))
        tested += right.variables if isinstance(right, Target) else right.draws
    return GivenAnswer(standards, list(dict.fromkeys(tested)), right.scope)


def _sendable(sampler: SamplerLike) -> SamplerLike:
    """The sampler or, if it cannot go to a worker process, one that says so there."""
    try:
        cloudpickle.dumps(sampler)
    except Exception as error:
        why = f"It cannot be sent to a worker process: {reason(error)}"

        def unsent(model: Model, draws: int, chains: int, seed: int) -> None:
            raise ValueError(why)

        return unsent
    return sampler
