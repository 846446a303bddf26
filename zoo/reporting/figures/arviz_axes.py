"""Lets ArviZ draw on a report's own axes, so that its plots share the style and stay out of pyplot."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from zoo.models import Array, Draws

if TYPE_CHECKING:
    import xarray as xr


def on_axes(
    axes: Sequence[Axes], panels: Sequence[Array], dims: Sequence[str], stats: Draws | None = None, **aesthetics: Any
) -> tuple[Any, Any]:
    """A tree whose posterior has a variable for each panel, and a `PlotCollection` that puts each on its axes.

    The variables are numbered, since ArviZ and xarray give a meaning to names such as "alpha", "chain" or "a/b".
    """
    import xarray as xr

    coords = {dim: np.arange(size) for dim, size in zip(dims, panels[0].shape, strict=True)}
    data = xr.Dataset({f"v{index}": (dims, x) for index, x in enumerate(panels)}, coords)
    groups = {"posterior": data, "sample_stats": xr.Dataset({k: (dims, x) for k, x in (stats or {}).items()}, coords)}
    return xr.DataTree.from_dict(groups), _collection(axes, data, **aesthetics)


def replicates_on(ax: Axes, y: Array, replicates: Array) -> tuple[Any, Any]:
    """The same for a predictive check of whole numbers."""
    import xarray as xr

    simulated = xr.Dataset({"y": (("chain", "draw", "row"), replicates[None].astype(int))})
    groups = {"posterior_predictive": simulated, "observed_data": xr.Dataset({"y": ("row", y.astype(int))})}
    return xr.DataTree.from_dict(groups), _collection([ax], simulated)


def _collection(axes: Sequence[Axes], data: "xr.Dataset", **aesthetics: Any) -> Any:
    import xarray as xr
    from arviz_plots import PlotCollection

    targets = {
        "/": xr.Dataset({"figure": np.array(axes[0].figure, dtype=object)}),
        "plot": xr.Dataset({name: np.array(ax, dtype=object) for name, ax in zip(data, axes, strict=True)}),
    }
    return PlotCollection(data, xr.DataTree.from_dict(targets), backend="matplotlib", **aesthetics)
