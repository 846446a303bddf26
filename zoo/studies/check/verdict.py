"""From draws to a verdict: extend chains that are too short to judge, and retest what is borderline on fresh ones."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from zoo.models import Draws, Labels, Sample, Verdict

from .agreement import RHAT, Agreement, Reference, agree

BORDERLINE, CLEAR = 0.85, 1.5  # multiples of a test's limit, between which it is made again
BUDGET = 20  # times the first run's draws


@dataclass(frozen=True, eq=False)
class Trial:
    """The last comparison made, and the runs that led to it."""

    verdict: Verdict
    agreement: Agreement
    sample: Sample
    reference: Reference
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
        return next(iter(self.sample.draws.values())).shape[:2]

    def summary(self) -> list[str]:
        """The reasons for the verdict."""
        return list(self._reasons())

    def advice(self) -> list[str]:
        if self.verdict == "fail":
            suspect = self.divergences or self.sample.independent or not self.agreement.converged
            sampler = ["The fault may be the sampler's: see whether another gives the same answer."]
            return sampler * bool(suspect) + ["Compare the model with the formula, starting from the largest error."]
        if self.verdict == "pass":
            return []
        steps = ["Raise the number of draws, or use a sampler that mixes faster."]
        return steps + ["The reference's draws count too: it may need more."] * (not self.reference.independent)

    def _reasons(self) -> Iterator[str]:
        found = self.agreement
        if self.verdict == "pass":
            yield f"All {found.tests:,} statistics agree with the reference within Monte Carlo error."
        elif self.verdict == "inconclusive" and not found.converged:
            stuck = math.isinf(found.rhat)
            why = "some never move" if stuck else f"R-hat reaches {found.rhat:.3f}, and a verdict needs {RHAT}"
            yield f"The chains have not converged: {why}."
        elif self.verdict == "inconclusive" and len(found.off):
            yield "A borderline result could not be settled on fresh chains within the budget."
        elif self.verdict == "inconclusive":
            yield f"Nothing is seen to be off, but a pass needs about {found.shortfall:.2g} times the effective draws."
        yield from found.findings()
        if self.verdict != "fail" and found.converged and not len(found.off):
            yield found.precision()
        if self.divergences:
            yield f"{self.divergences:,} of {math.prod(self.shape):,} draws ended in a divergence."
        if self.crawled:
            yield "Most draws reached the greatest tree depth, as they do on data with next to no noise."
        yield from (note.text for note in self.sample.notes if note.verdict != "pass")


def judge(sample: Sample, reference: Reference, labels: Labels) -> Trial:
    """The verdict on draws that cannot be added to."""
    found = agree(sample.draws, reference, independent=sample.independent, labels=labels)
    return Trial(found.verdict, found, sample, reference)


def settle(
    run: Callable[[int, int], Sample],
    refer: Callable[[np.random.Generator], Reference],
    labels: Labels,
    *,
    seed: int,
    draws: int,
    budget: int,
) -> Trial:
    """Call `run(seed, draws)` until there is a verdict, or each chain has had `budget` draws in all."""
    rng = np.random.default_rng(seed)
    reference, kept, runs = refer(rng), None, list[str]()
    suspects: set[tuple[str, str, bool]] = set()
    purpose = "first run"
    while True:
        sample = run(int(rng.integers(2**31)), draws)
        budget -= draws
        runs.append(f"{draws:,} draws a chain ({purpose})")
        trial = judge(sample if kept is None else _joined(kept, sample), reference, labels)
        trial, found, length = dataclasses.replace(trial, runs=tuple(runs)), trial.agreement, trial.shape[1]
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
        if hopeless or draws < (length if kept is None else max(length // 4, 8)):
            return dataclasses.replace(trial, verdict="inconclusive")


def _past(found: Agreement, share: float) -> set[tuple[str, str, bool]]:
    """The tests beyond this share of their limit, each with the side on which it errs."""
    rows = found.table[found.table.z.abs() > share * found.table.limit]
    return set(zip(rows.quantity, rows.statistic, rows.z > 0, strict=True))


def _joined(first: Sample, second: Sample) -> Sample:
    """Each chain followed by a new one. Both are stationary, so the join adds no correlation."""

    def join(a: Draws, b: Draws) -> Draws:
        return {name: np.concatenate([a[name], b[name]], axis=1) for name in a if name in b}

    notes = tuple(dict.fromkeys(first.notes + second.notes))
    return dataclasses.replace(
        second, draws=join(first.draws, second.draws), stats=join(first.stats, second.stats), notes=notes
    )
