"""Which model predicts best?"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.models import Method, Note, as_method, methods, require, require_count
from zoo.runtime import jobs
from zoo.runtime.progress import task
from zoo.studies.lineup import lineup
from zoo.tables import READING, Data, read_test

from .result import Comparison
from .scoring import Trial, comparable, joined, try_model

type Model = Method | str


def compare(
    models: Iterable[Model] | Mapping[str, Model] | Model | Data | None = None,
    data: Data | None = None,
    *,
    seed: int | None = None,
    test: Any = None,
    allow_unseen: bool = False,
    folds: int | None = None,
    budget: float | None = None,
    scheduler: Any = None,
    resume: str | Path | None = None,
) -> Comparison:
    """Score models on the same held-out rows: each row in turn, or `folds` random folds, or a `test` table.

    `test` is a file, a data frame, a `Data` or (X, y). With `allow_unseen`, its rows with a category that training
    did not see are dropped.
    `models` is a list, or a dict that names them; left out, it is the whole zoo, in the families that suit the
    target. A model that takes over `budget` seconds for a fit and its scores is stopped and left unranked.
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
    chosen, left_out = lineup(data) if models is None else (models, {})
    named, seed = _named(chosen), jobs.study_seed(seed, resume)
    splits: list[Any] = [None if test is None else _test_set(test, data, allow_unseen)]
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
    trials, footing = comparable({name: joined(each) if folds else each[0] for name, each in done.items()})
    if all(trial.rows is None for trial in trials.values()):
        name, trial = next(iter(trials.items()))
        raise ValueError(f"no model could be scored. {name}: {trial.notes[0].text}")
    scheme = f"{folds}-fold cross-validation" if folds else "leave-one-out" if test is None else "a test set"
    notes = () if test is None else tuple(f"Test set: {note}" for note in splits[0].notes)
    options = {
        "models": None if models is None else [repr(model) for model in named.values()],
        "test": None if test is None else splits[0].source or ...,
        **({} if test is None or data.source is None else _reading(splits[0])),
        "allow_unseen": allow_unseen or None,
        "folds": folds,
        "budget": budget,
        "seed": seed,
    }
    return Comparison(named, data, trials, scheme, seed, (*data.notes, *notes), options, left_out, tuple(footing))


def _reading(test: Data) -> dict[str, object]:
    """How the test file was read, as the command line's options."""
    given = {f"test_{name}": x for name, x in test.options.items() if name in READING}
    return {name: ",".join(x) if isinstance(x, list) else x for name, x in given.items()}


def _named(models: Iterable[Model] | Mapping[str, Model] | Model) -> dict[str, Method]:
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


def _test_set(test: Any, data: Data, allow_unseen: bool) -> Data:
    """The test rows under the training rows' encoding."""
    if isinstance(test, Data):
        if not data.encoding.matches(test.encoding):
            raise ValueError("test has other inputs, categories or target than data; give it as a file or a data frame")
        return test
    if isinstance(test, str | Path):
        return read_test(test, data, allow_unseen=allow_unseen)
    if isinstance(test, pd.DataFrame):
        if data.target_column not in test:
            raise ValueError(f"the test rows have no column {data.target_column!r}")
        test = test, test[data.target_column]
    require(isinstance(test, tuple) and len(test) == 2, "test", type(test), "a file, a data frame, a Data or (X, y)")
    both = data.extended(test[0], test[1], allow_unseen)
    held = both.take(np.arange(len(data), len(both)))
    held.notes = both.notes[len(data.notes) :]
    return held
