"""The effects of a grouping's levels, as sorted intervals."""

from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from zoo.diagnostics.diagnosis import listed
from zoo.inference.fitting import Fit
from zoo.models import Array, Group, spaced
from zoo.reporting.html.blocks import Block, figure, notice
from zoo.reporting.style import BLUE, GREY, SKY, Ax, few_ticks, shared_labels, shortened, styled, subplots
from zoo.reporting.words import rounded

from .sweeps import ENDS, LEVEL
from .target import on_link_scale
from .view import View, as_view

MOST_GROUPINGS, MOST_TERMS = 4, 3
MOST_NAMED, MOST_SHOWN = 30, 150  # levels


@dataclass(frozen=True, eq=False)
class Effects:
    """One term's effect at some levels, from the least to the greatest."""

    term: str
    labels: list[str]
    ranks: Array  # from 1, among all the levels
    bands: Array  # rows: the mean, and the ends of its interval


def group_effects(view: View, group: Group) -> list[Effects]:
    """Of many levels, some that are evenly spaced in rank, the two extremes among them."""
    u, labels, found = view.fit.sample.flat[group.variable("u")], view.fit.data.levels[group.grouping.name], []
    u = u.reshape(*u.shape[:2], -1)
    for k, term in enumerate(group.terms(view.fit.data.features)[:MOST_TERMS]):
        means = u[:, : len(labels), k].mean(axis=0)
        ranks = spaced(len(means), MOST_SHOWN)
        shown = np.argsort(means)[ranks]
        bands = np.array([means[shown], *np.quantile(u[:, shown, k], ENDS, axis=0)])
        found.append(Effects(term, [labels[level] for level in shown], ranks + 1, bands))
    return found


def plot_groups(fit: Fit | View, name: str | None = None, *, ax: Ax = None) -> Figure:
    """Each level's effects, sorted, with their 90% intervals. `name` picks the grouping; by default, the first.

    `ax` takes an Axes for each term that varies by level, up to three.
    """
    view = as_view(fit)
    groups = {group.grouping.name: group for group in view.groups}
    if not groups or (name is not None and name not in groups):
        raise ValueError(f"this fit has no grouping{f' {name}; it has {listed([*groups])}' if groups else ''}")
    name = name or next(iter(groups))
    return _draw(name, group_effects(view, groups[name]), ax)


@styled
def _draw(name: str, panels: list[Effects], ax: Ax = None) -> Figure:
    named = len(panels[0].labels) <= MOST_NAMED
    fig, axes = subplots(len(panels), columns=2, height=0.9 + 0.15 * len(panels[0].labels) if named else 2.8, ax=ax)
    for panel, each in zip(panels, axes, strict=True):
        each.hlines(panel.ranks, *panel.bands[1:], color=SKY, linewidth=3 if named else 0.9)
        each.plot(panel.bands[0], panel.ranks, "o", color=BLUE, markersize=4 if named else 1.5)
        each.axvline(0, color=GREY, linewidth=1, zorder=0)
        each.set_title(shortened(panel.term if panel.term == "intercept" else f"slope of {panel.term}"))
        few_ticks(each.xaxis)
        if named:
            each.set_yticks(panel.ranks, [shortened(label, 36 if len(panels) == 1 else 18) for label in panel.labels])
    shared_labels(axes, y=shortened(name, 20) + ("" if named else ", by rank"))
    return fig


def _figure(view: View, group: Group) -> Markup:
    name, size, panels = group.grouping.name, group.grouping.size, group_effects(view, group)
    caption = f"How each level of {name} differs from their population's mean{on_link_scale(view.fit)},"
    caption += f" with {LEVEL:.0%} intervals."
    for panel in panels:
        (low, high), (first, *_, last) = panel.bands[0, [0, -1]], panel.labels
        caption += f" For {'the intercept' if panel.term == 'intercept' else f'the slope of {panel.term}'}, the effects"
        caption += f" run from {rounded(low)} at {first} to {rounded(high)} at {last}."
    if (shown := len(panels[0].ranks)) < (total := panels[0].ranks[-1]):
        caption += f" These are {shown} of the {total:,} levels, evenly spaced in rank."
    if size > len(panels):
        caption += f" These are the first {len(panels)} of {size} terms."
    return figure(_draw(name, panels), caption, f"The sorted effects of the levels of {name}, with intervals")


def group_blocks(view: View) -> list[Block]:
    blocks: list[Block] = [_figure(view, group) for group in view.groups[:MOST_GROUPINGS]]
    if rest := [group.grouping.name for group in view.groups[MOST_GROUPINGS:]]:
        blocks.append(notice(f"Not drawn, for want of room: the effects of {listed(rest)}."))
    return blocks
