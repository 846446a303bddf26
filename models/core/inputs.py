"""What a table says of the columns of X beyond their numbers, and the columns that default priors act on."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from .arrays import Array
from .lazy import Tensor
from .spec import Spec, is_number, require, require_count

type Step = tuple[int, float, tuple[int, ...], tuple[float, ...]]
"""(j, c, columns, weights): column j becomes c + X[:, columns]·weights. It is among them, so this can be undone."""


class Recoding(Spec):
    """An invertible linear change of the inputs. It leaves the functions that a method can fit as they are.

    A prior that treats all columns alike depends on accidents of the table: which level of a category sorts first and
    so has no column, and whether a column is there twice. So a default prior acts on recoded columns, in which the
    commonest level has no column, and twins are replaced by their mean and their difference.
    """

    steps: tuple[Step, ...] = ()
    names: tuple[tuple[int, str], ...] = ()  # of the columns whose meaning has changed

    def check(self) -> None:
        def is_step(step: object) -> bool:
            match step:
                case (j, constant, tuple(columns), tuple(weights)) if j in columns and len(weights) == len(columns):
                    counted = all(type(d) is int and d >= 0 for d in columns) and len(set(columns)) == len(columns)
                    return counted and all(map(is_number, (constant, *weights))) and weights[columns.index(j)] != 0
            return False

        require(isinstance(self.steps, tuple) and all(map(is_step, self.steps)), "recoding", self, "left out")
        pairs = isinstance(self.names, tuple) and all(isinstance(pair, tuple) for pair in self.names)
        require(pairs and all([*map(type, pair)] == [int, str] for pair in self.names), "recoding", self, "left out")

    def __bool__(self) -> bool:
        return bool(self.steps)

    def __call__(self, X: Array) -> Array:
        if not self.steps:
            return X
        X = X.copy()
        for j, column in self.changed(X).items():
            X[:, j] = column
        return X

    def changed(self, X: Array) -> dict[int, Array]:
        """The recoded columns that differ from X's, by number."""
        found: dict[int, Array] = {}
        for j, constant, columns, weights in self.steps:
            if len(columns) > 3 and found.keys().isdisjoint(columns):  # a category: one pass over the rows
                found[j] = constant + X @ np.bincount(columns, weights, X.shape[1])
            else:  # term by term, so that twins cancel exactly
                terms = (w * found.get(d, X[:, d]) for d, w in zip(columns, weights, strict=True))
                found[j] = sum(terms, np.full(len(X), constant))
        return found

    def matrix(self, width: int) -> Array:
        """M, with [1, recoded X] = [1, X] M."""
        M = np.eye(width + 1)
        for j, constant, columns, weights in self.steps:
            M[:, j + 1] = constant * M[:, 0] + M[:, np.add(columns, 1)] @ weights
        return M

    def in_graph(self, width: int) -> Callable[[Tensor], Tensor]:
        """The same function, for a `pm.Model`."""
        if not self.steps:
            return lambda X: X
        M = self.matrix(width)
        return lambda X: M[0, 1:] + X @ M[1:, 1:]

    def inverse(self) -> "Recoding":
        undone = []
        for j, constant, columns, weights in reversed(self.steps):
            own = weights[columns.index(j)]
            back = tuple((1 if d == j else -weight) / own for d, weight in zip(columns, weights, strict=True))
            undone.append((j, -constant / own, columns, back))
        return Recoding(tuple(undone))

    def only(self, usable: Callable[[set[int]], bool]) -> "Recoding":
        """With the steps that mix a `usable` set of columns."""
        steps = tuple(step for step in self.steps if usable(set(step[2])))
        changed = {j for j, *_ in steps}
        return Recoding(steps, tuple(name for name in self.names if name[0] in changed))

    def features(self, features: Sequence[str]) -> list[str]:
        """The names of the recoded columns."""
        changed = dict(self.names)
        return [changed.get(d, name) for d, name in enumerate(features)]


class Grouping(Spec):
    """A formula's (terms | g). X's `column` holds each row's level, from 0; one of `levels` or over is a new level.

    Each level has an effect on the `intercept`, and on the slope of each of the columns `slopes`.
    """

    name: str
    column: int
    levels: int
    slopes: tuple[int, ...] = ()
    intercept: bool = True
    correlated: bool = True  # false for (terms || g)

    def check(self) -> None:
        counted = isinstance(self.slopes, tuple) and all(type(d) is int and d >= 0 for d in (self.column, *self.slopes))
        require(isinstance(self.name, str) and counted and self.size, "a grouping", self, "a name, a column and a term")
        require(type(self.levels) is int and self.levels > 1, f"the levels of {self.name}", self.levels, "2 or more")

    @property
    def size(self) -> int:
        """How many effects each level has."""
        return self.intercept + len(self.slopes)

    @property
    def axis(self) -> str:
        """The name of the axis along its levels, which may not be that of another axis or variable."""
        taken = "chain draw row term feature sample X Phi y t w f intercept sigma df shape weights se trials offset"
        name = self.name.replace("/", "_")
        return f"{name}_level" if name in taken.split() else name


class Smooth(Spec):
    """A formula's s(…): a curve along one column of X or a surface over two, times the column `by` if there is one.

    It holds only the wiggles: the straight line or plane that goes with it is among the fixed terms.
    """

    name: str
    columns: tuple[int, ...]
    by: int | None = None
    size: int | None = None  # the most knots or, with a period, sines and cosines
    period: float | None = None  # in the column's units

    def check(self) -> None:
        counted = isinstance(self.columns, tuple) and all(type(d) is int and d >= 0 for d in self.columns)
        require(counted and len(self.columns) in (1, 2), f"the inputs of {self.name}", self.columns, "one or two")
        if self.size is not None:
            require_count(f"k in {self.name}", self.size, 4, 200)
        if self.period is not None:
            usable = is_number(self.period) and self.period > 0 and len(self.columns) == 1
            require(usable, f"the period of {self.name}", self.period, "a positive number, along one input")


@dataclass(frozen=True)
class Inputs:
    """The columns of X, as `for_inputs` needs to know them."""

    features: Sequence[str]
    kinds: Sequence[str]  # "number", "date", "indicator", "interaction" or "group"
    sources: Sequence[Sequence[str]]  # for each, the table's columns that it is made from
    intercept: bool  # false if the formula removes it
    recoding: Recoding
    groupings: Sequence[Grouping] = ()
    smooths: Sequence[Smooth] = ()
    fixed: int | None = None  # with those, how many of the first columns are terms; the rest are there for them alone

    def of_kind(self, *kinds: str) -> list[int]:
        return [d for d, kind in enumerate(self.kinds) if kind in kinds]

    def called(self, name: str) -> list[int]:
        """The column of this name or, for a category, all of its columns."""
        found = [d for d, feature in enumerate(self.features) if feature == name]
        found = found or [d for d, sources in enumerate(self.sources) if tuple(sources) == (name,)]
        require(found, "each of inputs", name, f"one of {', '.join(self.features):.200}")
        return found

    def require_dates(self, among: Collection[int]) -> None:
        if not set(among) & set(self.of_kind("date")):
            raise ValueError("a duration needs an input that holds dates; give a number in the input's own units")


class InputSpec(Spec):
    """A method, kernel or basis: a spec whose meaning can depend on what a table says of its columns."""

    def for_inputs(self, inputs: Inputs) -> Self:
        """This spec, and those within it, for these columns: with numbers in place of their names, for instance."""

        def bound(value: object) -> object:
            if isinstance(value, tuple) and value and isinstance(value[0], InputSpec):
                return tuple(map(bound, value))
            return value.for_inputs(inputs) if isinstance(value, InputSpec) else value

        given = {field.name: getattr(self, field.name) for field in fields(self)}
        changed = {name: new for name, old in given.items() if (new := bound(old)) is not old and new != old}
        return self.replaced(**changed) if changed else self
