"""Which model predicts best?"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zoo.models import Method, Note, as_method, cores, methods, require
from zoo.runtime import jobs, pace
from zoo.runtime.progress import task
from zoo.studies.lineup import lineup
from zoo.tables import READING, Data

from . import splits
from .result import Comparison
from .rows import USAGE, by_formula, group_labels, held_out_table, on_shared_rows
from .scoring import Trial, comparable, joined, try_model
from .splits import Fold, Scheme

type Model = Method | str
type Models = Iterable[Model] | Mapping[str, Model] | Model
type Formulas = Data | Sequence[Data] | Mapping[str, Data]


class Entry(NamedTuple):
    model: Method
    formula: str  # the name of its data


def compare(
    models: Models | Formulas | None = None,
    data: Formulas | None = None,
    *,
    seed: int | None = None,
    test: object = None,
    allow_unseen: bool = False,
    folds: int | None = None,
    groups: object = None,
    horizon: int | None = None,
    budget: float | None = None,
    scheduler: jobs.Scheduler | None = None,
    resume: str | Path | None = None,
) -> Comparison:
    """Score models on the same held-out rows: by default, each row in turn.

    Args:
        models: A list, or a dict that names them. Left out, it is the whole zoo, in the families that suit the
            target; for several formulas, it is glm.
        data: One `Data`; or a list or dict of them, which are one table under several formulas.
        seed: Left out, a fresh one is drawn.
        test: Rows to score: a file, a data frame, a `Data` or (X, y).
        allow_unseen: Drops the test rows with a category that training did not see.
        folds: How many random folds; with `groups`, folds of whole groups; with `horizon`, origins.
        groups: Holds out whole groups: a column's name, or a label for each row.
        horizon: Scores forecasts of up to this many steps, from rolling origins.
        budget: A model that takes more seconds for a fit and its scores is stopped and left unranked.
        scheduler: A Dask address or client, or an executor.
        resume: A folder that keeps finished jobs.

    >>> zoo.compare(["glm", "gp"], zoo.read("sales.csv", formula="sold ~ date"), horizon=12)
    >>> zoo.compare([zoo.Data(table, formula=text) for text in ("y ~ x", "y ~ s(x) + z")], groups="site")
    """
    if data is None:
        models, data = None, models
    given = by_formula(data)
    if isinstance(models, Data):
        raise ValueError(USAGE)
    for name, other in {"folds": folds, "groups": groups, "horizon": horizon}.items():
        if test is not None and other is not None:
            raise ValueError(f"give test or {name}, not both")
    if groups is not None and horizon is not None:
        raise ValueError("give groups or horizon, not both")
    tables, dropped = on_shared_rows(given)
    first = next(iter(tables.values()))
    if test is None and len(first) < 3:
        raise ValueError(f"holding rows out needs at least 3 of them, and the data have {len(first)}")
    if np.ptp(first.y) == 0:
        raise ValueError(f"{first.target} is constant, so every model predicts it equally well")
    positive = budget is None or (isinstance(budget, int | float) and budget > 0)
    require(positive, "budget", budget, "a positive number of seconds")
    if models is None and len(tables) == 1:
        whole_zoo, left_out = lineup(first)
        named = _named(whole_zoo)
    else:
        named, left_out = _named("glm" if models is None else models), {}  # type: ignore[arg-type]
    seed = jobs.study_seed(seed, resume)
    entries = {
        _entry_name(name, formula, len(named)): Entry(model, formula)
        for formula in tables
        for name, model in named.items()
    }
    tests, test_notes = _test_sets(test, tables, allow_unseen)
    first_test = next(iter(tests.values()), None)
    if first_test:
        scheme = splits.by_test_set(first, first_test)
    else:
        scheme = _scheme(given, tables, folds, groups, horizon, seed)

    work = [(name, held) for name, entry in entries.items() for held in _held(entry, scheme, tests)]
    arguments = [(entries[name].model, tables[entries[name].formula], seed, held) for name, held in work]
    seconds = [_expected_seconds(model, table) for model, table, *_ in arguments]
    expected = min(pace.here(sum(seconds), len(work)), (budget or np.inf) * len(work) / cores())
    with task(f"Comparing {len(entries)} models", expected) as progress:
        results = jobs.run(
            try_model, arguments, scheduler=scheduler, resume=resume, progress=progress, limit=budget, seconds=seconds
        )
    done: dict[str, list[Trial]] = {name: [] for name in entries}
    for (name, _), result in zip(work, results, strict=True):
        lost = isinstance(result, jobs.Lost)
        done[name].append(Trial(None, notes=(Note(f"It was lost: {result.reason}.", "fail"),)) if lost else result)
    trials, footing = comparable({name: joined(each) if scheme.folds else each[0] for name, each in done.items()})
    if all(trial.rows is None for trial in trials.values()):
        name, trial = next(iter(trials.items()))
        raise ValueError(f"no model could be scored. {name}: {trial.notes[0].text}")

    options = {
        "formulas": [one.formula for one in tables.values()][1:] or None if _one_file(tables) else ...,
        "models": None if models is None else [repr(model) for model in named.values()],
        "test": first_test and (first_test.source or ...),
        **(_reading(first_test) if first_test and first.source else {}),
        "allow_unseen": allow_unseen or None,
        "folds": folds,
        "groups": groups if isinstance(groups, str | None) else ...,
        "horizon": horizon,
        "budget": budget,
        "seed": seed,
    }
    notes = (*dict.fromkeys(note for one in tables.values() for note in one.notes), *dropped, *test_notes)
    specs = {name: entry.model for name, entry in entries.items()}
    formulas = {name: entry.formula for name, entry in entries.items()}
    return Comparison(specs, first, trials, scheme, seed, notes, options, left_out, (*footing, *scheme.notes), formulas)


def _expected_seconds(model: Method, data: Data) -> float:
    """Its fit, half as much again to leave rows out, and a score for each row."""
    return 1 + 1.5 * model.expected_seconds(len(data), len(data.features)) + 3e-4 * len(data)


def _scheme(
    given: dict[str, Data], tables: dict[str, Data], folds: int | None, groups: object, horizon: int | None, seed: int
) -> Scheme:
    """The rows of `tables` are the same under every formula, so one that has a date can speak for all."""
    formula = max(tables, key=lambda name: any(column.kind == "date" for column in tables[name].encoding.inputs))
    data = tables[formula]
    if horizon is not None:
        return splits.by_origins(data, horizon, folds)
    if groups is not None:
        name = groups if isinstance(groups, str) else "rows"
        return splits.by_groups(data, group_labels(groups, data, given[formula].table), name, folds, seed)
    return splits.by_rows(data, folds, seed)


def _held(entry: Entry, scheme: Scheme, tests: dict[str, Data]) -> list[Data | Fold | None]:
    """What each of an entry's fits is scored on. With folds, evidence takes one more fit: to all the rows."""
    if not scheme.folds:
        return [tests.get(entry.formula)]
    return [*scheme.folds, *([Fold(np.arange(0))] if entry.model.proper else [])]


def _test_sets(test: object, tables: dict[str, Data], allow_unseen: bool) -> tuple[dict[str, Data], list[str]]:
    """The test rows under each formula, and notes on those that were dropped."""
    if test is None:
        return {}, []
    tests, dropped = on_shared_rows({name: held_out_table(test, data, allow_unseen) for name, data in tables.items()})
    if min(map(len, tests.values())) < 2:
        raise ValueError("test needs at least 2 rows with no missing value")
    notes = dict.fromkeys(note for one in tests.values() for note in one.notes)
    return tests, [f"Test set: {note}" for note in (*notes, *dropped)]


def _entry_name(model: str, formula: str, models: int) -> str:
    return f"{model}: {formula}" if formula and models > 1 else formula or model


def _one_file(tables: dict[str, Data]) -> bool:
    """Whether the command line could give these data."""
    first, *others = tables.values()
    return all(one.source and one.source == first.source and one.formula and first.formula for one in others)


def _reading(test: Data) -> dict[str, object]:
    """How the test file was read, as the command line's options."""
    given = {f"test_{name}": x for name, x in test.options.items() if name in READING}
    return {name: ",".join(x) if isinstance(x, list) else x for name, x in given.items()}


def _named(models: Models) -> dict[str, Method]:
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
