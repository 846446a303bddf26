"""Draws beside their reference, and an estimate of the log evidence beside its claim."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from zoo.diagnostics.outcomes import is_whole
from zoo.models import Array, Draws
from zoo.reporting.style import BLUE, GREY, INK, RED, SKY, few_ticks, legend, styled, subplots

from .marginals import plot_marginals
from .run import Run

BINS = 40
HIDDEN = 0.03  # of the reference's mass, beyond the draws' own share, that may lie off a panel


@styled
def plot_against(run: Run, names: Sequence[str], reference: Draws, curved: Sequence[str]) -> Figure:
    """Histograms of the named scalars, under the `reference` draws of each. Those that are `curved` have a density."""
    fig = plot_marginals(run, names)
    for name, ax in zip(names, fig.axes, strict=True):
        ours, theirs = run.scalars[name].ravel(), reference[name].ravel()
        left, right = ax.get_xlim()
        off_panel = [np.mean((x < left) | (x > right)) for x in (ours, theirs)]
        if is_whole(theirs):
            _probabilities(ax, theirs)
        elif off_panel[1] > off_panel[0] + HIDDEN:
            _widened(ax, ours, theirs)
        elif name in curved:  # a density that is infinite at a bound would flatten the histogram
            tallest = max(np.asarray(path.vertices)[:, 1].max() for path in ax.collections[0].get_paths())
            ax.set_ylim(0, min(ax.get_ylim()[1], 3 * tallest))
        else:
            scale = ax.xaxis.get_transform()
            left, right = scale.transform([left, right])
            _outline(ax, theirs, scale.inverted().transform(np.linspace(left, right, BINS + 1)))
    for old in list(fig.legends):
        old.remove()
    legend(fig.axes[0])
    return fig


def _probabilities(ax: Axes, x: Array) -> None:
    low, q1, q3, high = np.quantile(x, [0.005, 0.05, 0.95, 0.995], method="nearest")
    low, high = max(low, q1 - (q3 - q1) - 1), min(high, q3 + (q3 - q1) + 1)
    left, right = min(ax.get_xlim()[0], low - 0.5), max(ax.get_xlim()[1], high + 0.5)
    if right - left > 1.5 * BINS:
        _outline(ax, x, np.arange(np.floor(left) - 0.5, right + 1, np.ceil((right - left) / BINS)))
        return
    values, counts = np.unique(x, return_counts=True)
    ax.plot(values, counts / len(x), "o", color=INK, markersize=3.5, label="reference")
    ax.set(xlim=(left, right), ylim=(0, max(ax.get_ylim()[1], 1.08 * counts.max() / len(x))))
    few_ticks(ax.xaxis, integer=True)


def _widened(ax: Axes, ours: Array, theirs: Array) -> None:
    """Both again, over a range that shows the mass that the draws missed."""
    ends = np.quantile(theirs, [0.02, 0.98]), np.quantile(ours, [0.02, 0.98])
    low, high = np.min(ends), np.max(ends)
    edges = np.linspace(low - 0.08 * (high - low), high + 0.08 * (high - low), 2 * BINS + 1)
    for artist in [*ax.lines, *ax.collections]:
        artist.remove()
    density = np.histogram(ours, edges)[0] / (len(ours) * np.diff(edges))
    ax.set_xscale("linear")
    ax.fill_between(edges, np.append(density, 0), step="post", color=SKY, linewidth=0, label="draws")
    ax.set_ylim(0, 1.05 * density.max())
    _outline(ax, theirs, edges)
    few_ticks(ax.xaxis)


def _outline(ax: Axes, x: Array, edges: Array) -> None:
    widths = np.diff(np.log(edges) if ax.get_xscale() == "log" else edges)
    density = np.histogram(x, edges)[0] / (len(x) * widths)
    ax.plot(edges, np.append(density, density[-1]), drawstyle="steps-post", color=INK, lw=1, label="reference")
    ax.set(xlim=edges[[0, -1]], ylim=(0, max(ax.get_ylim()[1], 1.05 * density.max())))


@styled
def plot_evidence(test: pd.Series) -> Figure:
    """`test` is the log evidence's row of an `Agreement`."""
    fig, (ax,) = subplots(height=1.5)
    claim, factor = test.reference, np.exp(test.must_see)
    ax.axvline(claim, color=INK, label="claim")
    for side in -1, 1:
        ax.axvline(claim + side * test.must_see, color=GREY, linestyle=":", label=f"a factor of {factor:g} from it")
    reach = test.mcse * (test.limit if np.isfinite(test.limit) else 3)
    ax.errorbar(
        test.sampled, 0, xerr=reach, fmt="o", ms=4, capsize=5, color=RED if test.off else BLUE, label="estimate"
    )
    ax.set(xlabel="log evidence", yticks=[])
    ax.ticklabel_format(axis="x", useOffset=False)
    ax.spines.left.set_visible(False)
    legend(ax)
    return fig
