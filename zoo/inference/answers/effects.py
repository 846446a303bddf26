"""Average marginal effects: how the mean of y changes with one column, while each row keeps its other values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from zoo.inference.fitted import Fitted
from zoo.models import FAMILIES, Array, count, require, thin
from zoo.tables import Data
from zoo.tables.columns import Column
from zoo.tables.expressions import jumps, variables
from zoo.tables.names import as_label, find, tidy

from .changes import Pair, Rows, drawn, expected, joint_pairs

DRAWS = 4_000
MOST_EFFECTS = 1_000
MOST_VALUES = 12  # of a number in `by`, past which it is cut at its quartiles
# Half the step of a slope, in sds of the column. A process may be rough, and is drawn with rounding error.
FINE_STEP, COARSE_STEP = 1e-5, 1e-2
LOG_OF_BASE = {"log": 1.0, "log2": float(np.log(2)), "log10": float(np.log(10))}


class Change(NamedTuple):
    """A column's value at every row, before and after."""

    label: str
    before: Array
    after: Array
    is_slope: bool = False  # the difference is divided by the step


def effect(
    fit: Fitted, x: str, by: str | None, between: Sequence[object] | None, level: float, seed: int
) -> pd.DataFrame:
    """The arguments and the result are those of `Fit.effect`."""
    table, rng = Rows(fit), np.random.default_rng(seed)
    column = _column(table, "x", x)
    changes = _changes(fit, table, column, between)
    cells = {"": np.arange(len(table.copies))} if by is None else _cells(table, _column(table, "by", by))
    if (number := len(cells) * len(changes)) > MOST_EFFECTS:
        raise ValueError(f"that is {number:,} effects, and the limit is {MOST_EFFECTS:,}; drop by, or give between")

    # Joint draws are made on a sample of each cell's rows. A wider sample, under a few draws, corrects their average.
    narrow = max(joint_pairs(fit) // number, joint_pairs(fit) // 20)
    wide = narrow * (25 if fit.model.parametric else 10)
    samples = [rng.choice(rows, min(wide, len(rows)), replace=False) for rows in cells.values()]
    asked = [(change, rows) for rows in samples for change in changes]
    size = min(count(fit.sample.flat), DRAWS) if fit.model.parametric else DRAWS
    pairs = (_pair(table, column, change, rows[:narrow]) for change, rows in asked)
    found = [
        _averages(fit, table, change, rows[:narrow], *means)
        for (change, rows), means in zip(asked, drawn(fit, pairs, size, rng), strict=True)
    ]
    sampled = [(k, change, rows) for k, (change, rows) in enumerate(asked) if len(rows) > narrow]
    pairs = (_pair(table, column, change, rows) for _, change, rows in sampled)
    few = thin(fit.sample.flat, 100 if fit.model.parametric else 8)
    for (k, change, rows), (before, after) in zip(sampled, expected(fit, pairs, few), strict=True):
        part = _averages(fit, table, change, rows[:narrow], before[:, :narrow], after[:, :narrow])
        found[k] += (_averages(fit, table, change, rows, before, after) - part).mean(axis=1, keepdims=True)

    index = pd.Index([change.label for change in changes], name="effect")
    if by is not None:
        levels = pd.Index(list(cells), name=_column(table, "by", by).name)
        index = levels if changes[0].is_slope else pd.MultiIndex.from_product([levels, index])
    return pd.DataFrame([_summary(each, level) for each in found], index)


def _column(table: Rows, argument: str, name: str) -> Column:
    require(isinstance(name, str), argument, name, "the name of a column")
    try:
        return list(table.columns.values())[find([tidy(name)], table.columns)[0]]
    except ValueError as error:
        raise ValueError(f"among the columns that the model uses, {error}") from None


def _changes(fit: Fitted, table: Rows, column: Column, between: Sequence[object] | None) -> list[Change]:
    """A slope; or a contrast of each level with the first, or of the two values that were asked for."""
    name, x, encoding = column.name, table.values[column.name], table.encoding
    if name not in (*encoding.names, *variables(dict(encoding.extras).get("offset", 0.0))):
        raise ValueError(f"{name!r:.60} gives the rows' weights, errors or trials, and is no input")
    if between is not None:
        usable = isinstance(between, list | tuple) and len(between) == 2
        require(usable, "between", between, f"two values of {name}")
        values = encoding.values(pd.DataFrame({name: between}, index=[1, 2]), [column])[name]
        known = np.isfinite(values).all() and not (column.levels and values.max() >= len(column.levels))
        require(known, "between", between, f"two values that {name} can have")
    elif len(values := np.unique(x)) == 1:
        raise ValueError(f"{name!r:.60} is the same in every row, so the data say nothing of its effect")
    elif not column.levels and set(values[:3]) != {0, 1}:
        if any(jumps(recipe, name) for recipe in encoding.recipes):
            raise ValueError(f"the formula jumps with {name!r:.60}, so it has no slope; give two values as between")
        step = x.std() * (FINE_STEP if fit.model.parametric else COARSE_STEP)
        # The step stays within the data, where terms such as log(x) are known to have a value.
        before, after = np.maximum(x - step, values[0]), np.minimum(x + step, values[-1])
        return [Change(f"{name}, per day" if column.kind == "date" else name, before, after, is_slope=True)]
    (first, *others), labels = (np.broadcast_to(value, x.shape) for value in values), _labels(column, values)
    return [Change(f"{label} - {labels[0]}", first, other) for label, other in zip(labels[1:], others, strict=True)]


def _labels(column: Column, values: Array) -> list[str]:
    return [as_label(value) for value in column.shown(values).tolist()]


def _cells(table: Rows, by: Column) -> dict[str, Array]:
    """The rows at each value of a column or, if it has many, in each quarter of them."""
    x = table.values[by.name]
    values, codes = np.unique(x, return_inverse=True)
    if by.levels or len(values) <= MOST_VALUES:
        return dict(zip(_labels(by, values), pd.Series(x).groupby(codes).indices.values(), strict=True))
    codes = np.searchsorted(np.quantile(x, [0.25, 0.5, 0.75]), x)
    quarters = [np.flatnonzero(codes == code) for code in np.unique(codes)]
    return {" to ".join(_labels(by, np.array([x[rows].min(), x[rows].max()]))): rows for rows in quarters}


def _pair(table: Rows, column: Column, change: Change, rows: Array) -> Pair:
    pair = Pair(*(table.encoded(rows, {column.name: x[rows]}) for x in (change.before, change.after)))
    if change.is_slope and (codes := [grouping.column for grouping in table.encoding.groupings]):
        # In y ~ year + (1 | year), a small step in the year must not make a new level.
        pair.before.values[:, codes] = pair.after.values[:, codes] = table.encoded(rows, {}).values[:, codes]
    return pair


def _averages(fit: Fitted, table: Rows, change: Change, rows: Array, before: Array, after: Array) -> Array:
    """Over the rows: the difference and, where ratios are the model's own terms, the log of the ratio."""
    weights = table.copies[rows] / table.copies[rows].sum()
    if change.is_slope:
        weights = weights / (change.after[rows] - change.before[rows])
    difference = (after - before) @ weights
    if fit.data.transformed:
        factor = _log_of_base(fit.data)
        return np.array([difference, factor * difference] if factor else [difference])
    if FAMILIES[fit.model.family_name].link == "log":
        return np.array([difference, np.log(after / before) @ weights])
    return np.array([difference])


def _log_of_base(data: Data) -> float | None:
    """For a target such as log10(price), what turns its differences into natural logarithms of a ratio."""
    match data.encoding.transform:
        case (str(function), str() | ("*" | "/", str(), float())):
            return LOG_OF_BASE.get(function)
    return None


def _summary(averages: Array, level: float) -> dict[str, float]:
    difference, tails = averages[0], [(1 - level) / 2, (1 + level) / 2]
    lower, upper = np.quantile(difference, tails)
    chance = np.heaviside(difference, 0).mean()  # unlike a comparison, it keeps what is unknown unknown
    row = {
        "mean": difference.mean(),
        "sd": difference.std(ddof=1),
        "lower": lower,
        "upper": upper,
        "p_positive": chance,
    }
    for log_ratio in averages[1:]:
        row |= zip(("ratio", "ratio_lower", "ratio_upper"), np.exp(np.quantile(log_ratio, [0.5, *tails])), strict=True)
    return row
