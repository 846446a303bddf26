"""How rows are held out: each in turn, in random folds, by whole groups, or as forecasts from rolling origins."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from zoo.models import Array, require_count
from zoo.tables import Data
from zoo.tables.calendar import times
from zoo.tables.names import counted

GROUP_FOLDS = 10
ORIGINS, FORECASTS = (5, 10), 30  # the fewest and the most origins, and how many forecasts to aim at between those
FEWEST_CLUSTERS = 5  # from which a standard error can be judged


@dataclass(frozen=True, eq=False)
class Fold:
    """Rows by their positions. With no `fitted`, all the others are."""

    scored: Array
    fitted: Array | None = None


@dataclass(frozen=True, eq=False)
class Scheme:
    words: str
    folds: list[Fold] = field(default_factory=list)  # none for leave-one-out or a test set
    task: str | None = None  # on dated data: "interpolation" or "forecasts"
    clusters: Array | None = None  # for each row, the set of rows whose errors go with its own
    notes: tuple[str, ...] = ()


def by_rows(data: Data, folds: int | None, seed: int) -> Scheme:
    task = "interpolation" if _dates(data).size else None
    if folds is None:
        return Scheme("leave-one-out", task=task)
    require_count("folds", folds, 2, len(data))
    parts = np.array_split(np.random.default_rng(seed).permutation(len(data)), folds)
    return Scheme(f"{folds}-fold cross-validation", [Fold(np.sort(part)) for part in parts], task)


def by_test_set(data: Data, test: Data) -> Scheme:
    if not (past := _dates(data)).size:
        return Scheme("a test set")
    later = (_dates(test) > past.max(axis=0)).any(axis=1)
    task = "forecasts" if later.all() else "interpolation and forecasts" if later.any() else "interpolation"
    return Scheme("a test set", task=task)


def by_groups(data: Data, labels: Array, name: str, folds: int | None, seed: int) -> Scheme:
    """Each group in turn or, if there are many, in folds of whole groups."""
    codes, distinct = pd.factorize(labels, sort=True)
    if len(distinct) < 2:
        raise ValueError(f"holding groups out needs at least 2 of them, and {name!r:.60} has 1")
    folds = min(len(distinct), GROUP_FOLDS) if folds is None else folds
    require_count("folds", folds, 2, len(distinct))
    fold = (np.random.default_rng(seed).permutation(len(distinct)) % folds)[codes]
    words = f"holding out whole groups of {name}, in {folds} folds"
    held = [Fold(np.flatnonzero(fold == k)) for k in range(folds)]
    return _clustered(words, held, by_rows(data, None, seed).task, codes, "group")


def by_origins(data: Data, horizon: int, origins: int | None) -> Scheme:
    """The end of the data in stretches of `horizon` times, each forecast from all that came before it."""
    distinct, step = np.unique(times(data)[1], return_inverse=True)
    room = len(distinct) - max(math.ceil(len(distinct) / 3), 3)  # the first fit has a third of the times
    if room < 2:
        raise ValueError(f"scoring forecasts needs at least 5 different times, and the data have {len(distinct)}")
    require_count("horizon", horizon, 1, room)
    if origins is None:
        origins = int(np.clip(len(distinct) // 2 // horizon, 1, np.clip(FORECASTS // horizon, *ORIGINS)))
    require_count("folds", origins, 2 if horizon == 1 else 1, room // horizon)
    stretch = (len(distinct) - 1 - step) // horizon  # counted back from the end
    held = [Fold(np.flatnonzero(stretch == k), np.flatnonzero(stretch > k)) for k in reversed(range(origins))]
    words = f"forecasts up to {counted(horizon, 'step')} ahead, from {counted(origins, 'rolling origin')}"
    return _clustered(words, held, "forecasts", stretch, "origin")


def _clustered(words: str, folds: list[Fold], task: str | None, clusters: Array, noun: str) -> Scheme:
    """Rows that were held out together err together, so they are one observation of which model is better."""
    number = len(np.unique(clusters[np.concatenate([fold.scored for fold in folds])]))
    if number >= FEWEST_CLUSTERS:
        return Scheme(words, folds, task, clusters, (f"Standard errors are from the spread among {number:,} {noun}s.",))
    note = f"With only {counted(number, noun)}, standard errors take the rows as independent, and so run low."
    return Scheme(words, folds, task, notes=(note,))


def _dates(data: Data) -> Array:
    """The inputs that are dates, as rows × columns."""
    dated = [d for d, column in enumerate(data.encoding.inputs) if column.kind == "date"]
    return data.column_values[:, dated]
