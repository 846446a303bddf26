"""One entry's part in a race: ever longer runs, each timed and held to the right answer, until one settles it."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from zoo.diagnostics.convergence import convergence
from zoo.inference.samplers import SamplerLike
from zoo.models import Draws, Sample
from zoo.studies.check.agreement import RHAT, Agreement
from zoo.studies.check.verdict import CLEAR
from zoo.studies.terminal import reason

from .answers import Answer, GivenAnswer, Test, few
from .subjects import Subject, Unsuited
from .timing import LEAST_GROWTH, Overrun, Timer, longer

PLAINLY_OFF = 2  # times the limit of a test: enough to convict on one run, where the budget allows no other
MUTUAL_ESS = 10_000  # what two runs each need to rule out an error of 0.1 sd between them
KEPT_DRAWS, KEPT_CELLS = 4000, 500_000  # of a chain, and of a run, for holding entries to one another

type Outcome = Literal["right", "unsettled", "failed", "wrong"]
ORDER: tuple[Outcome, ...] = ("right", "unsettled", "failed", "wrong")  # a confident wrong answer is worse than none


@dataclass(frozen=True)
class Round:
    """One run. Its time and its counts of evaluations are summed over chains, and include warm-up."""

    draws: int = 0
    seconds: float = math.nan
    gradients: float = math.nan
    densities: float = math.nan
    error: float = math.nan


@dataclass(frozen=True)
class Mixing:
    """The worst figures of any quantity in a run."""

    r_hat: float = math.nan
    ess_bulk: float = math.nan
    ess_tail: float = math.nan
    divergences: float = math.nan  # NaN for a sampler that has none

    @classmethod
    def of(cls, draws: Draws, sample: Sample) -> Self:
        table = convergence(few(draws), {})
        diverged = int(sample.stats["diverging"].sum()) if "diverging" in sample.stats else math.nan
        return cls(table.r_hat.max(), table.ess_bulk.min(), table.ess_tail.min(), diverged)


@dataclass(frozen=True)
class Attempt:
    """An entry's runs from one seed, and what came of them."""

    outcome: Outcome
    reason: str = ""
    rounds: tuple[Round, ...] = ()
    mixing: Mixing = Mixing()  # of the last run
    notes: tuple[str, ...] = ()  # the sampler's own, and what a pass says nothing of
    cause: Literal["", "unsuited", "overran", "untested"] = ""  # "untested": converged, but its model has no test
    draws: Draws = field(default_factory=dict, repr=False)  # thinned, and only where there is no reference

    @property
    def last(self) -> Round:
        return self.rounds[-1] if self.rounds else Round()


@dataclass(frozen=True)
class Entry:
    """A sampler on one form of the model, with an attempt for each seed."""

    sampler: str
    form: str
    attempts: tuple[Attempt, ...]
    compile_seconds: float = math.nan

    @property
    def name(self) -> str:
        return f"{self.sampler} ({self.form})" if self.form else self.sampler

    @property
    def outcome(self) -> Outcome:
        """The worst of any seed's."""
        return max((attempt.outcome for attempt in self.attempts), key=ORDER.index)

    @property
    def shown(self) -> Attempt:
        """The attempt that stands for all: of those with the entry's outcome, the one of middling time."""
        alike = [attempt for attempt in self.attempts if attempt.outcome == self.outcome]
        return sorted(alike, key=lambda attempt: attempt.last.seconds)[len(alike) // 2]

    @property
    def seeds_right(self) -> int:
        return sum(attempt.outcome == "right" for attempt in self.attempts)

    @property
    def reason(self) -> str:
        if 0 < self.seeds_right < len(self.attempts):
            return f"{self.shown.reason} It was right on {self.seeds_right} of {len(self.attempts)} seeds."
        return self.shown.reason


def run_entry(
    subject: Subject, name: str, sampler: SamplerLike, answer: Answer, seed: int, seeds: int, budget: float
) -> Entry:
    """Never raises: what goes wrong is the entry's reason."""
    try:
        sampling = subject.sampling(sampler)
        test = answer.test(subject, sampling, np.random.default_rng([seed, 0]))
    except Exception as error:
        return Entry(name, subject.form, (_failed(error),))
    timer, attempts = Timer(sampling, budget, function=callable(sampler)), []
    alone = isinstance(answer, GivenAnswer) and not answer.standards
    for rng in np.random.default_rng([seed, 1, *f"{name} {subject.form}".encode()]).spawn(seeds):
        timer.left = budget
        attempts.append(_AttemptInProgress(timer, test, budget, keeps_draws=alone).attempt(rng))
        if attempts[-1].outcome == "failed":  # or a sampler that hangs would be waited for on every seed
            break
    return Entry(name, timer.form or subject.form, tuple(attempts), timer.compile_seconds)


def _failed(error: BaseException) -> Attempt:
    return Attempt("failed", reason(error), cause="unsuited" if isinstance(error, Unsuited) else "")


class _AttemptInProgress:
    """An attempt in progress. It holds the last run, and what was found of that and of the one before."""

    sample: Sample
    compared: Draws
    found: Agreement

    def __init__(self, timer: Timer, test: Test, budget: float, *, keeps_draws: bool) -> None:
        self.timer, self.test, self.budget, self.keeps_draws = timer, test, budget, keeps_draws
        self.rounds: list[Round] = []
        self.excesses: list[float] = []  # of each run that failed, in multiples of the limit; else NaN

    def attempt(self, rng: np.random.Generator) -> Attempt:
        try:
            self._judge(*self.timer.first(int(rng.integers(2**31))))
            while (ended := self._settled()) is None:
                draws = longer(self.sample, self._growth())
                if not draws:
                    return self._stopped("At the limit on draws")
                if (draws := self._affordable(draws)) < LEAST_GROWTH * self.rounds[-1].draws:
                    raise Overrun
                self._judge(*self.timer.run(int(rng.integers(2**31)), draws))
            return ended
        except Overrun:
            if not self.rounds:
                return Attempt("failed", f"Its first run overran the budget of {self.budget:g} s.", cause="overran")
            return self._stopped(f"Within the budget of {self.budget:g} s")
        except (Exception, SystemExit) as error:
            return dataclasses.replace(_failed(error), rounds=tuple(self.rounds))

    def _judge(self, sample: Sample, seconds: float) -> None:
        self.found, self.compared = self.test(sample)
        self.sample = sample
        draws = next(iter(sample.draws.values())).shape[1]
        self.rounds.append(Round(draws, seconds, sample.gradients, sample.densities, self.found.error))
        self.excesses.append(self.found.excess if self.found.verdict == "fail" and sample.converged else math.nan)

    def _settled(self) -> Attempt | None:
        if self.found.verdict == "pass":
            return self._ended("right")
        # A bias stands out more in a longer run. An error that more effort shrinks does not.
        if len(self.excesses) > 1 and self.excesses[-1] >= self.excesses[-2] and self.excesses[-1] > CLEAR:
            return self._ended("wrong", self.found.findings(1)[0])
        if self._untestable and self.sample.converged:
            mixing = Mixing.of(self.compared, self.sample)
            if not self.keeps_draws or (mixing.r_hat <= RHAT and mixing.ess_bulk >= MUTUAL_ESS):
                return dataclasses.replace(self._ended("unsettled", self.found.obstacle), cause="untested")
        return None

    @property
    def _untestable(self) -> bool:
        return bool(self.found.obstacle) and not self.found.tests

    def _growth(self) -> float:
        """How many times longer the next run should be."""
        near = self.found.converged and self.found.verdict != "fail" and not self._untestable
        return 1.3 * self.found.shortfall if near else math.inf

    def _affordable(self, draws: int) -> int:
        """As many of these draws as the budget allows, by the line through the first run and the last."""
        first, last = self.rounds[0], self.rounds[-1]
        spare = 0.9 * self.timer.left - last.seconds
        slope = (last.seconds - first.seconds) / max(last.draws - first.draws, 1)
        return 0 if spare < 0 else min(draws, last.draws + int(spare / max(slope, 1e-12)))

    def _stopped(self, limit: str) -> Attempt:
        """The end of an attempt that can go no further."""
        found, shrinking = self.found, len(self.excesses) > 1 and self.excesses[-1] < self.excesses[-2]
        if self.excesses[-1] > PLAINLY_OFF and not shrinking:
            return self._ended("wrong", found.findings(1)[0])
        ended = self._ended("unsettled")
        if not self.sample.converged:
            lacking = "its optimiser had not converged"
        elif not found.converged or ended.mixing.r_hat > RHAT:
            r_hat = np.fmax(found.rhat, ended.mixing.r_hat)
            lacking = f"the chains still disagree (R-hat {r_hat:.3f})" if r_hat < np.inf else "some chains never move"
        elif found.verdict == "fail":
            lacking = f"it was still off, though more effort may mend that. {found.findings(1)[0].rstrip('.')}"
        else:
            ess = min(ended.mixing.ess_bulk, ended.mixing.ess_tail)
            lacking = f"an error of 0.1 sd in a mean or 10% in an sd could not be ruled out (ESS {ess:,.0f})"
        return dataclasses.replace(ended, reason=f"{limit}, {lacking}. {found.obstacle}".strip())

    def _ended(self, outcome: Outcome, why: str = "") -> Attempt:
        sample, caveats = self.sample, self.found.caveats if outcome == "right" else ()
        notes = (*(note.text for note in sample.notes), *caveats)
        draws = _thinned(sample.draws) if self.keeps_draws else {}
        return Attempt(outcome, why, tuple(self.rounds), Mixing.of(self.compared, sample), notes, draws=draws)


def _thinned(draws: Draws) -> Draws:
    length, cells = next(iter(draws.values())).shape[1], sum(x[:, 0].size for x in draws.values())
    step = math.ceil(length / np.clip(KEPT_CELLS // cells, 100, KEPT_DRAWS))
    return {name: x[:, ::step].copy() for name, x in draws.items()}
