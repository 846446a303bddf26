"""Lets ArviZ draw on a report's own axes, so that its plots share the style and stay out of pyplot.

An ArviZ plot takes a tree of data, and a `PlotCollection` that says which axes each variable goes on.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from zoo.models import Array

if TYPE_CHECKING:
    import xarray as xr
    from arviz_plots import PlotCollection

CHAIN_DRAW = ("chain", "draw")


def hidden(*visuals: str) -> dict[str, Any]:
    """The `visuals` argument of an ArviZ plot, with these parts left out."""
    return dict.fromkeys(visuals, False)


def dataset(arrays: Mapping[str, Array], dims: Sequence[str] = CHAIN_DRAW) -> "xr.Dataset":
    """Arrays of one shape, with a numbered coordinate along each dimension."""
    import xarray as xr

    coords = {dim: np.arange(size) for x in arrays.values() for dim, size in zip(dims, x.shape, strict=True)}
    return xr.Dataset({name: (dims, x) for name, x in arrays.items()}, coords)


def panels(arrays: Sequence[Array], dims: Sequence[str] = CHAIN_DRAW) -> "xr.Dataset":
    """A variable for each panel. They are numbered, since ArviZ and xarray misread names such as "alpha" or "a/b"."""
    return dataset({f"v{index}": x for index, x in enumerate(arrays)}, dims)


def tree_of(**groups: "xr.Dataset") -> "xr.DataTree":
    """A trace with these groups."""
    import xarray as xr

    return xr.DataTree.from_dict(groups)


def on_axes(axes: "Sequence[Axes | xr.DataArray]", data: "xr.Dataset", **aesthetics: Any) -> "PlotCollection":
    """Puts each variable of `data` on its axes, or on its labelled array of axes. `aesthetics` are ArviZ's."""
    import xarray as xr
    from arviz_plots import PlotCollection

    targets = [np.array(ax, dtype=object) if isinstance(ax, Axes) else ax for ax in axes]
    layout = {
        "/": xr.Dataset({"figure": np.array(np.ravel(targets[0])[0].figure, dtype=object)}),
        "plot": xr.Dataset(dict(zip(data, targets, strict=True))),
    }
    return PlotCollection(data, xr.DataTree.from_dict(layout), backend="matplotlib", **aesthetics)


def replicates_on(ax: Axes, y: Array | None, replicates: Array) -> "tuple[xr.DataTree, PlotCollection]":
    """What an ArviZ predictive check takes, from the data, if any, and data sets × rows simulated in their place."""
    simulated = panels([replicates[None]], (*CHAIN_DRAW, "row"))
    observed = {} if y is None else {"observed_data": panels([y], ["row"])}
    return tree_of(posterior_predictive=simulated, **observed), on_axes([ax], simulated)
