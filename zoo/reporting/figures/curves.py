"""The fitted function: against one input, along each of many, and in its additive parts."""

from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from zoo.diagnostics.diagnosis import listed
from zoo.inference.fitting import Fit
from zoo.models import Additive, Array, spaced, thin
from zoo.reporting.html.blocks import figure
from zoo.reporting.style import BLUE, INK, SKY, few_ticks, legend, shortened, styled, subplots
from zoo.reporting.words import rounded, share_of

from .sweeps import ENDS, LEVEL, Sweep, function_band, split, sweeps, turns, uneven
from .view import View, as_view

ZOOMS = (8, 64, 512)  # a close-up shows this fraction of the range, at its end
MOST_TURNS = 40  # of a curve that can still be read across a panel
BEYOND = 0.06  # of the range, at each end
MOST_EFFECTS, MOST_SWEPT, MOST_PARTS = 9, 60, 6
FUNCTIONS = 8
PALE = "#dcedf8"


@dataclass(frozen=True, eq=False)
class Panel:
    title: str
    sweep: Sweep
    bands: Array  # rows: the mean, the function's interval and, for the whole fit, a new row's


def _windows(view: View) -> list[Sweep]:
    """The whole of the only input's range, then close-ups for as long as they hold enough rows."""
    size, (name,) = len(view.fit.data), view.inputs.columns
    shares = [uneven(-BEYOND, 1 + BEYOND, 200 if size < 300 else 600)]
    shares += [np.linspace(1 - 1 / zoom, 1 + 0.4 / zoom, 200) for zoom in ZOOMS if size > 12 * zoom]
    return [sweeps(view.fit.data, view.inputs, [name], share)[0] for share in shares]


def _legible(panels: list[Panel]) -> Panel:
    return next((panel for panel in panels if turns(panel.bands[0]) <= MOST_TURNS), panels[-1])


def curve_panels(view: View) -> list[Panel]:
    """The fit over the whole range and, if it turns too often to be read there, a close-up."""
    if not view.is_curve:
        raise ValueError("a curve needs one input, of numbers or dates; use plot_effects")
    panels: list[Panel] = []
    for grid in _windows(view):
        y = view.predictive(grid.X)
        with np.errstate(invalid="ignore"):  # the bands are infinite where no degrees of freedom are left
            panels.append(Panel("", grid, np.array([*function_band(y), *map(y.ppf, ENDS)])))
        if turns(panels[-1].bands[0]) <= MOST_TURNS:
            break
    return [panels[0], *panels[1:][-1:]]


def _draw_function(ax: Axes, panel: Panel) -> None:
    x, (mean, low, high) = panel.sweep.x, panel.bands[:3]
    if panel.sweep.levels:
        place = np.arange(len(x))
        ax.vlines(place, low, high, color=SKY, linewidth=5)
        ax.plot(place, mean, "o", color=BLUE)
        labels = [shortened(f"{level:g}" if isinstance(level, float) else str(level), 14) for level in x]
        crowded = len(x) * max(map(len, labels)) > 22
        ax.set_xticks(place, labels, rotation=45 * crowded, ha="right" if crowded else "center", rotation_mode="anchor")
        ax.set_xlim(-0.6, len(x) - 0.4)
        return
    ax.fill_between(x, low, high, color=SKY, alpha=0.55, linewidth=0, label=f"{LEVEL:.0%}, function")
    ax.plot(x, mean, color=BLUE, linewidth=1.5 if turns(mean) <= MOST_TURNS else 0.7, label="mean", zorder=4)
    ax.margins(x=0)


@styled
def plot_fit(fit: Fit | View) -> Figure:
    """The data, the posterior mean, bands for the function and for new rows, and functions from the posterior."""
    view = as_view(fit)
    panels, data = view.once(curve_panels), view.fit.data
    fig, axes = subplots(len(panels), columns=1, height=3.6 if len(panels) == 1 else 2.5)
    for panel, ax in zip(panels, axes, strict=True):
        grid, close_up = panel.sweep, panel is not panels[0]
        ax.fill_between(grid.x, *panel.bands[3:], color=PALE, linewidth=0, label=f"{LEVEL:.0%}, new rows")
        _draw_function(ax, panel)
        x, y = view.near_end(grid.x[0]) if close_up else (view.inputs.iloc[:, 0].to_numpy(), view.y)
        size, shade = (6.5, 0.85) if len(x) < 250 else (3.5, 0.55)
        ax.plot(x, y, ".", color=INK, markersize=size, alpha=shade, markeredgewidth=0, label="data", zorder=5)
        if panel is panels[-1] and view.fit.sample.draws:
            draws = thin(view.fit.sample.flat, FUNCTIONS)
            functions = view.fit.posterior.functions(grid.X, draws, np.random.default_rng(view.fit.seed))
            ax.plot(grid.x, functions.T, color=BLUE, linewidth=0.5, alpha=0.5)
        if not close_up:  # a polynomial's flight beyond the data must not flatten the rest
            (low, high), reach = ax.get_ylim(), 0.35 * np.ptp(y)
            ax.set_ylim((max(low, y.min() - reach), min(high, y.max() + reach)) if reach else None)
        ax.set(title="The end of the data and beyond, close up" if close_up else "", ylabel=shortened(data.target, 36))
    axes[-1].set_xlabel(shortened(panels[0].sweep.name, 80))
    axes[0].plot([], [], color=BLUE, linewidth=0.5, label="draws" if view.fit.sample.draws else "")
    legend(axes[0], columns=5)
    return fig


def curve_figure(view: View) -> Markup:
    panel, data = view.once(curve_panels)[0], view.fit.data
    x, observed = panel.sweep.x, view.inputs.iloc[:, 0]
    _, f_low, f_high, low, high = panel.bands[:, (x >= observed.min()) & (x <= observed.max())]
    caption = f"{data.target} against {panel.sweep.name}, with {share_of(len(view.rows), len(data))}."
    if view.fit.sample.draws and len(low):
        caption += f" Among the data, the function is typically known to ±{rounded(np.median(f_high - f_low) / 2)}"
        caption += f" and a new row to ±{rounded(np.median(high - low) / 2)}, with {LEVEL:.0%} probability."
        caption += " Thin lines are functions drawn from the posterior."
    else:
        caption += " These data leave the size of the noise unknown or zero, so there are no bands."
    return figure(plot_fit(view), caption, f"{data.target} against {panel.sweep.name}: data, fitted curve and bands")


def effect_panels(view: View) -> list[Panel]:
    """The inputs that move the function most, first."""
    names = list(view.inputs.columns)
    if len(names) > MOST_SWEPT:  # screen by the ends and the middle of each range
        rough = _effects(view, names, 3)
        names = [panel.title for panel in rough[:MOST_EFFECTS]]
    return _effects(view, names, 40 if len(names) < 20 else 20)


def _effects(view: View, names: list[str], points: int) -> list[Panel]:
    grids = sweeps(view.fit.data, view.inputs, names, np.linspace(0, 1, points))
    with np.errstate(invalid="ignore"):
        bands = function_band(view.predictive(np.vstack([grid.X for grid in grids])))
    panels = [Panel(grid.name, grid, band) for grid, band in zip(grids, split(bands, grids), strict=True)]
    return sorted(panels, key=lambda panel: -np.ptp(panel.bands[0]))


@styled
def plot_effects(fit: Fit | View) -> Figure:
    """The function along each input, with the others at their medians or commonest levels."""
    view = as_view(fit)
    panels = view.once(effect_panels)[:MOST_EFFECTS]
    fig, axes = subplots(
        len(panels), columns=2 if len(panels) == 4 else 3, height=2.4 if len(panels) < 4 else 1.8, sharey=True
    )
    for panel, ax in zip(panels, axes, strict=True):
        _draw_function(ax, panel)
        ax.set_title(shortened(panel.title))
        few_ticks(ax.yaxis, *([] if panel.sweep.levels else [ax.xaxis]))
    fig.supylabel(shortened(view.fit.data.target, 30), fontsize="medium")
    return fig


def effects_figure(view: View) -> Markup:
    panels, total, target = view.once(effect_panels), view.inputs.shape[1], view.fit.data.target
    caption = f"The effect of each input on {target}" + (
        f", with its {LEVEL:.0%} band" if view.fit.sample.draws else ""
    )
    caption += ", while the others stay at their medians or commonest levels." if total > 1 else "."
    caption += f" Over its range, {panels[0].title} moves it most, by {rounded(np.ptp(panels[0].bands[0]))}."
    if 1 < len(panels) == total:
        caption += f" The least effect is that of {panels[-1].title}, {rounded(np.ptp(panels[-1].bands[0]))}."
    if total > MOST_EFFECTS:
        caption += f" These are the {MOST_EFFECTS} largest effects of {total:,}."
    names = listed([panel.title for panel in panels[:MOST_EFFECTS]], MOST_EFFECTS)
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
        name: sweeps(data, view.inputs, list(view.inputs), np.linspace(1 - period / span, 1, 366))[0]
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
def plot_parts(fit: Fit | View) -> Figure:
    """The additive parts of the function, such as a trend and a season."""
    panels = as_view(fit).once(part_panels)[:MOST_PARTS]
    if not panels:
        raise ValueError("this fit is not a sum of several parts along one input")
    fig, axes = subplots(len(panels), columns=2, height=2.2 if len(panels) < 3 else 1.9)
    for panel, ax in zip(panels, axes, strict=True):
        _draw_function(ax, panel)
        ax.set_title(shortened(panel.title, 44))
        few_ticks(ax.xaxis, ax.yaxis)
    fig.supxlabel(shortened(panels[0].sweep.name, 80), fontsize="medium")
    return fig


def parts_figure(view: View) -> Markup:
    panels = view.once(part_panels)
    if not panels:
        return Markup()
    spans = [f"{panel.title} spans {rounded(np.ptp(panel.bands[0]))}" for panel in panels]
    caption = f"The parts that add up to the function, with {LEVEL:.0%} bands: {listed(spans, MOST_PARTS)}."
    caption += " Their bands are wider than that of the sum, since what one part takes another can give back."
    if any(panel.sweep.x[0] > view.inputs.iloc[:, 0].min() for panel in panels):
        caption += " A part that turns quickly is drawn over the end of the range only."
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
        (grid,) = sweeps(fit.data, view.inputs, list(view.inputs.columns), uneven(0, 1, 300))
        y = view.predictive(grid.X)
        with np.errstate(invalid="ignore"):
            ax.fill_between(grid.x, y.ppf(ENDS[0]), y.ppf(ENDS[1]), color=PALE, linewidth=0)
        ax.plot(grid.x, y.mean(), color=BLUE, linewidth=1, zorder=3)
    x = view.inputs.iloc[shown, 0] if view.is_curve else view.predictive(fit.data.X[view.rows[shown]]).mean()
    ax.plot(x, view.y[shown], ".", color=INK, markersize=4 if len(shown) < 100 else 2, markeredgewidth=0)
    return fig
