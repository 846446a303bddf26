"""What a comparison found: the ranking, and what may be said of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from zoo.diagnostics.diagnosis import listed
from zoo.diagnostics.scores import stacking
from zoo.models import Array, Method
from zoo.runtime.results import Result
from zoo.studies.lineup import by_reason
from zoo.studies.terminal import Columns, nats, page_of_text
from zoo.tables import Data

from .scoring import Trial
from .splits import Scheme

if TYPE_CHECKING:
    from zoo.reporting import Page

LEVEL = 0.9  # of the intervals whose coverage is counted
LEAST_GAP = 4  # nats: below this the standard error of a difference is not to be relied on
FEW_ROWS = 100  # and below this it runs low
FAR = 10  # nats
TASKS = {
    "interpolation": "This scored interpolation between known dates, which says little of forecasts: for those, give "
    "a horizon (--horizon).",
    "forecasts": "This scored forecasts: each row came after all those that were fitted.",
    "interpolation and forecasts": "This scored both interpolation and forecasts: only some test rows are later than "
    "the training rows.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    models: dict[str, Method]
    data: Data
    trials: dict[str, Trial]
    held_out: Scheme
    seed: int
    data_notes: tuple[str, ...]  # rows dropped, columns left out
    options: dict[str, Any]  # the keywords that repeat the run
    left_out: dict[str, str]  # with no models given, why each method that did not run was left out
    footing: tuple[str, ...]  # what it took to make the scores comparable
    formulas: dict[str, str]  # that of each model, where several are compared; else empty text

    @property
    def scheme(self) -> str:
        """How rows were held out, in words."""
        return self.held_out.words

    @property
    def scored(self) -> str | None:
        """On dated data: "interpolation", "forecasts" or, for a test set, perhaps "interpolation and forecasts"."""
        return self.held_out.task

    @cached_property
    def pointwise(self) -> pd.DataFrame:
        """The log predictive density of each held-out row under each model that was scored, the best first.

        Where weights count rows, it is that of all the row's `copies`.
        """
        scored = {name: trial.rows for name, trial in self.trials.items() if trial.rows is not None}
        elpd = pd.DataFrame({name: rows.copies * rows.elpd for name, rows in scored.items()})
        return elpd[elpd.sum().sort_values(ascending=False, kind="stable").index]

    @cached_property
    def copies(self) -> Array:
        """How many times each held-out row counts."""
        return next(trial.rows.copies.to_numpy() for trial in self.trials.values() if trial.rows is not None)

    @property
    def observations(self) -> float:
        """The held-out rows, with their copies."""
        return max(float(self.copies.sum()), len(self.copies))

    @cached_property
    def _clusters(self) -> Array | None:
        """For each held-out row, its group or origin."""
        return None if self.held_out.clusters is None else self.held_out.clusters[self.pointwise.index]

    @property
    def _independent(self) -> float:
        """How many independent observations there are."""
        return self.observations if self._clusters is None else len(np.unique(self._clusters))

    def _error(self, totals: pd.DataFrame) -> pd.Series:
        """The standard error of the sum of each column."""
        apart = totals.div(self.copies, axis=0) - totals.sum() / self.copies.sum()
        if self._clusters is None:
            squares = apart.pow(2).mul(self.copies, axis=0)
        else:
            squares = apart.mul(self.copies, axis=0).groupby(self._clusters).sum().pow(2)
        return (self._independent / (self._independent - 1) * squares.sum()) ** 0.5

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each model, the best first; one that could not be scored comes last, with its reason."""
        elpd = self.pointwise
        gaps = elpd.sub(elpd.iloc[:, 0], axis=0)
        ranked = {
            "elpd": elpd.sum(),
            "se": self._error(elpd),
            "elpd_diff": gaps.sum(),
            "dse": self._error(gaps),
            "weight": stacking(elpd.to_numpy() / self.copies[:, None], self.copies),
        }
        order = pd.Index([*elpd, *(name for name in self.trials if name not in elpd)], name="model")
        rest = pd.DataFrame([_row(self.trials[name]) for name in order], index=order)
        return pd.DataFrame(ranked).reindex(order).join(rest)

    @cached_property
    def margins(self) -> pd.Series:
        """Half the width of the 95% interval of each difference from the best."""
        return (special.stdtrit(self._independent - 1, 0.975) * self.table.dse)[self.pointwise.columns]

    @cached_property
    def contenders(self) -> list[str]:
        """The best model, and those that the data cannot tell from it."""
        clear = -self.table.elpd_diff[self.margins.index] >= np.maximum(self.margins, LEAST_GAP)
        return list(clear.index[~clear])

    @property
    def winner(self) -> str | None:
        """The model that beats every other clearly, if one does."""
        return self.contenders[0] if len(self.contenders) == 1 < self.pointwise.shape[1] else None

    @property
    def among(self) -> str:
        """What a win must be qualified by, if some method was left out or could not be scored."""
        scored = self.pointwise.shape[1]
        return f" among the {scored} models that were scored" if self.left_out or scored < len(self.trials) else ""

    @property
    def conclusion(self) -> list[str]:
        """The result in a few sentences."""
        table, (best, *rivals), rows = self.table, self.contenders, self.observations
        if self.pointwise.shape[1] == 1:
            said = [f"Only {best} was scored, so there is nothing to compare it with."]
        else:
            lead = f"{nats(-table.elpd_diff.iloc[1])} ± {nats(table.dse.iloc[1])} nats"
            said = [f"{best} wins{self.among}: it predicts better than the next, {table.index[1]}, by {lead}."]
            if rivals:
                far = [name for name in rivals if table.elpd_diff[name] < -FAR]
                near = [name for name in rivals if name not in far] or far
                said = [f"The data cannot tell {best} from {listed(near)}: it leads the next by {lead}."]
                if far:
                    said.append(f"It is over {FAR} nats ahead of {listed(far)}, but too unevenly to be sure.")
                if worse := [name for name in self.pointwise if name not in self.contenders]:
                    said.append(f"It is clearly better than {listed(worse, 2)}.")
            if rows < FEW_ROWS:
                said.append(f"With only {rows:.0f} rows, even these standard errors are rough.")
        if self.scored:
            said.append(TASKS[self.scored])
        coverage = table.coverage.iloc[0]
        if abs(coverage - LEVEL) > max(3 * math.sqrt(LEVEL * (1 - LEVEL) / rows), 0.03):
            said.append(
                f"The {LEVEL:.0%} intervals of {best} cover {coverage:.0%} of the rows, so it is miscalibrated."
            )
        if (check := self.trials[best].model_check) and check.verdict == "doubtful":
            said.append(f"Even {best} may not suit the data. {check.notes[0]}")
        elif check:
            said.append(f"The model check of {best} finds it adequate.")
        if doubted := [name for name in self.pointwise if self.trials[name].notes]:
            said.append(f"The scores of {listed(doubted)} rest on a fit that is in doubt.")
        if unscored := [name for name in self.trials if name not in self.pointwise]:
            said.append(f"{listed(unscored)} could not be scored.")
        if self.left_out:
            said.append(f"{listed(list(self.left_out))} {'were' if len(self.left_out) > 1 else 'was'} left out.")
        return said

    @property
    def remarks(self) -> list[str]:
        """Why each model that is left out, unscored or in doubt is so, and what became of the scores and the data."""
        doubts = (f"{name}: {note}" for name, note in self.table.note.items() if note)
        return [*by_reason(self.left_out), *doubts, *self.footing, *self.data_notes]

    def to_dict(self) -> dict[str, Any]:
        rows = self.table.to_dict(orient="index")
        return {
            "target": self.data.target_column,
            "features": self.data.features,
            "rows": len(self.data),
            "data_notes": self.data_notes,
            "held_out": self.scheme,
            "scored": self.scored,
            "rows_scored": len(self.pointwise),
            "seed": self.seed,
            "winner": self.winner,
            "contenders": self.contenders,
            "left_out": self.left_out,
            "scoring_notes": self.footing,
            "conclusion": " ".join(self.conclusion),
            "table": [self._described(str(name)) | row for name, row in rows.items()],
        }

    def _described(self, name: str) -> dict[str, str]:
        formula = {"formula": self.formulas[name]} if self.formulas[name] else {}
        return {"model": name, "spec": repr(self.models[name]), **formula}

    def page(self) -> "Page":
        from zoo.reporting.pages.comparison import page

        return page(self)

    def __str__(self) -> str:
        columns: Columns = {
            "elpd": ("elpd", nats),
            "elpd_diff": ("diff", nats),
            "dse": ("± se", nats),
            "weight": ("weight", "{:.2f}"),
            "rmse": ("RMSE", "{:.4g}"),
            "crps": ("CRPS", "{:.4g}"),
            "coverage": (f"in {LEVEL:.0%}", "{:.0%}"),
            "evidence": ("evidence", "{}"),
            "model_check": ("model check", "{}"),
            "seconds": ("CPU s", "{:.2f}"),
        }
        marks = {"exact": " ", "maximised": "*", "estimated": "~"}
        evidence = [
            f"{nats(value)}{marks[kind]}" if kind in marks else None
            for value, kind in zip(self.table.log_evidence, self.table.evidence_kind, strict=True)
        ]
        keys = [f"{marks[kind]} {kind} evidence" for kind in list(marks)[1:] if kind in set(self.table.evidence_kind)]
        title = f"Predicting {self.data.target_column} by {self.scheme}: {len(self.pointwise):,} rows, seed {self.seed}"
        return page_of_text(title, self.conclusion, self.table.assign(evidence=evidence), columns, keys + self.remarks)


def _row(trial: Trial) -> dict[str, Any]:
    def mean(score: Callable[[pd.DataFrame], pd.Series]) -> float:
        return math.nan if trial.rows is None else float(np.average(score(trial.rows), weights=trial.rows.copies))

    return {
        "rmse": math.sqrt(mean(lambda rows: (rows.predicted - rows.observed) ** 2)),
        "crps": mean(lambda rows: rows.crps),
        "coverage": mean(lambda rows: (rows.pit - 0.5).abs() <= LEVEL / 2),
        "log_evidence": trial.evidence.value if trial.evidence else math.nan,
        "evidence_kind": trial.evidence.kind if trial.evidence else "",
        "seconds": trial.seconds,
        "family": "" if trial.rows is None else trial.family,
        "scoring": trial.scoring,
        "diagnosis": trial.verdict,
        "model_check": trial.model_check.verdict if trial.model_check else "unchecked",
        "note": " ".join(note.text for note in trial.notes),
    }
