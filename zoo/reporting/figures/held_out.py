"""What leave-one-out says of calibration and of single rows."""

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from zoo.diagnostics.diagnosis import listed
from zoo.models import Array, good_k
from zoo.reporting.html.blocks import Block, figure, heading, notice, table
from zoo.reporting.style import BLUE, GREY, RED, Ax, shortened, styled, subplots
from zoo.reporting.words import SEE_CHECK, rounded

from .arviz_axes import dataset, hidden, on_axes, panels, tree_of
from .checks import Checks
from .discrete import (
    reliability_figure,
)

LEVELS = (0.5, 0.8, 0.9, 0.95)


def held_out_blocks(checks: Checks) -> list[Block]:
    """The score, then calibration and single rows; or a line that says why they are missing."""
    if isinstance(checks.held_out, str):
        return [notice(checks.held_out)]
    elpd = checks.held_out.elpd.to_numpy()
    if not np.isfinite(elpd).all():
        return [notice("No leave-one-out checks: without some rows, the noise is unknown or zero.")]
    error = checks.total * np.sqrt(elpd.var() / len(elpd))
    score = f"The expected log predictive density (elpd) is {rounded(elpd.mean() * checks.total, error)}"
    score += f" ± {rounded(error, error)}, from {checks.scope}. Method: {checks.method}."
    blocks: list[Block] = [heading("Leaving each row out"), score]
    if checks.chances is not None and checks.y is not None:
        blocks.append(reliability_figure(checks.target, checks.y, checks.chances))
    if not checks.categories:
        blocks += _calibration(checks)
    return [*blocks, _pareto_k_figure(checks), _worst_rows(checks)]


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
