"""Each smooth on its own: a curve with its band along one input, or a map over two."""

from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from zoo.diagnostics.diagnosis import listed
from zoo.inference.fitting import Fit
from zoo.models import AdditiveModel, Array, Curve, Mixture, spaced
from zoo.reporting.html.blocks import Block, figure, notice
from zoo.reporting.style import GREY, Ax, few_ticks, shortened, styled, subplots
from zoo.reporting.words import rounded

from .checks import MOST_ROWS
from .curves import Panel, draw_function
from .maps import POINTS as MAP_POINTS
from .maps import Surface, draw_surface, near_data, on_grid, surface_figure
from .run import some_rows
from .sweeps import LEVEL, Sweep, Sweeper, function_band
from .target import on_link_scale
from .view import View, as_view

MOST_CURVES, MOST_MAPS = 12, 3
POINTS = {1: 120, 2: MAP_POINTS}  # along each input of a curve, and of a map
MOST_TICKS = 100


@dataclass(frozen=True, eq=False)
class Shape:
    """A smooth on a grid, which for a map is flattened with the first input changing fastest."""

    name: str
    inputs: list[str]
    axes: list[Array]
    rows: list[Array]  # the inputs at some of the rows that it acts on
    values: Array  # draws × points
    remark: str  # on how it differs from the whole smooth about its mean; often empty


def shape_of(view: View, curve: Curve) -> Shape:
    """The wiggles and the straight line that goes with them, found by predicting with the other smooths at 0."""
    model, data, smooth, sweeper = view.fit.model, view.fit.data, curve.smooth, view.sweeper
    assert isinstance(model, AdditiveModel) and view.components
    rows = np.arange(len(data)) if smooth.by is None else np.flatnonzero(data.X[:, smooth.by])
    rows, share = rows[some_rows(len(rows), MOST_ROWS)], np.linspace(0, 1, POINTS[len(smooth.columns)])
    own, sources = Sweeper(data, rows), [data.encoding.sources[d] for d in smooth.columns]
    names = [name for each in sources for name in each]
    if smooth.period or len({*names}) != len(sources) or any(map(own.has_levels, names)):
        return _wiggles(view, curve, data.X[rows], share)
    lines = [own.line(name, share) for name in names]
    grid = {name: x.ravel() for name, x in zip(names, np.meshgrid(*lines), strict=True)}
    others = [other.variable("b") for other in model.smooths if other != curve]
    draws = view.without_groups(view.components) | {name: 0 * view.components[name] for name in others}

    def at(row: int) -> Array:
        """η on the grid, with `by` as it is in this row of the data."""
        held, by = Sweeper(data, np.array([row])).typical, () if smooth.by is None else data.encoding.sources[smooth.by]
        fixed = {name: np.full(len(grid[names[0]]), held[name]) for name in by}
        return model.function(sweeper.encoded(fixed | grid), draws)

    if smooth.by is None or data.kinds[smooth.by] == "indicator" or not np.ptp(by := data.X[:, smooth.by]):
        values, remark = at(rows[0]), ""
        values -= values.mean(axis=1, keepdims=True)
    else:
        values = (at(int(by.argmax())) - at(int(by.argmin()))) / np.ptp(by)
        remark = f"{smooth.name} is the slope of {data.features[smooth.by]}, and is not centred."
    axes = [own.shown(name, line) for name, line in zip(names, lines, strict=True)]
    return Shape(smooth.name, names, axes, [*map(own.shown, names)], values, remark)


def _wiggles(view: View, curve: Curve, X: Array, share: Array) -> Shape:
    """Along the columns of X themselves: for a cycle, which has no straight line, or where no input makes a column."""
    data, smooth, columns = view.fit.data, curve.smooth, list(curve.smooth.columns)
    assert view.components
    low, seen = X[:, columns].min(axis=0), X[:, columns]
    lines = low + (smooth.period or np.ptp(seen, axis=0)) * share[:, None]
    seen = low + (seen - low) % smooth.period if smooth.period else seen
    grid = np.ones((len(share) ** len(columns), X.shape[1]))
    grid[:, columns] = np.column_stack([x.ravel() for x in np.meshgrid(*lines.T)])
    remark = "over one period" if smooth.period else "without its straight part"
    axes, rows = ([data.axis(d, x) for d, x in zip(columns, each.T, strict=True)] for each in (lines, seen))
    values, names = curve.function(grid, view.components), [data.features[d] for d in columns]
    return Shape(smooth.name, names, axes, rows, values, f"{smooth.name} is drawn {remark}.")


def _curves(view: View, inputs: int) -> list[Curve]:
    smooths = view.fit.model.smooths if isinstance(view.fit.model, AdditiveModel) else ()
    return [curve for curve in smooths if len(curve.smooth.columns) == inputs]


def curve_shapes(view: View) -> list[Shape]:
    return [shape_of(view, curve) for curve in _curves(view, 1)[:MOST_CURVES]]


@styled
def plot_smooths(fit: Fit | View, *, ax: Ax = None) -> Figure:
    """Each smooth of one input about its mean, on the scale of the link, with a panel for each level of a `by`.

    `ax` takes an Axes for each panel, up to twelve.
    """
    if not (shapes := as_view(fit).once(curve_shapes)):
        raise ValueError("this fit has no smooth of one input")
    fig, axes = subplots(len(shapes), columns=2, height=2.4 if len(shapes) < 3 else 1.9, ax=ax)
    for shape, each in zip(shapes, axes, strict=True):
        sweep = Sweep(shape.inputs[0], shape.axes[0], np.empty(0), levels=False)
        draw_function(each, Panel(shape.name, sweep, function_band(Mixture(shape.values, 0.0))))
        seen = np.unique(shape.rows[0])
        seen = seen[spaced(len(seen), MOST_TICKS)]
        each.plot(seen, np.zeros(len(seen)), "|", color=GREY, markersize=12, transform=each.get_xaxis_transform())
        each.set(title=shortened(shape.name, 40), xlabel=shortened(shape.inputs[0], 36))
        few_ticks(each.xaxis, each.yaxis)
    return fig


def _curves_figure(view: View) -> Markup:
    shapes = view.once(curve_shapes)
    spans = {shape.name: np.ptp(shape.values.mean(axis=0)) for shape in shapes}
    widest = max(spans, key=spans.__getitem__)
    caption = f"Each smooth{on_link_scale(view.fit)}, about its mean along the input, with its {LEVEL:.0%} band."
    caption += f" Ticks mark the data. {widest} spans {rounded(spans[widest])}{', the most' if len(spans) > 1 else ''}."
    caption = " ".join([caption, *[shape.remark for shape in shapes if shape.remark][:4]])
    return figure(plot_smooths(view), caption, f"The curves of {listed([*spans], MOST_CURVES)}")


def plot_surface(fit: Fit | View, name: str | None = None, *, ax: Ax = None) -> Figure:
    """A map of a smooth of two inputs, and of its sd. `name` picks one, such as "s(x, z)"; by default, the first.

    `ax` takes two Axes.
    """
    view = as_view(fit)
    if not (curves := [curve for curve in _curves(view, 2) if name in (None, curve.smooth.name)]):
        raise ValueError(f"this fit has no smooth of two inputs{f' named {name}' if name else ''}")
    return draw_surface(_surface(shape_of(view, curves[0])), ax)


def _surface(shape: Shape) -> Surface:
    near = near_data(shape.axes, shape.rows)
    values = shape.values[:, near]
    if not shape.remark:  # about its mean over what is drawn, or the doubt about the blank part would be in the sd
        values = values - values.mean(axis=1, keepdims=True)
    mean, sd = on_grid(values.mean(axis=0), near), on_grid(values.std(axis=0), near)
    return Surface(shape.name, shape.inputs, shape.axes, shape.rows, mean, sd, centred=True)


def _map_figure(view: View, shape: Shape) -> Markup:
    caption = f"{shape.name}{on_link_scale(view.fit)}"
    caption += f". {shape.remark}" if shape.remark else ", about its mean over the map."
    return surface_figure(_surface(shape), caption)


def mapped_inputs(view: View) -> list[set[str]]:
    """The pairs of inputs over which `smooth_blocks` draws a map."""
    sources = view.fit.data.encoding.sources
    return [{name for d in curve.smooth.columns for name in sources[d]} for curve in _curves(view, 2)[:MOST_MAPS]]


def smooth_blocks(view: View) -> list[Block]:
    curves, maps = _curves(view, 1), _curves(view, 2)
    blocks: list[Block] = [_curves_figure(view)] if curves else []
    blocks += [_map_figure(view, shape_of(view, curve)) for curve in maps[:MOST_MAPS]]
    if rest := [curve.smooth.name for curve in (*curves[MOST_CURVES:], *maps[MOST_MAPS:])]:
        blocks.append(notice(f"Not drawn, for want of room: {listed(rest)}."))
    return blocks
