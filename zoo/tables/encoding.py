"""From a table's columns to the X and y of a method, the same way for training rows and for new ones."""

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from zoo.models import Array, chunks

from . import expressions
from .columns import MAX_MAGNITUDE, Column
from .dialect import Dialect
from .expressions import Expression, evaluate, invert
from .formula import Formula
from .names import find, place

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

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.inputs)

    @cached_property
    def direct(self) -> bool:
        """Whether X is just the input columns, in order."""
        return self.recipes == self.names and not any(column.numbered for column in self.inputs)

    def select(self, table: pd.DataFrame) -> list[pd.Series]:
        """The input columns of a table, by name."""
        for level, name in enumerate(table.index.names):
            if name in self.names and name not in table.columns:
                table = table.assign(**{str(name): table.index.get_level_values(level)})
        return [table.iloc[:, position] for position in find(self.names, table.columns)]

    def values(self, table: pd.DataFrame) -> dict[str, Array]:
        pairs = zip(self.inputs, self.select(table), strict=True)
        return {column.name: column.read(cells, self.dialect) for column, cells in pairs}

    def arrays(self, values: Mapping[str, Array], index: pd.Index) -> tuple[Array, Array]:
        """X and y, from the values of the input columns and the target column."""
        X = self.design({name: values[name] for name in self.names}, index)
        return X, self.response(values[self.output.name], index)

    def design(self, values: Mapping[str, Array], index: pd.Index) -> Array:
        """X, with NaN all along a row that has a missing value."""
        if len(index) * len(self.features) > MAX_CELLS:
            size = f"{len(index):,} rows by {len(self.features):,} columns"
            raise ValueError(f"the inputs would be {size} once encoded: the limit is {MAX_CELLS:,} cells")
        X = np.empty((len(index), len(self.features)))
        for rows in chunks(*X.shape, max(100_000, 500 * X.shape[1])):  # cache-sized, as X's columns are strided
            part = {name: column[rows] for name, column in values.items()}
            missing = np.isnan(list(part.values())).any(axis=0)
            block = np.array([evaluate(recipe, part) for recipe in self.recipes]).T
            block[missing] = 0
            if not -MAX_MAGNITUDE <= block.min() <= block.max() <= MAX_MAGNITUDE:  # NaN too
                row, d = np.argwhere(~(np.abs(block) <= MAX_MAGNITUDE))[0]
                given = ", ".join(f"{name} = {part[name][row]:g}" for name in _used(self.recipes[d]))
                where = place(index, rows.start + row)
                raise ValueError(f"{self.features[d]} has no finite value in {where}, where {given}")
            block[missing] = np.nan
            X[rows] = block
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
        )
        invert(encoding.transform, np.zeros(0))
        if not {name for recipe in encoding.recipes for name in _used(recipe)} <= set(encoding.names):
            raise ValueError("its formula uses a column that it does not describe")
        return encoding


def _used(recipe: Expression) -> list[str]:
    return list(dict.fromkeys(expressions.variables(recipe)))


def _tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
