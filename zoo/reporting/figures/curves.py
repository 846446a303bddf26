"""The fitted function: against one input, along each of many, and in its additive parts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from zoo.diagnostics.diagnosis import listed
from zoo.inference.answers.importance import ranking
from zoo.inference.fitting import Fit
from zoo.models import Additive, Array, Mixture, spaced, thin
from zoo.reporting.html.blocks import figure
from zoo.reporting.style import BLUE, INK, SKY, Ax, few_ticks, legend, shared_labels, shortened, styled, subplots
from zoo.reporting.words import rounded

from .checks import MOST_ROWS
from .run import some_rows
from .sweeps import ENDS, LEVEL, Sweep, Sweeper, function_band, split, turns, uneven, value_names
from .target import conditions, has_common_noise, mean_name, on_link_scale, plain_targets
from .view import View, as_view

ZOOMS = (8, 64, 512)  # a close-up shows this fraction of the range, at its end
MOST_TURNS = 40  # of a curve that can still be read across a panel
BEYOND = 0.06  # of the range, at each end
MOST_EFFECTS, MOST_PARTS = 9, 6
FUNCTIONS = 8
PALE = "#dcedf8"


@dataclass(frozen=True, eq=False)
class Panel:
    """The function along one input. A curve of the whole fit may have two more rows of `bands`, for a new row."""

    title: str
    sweep: Sweep
    bands: Array  # rows: the mean, and the ends of its interval


def _windows(view: View) -> list[Sweep]:
    """The whole of the only input's range, then close-ups for as long as they hold enough rows."""
    size = len(view.fit.data)
    shares = [uneven(-BEYOND, 1 + BEYOND, 200 if size < 300 else 600)]
    shares += [np.linspace(1 - 1 / zoom, 1 + 0.4 / zoom, 200) for zoom in ZOOMS if size > 12 * zoom]
    return [view.sweeper.sweeps(view.inputs, share)[0] for share in shares]


def _legible(panels: list[Panel]) -> Panel:
    return next((panel for panel in panels if turns(panel.bands[0]) <= MOST_TURNS), panels[-1])


def _new_rows(view: View, grid: Sweep, typical: Mixture) -> list[Array]:
    """The ends of a new row's interval; none where that depends on more than the input."""
    if not has_common_noise(view.fit):
        return []
    return [*map((view.in_new_groups(grid.X) if view.groups else typical).ppf, ENDS)]


def _points(view: View, start: float | None = None) -> tuple[Array, Array]:
    """The only input and the target, perhaps from `start` on. A close-up needs more rows than the sample has there."""
    data, (name,), rows = view.fit.data, view.inputs, view.rows
    if start is not None:
        rows = some_rows(len(data), 50 * MOST_ROWS)
        rows = rows[Sweeper(data, rows).shown(name) >= start]
        rows = rows[some_rows(len(rows), MOST_ROWS)]
    return Sweeper(data, rows).shown(name), plain_targets(view.fit, rows)


def curve_panels(view: View) -> list[Panel]:
    """The fit over the whole range and, if it turns too often to be read there, a close-up."""
    if not view.is_curve:
        raise ValueError("a curve needs one input, of numbers or dates; use plot_effects")
    panels: list[Panel] = []
    for grid in _windows(view):
        y = view.typical(grid.X)
        with np.errstate(invalid="ignore"):  # the bands are infinite where no degrees of freedom are left
            panels.append(Panel("", grid, np.array([*function_band(y), *_new_rows(view, grid, y)])))
        if turns(panels[-1].bands[0]) <= MOST_TURNS:
            break
    return [panels[0], *panels[1:][-1:]]


def name_levels(ax: Axes, levels: Array) -> None:
    """Puts the levels' names at 0, 1, 2, … along the bottom, slanted if they are many or long."""
    labels = [shortened(name, 14) for name in value_names(levels)]
    crowded = len(labels) * max(map(len, labels)) > 22
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(np.arange(len(labels)), labels, minor=False, **slant)
    ax.set_xlim(-0.6, len(labels) - 0.4)


def draw_function(ax: Axes, panel: Panel) -> None:
    """A line in its band or, for levels, a point on its interval at each."""
    x, (mean, low, high) = panel.sweep.x, panel.bands[:3]
    if panel.sweep.levels:
        place = np.arange(len(x))
        ax.vlines(place, low, high, color=SKY, linewidth=5)
        ax.plot(place, mean, "o", color=BLUE)
        name_levels(ax, x)
        return
    ax.fill_between(x, low, high, color=SKY, alpha=0.55, linewidth=0, label=f"{LEVEL:.0%}, function")
    ax.plot(x, mean, color=BLUE, linewidth=1.5 if turns(mean) <= MOST_TURNS else 0.7, label="mean", zorder=4)
    ax.margins(x=0)


@styled
def plot_fit(fit: Fit | View, *, ax: Ax = None) -> Figure:
    """The data, the posterior mean, bands for the function and for new rows, and functions from the posterior.

    `ax` takes one Axes, or two where the curve turns so often that it also needs a close-up.
    """
    view = as_view(fit)
    panels = view.once(curve_panels)
    fig, axes = subplots(len(panels), columns=1, height=3.6 if len(panels) == 1 else 2.5, ax=ax)
    for panel, each in zip(panels, axes, strict=True):
        _draw_curve(each, view, panel, close_up=panel is not panels[0], functions=panel is panels[-1])
    axes[0].plot([], [], color=BLUE, linewidth=0.5, label="draws" if view.fit.sample.draws else "")
    legend(axes[0], columns=5)
    return fig


def _draw_curve(ax: Axes, view: View, panel: Panel, *, close_up: bool, functions: bool) -> None:
    grid = panel.sweep
    if len(panel.bands) > 3:
        ax.fill_between(grid.x, *panel.bands[3:], color=PALE, linewidth=0, label=f"{LEVEL:.0%}, new rows")
    draw_function(ax, panel)
    x, y = _points(view, grid.x[0] if close_up else None)
    size, shade = (6.5, 0.85) if len(x) < 250 else (3.5, 0.55)
    ax.plot(x, y, ".", color=INK, markersize=size, alpha=shade, markeredgewidth=0, label="data", zorder=5)
    if functions and view.fit.sample.draws:
        draws = view.without_groups(thin(view.fit.sample.flat, FUNCTIONS))
        drawn = view.fit.posterior.functions(grid.X, draws, np.random.default_rng(view.fit.seed))
        ax.plot(grid.x, drawn.T, color=BLUE, linewidth=0.5, alpha=0.5)
    if close_up:
        ax.set_title("The end of the data and beyond, close up")
    else:  # a polynomial's flight beyond the data must not flatten the rest
        (low, high), reach = ax.get_ylim(), 0.35 * np.ptp(y)
        ax.set_ylim((max(low, y.min() - reach), min(high, y.max() + reach)) if reach else None)
    ax.set(xlabel=shortened(grid.name, 80), ylabel=shortened(mean_name(view.fit), 36))


def _among_data(view: View, panel: Panel) -> Array:
    """A panel's bands, without the stretch beyond the data at each end."""
    x, observed = panel.sweep.x, view.sweeper.shown(panel.sweep.name)
    return panel.bands[:, (x >= observed.min()) & (x <= observed.max())]


def curve_figure(view: View) -> Markup:
    panel, target = view.once(curve_panels)[0], mean_name(view.fit)
    _, f_low, f_high, *new = _among_data(view, panel)
    caption = f"{target} against {panel.sweep.name}, with {view.scope}.{conditions(view.fit)}"
    if view.fit.sample.draws:
        caption += f" Among the data, the function is typically known to ±{rounded(np.median(f_high - f_low) / 2)}"
        if new:
            row = "a row of a new group" if view.groups else "a new row"
            caption += f" and {row} to ±{rounded(np.median(new[1] - new[0]) / 2)}"
        caption += f", with {LEVEL:.0%} probability. Thin lines are functions drawn from the posterior."
    else:
        caption += " These data leave the size of the noise unknown or zero, so there are no bands."
    return figure(plot_fit(view), caption, f"{target} against {panel.sweep.name}: data, fitted curve and bands")


def input_ranking(view: View) -> pd.Series:
    """The inputs' importance, the greatest first."""
    if not view.inputs:
        raise ValueError("this fit has no input to draw the function along")
    return ranking(view.fit, view.inputs)


def effect_panels(view: View) -> list[Panel]:
    """The inputs that matter most, first."""
    grids = view.sweeper.sweeps(list(view.once(input_ranking).index[:MOST_EFFECTS]), np.linspace(0, 1, 40))
    with np.errstate(invalid="ignore"):
        bands = function_band(view.typical(np.vstack([grid.X for grid in grids])))
    return [Panel(grid.name, grid, band) for grid, band in zip(grids, split(bands, grids), strict=True)]


@styled
def plot_effects(fit: Fit | View, *, ax: Ax = None) -> Figure:
    """The function along each input, with the others at their medians or commonest levels.

    `ax` takes an Axes for each input, up to the nine that matter most.
    """
    view = as_view(fit)
    panels = view.once(effect_panels)
    height = 2.4 if len(panels) < 4 else 1.9
    fig, axes = subplots(len(panels), columns=2 if len(panels) == 4 else 3, height=height, ax=ax, sharey=True)
    for panel, each in zip(panels, axes, strict=True):
        draw_function(each, panel)
        each.set_title(shortened(panel.title))
        few_ticks(each.yaxis, *([] if panel.sweep.levels else [each.xaxis]))
    shared_labels(axes, y=shortened(mean_name(view.fit), 30))
    return fig


def effects_figure(view: View) -> Markup:
    panels, total, target = view.once(effect_panels), len(view.inputs), mean_name(view.fit)
    caption = f"The effect of each input on {target}" + (
        f", with its {LEVEL:.0%} band" if view.fit.sample.draws else ""
    )
    caption += ", while the others stay at their medians or commonest levels." if total > 1 else "."
    caption += conditions(view.fit) + view.sweeper.levels_left_out(panel.title for panel in panels)
    sizes = view.once(input_ranking)
    leading = [f"{name} by {rounded(size)}" for name, size in sizes.head(3).items() if size > 0]
    if leading:
        caption += f" Varying as they do in the data, these move it most, as an sd: {listed(leading)}."
    else:
        caption += " No input moves it by more than the doubt about it."
    if len(sizes) < total:
        caption += f" These matter most among the {len(sizes)} inputs, of {total:,}, that go most with the fit."
    elif total > MOST_EFFECTS:
        caption += f" These are the {MOST_EFFECTS} that matter most, of {total:,}."
    names = listed([panel.title for panel in panels], MOST_EFFECTS)
    return figure(plot_effects(view), caption, f"The fitted {target} along each of {names}")


def part_panels(view: View) -> list[Panel]:
    """The trend over the whole range, and each other part over the longest stretch on which it can be read.

    A part that repeats is shown over at least one period.
    """
    posterior, data = view.fit.posterior, view.fit.data
    if not view.is_curve or not view.fit.sample.draws or not isinstance(posterior, Additive):
        return []
    draws, span = view.components or thin(view.fit.sample.flat, 100), np.ptp(data.X[view.rows, 0])
    periods = {name: period for name, period in posterior.periods(draws).items() if period < span}
    windows, found = _windows(view), list[Panel]()
    cycles = {
        name: view.sweeper.sweeps(view.inputs, np.linspace(1 - period / span, 1, 366))[0]
        for name, period in periods.items()
        if period > np.ptp(windows[-1].X[:, 0])
    }
    grids = [*windows, *cycles.values()]
    for name, part in posterior.parts(np.vstack([grid.X for grid in grids]), draws).items():
        panels = [Panel(name, grid, band) for grid, band in zip(grids, split(function_band(part), grids), strict=True)]
        chosen = _legible(panels[: len(windows)]) if found or name in periods else panels[0]
        if np.ptp(chosen.sweep.X[:, 0]) < periods.get(name, 0):
            chosen = next(panel for panel in panels if panel.sweep is cycles[name])
        found.append(chosen)
    return found


@styled
def plot_parts(fit: Fit | View, *, ax: Ax = None) -> Figure:
    """The additive parts of the function, such as a trend and a season. `ax` takes an Axes for each, up to six."""
    panels = as_view(fit).once(part_panels)[:MOST_PARTS]
    if not panels:
        raise ValueError("this fit is not a sum of several parts along one input")
    fig, axes = subplots(len(panels), columns=2, height=2.2 if len(panels) < 3 else 1.9, ax=ax)
    for panel, each in zip(panels, axes, strict=True):
        draw_function(each, panel)
        each.set_title(shortened(panel.title, 44))
        few_ticks(each.xaxis, each.yaxis)
    shared_labels(axes, x=shortened(panels[0].sweep.name, 80))
    return fig


def parts_figure(view: View) -> Markup:
    panels = view.once(part_panels)
    if not panels:
        return Markup()
    spans = [f"{panel.title} spans {rounded(np.ptp(_among_data(view, panel)[0]))}" for panel in panels]
    caption = f"The parts that add up to the function{on_link_scale(view.fit)}, with {LEVEL:.0%} bands."
    caption += f" Among the data, {listed(spans, MOST_PARTS)}."
    caption += " A part's band can be wider than that of the sum, since what one part takes another can give back."
    if any(panel.sweep.x[0] > view.sweeper.shown(view.inputs[0]).min() for panel in panels):
        caption += " A part that turns quickly is drawn, and measured, over the end of the range only."
    if len(panels) > MOST_PARTS:
        caption += f" These are the first {MOST_PARTS} of {len(panels)} parts."
    return figure(
        plot_parts(view), caption, f"The additive parts {listed([panel.title for panel in panels], MOST_PARTS)}"
    )


@styled
def plot_thumbnail(fit: Fit) -> Figure:
    """The curve or, for many inputs, observed against predicted: small, and without axes."""
    view, fig = View(fit), Figure(figsize=(3, 1.5))
    ax, shown = fig.add_axes((0, 0, 1, 1)), spaced(len(view.rows), 300)
    ax.set_axis_off()
    if view.is_curve:
        (grid,) = view.sweeper.sweeps(view.inputs, uneven(0, 1, 300))
        typical = view.typical(grid.X)
        with np.errstate(invalid="ignore"):
            band = _new_rows(view, grid, typical) or function_band(typical)[1:]
        ax.fill_between(grid.x, *band, color=PALE, linewidth=0)
        ax.plot(grid.x, typical.mean(), color=BLUE, linewidth=1, zorder=3)
        x, y = (values[shown] for values in _points(view))
    else:
        x, y = view.at(view.rows[shown]).mean(), view.y[shown]
    ax.plot(x, y, ".", color=INK, markersize=4 if len(shown) < 100 else 2, markeredgewidth=0)
    return fig
