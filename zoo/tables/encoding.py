"""From a table's columns to the X and y of a method, the same way for training rows and for new ones."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from zoo.models import Array, Extras, Grouping, Smooth, chunks, in_threads

from . import expressions
from .columns import MAX_MAGNITUDE, UNSEEN, Column
from .dialect import Dialect
from .expressions import Expression, evaluate, invert
from .extras import PLAIN, informative, worked_out
from .formula import Formula
from .groups import Levels
from .names import complaint, counted, find, is_among, listed, place

MAX_CELLS = 1_000_000_000  # in X: 8 GB


@dataclasses.dataclass(frozen=True)
class Encoding:
    inputs: tuple[Column, ...]  # the table's columns that X is made from
    features: tuple[str, ...]  # the names of X's columns
    recipes: tuple[Expression, ...]  # how each is worked out
    output: Column
    target: str
    transform: Expression  # how y is worked out
    dialect: Dialect = dataclasses.field(default_factory=Dialect)
    formula: str | None = None
    named: bool = True  # whether the inputs came with names
    intercept: bool = True  # false if the formula removes it
    fixed: int | None = None  # with groups or smooths, how many of X's first columns are terms
    groupings: tuple[Grouping, ...] = ()
    levels: tuple[Levels, ...] = ()  # of each grouping
    smooths: tuple[Smooth, ...] = ()
    extras: tuple[tuple[str, Expression], ...] = ()  # how the rows' weights, se, trials and offset are worked out
    beside: tuple[Column, ...] = ()  # the table's columns that those are made from

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """All that a row has but its target: the inputs, and then the columns that only its extras use."""
        return (*self.inputs, *(column for column in self.beside if column.name not in self.names))

    @cached_property
    def plain(self) -> dict[str, float]:
        """The columns of weights, errors and trials that nothing else needs, and their values in a table without."""
        needed = {*self.names, *expressions.variables(dict(self.extras).get("offset", 0.0))}
        alone = ((name, recipe) for name, recipe in self.extras if isinstance(recipe, str) and recipe not in needed)
        return {str(recipe): PLAIN[name] for name, recipe in alone}

    @cached_property
    def optional(self) -> set[str]:
        """The columns that new rows may lack."""
        return {*self.plain, *(column.name for column in self.inputs if column.kind == "group")}

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.inputs)

    @cached_property
    def direct(self) -> bool:
        """Whether X is just the input columns, in order."""
        return self.recipes == self.names and not any(column.numbered or column.levels for column in self.inputs)

    @property
    def sources(self) -> list[tuple[str, ...]]:
        return [tuple(dict.fromkeys(expressions.variables(recipe))) for recipe in self.recipes]

    @property
    def kinds(self) -> tuple[str, ...]:
        dates = {column.name for column in self.inputs if column.kind == "date"}

        def kind(recipe: Expression) -> str:
            if isinstance(recipe, tuple) and recipe[0] == "group":
                return "group"
            indicators = [expressions.is_indicator(factor) for factor in expressions.multiplied(recipe)]
            if any(indicators):
                return "indicator" if all(indicators) else "interaction"
            return "date" if recipe in dates else "number"

        return tuple(map(kind, self.recipes))

    def matches(self, other: Self) -> bool:
        """Whether the numbers in X and y mean the same under both."""

        def meaning(encoding: Encoding) -> list[object]:
            columns = (*encoding.inputs, encoding.output)
            scales = [(column.levels, column.unit == "%", bool(column.zoned)) for column in columns]
            return [encoding.features, encoding.recipes, encoding.target, scales, encoding.levels, encoding.extras]

        return meaning(self) == meaning(other)

    def select(self, table: pd.DataFrame, columns: Sequence[Column]) -> dict[Column, pd.Series]:
        """The cells of each of these columns, by name. One that is `optional` may be absent."""
        names = [column.name for column in columns if column != self.output]
        for level, name in enumerate(table.index.names):
            if name in names and name not in table.columns:
                table = table.assign(**{str(name): table.index.get_level_values(level)})
        return {column: table.iloc[:, position] for column, position in self.positions(table, columns).items()}

    def positions(self, table: pd.DataFrame, columns: Sequence[Column]) -> dict[Column, int]:
        present = [each for each in columns if each.name not in self.optional or is_among(each.name, table.columns)]
        return dict(zip(present, find([column.name for column in present], table.columns), strict=True))

    def values(
        self, table: pd.DataFrame, columns: Sequence[Column], dialect: Dialect | None = None, allow_unseen: bool = False
    ) -> dict[str, Array]:
        """The columns' values. A category that training did not see is refused, unless its row has a gap anyway."""
        cells, values = self.select(table, columns), {}
        for column in columns:
            if column in cells:
                values[column.name] = column.read(cells[column], dialect or self.dialect)
            elif column.kind == "group":  # each row is of a new level of its own
                values[column.name] = len(column.levels) + np.arange(len(table), dtype=float)
            else:
                values[column.name] = np.full(len(table), self.plain[column.name])
        for column in cells:
            if allow_unseen or not column.levels or not (unseen := values[column.name] == UNSEEN).any():
                continue
            if (unseen := unseen & ~np.isnan(list(values.values())).any(axis=0)).any():
                problem = (
                    f"is not among the categories that the model was fitted on ({listed(column.levels)}); remove such "
                    f"rows ({unseen.sum():,} here), or have them skipped with allow_unseen (--allow-unseen)"
                )
                raise complaint(cells[column], unseen, problem)
        return values

    def require_trials(self, table: pd.DataFrame) -> None:
        """Successes mean nothing without their trials, so rows with a target must have those."""
        if (column := dict(self.extras).get("trials")) in self.plain and not is_among(str(column), table.columns):
            raise ValueError(f"the new rows need their trials, in a column {column!r:.60}")

    def grown(self, table: pd.DataFrame) -> Self:
        """With the new levels that these whole rows give each grouping. The earlier ones keep their codes."""
        cells = self.select(table, self.inputs)
        find([column.name for column in self.inputs if column not in cells], table.columns)  # a level needs its label
        values = self.values(table, self.inputs)
        levels = tuple(each.grown(values) for each in self.levels)
        groupings = tuple(old.replaced(levels=len(new)) for old, new in zip(self.groupings, levels, strict=True))
        inputs = tuple(column.grown(cells[column], self.dialect) for column in self.inputs)
        return dataclasses.replace(self, inputs=inputs, levels=levels, groupings=groupings)

    def unseen(self, values: Mapping[str, Array], size: int) -> Array:
        """Which of `size` rows have a category that training did not see."""
        found = np.zeros(size, dtype=bool)
        for column in self.inputs:
            if column.levels and column.name in values:
                found |= values[column.name] == UNSEEN
        return found

    def usable(
        self, values: Mapping[str, Array], index: pd.Index, whole: Array, target: Array
    ) -> tuple[Array, list[str]]:
        """Those of the `whole` new rows that can be fitted or scored, and notes on the others."""
        unseen = whole & self.unseen(values, len(index))
        kept, notes = informative(self.extras, values, index, whole & ~unseen, target)
        if unseen.any():
            notes.append(f"Dropped {unseen.sum():,} of {counted(len(index), 'row')} for unseen categories.")
        return kept, notes

    def arrays(self, values: Mapping[str, Array], index: pd.Index) -> tuple[Array, Array]:
        """X and y, from the values of the input columns and the target column."""
        return self.design(values, index), self.response(values[self.output.name], index)

    def design(self, values: Mapping[str, Array], index: pd.Index) -> Array:
        """X, with NaN all along a row that has a missing value or an unseen category."""
        if len(index) * len(self.features) > MAX_CELLS:
            size = f"{len(index):,} rows by {len(self.features):,} columns"
            raise ValueError(f"the inputs would be {size} once encoded: the limit is {MAX_CELLS:,} cells")
        X, unusable = np.empty((len(index), len(self.features))), self.unseen(values, len(index))
        if not X.size:
            return X
        for name in self.names:
            unusable |= np.isnan(values[name])
        codes = {each.column: levels.codes(values) for each, levels in zip(self.groupings, self.levels, strict=True)}

        def fill(rows: slice) -> None:
            part = {name: values[name][rows] for name in self.names}
            made = [codes[d][rows] if d in codes else evaluate(recipe, part) for d, recipe in enumerate(self.recipes)]
            block = np.array(made, dtype=float).T
            block[unusable[rows]] = 0
            if not -MAX_MAGNITUDE <= block.min() <= block.max() <= MAX_MAGNITUDE:  # NaN too
                row, d = np.argwhere(~(np.abs(block) <= MAX_MAGNITUDE))[0]
                given = ", ".join(f"{name} = {part[name][row]:g}" for name in self.sources[d])
                where = place(index, rows.start + row)
                raise ValueError(f"{self.features[d]} has no finite value in {where}, where {given}")
            X[rows] = block

        pieces = list(chunks(*X.shape, max(100_000, 500 * X.shape[1])))  # each fits in the cache
        list(in_threads(fill, pieces, most=X.size / 2e6))  # with fewer cells, a thread costs more than it saves
        X[unusable] = np.nan
        return X

    def extras_of(self, values: Mapping[str, Array], index: pd.Index) -> Extras:
        return worked_out(self.extras, values, index)

    def response(self, values: Array, index: pd.Index) -> Array:
        """y, from the target column's values."""
        if isinstance(self.transform, str):
            return values
        y = evaluate(self.transform, {self.output.name: values})
        # Where the slope is infinite, as for sqrt at 0, every score in the column's own units would be too.
        beyond = ~(np.isfinite(y) & np.isfinite(invert(self.transform, y)[1])) & ~np.isnan(values)
        if beyond.any():
            row = int(np.argmax(beyond))
            where = f"{place(index, row)}, where {self.output.name} = {values[row]:g}"
            raise ValueError(f"{self.target} has no finite value or slope in {where}; shift it, as in log(y + 1)")
        return y

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict` after a trip through JSON. The formula and its arithmetic are checked again."""
        if saved["formula"] is not None:
            Formula(saved["formula"])
        encoding = cls(
            tuple(Column(**_tuples(column)) for column in saved["inputs"]),
            tuple(saved["features"]),
            tuple(map(expressions.restore, saved["recipes"])),
            Column(**_tuples(saved["output"])),
            saved["target"],
            expressions.restore(saved["transform"]),
            Dialect(**_tuples(saved["dialect"])),
            saved["formula"],
            saved["named"],
            saved.get("intercept", True),
            saved.get("fixed"),
            tuple(Grouping(**each) for each in saved.get("groupings", ())),
            tuple(Levels(**_tuples(each)) for each in saved.get("levels", ())),
            tuple(Smooth(**each) for each in saved.get("smooths", ())),
            tuple((name, expressions.restore(recipe)) for name, recipe in saved.get("extras", ())),
            tuple(Column(**_tuples(column)) for column in saved.get("beside", ())),
        )
        invert(encoding.transform, np.zeros(0))
        if not {name for names in encoding.sources for name in names} <= set(encoding.names):
            raise ValueError("its formula uses a column that it does not describe")
        return encoding


def _tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    def frozen(value: object) -> object:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    return {name: frozen(value) for name, value in fields.items()}
