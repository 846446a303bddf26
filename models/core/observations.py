"""The rows that a method is fitted to."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .arrays import Array

type Extras = dict[str, Array]
"""What rows have beyond X and y, under the names of the fields of `Observations`."""


class RowError(ValueError):
    """A target that cannot be fitted. The workbench, which knows the table, names the column and the row."""

    def __init__(self, position: int, problem: str) -> None:
        super().__init__(position, problem)
        self.position, self.problem = position, problem

    def __str__(self) -> str:
        return f"y[{self.position}]: {self.problem}"


def require_rows(valid: Array, y: Array, problem: str) -> None:
    """Refuse the first row that is not `valid`, in the words "`y` `problem`"."""
    if not valid.all():
        position = int(np.argmin(valid))
        raise RowError(position, f"{y[position]:g} {problem}")


@dataclass(frozen=True, eq=False)
class Observations:
    """Inputs X (N×D), targets y, and whatever else each row has."""

    X: Array
    y: Array
    weights: Array | None = None  # as in R's `lm` and `glm`
    se: Array | None = None  # known errors, added to the noise in quadrature
    trials: Array | None = None
    offset: Array | None = None  # added to the linear predictor

    def __post_init__(self) -> None:
        for name, values in {"y": self.y, **self.extras}.items():
            if len(values) != len(self.X):
                raise ValueError(f"X has {len(self.X)} rows but {name} has {len(values)}")

    def __len__(self) -> int:
        return len(self.y)

    @property
    def extras(self) -> Extras:
        """What the rows have beyond X and y. A method gets these as keywords, if its `accepts` names them."""
        optional = (field.name for field in dataclasses.fields(self) if field.default is None)
        return {name: values for name in optional if (values := getattr(self, name)) is not None}

    @cached_property
    def distinct_y(self) -> tuple[Array, Array]:
        """The values that y takes, and which of them each row has."""
        return np.unique(self.y, return_inverse=True)

    def take(self, rows: Array | slice) -> Self:
        return type(self)(self.X[rows], self.y[rows], **at_rows(self.extras, rows))


def at_rows(extras: Extras, rows: Array | slice) -> Extras:
    return {name: values[rows] for name, values in extras.items()}
