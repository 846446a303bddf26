"""How much the posterior leans on the prior, by power-scaling (Kallioinen et al., 2024) in ArviZ."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import special

from zoo.diagnostics.diagnosis import listed
from zoo.models import Array, Draws, spaced
from zoo.reporting.html.blocks import figure, notice, table
from zoo.reporting.html.page import Section
from zoo.reporting.style import BLUE, GREY, ORANGE, Ax, few_ticks, legend, shortened, styled, subplots

from .arviz_axes import dataset, hidden, on_axes, panels, tree_of
from .run import varies

THRESHOLD = 0.05
POWERS = (0.99, 1.01)
MOST_SCALARS, MOST_SHOWN, LEAST_DRAWS = 40, 12, 100
MOST_DRAWN, MOST_DRAWS = 2, 2000  # scalars in the figure, and draws of each
QUANTITIES = ["mean", "sd"]


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """What power-scaling found. The draws are flat, and are those at which every density is known."""

    table: pd.DataFrame  # a row for each scalar, the most sensitive first; a column for each of `densities`
    scalars: Draws
    densities: Draws  # the log "prior" and, where it is known, the log "likelihood"
    scaled: str  # which priors, in words
    lack: str  # why the likelihood is missing, if it is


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

    found, densities = {"prior": sensitivity(draws, prior)}, {"prior": prior[keep]}
    lack = likelihood if isinstance(likelihood, str) else "as it does not vary"
    if not isinstance(likelihood, str) and varies(likelihood):
        found["likelihood"], densities["likelihood"] = sensitivity(draws[..., keep], likelihood), likelihood
    frame = pd.DataFrame(found, index=list(scalars)).sort_values("prior", ascending=False)
    return Sensitivity(frame, {name: x[keep] for name, x in scalars.items()}, densities, scaled, lack)


@styled
def draw_sensitivity(found: Sensitivity | str, ax: Ax = None) -> Figure:
    """The mean and sd of the most sensitive scalars, against the power that the prior or likelihood is raised to."""
    import arviz_plots
    import xarray as xr

    if isinstance(found, str):
        raise ValueError(found)
    names, keep = list(found.table.index[:MOST_DRAWN]), spaced(len(found.densities["prior"]), MOST_DRAWS)
    draws = panels([found.scalars[name][None, keep].astype(float) for name in names])
    # ArviZ refuses a density whose tail is all one value, as under a discrete prior, so ties are broken.
    densities = {part: x[keep] + np.linspace(0, 1e-6, len(keep)) * x.std() for part, x in found.densities.items()}
    # Reweighting fails where the log weights have an sd of much over 1, so then the powers stay nearer to 1.
    step = float(f"{min(0.2, 1 / max(x.std() for x in densities.values())):.1g}")
    visuals = hidden("title", "legend", "likelihood_markers", "likelihood_lines") | {"mcse": {"color": GREY}}
    fig, axes = subplots(len(names) * len(QUANTITIES), columns=len(QUANTITIES), height=1.9, ax=ax)
    for part, colour, marker in zip(densities, (ORANGE, BLUE), "os", strict=False):
        visuals[f"{part}_markers"] = {"color": colour, "marker": marker}
        visuals[f"{part}_lines"] = {"color": colour, "label": f"{part} raised"}
    rows = [xr.DataArray(row, {"quantities": QUANTITIES}) for row in np.reshape(np.array(axes), (len(names), -1))]
    arviz_plots.plot_psense_quantities(
        tree_of(
            posterior=draws.assign(spare=draws["v0"]),  # ArviZ fails on a posterior with one variable
            log_prior=dataset({"total": densities["prior"][None]}),
            # ArviZ needs both, so a missing likelihood has a stand-in, which is not drawn.
            log_likelihood=dataset({"total": densities.get("likelihood", densities["prior"])[None]}),
        ),
        var_names=list(draws),
        plot_collection=on_axes(rows, draws.expand_dims(quantities=QUANTITIES)),
        sample_dims=["chain", "draw"],
        alphas=(1 - step, 1 + step),
        quantities=QUANTITIES,
        visuals=visuals,
    )
    for (name, quantity), panel in zip(product(names, QUANTITIES), axes, strict=True):
        panel.set(title=shortened(name), xlabel="power", ylabel=f"posterior {quantity}")
        few_ticks(panel.yaxis)
    legend(axes[0])
    return fig


def sensitivity_section(found: Sensitivity | str) -> Section:
    """A table of sensitivities, and a figure of the greatest; or the reason that there are none."""
    if isinstance(found, str):
        return Section("Prior sensitivity", [notice(found)])
    frame = found.table[:MOST_SHOWN].rename(columns="to the {}".format).rename_axis("sensitivity of")
    drawn = listed(list(frame.index[:MOST_DRAWN]))
    caption = f"The posterior of {drawn}, which the prior moves most, as the power changes. A line that stays between"
    caption += " the dashes moves by less than twice the Monte Carlo error."
    blocks = [
        table(frame, _reading(found), formats=dict.fromkeys(frame.columns, ".3f")),
        figure(draw_sensitivity(found), caption, f"The mean and sd of {drawn} against the power"),
    ]
    return Section("Prior sensitivity", blocks)


def _reading(found: Sensitivity) -> str:
    frame = found.table
    leaning = frame[frame.prior >= THRESHOLD]
    text = f"How far each marginal moves when {found.scaled} or the likelihood is raised to a power near 1."
    text += f" From {THRESHOLD} up, that matters."
    if leaning.empty:
        text += f" None leans on the prior: the most sensitive is {frame.index[0]}, at {frame.prior.iloc[0]:.3f}."
    elif "likelihood" not in frame:
        text += f" The prior matters for {listed(list(leaning.index))}."
    else:
        both = leaning.likelihood >= THRESHOLD
        if both.any():
            text += f" Both prior and data pull on {listed(list(leaning.index[both]))}, and may conflict: check"
            text += " that the prior says what you believe."
        if not both.all():
            text += f" The prior decides {listed(list(leaning.index[~both]))}, of which the data say little."
    if "likelihood" not in frame:
        text += f" Sensitivity to the likelihood is not shown, {found.lack}."
    if len(frame) > MOST_SHOWN:
        text += f" These are the {MOST_SHOWN} most sensitive of {len(frame)} tried."
    return text
