"""The page of a race between samplers."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from zoo.models import name_of
from zoo.reporting.html.blocks import badge, bullets, details, figure, notice
from zoo.reporting.html.page import Page, Section
from zoo.reporting.style import GREY, PALETTE, VERDICT_COLOURS, legend, styled, subplots

from .rankings import headed, repeating

if TYPE_CHECKING:
    from zoo.studies.race.study import Race

VERDICTS = {"right": "pass", "unsettled": "inconclusive", "failed": "inconclusive", "wrong": "fail"}
ENDS = {"right": "o", "unsettled": ">", "failed": ">", "wrong": "X"}
COLOURS = (*PALETTE, "#8c510a", "#6a3d9a", "#b8b000")
RANKING = {
    "outcome": ("Outcome", lambda outcome: badge(VERDICTS[outcome], outcome)),
    "sample_seconds": ("Sampling (s)", ".3g"),
    "error": ("Error (sd)", ",.3f"),
    "compile_seconds": ("Compiling (s)", ".1f"),
}
MIXING = {
    "draws": ("Draws a chain", ","),
    "ess_bulk_per_second": ("Bulk ESS/s", ",.0f"),
    "ess_tail_per_second": ("Tail ESS/s", ",.0f"),
    "r_hat": ("R-hat", ".3f"),
    "divergences": ("Diverged", ",.0f"),
}


@styled
def plot_error_against_time(race: "Race") -> Figure:
    """A panel for each form and a line for each sampler, through its ever longer runs."""
    entries = [entry for entry in race.entries if entry.rounds]
    forms = sorted({entry.form for entry in entries}, reverse=True)
    colours = dict(zip(dict.fromkeys(entry.sampler for entry in entries), COLOURS, strict=False))
    fig, axes = subplots(len(forms), height=4, sharex=True, sharey=True)
    for ax, form in zip(axes, forms, strict=True):
        ax.axhline(0.1, color=GREY, linewidth=0.8, linestyle=":")
        for entry in (entry for entry in entries if entry.form == form):
            seconds, error = np.array([(run.seconds, run.error) for run in entry.rounds]).clip(1e-4, 1e6).T
            ax.plot(seconds, error, ".-", color=colours[entry.sampler], linewidth=1.2)
            ax.plot(seconds[-1], error[-1], ENDS[entry.outcome], color=colours[entry.sampler], markersize=8)
        ax.set(xscale="log", yscale="log", xlabel="Sampling time (CPU s)", title=f"{form.capitalize()} form")
    axes[0].set_ylabel("Largest error (posterior sds)")
    for sampler, colour in colours.items():
        axes[0].plot([], [], color=colour, linewidth=3, label=sampler)
    legend(axes[0], columns=5)
    return fig


@styled
def plot_efficiency(race: "Race") -> Figure:
    """Effective draws a second, coloured by whether they were draws of the right posterior."""
    rows = race.table.dropna(subset="ess_bulk_per_second")
    fig, (ax,) = subplots(height=1.1 + 0.24 * len(rows))
    place = np.arange(len(rows))
    for outcome, group in rows.assign(place=place).groupby("outcome", sort=False):
        colour = {str(name): x for name, x in VERDICT_COLOURS.items()}[VERDICTS[str(outcome)]]
        ax.plot(group.ess_bulk_per_second, group.place, ENDS[str(outcome)], color=colour, markersize=7, label=outcome)
        ax.plot(group.ess_tail_per_second, group.place, "|", color=colour, markersize=10)
    ax.set_yticks(place, rows.index)
    ax.set(xscale="log", ylim=(len(rows) - 0.5, -0.5), xlabel="Effective draws per CPU second")
    ax.grid(axis="y", color="#eeeeee")
    legend(ax)
    return fig


def page(race: "Race") -> Page:
    ranking = headed(
        race.table,
        RANKING,
        "Each entry's last run. Right answers are ranked by sampling time, warm-up included, and the rest by error. "
        "Compiling is left out of the ranking, since it depends on what earlier runs left in the cache.",
    )
    mixed = race.table.dropna(subset="r_hat")
    reasons = [f"{entry.name}: {entry.reason}" for entry in race.ranked if entry.reason]
    notes = [f"{entry.name}: {note}" for entry in race.ranked for note in entry.notes]
    ran = any(entry.rounds for entry in race.entries)
    return Page(
        kind="Race",
        title=f"Samplers for {name_of(race.model)} on {race.data.target}",
        headline=f"{race.winner.name} wins" if race.winner else "No sampler reached the right answer",
        summary=[" ".join(race.conclusion[:-1]), race.conclusion[-1].replace("`", "")],
        facts={
            "Rows": len(race.data),
            "Variables compared": ", ".join(race.answer.shapes),
            "Budget for each entry": f"{race.budget:g} CPU s",
            "Seed": str(race.seed),
            "Model": repr(race.model),
        },
        sections=[
            Section("Error against time", [_errors(race) if ran else notice("No entry finished a run.")]),
            Section(
                "Ranking",
                [
                    ranking,
                    bullets(reasons) if reasons else "",
                    details("What the samplers said of themselves", [bullets(notes)]) if notes else "",
                ],
            ),
            Section("Effective sample size", [_efficiency(race), headed(mixed, MIXING)] if len(mixed) else []),
            repeating("race", race.data, race.options),
        ],
    )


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
