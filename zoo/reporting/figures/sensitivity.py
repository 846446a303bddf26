"""How much the posterior leans on the prior, by power-scaling (Kallioinen et al., 2024) in ArviZ."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import special

from zoo.diagnostics.diagnosis import listed
from zoo.models import Array, Draws
from zoo.reporting.html.blocks import figure, notice
from zoo.reporting.html.page import Section
from zoo.reporting.style import BLUE, GREY, ORANGE, legend, shortened, styled, subplots

from .run import varies

THRESHOLD = 0.05
POWERS = (0.99, 1.01)
MOST_SCALARS, MOST_SHOWN, LEAST_DRAWS = 40, 12, 100


@dataclass(frozen=True, eq=False)
class Sensitivity:
    table: pd.DataFrame  # a row for each scalar; columns prior and, where it is known, likelihood
    scaled: str  # which priors, in words
    lack: str = ""  # why there is no column for the likelihood


def power_scale(
    scalars: Draws, scaled: str, prior: Array, likelihood: Array | str, keep: Array | slice = slice(None)
) -> Sensitivity | str:
    """From flat draws and log densities; `likelihood` is at the draws `keep`. Text says why a thing is missing."""
    from arviz_stats.base import array_stats

    if not scalars or len(prior) < LEAST_DRAWS:
        return f"Not checked: power-scaling needs at least {LEAST_DRAWS} draws that vary."
    if not np.isfinite(prior).all():
        return "Not checked: power-scaling needs a log prior that is finite at every draw."
    if not varies(prior):
        return "The prior is flat over the posterior, so raising it to a power changes nothing."
    draws = np.array(list(scalars.values()), dtype=float)[:, None]

    def sensitivity(x: Array, density: Array) -> Array:
        # Powers this near 1 give nearly equal weights, with no tail to smooth.
        low, high = (np.broadcast_to(special.softmax((power - 1) * density), x.shape) for power in POWERS)
        with np.errstate(invalid="ignore"):
            return array_stats.power_scale_sense(x, low, high, *POWERS)

    table = pd.DataFrame({"prior": sensitivity(draws, prior)}, index=list(scalars))
    lack = likelihood if isinstance(likelihood, str) else "as it does not vary"
    if not isinstance(likelihood, str) and varies(likelihood):
        table["likelihood"] = sensitivity(draws[..., keep], likelihood)
    return Sensitivity(table.sort_values("prior", ascending=False), scaled, lack)


@styled
def draw_sensitivity(found: Sensitivity | str) -> Figure:
    if isinstance(found, str):
        raise ValueError(found)
    frame = found.table[:MOST_SHOWN]
    fig, (ax,) = subplots(height=1.0 + 0.22 * len(frame))
    place = np.arange(len(frame))
    for (part, values), marker, colour in zip(frame.items(), "os", (ORANGE, BLUE), strict=False):
        ax.plot(values, place, marker, color=colour, markersize=6, label=f"to the {part}", clip_on=False)
    ax.axvline(THRESHOLD, color=GREY, linestyle="--", linewidth=1, label="threshold")
    ax.set_yticks(place, [shortened(name) for name in frame.index])
    ax.set(xlabel="sensitivity", xlim=(0, None), ylim=(len(frame) - 0.5, -0.5))
    ax.grid(axis="y", color="#eeeeee")
    legend(ax)
    return fig


def sensitivity_section(found: Sensitivity | str) -> Section:
    if isinstance(found, str):
        return Section("Prior sensitivity", [notice(found)])
    frame = found.table
    leaning = frame[frame.prior >= THRESHOLD]
    caption = f"How far each marginal moves when {found.scaled} or the likelihood is raised to a power near 1."
    if leaning.empty:
        caption += f" None leans on the prior: the most sensitive is {frame.index[0]}, at {frame.prior.iloc[0]:.3f}."
    elif "likelihood" not in frame:
        caption += f" The prior matters for {listed(list(leaning.index))}."
    else:
        both = leaning.likelihood >= THRESHOLD
        if both.any():
            caption += f" Both prior and data pull on {listed(list(leaning.index[both]))}, and may conflict: check"
            caption += " that the prior says what you believe."
        if not both.all():
            caption += f" The prior decides {listed(list(leaning.index[~both]))}, of which the data say little."
    if "likelihood" not in frame:
        caption += f" Sensitivity to the likelihood is not shown, {found.lack}."
    if len(frame) > MOST_SHOWN:
        caption += f" These are the {MOST_SHOWN} most sensitive of {len(frame)} tried."
    alt = "Each parameter's sensitivity to power-scaling the prior and the likelihood"
    return Section("Prior sensitivity", [figure(draw_sensitivity(found), caption, alt)])
