"""Checks for whole numbers: a rootogram for counts, and a reliability diagram for yes or no."""

import warnings
from collections.abc import Mapping

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure
from scipy import special

from zoo.models import Array
from zoo.reporting.html.blocks import figure
from zoo.reporting.style import BLUE, GREY, INK, SKY, few_ticks, legend, shortened, styled, subplots
from zoo.reporting.words import SEE_CHECK, rounded

from .arviz_axes import replicates_on
from .sweeps import ENDS, LEVEL

MOST_BINS = 30
SIMULATIONS = 500  # of a reliability diagram, whose probabilities are multiples of one over this
GROUPS = 8  # of rows with like probabilities, in which the outcomes are counted
HIDDEN = dict.fromkeys(["title", "xlabel", "ylabel"], False)


@styled
def draw_shares(target: str, y: Array | None, replicates: Mapping[str, Array]) -> Figure:
    """The predictive check of a yes/no target, whose whole distribution is one number."""
    fig, axes = subplots(len(replicates), columns=2, height=2.2)
    for (name, simulated), ax in zip(replicates.items(), axes, strict=True):
        ax.hist(simulated.mean(axis=1), 15, color=SKY, histtype="stepfilled", label="simulated data sets")
        if y is not None:
            ax.axvline(y.mean(), color=INK, label="observed")
        ax.set(title=f"From the {name}", xlabel=f"share with {shortened(target, 24)} = 1", yticks=[])
        few_ticks(ax.xaxis)
    legend(axes[0])
    return fig


def _binned(y: Array, replicates: Array) -> tuple[Array, Array, int]:
    """Both as the least count of each one's bin, and the bins' width. The first and last take in all beyond them."""
    low, high = np.quantile(y, [0.005, 0.995], method="inverted_cdf") + np.array([-1, 1])
    low = low if low > (high - low) / 4 else min(y.min(), 0)
    width = int((high - low) // MOST_BINS + 1)
    y, replicates = (low + (x.clip(low, high) - low) // width * width for x in (y, replicates))
    return y, replicates, width


@styled
def draw_rootogram(target: str, y: Array, replicates: Array) -> Figure:
    import arviz_plots

    fig, (ax,) = subplots(height=2.8)
    y, replicates, width = _binned(y, replicates)
    tree, collection = replicates_on(ax, y, replicates)
    visuals = {
        "predictive_markers": {"color": BLUE, "marker": "_", "size": 40, "width": 1.5},
        "credible_interval": {"color": SKY, "alpha": 0.7, "width": 6},
        "observed_markers": {"color": INK, "marker": "o", "size": 14, "zorder": 5},
        "grid": False,
    }
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that two bins look like yes and no
        options = {"ci_prob": LEVEL, "point_estimate": "mean", "visuals": HIDDEN | visuals}
        arviz_plots.plot_ppc_rootogram(tree, plot_collection=collection, **options)
    ax.plot([], [], "o", color=INK, label="observed")
    ax.plot([], [], color=SKY, linewidth=6, label=f"{LEVEL:.0%} of simulated data sets")
    ax.set(xlabel=shortened(target, 50) + (f", in bins of {width:,}" if width > 1 else ""), ylim=(0, None))
    ax.set_ylabel("rows, on a square-root scale")
    ax.locator_params(axis="x", integer=True)
    legend(ax)
    return fig


def rootogram_figure(target: str, scope: str, y: Array, replicates: Array) -> Markup:
    observed, simulated, width = _binned(y, replicates)
    bins = np.union1d(observed, simulated)
    seen = np.array([np.count_nonzero(observed == first) for first in bins])
    low, high = np.quantile([np.count_nonzero(simulated == first, axis=1) for first in bins], ENDS, axis=1)
    caption = f"A rootogram: how many of {scope} have each value of {target}. The bins at the ends take in all beyond."
    outside = (seen < low) | (seen > high)
    caption += (
        f" The data fall outside the band in {outside.sum()} of {len(bins)} bins, where chance allows about one in ten."
    )
    if outside.any():
        worst = int(np.argmax(np.maximum(np.sqrt(low) - np.sqrt(seen), np.sqrt(seen) - np.sqrt(high))))
        caption += f" They are furthest out {'in the bin from' if width > 1 else 'at'} {bins[worst]:,.0f}, with too"
        caption += f" {'many' if seen[worst] > high[worst] else 'few'} rows."
    return figure(draw_rootogram(target, y, replicates), caption, f"Observed and simulated frequencies of {target}")


def _shuffled(y: Array, chances: Array) -> tuple[Array, Array]:
    """Or rows of equal probability, in a table sorted by its target, would show a pattern that is not there."""
    order = np.random.default_rng(0).permutation(len(y))
    return y[order], chances[order]


@styled
def draw_reliability(target: str, y: Array, chances: Array) -> Figure:
    import arviz_plots

    (y, chances), (fig, (ax,)) = _shuffled(y, chances), subplots(height=3.0)
    # ArviZ takes a row's probability to be the mean of its replicates, so each gets just that share of ones.
    evenly = np.tile((np.arange(SIMULATIONS)[:, None] + 0.5) / SIMULATIONS, len(y))
    tree, collection = replicates_on(ax, y, np.random.default_rng(0).permuted(evenly, axis=0) < chances)
    visuals = {"lines": {"color": INK}, "credible_interval": {"color": SKY}, "reference_line": {"color": GREY}}
    arviz_plots.plot_ppc_pava(tree, plot_collection=collection, ci_prob=LEVEL, visuals=HIDDEN | visuals)
    ax.plot([], [], color=INK, label="observed")
    ax.plot([], [], color=SKY, linewidth=6, alpha=0.4, label=f"{LEVEL:.0%}, if the probabilities are right")
    ax.set(xlabel=f"predicted P({shortened(target, 40)})", ylabel="share of rows with a yes")
    legend(ax)
    return fig


def miscalibration(y: Array, chances: Array) -> float:
    """The p-value of Hosmer and Lemeshow's test, in groups large enough to expect about five of each outcome."""
    y, chances = _shuffled(y, chances)
    variance = (chances * (1 - chances))[order := np.argsort(chances, kind="stable")] + 1e-12
    size = int(np.clip(variance.sum() // 5, 1, GROUPS))
    group = ((np.cumsum(variance) - variance / 2) / variance.sum() * size).astype(int)
    excess = np.bincount(group, (y - chances)[order])
    return float(special.chdtrc(size, np.sum(excess**2 / np.bincount(group, variance).clip(1))))


def reliability_figure(target: str, y: Array, chances: Array) -> Markup:
    p = miscalibration(y, chances)
    caption = "A reliability diagram: how often the outcome is yes, as a rising function of the probability that the"
    caption += " other rows gave it. "
    caption += (
        f"It is within chance of the diagonal (p = {p:.2f})."
        if p >= 0.01
        else f"It strays from the diagonal further than chance allows (p < 0.01). {SEE_CHECK}"
    )
    caption += f" The Brier score is {rounded(np.mean(np.square(y - chances)))}, against {rounded(y.var())} for the"
    caption += " overall share alone."
    return figure(draw_reliability(target, y, chances), caption, f"The observed against the predicted rate of {target}")
