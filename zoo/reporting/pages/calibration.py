"""The page of `calibrate`: each quantity's ranks against the band that uniform ranks keep to."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from zoo.diagnostics.diagnosis import listed
from zoo.models import Method
from zoo.reporting.html.blocks import Block, badge, bullets, code, figure, maths, table
from zoo.reporting.html.page import Page, Section
from zoo.reporting.style import BLUE, GREY, RED, Ax, legend, shared_labels, shortened, styled, subplots
from zoo.studies.calibrate.subjects import LIKELIHOOD
from zoo.studies.calibrate.uniformity import ecdf

from .calls import Call
from .provenance import repeat_section

if TYPE_CHECKING:
    from zoo.studies.calibrate.result import Calibration

MOST_PANELS = 12


def page(result: "Calibration") -> Page:
    names, off = _shown(result), list(result.table.index[result.table.off])
    caption = "The share of truths at or below each rank, less the uniform share. "
    caption += f"The curve leaves the band for {listed(off)}." if off else "Every curve stays inside the band."
    if len(names) < len(result.names):
        caption += f" Shown are the likelihood and the furthest from uniform of {len(result.names):,} quantities."
    shapes = [
        "An arch: the truth ranks low, so the draws are too high. A bowl: they are too low.",
        "Up, then down: the truth lands in the tails too often, so the posterior is too narrow. The reverse: too wide.",
        "The log-likelihood alone: the sampler ignores some of the data, or loses a dependence between parameters.",
    ]
    rows = result.table.sort_values("p_value", kind="stable").rename(columns={"p_value": "p-value", "off": "result"})
    formats: dict[str, Any] = {"shift": ".2f", "spread": ".2f", "p-value": ".2g"}
    formats["result"] = lambda off: badge("fail", "off") if off else badge("pass", "uniform")
    legend_text = (
        "The truth's place among the draws, in posterior sds: ideally a shift of 0 and a spread of 1. Each p-value is"
        " for its quantity alone, so among many a small one is no fault unless the result is off."
    )
    method = (
        "Each simulation draws true values from the prior and data from those, fits the data, and ranks each true"
        f" value among {result.levels - 1} thinned draws. If the fits are right, every rank is equally likely. The grey"
        " band holds for all ranks and quantities at once: right fits leave it in fewer than 1 run in 100."
    )
    return Page(
        kind="Calibration",
        title=result.title,
        verdict=result.verdict,
        scope=result.scope,
        summary=result.summary(),
        advice=result.advice(),
        facts={
            **({"Model": repr(result.model)} if result.resolved else {}),
            "Sampler": result.route,
            "Simulations": len(result.outcomes),
            "Quantities": len(result.names),
            "Seed": str(result.seed),
        },
        sections=[
            Section(
                "Ranks",
                [
                    method,
                    figure(plot_ranks(result), caption, f"Rank ECDFs of {listed(names, MOST_PANELS)}, within a band"),
                    "How to read a curve that leaves the band:",
                    bullets(shapes),
                ],
            ),
            Section("Tests", [table(rows, legend_text, formats=formats)]),
            Section("Model", _model(result)),
            repeat_section(_call(result)),
        ],
    )


def _call(result: "Calibration") -> Call:
    model = repr(result.model) if isinstance(result.model, Method) else ...
    options = {"model": model, "simulations": len(result.outcomes), "seed": result.seed}
    return Call("calibrate", result.data, options, [result.model], ("sampler", "form", "draws", "chains", "rows"))


def _model(result: "Calibration") -> list[Block]:
    if not isinstance(result.model, Method):
        return ["Its observed values were replaced by simulated ones.", code(result.model.str_repr())]
    equations = maths(*result.model.equations) if result.model.equations else ""
    return [equations, "The prior was scaled to the real data once, and then frozen as:", code(repr(result.resolved))]


def _shown(result: "Calibration") -> list[str]:
    others = set(result.table.drop(index=LIKELIHOOD).nsmallest(MOST_PANELS - 1, "p_value").index)
    return [LIKELIHOOD, *(name for name in result.names if name in others)]


@styled
def plot_ranks(result: "Calibration", ax: Ax = None) -> Figure:
    """Each quantity's rank ECDF less the uniform one, with the simultaneous band."""
    names, n, uniform = _shown(result), len(result.ranks), np.linspace(0, 1, result.levels + 1)

    def excess(counts: np.ndarray) -> np.ndarray:
        return np.concatenate([[0], counts, [n]]) / n - uniform

    low, high = map(excess, result.band)
    fig, axes = subplots(len(names), columns=2 if len(names) == 4 else 3, height=1.9, ax=ax)
    for name, ax in zip(names, axes, strict=True):
        off, counts = result.table.off[name], ecdf(result.ranks[name].to_numpy(), result.levels)
        ax.fill_between(uniform, low, high, color=GREY, alpha=0.25, lw=0, label="band of uniform ranks")
        ax.plot(uniform, excess(counts), color=RED if off else BLUE)
        ax.set(title=shortened(name, 22) + (" (off)" if off else ""), xlim=(0, 1), xticks=[0, 0.5, 1])
    shared_labels(axes, "rank of the truth, as a share of the draws", "ECDF − uniform")
    legend(axes[0])
    return fig
