"""From a formula's groups and smooths to the further columns of X that they need, and to their specs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from zoo.models import Array, Grouping, Smooth, days

from .columns import Column
from .expressions import Expression, evaluate
from .features import category_of, features, pieces
from .groups import Levels
from .terms import Feature, GroupTerm, SmoothTerm, Term

type Effects = tuple[GroupTerm, list[Term], bool]
"""A group's term, with what stands left of its bar as terms, and whether those keep the intercept."""


class Structure(NamedTuple):
    made: list[Feature]  # the fixed terms' columns, and then the further ones
    fixed: int
    groupings: tuple[Grouping, ...]
    levels: tuple[Levels, ...]  # of each grouping
    smooths: tuple[Smooth, ...]


def structure(
    terms: Sequence[Term],
    intercept: bool,
    groups: Sequence[Effects],
    smooths: Sequence[SmoothTerm],
    columns: Mapping[str, Column],
    values: Mapping[str, Array],
) -> Structure:
    """The columns of X. Groups and smooths use a fixed term's column where there is one."""
    terms = _with_straight_parts(terms, smooths, columns)
    made = features(terms, intercept, columns, values) if terms else []
    fixed, known = len(made), {recipe: d for d, (_, recipe) in enumerate(made)}

    def column(feature: Feature) -> int:
        name, recipe = feature
        if recipe not in known:
            known[recipe] = len(made)
            made.append((f"{name} (level)" if name in dict(made) else name, recipe))
        return known[recipe]

    groupings: dict[frozenset[str], tuple[Grouping, Levels]] = {}
    for term, effects, varies in groups:
        key, name = frozenset(term.columns), ":".join(term.columns)
        slopes = tuple(map(column, features(effects, varies, columns, values) if effects else []))
        if not (slopes or varies):
            raise ValueError(f"the formula gives the levels of {name!r:.60} no effect; write (1 | {name:.60})")
        earlier, levels = groupings.get(key) or (None, Levels.learnt(term.columns, values))
        if len(levels) < 2:
            only = f"{name!r:.60} is {levels.labels(columns)[0]!r:.60} in every row"
            raise ValueError(f"column {only}, and a grouping needs two levels or more")
        code = column((name, ("group", *levels.sources)))
        grouping = Grouping(name, code, len(levels), slopes, varies, term.correlated)
        groupings[key] = _merged(earlier, grouping) if earlier else grouping, levels
    curves = [
        Smooth(name, tuple(map(column, along)), column(by) if by else None, term.size, period)
        for term in smooths
        for name, along, by, period in _curves(term, columns, values)
    ]
    names = [curve.name for curve in curves]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"the formula has {repeated[0]:.80} twice")
    found = groupings.values()
    return Structure(made, fixed, tuple(each for each, _ in found), tuple(each for _, each in found), tuple(curves))


def _merged(first: Grouping, second: Grouping) -> Grouping:
    """(1 | g) + (0 + x | g) is (x || g)."""
    overlap = (first.intercept and second.intercept) or set(first.slopes) & set(second.slopes)
    if overlap or any(each.correlated and each.size > 1 for each in (first, second)):
        name = f"{first.name:.60}"
        raise ValueError(
            f"the formula groups by {name!r} twice; give its effects in one term, "
            f"as (x + z | {name}) or, with no correlations, (x + z || {name})"
        )
    intercept = first.intercept or second.intercept
    return first.replaced(slopes=first.slopes + second.slopes, intercept=intercept, correlated=False)


def _with_straight_parts(
    terms: Sequence[Term], smooths: Sequence[SmoothTerm], columns: Mapping[str, Column]
) -> list[Term]:
    """A smooth holds only the wiggles, so its line or plane is a fixed term."""

    def meaning(term: Term) -> frozenset[Expression]:
        return frozenset(found.name if (found := category_of(part, columns)) else part for _, part in term)

    every = list(terms)
    for smooth in smooths:
        by, lines = smooth.by, smooth.along if smooth.period is None else ()
        if by is None:
            straight: list[Term] = [(x,) for x in lines]
        elif category_of(by[1], columns):
            straight = [(by,), *((x,) for x in lines), *((x, by) for x in lines)]
        else:
            straight = [(by,), *((by, x) for x in lines)]
        present = set(map(meaning, every))
        every += [term for term in straight if meaning(term) not in present]
    return sorted(every, key=len)


def _curves(
    term: SmoothTerm, columns: Mapping[str, Column], values: Mapping[str, Array]
) -> Iterator[tuple[str, list[Feature], Feature | None, float | None]]:
    """The name, inputs, multiplier and period of each curve: one for each level, if `by` is a category."""
    cyclic = "" if term.period is None else f", period={term.period}"
    name, along = f"s({', '.join(label for label, _ in term.along)}{cyclic})", []
    for factor in term.along:
        found = pieces(factor, columns, values)
        if category_of(factor[1], columns) or len(found) > 1:
            raise ValueError(f"{name:.80} needs numbers or dates; for a curve in each category, write s(x, by=g)")
        if len(np.unique(evaluate(found[0][1], values))) < 3:
            raise ValueError(f"{name:.80} needs three different values of {factor[0]!r:.60} or more")
        along += found
    if isinstance(period := term.period, str):
        if not (isinstance(source := along[0][1], str) and columns[source].kind == "date"):
            raise ValueError(f"in {name:.80}, a duration needs an input that holds dates; give a number in its units")
        period = days(period)
    if term.by is None:
        yield name, along, None, period
    else:
        yield from ((f"{name}:{by[0]}", along, by, period) for by in pieces(term.by, columns, values))
