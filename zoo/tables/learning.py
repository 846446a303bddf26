"""Learn an encoding from the training table: which columns to use, what they hold, and which rows are whole."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from zoo.models import Array

from .columns import Column, Kind, Unusable, learn
from .dialect import Dialect
from .encoding import Encoding
from .expressions import variables
from .formula import Feature, Formula, features
from .names import as_names, counted, find, listed, loosely, place, tidy

UNNAMED = "column "  # and its number: the name of a column whose header is blank


@dataclasses.dataclass(frozen=True)
class Request:
    """The columns that the user asked for."""

    target: str
    features: tuple[str, ...] | None = None  # None: all that can be used
    formula: Formula | None = None
    categories: tuple[str, ...] = ()
    dates: tuple[str, ...] = ()

    @classmethod
    def of(cls, target: Any, features: Any, formula: Any, categories: Any = None, dates: Any = None) -> Self:
        categories, dates = (as_names("a list of columns", () if x is None else x) for x in (categories, dates))
        if formula is None:
            if target is None:
                raise ValueError('name the column to predict: give a target, or a formula such as "y ~ a + b"')
            chosen = None if features is None else as_names("features", features)
            return cls(tidy(target), chosen, None, categories, dates)
        parsed = Formula(formula)
        if features is not None or (target is not None and tidy(target) != parsed.target_column):
            raise ValueError("a formula names the target and the features itself: give one or the other")
        chosen = None if parsed.takes_the_rest else tuple(parsed.columns)
        return cls(parsed.target_column, chosen, parsed, (*categories, *parsed.categories), dates)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The input columns that were named."""
        return tuple(self.formula.columns) if self.formula else self.features or ()

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([self.target, *self.inputs, *self.categories, *self.dates]))


class Learnt(NamedTuple):
    encoding: Encoding
    X: Array
    y: Array
    rows: Array
    notes: list[str]
    raw: Array | None = None  # the input columns' own values, where X is something else


def learn_table(table: pd.DataFrame, request: Request, dialect: Dialect) -> Learnt:
    table = renamed(table, request)
    if not len(table):
        raise ValueError("the table is empty: it has a header but no rows")
    output, target, notes = learn(table[request.target], dialect, "number")
    if output.kind == "date":
        raise ValueError(f"the target {output.name!r:.60} holds dates, not numbers")
    terms, columns, values = _inputs(table, request, dialect, notes)

    rows, dropped = whole_rows({**values, output.name: target})
    notes += dropped
    for name, column in columns.items():
        columns[name], values[name] = column.pruned(values[name][rows] if dropped else values[name])
        notes += _on_levels(columns[name], values[name])
    made = features(terms, columns, values)
    if not made:
        raise ValueError(" ".join([f"there is no input to predict {request.target!r:.60} from.", *notes]).rstrip("."))
    used = {name for _, recipe in made for name in variables(recipe)}.union(request.inputs)
    encoding = Encoding(
        tuple(column for name, column in columns.items() if name in used),
        tuple(name for name, _ in made),
        tuple(recipe for _, recipe in made),
        output,
        *(request.formula.target if request.formula else (output.name, output.name)),
        dialect=dialect,
        formula=request.formula.text if request.formula else None,
    )
    index, target = table.index[rows], target[rows]
    if len(rows) > 10 and target.min() > 0 and np.isclose(target[-1], target[:-1].sum(), rtol=1e-6, atol=0):
        notes.append(f"The target in {place(index, -1)} is the sum of all the others: is that row a total?")
    return encoded(encoding, values | {output.name: target}, index, rows, notes)


def encoded(encoding: Encoding, values: Mapping[str, Array], index: pd.Index, rows: Array, notes: list[str]) -> Learnt:
    raw = None if encoding.direct else np.column_stack([values[name] for name in encoding.names])
    return Learnt(encoding, *encoding.arrays(values, index), rows, notes, raw)


def renamed(table: pd.DataFrame, request: Request) -> pd.DataFrame:
    """With the columns that were asked for spelt as they were asked for."""
    names, positions = [tidy(name) for name in table.columns], find(request.names, table.columns)
    if request.target in request.inputs and request.features is not None:
        raise ValueError(f"the target {request.target!r:.60} cannot also be an input")
    if len(set(positions)) < len(positions):
        raise ValueError(f"two of {listed(request.names)} name the same column")
    for name, position in zip(request.names, positions, strict=True):
        names[position] = name
    if request.features is None:
        find(names, names)  # refuses a name that two columns share
    return table.set_axis(names, axis=1)


def whole_rows(values: Mapping[str, Array]) -> tuple[Array, list[str]]:
    """The rows with no missing value, and a note on the others."""
    gaps = {name: np.isnan(column) for name, column in values.items()}
    missing = np.logical_or.reduce(list(gaps.values()))
    return kept(missing, {name: int(gap.sum()) for name, gap in gaps.items()})


def kept(missing: Array, counts: Mapping[str, int]) -> tuple[Array, list[str]]:
    if missing.all():
        raise ValueError(f"no row is complete: values are missing in {_by_column(counts)}")
    return np.flatnonzero(~missing), dropped_note(int(missing.sum()), len(missing), counts)


def dropped_note(dropped: int, total: int, counts: Mapping[str, int]) -> list[str]:
    if not dropped:
        return []
    return [f"Dropped {dropped:,} of {counted(total, 'row')} for missing values, in {_by_column(counts)}."]


def _by_column(counts: Mapping[str, int]) -> str:
    worst = sorted((name for name in counts if counts[name]), key=lambda name: -counts[name])
    shown = ", ".join(f"{name} ({counts[name]:,})" for name in worst[:6])
    return shown + (f" and {counted(len(worst) - 6, 'more column')}" if len(worst) > 6 else "")


def _inputs(
    table: pd.DataFrame, request: Request, dialect: Dialect, notes: list[str]
) -> tuple[Sequence[tuple[Feature, ...]], dict[str, Column], dict[str, Array]]:
    """The terms of the model, and the description and values of each column that they use."""
    rest = [name for name in table.columns if name != request.target] if request.features is None else []
    terms = request.formula.terms(rest) if request.formula else [((name, name),) for name in request.features or rest]
    declared: dict[str, Kind] = {name: "date" for name in request.dates}  # noqa: C420
    declared |= dict.fromkeys(request.categories, "category")
    needs = [[name for _, factor in term for name in variables(factor)] for term in terms]
    asked, columns, values = set(request.names), {}, {}
    for name in dict.fromkeys(name for names in needs for name in names):
        if name == request.target:
            raise ValueError(f"the target {name!r:.60} cannot also be an input")
        try:
            column, found, remarks = learn(table[name], dialect, declared.get(name))
            if name not in asked:
                _require_informative(column, found)
        except Unusable as reason:
            if name in asked:
                raise ValueError(str(reason)) from None
            notes.append(f"Left out: {reason}.")
        else:
            columns[name], values[name] = column, found
            notes += remarks
    return [term for term, names in zip(terms, needs, strict=True) if set(names) <= columns.keys()], columns, values


def _on_levels(column: Column, positions: Array) -> list[str]:
    name, levels = column.name, column.levels
    if len(levels) < 2:
        return [f"{name!r} is {level!r} in every row, so it adds nothing." for level in levels]
    notes = [f"{name!r} has {len(levels):,} categories."] if len(levels) > 20 else []
    lone = [levels[i] for i in np.flatnonzero(np.bincount(positions.astype(int)) == 1)]
    if lone and len(positions) >= 10 * len(levels):
        notes.append(f"In {name!r}, only one row says {listed(lone)}: is that a slip?")
    return notes


def _require_informative(column: Column, values: Array) -> None:
    """Of a column that nobody asked for: refuse one that only numbers the rows, or says the same of each."""
    name = loosely(column.name)
    if len(column.levels) == 1:
        raise Unusable(f"column {column.name!r:.60} says only {column.levels[0]!r:.60}")
    labels = name in ("id", "rowid", "rownames", "unnamed: 0", f"{UNNAMED}1") or name.endswith(" id")
    if labels and column.kind == "number" and (values % 1 == 0).all() and len(np.unique(values)) == len(values) > 4:
        raise Unusable(f"column {column.name!r:.60} looks like an identifier; to use it, name it among the features")
