"""The page of a race between samplers."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from zoo.diagnostics.diagnosis import listed
from zoo.reporting.html.blocks import Block, badge, bullets, code, details, figure, notice
from zoo.reporting.html.page import Page, Section
from zoo.reporting.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    PALETTE,
    PURPLE,
    VERDICT_COLOURS,
    Ax,
    few_ticks,
    legend,
    shortened,
    styled,
    subplots,
)
from zoo.studies.problems import Problem

from .calls import Call
from .provenance import repeat_section
from .rankings import headed

if TYPE_CHECKING:
    from zoo.studies.race.result import Race

VERDICTS = {"right": "pass", "unsettled": "inconclusive", "failed": "inconclusive", "wrong": "fail"}
ENDS = {"right": "o", "unsettled": ">", "failed": ">", "wrong": "X"}
COLOURS = (*PALETTE, "#8c510a", "#6a3d9a", "#b8b000")
STYLES = ("-", "--", ":")  # for when the colours run out
RANKING = {
    "outcome": ("Outcome", lambda outcome: badge(VERDICTS[outcome], outcome)),
    "rank": ("Rank", ".0f"),
    "sample_seconds": ("Sampling (s)", ".3g"),
    "interval": ("95% interval", lambda text: text.replace(" ", "\N{NO-BREAK SPACE}")),
    "gradients": ("Gradients", ",.0f"),
    "densities": ("Densities", ",.0f"),
    "error": ("Error (sd)", ",.3f"),
}
MIXING = {
    "draws": ("Draws a chain", ","),
    "ess_bulk_per_second": ("Bulk ESS/s", ",.0f"),
    "ess_tail_per_second": ("Tail ESS/s", ",.0f"),
    "r_hat": ("R-hat", ".3f"),
    "divergences": ("Diverged", ",.0f"),
    "compile_seconds": ("Compiling (s)", ".1f"),
}


@styled
def plot_error_against_time(race: "Race", ax: Ax = None) -> Figure:
    """A panel for each form and a line for each sampler, through its ever longer runs."""
    entries = [entry for entry in race.entries if entry.shown.rounds]
    forms, samplers = (list(dict.fromkeys(getattr(entry, key) for entry in entries)) for key in ("form", "sampler"))
    pens: dict[str, dict[str, Any]] = {
        sampler: {"color": COLOURS[k % len(COLOURS)], "linestyle": STYLES[k // len(COLOURS) % len(STYLES)]}
        for k, sampler in enumerate(samplers)
    }
    fig, axes = subplots(len(forms), height=4, ax=ax, sharex=True, sharey=True)
    for ax, form in zip(axes, forms, strict=True):
        ax.axhline(0.1, color=GREY, linewidth=0.8, linestyle=":")
        for entry in (entry for entry in entries if entry.form == form):
            seconds, error = np.array([(run.seconds, run.error) for run in entry.shown.rounds]).clip(1e-4, 1e6).T
            ax.plot(seconds, error, marker=".", linewidth=1.2, **pens[entry.sampler])
            ax.plot(seconds[-1], error[-1], ENDS[entry.outcome], color=pens[entry.sampler]["color"], markersize=8)
        ax.set(xscale="log", yscale="log", xlabel="Sampling time (CPU s)", title=shortened(form))
    axes[0].set_ylabel("Largest error (posterior sds)")
    for sampler, pen in pens.items():
        axes[0].plot([], [], linewidth=2, label=shortened(sampler), **pen)
    legend(axes[0], columns=4 if max(map(len, samplers)) < 16 else 2)
    return fig


@styled
def plot_times(race: "Race", ax: Ax = None) -> Figure:
    """Each right entry's time, with its interval and its seeds; and its evaluations, which need no clock."""
    rows = race.table[race.table.outcome == "right"]
    counted = rows[["gradients", "densities"]].where(lambda counts: counts > 0)
    fig, axes = subplots(1 + bool(counted.notna().any(axis=None)), height=1.2 + 0.26 * len(rows), ax=ax, sharey=True)
    place, colours = np.arange(len(rows)), [BLUE if rank == 1 else INK for rank in rows["rank"]]
    axes[0].hlines(place, rows.seconds_low, rows.seconds_high, colors=colours)
    axes[0].scatter(rows.seconds_to_right, place, s=30, c=colours, zorder=3)
    for y, entry in zip(place, race.ranked, strict=False):
        axes[0].plot([each.last.seconds for each in entry.attempts], [y] * len(entry.attempts), "|", color=GREY, ms=9)
    axes[0].set_yticks(place, [shortened(name, 34) for name in rows.index])
    axes[0].set(xscale="log", ylim=(len(rows) - 0.5, -0.5), xlabel="CPU seconds to a right answer")
    for ax in axes[1:]:
        for (kind, counts), marker in zip(counted.dropna(axis=1, how="all").items(), "os", strict=False):
            ax.plot(counts, place, marker, color=GREEN if kind == "gradients" else PURPLE, markersize=6, label=kind)
        ax.set(xscale="log", xlabel="Evaluations")
        legend(ax)
    for ax in axes:
        low, high = ax.get_xlim()
        ax.set_xlim(low / 2, high * 2)  # a lone entry would leave no room for a tick
        ax.grid(axis="y", color="#eeeeee")
        few_ticks(ax.xaxis)
    return fig


@styled
def plot_efficiency(race: "Race", ax: Ax = None) -> Figure:
    """Effective draws a second, coloured by whether they were draws of the right posterior."""
    rows = race.table.dropna(subset="ess_bulk_per_second")
    fig, (ax,) = subplots(height=1.1 + 0.24 * len(rows), ax=ax)
    place = np.arange(len(rows))
    for outcome, group in rows.assign(place=place).groupby("outcome", sort=False):
        colour = {str(name): x for name, x in VERDICT_COLOURS.items()}[VERDICTS[str(outcome)]]
        ax.plot(group.ess_bulk_per_second, group.place, ENDS[str(outcome)], color=colour, markersize=7, label=outcome)
        ax.plot(group.ess_tail_per_second, group.place, "|", color=colour, markersize=10)
    ax.set_yticks(place, [shortened(name, 34) for name in rows.index])
    ax.set(xscale="log", ylim=(len(rows) - 0.5, -0.5), xlabel="Effective draws per CPU second")
    ax.grid(axis="y", color="#eeeeee")
    legend(ax)
    return fig


def ranking(race: "Race") -> Block:
    """The table of outcomes, without the columns that no entry has."""
    rows = race.table.assign(interval=race.intervals)
    return headed(
        rows,
        {name: form for name, form in RANKING.items() if rows[name].notna().any()},
        "Right: errors of 0.1 sd in a mean and 10% in an sd are ruled out. Wrong: an error is beyond chance. "
        "Unsettled: the budget ran out first. Failed: it gave no answer. Error is the largest in any mean or sd. "
        "The figures are of the run that settled each entry, warm-up included. Right answers are ranked by sampling "
        "time, and ties share a rank. Gradients and densities count evaluations, which compare across machines. "
        "Compiling is left out of the ranking, since it depends on what earlier runs left in the cache.",
    )


def page(race: "Race") -> Page:
    mixed = race.table.dropna(subset="r_hat")
    reasons = [f"{entry.name}: {entry.reason}" for entry in race.ranked if entry.reason]
    notes = [f"{entry.name}: {note}" for entry in race.ranked for note in entry.shown.notes]
    soonest = listed([entry.name for entry in race.contenders])
    tie = f"{soonest} tie" if soonest else "No sampler reached the right answer"
    facts = {} if race.data is None else {"Rows": len(race.data), "Model": repr(race.model)}
    if race.table.error.notna().any():
        errors = _errors(race)
    else:
        errors = notice("No error could be measured." if len(mixed) else "No entry finished a run.")
    return Page(
        kind="Race",
        title=f"Samplers for {race.title}",
        headline=f"{soonest} wins" if race.winner else tie,
        summary=[" ".join(race.conclusion[:-1]), race.conclusion[-1].replace("`", "")],
        facts={
            "Variables compared": listed(list(race.answer.variables), 8),
            "Budget for each entry": f"{race.budget:g} CPU s",
            "Repeats": race.seeds,
            "Seed": str(race.seed),
            **facts,
        },
        sections=[
            Section("Time to a right answer", [_times(race)] if soonest else []),
            Section(
                "Ranking",
                [
                    ranking(race),
                    bullets(reasons) if reasons else "",
                    details("Notes on the runs", [bullets(notes)]) if notes else "",
                ],
            ),
            Section("Error against time", [errors]),
            Section("Effective sample size", [_efficiency(race), headed(mixed, MIXING)] if len(mixed) else []),
            Section("Model", [code(race.model.source)] if isinstance(race.model, Problem) else []),
            repeat_section(Call("race", race.data, race.options, [race.model])),
        ],
    )


def _times(race: "Race") -> str:
    caption = "The soonest entry and its ties are in blue. "
    if race.seeds > 1:
        caption += f"A dot is the geometric mean of {race.seeds} seeds (ticks), and its line is a 95% interval."
    else:
        caption += "Each entry had one seed, and times vary from run to run: more seeds give an interval."
    return figure(plot_times(race), caption, alt="Time and evaluations to a right answer, for each right entry.")


def _errors(race: "Race") -> str:
    return figure(
        plot_error_against_time(race),
        "Each point is a fresh run of four chains; its error is the worst among all means and sds. A line ends in a "
        "circle once an error of 0.1 sd (dotted) is ruled out, in a cross once the answer is shown to be wrong, and "
        "in an arrow if neither happened. Monte Carlo error falls with time; bias does not.",
        alt="The error of each sampler against its sampling time, on logarithmic axes.",
    )


def _efficiency(race: "Race") -> str:
    caption = "The worst bulk ESS (marker) and tail ESS (tick) of any quantity, per second."
    wrong = race.table[race.table.outcome == "wrong"].dropna(subset="ess_bulk_per_second")
    if len(wrong):
        name, row = wrong.index[-1], wrong.iloc[-1]
        caption += (
            f" ESS cannot see bias: {name} makes {row.ess_bulk_per_second:,.0f} effective draws a second, "
            f"with an error of {row.error:,.2f} sd."
        )
    return figure(plot_efficiency(race), caption, alt="Effective draws per second for each entry, in rank order.")
