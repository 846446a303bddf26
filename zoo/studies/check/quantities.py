"""What the names in a formula stand for: variables, single elements of them, and posterior predictives."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from zoo.diagnostics.convergence import element_names
from zoo.diagnostics.diagnosis import listed
from zoo.models import Array, Draws, suggestion
from zoo.storage.axes import Axes, element_labels, shape_of

MOST_LISTED = 12


@dataclass(frozen=True, eq=False)
class Quantity:
    """A whole variable, or the one element that lies at `place` when the variable is flattened."""

    name: str
    variable: str
    axes: Axes = ()
    place: int | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def of(self, draws: Draws) -> Array:
        """Its own draws, from those of every variable."""
        if self.variable not in draws:
            raise ValueError(f"the draws have no variable {self.variable!r}; they have {', '.join(draws)}")
        x = draws[self.variable]
        return x if self.place is None else x.reshape(*x.shape[:2], -1)[..., self.place]

    def elements(self) -> list["Quantity"]:
        """Each of a whole variable's elements."""
        names = element_names(self.name, self.shape, element_labels({self.name: self.axes}))
        return [Quantity(name, self.variable, place=place) for place, name in enumerate(names)]


def variable_in(key: object, variables: Collection[str]) -> str | None:
    """The variable that a key such as "w" or "w[age]" is about."""
    owners = [name for name in variables if key == name or str(key).startswith(f"{name}[")]
    return max(owners, key=len, default=None)


def quantity(key: object, axes: Mapping[str, Axes]) -> Quantity:
    """What a key names. An element goes by its labels, which are positions only along an axis that has none."""
    if (variable := variable_in(key, axes)) is None:
        name = str(key).partition("[")[0]
        raise ValueError(f"there is no variable {name!r}; {suggestion(name, list(axes))}")
    whole = Quantity(variable, variable, axes[variable])
    if key == variable:
        return whole
    if not whole.axes:
        raise ValueError(f"there is no element {key}: {variable} is a scalar")
    elements = whole.elements()
    for spelling in str, _plain:
        if len(found := [each for each in elements if spelling(each.name) == spelling(str(key))]) == 1:
            return found[0]
    # The labels alone are compared, since the variable's name would make every element look alike.
    labels = [each.name[len(variable) + 1 : -1] for each in elements]
    hint = suggestion(str(key)[len(variable) + 1 :].removesuffix("]"), labels)
    if close := re.fullmatch(r"did you mean (.*)\?", hint):
        raise ValueError(f"there is no element {key}; did you mean {variable}[{close[1]}]?")
    raise ValueError(f"there is no element {key}; there are {listed([each.name for each in elements], MOST_LISTED)}")


def _plain(name: str) -> str:
    """Without quotes, or spaces beside commas and brackets."""
    return re.sub(r"""[\s'"]*([\[\],])[\s'"]*""", r"\1", name)


def require_distinct(quantities: Sequence[Quantity]) -> None:
    """A ValueError if any element is named twice, by itself or within its variable."""
    wholes = [each.variable for each in quantities if each.place is None]
    names = [each.name for each in quantities]
    for each in quantities:
        if names.count(each.name) > 1 or (each.place is not None and each.variable in wholes):
            raise ValueError(f"the reference gives {each.name} two distributions")


def end_to_end(quantities: Sequence[Quantity], draws: Draws) -> Array:
    """Chain × draw × element, from the draws of every variable."""
    parts = [each.of(draws) for each in quantities]
    return np.concatenate([x.reshape(*x.shape[:2], -1) for x in parts], axis=2)


def parted(quantities: Sequence[Quantity], values: Array) -> Draws:
    """Each quantity in its own shape, from an array whose last axis has all their elements end to end."""
    parts = np.split(values, np.cumsum([each.size for each in quantities])[:-1], axis=-1)
    return {each.name: x.reshape((*x.shape[:-1], *each.shape)) for each, x in zip(quantities, parts, strict=True)}
