"""The columns that the user asked for, and what each is to be."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Self

import pandas as pd

from zoo.models import require

from .expressions import variables
from .formula import Formula
from .names import as_names, find, listed, tidy

type Names = str | Iterable[str] | None


@dataclasses.dataclass(frozen=True)
class Request:
    target: str
    features: tuple[str, ...] | None = None  # None: all that can be used
    formula: Formula | None = None
    extras: tuple[tuple[str, str], ...] = ()  # the column of the weights, of the se and of the trials
    categories: tuple[str, ...] = ()
    dates: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, target: str | None, features: Names, formula: str | None, extras: Mapping[str, str | None], **kinds: Names
    ) -> Self:
        """`kinds` are the options categories, dates and numbers."""
        declared = {option: as_names(option, names) for option, names in kinds.items() if names is not None}
        for option, name in extras.items():
            require(isinstance(name, str | None), option, name, "the name of a column")
        beside = tuple((option, tidy(name)) for option, name in extras.items() if name is not None)
        if formula is None:
            if target is None:
                raise ValueError('name the column to predict: give a target, or a formula such as "y ~ a + b"')
            chosen = None if features is None else as_names("features", features)
            return cls(tidy(target), chosen, None, beside, **declared)
        parsed = Formula(formula)
        if features is not None or (target is not None and tidy(target) != parsed.target_column):
            raise ValueError("a formula names the target and the features itself: give one or the other")
        chosen = None if parsed.takes_the_rest else tuple(parsed.columns)
        return cls(parsed.target_column, chosen, parsed, beside, **declared)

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
    def grouped(self) -> list[str]:
        """The columns that only label groups. Any other column of a grouping is read as its other use needs."""
        if self.formula is None:
            return []
        used = {name for factor in self.formula.factors for name in variables(factor)}
        used.update(self.dates, self.numbers, dict(self.extras).values())
        return [name for name in self.formula.grouped if name not in used]

    @property
    def no_inputs(self) -> set[str]:
        """The columns that are no inputs unless they are named as such."""
        offsets, grouped = (self.formula.offsets, self.formula.grouped) if self.formula else ([], [])
        exposures = (name for _, offset in offsets for name in variables(offset))
        return {self.target, *dict(self.extras).values(), *grouped, *exposures}

    @property
    def inputs(self) -> tuple[str, ...]:
        """The input columns that were named."""
        return tuple(self.formula.columns) if self.formula else self.features or ()

    @property
    def names(self) -> list[str]:
        declared = (*self.categories, *self.dates, *self.numbers)
        return list(dict.fromkeys([self.target, *self.inputs, *dict(self.extras).values(), *declared]))


def renamed(table: pd.DataFrame, request: Request) -> pd.DataFrame:
    """With the columns that were asked for spelt as they were asked for."""
    names, positions = [tidy(name) for name in table.columns], find(request.names, table.columns)
    if request.target in (*request.inputs, *dict(request.extras).values()):
        raise ValueError(f"the target {request.target!r:.60} cannot also be an input")
    if len(set(positions)) < len(positions):
        raise ValueError(f"two of {listed(request.names)} name the same column")
    for name, position in zip(request.names, positions, strict=True):
        names[position] = name
    if request.features is None:
        find(names, names)  # refuses a name that two columns share
    return table.set_axis(names, axis=1)
