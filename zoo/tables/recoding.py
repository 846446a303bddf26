"""Find what a default prior must not depend on: which level of a category is the baseline, and repeated columns."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from zoo.models import Array, Recoding, Step, centre_and_scale

from .encoding import Encoding
from .expressions import Expression, multiplied
from .formula import Formula

type Factors = frozenset[tuple[Expression, int]]
"""A product, whatever the order of its factors."""


def recoding(encoding: Encoding, X: Array, y: Array, raw: Array | None) -> Recoding:
    """`raw` holds the input columns' own values, with each category's as the position of its level."""
    if encoding.fixed is not None:  # the further columns of groups and smooths stay as they are
        encoding, X = dataclasses.replace(encoding, recipes=encoding.recipes[: encoding.fixed]), X[:, : encoding.fixed]
    steps, names = list[Step](), dict[int, str]()
    chosen = Formula(encoding.formula).baselines if encoding.formula and "ref" in encoding.formula else {}
    for d, column in enumerate(encoding.inputs):
        if raw is None or column.kind == "group" or len(column.levels) < 2 or column.name in chosen:
            continue
        contrasts = _contrasts(encoding, column.name, len(column.levels))
        if len(column.levels) == 2 and len(contrasts) == 1 and contrasts[0][0] is None:
            continue  # the other level's indicator is the same column, turned over
        if level := _commonest(raw[:, d], y):
            for margin, columns in contrasts:  # the first level's column is the margin less all the others
                j, minus = columns[level - 1], (-1.0,) * len(columns)
                steps.append(
                    (j, 1.0, (*columns,), minus) if margin is None else (j, 0.0, (*columns, margin), (*minus, 1.0))
                )
                old, new = (f"{column.name}[{column.levels[k]}]" for k in (level, 0))
                names[j] = names.get(j, encoding.features[j]).replace(old, new)
    for first, twins, sd in _repeated(X, Recoding(tuple(steps))):
        differences: list[Step] = [(j, 0.0, (j, first), (1 / sd, -1 / sd)) for j in twins]
        steps += [*differences, (first, 0.0, (first, *twins), (1.0, *[sd / (len(twins) + 1)] * len(twins)))]
    return Recoding(tuple(steps), tuple(names.items()))


def _factors(factors: list[Expression]) -> Factors:
    return frozenset(Counter(factors).items())


def _contrasts(encoding: Encoding, name: str, levels: int) -> list[tuple[int | None, list[int]]]:
    """Each set of columns, such as x:g[b] and x:g[c], that lacks the first level; and its margin: x, or None for 1."""
    products = [multiplied(recipe) for recipe in encoding.recipes]
    margins: Mapping[Factors, int | None] = {_factors(factors): j for j, factors in enumerate(products)} | (
        {frozenset(): None} if encoding.intercept else {}
    )
    sets = defaultdict[Factors, dict[float, int]](dict)
    for j, factors in enumerate(products):
        for k, factor in enumerate(factors):
            if isinstance(factor, tuple) and factor[:2] == ("==", name):
                sets[_factors(factors[:k] + factors[k + 1 :])][factor[2]] = j
    lacking = {rest: columns for rest, columns in sets.items() if columns.keys() == set(range(1, levels))}
    if not lacking.keys() <= margins.keys():
        return []
    return [(margins[rest], [columns[k] for k in range(1, levels)]) for rest, columns in lacking.items()]


def _commonest(positions: Array, y: Array) -> int:
    """Of levels that are as common, the one whose targets are the most typical; of two as typical, the lower."""
    known = positions >= 0  # rows that were added already encoded have no level on record
    levels, (centre, sd) = positions[known].astype(int), centre_and_scale(y)
    counts = np.bincount(levels, minlength=1)
    means = np.round(np.bincount(levels, (y[known] - centre) / sd, 1) / counts.clip(1), 9)
    return int(np.lexsort([means, np.abs(means), -counts])[0])


def _repeated(X: Array, recoding: Recoding) -> Iterator[tuple[int, list[int], float]]:
    """Each recoded column that varies and is repeated, its later twins, and its sd."""

    def alike(Z: Array, columns: Iterable[int]) -> list[list[int]]:
        found = defaultdict(list)
        for d in columns:
            found[(Z[:, d] + 0.0).tobytes()].append(d)  # −0 + 0 is 0
        return [same for same in found.values() if len(same) > 1]

    if X.shape[1] > 1 and (suspects := alike(recoding(X[:: len(X) // 500 + 1]), range(X.shape[1]))):
        Z = recoding(X)
        for first, *twins in (same for columns in suspects for same in alike(Z, columns)):
            if sd := float(centre_and_scale(Z[:, first], 0)[1]):
                yield first, twins, sd
