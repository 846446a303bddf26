"""Learn an encoding from the training table: which columns to use, what they hold, and which rows are whole."""

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from zoo.models import Array, Extras, at_rows, in_threads

from .columns import Column, Kind
from .dialect import Dialect
from .encoding import Encoding
from .expressions import Expression, variables
from .extras import informative
from .features import frozen
from .gaps import Gaps
from .kinds import Described, Unusable, learn, learn_target, learn_unasked, with_numbers
from .names import listed, place
from .request import Request, renamed
from .structure import structure
from .terms import Term

MANY_ROWS = 100_000  # past this, columns are read on all cores


class Learnt(NamedTuple):
    encoding: Encoding
    X: Array
    y: Array
    rows: Array
    notes: list[str]
    raw: Array | None = None  # the values of the encoding's `columns`, where X is something else
    extras: Extras | None = None
    places: pd.Index | None = None  # the rows' lines or labels, where they are known


def learn_table(table: pd.DataFrame, request: Request, dialect: Dialect, chosen: Collection[str] = ()) -> Learnt:
    """`chosen` are the columns whose gaps may cost most of the rows: by default, those that the request names."""
    request = request.on(table.columns)
    table, formula = renamed(table, request), request.formula
    if not len(table):
        raise ValueError("the table is empty: it has a header but no rows")
    output, target, notes = learn_target(table[request.target], dialect)
    label, transform = formula.target if formula else (output.name, output.name)
    if output.levels and transform != output.name:
        raise ValueError(f"the target {output.name!r:.60} holds labels, so it cannot be transformed")
    no_inputs = request.no_inputs
    rest = [name for name in table.columns if name not in no_inputs] if request.features is None else []
    one_each: list[Term] = [((name, name),) for name in request.features or rest]
    terms, intercept = formula.terms(rest) if formula else (one_each, True)
    groups = [(group, *formula.expanded(group.effects)) for group in formula.groups] if formula else []
    terms, columns, values = _inputs(table, terms, request, dialect, notes)

    gaps, index, extras = Gaps(chosen or request.names), table.index, _extras(request)
    values[output.name] = target
    whole = gaps.add(values, len(table))
    notes += gaps.notes()
    for name, source in request.extras:
        if columns[source].kind == "date":
            raise ValueError(f"column {source!r:.60} holds dates, so it cannot give the {name}")
    counting = [(name, frozen(recipe, columns, values)) for name, recipe in request.extras]
    kept, dropped = informative(counting, values, index, whole, target)
    rows = np.flatnonzero(kept)
    if len(rows) < len(table):
        values, index = at_rows(values, rows), index[rows]
    notes += dropped
    baselines = formula.baselines if formula else {}
    for name, column in columns.items():
        columns[name], values[name] = column.pruned(values[name], baselines.get(name))
        notes += _on_levels(columns[name], values[name]) if column.kind == "category" else []
    found = structure(terms, intercept, groups, formula.smooths if formula else (), columns, values)
    only_intercept = intercept and formula is not None and not terms and request.features is not None
    if not found.made and not only_intercept:
        raise ValueError(" ".join([f"there is no input to predict {request.target!r:.60} from.", *notes]).rstrip("."))
    beside = {name for _, recipe in extras for name in variables(recipe)}
    used = {name for _, recipe in found.made for name in variables(recipe)}.union(set(request.inputs) - beside)
    encoding = Encoding(
        tuple(column for name, column in columns.items() if name in used),
        tuple(name for name, _ in found.made),
        tuple(recipe for _, recipe in found.made),
        output,
        label,
        transform,
        dialect=dialect,
        formula=formula.text if formula else None,
        intercept=intercept,
        fixed=found.fixed if found.groupings or found.smooths else None,
        groupings=found.groupings,
        levels=found.levels,
        smooths=found.smooths,
        extras=tuple((name, frozen(recipe, columns, values)) for name, recipe in extras),
        beside=tuple(column for name, column in columns.items() if name in beside),
    )
    target = values[output.name]
    if len(rows) > 10 and target.min() > 0 and np.isclose(target[-1], target[:-1].sum(), rtol=1e-6, atol=0):
        notes.append(f"The target in {place(index, -1)} is the sum of all the others: is that row a total?")
    return encoded(encoding, values, index, rows, notes)


def encoded(encoding: Encoding, values: Mapping[str, Array], index: pd.Index, rows: Array, notes: list[str]) -> Learnt:
    own = [values[column.name] for column in encoding.columns]
    raw = None if encoding.direct and not encoding.extras else _side_by_side(own, len(index))
    X, y = encoding.arrays(values, index)  # y may still be a view of the user's table
    return Learnt(encoding, X, y.copy(), rows, notes, raw, encoding.extras_of(values, index), index)


def _extras(request: Request) -> list[tuple[str, Expression]]:
    """The request's extras, and the sum of the formula's offsets."""
    offsets = [offset for _, offset in request.formula.offsets] if request.formula else []
    total = [("offset", functools.reduce(lambda a, b: ("+", a, b), offsets))] if offsets else []
    return [*request.extras, *total]


def _side_by_side(columns: list[Array], size: int) -> Array:
    stacked, each = np.empty((len(columns), size)), in_threads if size > MANY_ROWS else map
    list(each(lambda d: np.copyto(stacked[d], columns[d]), range(len(columns))))
    return stacked.T


def _inputs(
    table: pd.DataFrame, terms: Sequence[Term], request: Request, dialect: Dialect, notes: list[str]
) -> tuple[list[Term], dict[str, Column], dict[str, Array]]:
    """The terms that can be used, and the description and values of each column that they or the request need."""
    kinds: dict[Kind, Sequence[str]] = {
        "number": (*request.numbers, *dict(request.extras).values()),
        "date": request.dates,
        "category": request.labelled,
        "group": request.grouped,
    }
    declared = {name: kind for kind, names in kinds.items() for name in names}
    needs = [[name for _, factor in term for name in variables(factor)] for term in terms]
    formula = request.formula
    further = [*(formula.further_factors if formula else ()), *dict(request.extras).values()]
    parts = [part for term in terms for _, part in term] + further
    unwrapped = {name for part in parts for name in variables(part) if part != ("C", name)}
    both_ways = unwrapped.intersection(request.labelled).difference(request.categories)
    asked, columns, values = set(request.names), {}, {}
    named = [name for part in parts for name in variables(part)] + (formula.grouped if formula else [])
    wanted = list(dict.fromkeys(named))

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
