"""A function of two inputs as two maps, its mean and its sd, left blank where there are no data near."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from zoo.inference.fitting import Fit
from zoo.models import Array, spaced
from zoo.reporting.html.blocks import figure, notice
from zoo.reporting.style import INK, Ax, few_ticks, shortened, styled, subplots
from zoo.reporting.words import rounded

from .sweeps import value_names
from .target import conditions, mean_name
from .view import View, as_view

POINTS = 40  # along each side
FAR = 0.1  # of the map's side
MOST_DOTS = 500
LATITUDE = "lat|latitude"
COORDINATES = (("lon|long|lng|longitude", LATITUDE), ("east|easting", "north|northing"), ("x", "y"))
"""The words by which columns are known to run across a map, and up it."""


@dataclass(frozen=True, eq=False)
class Surface:
    """Values on a grid, with the second input down the rows. They are NaN far from the data."""

    name: str
    inputs: Sequence[str]
    axes: Sequence[Array]
    rows: Sequence[Array]  # the inputs at some rows of the data
    mean: Array
    sd: Array
    centred: bool = False  # so that its colours part at 0

    @property
    def extremes(self) -> str:
        """A sentence on where it is least and greatest."""

        def at(index: np.intp) -> str:
            up, across = np.unravel_index(index, self.mean.shape)
            places = zip(self.inputs, self.axes, (across, up), strict=True)
            where = (f"{name} = {value_names(x)[k]}" for name, x, k in places)
            return f"{rounded(self.mean[up, across], span / 10)}, at {' and '.join(where)}"

        span = np.nanmax(self.mean) - np.nanmin(self.mean)
        return f"It runs from {at(np.nanargmin(self.mean))}, to {at(np.nanargmax(self.mean))}."


def near_data(axes: Sequence[Array], rows: Sequence[Array]) -> Array:
    """Which points of a grid, flattened with the first input fastest, have a row of the data near them.

    Near is within `FAR`, or where the rows are sparse, three times the usual distance from one to the next.
    """
    from scipy.spatial import KDTree

    def shares(columns: Sequence[Array]) -> Array:
        return np.column_stack([(x - axis[0]) / (np.ptp(axis) or 1) for x, axis in zip(columns, axes, strict=True)])

    seen = KDTree(np.unique(shares(rows), axis=0))
    usual = np.median(seen.query(seen.data, k=2)[0][:, 1])
    return seen.query(shares([x.ravel() for x in np.meshgrid(*axes)]))[0] <= max(FAR, 3 * usual)


def on_grid(values: Array, near: Array) -> Array:
    """Values at the points that are `near`, as a square with NaN at the others."""
    square = np.full(near.shape, np.nan)
    square[near] = values
    return square.reshape(POINTS, POINTS)


def numeric_inputs(view: View) -> list[str]:
    """Those that a map can be drawn over."""
    columns = view.sweeper.columns
    return [name for name in view.inputs if columns[name].kind == "number" and not view.sweeper.has_levels(name)]


def _is_called(name: str, words: str) -> bool:
    """As `lat`, `Latitude` and `site_lat` are. A single letter must be the whole name."""
    return bool(re.fullmatch(words if len(words) == 1 else rf"(.*[\W_])?({words})([\W_](deg|dd|k?m)\W?)?", name, re.I))


def coordinates(view: View) -> list[str]:
    """The two inputs whose names say that they give a place; or none."""
    names = numeric_inputs(view)
    for pair in COORDINATES:
        across, up = ([name for name in names if _is_called(name, words)] for words in pair)
        if across and up:
            return [across[0], up[0]]
    return []


def surface_of(view: View, inputs: Sequence[str]) -> Surface:
    sweeper = view.sweeper
    lines = {name: sweeper.line(name, np.linspace(0, 1, POINTS)) for name in inputs}
    near = near_data([*lines.values()], [sweeper.values[name] for name in inputs])
    y = view.typical(sweeper.crossed(lines)[near])
    with np.errstate(invalid="ignore"):  # the sd is infinite where no degrees of freedom are left
        mean, sd = on_grid(y.mean(), near), on_grid(y.f_std(), near)
    return Surface(mean_name(view.fit), inputs, [*lines.values()], [*map(sweeper.shown, inputs)], mean, sd)


def plot_map(fit: Fit | View, inputs: Sequence[str] | None = None, *, ax: Ax = None) -> Figure:
    """Maps of the function's posterior mean and sd over two inputs, with the others at their medians.

    Args:
        fit: A fit by any method.
        inputs: The input that runs across, and the one that runs up. By default a longitude and a latitude, an easting
            and a northing, `x` and `y`, or else the only two numbers.
        ax: Two Axes to draw into.
    """
    view = as_view(fit)
    numbers = numeric_inputs(view)
    names = list(inputs or coordinates(view) or numbers)
    if len(names) != 2 or len({*names} & {*numbers}) != 2:
        raise ValueError(f"a map needs inputs=[across, up], two of this fit's numeric inputs: {numbers!r:.200}")
    return draw_surface(surface_of(view, names), ax)


@styled
def draw_surface(surface: Surface, ax: Ax = None) -> Figure:
    fig, axes = subplots(2, height=3.1, ax=ax)
    reach, dots = np.nanmax(np.abs(surface.mean)), spaced(len(surface.rows[0]), MOST_DOTS)
    colours = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach} if surface.centred else {"cmap": "YlGnBu"}
    layers = (shortened(surface.name, 34), surface.mean, colours), ("Its posterior sd", surface.sd, {"cmap": "Oranges"})
    for each, (title, values, options) in zip(axes, layers, strict=True):
        if np.isfinite(values).any():
            each.figure.colorbar(each.contourf(*surface.axes, np.ma.masked_invalid(values), 8, **options), ax=each)
        each.plot(*(x[dots] for x in surface.rows), ".", color=INK, markersize=2.5, markeredgewidth=0)
        each.set(title=title, xlabel=shortened(surface.inputs[0]), ylabel=shortened(surface.inputs[1]))
        if aspect := _true_aspect(surface):
            each.set_aspect(aspect, adjustable="datalim")
        few_ticks(each.xaxis, each.yaxis)
    return fig


def _true_aspect(surface: Surface) -> float | None:
    """For places, the aspect at which a mile is as long across as up; none if the map would then be a sliver."""
    named = any(all(map(_is_called, surface.inputs, pair)) for pair in COORDINATES)
    if not named or any(x.dtype.kind != "f" for x in surface.axes):
        return None
    across, up = surface.axes
    in_degrees = _is_called(surface.inputs[1], LATITUDE) and np.abs(up).max() <= 90
    aspect = 1 / np.cos(np.radians(up.mean())) if in_degrees else 1.0
    return aspect if np.ptp(across) / 4 < aspect * np.ptp(up) < 4 * np.ptp(across) else None


def surface_figure(surface: Surface, caption: str) -> Markup:
    """`caption` says what is mapped."""
    caption += f" {surface.extremes} Dots mark rows of the data"
    caption += ", and the map is blank far from any." if np.isnan(surface.mean).any() else "."
    alt = f"Maps of the mean and sd of {surface.name} over {' and '.join(surface.inputs)}"
    return figure(draw_surface(surface), caption, alt)


def map_figure(view: View, inputs: Sequence[str]) -> Markup:
    surface = surface_of(view, inputs)
    if np.nanmax(surface.mean) - np.nanmin(surface.mean) <= 1e-12 * np.nanmax(np.abs(surface.mean)):
        return notice(f"There is no map: the function does not change with {' or '.join(inputs)}.")
    caption = f"The posterior mean of {mean_name(view.fit)} over {' and '.join(inputs)}"
    caption += ", with the other inputs at their medians or commonest levels." if len(view.inputs) > 2 else "."
    return surface_figure(surface, caption + conditions(view.fit))
