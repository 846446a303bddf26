"""From draws to a verdict: extend chains that are too short to judge, and retest what is borderline on fresh ones."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from zoo.models import Draws, Labels, Sample, Verdict

from .agreement import MIN_DRAWS, RHAT, Agreement, Reference, Tester, agree
from .dependence import MARGINALS_ONLY

BORDERLINE, CLEAR = 0.85, 1.5  # multiples of a test's limit, between which it is made again
BUDGET = 20  # times the first run's draws


@dataclass(frozen=True, eq=False)
class Target:
    """A posterior that is known by its density, and not by draws. It stands wherever a `Reference` can.

    Example:
        >>> target = Target(["x"], lambda run: stein(run.draws["x"], -run.draws["x"], ["x[0]", "x[1]"]))
        >>> trial = settle(run, lambda rng: target, {}, seed=1, draws=1000, budget=20_000)
    """

    variables: Sequence[str]  # those that are tested, and so shown
    test: Tester
    scope: str = ""  # the part of the posterior that it is limited to
    evidence: Tester | None = None  # of a claimed log evidence, which `judge` makes as well


@dataclass(frozen=True, eq=False)
class Trial:
    """The last comparison made, and the runs that led to it."""

    verdict: Verdict
    agreement: Agreement
    sample: Sample
    reference: Reference | Target
    runs: tuple[str, ...] = ()  # empty for a trace that was handed over

    @property
    def divergences(self) -> int:
        return int(np.sum(self.sample.stats.get("diverging", 0)))

    @property
    def crawled(self) -> bool:
        """Whether NUTS mostly ran out of tree depth, which makes each draw a hundred times as dear."""
        return bool(np.mean(self.sample.stats.get("reached_max_treedepth", 0)) > 0.5)

    @property
    def shape(self) -> tuple[int, ...]:
        """Chains, and draws in each."""
        return next((x.shape[:2] for x in self.sample.draws.values()), (0, 0))

    @property
    def variables(self) -> list[str]:
        """Those that were tested."""
        return list(self.reference.variables if isinstance(self.reference, Target) else self.reference.draws)

    @property
    def scope(self) -> str:
        """What the verdict is limited to; empty if the reference leaves out no part of its variables."""
        marginals = "marginals only" if MARGINALS_ONLY in self.agreement.caveats else ""
        return "; ".join(filter(None, [self.reference.scope, marginals]))

    def summary(self) -> list[str]:
        """The reasons for the verdict."""
        return list(self._reasons())

    def advice(self) -> list[str]:
        """What to do next; nothing after a pass."""
        return [] if self.verdict == "pass" else list(self._steps())

    def _steps(self) -> Iterator[str]:
        found = self.agreement
        if self.verdict == "fail" and set(found.off.family) == {"evidence"}:
            yield "Look for a constant that the claim or the model leaves out, such as a binomial coefficient."
            yield "The estimate is only as right as the draws: see whether another sampler gives the same one."
        elif self.verdict == "fail" and isinstance(self.reference, Target):
            yield "See that the draws were made from this model and these data, and whether another sampler agrees."
        elif self.verdict == "fail":
            if self.divergences or self.sample.independent or not found.converged:
                yield "The fault may be the sampler's: see whether another gives the same answer."
            yield "Compare the model with the formula, starting from the largest error."
        elif found.obstacle:
            yield found.remedy
        else:
            yield "Raise the number of draws, or use a sampler that mixes faster."
            if isinstance(self.reference, Reference) and not self.reference.independent:
                yield "The reference's draws count too: it may need more."

    def _reasons(self) -> Iterator[str]:
        found = self.agreement
        if self.verdict == "pass" and found.basis == "evidence":
            yield "The claimed log evidence agrees with the model's within Monte Carlo error."
        elif self.verdict == "pass":
            standard = "the model's gradient" if isinstance(self.reference, Target) else "the reference"
            standard += "" if found.evidence is None else " and the claimed log evidence"
            yield f"All {found.tests:,} statistics agree with {standard} within Monte Carlo error."
        elif self.verdict == "inconclusive":
            yield from self._doubts()
        yield from found.findings()
        if self.verdict != "fail" and found.converged and not len(found.off) and not found.obstacle:
            yield found.precision()
            yield from found.caveats
        yield from found.notes
        if self.divergences:
            yield f"{self.divergences:,} of {math.prod(self.shape):,} draws ended in a divergence."
        if self.crawled:
            yield "Most draws reached the greatest tree depth, as they do on data with next to no noise."
        yield from (note.text for note in self.sample.notes if note.verdict != "pass")

    def _doubts(self) -> Iterator[str]:
        found = self.agreement
        if not found.converged:
            stuck = math.isinf(found.rhat)
            why = "some never move" if stuck else f"R-hat reaches {found.rhat:.3f}, and a verdict needs {RHAT}"
            yield f"The chains have not converged: {why}."
        elif len(found.off):
            yield "A borderline result could not be settled on fresh chains within the budget."
        elif not found.obstacle:
            yield f"Nothing is seen to be off, but a pass needs about {found.shortfall:.2g} times the effective draws."
        if found.obstacle:
            yield found.obstacle


def judge(sample: Sample, reference: Reference | Target, labels: Labels) -> Trial:
    """The verdict on draws that cannot be added to. `labels` name the elements of their vectors."""
    evidence = reference.evidence
    if isinstance(reference, Target):
        found = reference.test(sample)
    else:
        if reference.prepare:
            draws, reference = reference.prepare(sample.draws, sample.independent)
            sample = dataclasses.replace(sample, draws=draws)
        found = agree(sample.draws, reference, independent=sample.independent, labels=labels)
    if evidence:
        found = found.beside(evidence(sample))
    return Trial(found.verdict, found, sample, reference)


def settle(
    run: Callable[[int, int], Sample],
    refer: Callable[[np.random.Generator], Reference | Target],
    labels: Labels,
    *,
    seed: int,
    draws: int,
    budget: int,
) -> Trial:
    """Sample until there is a verdict.

    Args:
        run: `run(seed, draws)` makes new chains of that length.
        refer: Makes what they are held to. It is called again for a retest, so that reference draws are fresh too.
        labels: Names for the elements of the variables.
        seed: Fixes the seeds of all the runs.
        draws: The length of the first run's chains.
        budget: The most draws that each chain may have over all runs.
    """
    rng = np.random.default_rng(seed)
    reference, kept, runs = refer(rng), None, list[str]()
    suspects: set[tuple[str, str, bool]] = set()
    purpose = "first run"
    while True:
        sample = run(int(rng.integers(2**31)), draws)
        budget -= draws
        runs.append(f"{draws:,} draws a chain ({purpose})")
        trial = judge(sample if kept is None else joined(kept, sample), reference, labels)
        trial = dataclasses.replace(trial, runs=tuple(runs))
        found, length = trial.agreement, trial.shape[1]
        needed = math.ceil(length * min(1.3 * found.shortfall, 8))
        if found.verdict == "fail" and (found.excess > CLEAR or suspects & _past(found, 1)):
            return trial
        if found.converged and found.excess > (1 if suspects else BORDERLINE) and budget >= length:
            suspects, reference = _past(found, BORDERLINE), refer(rng)
            kept, draws, purpose = None, max(2 * length, needed), "fresh chains, to retest a borderline result"
        elif found.verdict == "pass":
            return trial
        elif found.converged and not len(found.off):
            kept, draws, purpose = trial.sample, max(needed - length, length // 2), "added for precision"
        else:
            kept, draws, purpose = None, max(2 * length, needed), "fresh chains, as the last had not converged"
        draws = min(draws, budget)
        hopeless = len(runs) > 1 and length * found.shortfall > 4 * (length + budget)
        hopeless |= trial.crawled and not found.converged
        hopeless |= bool(found.obstacle) and not len(found.off) and (len(runs) > 1 or not found.tests)
        if hopeless or draws < (length if kept is None else max(length // 4, MIN_DRAWS)):
            return dataclasses.replace(trial, verdict="inconclusive")


def _past(found: Agreement, share: float) -> set[tuple[str, str, bool]]:
    """The tests beyond this share of their limit, each with the side on which it errs."""
    rows = found.table[found.table.z.abs() > share * found.table.limit]
    return set(zip(rows.quantity, rows.statistic, rows.z > 0, strict=True))


def joined(first: Sample, second: Sample) -> Sample:
    """Each chain followed by a new one. Both are stationary, so the join adds no correlation."""

    def join(a: Draws, b: Draws) -> Draws:
        return {name: np.concatenate([a[name], b[name]], axis=1) for name in a if name in b}

    notes = tuple(dict.fromkeys(first.notes + second.notes))
    return dataclasses.replace(
        second, draws=join(first.draws, second.draws), stats=join(first.stats, second.stats), notes=notes
    )
