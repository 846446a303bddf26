"""The rows of a comparison: the same ones under every formula, with their groups and their test set."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.models import Array, require
from zoo.tables import READING, Data, read, read_test
from zoo.tables.containers import as_column, paired
from zoo.tables.names import counted, find, is_among, tidy

USAGE = "compare takes the models and then the data, as zoo.Data(X, y) or zoo.read(file, target)"


def by_formula(data: object) -> dict[str, Data]:
    """Each reading of the table under its name: none for a single one."""
    if isinstance(data, Data):
        return {"": data}
    each = list(data.values()) if isinstance(data, Mapping) else data
    if not isinstance(each, list | tuple) or not each or not all(isinstance(one, Data) for one in each):
        raise ValueError(USAGE)
    if isinstance(data, Mapping):
        return {str(name): one for name, one in data.items()}
    named = {one.formula or f"{one.target} ~ {' + '.join(one.encoding.names)}": one for one in each}
    if len(named) < len(each):
        raise ValueError("two of the formulas are the same; drop one, or name them in a dictionary")
    return named


def on_shared_rows(named: dict[str, Data]) -> tuple[dict[str, Data], list[str]]:
    """Without the rows that some formula cannot use, since sums over different rows cannot be compared."""
    if len(named) == 1:
        return named, []
    having = np.bincount(np.concatenate([data.rows for data in named.values()]))
    if not (shared := having == len(named)).any():
        raise ValueError("no row can be used by every formula")
    kept = {name: data.take(np.flatnonzero(shared[data.rows])) for name, data in named.items()}
    (first_name, first), *others = kept.items()
    for name, data in others:
        targets = np.allclose(first.decode_target(first.y), data.decode_target(data.y), rtol=1e-8, atol=1e-12)
        extras = (np.array_equal(first.extras.get(x, ()), data.extras.get(x, ())) for x in ("weights", "trials"))
        if not (targets and all(extras)):
            raise ValueError(
                f"{first_name!r:.80} and {name!r:.80} must predict the same column of the same table, "
                "with the same weights and trials"
            )
    lost = int(np.count_nonzero(having) - shared.sum())
    return kept, [f"Dropped {counted(lost, 'row')} that only some of the formulas could use."] if lost else []


def group_labels(groups: object, data: Data, table: pd.DataFrame | None) -> Array:
    """Each row's group: from a column of the table, which the model need not use, or from a label for each row."""
    if not isinstance(groups, str):
        whole = table is not None and len(as_column(groups, "groups")) == len(table)  # with the rows that were dropped
        index = None if table is None else table.index if whole else table.index[data.rows]
        labels = np.asarray(paired(groups, len(data if index is None else index), index, "groups"))
        labels = labels[data.rows] if whole else labels
    elif is_among(groups, names := [column.name for column in data.encoding.columns]):
        labels = data.column_values[:, find([tidy(groups)], names)[0]]
    elif table is not None:
        labels = table.iloc[data.rows, find([tidy(groups)], table.columns)[0]].to_numpy()
    elif data.source not in (None, "-"):
        options = {name: x for name, x in data.options.items() if name in READING}
        again = read(str(data.source), formula=f"`{data.target_column}` ~ (1 | `{groups}`)", **options)
        labels = pd.Series(again.X[:, -1], again.rows).reindex(data.rows).to_numpy()
    else:
        raise ValueError(f"the data have no column {groups!r:.60}; give groups as a label for each row")
    if (lacking := pd.isna(labels)).any():
        raise ValueError(f"groups has no label for {counted(int(lacking.sum()), 'row')}; label or drop them")
    return labels if labels.dtype.kind in "biuf" else labels.astype(str)


def held_out_table(test: object, data: Data, allow_unseen: bool) -> Data:
    """The test rows under the training rows' encoding."""
    if isinstance(test, list):  # one for each formula
        test = next((each for each in test if isinstance(each, Data) and data.encoding.matches(each.encoding)), test)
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
    pair = test if isinstance(test, tuple) else ()
    require(len(pair) == 2, "test", type(test), "a file, a data frame, a Data or (X, y)")
    both = data.extended(pair[0], pair[1], allow_unseen)
    held = both.take(np.arange(len(data), len(both)))
    held.notes = both.notes[len(data.notes) :]
    return held
