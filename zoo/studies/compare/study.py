"""Which model predicts best?"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from zoo.diagnostics.diagnosis import listed
from zoo.diagnostics.scores import stacking
from zoo.models import Method, Note, as_method, methods, require, require_count
from zoo.runtime import jobs
from zoo.runtime.progress import task
from zoo.runtime.results import Result
from zoo.studies.terminal import Columns, nats, page_of_text
from zoo.tables import Data, read_test

from .scoring import Trial, joined, try_model

if TYPE_CHECKING:
    from zoo.reporting import Page

LEVEL = 0.9  # of the intervals whose coverage is counted
LEAST_GAP = 4  # nats: below this the standard error of a difference is not to be relied on
FEW_ROWS = 100  # and below this it runs low
FAR = 10  # nats

type Model = Method | str


def compare(
    models: Iterable[Model] | Mapping[str, Model] | Model | Data | None = None,
    data: Data | None = None,
    *,
    seed: int | None = None,
    test: Any = None,
    folds: int | None = None,
    budget: float | None = None,
    scheduler: Any = None,
    resume: str | Path | None = None,
) -> "Comparison":
    """Score models on the same held-out rows: each row in turn, or `folds` random folds, or a `test` table.

    `test` is a file, a data frame, a `Data` or (X, y).
    `models` is a list, or a dict that names them; left out, it is the whole zoo. A model that takes over `budget`
    seconds for a fit and its scores is stopped and left unranked.
    """
    if isinstance(models, Data) and data is None:
        models, data = None, models
    if not isinstance(data, Data) or isinstance(models, Data):
        raise ValueError("compare takes the models and then the data, as zoo.Data(X, y) or zoo.read(file, target)")
    if test is not None and folds is not None:
        raise ValueError("give test or folds, not both")
    if test is None and len(data) < 3:
        raise ValueError(f"holding rows out needs at least 3 of them, and the data have {len(data)}")
    if np.ptp(data.y) == 0:
        raise ValueError(f"{data.target} is constant, so every model predicts it equally well")
    positive = budget is None or (isinstance(budget, int | float) and budget > 0)
    require(positive, "budget", budget, "a positive number of seconds")
    named, seed = _named(models, data), jobs.study_seed(seed, resume)
    splits: list[Any] = [None if test is None else _test_set(test, data)]
    if test is not None and len(splits[0]) < 2:
        raise ValueError("test needs at least 2 rows with no missing value")
    if folds is not None:
        require_count("folds", folds, 2, len(data))
        splits = [*map(np.sort, np.array_split(np.random.default_rng(seed).permutation(len(data)), folds))]
    # With folds, evidence takes one more fit: to all the rows.
    whole = [] if folds is None else [np.arange(0)]
    work = [(name, split) for name, model in named.items() for split in splits + (whole if model.proper else [])]
    with task(f"Comparing {len(named)} models") as progress:
        arguments = [(named[name], data, seed, split) for name, split in work]
        results = jobs.run(try_model, arguments, scheduler=scheduler, resume=resume, progress=progress, limit=budget)
    done: dict[str, list[Trial]] = {name: [] for name in named}
    for (name, _), result in zip(work, results, strict=True):
        lost = isinstance(result, jobs.Lost)
        done[name].append(Trial(None, notes=(Note(f"It was lost: {result.reason}.", "fail"),)) if lost else result)
    trials = {name: joined(each) if folds else each[0] for name, each in done.items()}
    if all(trial.rows is None for trial in trials.values()):
        name, trial = next(iter(trials.items()))
        raise ValueError(f"no model could be scored. {name}: {trial.notes[0].text}")
    scheme = f"{folds}-fold cross-validation" if folds else "leave-one-out" if test is None else "a test set"
    notes = () if test is None else tuple(f"Test set: {note}" for note in splits[0].notes)
    options = {
        "models": None if models is None else [repr(model) for model in named.values()],
        "test": str(test) if isinstance(test, str | Path) else None if test is None else ...,
        "folds": folds,
        "budget": budget,
        "seed": seed,
    }
    return Comparison(named, data, trials, scheme, seed, (*data.notes, *notes), options)


def _named(models: Iterable[Model] | Mapping[str, Model] | Model | None, data: Data) -> dict[str, Method]:
    if models is None:
        models = [model for kind in methods().values() for model in kind.candidates(data.X)]
    if isinstance(models, Mapping):
        named = {str(name): as_method(model) for name, model in models.items()}
    else:
        given = list(models) if isinstance(models, Iterable) and not isinstance(models, str) else [models]
        named = {}
        for model in given:
            method = as_method(model)
            if method not in named.values():  # a short name stays as it was typed
                named[model if isinstance(model, str) and model in methods() else repr(method)] = method
    require(named, "models", models, "a list of at least one model")
    return named


def _test_set(test: Any, data: Data) -> Data:
    """The test rows under the training rows' encoding."""
    if isinstance(test, Data):
        if not data.encoding.matches(test.encoding):
            raise ValueError("test has other inputs, categories or target than data; give it as a file or a data frame")
        return test
    if isinstance(test, str | Path):
        return read_test(test, data)
    if isinstance(test, pd.DataFrame):
        if data.target_column not in test:
            raise ValueError(f"the test rows have no column {data.target_column!r}")
        test = test, test[data.target_column]
    require(isinstance(test, tuple) and len(test) == 2, "test", type(test), "a file, a data frame, a Data or (X, y)")
    both = data.extended(*test)
    held = both.take(np.arange(len(data), len(both)))
    held.notes = both.notes[len(data.notes) :]
    return held


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    models: dict[str, Method]
    data: Data
    trials: dict[str, Trial]
    scheme: str  # how rows were held out, in words
    seed: int
    data_notes: tuple[str, ...]  # rows dropped, columns left out
    options: dict[str, Any]  # the keywords that repeat the run

    @cached_property
    def pointwise(self) -> pd.DataFrame:
        """The log predictive density of each held-out row under each model that was scored, the best first."""
        elpd = pd.DataFrame({name: trial.rows.elpd for name, trial in self.trials.items() if trial.rows is not None})
        return elpd[elpd.sum().sort_values(ascending=False, kind="stable").index]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each model, the best first; one that could not be scored comes last, with its reason."""
        elpd = self.pointwise
        gaps, root = elpd.sub(elpd.iloc[:, 0], axis=0), math.sqrt(len(elpd))
        ranked = {
            "elpd": elpd.sum(),
            "se": root * elpd.std(),
            "elpd_diff": gaps.sum(),
            "dse": root * gaps.std(),
            "weight": stacking(elpd.to_numpy()),
        }
        order = pd.Index([*elpd, *(name for name in self.trials if name not in elpd)], name="model")
        rest = pd.DataFrame([_row(self.trials[name]) for name in order], index=order)
        return pd.DataFrame(ranked).reindex(order).join(rest)

    @cached_property
    def margins(self) -> pd.Series:
        """Half the width of the 95% interval of each difference from the best."""
        return (special.stdtrit(len(self.pointwise) - 1, 0.975) * self.table.dse)[self.pointwise.columns]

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
    def conclusion(self) -> list[str]:
        """The result in a few sentences."""
        table, (best, *rivals), rows = self.table, self.contenders, len(self.pointwise)
        if self.pointwise.shape[1] == 1:
            said = [f"Only {best} was scored, so there is nothing to compare it with."]
        else:
            lead = f"{nats(-table.elpd_diff.iloc[1])} ± {nats(table.dse.iloc[1])} nats"
            said = [f"{best} wins: it predicts better than the next, {table.index[1]}, by {lead}."]
            if rivals:
                far = [name for name in rivals if table.elpd_diff[name] < -FAR]
                near = [name for name in rivals if name not in far] or far
                said = [f"The data cannot tell {best} from {listed(near)}: it leads the next by {lead}."]
                if far:
                    said.append(f"It is over {FAR} nats ahead of {listed(far)}, but too unevenly to be sure.")
                if worse := [name for name in self.pointwise if name not in self.contenders]:
                    said.append(f"It is clearly better than {listed(worse, 2)}.")
            if rows < FEW_ROWS:
                said.append(f"With only {rows} rows, even these standard errors are rough.")
        coverage = table.coverage.iloc[0]
        if abs(coverage - LEVEL) > max(3 * math.sqrt(LEVEL * (1 - LEVEL) / rows), 0.03):
            said.append(
                f"The {LEVEL:.0%} intervals of {best} cover {coverage:.0%} of the rows, so it is miscalibrated."
            )
        if doubted := [name for name in self.pointwise if self.trials[name].notes]:
            said.append(f"The scores of {listed(doubted)} rest on a fit that is in doubt.")
        if unscored := [name for name in self.trials if name not in self.pointwise]:
            said.append(f"{listed(unscored)} could not be scored.")
        return said

    @property
    def remarks(self) -> list[str]:
        """Why each model that is unscored or in doubt is so, and what became of the data."""
        return [*(f"{name}: {note}" for name, note in self.table.note.items() if note), *self.data_notes]

    def to_dict(self) -> dict[str, Any]:
        rows = self.table.to_dict(orient="index")
        return {
            "target": self.data.target_column,
            "features": self.data.features,
            "rows": len(self.data),
            "data_notes": self.data_notes,
            "held_out": self.scheme,
            "rows_scored": len(self.pointwise),
            "seed": self.seed,
            "winner": self.winner,
            "contenders": self.contenders,
            "conclusion": " ".join(self.conclusion),
            "table": [{"model": name, "spec": repr(self.models[str(name)])} | row for name, row in rows.items()],
        }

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
    rows = trial.rows
    return {
        "rmse": math.nan if rows is None else math.sqrt(np.square(rows.predicted - rows.observed).mean()),
        "crps": math.nan if rows is None else rows.crps.mean(skipna=False),
        "coverage": math.nan if rows is None else (np.abs(rows.pit - 0.5) <= LEVEL / 2).mean(),
        "log_evidence": trial.evidence.value if trial.evidence else math.nan,
        "evidence_kind": trial.evidence.kind if trial.evidence else "",
        "seconds": trial.seconds,
        "scoring": trial.scoring,
        "diagnosis": trial.verdict,
        "note": " ".join(note.text for note in trial.notes),
    }
