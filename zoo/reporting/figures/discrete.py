"""Checks for whole numbers: a rootogram for counts, and reliability diagrams for yes or no and for categories."""

import warnings
from collections.abc import Mapping

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from zoo.diagnostics.diagnosis import listed
from zoo.models import Array
from zoo.reporting.html.blocks import figure
from zoo.reporting.style import BLUE, GREY, INK, SKY, Ax, few_ticks, legend, shortened, styled, subplots
from zoo.reporting.words import SEE_CHECK, rounded

from .arviz_axes import hidden, replicates_on
from .sweeps import ENDS, LEVEL

MOST_BINS = 30
MOST_CATEGORIES = 6  # that get a reliability diagram
SIMULATIONS = 500  # of a reliability diagram, whose probabilities are multiples of one over this
GROUPS = 8  # of rows with like probabilities, in which the outcomes are counted
LABELS = ("title", "xlabel", "ylabel")


@styled
def draw_shares(target: str, y: Array | None, replicates: Mapping[str, Array], ax: Ax = None) -> Figure:
    """The predictive check of a yes/no target, whose whole distribution is one number. A panel for each source."""
    import arviz_plots

    fig, axes = subplots(len(replicates), columns=2, height=2.2, ax=ax)
    for (source, simulated), panel in zip(replicates.items(), axes, strict=True):
        tree, collection = replicates_on(panel, y, simulated)
        # Shares are multiples of one over the rows, and each bin must hold equally many of those.
        yeses = simulated.sum(axis=1)
        step = np.ptp(yeses) // 15 + 1
        edges = np.arange(yeses.min() - 0.5, yeses.max() + step, step) / simulated.shape[1]
        visuals = hidden("title", "observed_tstat") | {"dist": {"color": SKY, "label": "simulated data sets"}}
        if y is not None:
            visuals["observed_tstat"] = {"color": INK, "size": 50, "zorder": 5, "label": "observed"}
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # that the data are yes and no
            options = {"t_stat": "mean", "kind": "hist", "stats": {"dist": {"bins": edges}}, "visuals": visuals}
            arviz_plots.plot_ppc_tstat(tree, plot_collection=collection, **options)
        panel.set(title=f"From the {source}", xlabel=f"share with {shortened(target, 24)} = 1")
        few_ticks(panel.xaxis)
    legend(axes[0])
    return fig


def _binned(y: Array, replicates: Array) -> tuple[Array, Array, int]:
    """Both as the least count of each one's bin, and the bins' width. The first and last take in all beyond them."""
    low, high = np.quantile(y, [0.005, 0.995], method="inverted_cdf") + np.array([-1, 1])
    low = low if low > (high - low) / 4 else min(y.min(), 0)
    width = int((high - low) // MOST_BINS + 1)
    y, replicates = (low + (x.clip(low, high) - low) // width * width for x in (y, replicates))
    return y, replicates, width


def _frequencies(ax: Axes, y: Array | None, replicates: Array) -> None:
    """How many rows have each value: the data's count, within the spread of the simulated ones."""
    import arviz_plots

    tree, collection = replicates_on(ax, (replicates[0] if y is None else y).astype(int), replicates.astype(int))
    visuals = hidden(*LABELS, "grid", "observed_markers") | {
        "predictive_markers": {"color": BLUE, "marker": "_", "size": 40, "width": 1.5},
        "credible_interval": {"color": SKY, "alpha": 0.7, "width": 6},
    }
    if y is not None:
        visuals["observed_markers"] = {"color": INK, "marker": "o", "size": 14, "zorder": 5, "label": "observed"}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that two bins look like yes and no
        options = {"ci_prob": LEVEL, "point_estimate": "mean", "visuals": visuals}
        arviz_plots.plot_ppc_rootogram(tree, plot_collection=collection, **options)
    ax.plot([], [], color=SKY, linewidth=6, label=f"{LEVEL:.0%} of simulated data sets")
    ax.set(ylabel="rows, on a square-root scale", ylim=(0, None))


def _against_band(y: Array, replicates: Array, noun: str, place: str) -> str:
    """Sentences on the values whose counts lie outside the band. `noun` is what they are, and `place` names one."""
    values = np.union1d(y, replicates)
    seen = np.array([np.count_nonzero(y == value) for value in values])
    low, high = np.quantile([np.count_nonzero(replicates == value, axis=1) for value in values], ENDS, axis=1)
    outside = (seen < low) | (seen > high)
    text = f"The data fall outside the posterior's band in {outside.sum()} of {len(values)} {noun},"
    text += " where chance allows about one in ten."
    if outside.any():
        worst = int(np.argmax(np.maximum(np.sqrt(low) - np.sqrt(seen), np.sqrt(seen) - np.sqrt(high))))
        text += f" They are furthest out {place} {values[worst]:,.0f}, with too"
        text += f" {'many' if seen[worst] > high[worst] else 'few'} rows."
    return text


@styled
def draw_rootogram(target: str, y: Array, replicates: Array, ax: Ax = None) -> Figure:
    """How many rows have each count, in the data and in data sets × rows of `replicates`."""
    fig, (panel,) = subplots(height=2.8, ax=ax)
    y, replicates, width = _binned(y, replicates)
    _frequencies(panel, y, replicates)
    panel.set_xlabel(shortened(target, 50) + (f", in bins of {width:,}" if width > 1 else ""))
    panel.locator_params(axis="x", integer=True)
    legend(panel)
    return fig


def rootogram_figure(target: str, scope: str, y: Array, replicates: Array) -> Markup:
    observed, simulated, width = _binned(y, replicates)
    caption = f"A rootogram: how many of {scope} have each value of {target}. The bins at the ends take in all beyond. "
    caption += _against_band(observed, simulated, "bins", "in the bin from" if width > 1 else "at")
    return figure(draw_rootogram(target, y, replicates), caption, f"Observed and simulated frequencies of {target}")


@styled
def draw_categories(target: str, y: Array | None, replicates: Mapping[str, Array], ax: Ax = None) -> Figure:
    """How many rows are in each category, in the data and in simulated data sets. A panel for each source."""
    fig, axes = subplots(len(replicates), columns=2, height=2.8, ax=ax)
    for (source, simulated), panel in zip(replicates.items(), axes, strict=True):
        _frequencies(panel, y, simulated)
        codes = np.unique(simulated) if y is None else np.union1d(y, simulated)
        panel.set(title=f"From the {source}", xlabel=f"category of {shortened(target, 24)}", xticks=codes)
    legend(axes[0])
    return fig


def categories_figure(target: str, scope: str, y: Array | None, replicates: Mapping[str, Array]) -> Markup:
    caption = f"How many of {scope} are in each category of {target}."
    if y is not None and "posterior" in replicates:
        caption += " " + _against_band(y, replicates["posterior"], "categories", "at category")
    return figure(draw_categories(target, y, replicates), caption, f"Frequencies of the categories of {target}")


@styled
def draw_reliability(target: str, y: Array, chances: Mapping[int, Array], ax: Ax = None) -> Figure:
    """How often the target has a value, against the probability given to it. A panel for each value in `chances`."""
    import arviz_plots

    fig, axes = subplots(len(chances), height=3.0 if len(chances) == 1 else 2.3, ax=ax)
    # ArviZ takes a row's probability to be the mean of its replicates, so each gets just that share of ones.
    evenly = np.tile((np.arange(SIMULATIONS)[:, None] + 0.5) / SIMULATIONS, len(y))
    uniforms = np.random.default_rng(0).permuted(evenly, axis=0)
    # Unshuffled, rows of equal probability in a table sorted by its target would show a pattern that is not there.
    order = np.random.default_rng(0).permutation(len(y))
    for (value, predicted), panel in zip(chances.items(), axes, strict=True):
        tree, collection = replicates_on(panel, 1 * (y[order] == value), 1 * (uniforms < predicted[order]))
        visuals = {"lines": {"color": INK}, "credible_interval": {"color": SKY}, "reference_line": {"color": GREY}}
        arviz_plots.plot_ppc_pava(tree, plot_collection=collection, ci_prob=LEVEL, visuals=hidden(*LABELS) | visuals)
        event = shortened(target, 40) if len(chances) == 1 else f"{shortened(target, 12)} = {value}"
        panel.set(xlabel=f"predicted P({event})", ylabel="share of rows with a yes" if len(chances) == 1 else "share")
        few_ticks(panel.xaxis, panel.yaxis)
    axes[0].plot([], [], color=INK, label="observed")
    axes[0].plot([], [], color=SKY, linewidth=6, alpha=0.4, label=f"{LEVEL:.0%}, if the probabilities are right")
    legend(axes[0])
    return fig


def miscalibration(y: Array, chances: Array) -> float:
    """The p-value of Hosmer and Lemeshow's test, in groups large enough to expect about five of each outcome."""
    _, tie = np.unique(chances, return_inverse=True)  # rows of equal probability stay together
    variance, excess = np.bincount(tie, chances * (1 - chances)) + 1e-12, np.bincount(tie, y - chances)
    size = int(np.clip(variance.sum() // 5, 1, GROUPS))
    group = ((np.cumsum(variance) - variance / 2) / variance.sum() * size).astype(int)
    statistic = np.sum(np.bincount(group, excess) ** 2 / np.bincount(group, variance).clip(1))
    return float(special.chdtrc(len(np.unique(group)), statistic))


def reliability_figure(target: str, y: Array, chances: Array) -> Markup:
    """For yes or no, where `chances` are those of a yes, each predicted from the other rows."""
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
    alt = f"The observed against the predicted rate of {target}"
    return figure(draw_reliability(target, y, {1: chances}), caption, alt)


def fitted_reliability_figure(target: str, y: Array, chances: Mapping[int, Array]) -> Markup:
    """For each value in `chances`, as predicted by a fit that saw the rows."""
    values = listed([*map(str, chances)], MOST_CATEGORIES)
    caption = f"A reliability diagram for {target} = {values}: how often it has that value, as a rising function of the"
    caption += " probability that the posterior gave it. The fit saw these rows, which flatters it, so no test is made."
    return figure(draw_reliability(target, y, chances), caption, f"The observed against the predicted rate of {target}")
