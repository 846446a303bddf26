"""Races of the same samplers on several problems, as one table: which sampler to use when."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from zoo.diagnostics.diagnosis import listed
from zoo.runtime.results import Result
from zoo.studies.terminal import page_of_text

from .entries import ORDER, Entry
from .result import Race

if TYPE_CHECKING:
    from zoo.reporting import Page

KEY = (
    "A number is the CPU seconds to a right answer, with * for the soonest and its ties. wrong: it settled on a wrong"
    " answer. ?: not settled within the budget. slow: its first run overran. n/a: not meant for this model."
    " error: it raised one."
)


@dataclass(frozen=True, eq=False, repr=False)
class Series(Result):
    """A race for each problem."""

    races: dict[str, Race]
    seed: int
    seeds: int
    budget: float
    options: dict[str, Any]  # the keywords that repeat the run

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each problem and entry."""
        return pd.concat({name: race.table for name, race in self.races.items()}, names=["problem"])

    @cached_property
    def record(self) -> pd.DataFrame:
        """For each sampler, on how many problems it had each outcome and was among the soonest. The best is first."""
        rows = self.table.assign(soonest=self.table["rank"] == 1).reset_index()
        counts = pd.crosstab(rows.sampler, rows.outcome).reindex(columns=list(ORDER))
        counts = counts.fillna(0).astype(int).assign(soonest=rows.groupby("sampler").soonest.sum())
        return counts.sort_values(["right", "wrong", "soonest"], ascending=[False, True, False], kind="stable")

    @cached_property
    def grid(self) -> pd.DataFrame:
        """Samplers by problems, as text."""
        cells = {
            name: {entry.sampler: _cell(entry, race) for entry in race.entries} for name, race in self.races.items()
        }
        return pd.DataFrame(cells).loc[self.record.index]

    @property
    def conclusion(self) -> list[str]:
        """What the table shows, in a few sentences."""
        record, total = self.record, len(self.races)
        most = record.right.max()
        if not most:
            return [f"No sampler reached a right answer within the budget of {self.budget:g} s."]
        said = [f"Right most often: {_names(record.right == most)}, on {most} of {total} problems."]
        often = record.soonest.max()
        said.append(f"Among the soonest most often: {_names(record.soonest == often)}, on {often}.")
        if (misleading := record.wrong > total / 3).any():
            said.append(f"Settled on a wrong answer on over a third of them: {_names(misleading)}.")
        if unsolved := [name for name, race in self.races.items() if not race.contenders]:
            said.append(f"No sampler was shown to be right on {listed(unsolved, total)} within {self.budget:g} s.")
        return said

    def to_dict(self) -> dict[str, Any]:
        races = {name: race.to_dict() for name, race in self.races.items()}
        return {"seed": self.seed, "seeds": self.seeds, "budget_seconds": self.budget, "problems": races}

    def page(self) -> "Page":
        from zoo.reporting.pages.series import page

        return page(self)

    def __str__(self) -> str:
        numbers = [str(k + 1) for k in range(len(self.races))]
        legend = "Problems: " + ", ".join(f"{k} {name}" for k, name in zip(numbers, self.races, strict=True)) + "."
        title = f"Race of samplers on {len(self.races)} problems, seed {self.seed}"
        columns = {name: (k, "{}") for k, name in zip(numbers, self.races, strict=True)}
        return page_of_text(title, self.conclusion, self.grid, columns, [legend, KEY])


def _names(chosen: pd.Series) -> str:
    return listed(list(chosen.index[chosen]), len(chosen))


def _cell(entry: Entry, race: Race) -> str:
    if entry.outcome == "right":
        seconds = race.table.seconds_to_right[entry.name]
        text = format(max(seconds, 0.001), ".1g" if seconds < 0.1 else ".2g" if seconds < 10 else ".0f")
        return f"{text}*" if entry.name in [each.name for each in race.contenders] else text
    if entry.outcome == "failed":
        return {"unsuited": "n/a", "overran": "slow"}.get(entry.shown.cause, "error")
    return "wrong" if entry.outcome == "wrong" else "?"
