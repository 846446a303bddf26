"""One model's part in a comparison: fit it, and score it on rows that it has not seen."""

import dataclasses
import functools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from zoo.diagnostics.adequacy.findings import ModelCheck
from zoo.diagnostics.diagnosis import worst
from zoo.diagnostics.scores import pit_uniforms, scores
from zoo.inference.fitting import Fit, fit
from zoo.inference.loo import held_out_mixtures
from zoo.models import FAMILIES, Evidence, Method, Note, Verdict
from zoo.studies.terminal import reason
from zoo.tables import Data
from zoo.tables.names import counted

from .splits import Fold


@dataclass(frozen=True, eq=False)
class Trial:
    """`rows` has the columns of `scores`; it is None for a model that could not be scored, and `notes` say why."""

    rows: pd.DataFrame | None
    scoring: str = ""  # how the rows were held out, in words
    evidence: Evidence | None = None
    notes: tuple[Note, ...] = ()  # only what casts doubt
    seconds: float = np.nan  # CPU
    family: str = "gaussian"
    model_check: ModelCheck | None = None  # with folds, of the last fit, which has the most rows

    @property
    def verdict(self) -> Verdict:
        return worst(note.verdict for note in self.notes)


def _guarded[**P](work: Callable[P, Trial]) -> Callable[P, Trial]:
    """Times the work, and lets one model fail without stopping the others."""

    @functools.wraps(work)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> Trial:
        start = time.process_time()
        try:
            trial = work(*args, **kwargs)
        except Exception as error:
            trial = Trial(None, notes=(Note(reason(error), "fail"),))
        return dataclasses.replace(trial, seconds=time.process_time() - start)

    return guarded


@_guarded
def try_model(model: Method, data: Data, seed: int, held: Data | Fold | None) -> Trial:
    """Score on a test set, on the rows of one fold, or, with nothing `held`, on each row left out in turn."""
    if held is None:
        return _leave_one_out(fit(model, data, seed=seed))
    if isinstance(held, Data):
        fitted, test, positions = fit(model, data, seed=seed), held, np.arange(len(held))
    else:
        training = np.delete(np.arange(len(data)), held.scored) if held.fitted is None else held.fitted
        fitted, test, positions = fit(model, data.take(training), seed=seed), data.take(held.scored), held.scored
    uniform = pit_uniforms(seed, len(held if isinstance(held, Data) else data))[positions]
    parts = (scores(mixture, test, rows, uniform[rows]) for rows, mixture in fitted.mixtures(test.X, test.extras))
    rows = _checked(parts).set_axis(positions) if len(test) else pd.DataFrame()
    evidence = fitted.evidence if len(fitted.data) == len(data) else None
    return _trial(fitted, rows, "test set", evidence)


def _leave_one_out(fitted: Fit) -> Trial:
    uniform = pit_uniforms(fitted.seed, len(fitted.data))
    rows = _checked(
        scores(mixture, fitted.data, part, uniform[part]).assign(pareto_k=k, refitted=refitted)
        for part, mixture, k, refitted in held_out_mixtures(fitted)
    )
    redone = f"{rows.refitted.sum():,} refitted" if rows.refitted.any() else ""
    if fitted.tuned:
        redone = "tuned once" if len(fitted.data) > fitted.posterior.refit_rows else "retuned"
    scoring = ", ".join(filter(None, ["PSIS" if rows.pareto_k.notna().any() else "closed form", redone]))
    return _trial(fitted, rows, scoring, fitted.evidence)


def _checked(parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    rows = pd.concat(parts)
    if not np.isfinite(rows.elpd).all():
        bad = int((~np.isfinite(rows.elpd)).sum())
        raise ValueError(f"It has no finite density at {bad:,} of the rows: its noise is zero or cannot be estimated")
    return rows.sort_index()


def _trial(fitted: Fit, rows: pd.DataFrame, scoring: str, evidence: Evidence | None) -> Trial:
    doubts = tuple(note for note in fitted.diagnosis.notes if note.verdict != "pass")
    return Trial(rows, scoring, evidence, doubts, family=fitted.model.family_name, model_check=fitted.model_check)


def joined(folds: Sequence[Trial]) -> Trial:
    """One trial from those of the folds, and from that of all the rows, which gives the evidence."""
    seconds = sum(fold.seconds for fold in folds)
    failed = [fold for fold in folds if fold.rows is None]
    if failed:
        return Trial(None, notes=failed[0].notes, seconds=seconds)
    parts = [fold.rows for fold in folds if fold.rows is not None and len(fold.rows)]
    evidence = next((fold.evidence for fold in folds if fold.evidence), None)
    doubts = max(folds, key=lambda fold: (fold.verdict == "fail", len(fold.notes))).notes
    rows, scoring = pd.concat(parts).sort_index(), counted(len(parts), "fold")
    return Trial(rows, scoring, evidence, doubts, seconds, folds[-1].family, folds[-1].model_check)


def comparable(trials: Mapping[str, Trial]) -> tuple[dict[str, Trial], list[str]]:
    """The trials on one footing, and a note on each step that this took. Their rows gain the column `copies`.

    A density cannot be set beside a probability, nor a sum in which rows count by their weights beside a plain one.
    """
    scored = {name: trial.rows for name, trial in trials.items() if trial.rows is not None}
    families = [FAMILIES[trials[name].family] for name in scored]
    discrete, copied = any(each.discrete for each in families), any(each.weights_count for each in families)
    notes = []
    if rounded := [name for name, rows in scored.items() if discrete and "whole_elpd" in rows]:
        notes.append("Beside whole numbers, a continuous model is scored by its mass on the unit interval around each.")
    if copied and any((rows.weight != 1).any() for rows in scored.values()):
        notes.append("In every model's scores, each row counts as many times as its weight.")
    for name, rows in scored.items():
        rows = rows.assign(elpd=rows.whole_elpd, pit=rows.whole_pit) if name in rounded else rows
        scored[name] = rows.assign(copies=rows.weight if copied else 1.0)
    return {name: dataclasses.replace(trial, rows=scored.get(name)) for name, trial in trials.items()}, notes
