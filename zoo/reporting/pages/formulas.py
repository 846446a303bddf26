"""The catalogue of formulas as a page to lecture from."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from zoo.models import Array
from zoo.reporting.html.blocks import Block, badge, figure, heading, inline_maths, join, maths, notice, paragraph, table
from zoo.reporting.html.page import Page, Section
from zoo.reporting.style import BLUE, GREY, INK, ORANGE, RED, few_ticks, styled, subplots

if TYPE_CHECKING:
    from zoo.catalogue.checking import Formulas, Row
    from zoo.catalogue.lecture import Slide

SHOWN = 4  # numbers from each route
OPENINGS = {
    "Least squares": "Choose basis functions φ, and the weights that bring Φw nearest to the targets t.",
    "Penalties": "A flexible basis fits the noise too. A price on the size of the weights holds it back.",
    "Bayesian regression": "Read the penalty as a prior, and keep every w that the data allow instead of the best one.",
    "Logistic regression": "With yes/no targets the posterior has no closed form, so put a Gaussian at its mode. The"
    " example is 40 points with p(t = 1) = σ(0.5 + 1.5x), where σ is the logistic function, and α = 1/4.",
    "The dual form": "The solution needs the features only through inner products, so solve for a weight per row.",
    "Kernels": "A kernel gives those inner products without the features, and says which functions are likely.",
    "Gaussian processes": "Put the prior on the function itself. Prediction is then conditioning a Gaussian.",
    "Kernel smoothing": "Estimate p(x, t) by a Gaussian bump of width s on each point, and condition on x.",
    "Networks": "Let the data choose the basis too. The loss is still the squared error, but it has no closed form.",
}
METHODS = {
    "Least squares": (r"w_{\mathrm{ML}} = (\Phi^\top \Phi)^{-1} \Phi^\top t", "none"),
    "Ridge (MAP)": (r"w_{\mathrm{MAP}} = (\Phi^\top \Phi + \lambda I)^{-1} \Phi^\top t", "none"),
    "Bayesian regression": (r"y = \phi^\top m, \ m = \beta S \Phi^\top t", r"\beta^{-1} + \phi^\top S \phi"),
    "Gaussian process": (r"y = k^\top C^{-1} t", r"c - k^\top C^{-1} k"),
    "Neural network": (r"y = z^\top v, \ z = (1, h(W \phi))", "none"),
    "Nadaraya–Watson": (r"y = \sum_n \kappa_n t_n", r"s^2 + \sum_n \kappa_n t_n^2 - y^2"),
}


@styled
def plot_slide(slide: "Slide") -> Figure:
    """One of `zoo.formulas().slides`."""
    fig, axes = subplots(len(slide.panels), slide.columns, height=2.1 if len(slide.panels) > 2 else None)
    for ax, panel in zip(axes, slide.panels, strict=True):
        if panel.surface is not None:
            fig.colorbar(ax.contourf(panel.x, panel.x, panel.surface, 8, cmap="Blues"), ax=ax)
        if panel.band is not None:
            ax.fill_between(panel.x, *panel.band, color=BLUE, alpha=0.2, linewidth=0)
        if panel.truth is not None:
            ax.plot(panel.x, panel.truth, color=GREY, linestyle="--", linewidth=1)
        for curve in panel.curves:
            several = len(panel.curves) > 1
            ax.plot(
                panel.x, curve, **({"linewidth": 1} if several else {"color": BLUE if panel.surface is None else RED})
            )
        for name, curve in panel.named.items():
            ax.plot(panel.x, curve, label=name)
        for x, y in panel.bells:
            ax.fill_betweenx(y, x.min(), x, color=ORANGE, alpha=0.5)
        if panel.points is not None:
            ax.plot(*panel.points, "o", color=INK, markersize=3.5)
        if panel.named:
            ax.legend()
        ax.set(title=panel.title, xlabel=panel.axes[0], ylabel=panel.axes[1], ylim=panel.limits)
        few_ticks(ax.xaxis, ax.yaxis)
        if slide.columns > 3:
            ax.set_xticks(np.linspace(panel.x[0], panel.x[-1], 3))
    return fig


def page(result: "Formulas") -> Page:
    def formula(text: str) -> Block:
        return text if text == "none" else inline_maths(text)

    methods = pd.DataFrame(METHODS, index=["estimate", "predictive variance"]).T
    overview = table(methods, "The six methods in a line each.", formats=dict.fromkeys(methods, formula))
    topics = dict.fromkeys(row.topic for row in result.rows)
    chains, draws = result.trial.shape
    return Page(
        kind="Formulas",
        title="Regression, from least squares to Gaussian processes",
        verdict=result.verdict,
        summary=[
            result.summary,
            "The numbers are for N = 6 noisy points of sin 2πx + 1, M = 3 powers of x, α = 2 and β = 25, so that"
            " λ = α/β and σ² = 1/β. Φ is N×M, with a row φ(x) for each point. In the figures the dashed line is the"
            " true function.",
        ],
        advice=result.trial.advice(),
        facts={
            "MCMC draws": f"{chains} × {draws:,}",
            "Statistics tested": result.trial.agreement.tests,
            "Seed": result.seed,
        },
        sections=[Section("Overview", [overview]), *(Section(topic, list(_topic(result, topic))) for topic in topics)],
    )


def _topic(result: "Formulas", topic: str) -> Iterator[Block]:
    yield OPENINGS.get(topic, "")
    if topic == "Gaussian processes":
        notation = inline_maths(r"G = k(X, X) + \sigma^2 I, \ B = k(X_*, X)")
        yield paragraph("For a general kernel, ", notation, ". The example has a Gaussian kernel and a mean of 2.")
    for row in result.rows:
        if row.topic == topic:
            yield from _entry(row)
    for slide in result.slides:
        if slide.topic == topic:
            yield heading(slide.title)
            yield figure(plot_slide(slide), slide.caption, alt=f"{slide.title}, in {len(slide.panels)} panels.")
    if topic == "Kernels":
        yield heading("Features against the kernel")
        caption = (
            "One Gram matrix of 40 rows and 100 inputs, timed on this machine. Where a time is scaled up, the first"
            " 20,000 features were built. The kernel's cost does not grow with the degree."
        )
        yield table(result.costs, caption, formats=dict.fromkeys(["ms, features", "ms, kernel"], ",.2f"))


def _entry(row: "Row") -> Iterator[Block]:
    entry, outcome = row.entry, row.outcome
    route = getattr(entry, "route", "MCMC")
    yield heading(entry.title)
    yield maths(entry.latex)
    sides = {"The formula": outcome.stated, f"By {route}": outcome.found}
    numbers = pd.DataFrame(
        [{key or "value": _numbers(x) for key, x in side.items()} for side in sides.values()], list(sides)
    )
    yield table(numbers, join(badge(outcome.verdict), " ", outcome.detail[0].upper(), outcome.detail[1:], "."))
    for misprint, found in row.misprints:
        fate = {"fail": "Rejected", "pass": "NOT rejected", "inconclusive": "Not settled"}[found.verdict]
        yield notice("A common misprint: ", inline_maths(misprint.latex), f". {misprint.why} {fate}: {found.detail}.")


def _numbers(values: Array) -> str:
    flat = np.ravel(values)
    text = ", ".join(
        f"{round(value, 10) + 0.0:.7g}" if flat.size == 1 else f"{round(value, 10) + 0.0:.4g}" for value in flat[:SHOWN]
    )
    return text.replace("-", "−") + (", …" if flat.size > SHOWN else "")
