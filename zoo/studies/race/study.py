"""Which sampler gets the right answer soonest?"""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from zoo.diagnostics.diagnosis import listed
from zoo.inference.routes import require_sampler
from zoo.inference.samplers import SAMPLERS
from zoo.models import FastForm, Method, OwnSampler, as_method, require
from zoo.runtime import jobs
from zoo.runtime.progress import task
from zoo.runtime.results import Result
from zoo.studies.terminal import page_of_text
from zoo.tables import Data

from .entries import Answer, Entry, Round, find_answer, run_entry

if TYPE_CHECKING:
    from zoo.reporting import Page

ORDER = ("right", "unsettled", "failed", "wrong")  # a confident wrong answer is worse than none
REFERENCE_BUDGETS = 5  # a reference run may take as long as this many entries
COMPILING = 240  # seconds on the clock, beyond four times the budget, before an entry's process is killed


def race(
    model: Method | str,
    data: Data,
    samplers: Sequence[str] | None = None,
    *,
    seed: int | None = None,
    form: str = "both",
    budget: float = 30,
    scheduler: Any = None,
    resume: str | Path | None = None,
) -> "Race":
    """Run each sampler, on the textbook and the fast form, until its draws agree with the right posterior.

    `samplers` defaults to them all, and `budget` is each entry's CPU seconds of sampling.
    """
    given = as_method(model)
    require(isinstance(data, Data), "data", type(data), "zoo.Data(X, y) or zoo.read(file, target)")
    known = form in ("both", "textbook", "whitened", "fast")
    require(known, "form", form, '"both", "textbook", "whitened" or "fast"')
    require(isinstance(budget, int | float) and 0 < budget < math.inf, "budget", budget, "a positive number of seconds")
    method = given.for_inputs(data.described())
    field = _field(method, data, [samplers] if isinstance(samplers, str) else samplers, form)
    seed = jobs.study_seed(seed, resume)
    where = {"scheduler": scheduler, "resume": resume}
    with task("Racing") as progress:
        (answer,) = jobs.run(find_answer, [(method, data, seed, REFERENCE_BUDGETS * budget)], **where)
        arguments = [(method, data, *each, answer, seed, budget) for each in field]
        results = jobs.run(run_entry, arguments, progress=progress, limit=4 * budget + COMPILING, **where)
    entries = tuple(
        Entry(*each, "failed", f"It was lost: {result.reason}.") if isinstance(result, jobs.Lost) else result
        for each, result in zip(field, results, strict=True)
    )
    named = None if samplers is None else list(dict.fromkeys(name for name, _ in field))
    options = {"model": repr(given), "samplers": named, "form": form, "budget": budget, "seed": seed}
    return Race(given, data, entries, answer, seed, budget, options)


def _field(model: Method, data: Data, names: Sequence[str] | None, form: str) -> list[tuple[str, str]]:
    """The (sampler, form) pairs that run. A method's own route counts as fast."""
    for name in names or ():
        require_sampler(name)
    require(names is None or len(names), "samplers", names, "a list of at least one sampler")
    posterior = model.condition(data.X, data.y)
    own = "exact" if posterior.closed_form else "auto"
    has_fast = isinstance(posterior, FastForm) and posterior.collapsed() is not None
    forms = [form] if form != "both" else ["textbook", "fast"] if has_fast else ["textbook"]
    everyone = [own, *SAMPLERS] if form in ("both", "fast") and isinstance(posterior, OwnSampler) else [*SAMPLERS]
    return [
        (name, each)
        for name in dict.fromkeys(everyone if names is None else names)
        for each in (forms if name in SAMPLERS or form not in ("both", "fast") else ["fast"])
    ]


@dataclass(frozen=True, eq=False, repr=False)
class Race(Result):
    model: Method
    data: Data
    entries: tuple[Entry, ...]  # in the order in which they were entered
    answer: Answer
    seed: int
    budget: float
    options: dict[str, Any]  # the keywords that repeat the run

    @cached_property
    def ranked(self) -> list[Entry]:
        """Right answers by their time, then the others by their error."""

        def place(entry: Entry) -> tuple[int, float]:
            last = entry.rounds[-1] if entry.rounds else None
            score = math.inf if last is None else last.seconds if entry.outcome == "right" else last.error
            return ORDER.index(entry.outcome), score

        return sorted(self.entries, key=place)

    @property
    def winner(self) -> Entry | None:
        return self.ranked[0] if self.ranked[0].outcome == "right" else None

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each entry, the best first, with the figures of its last run."""
        names = pd.Index([entry.name for entry in self.ranked], name="entry")
        return pd.DataFrame([_row(entry) for entry in self.ranked], index=names)

    @property
    def conclusion(self) -> list[str]:
        """The result in a few sentences."""
        by = {outcome: [entry for entry in self.ranked if entry.outcome == outcome] for outcome in ORDER}
        said = ["No entry reached the right answer."]
        if by["right"]:
            (first, seconds), *others = ((entry.name, entry.rounds[-1].seconds) for entry in by["right"])
            said = [f"{first} reached the right answer soonest, in {seconds:.3g} s of sampling."]
            said += [f"Next came {name}, which took {time:.3g} s." for name, time in others[:1]]
        endings = {"wrong": "settled on a wrong answer", "unsettled": "did not settle", "failed": "gave no answer"}
        for outcome, ending in endings.items():
            if by[outcome]:
                said.append(f"{listed([entry.name for entry in by[outcome]])} {ending}.")
        return [*said, f"Errors are measured against {self.answer.text}" + self._caveat]

    @property
    def _caveat(self) -> str:
        if not self.answer.sound:
            return (
                ", since the whole posterior has no exact answer. That run is too rough to judge by: raise the budget."
            )
        if not self.answer.exact:
            return ", since the whole posterior has no exact answer. A fault that the reference shares goes unseen."
        if any(entry.sampler == "exact" for entry in self.entries):
            return ". The exact sampler draws from that same algebra: `validate` is the check on it."
        return "."

    def to_dict(self) -> dict[str, Any]:
        """What follows from timings, the ranking too, is under keys with "seconds"."""
        return {
            "model": repr(self.model),
            "target": self.data.target,
            "rows": len(self.data),
            "seed": self.seed,
            "budget_seconds": self.budget,
            "reference": {"exact": self.answer.exact, "text": self.answer.text, "variables": list(self.answer.shapes)},
            "ranking_by_seconds": [entry.name for entry in self.ranked],
            "entries": {
                entry.name: {key.replace("_per_second", "_over_seconds"): x for key, x in _row(entry).items()}
                | {"notes": entry.notes, "runs": [dataclasses.asdict(run) for run in entry.rounds]}
                for entry in self.entries
            },
        }

    def page(self) -> "Page":
        from zoo.reporting.pages.racing import page

        return page(self)

    def __str__(self) -> str:
        columns = {
            "outcome": ("outcome", "{}"),
            "compile_seconds": ("compile s", "{:.1f}"),
            "sample_seconds": ("sample s", "{:.3g}"),
            "error": ("error (sd)", "{:.3f}"),
            "ess_bulk_per_second": ("bulk ESS/s", "{:,.0f}"),
            "ess_tail_per_second": ("tail ESS/s", "{:,.0f}"),
            "r_hat": ("R-hat", "{:.3f}"),
            "divergences": ("diverged", "{:,.0f}"),
        }
        reasons = [f"{entry.name}: {entry.reason}" for entry in self.ranked if entry.reason]
        return page_of_text(
            f"Race of samplers on {self.model!r}: {len(self.data):,} rows, seed {self.seed}",
            self.conclusion,
            self.table,
            columns,
            reasons,
        )


def _row(entry: Entry) -> dict[str, Any]:
    run = entry.rounds[-1] if entry.rounds else Round(0, *[math.nan] * 6)
    return {
        "sampler": entry.sampler,
        "form": entry.form,
        "outcome": entry.outcome,
        "seconds_to_right": run.seconds if entry.outcome == "right" else math.nan,
        "error": run.error,
        "compile_seconds": entry.compile_seconds,
        "sample_seconds": run.seconds,
        "draws": run.draws,
        "ess_bulk_per_second": run.ess_bulk / max(run.seconds, 1e-6),
        "ess_tail_per_second": run.ess_tail / max(run.seconds, 1e-6),
        "r_hat": run.r_hat,
        "divergences": run.divergences,
        "reason": entry.reason,
    }
