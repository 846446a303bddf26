"""Learn an encoding from the training table: which columns to use, what they hold, and which rows are whole."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from zoo.models import Array, in_threads

from .columns import Column, Kind
from .dialect import Dialect
from .encoding import Encoding
from .expressions import variables
from .features import features
from .formula import Formula, Term
from .gaps import Gaps
from .kinds import Described, Unusable, learn, learn_unasked, with_numbers
from .names import as_names, find, listed, place, tidy

type Names = str | Iterable[str] | None

MANY_ROWS = 100_000  # past this, columns are read on all cores


@dataclasses.dataclass(frozen=True)
class Request:
    """The columns that the user asked for."""

    target: str
    features: tuple[str, ...] | None = None  # None: all that can be used
    formula: Formula | None = None
    categories: tuple[str, ...] = ()
    dates: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()

    @classmethod
    def of(cls, target: str | None, features: Names, formula: str | None, **kinds: Names) -> Self:
        """`kinds` are the options categories, dates and numbers."""
        declared = {option: as_names(option, names) for option, names in kinds.items() if names is not None}
        if formula is None:
            if target is None:
                raise ValueError('name the column to predict: give a target, or a formula such as "y ~ a + b"')
            chosen = None if features is None else as_names("features", features)
            return cls(tidy(target), chosen, None, **declared)
        parsed = Formula(formula)
        if features is not None or (target is not None and tidy(target) != parsed.target_column):
            raise ValueError("a formula names the target and the features itself: give one or the other")
        chosen = None if parsed.takes_the_rest else tuple(parsed.columns)
        return cls(parsed.target_column, chosen, parsed, **declared)

    def on(self, columns: Iterable[object]) -> Self:
        """For a table with these columns. One that is named pi takes the place of the constant."""
        if self.formula is None or "pi" not in map(tidy, columns):
            return self
        formula = Formula(self.formula.text, pi_is_column=True)
        chosen = None if formula.takes_the_rest else tuple(formula.columns)
        return dataclasses.replace(self, features=chosen, formula=formula)

    def among(self, columns: list[str]) -> list[str]:
        """Those of a table's columns that have to be read."""
        if self.features is None:
            return columns
        return [columns[position] for position in find(self.on(columns).names, columns)]

    @property
    def labelled(self) -> tuple[str, ...]:
        """The columns that are to be categories, by the option or by C()."""
        return (*self.categories, *(self.formula.categories if self.formula else ()))

    @property
    def inputs(self) -> tuple[str, ...]:
        """The input columns that were named."""
        return tuple(self.formula.columns) if self.formula else self.features or ()

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([self.target, *self.inputs, *self.categories, *self.dates, *self.numbers]))


class Learnt(NamedTuple):
    encoding: Encoding
    X: Array
    y: Array
    rows: Array
    notes: list[str]
    raw: Array | None = None  # the input columns' own values, where X is something else


def learn_table(table: pd.DataFrame, request: Request, dialect: Dialect, chosen: Collection[str] = ()) -> Learnt:
    """`chosen` are the columns whose gaps may cost most of the rows: by default, those that the request names."""
    request = request.on(table.columns)
    table, formula = renamed(table, request), request.formula
    if not len(table):
        raise ValueError("the table is empty: it has a header but no rows")
    output, target, notes = learn(table[request.target], dialect, "number")
    if output.kind == "date":
        raise ValueError(f"the target {output.name!r:.60} holds dates, not numbers")
    rest = [name for name in table.columns if name != request.target] if request.features is None else []
    one_each: list[Term] = [((name, name),) for name in request.features or rest]
    terms, intercept = formula.terms(rest) if formula else (one_each, True)
    terms, columns, values = _inputs(table, terms, request, dialect, notes)

    gaps, index = Gaps(chosen or request.names), table.index
    values[output.name] = target
    rows = np.flatnonzero(gaps.add(values, len(table)))
    if dropped := gaps.notes():
        values, index = {name: column[rows] for name, column in values.items()}, index[rows]
    notes += dropped
    baselines = formula.baselines if formula else {}
    for name, column in columns.items():
        columns[name], values[name] = column.pruned(values[name], baselines.get(name))
        notes += _on_levels(columns[name], values[name])
    made = features(terms, intercept, columns, values) if terms else []
    only_intercept = intercept and formula is not None and request.features == ()
    if not made and not only_intercept:
        raise ValueError(" ".join([f"there is no input to predict {request.target!r:.60} from.", *notes]).rstrip("."))
    used = {name for _, recipe in made for name in variables(recipe)}.union(request.inputs)
    encoding = Encoding(
        tuple(column for name, column in columns.items() if name in used),
        tuple(name for name, _ in made),
        tuple(recipe for _, recipe in made),
        output,
        *(formula.target if formula else (output.name, output.name)),
        dialect=dialect,
        formula=formula.text if formula else None,
        intercept=intercept,
    )
    target = values[output.name]
    if len(rows) > 10 and target.min() > 0 and np.isclose(target[-1], target[:-1].sum(), rtol=1e-6, atol=0):
        notes.append(f"The target in {place(index, -1)} is the sum of all the others: is that row a total?")
    return encoded(encoding, values, index, rows, notes)


def encoded(encoding: Encoding, values: Mapping[str, Array], index: pd.Index, rows: Array, notes: list[str]) -> Learnt:
    raw = None if encoding.direct else _side_by_side([values[name] for name in encoding.names], len(index))
    X, y = encoding.arrays(values, index)
    return Learnt(encoding, X, y.copy(), rows, notes, raw)  # y may still be a view of the user's table


def _side_by_side(columns: list[Array], size: int) -> Array:
    stacked, each = np.empty((len(columns), size)), in_threads if size > MANY_ROWS else map
    list(each(lambda d: np.copyto(stacked[d], columns[d]), range(len(columns))))
    return stacked.T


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


def _inputs(
    table: pd.DataFrame, terms: Sequence[Term], request: Request, dialect: Dialect, notes: list[str]
) -> tuple[list[Term], dict[str, Column], dict[str, Array]]:
    """The terms that can be used, and the description and values of each column in them."""
    kinds: dict[Kind, Sequence[str]] = {"number": request.numbers, "date": request.dates, "category": request.labelled}
    declared = {name: kind for kind, names in kinds.items() for name in names}
    needs = [[name for _, factor in term for name in variables(factor)] for term in terms]
    unwrapped = {name for term in terms for _, part in term for name in variables(part) if part != ("C", name)}
    both_ways = unwrapped.intersection(request.labelled).difference(request.categories)
    asked, columns, values = set(request.names), {}, {}
    wanted = list(dict.fromkeys(name for names in needs for name in names))
    if request.target in wanted:
        raise ValueError(f"the target {request.target!r:.60} cannot also be an input")

    def described(cells: pd.Series) -> Described | Unusable:
        try:
            if cells.name in asked:
                return learn(cells, dialect, declared.get(str(cells.name)))
            return learn_unasked(cells, dialect)
        except Unusable as reason:
            return reason

    each = in_threads if len(table) > MANY_ROWS else map
    for name, learnt in zip(wanted, each(described, [table[name] for name in wanted]), strict=True):
        if not isinstance(learnt, Unusable):
            column, values[name], remarks = learnt
            columns[name] = with_numbers(column, values[name], table[name], dialect) if name in both_ways else column
            notes += remarks
        elif name in asked:
            raise ValueError(str(learnt))
        else:
            notes.append(f"Left out: {learnt}.")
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
