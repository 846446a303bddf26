"""The labels along an array's axes, and the one rule by which two labelled arrays are paired."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from zoo.models import Array, Labels, Model

if TYPE_CHECKING:
    import xarray as xr

type Axes = tuple[Axis, ...]


@dataclass(frozen=True, eq=False)
class Axis:
    """A dimension's name, which is empty if it has none, and its labels."""

    name: str
    index: pd.Index
    labelled: bool = True  # False if the index only counts the elements of an axis that came with none

    @cached_property
    def labels(self) -> list[str]:
        """As text, so that they are the same whichever library stored them."""
        return as_text(self.index)

    @property
    def counts(self) -> bool:
        """Whether the labels are only 0, 1, 2, …"""
        return self.index.dtype.kind in "iu" and self.index.equals(pd.RangeIndex(len(self.index)))

    @property
    def named(self) -> bool:
        """Whether a user named it. ArviZ calls the others w_dim_0, and so on."""
        return not re.fullmatch(r"|(.*_)?dim_\d+", self.name)


def as_text(index: pd.Index) -> list[str]:
    """Each label as text, with the levels of a MultiIndex joined by commas."""
    levels = [index.get_level_values(level).astype(str) for level in range(index.nlevels)]
    return [", ".join(map(str, parts)) for parts in zip(*levels, strict=True)]


def unlabelled(shape: Sequence[int]) -> Axes:
    """The axes of a bare array."""
    return tuple(Axis("", pd.RangeIndex(length), labelled=False) for length in shape)


def axes_of(x: "xr.DataArray | pd.Series | pd.DataFrame") -> Axes:
    """The axes of a labelled array, in its own order."""
    if isinstance(x, pd.Series | pd.DataFrame):
        return tuple(
            Axis(str(index.name or ""), index, not index.identical(pd.RangeIndex(len(index)))) for index in x.axes
        )
    return tuple(Axis(str(dim), x.get_index(dim), dim in x.indexes) for dim in x.dims)


def labelled_axes(model: Model, name: str, shape: tuple[int, ...]) -> Axes:
    """The axes of one of the model's variables, which has this shape."""
    axes = list(unlabelled(shape))
    for k, dim in enumerate(model.named_vars_to_dims.get(name, ())[: len(axes)]):
        labels = model.coords.get(dim) or ()
        if dim is not None and len(labels) == shape[k]:
            axes[k] = Axis(dim, pd.Index(list(labels)))
        elif dim is not None:
            axes[k] = dataclasses.replace(axes[k], name=dim)
    return tuple(axes)


def shape_of(axes: Axes) -> tuple[int, ...]:
    """The shape of an array with these axes."""
    return tuple(len(axis.index) for axis in axes)


def element_labels(variables: Mapping[str, Axes]) -> Labels:
    """For each variable that is not a scalar, a label for every element, in the order in which NumPy flattens it."""
    return {
        name: (axes[-1].name, [", ".join(parts) for parts in product(*(axis.labels for axis in axes))])
        for name, axes in variables.items()
        if axes
    }


def positions(given: Axes, wanted: Axes, what: str) -> Array:
    """Where each element of an array with the `wanted` axes lies in a flattened one with the `given` axes.

    Axes are paired by name if they have the same names, and elements by label. Only an axis with no labels of its own
    is paired by position. Anything else is a ValueError, in which `what` is the given array.

    Example:
        >>> ours, theirs = pd.Series([1, 2], ["a", "b"]), pd.Series([2, 1], ["b", "a"])
        >>> theirs.to_numpy()[positions(axes_of(theirs), axes_of(ours), "theirs")]
        array([1, 2])
    """
    places = np.arange(math.prod(shape_of(given))).reshape(shape_of(given))
    names, wanted_names = [axis.name for axis in given], [axis.name for axis in wanted]
    if len(set(names)) == len(names) and sorted(names) == sorted(wanted_names):
        order = [names.index(name) for name in wanted_names]
        places, given = places.transpose(order), tuple(given[k] for k in order)
    if shape_of(given) != shape_of(wanted):
        raise ValueError(f"{what} has shape {shape_of(given)}, where shape {shape_of(wanted)} is needed")
    for k, pair in enumerate(zip(given, wanted, strict=True)):
        places = places.take(_order(*pair, what), axis=k)
    return places


def _order(given: Axis, wanted: Axis, what: str) -> Array:
    as_it_stands = np.arange(len(given.index))
    if not (given.labelled and wanted.labelled) or given.index.equals(wanted.index) or given.labels == wanted.labels:
        return as_it_stands
    ours, theirs = set(given.labels), set(wanted.labels)
    if ours == theirs and len(ours) == len(given.labels):
        return pd.Index(given.labels).get_indexer(wanted.labels)
    # 0, 1, 2 is what ArviZ gives an axis that has no labels. On a named axis, beside 1, 2, 3, it may as well be meant.
    if any(axis.counts and (not axis.named or ours.isdisjoint(theirs)) for axis in (given, wanted)):
        return as_it_stands
    fault = f"it has {min(ours - theirs)!r}, which the other lacks" if ours - theirs else "a label is repeated"
    raise ValueError(
        f"{what} cannot be matched by label along {given.name or wanted.name or 'its axis'}: {fault}. "
        "Give both the same labels, or give one as a bare array to pair them by position"
    )


def require_same_order(given: Axes, wanted: Axes, what: str) -> None:
    """For arrays that are paired as they stand: a ValueError unless `positions` would move nothing."""
    order = positions(given, wanted, what)
    if not np.array_equal(order.ravel(), np.arange(order.size)):
        raise ValueError(f"{what} has its labels in another order; give both the same coordinates")
