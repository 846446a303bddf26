"""The page of a series of races: samplers by problems."""

import textwrap
from typing import TYPE_CHECKING

import numpy as np
from markupsafe import Markup
from matplotlib import colormaps, colors
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from zoo.diagnostics.diagnosis import listed
from zoo.reporting.html.blocks import Block, bullets, code, details, figure, heading, join, table
from zoo.reporting.html.page import Page, Section
from zoo.reporting.style import INK, RED, Ax, styled, subplots
from zoo.studies.problems import Problem
from zoo.studies.race.series import KEY

from .calls import Call
from .provenance import repeat_section
from .racing import ranking

if TYPE_CHECKING:
    from zoo.studies.race.result import Race
    from zoo.studies.race.series import Series

SLOWEST = 100  # times the soonest's time, at which a cell is palest


@styled
def plot_grid(series: "Series", ax: Ax = None) -> Figure:
    """A cell for each sampler and problem: the darker, the nearer to the soonest time on that problem."""
    grid, shade = series.grid, colors.LogNorm(1, SLOWEST, clip=True)
    times = series.table.seconds_to_right.clip(1e-3)
    fig, (ax,) = subplots(height=1.7 + 0.3 * len(grid), ax=ax)
    for x, problem in enumerate(grid.columns):
        for y, (sampler, text) in enumerate(grid[problem].items()):
            colour, ink = colors.to_rgba(RED, 0.2) if text == "wrong" else "#f4f4f4", INK
            if np.isfinite(seconds := times[problem][sampler]):
                darkness = 0.85 - 0.65 * float(shade(seconds / times[problem].min()))
                colour, ink = colormaps["Blues"](darkness), "white" if darkness > 0.55 else INK
            ax.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=colour, edgecolor="white"))
            ax.text(x, y, text, color=ink, ha="center", va="center", size=8)
    ax.set(xlim=(-0.5, grid.shape[1] - 0.5), ylim=(len(grid) - 0.5, -0.5))
    ax.xaxis.tick_top()
    ax.set_xticks(range(grid.shape[1]), grid.columns, rotation=90)
    ax.set_yticks(range(len(grid)), [textwrap.fill(name.replace("(", " ("), 24) for name in grid.index], size=8)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return fig


def page(series: "Series") -> Page:
    grid = figure(
        plot_grid(series),
        f"{KEY} The darker a cell, the nearer it is to the soonest time on that problem.",
        alt="A grid of samplers by problems, with the time to a right answer or the outcome in each cell.",
    )
    record = series.record.rename(columns={"soonest": "among the soonest"})
    as_text = details("The same, as a table", [table(series.grid.rename_axis("sampler"))])
    return Page(
        kind="Races",
        title=f"{len(series.grid)} samplers on {len(series.races)} problems",
        headline=series.conclusion[0],
        summary=[" ".join(series.conclusion[1:]), "Every answer is held to the problem's exact posterior."],
        facts={
            "Budget for each entry": f"{series.budget:g} CPU s",
            "Repeats": series.seeds,
            "Seed": str(series.seed),
        },
        sections=[
            Section("Samplers by problems", [grid, as_text]),
            Section("Which sampler when", [bullets(_advice(name, race) for name, race in series.races.items())]),
            Section(
                "Each sampler's record",
                [table(record, "The number of problems with each outcome. Failed means that it gave no answer.")],
            ),
            Section("Each problem", [block for name, race in series.races.items() for block in _problem(name, race)]),
            repeat_section(Call("race", None, series.options)),
        ],
    )


def _advice(name: str, race: "Race") -> Block:
    assert isinstance(race.model, Problem)
    soonest, wrong = [entry.name for entry in race.contenders], list(race.table.index[race.table.outcome == "wrong"])
    said = f" Right soonest: {listed(soonest, len(soonest))}." if soonest else " None was right within the budget."
    said += f" Wrong: {listed(wrong, len(wrong))}." if wrong else ""
    return join(Markup("<b>{}.</b> ").format(name), race.model.hard, said)


def _problem(name: str, race: "Race") -> list[Block]:
    assert isinstance(race.model, Problem)
    reasons = [f"{entry.name}: {entry.reason}" for entry in race.ranked if entry.reason]
    return [
        heading(name),
        " ".join(race.conclusion),
        details("The model", [code(race.model.source)]),
        details("The ranking, with reasons", [ranking(race), bullets(reasons) if reasons else ""]),
    ]
