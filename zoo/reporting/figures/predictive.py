"""Checks of prediction: replicated data, and what leave-one-out says of calibration and of single rows."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from zoo.diagnostics.diagnosis import listed
from zoo.models import Array, good_k
from zoo.reporting.html.blocks import Block, figure, heading, notice, table
from zoo.reporting.style import BLUE, GREY, INK, RED, SKY, legend, shortened, styled, subplots
from zoo.reporting.words import SEE_CHECK, rounded

from .arviz_axes import on_axes
from .discrete import draw_shares, reliability_figure, rootogram_figure

MOST_ROWS = 2000  # of more, a random sample is checked, so that a report's time and size have a bound
REPLICATES = 200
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
    discrete: bool = field(default=False, kw_only=True)
    places: Array | None = field(default=None, kw_only=True)  # of the rows checked, in a trace's observed data
    chances: Array | None = field(default=None, kw_only=True)  # of a yes at each row, from the others

    @property
    def binary(self) -> bool:
        """Whether all that was observed and simulated is 0 or 1."""
        known = [x for x in (self.y, self.posterior) if isinstance(x, np.ndarray)]
        return self.discrete and all(x.min() >= 0 and x.max() <= 1 for x in known)

    def column(self, name: str) -> Array | None:
        """A leave-one-out column, unless it is missing or empty."""
        if isinstance(self.held_out, str) or name not in self.held_out or self.held_out[name].isna().all():
            return None
        return self.held_out[name].to_numpy()


def prediction_blocks(checks: Checks) -> list[Block]:
    blocks: list[Block] = [notice(part) for part in (checks.prior, checks.posterior) if isinstance(part, str)]
    if _replicated(checks):
        blocks.insert(0, _replicates_figure(checks))
    if checks.discrete and not checks.binary and checks.y is not None and not isinstance(checks.posterior, str):
        blocks.append(rootogram_figure(checks.target, checks.scope, checks.y, checks.posterior))
    if isinstance(checks.held_out, str):
        return [*blocks, notice(checks.held_out)]
    elpd = checks.held_out.elpd.to_numpy()
    if not np.isfinite(elpd).all():
        return [*blocks, notice("No leave-one-out checks: without some rows, the noise is unknown or zero.")]
    with np.errstate(invalid="ignore"):
        error = np.sqrt(checks.total**2 / len(elpd) * elpd.var())
    score = f"The expected log predictive density (elpd) is {rounded(elpd.mean() * checks.total, error)}"
    score += f" ± {rounded(error, error)}, from {checks.scope}. Method: {checks.method}."
    blocks += [heading("Leaving each row out"), score]
    if checks.chances is not None and checks.y is not None:
        blocks.append(reliability_figure(checks.target, checks.y, checks.chances))
    return [*blocks, *_calibration(checks), *_influence(checks)]


def _replicated(checks: Checks) -> dict[str, Array]:
    parts = {"prior": checks.prior, "posterior": checks.posterior}
    return {name: part for name, part in parts.items() if not isinstance(part, str)}


@styled
def draw_replicates(checks: Checks) -> Figure:
    if not (parts := _replicated(checks)):
        raise ValueError(f"{checks.prior} {checks.posterior}")
    if checks.binary:
        return draw_shares(checks.target, checks.y, parts)
    fig, axes = subplots(len(parts), columns=2, height=2.7, sharey=True)
    shares = np.linspace(0, 1, min(len(checks.rows), 100) + 2)[1:-1]

    def staircase(values: Array) -> Array:
        steps = np.quantile(values.astype(float), shares, method="inverted_cdf")
        return np.column_stack([steps.repeat(2), np.linspace(0, 1, len(steps) + 1).repeat(2)[1:-1]])

    for (name, replicates), ax in zip(parts.items(), axes, strict=True):
        lines = [staircase(values) for values in replicates[:: -(-len(replicates) // 25)]]
        ax.add_collection(LineCollection(lines, color=SKY, alpha=0.6, linewidth=0.8, label="simulated data sets"))
        # Most of the simulations, since a heavy-tailed prior's wildest would flatten the rest.
        ends = [np.quantile([line[0, 0] for line in lines], 0.2), np.quantile([line[-1, 0] for line in lines], 0.8)]
        if checks.y is not None:
            observed = staircase(checks.y)
            ax.plot(*observed.T, color=INK, label="observed")
            ends += [observed[0, 0], observed[-1, 0]]
        margin = 0.05 * (np.ptp(ends) or max(abs(ends[0]), 1))
        ax.set(title=f"From the {name}", xlabel=shortened(checks.target, 36), ylim=(0, 1))
        if checks.y is not None and min(ends) >= 0 and max(ends) > 30 * checks.y.max() > 0:  # as under a log link
            ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(np.median(checks.y[checks.y > 0]))))
            ax.set_xlim(0, max(ends))
            ax.xaxis.get_major_locator().set_params(numticks=5)  # type: ignore[call-arg]
        else:
            ax.set_xlim(min(ends) - margin, max(ends) + margin)
            ax.locator_params(axis="x", nbins=4)
    axes[0].set_ylabel("share of rows below")
    legend(axes[0])
    return fig


def _replicates_figure(checks: Checks) -> Markup:
    caption = f"The distribution of {checks.target} over {checks.scope}, in data sets simulated from the model."
    if checks.binary:
        caption = f"The share of {checks.scope} at which {checks.target} is 1, in data sets simulated from the model."
    elif checks.y is not None and not isinstance(checks.prior, str):
        low, high = np.quantile(checks.prior.astype(float), [0.05, 0.95])
        inside = np.mean((low <= checks.y) & (checks.y <= high))
        caption += f" The prior puts 90% of values between {rounded(low, high - low)} and {rounded(high, high - low)},"
        caption += f" which takes in {inside:.0%} of those observed."
    if checks.y is not None and not isinstance(checks.posterior, str):
        statistics: dict[str, Callable[..., Array]] = {"share": np.mean}
        if not checks.binary:
            statistics = {"mean": np.mean, "sd": np.std, "least value": np.min, "greatest value": np.max}
            statistics |= {"share of zeros": lambda y, axis=None: np.mean(y == 0, axis)} if checks.discrete else {}
        odd = []
        for name, statistic in statistics.items():
            simulated, observed = statistic(checks.posterior.astype(float), axis=1), statistic(checks.y.astype(float))
            if min(np.mean(simulated <= observed), np.mean(simulated >= observed)) < 0.01:
                odd.append(name)
        missed = (
            f" The posterior misses the observed {listed(odd, 5)}: under 1% of its data sets go as far. {SEE_CHECK}"
        )
        caption += missed if odd else f" The posterior's data sets match the observed {listed([*statistics], 5)}."
    what = "Shares" if checks.binary else "Cumulative distributions"
    alt = f"{what} of {checks.target}, simulated from the {listed([*_replicated(checks)])}"
    return figure(draw_replicates(checks), caption, alt)


def _pit(checks: Checks) -> Array | None:
    pit, elpd = checks.column("pit"), checks.column("elpd")
    return None if pit is None or elpd is None or len(pit) < 5 or not np.isfinite(elpd).all() else pit.clip(0, 1)


@styled
def draw_calibration(checks: Checks) -> Figure:
    import arviz_plots

    pit = _pit(checks)
    if pit is None:
        raise ValueError("there are too few leave-one-out predictions to judge their calibration")
    fig, axes = subplots(2, height=2.5)
    tree, collection = on_axes(axes, [pit, 2 * np.abs(pit - 0.5)], ("row",))
    hidden = dict.fromkeys(["title", "xlabel", "ylabel", "p_value_text"], False)
    visuals = {**hidden, "suspicious_points": {"color": RED, "marker": "x", "size": 10}}
    arviz_plots.plot_ecdf_pit(
        tree, group="posterior", plot_collection=collection, sample_dims=["row"], envelope_prob=0.99, visuals=visuals
    )
    axes[0].set(
        title="LOO-PIT, randomised" if checks.discrete else "LOO-PIT",
        xlabel="predictive quantile of the row",
        ylabel="excess share of rows",
    )
    axes[1].set(title="Coverage", xlabel="level of the central interval")
    return fig


def _p_value(pit: Array) -> float:
    """ArviZ's test of uniformity, on both the PIT and the coverage."""
    from arviz_stats.base import array_stats

    return min(1.0, 2 * min(float(array_stats.uniformity_test(x)[0]) for x in (pit, 2 * np.abs(pit - 0.5))))


def _intervals(checks: Checks) -> str:
    return "randomised 90% intervals" if checks.discrete else "90% intervals"


def _calibration(checks: Checks) -> list[Block]:
    pit = _pit(checks)
    if pit is None:
        return [notice("LOO-PIT and coverage need leave-one-out predictions of at least five observed rows.")]
    width = 2 * np.abs(pit - 0.5)
    covered = [np.mean(width <= level) for level in LEVELS]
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
    errors = [np.sqrt(level * (1 - level) / len(pit)) for level in LEVELS]
    frame = pd.DataFrame([covered, errors], ["covered", "standard error"], [f"{level:.0%}" for level in LEVELS])
    return [
        figure(drawn, caption, "Departure from uniformity of the leave-one-out PIT and coverage"),
        table(
            frame.rename_axis("interval"),
            f"The {_intervals(checks)} hold {covered[2]:.0%} of {checks.scope}, each predicted without itself.",
            formats=dict.fromkeys(frame.columns, ".1%"),
        ),
    ]


@styled
def draw_pareto_k(checks: Checks) -> Figure:
    k = checks.column("pareto_k")
    if k is None:
        raise ValueError("there is no Pareto k̂: leave-one-out used no importance sampling")
    fig, (ax,) = subplots(height=2.4)
    shown, position = np.minimum(k, 2), np.arange(1, len(k) + 1)  # k̂ can be infinite
    high = shown > good_k(checks.draws)
    ax.plot(position[~high], shown[~high], ".", color=BLUE)
    ax.plot(position[high], shown[high], "x", color=RED)
    ax.axhline(good_k(checks.draws), color=GREY, linestyle="--", linewidth=1)
    for row in np.argsort(-np.nan_to_num(shown))[: min(high.sum(), 3)]:
        ax.annotate(shortened(checks.rows[row]), (position[row], shown[row]), (4, 2), textcoords="offset points")
    ax.set(xlabel="rows checked, in order", ylabel="Pareto k̂")
    ax.margins(x=0.08, y=0.15)
    ax.locator_params(axis="x", integer=True)
    return fig


def _influence(checks: Checks) -> list[Block]:
    assert not isinstance(checks.held_out, str)
    k, blocks = checks.column("pareto_k"), list[Block]()
    frame = pd.DataFrame({"observed": checks.y}, index=checks.rows).rename_axis("row")
    for column, title in {"mean": "predicted", "sd": "sd", "elpd": "log density", "pareto_k": "Pareto k̂"}.items():
        frame[title] = checks.column(column)
    frame = frame.dropna(axis=1, how="all")[~frame.index.duplicated()]
    high = (
        frame[:0]
        if k is None
        else frame[frame["Pareto k̂"] > good_k(checks.draws)].sort_values("Pareto k̂", ascending=False)
    )
    if k is None:
        blocks.append(notice("Pareto k̂ does not apply: no importance sampling was needed to leave a row out."))
    else:
        caption = f"No row is too influential: the largest k̂ is {np.nanmax(k):.2f}, at {checks.rows[np.nanargmax(k)]}."
        if len(high):
            caption = f"k̂ exceeds {good_k(checks.draws):.2g} for {listed(list(high.index), 5)}. The posterior leans"
            caption += " on such a row so much that its score here is too kind: check the row, and refit without it."
        blocks.append(
            figure(draw_pareto_k(checks), caption, "Pareto k̂ of each row, against the limit for importance sampling")
        )
    worst = pd.concat([high[:5], frame.sort_values("log density")[:5]])
    caption = f"The rows that the others predict worst{', after the most influential' if len(high) else ''}."
    spread = float(np.std(checks.y)) / 10 if checks.y is not None else None
    formats = dict.fromkeys(["observed", "predicted"], lambda value: rounded(value, spread))
    formats |= {"observed": "{:,.0f}".format} if checks.discrete else {}
    formats |= {"sd": rounded, "log density": lambda value: rounded(value, 0.1), "Pareto k̂": lambda k: rounded(k, 0.1)}
    return [*blocks, table(worst[~worst.index.duplicated()], caption, formats=formats)]
