"""Pairs of inputs where the effect of one depends on the other.

They are found from predictions alone, so any method can show them. The function is taken on the scale of its link:
on the scale of the mean, all the inputs of a logistic or Poisson regression would interact.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from zoo.diagnostics.diagnosis import listed
from zoo.inference.fitting import Fit
from zoo.models import Array, thin
from zoo.reporting.html.blocks import figure
from zoo.reporting.style import PALETTE, Ax, few_ticks, shared_labels, shortened, styled, subplots
from zoo.reporting.words import rounded

from .curves import input_ranking, name_levels
from .sweeps import LEVEL, function_band, value_names
from .target import conditions, link_name, on_link_scale, to_link
from .view import View, as_view

MOST_SEARCHED, MOST_WRITTEN, MOST_PANELS = 6, 12, 4  # inputs, pairs from the formula, and pairs drawn
MOST_LINES = 6
LEAST_SHARE = 0.1  # of the function's sd, for an interaction to be worth a picture


@dataclass(frozen=True)
class Interaction:
    """What is left of the function over two inputs, once each one's own effect is taken out."""

    inputs: tuple[str, str]
    size: float  # its sd over the data
    clear: bool  # whether it is twice the posterior doubt about it


@dataclass(frozen=True, eq=False)
class Lines:
    """The function along one input, at a few values of another."""

    interaction: Interaction
    along: str
    by: str
    x: Array
    levels: bool  # the values of `along` are separate, and not points on a line
    labels: list[str]  # the values of `by`
    bands: Array  # the mean and the ends of its interval × lines × x


def interactions(view: View) -> list[Interaction]:
    """The pairs that share a term of the formula, and those of the leading inputs that clearly interact, by size."""
    ranked = [name for name in view.once(input_ranking).index if np.ptp(view.sweeper.values[name])]
    if len(ranked) < 2:
        return []
    written = _written_pairs(view, ranked)
    pairs = list(dict.fromkeys([*written, *combinations(ranked[:MOST_SEARCHED], 2)]))
    spreads = {name: view.sweeper.spread(name, MOST_LINES) for pair in pairs for name in pair}
    grids = [view.sweeper.crossed({name: spreads[name][0] for name in pair}) for pair in pairs]
    functions = np.split(_functions(view, np.vstack(grids)), np.cumsum([*map(len, grids)])[:-1], axis=1)
    found, scale = [], max(f.mean(axis=0).std() for f in functions)
    for (a, b), f in zip(pairs, functions, strict=True):
        (_, share_a), (_, share_b) = spreads[a], spreads[b]
        f = f.reshape(-1, len(share_b), len(share_a))
        f = f - (f @ share_a)[:, :, None]
        f = f - (share_b @ f)[:, None, :]
        size, doubt = (np.sqrt(share_b @ square @ share_a) for square in (f.mean(axis=0) ** 2, f.var(axis=0)))
        clear = bool(size > 2 * doubt and size > 1e-9 * scale)
        if (a, b) in written or (clear and size > LEAST_SHARE * scale):
            found.append(Interaction((a, b), size, clear))
    return sorted(found, key=lambda each: -each.size)


def _written_pairs(view: View, ranked: list[str]) -> list[tuple[str, str]]:
    """Inputs that meet in one column of X, as in `a:b`. The one that matters more comes first."""
    encoding, place = view.fit.data.encoding, {name: k for k, name in enumerate(ranked)}
    terms = (names for names, kind in zip(encoding.sources, encoding.kinds, strict=True) if kind != "group")
    pairs = {pair for names in terms for pair in combinations(sorted(place[x] for x in names if x in place), 2)}
    return [(ranked[a], ranked[b]) for a, b in sorted(pairs, key=lambda pair: (sum(pair), pair))[:MOST_WRITTEN]]


def _functions(view: View, X: Array) -> Array:
    """Posterior functions on the scale of the link, draws × rows. Each of a process's costs a factorisation."""
    fit = view.fit
    if not fit.sample.draws:
        return to_link(fit, view.typical(X).loc)
    draws = view.without_groups(thin(fit.sample.flat, 200 if fit.model.parametric else 20))
    return to_link(fit, fit.posterior.functions(X, draws, np.random.default_rng(fit.seed)))


def lines_of(view: View, found: list[Interaction]) -> list[Lines]:
    """A number runs along the axis wherever the pair has one. The lines are for levels, or low, middle and high."""
    sweeper, layouts = view.sweeper, []
    for interaction in found:
        along, by = sorted(interaction.inputs, key=sweeper.has_levels)
        values = sweeper.spread(by, MOST_LINES)[0]
        if not sweeper.has_levels(by):
            values = np.unique(values[[0, len(values) // 2, -1]])
        layouts.append({along: sweeper.grid(along, np.linspace(0, 1, 30)), by: values})
    grids = [sweeper.crossed(layout) for layout in layouts]
    y = view.typical(np.vstack(grids))
    with np.errstate(invalid="ignore"):  # the bands are infinite where no degrees of freedom are left
        bands = np.array([y.average(to_link(view.fit, y.loc)), *to_link(view.fit, function_band(y)[1:])])
    if view.fit.sample.draws:  # the data say nothing of a pair of levels that never occurs, under a flat prior
        bands[:, ~np.isfinite(bands).all(axis=0)] = np.nan
    panels, each_band = [], np.split(bands, np.cumsum([*map(len, grids)])[:-1], axis=1)
    for interaction, layout, band in zip(found, layouts, each_band, strict=True):
        (along, x), (by, values) = layout.items()
        labels = value_names(sweeper.shown(by, values))
        band = band.reshape(3, len(values), len(x))
        panels.append(Lines(interaction, along, by, sweeper.shown(along, x), sweeper.has_levels(along), labels, band))
    return panels


def plot_interactions(fit: Fit | View, *, ax: Ax = None) -> Figure:
    """For up to four pairs of inputs that interact, the function along one at a few values of the other.

    The function is on the scale of the link, where lines are parallel unless the inputs interact.
    `ax` takes an Axes for each pair.
    """
    view = as_view(fit)
    if not (found := view.once(interactions)):
        raise ValueError("no two of this fit's leading inputs clearly interact")
    return _draw(view, lines_of(view, found[:MOST_PANELS]), ax)


@styled
def _draw(view: View, panels: list[Lines], ax: Ax = None) -> Figure:
    fig, axes = subplots(len(panels), columns=2, height=2.6, ax=ax)
    for panel, each in zip(panels, axes, strict=True):
        _draw_lines(each, panel)
    shared_labels(axes, y=shortened(link_name(view.fit), 40))
    return fig


def _draw_lines(ax: Axes, panel: Lines) -> None:
    handles, count = [], len(panel.labels)
    for k, (mean, low, high) in enumerate(panel.bands.swapaxes(0, 1)):
        if panel.levels:  # side by side, since nothing lies between one level and the next
            place = np.arange(len(panel.x)) + 0.7 * ((k + 0.5) / count - 0.5)
            ax.vlines(place, low, high, color=PALETTE[k], alpha=0.5, linewidth=3)
            handles += ax.plot(place, mean, "o", color=PALETTE[k])
        else:
            ax.fill_between(panel.x, low, high, color=PALETTE[k], alpha=0.2, linewidth=0)
            handles += ax.plot(panel.x, mean, color=PALETTE[k])
    if panel.levels:
        name_levels(ax, panel.x)
    else:
        ax.margins(x=0)
        few_ticks(ax.xaxis)
    few_ticks(ax.yaxis)
    ax.set_xlabel(shortened(panel.along, 36))
    labels = [shortened(label, 12) for label in panel.labels]
    ax.legend(
        handles,
        labels,
        title=shortened(panel.by),
        alignment="left",
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3 if max(map(len, labels)) < 8 else 2,
        borderaxespad=0,
        columnspacing=1,
        handlelength=1,
        handletextpad=0.4,
    )


def _in_words(panel: Lines) -> str:
    """The two lines that are furthest from parallel, between the two places where that shows most."""
    known = np.isfinite(panel.bands[0]).all(axis=0)
    means = panel.bands[0][:, known]
    if not panel.interaction.clear or known.sum() < 2:
        return f"Whether the effect of {panel.along} depends on {panel.by} is not clear from these data."
    first, second = max(combinations(range(len(means)), 2), key=lambda pair: np.ptp(means[pair[0]] - means[pair[1]]))
    gap = means[first] - means[second]
    start, stop = sorted([gap.argmin(), gap.argmax()])
    places = value_names(panel.x[known])
    one, other = (rounded(means[line, stop] - means[line, start], np.ptp(gap) / 10) for line in (first, second))
    return (
        f"As {panel.along} goes from {places[start]} to {places[stop]}, the"
        f" function changes by {one} where {panel.by} is {panel.labels[first]}, and by {other} where it is"
        f" {panel.labels[second]}."
    )


def interactions_figure(view: View, mapped: list[set[str]]) -> Markup:
    """`mapped` are the pairs that the page shows as maps."""
    if not (found := [each for each in view.once(interactions) if set(each.inputs) not in mapped]):
        return Markup()
    panels = lines_of(view, found[:MOST_PANELS])
    caption = f"Interactions{on_link_scale(view.fit)}"
    caption += f", with {LEVEL:.0%} bands" if view.fit.sample.draws else ""
    caption += ": without one, the colours would keep the same distance apart. "
    caption += " ".join(map(_in_words, panels))
    if len(view.inputs) > 2:
        caption += " The other inputs stay at their medians or commonest levels."
    caption += conditions(view.fit)
    caption += view.sweeper.levels_left_out({panel.along for panel in panels})
    caption += view.sweeper.levels_left_out({panel.by for panel in panels}, MOST_LINES)
    if len(found) > MOST_PANELS:
        caption += f" These are the {MOST_PANELS} largest of {len(found)} found."
    names = listed([f"{panel.along} by {panel.by}" for panel in panels], MOST_PANELS)
    return figure(_draw(view, panels), caption, f"The fitted function along {names}")
