"""What a race found, for a terminal, as JSON and as a page."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from zoo.diagnostics.diagnosis import listed
from zoo.models import Method, name_of
from zoo.runtime.results import Result
from zoo.studies.problems import Problem
from zoo.studies.terminal import page_of_text
from zoo.tables import Data

from . import standings
from .answers import Answer
from .entries import Entry

if TYPE_CHECKING:
    from zoo.reporting import Page

ENDINGS = {"wrong": "settled on a wrong answer", "unsettled": "did not settle", "failed": "gave no answer"}
COLUMNS = {
    "outcome": ("outcome", "{}"),
    "rank": ("rank", "{:.0f}"),
    "sample_seconds": ("sample s", "{:.3g}"),
    "interval": ("95% interval", "{}"),
    "gradients": ("gradients", "{:,.0f}"),
    "densities": ("densities", "{:,.0f}"),
    "compile_seconds": ("compile s", "{:.1f}"),
    "error": ("error (sd)", "{:.3f}"),
    "ess_bulk_per_second": ("bulk ESS/s", "{:,.0f}"),
    "r_hat": ("R-hat", "{:.3f}"),
    "divergences": ("diverged", "{:,.0f}"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Race(Result):
    """Which entries reached the right answer, and how soon."""

    model: Method | Problem | None  # None for the user's PyMC models
    data: Data | None
    entries: tuple[Entry, ...]  # in the order in which they were entered
    answer: Answer
    seed: int
    seeds: int
    budget: float
    options: dict[str, Any]  # the keywords that repeat the run

    @cached_property
    def ranked(self) -> list[Entry]:
        """Right answers by their time, then the others by their error."""
        return standings.ranked(self.entries)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each entry, the best first, with the figures of the run that settled it."""
        return standings.table(self.ranked)

    @property
    def contenders(self) -> list[Entry]:
        """The soonest right entry, and those that tie with it."""
        return [entry for entry, rank in zip(self.ranked, self.table["rank"], strict=True) if rank == 1]

    @property
    def winner(self) -> Entry | None:
        """None if there is a tie, or no right answer."""
        return self.contenders[0] if len(self.contenders) == 1 else None

    @property
    def title(self) -> str:
        """What was sampled."""
        if isinstance(self.model, Problem):
            return f"the problem {self.model.name}"
        if self.model is not None and self.data is not None:
            return f"{name_of(self.model)} on {self.data.target}"
        forms = list(dict.fromkeys(entry.form for entry in self.entries))
        return f"a model of {listed(list(self.answer.variables))}" + (f" ({listed(forms)})" if any(forms) else "")

    @property
    def intervals(self) -> pd.Series:
        """Each entry's interval for its time, as text; missing where it has none."""
        rows = self.table.dropna(subset="seconds_low")
        text = [f"{low:.2g} to {high:.2g}" for low, high in zip(rows.seconds_low, rows.seconds_high, strict=True)]
        return pd.Series(text, rows.index, object).reindex(self.table.index)

    @property
    def conclusion(self) -> list[str]:
        """The result in a few sentences. The last says what the right answer was taken to be."""
        said = self._leaders()
        for outcome, ending in ENDINGS.items():
            if names := [entry.name for entry in self.ranked if entry.outcome == outcome]:
                said.append(f"{listed(names)} {ending}.")
        basis = self.answer.description
        if self.answer.exact and any(entry.sampler == "exact" for entry in self.entries) and self.data is not None:
            basis += " The exact sampler draws from that same algebra: `validate` is the check on it."
        return [*said, basis]

    def _leaders(self) -> list[str]:
        times, first = self.table.seconds_to_right.dropna(), [entry.name for entry in self.contenders]
        if not first:
            return ["No entry reached the right answer."]
        if len(first) == 1:
            said = [f"{first[0]} reached the right answer soonest, in {times.iloc[0]:.3g} s of sampling."]
        else:
            span = f"{times.iloc[0]:.3g} to {times.iloc[len(first) - 1]:.3g} s"
            said = [f"{listed(first, len(first))} tie: they reached the right answer soonest, in {span} of sampling."]
        said += [f"Next came {name}, which took {time:.3g} s." for name, time in times[len(first) :].head(1).items()]
        if self.seeds == 1 and len(times) > 1:
            said.append("One seed gives no intervals, so times within a factor of 2 count as a tie.")
        return said

    def to_dict(self) -> dict[str, Any]:
        """What follows from timings, the ranking too, is under keys with "seconds"."""
        timed = {key: key.replace("_per_second", "_over_seconds") for key in self.table}
        rows = self.table.rename(columns=timed | {"rank": "rank_by_seconds"}).to_dict("index")
        if self.data is None:
            subject: dict[str, Any] = {"model": self.title}
        else:
            subject = {"model": repr(self.model), "target": self.data.target, "rows": len(self.data)}
        return subject | {
            "seed": self.seed,
            "seeds": self.seeds,
            "budget_seconds": self.budget,
            "reference": {"exact": self.answer.exact, "text": self.answer.text, "variables": self.answer.variables},
            "ranking_by_seconds": [entry.name for entry in self.ranked],
            "soonest_by_seconds": [entry.name for entry in self.contenders],
            "entries": {
                entry.name: rows[entry.name]
                | {
                    "notes": entry.shown.notes,
                    "runs": [
                        {"attempt": k, **asdict(run)} for k, each in enumerate(entry.attempts) for run in each.rounds
                    ],
                }
                for entry in self.entries
            },
        }

    def page(self) -> "Page":
        from zoo.reporting.pages.racing import page

        return page(self)

    def __str__(self) -> str:
        table = self.table.assign(interval=self.intervals)
        columns = {name: form for name, form in COLUMNS.items() if name == "outcome" or table[name].notna().any()}
        reasons = [f"{entry.name}: {entry.reason}" for entry in self.ranked if entry.reason]
        subject = self.title if self.data is None else f"{self.model!r}: {len(self.data):,} rows"
        repeats = f", {self.seeds} times" if self.seeds > 1 else ""
        heading = f"Race of samplers on {subject}, seed {self.seed}{repeats}"
        return page_of_text(heading, self.conclusion, table, columns, reasons)
