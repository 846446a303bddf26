"""One entry's part in a race: ever longer runs, each timed and held to the right answer, until one settles it."""

import dataclasses
import gc
import math
import pickle
import time
from dataclasses import dataclass
from typing import Literal, Self

import cloudpickle
import numpy as np

from zoo.diagnostics.convergence import convergence, element_names
from zoo.inference.routes import Route
from zoo.models import Array, Draws, HasMarginals, Method, Problem, Sample, in_chains, spaced
from zoo.studies.check.agreement import REFERENCE_DRAWS, RHAT, Agreement, Reference, agree
from zoo.studies.terminal import reason
from zoo.tables import Data

CHAINS = 4
FIRST_DRAWS, MOST_DRAWS = 200, 200_000  # in each chain
MOST_CELLS = 50_000_000  # numbers in one run's draws
MOST_ELEMENTS = 50  # of one variable, to compare
LEAST_REFERENCE_ESS = 4000  # against a rougher reference no entry can be shown to be right
PLAINLY_OFF = 2  # times the limit of a test. A narrower failure is retested on the next run.
WARM_UP_SECONDS = 5  # a first run of a method's own route is repeated if it took less: most of it was loading

type Outcome = Literal["right", "unsettled", "failed", "wrong"]


@dataclass(frozen=True)
class Round:
    """One run. Times are CPU seconds, summed over chains, so the number of cores does not enter."""

    draws: int
    seconds: float
    error: float
    r_hat: float
    ess_bulk: float
    ess_tail: float
    divergences: float  # NaN for a sampler that has none


@dataclass(frozen=True)
class Entry:
    sampler: str
    form: str
    outcome: Outcome
    reason: str = ""
    rounds: tuple[Round, ...] = ()
    compile_seconds: float = math.nan
    notes: tuple[str, ...] = ()  # the sampler's own

    @property
    def name(self) -> str:
        return f"{self.sampler} ({self.form})"


@dataclass(frozen=True)
class Answer:
    """What the entries are held to."""

    reference: bytes  # pickled once, so that a resumed race finds the very same arguments
    shapes: dict[str, tuple[int, ...]]  # of the variables that are compared
    text: str
    exact: bool
    sound: bool  # False for a reference run that has not itself converged

    @classmethod
    def of(cls, whole: Reference, text: str, *, exact: bool, sound: bool = True) -> Self:
        shapes, draws = {name: x.shape[2:] for name, x in whole.draws.items()}, _few(whole.draws)
        marginals = {name: x for name, x in whole.marginals.items() if math.prod(shapes.get(name, ())) <= MOST_ELEMENTS}
        reference = Reference(draws, marginals, whole.independent)
        reference.exact  # noqa: B018 (found once, for all entries)
        return cls(cloudpickle.dumps(reference), shapes, text, exact, sound)


class _Overrun(Exception):
    pass


class _Runner:
    """Timed runs of one sampler on one form of a model, which share a budget of CPU seconds for sampling."""

    def __init__(self, model: Method, data: Data, sampler: str, form: str, budget: float) -> None:
        self.model, self.data, self.sampler, self.form, self.left = model, data, sampler, form, budget
        self.posterior = model.condition(data.X, data.y)
        self.route = Route(self.posterior, sampler, "auto" if form == "fast" else form)
        self.compile_seconds, self.began = math.nan, math.inf
        if form == "fast" and sampler not in ("auto", "exact") and self.route.chosen[1] != "fast":
            raise ValueError("this model has no fast form")

    def run(self, draws: int, rng: np.random.Generator) -> tuple[Sample, float]:
        called, self.began = time.process_time(), math.inf
        try:
            sample = self._sample(draws, rng)
        finally:
            gc.unfreeze()
            if math.isnan(self.compile_seconds) and self.began < math.inf:
                self.compile_seconds = self.began - called
        seconds = time.process_time() - self.began
        self.left -= seconds
        return sample, seconds

    def progress(self, fraction: float) -> None:
        """The first call starts the clock."""
        if self.began == math.inf:
            gc.freeze()  # or a sweep of all that compiling left behind could land in the timing
            self.began = time.process_time()
        if time.process_time() - self.began > self.left:
            raise _Overrun

    def _sample(self, draws: int, rng: np.random.Generator) -> Sample:
        route = self.route
        if route.is_own:  # conditioned afresh, or it would find its factorisations ready and seem free
            self.progress(0.0)
            route = Route(self.model.condition(self.data.X, self.data.y), self.sampler, "auto")
        sample, self.form = route.run(int(rng.integers(2**31)), CHAINS, draws, self.progress)
        return sample

    def first(self, rng: np.random.Generator) -> tuple[Sample, float]:
        """A method's own route does not say when its compiling ends, so a repeat of the same run tells."""
        state = rng.bit_generator.state
        sample, seconds = self.run(FIRST_DRAWS, rng)
        if self.route.is_own and seconds < WARM_UP_SECONDS:
            rng.bit_generator.state, self.left = state, self.left + seconds
            sample, warm = self.run(FIRST_DRAWS, rng)
            self.compile_seconds, seconds = max(seconds - warm, 0.0), warm
        return sample, seconds

    def monitored(self, sample: Sample) -> Draws:
        return in_chains(self.posterior.model.monitored(sample.flat, self.posterior.data), CHAINS)


def _longer(sample: Sample, factor: float) -> int:
    """The next run's draws in each chain; 0 if it would be past the limits."""
    draws = next(iter(sample.draws.values())).shape[1]
    most = min(MOST_DRAWS, MOST_CELLS * draws // sum(x.size for x in sample.draws.values()))
    wanted = min(math.ceil(draws * np.clip(factor, 1.5, 5)), most)
    return wanted if wanted > 1.2 * draws else 0


def find_answer(model: Method, data: Data, seed: int, budget: float) -> Answer:
    """The closed form; or the referee, if it covers the whole posterior; or a long run of the default route."""
    rng, runner = np.random.default_rng([seed, 0]), _Runner(model, data, "auto", "fast", budget)
    posterior, exact = runner.posterior, f"the exact posterior ({model.refereed_by or 'its closed form'})"
    try:
        sample, seconds = runner.run(REFERENCE_DRAWS // CHAINS if posterior.closed_form else 1000, rng)
    except _Overrun:
        raise ValueError("the run that finds the right answer did not end in time: raise the budget") from None
    draws = runner.monitored(sample) if sample.draws else {}
    if not draws:
        raise ValueError("there is nothing to race: this model has no posterior draws on these data")
    if posterior.closed_form:
        marginals = posterior.marginals() if isinstance(posterior, HasMarginals) else {}
        return Answer.of(Reference(draws, marginals, sample.independent), exact, exact=True)
    method = posterior.model
    referee = None if method.solvable(Problem(method, posterior.data)).reductions else posterior.referee()
    if referee is not None and not referee.scope:
        whole = Reference.of(referee, rng)
        # A referee's `f` is at inputs of its own choosing, which a sampler's draws know nothing of.
        if all(name != "f" and name in whole.draws for name in draws):
            return Answer.of(Reference({name: whole.draws[name] for name in draws}, whole.marginals), exact, exact=True)
    while True:
        size, table = next(iter(draws.values())).shape[1], convergence(_few(draws), {})
        ess, r_hat = table.ess_bulk.min(), table.r_hat.max()
        longer = _longer(sample, 1.2 * REFERENCE_DRAWS / ess) if ess < REFERENCE_DRAWS else 0
        if not longer or seconds * longer / size > runner.left:
            break
        try:
            sample, seconds = runner.run(longer, rng)
        except _Overrun:
            break
        draws = runner.monitored(sample)
    text = f"a long reference run ({sample.sampler}, {CHAINS} × {size:,} draws, ESS {ess:,.0f}, R-hat {r_hat:.3f})"
    sound = r_hat <= RHAT and ess >= LEAST_REFERENCE_ESS
    return Answer.of(Reference(draws, independent=sample.independent), text, exact=False, sound=bool(sound))


def _picked(size: int) -> Array:
    """Hundreds of nearly equal comparisons would only slow and blunt the tests."""
    return spaced(size, MOST_ELEMENTS)


def _few(draws: Draws) -> Draws:
    """Each variable, or evenly spaced elements of a large one."""
    return {
        name: x if x[0, 0].size <= MOST_ELEMENTS else x.reshape(*x.shape[:2], -1)[..., _picked(x[0, 0].size)]
        for name, x in draws.items()
    }


def _judged(runner: _Runner, sample: Sample, seconds: float, answer: Answer) -> tuple[Round, Agreement]:
    # Where the forms hold a variable at different rows, only the others can be compared.
    draws = {name: x for name, x in runner.monitored(sample).items() if answer.shapes.get(name) == x.shape[2:]}
    if not draws:
        raise ValueError(f"this form has none of the variables to compare: {', '.join(answer.shapes)}")
    labels = runner.posterior.model.labels(runner.data.features, runner.data.X)
    for name, x in draws.items():
        if x[0, 0].size > MOST_ELEMENTS:
            elements = np.array(element_names(name, x.shape[2:], labels))[_picked(x[0, 0].size)]
            labels[name] = name, [element[len(name) + 1 : -1] for element in elements]
    draws, reference = _few(draws), pickle.loads(answer.reference)
    if len(draws) < len(reference.draws):
        reference = dataclasses.replace(reference, draws={name: reference.draws[name] for name in draws})
    found = agree(draws, reference, independent=sample.independent, labels=labels)
    table, size = convergence(draws, {}), next(iter(draws.values())).shape[1]
    diverged = int(sample.stats["diverging"].sum()) if "diverging" in sample.stats else math.nan
    last = Round(size, seconds, found.error, table.r_hat.max(), table.ess_bulk.min(), table.ess_tail.min(), diverged)
    return last, found


def run_entry(model: Method, data: Data, sampler: str, form: str, answer: Answer, seed: int, budget: float) -> Entry:
    """Never raises: what goes wrong is the entry's reason."""
    rng = np.random.default_rng([seed, 1, *f"{sampler} {form}".encode()])
    rounds: list[Round] = []
    runner: _Runner | None = None
    notes: tuple[str, ...] = ()

    def ended(outcome: Outcome, why: str = "") -> Entry:
        if runner is None:
            return Entry(sampler, form, outcome, why)
        return Entry(sampler, runner.form, outcome, why, tuple(rounds), runner.compile_seconds, notes)

    try:
        runner = _Runner(model, data, sampler, form, budget)
        (sample, seconds), doubted = runner.first(rng), False
        while True:
            last, found = _judged(runner, sample, seconds, answer)
            rounds.append(last)
            notes = tuple(note.text for note in sample.notes)
            if found.verdict == "pass":
                return ended("right")
            if found.verdict == "fail" and (doubted or found.excess > PLAINLY_OFF):
                return ended("wrong", found.findings(1)[0])
            doubted, longer = found.verdict == "fail", _longer(sample, 1.3 * found.shortfall if found.converged else 5)
            if not longer:
                return ended("unsettled", f"At the limit on draws, {_lacking(rounds[-1])}.")
            if _least_seconds(rounds, longer) > 1.5 * runner.left:
                raise _Overrun
            sample, seconds = runner.run(longer, rng)
    except _Overrun:
        if not rounds:
            return ended("failed", f"Its first run overran the budget of {budget:g} s.")
        return ended("unsettled", f"Within the budget of {budget:g} s, {_lacking(rounds[-1])}.")
    except Exception as error:
        return ended("failed", reason(error))


def _least_seconds(rounds: list[Round], draws: int) -> float:
    """What a longer run would take, by the line through the first and last: 0 until there are two."""
    first, last = rounds[0], rounds[-1]
    if first.draws == last.draws:
        return 0.0
    return last.seconds + (draws - last.draws) * (last.seconds - first.seconds) / (last.draws - first.draws)


def _lacking(last: Round) -> str:
    if last.r_hat > RHAT:
        return f"the chains still disagree (R-hat {last.r_hat:.2f})"
    return f"an error of 0.1 sd could not be ruled out (ESS {min(last.ess_bulk, last.ess_tail):,.0f})"
