"""From a table's columns to the X and y of a method, the same way for training rows and for new ones."""

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from zoo.models import Array, chunks, in_threads

from . import expressions
from .columns import MAX_MAGNITUDE, UNSEEN, Column
from .dialect import Dialect
from .expressions import Expression, evaluate, invert
from .formula import Formula
from .names import complaint, find, listed, place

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

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.inputs)

    @cached_property
    def direct(self) -> bool:
        """Whether X is just the input columns, in order."""
        return self.recipes == self.names and not any(column.numbered for column in self.inputs)

    @property
    def sources(self) -> list[tuple[str, ...]]:
        return [tuple(dict.fromkeys(expressions.variables(recipe))) for recipe in self.recipes]

    @property
    def kinds(self) -> tuple[str, ...]:
        dates = {column.name for column in self.inputs if column.kind == "date"}

        def kind(recipe: Expression) -> str:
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
            return [encoding.features, encoding.recipes, encoding.target, scales]

        return meaning(self) == meaning(other)

    def select(self, table: pd.DataFrame, with_target: bool = False) -> dict[Column, pd.Series]:
        """The cells of each input, and perhaps of the target, by name."""
        columns = (*self.inputs, self.output) if with_target else self.inputs
        for level, name in enumerate(table.index.names):
            if name in self.names and name not in table.columns:
                table = table.assign(**{str(name): table.index.get_level_values(level)})
        positions = find([column.name for column in columns], table.columns)
        return {column: table.iloc[:, position] for column, position in zip(columns, positions, strict=True)}

    def values(
        self, cells: Mapping[Column, pd.Series], dialect: Dialect | None = None, allow_unseen: bool = False
    ) -> dict[str, Array]:
        """The columns' values. A category that training did not see is refused, unless its row has a gap anyway."""
        values = {column.name: column.read(cells[column], dialect or self.dialect) for column in cells}
        for column in cells:
            if allow_unseen or not column.levels or not (unseen := values[column.name] == UNSEEN).any():
                continue
            if (unseen := unseen & ~np.isnan(list(values.values())).any(axis=0)).any():
                problem = (
                    f"is not among the categories that the model was fitted on ({listed(column.levels)}); remove such "
                    f"rows ({unseen.sum():,} here), or have predict leave them empty with allow_unseen (--allow-unseen)"
                )
                raise complaint(cells[column], unseen, problem)
        return values

    def unseen(self, values: Mapping[str, Array], size: int) -> Array:
        """Which of `size` rows have a category that training did not see."""
        found = np.zeros(size, dtype=bool)
        for column in self.inputs:
            if column.levels:
                found |= values[column.name] == UNSEEN
        return found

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

        def fill(rows: slice) -> None:
            part = {name: values[name][rows] for name in self.names}
            block = np.array([evaluate(recipe, part) for recipe in self.recipes]).T
            block[unusable[rows]] = 0
            if not -MAX_MAGNITUDE <= block.min() <= block.max() <= MAX_MAGNITUDE:  # NaN too
                row, d = np.argwhere(~(np.abs(block) <= MAX_MAGNITUDE))[0]
                given = ", ".join(f"{name} = {part[name][row]:g}" for name in self.sources[d])
                where = place(index, rows.start + row)
                raise ValueError(f"{self.features[d]} has no finite value in {where}, where {given}")
            X[rows] = block

        list(in_threads(fill, list(chunks(*X.shape, max(100_000, 500 * X.shape[1])))))  # cache-sized pieces
        X[unusable] = np.nan
        return X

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
        )
        invert(encoding.transform, np.zeros(0))
        if not {name for names in encoding.sources for name in names} <= set(encoding.names):
            raise ValueError("its formula uses a column that it does not describe")
        return encoding


def _tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
