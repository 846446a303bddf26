"""Checks of prediction: replicated data, and what leave-one-out says of calibration and of single rows."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from zoo.diagnostics.diagnosis import listed
from zoo.models import Array, Draws, good_k, spaced
from zoo.reporting.html.blocks import Block, figure, heading, notice, table
from zoo.reporting.style import BLUE, GREY, INK, RED, SKY, Ax, few_ticks, legend, shortened, styled, subplots
from zoo.reporting.words import SEE_CHECK, rounded

from .arviz_axes import dataset, hidden, on_axes, panels, replicates_on, tree_of
from .discrete import (
    categories_figure,
    draw_categories,
    draw_shares,
    fitted_reliability_figure,
    reliability_figure,
    rootogram_figure,
)

MOST_ROWS = 2000  # of more, a random sample is checked, so that a report's time and size have a bound
REPLICATES = 200
LINES, STEPS = 20, 120  # simulated data sets that are drawn, and steps in the cumulative distribution of each
LEVELS = (0.5, 0.8, 0.9, 0.95)


@dataclass(frozen=True, eq=False)
class Checks:
    """One observed variable on some of its rows. Where a part is text, it says why that part is missing."""

    target: str
    total: int  # rows in all
    scope: str  # those checked, in words
    rows: list[str]  # the names of those checked
    y: Array | None
    prior: Array | str  # replicates × rows
    posterior: Array | str
    held_out: pd.DataFrame | str  # elpd, pit, pareto_k and refitted, for each row checked
    method: str = ""
    draws: int = 1  # that importance sampling had
    _: KW_ONLY
    discrete: bool = False
    categories: bool = False  # whether the values only name categories, so that no arithmetic on them means anything
    places: Array | None = None  # of the rows checked, in a trace's observed data
    chances: Array | None = None  # of a yes at each row, from the others
    fitted_chances: Mapping[int, Array] = field(default_factory=dict)  # of some values, from a fit that saw the row

    @property
    def replicates(self) -> Draws:
        """Those that there are, of the "prior" and the "posterior"."""
        parts = {"prior": self.prior, "posterior": self.posterior}
        return {source: part for source, part in parts.items() if not isinstance(part, str)}

    @property
    def binary(self) -> bool:
        """Whether all that was observed and simulated is 0 or 1."""
        known = [*self.replicates.values(), *([] if self.y is None else [self.y])]
        return self.discrete and all(x.min() >= 0 and x.max() <= 1 for x in known)

    @property
    def counts(self) -> bool:
        """Whether the values are whole numbers that count something."""
        return self.discrete and not (self.binary or self.categories)

    def column(self, name: str) -> Array | None:
        """A leave-one-out column, unless it is missing or empty."""
        if isinstance(self.held_out, str) or name not in self.held_out or self.held_out[name].isna().all():
            return None
        return self.held_out[name].to_numpy()


def prediction_blocks(checks: Checks) -> list[Block]:
    """Every check that suits this kind of data, or a line that says why it is missing."""
    blocks: list[Block] = [_replicates_figure(checks)] if checks.replicates else []
    blocks += [notice(part) for part in (checks.prior, checks.posterior) if isinstance(part, str)]
    if checks.y is not None and checks.counts and not isinstance(checks.posterior, str):
        blocks.append(rootogram_figure(checks.target, checks.scope, checks.y, checks.posterior))
    if checks.y is not None and checks.fitted_chances:
        blocks.append(fitted_reliability_figure(checks.target, checks.y, checks.fitted_chances))
    if isinstance(checks.held_out, str):
        return [*blocks, notice(checks.held_out)]
    elpd = checks.held_out.elpd.to_numpy()
    if not np.isfinite(elpd).all():
        return [*blocks, notice("No leave-one-out checks: without some rows, the noise is unknown or zero.")]
    error = checks.total * np.sqrt(elpd.var() / len(elpd))
    score = f"The expected log predictive density (elpd) is {rounded(elpd.mean() * checks.total, error)}"
    score += f" ± {rounded(error, error)}, from {checks.scope}. Method: {checks.method}."
    blocks += [heading("Leaving each row out"), score]
    if checks.chances is not None and checks.y is not None:
        blocks.append(reliability_figure(checks.target, checks.y, checks.chances))
    if not checks.categories:
        blocks += _calibration(checks)
    return [*blocks, _pareto_k_figure(checks), _worst_rows(checks)]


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


def _pit(checks: Checks) -> Array | None:
    pit, elpd = checks.column("pit"), checks.column("elpd")
    return None if pit is None or elpd is None or len(pit) < 5 or not np.isfinite(elpd).all() else pit.clip(0, 1)


def _widths(pit: Array) -> Array:
    """The level of the narrowest central interval that holds each row."""
    return 2 * np.abs(pit - 0.5)


@styled
def draw_calibration(checks: Checks, ax: Ax = None) -> Figure:
    """How far the leave-one-out PIT, and the coverage of central intervals, are from uniform."""
    import arviz_plots

    if checks.categories:
        raise ValueError(f"{checks.target} holds categories, which have no quantiles: use plot_reliability")
    pit = _pit(checks)
    if pit is None:
        raise ValueError("there are too few leave-one-out predictions to judge their calibration")
    fig, (left, right) = subplots(2, height=2.5, ax=ax)
    values = panels([pit, _widths(pit)], ["row"])
    crosses = {"color": RED, "marker": "x", "size": 10}
    arviz_plots.plot_ecdf_pit(
        tree_of(posterior=values),
        group="posterior",
        plot_collection=on_axes([left, right], values),
        sample_dims=["row"],
        envelope_prob=0.99,
        visuals={**hidden("title", "xlabel", "ylabel", "p_value_text"), "suspicious_points": crosses},
    )
    title = "LOO-PIT, randomised" if checks.discrete else "LOO-PIT"
    left.set(title=title, xlabel="predictive quantile of the row", ylabel="excess share of rows")
    right.set(title="Coverage", xlabel="level of the central interval", ylabel="excess share of rows")
    return fig


def _p_value(pit: Array) -> float:
    """ArviZ's test of uniformity, on both the PIT and the coverage."""
    from arviz_stats.base import array_stats

    return min(1.0, 2 * min(float(array_stats.uniformity_test(x)[0]) for x in (pit, _widths(pit))))


def _calibration(checks: Checks) -> list[Block]:
    pit = _pit(checks)
    if pit is None:
        return [notice("LOO-PIT and coverage need leave-one-out predictions of at least five observed rows.")]
    covered = [np.mean(_widths(pit) <= level) for level in LEVELS]
    p, drawn = _p_value(pit), draw_calibration(checks)
    caption = "A calibrated model's lines stay near zero. "
    if p >= 0.01:
        caption += f"These are within chance of it (p = {p:.2f})."
    else:
        crosses = any(np.ma.count(marks.get_offsets()) for ax in drawn.axes for marks in ax.collections)
        caption += f"These stray further than chance allows (p < 0.01){', most at the crosses' if crosses else ''}."
        caption += f" {SEE_CHECK}"
    if checks.discrete:
        caption += " A whole number covers a range of quantiles, so each row takes one of them at random. Intervals"
        caption += " with whole-number ends hold at least as many rows as these randomised ones."
    intervals = "randomised 90% intervals" if checks.discrete else "90% intervals"
    errors = [np.sqrt(level * (1 - level) / len(pit)) for level in LEVELS]
    frame = pd.DataFrame([covered, errors], ["covered", "standard error"], [f"{level:.0%}" for level in LEVELS])
    return [
        figure(drawn, caption, "Departure from uniformity of the leave-one-out PIT and coverage"),
        table(
            frame.rename_axis("interval"),
            f"The {intervals} hold {covered[2]:.0%} of {checks.scope}, each predicted without itself.",
            formats=dict.fromkeys(frame.columns, ".1%"),
        ),
    ]


def _influential(checks: Checks) -> list[int]:
    """The places of the rows whose k̂ is too high, the highest first. A row that is checked twice comes once."""
    k = checks.column("pareto_k")
    if k is None:
        return []
    high = pd.Series(k)[(k > good_k(checks.draws)) & ~pd.Index(checks.rows).duplicated()]
    return list(high.sort_values(ascending=False, kind="stable").index)


@styled
def draw_pareto_k(checks: Checks, ax: Ax = None) -> Figure:
    """Each row's Pareto k̂, against the limit for importance sampling."""
    import arviz_plots
    from arviz_stats.utils import ELPDData

    k = checks.column("pareto_k")
    if k is None:
        raise ValueError("there is no Pareto k̂: leave-one-out used no importance sampling")
    fig, (panel,) = subplots(height=2.4, ax=ax)
    shown = np.r_[np.nan, np.minimum(k, 2)]  # k̂ can be infinite; and ArviZ counts from 0, where we count from 1
    values, limit = dataset({"pareto_k": shown}, ["row"]), good_k(checks.draws)
    unused = dict.fromkeys(["elpd", "se", "p", "n_samples", "n_data_points", "scale", "warning"])
    arviz_plots.plot_khat(
        ELPDData(good_k=limit, pareto_k=values["pareto_k"], **unused),
        plot_collection=on_axes([panel], values),
        hline_values=[limit],
        visuals={
            **hidden("xlabel", "ylabel", "legend"),
            "khat": {"color": BLUE, "size": 6, "width": 0},
            "hlines": {"color": GREY, "linestyle": "--", "width": 1},
        },
    )
    high = np.array(_influential(checks), dtype=int) + 1
    panel.plot(high, shown[high], "x", color=RED)
    for place in high[:3]:
        panel.annotate(shortened(checks.rows[place - 1]), (place, shown[place]), (4, 2), textcoords="offset points")
    panel.set(xlabel="rows checked, in order", ylabel="Pareto k̂")
    panel.margins(x=0.08, y=0.15)
    panel.locator_params(axis="x", integer=True)
    return fig


def _pareto_k_figure(checks: Checks) -> Markup:
    k = checks.column("pareto_k")
    if k is None:
        return notice("Pareto k̂ does not apply: no importance sampling was needed to leave a row out.")
    top = np.nanargmax(k)
    caption = f"No row is too influential: the largest k̂ is {rounded(k[top], 0.1)}, at {checks.rows[top]}."
    if high := [checks.rows[place] for place in _influential(checks)]:
        caption = f"k̂ exceeds {good_k(checks.draws):.2g} for {listed(high, 5)}. The posterior leans on such a row"
        caption += " so much that its score here is too kind: check the row, and refit without it."
    if k[top] > 2:
        caption += " Values over 2 are drawn at 2."
    return figure(draw_pareto_k(checks), caption, "Pareto k̂ of each row, against the limit for importance sampling")


def _worst_rows(checks: Checks) -> Markup:
    frame = pd.DataFrame({"observed": checks.y}, index=checks.rows).rename_axis("row")
    for column, title in {"mean": "predicted", "sd": "sd", "elpd": "log density", "pareto_k": "Pareto k̂"}.items():
        frame[title] = checks.column(column)
    frame, high = frame.dropna(axis=1, how="all"), _influential(checks)[:5]
    worst = pd.concat([frame.iloc[high], frame[~frame.index.duplicated()].nsmallest(5, "log density")])
    caption = f"The {'most influential rows, and then those' if high else 'rows'} that the others predict worst."
    spread = float(np.std(checks.y)) / 10 if checks.y is not None else None
    formats = dict.fromkeys(["observed", "predicted"], lambda value: rounded(value, spread))
    formats |= {"observed": "{:,.0f}".format} if checks.discrete else {}
    formats |= {"sd": rounded, "log density": lambda value: rounded(value, 0.1), "Pareto k̂": lambda k: rounded(k, 0.1)}
    return table(worst[~worst.index.duplicated()], caption, formats=formats)
