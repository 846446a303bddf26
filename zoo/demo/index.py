"""The demo's first page: what the zoo is, where to start, and the methods ranked on each data set."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from zoo.diagnostics.diagnosis import worst
from zoo.models import Verdict
from zoo.reporting.html.blocks import Block, details, link, table
from zoo.reporting.html.page import Page, Section
from zoo.reporting.pages.index import grid, tally, verdicts_section

from .exhibits import CO2, MORE, SINE, START, Exhibit

ABOUT = (
    "bayes-zoo is a collection of Bayesian regression methods, from least squares to Gaussian processes and neural"
    " nets. Each is a PyMC model, and is checked against a closed form: the answer worked out by algebra. The same"
    " tools check your own PyMC models, samplers and traces."
    " The page of each fit or study ends with the command that repeats it."
)
DATA_SETS = {
    SINE: "Simulated data: sin(2πx) with noise. Each method was validated on them, and its card leads to that test.",
    CO2: "Real data: monthly CO₂ in the air, from 1958 to 2001. Each method was fitted, but not validated again. The"
    " ranking is for filling in a missing month between known ones, and says little of forecasts.",
}
SETTINGS = "Methods that take a basis have a polynomial of degree 5, and glm is a straight line."


def verdict(exhibits: Sequence[Exhibit]) -> Verdict:
    """The worst, but for that of a page which shows a fault on purpose."""
    return worst(_verdicts(exhibits))


def _verdicts(exhibits: Sequence[Exhibit]) -> list[Verdict]:
    """One for each page, though it may have two cards."""
    return list({each.path: each.verdict for each in exhibits if each.verdict and not each.on_purpose}.values())


def page(exhibits: Sequence[Exhibit], seed: int) -> Page:
    groups = {name: [each for each in exhibits if each.group == name] for name in (START, SINE, CO2, MORE)}
    cards = {name: grid(each.card for each in group) for name, group in groups.items()}
    return Page(
        kind="Demo",
        title="A tour of the zoo",
        headline="Bayesian regression in PyMC, checked against the algebra",
        summary=[ABOUT],
        facts={"Pages by verdict, without the faulty trace": tally(_verdicts(exhibits)), "Seed": str(seed)},
        sections=[
            Section(START, [cards[START]]),
            verdicts_section(),
            *(
                Section(name, [f"{text} {SETTINGS}", *_ranking(groups[name]), cards[name]])
                for name, text in DATA_SETS.items()
            ),
            Section(MORE, [cards[MORE]]),
        ],
    )


def ranked(pointwise: pd.DataFrame) -> pd.DataFrame:
    """From a column of held-out log densities for each method: its sum, its gap from the best, and the gap's error."""
    elpd = pointwise.sum().sort_values(ascending=False, kind="stable")
    gaps = pointwise.sub(pointwise[elpd.index[0]], axis=0)
    columns = {"elpd": elpd, "behind the best": -gaps.sum(), "standard error": np.sqrt(len(gaps) * gaps.var())}
    return pd.DataFrame(columns, index=elpd.index)


def _ranking(exhibits: Sequence[Exhibit]) -> list[Block]:
    scored = {each.title: each.held_out for each in exhibits if each.held_out}
    links = {each.title: link(each.title, each.path.name) for each in exhibits}
    pointwise = pd.DataFrame({name: held_out.table["elpd"] for name, held_out in scored.items()})
    ranking = ranked(pointwise).rename_axis("method")
    how = pd.DataFrame(
        [(scored[name].method, scored[name].table["pareto_k"].max()) for name in ranking.index],
        ranking.index,
        ["left out by", "largest k̂"],
    )
    caption = (
        f"Ranked by leave-one-out. Each of the {len(pointwise):,} rows was predicted from the others, and elpd sums the"
        " log densities of those predictions: higher is better. A gap under 4, or under two standard errors, is a tie."
    )
    psis = (
        "PSIS (Pareto-smoothed importance sampling) leaves a row out by reweighting the fit's draws. Where k̂ is over"
        " about 0.7 it flatters that row. No sampler was run again here to mend that, as zoo compare would do."
    )
    return [
        table(ranking, caption, formats={"method": links.get, **dict.fromkeys(ranking.columns, "z,.1f")}),
        details("How each was scored", [table(how, psis, formats={"largest k̂": ".2f"})]),
    ]
