"""The page of a comparison between models."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from zoo.models import Spec
from zoo.reporting.html.blocks import Block, badge, bullets, figure
from zoo.reporting.html.page import Page, Section
from zoo.reporting.style import BLUE, GREY, PALETTE, Ax, legend, shortened, styled, subplots
from zoo.studies.compare.result import LEAST_GAP, Comparison
from zoo.studies.lineup import by_reason

from .calls import Call
from .provenance import repeat_section
from .rankings import headed

SHOWN = 4  # the best models, in figures that have a line for each
MOST_RANKED = 40  # in the figure of the ranking
HEADINGS = {
    "elpd": ("elpd", "z,.1f"),
    "elpd_diff": ("Diff.", "z,.1f"),
    "dse": ("SE", "z,.1f"),
    "weight": ("Weight", ".2f"),
    "rmse": ("RMSE", None),
    "crps": ("CRPS", None),
    "coverage": ("Cover", ".0%"),
}
EVIDENCE = {"log_evidence": ("Log evidence", "z,.1f"), "evidence_kind": ("Found as", None)}
METHODS = {
    "family": ("Family", None),
    "scoring": ("Scored by", None),
    "diagnosis": ("Fit", badge),
    "model_check": ("Model check", badge),
    "seconds": ("CPU s", ".2f"),
}


@styled
def plot_ranking(result: Comparison, ax: Ax = None) -> Figure:
    """Each model's elpd less the best one's, with the 95% interval of that difference."""
    rows = result.table.dropna(subset="elpd").head(MOST_RANKED)
    fig, (ax,) = subplots(height=1.1 + 0.23 * len(rows), ax=ax)
    place, close = np.arange(len(rows)), rows.index.isin(result.contenders)
    for chosen, colour, label in ((close, BLUE, "the best, or not told from it"), (~close, GREY, "clearly worse")):
        if chosen.any():
            part = rows[chosen]
            ax.errorbar(
                part.elpd_diff, place[chosen], xerr=result.margins[part.index], fmt="o", color=colour, label=label
            )
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    if (rows.elpd_diff - 2 * rows.dse).min() < -100:
        ax.set_xscale("symlog", linthresh=10)
    ax.set_yticks(place, [shortened(name, 44) for name in rows.index])
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel="elpd less the best model's (nats)")
    legend(ax)
    return fig


def sweeps(result: Comparison) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each set of four or more models that differ in one number: its name, and their rows of the table by value."""
    families: dict[tuple[Any, ...], dict[float, str]] = defaultdict(dict)
    for name in result.pointwise:
        leaves = dict(_leaves(result.models[name], ()))
        for path, value in leaves.items():
            if type(value) in (int, float):
                families[path, result.formulas[name], *(leaf for leaf in leaves.items() if leaf[0] != path)][value] = (
                    name
                )
    for (path, *_), members in families.items():
        if len(members) >= 4:
            values = sorted(members)
            yield path[-1], result.table.loc[[members[value] for value in values]].reset_index().set_axis(values)


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    yield path, type(value) if isinstance(value, Spec) else value
    for field in dataclasses.fields(value) if isinstance(value, Spec) else ():
        yield from _leaves(getattr(value, field.name), (*path, field.name))


@styled
def plot_sweep(setting: str, rows: pd.DataFrame, scheme: str) -> Figure:
    """The held-out score, and the evidence where there is one, against the setting in which models differ."""
    scores = {"elpd": f"elpd, by {scheme}", "log_evidence": "Log evidence"}
    scores = {column: title for column, title in scores.items() if rows[column].notna().any()}
    fig, axes = subplots(len(scores), height=2.9)
    for ax, (column, title) in zip(axes, scores.items(), strict=True):
        best = rows[column].idxmax()
        ax.plot(rows.index, rows[column], "o-", color=BLUE)
        ax.plot(best, rows[column].max(), "o", color=BLUE, markersize=11, fillstyle="none")
        ax.set(xlabel=setting, title=title)
        if rows.index[0] > 0 and rows.index[-1] > 50 * rows.index[0]:
            ax.set_xscale("log")
        elif rows.index.dtype.kind == "i":
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes[0].set_ylabel("nats")
    return fig


@styled
def plot_coverage(result: Comparison, ax: Ax = None) -> Figure:
    """The share of held-out rows inside each central interval, less the share promised."""
    fig, (ax,) = subplots(height=3.2, ax=ax)
    levels, rows = np.linspace(0, 1, 101), len(result.pointwise)
    chance = 2 * np.sqrt(levels * (1 - levels) / rows)
    ax.fill_between(levels, -chance, chance, color="#eeeeee")
    for name, colour in zip(result.pointwise.columns[:SHOWN], PALETTE, strict=False):
        scored: Any = result.trials[name].rows
        inside = [np.average(np.abs(2 * scored.pit - 1) <= level, weights=result.copies) for level in levels]
        ax.plot(levels, np.subtract(inside, levels), color=colour, label=shortened(name, 44))
    ax.set(xlabel="Central interval", ylabel="Rows inside, less those promised")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    legend(ax, columns=2)
    return fig


@styled
def plot_rows(result: Comparison, ax: Ax = None) -> Figure:
    """The best model's held-out predictions, and where it gains on the next."""
    best: Any = result.trials[result.pointwise.columns[0]].rows
    fig, axes = subplots(min(2, result.pointwise.shape[1]), height=3.0, ax=ax)
    dots: dict[str, Any] = {
        "color": BLUE,
        "markersize": 5 if len(best) < 300 else 2,
        "alpha": 0.7,
        "markeredgewidth": 0,
    }
    axes[0].plot(best.observed, best.predicted, "o", **dots)
    axes[0].axline((best.observed.median(),) * 2, slope=1, color=GREY, linewidth=0.8)
    axes[0].set(ylabel="Held-out prediction", title="The best model")
    for ax in axes[1:]:
        ax.plot(best.observed, result.pointwise.iloc[:, 0] - result.pointwise.iloc[:, 1], "o", **dots)
        ax.axhline(0, color=GREY, linewidth=0.8)
        ax.set(ylabel="Gain in log density", title="The best against the next")
    for ax in axes:
        ax.set_xlabel(shortened(result.data.target_column))
    return fig


def page(result: Comparison) -> Page:
    tied = "No clear winner" if len(result.contenders) > 1 else "One model was scored"
    return Page(
        kind="Comparison",
        title=f"Models for {result.data.target_column}",
        headline=f"{result.winner} wins{result.among}" if result.winner else tied,
        summary=[result.conclusion[0], " ".join(result.conclusion[1:]), *by_reason(result.left_out)],
        facts={
            "Models": len(result.models),
            "Training rows": len(result.data),
            "Held out by": result.scheme,
            **({"Scored": result.scored} if result.scored else {}),
            "Rows scored": len(result.pointwise),
            "Seed": str(result.seed),
        },
        sections=[
            Section("Ranking", _ranking(result)),
            Section("Settings", [_sweep(setting, rows, result.scheme) for setting, rows in sweeps(result)]),
            Section("Evidence", _evidence(result)),
            Section("Calibration", [_coverage(result)]),
            Section("Rows", [_rows(result)]),
            Section("How each was scored", _methods(result)),
            repeat_section(_call(result)),
        ],
    )


def _call(result: Comparison) -> Call:
    options, models = dict(result.options), list(result.models.values())
    if options["models"]:  # a model that went by its short name keeps it
        names = {name.partition(": ")[0] for name in result.models}
        short = {repr(model): model.name for model in models if model.name in names and model == type(model)()}
        options["models"] = [short.get(text, text) for text in options["models"]]
    call = Call("compare", result.data, options, models)
    if call.in_shell:
        return call
    # Only the command line has options for further formulas, and for how a test file is written.
    reading = [name for name in options if name.startswith("test_")]
    options |= dict.fromkeys(reading) | ({"test": ...} if reading else {})
    if options.pop("formulas"):
        return Call("compare", None, options | {"data": ...}, models)
    return Call("compare", result.data, options, models)


def _ranking(result: Comparison) -> list[Block]:
    caption = (
        "Bars are 95% intervals of the difference from the best model. A model is clearly worse if its interval "
        f"excludes zero and it trails by at least {LEAST_GAP} nats."
    )
    if (scored := result.pointwise.shape[1]) > MOST_RANKED:
        caption += f" These are the best {MOST_RANKED} of {scored:,} models."
    drawn = figure(plot_ranking(result), caption, alt="Each model's difference in elpd from the best, with error bars.")
    point = "median" if result.data.transformed else "mean"
    scores = headed(
        result.table,
        HEADINGS,
        "elpd is the summed log density of the held-out rows, in nats: higher is better. Diff. is its difference from "
        "the best, and SE the standard error of that. Weights are those of the mixture that predicts best (stacking). "
        f"RMSE is the error of the predictive {point}, and CRPS that of the whole predictive distribution. Both are in "
        f"the units of {result.data.target_column}: lower is better. Cover is the share of rows inside their 90% "
        "interval.",
    )
    return [drawn, scores]


def _sweep(setting: str, rows: pd.DataFrame, scheme: str) -> Block:
    best = rows.elpd.idxmax()
    caption = f"Models like {rows.model[best]}. Held-out prediction is best at {setting} {best:g}"
    if rows.log_evidence.notna().any():
        caption += f", and the evidence is greatest at {rows.log_evidence.idxmax():g}"
    return figure(plot_sweep(setting, rows, scheme), f"{caption}.", alt=f"elpd and log evidence against {setting}.")


def _evidence(result: Comparison) -> list[Block]:
    rows = result.table.dropna(subset="log_evidence").sort_values("log_evidence", ascending=False, kind="stable")
    caption = (
        "log p(y | X) of the training rows, for the models whose priors are proper. Unlike elpd it depends strongly "
        "on how wide those priors are, and a maximised evidence flatters its model."
    )
    return [headed(rows, EVIDENCE, caption)] if len(rows) else []


def _coverage(result: Comparison) -> Block:
    caption = (
        f"The 90% intervals of the best model hold {result.table.coverage.iloc[0]:.0%} of the held-out rows. Below "
        "zero a model is overconfident, and above it too cautious; grey is two standard errors of chance."
    )
    if (scored := result.pointwise.shape[1]) > SHOWN:
        caption += f" These are the best {SHOWN} of {scored:,} models."
    return figure(plot_coverage(result), caption, alt="Observed less nominal coverage for the best models.")


def _rows(result: Comparison) -> Block:
    elpd = result.pointwise
    caption = f"What {elpd.columns[0]} predicted for rows that it had not seen."
    if elpd.shape[1] > 1:
        share = (elpd.iloc[:, 0] > elpd.iloc[:, 1]).mean()
        caption += f" It gives a higher density than {elpd.columns[1]} to {share:.0%} of them."
    return figure(plot_rows(result), caption, alt="Held-out predictions, and gains in log density, against the target.")


def _methods(result: Comparison) -> list[Block]:
    caption = (
        "Fit is the verdict on the draws, and Model check that on whether the model suits the data. PSIS "
        "(Pareto-smoothed importance sampling) leaves a row out by reweighting the draws, with no new fit."
    )
    return [headed(result.table, METHODS, caption), bullets(result.remarks) if result.remarks else ""]
