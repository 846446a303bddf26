"""The catalogue of formulas as a page to lecture from."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from markupsafe import Markup

from zoo.catalogue import counting
from zoo.catalogue.checking import OPPOSITE, Formulas, Outcome, Row
from zoo.catalogue.lecture import Slide
from zoo.models import Array
from zoo.reporting.figures.lecture import plot_slide
from zoo.reporting.html.blocks import (
    Block,
    badge,
    bullets,
    details,
    figure,
    heading,
    inline_maths,
    join,
    link,
    maths,
    notice,
    paragraph,
    table,
)
from zoo.reporting.html.page import Page, Section
from zoo.tables.names import counted

TITLE = "Regression, from least squares to Gaussian processes"
FATES = {"fail": "Rejected", "pass": "NOT rejected", "inconclusive": "Not settled"}  # of a misprint, by its check
SHOWN = 4  # numbers from each route
OPENINGS = {
    "Least squares": "Choose basis functions φ, and the weights that bring Φw nearest to the targets t.",
    "Penalties": "A flexible basis fits the noise too. A price on the size of the weights holds it back.",
    "Bayesian regression": "Read the penalty as a prior, and keep every w that the data allow instead of the best one.",
    "Logistic regression": "With yes/no targets the posterior has no closed form, so put a Gaussian at its mode. The"
    " example is 40 points with p(t = 1) = σ(0.5 + 1.5x), where σ is the logistic function, and α = 1/4.",
    "The dual form": "The solution needs the features only through inner products, so solve for a weight per row.",
    "Kernels": "A kernel gives those inner products without the features, and says which functions are likely.",
    counting.TOPIC: "Wherever a method needs its features only through inner products, a kernel can take their place."
    " This is the kernel trick: with d inputs, a polynomial of degree q costs no more than a straight line.",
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


def page(result: Formulas) -> Page:
    chains, draws = result.trial.shape
    return Page(
        kind="Formulas",
        title=TITLE,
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
        sections=[
            Section("Contents", list(_contents(result))),
            Section("Overview", [overview()]),
            *(Section(topic, list(_topic(result, topic, rows))) for topic, rows in result.topics.items()),
            Section(
                "Misprints",
                [
                    "Each of these is wrong, and was put through the check of the formula that it links to.",
                    _misprints(result),
                ],
            ),
        ],
    )


def overview() -> Block:
    """The methods' estimates and predictive variances, side by side."""

    def formula(text: str) -> Block:
        return text if text == "none" else inline_maths(text)

    methods = pd.DataFrame(METHODS, index=["estimate", "predictive variance"]).T
    return table(methods, "The six methods in a line each.", formats=dict.fromkeys(methods, formula))


def slide_figure(slide: Slide) -> Block:
    return figure(plot_slide(slide), slide.caption, alt=f"{slide.title}, in {counted(len(slide.panels), 'panel')}.")


def misprint_notices(row: Row) -> Iterator[Block]:
    for misprint, found in row.misprints:
        fate = f"{FATES[found.verdict]}: {found.detail}"
        yield notice("A common misprint: ", inline_maths(misprint.latex), f". {misprint.why} {fate}.")


def _anchor(kind: str, title: str) -> str:
    """`kind` keeps a formula, a figure and a topic of one title apart."""
    return Section(f"{kind} {title}", ()).anchor


def _heading(kind: str, title: str) -> Block:
    return Markup('<div id="{}">{}</div>').format(_anchor(kind, title), heading(title))


def _link(kind: str, title: str) -> Block:
    return link(title, f"#{_anchor(kind, title)}")


def _contents(result: Formulas) -> Iterator[Block]:
    for topic, rows in result.topics.items():
        entries = [_link("formula", row.entry.title) for row in rows]
        entries += [join("Figure: ", _link("figure", slide.title)) for slide in _slides(result, topic)]
        yield details(f"{topic}: {counted(len(rows), 'formula')}", [bullets(entries)])
    yield paragraph("The ", link("misprints", "#misprints"), " are listed together at the end.")


def _misprints(result: Formulas) -> Block:
    def fate(found: Outcome) -> Block:
        return badge(OPPOSITE[found.verdict], FATES[found.verdict].lower())

    return bullets(
        join(_link("formula", row.entry.title), ": ", inline_maths(misprint.latex), f". {misprint.why} ", fate(found))
        for row in result.rows
        for misprint, found in row.misprints
    )


def _slides(result: Formulas, topic: str) -> list[Slide]:
    return [slide for slide in result.slides.values() if slide.topic == topic]


def _topic(result: Formulas, topic: str, rows: list[Row]) -> Iterator[Block]:
    yield OPENINGS.get(topic, "")
    if topic == "Gaussian processes":
        notation = inline_maths(r"G = k(X, X) + \sigma^2 I, \ B = k(X_*, X)")
        yield paragraph("For a general kernel, ", notation, ". The example has a Gaussian kernel and a mean of 2.")
    for row in rows:
        yield from _entry(row)
    for slide in _slides(result, topic):
        yield _heading("figure", slide.title)
        yield slide_figure(slide)
    if topic == counting.TOPIC:
        yield heading("Features against the kernel")
        caption = (
            f"One Gram matrix of {counting.TIMED_ROWS} rows and {counting.MANY_INPUTS} inputs, timed on this machine."
            f" Where a time is scaled up, the first {counting.MOST_BUILT:,} features were built. The kernel's cost"
            " does not grow with the degree."
        )
        yield table(result.costs, caption, formats=dict.fromkeys(["ms, features", "ms, kernel"], ",.2f"))


def _entry(row: Row) -> Iterator[Block]:
    entry, outcome = row.entry, row.outcome
    yield _heading("formula", entry.title)
    yield maths(entry.latex)
    sides = {"The formula": outcome.stated, f"By {entry.route}": outcome.found}
    numbers = pd.DataFrame(
        [{key or "value": _numbers(x) for key, x in side.items()} for side in sides.values()], list(sides)
    )
    yield table(numbers, join(badge(outcome.verdict), " ", outcome.detail[0].upper(), outcome.detail[1:], "."))
    yield from misprint_notices(row)


def _numbers(values: Array) -> str:
    flat = np.round(np.ravel(values), 10) + 0.0  # so that no zero has a sign
    digits = 7 if flat.size == 1 or not (flat % 1).any() else 4  # a count is shown in full
    text = ", ".join(f"{value:.{digits}g}" for value in flat[:SHOWN])
    return text.replace("-", "−") + (", …" if flat.size > SHOWN else "")
