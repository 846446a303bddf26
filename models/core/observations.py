"""The rows that a method is fitted to."""

import dataclasses
from dataclasses import dataclass
from typing import Self

from .arrays import Array


@dataclass(frozen=True, eq=False)
class Observations:
    """Inputs X (N×D), targets y, and whatever else each row has."""

    X: Array
    y: Array
    weights: Array | None = None  # as in R's `lm` and `glm`
    se: Array | None = None  # known errors, added to the noise in quadrature
    trials: Array | None = None
    offset: Array | None = None  # added to the linear predictor
    groups: Array | None = None  # N×G: the row's level in each grouping

    def __post_init__(self) -> None:
        for name, values in {"y": self.y, **self.extras}.items():
            if len(values) != len(self.X):
                raise ValueError(f"X has {len(self.X)} rows but {name} has {len(values)}")

    def __len__(self) -> int:
        return len(self.y)

    @property
    def extras(self) -> dict[str, Array]:
        """What the rows have beyond X and y. A method gets these as keywords, if its `accepts` names them."""
        optional = (field.name for field in dataclasses.fields(self) if field.default is None)
        return {name: values for name in optional if (values := getattr(self, name)) is not None}

    def take(self, rows: Array | slice) -> Self:
        return type(self)(self.X[rows], self.y[rows], **{name: values[rows] for name, values in self.extras.items()})
