"""The data among data sets that were simulated from the model."""

import warnings
from collections.abc import Callable, Mapping

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from zoo.diagnostics.diagnosis import listed
from zoo.models import Array, spaced
from zoo.reporting.html.blocks import Block, figure, notice
from zoo.reporting.style import INK, SKY, Ax, few_ticks, legend, shortened, styled, subplots
from zoo.reporting.words import SEE_CHECK, rounded

from .arviz_axes import hidden, on_axes, replicates_on
from .checks import Checks
from .discrete import (
    categories_figure,
    draw_categories,
    draw_shares,
    fitted_reliability_figure,
    rootogram_figure,
)

LINES, STEPS = 20, 120  # simulated data sets that are drawn, and steps in the cumulative distribution of each


def replicate_blocks(checks: Checks) -> list[Block]:
    """The figures that suit this kind of data, or a line that says why there are none."""
    blocks: list[Block] = [_replicates_figure(checks)] if checks.replicates else []
    blocks += [notice(part) for part in (checks.prior, checks.posterior) if isinstance(part, str)]
    if checks.y is not None and checks.counts and not isinstance(checks.posterior, str):
        blocks.append(rootogram_figure(checks.target, checks.scope, checks.y, checks.posterior))
    if checks.y is not None and checks.fitted_chances:
        blocks.append(fitted_reliability_figure(checks.target, checks.y, checks.fitted_chances))
    return blocks


@styled
def draw_replicates(checks: Checks, ax: Ax = None) -> Figure:
    """The data among simulated data sets, with a panel for the prior's and one for the posterior's."""
    if not checks.replicates:
        raise ValueError(f"{checks.prior} {checks.posterior}")
    if checks.binary:
        return draw_shares(checks.target, checks.y, checks.replicates, ax)
    if checks.categories:
        return draw_categories(checks.target, checks.y, checks.replicates, ax)
    fig, axes = subplots(len(checks.replicates), columns=2, height=2.7, ax=ax)
    for (source, replicates), panel in zip(checks.replicates.items(), axes, strict=True):
        _distributions(panel, checks.y, replicates[spaced(len(replicates), LINES)].astype(float))
        panel.set(title=f"From the {source}", xlabel=shortened(checks.target, 36), ylabel="cumulative share")
    axes[0].plot([], [], color=SKY, label="simulated data sets")
    legend(axes[0])
    return fig


def _set_range(ax: Axes, y: Array | None, replicates: Array) -> None:
    """To the data and most of the simulations, since a heavy-tailed prior's wildest would flatten the rest."""
    lows, highs = np.quantile(replicates, [0.01, 0.99], axis=1)
    ends = [np.quantile(lows, 0.2), np.quantile(highs, 0.8), *([] if y is None else np.quantile(y, [0.01, 0.99]))]
    if y is not None and min(ends) >= 0 and max(ends) > 30 * y.max() > 0:  # as under a log link
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(np.median(y[y > 0]))))
        ax.set_xlim(0, max(ends))
        ax.xaxis.get_major_locator().set_params(numticks=5)  # type: ignore[call-arg]
    else:
        margin = 0.05 * (np.ptp(ends) or max(abs(ends[0]), 1))
        ax.set_xlim(min(ends) - margin, max(ends) + margin)
        few_ticks(ax.xaxis)
    ax.set_ylim(0, 1.01)


def _distributions(ax: Axes, y: Array | None, replicates: Array) -> None:
    """The cumulative distribution of the data, over that of each simulated data set."""
    import arviz_plots

    _set_range(ax, y, replicates)
    # ArviZ spaces its steps evenly from the least value to the greatest, so it is given places along the axis,
    # cut off just beyond its ends. Otherwise one wild value would leave all that is in view within a single step.
    scale = ax.xaxis.get_transform()
    left, right = scale.transform(ax.get_xlim())
    margin = (right - left) / STEPS

    def placed(x: Array) -> Array:
        return scale.transform(x.ravel()).reshape(x.shape).clip(left - margin, right + margin)

    tree, _ = replicates_on(ax, None if y is None else placed(y), placed(replicates))
    lines = tree["posterior_predictive"].to_dataset().stack(sample=("chain", "draw"))
    visuals = hidden("title", "remove_axis", "observed_dist")
    visuals["predictive_dist"] = {"color": SKY, "alpha": 0.6, "width": 0.8, "rasterized": True}  # for its size
    if y is not None:
        visuals["observed_dist"] = {"color": INK, "label": "observed"}
    earlier = len(ax.lines)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # where few values look like yes and no
        arviz_plots.plot_ppc_dist(
            tree,
            plot_collection=on_axes([ax], lines, aes={"overlay_ppc": ["sample"]}),
            kind="ecdf",
            num_samples=len(replicates),
            stats={"predictive_dist": {"npoints": STEPS}, "observed_dist": {"npoints": STEPS}},
            visuals=visuals,
        )
    for line in ax.lines[earlier:]:
        line.set_xdata(scale.inverted().transform(np.asarray(line.get_xdata())))


def _replicates_figure(checks: Checks) -> Markup:
    if checks.categories:
        return categories_figure(checks.target, checks.scope, checks.y, checks.replicates)
    caption = f"The distribution of {checks.target} over {checks.scope}, in data sets simulated from the model."
    if checks.binary:
        caption = f"The share of {checks.scope} at which {checks.target} is 1, in data sets simulated from the model."
    if not isinstance(checks.prior, str) and checks.prior.shape[1] < len(checks.rows):
        caption += f" The prior's have {checks.prior.shape[1]:,} of those rows."
    if not checks.binary and checks.y is not None and not isinstance(checks.prior, str):
        low, high = np.quantile(checks.prior.astype(float), [0.05, 0.95])
        inside = np.mean((low <= checks.y) & (checks.y <= high))
        caption += f" The prior puts 90% of values between {rounded(low, high - low)} and {rounded(high, high - low)},"
        caption += f" which takes in {inside:.0%} of those observed."
    if checks.y is not None and not isinstance(checks.posterior, str):
        caption += f" {_compared(_statistics(checks), checks.y.astype(float), checks.posterior.astype(float))}"
    what = "Shares" if checks.binary else "Cumulative distributions"
    alt = f"{what} of {checks.target}, simulated from the {listed([*checks.replicates])}"
    return figure(draw_replicates(checks), caption, alt)


def _statistics(checks: Checks) -> dict[str, Callable[..., Array]]:
    """What the simulated data sets should have in common with the data, each as a function of (values, axis)."""
    if checks.binary:
        return {"share": np.mean}
    zeros = {"share of zeros": lambda y, axis: np.mean(y == 0, axis)} if checks.counts else {}
    return {"mean": np.mean, "sd": np.std, "least value": np.min, "greatest value": np.max, **zeros}


def _compared(statistics: Mapping[str, Callable[..., Array]], y: Array, replicates: Array) -> str:
    """A sentence on the statistics that nearly all simulated data sets miss, and on which side."""
    misses = []
    for name, statistic in statistics.items():
        simulated, observed = statistic(replicates, axis=1), statistic(y, axis=0)
        if np.mean(simulated < observed) > 0.99:
            misses.append(f"a lower {name}")
        elif np.mean(simulated > observed) > 0.99:
            misses.append(f"a higher {name}")
    if not misses:
        return f"The posterior's data sets match the observed {listed([*statistics], 5)}."
    return f"Over 99% of the posterior's data sets have {listed(misses, 5)} than the data. {SEE_CHECK}"
