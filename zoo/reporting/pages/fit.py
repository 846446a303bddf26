"""The page for a fit."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.diagnostics.convergence import elements
from zoo.diagnostics.diagnosis import listed
from zoo.inference.fitting import Fit
from zoo.reporting.figures.chains import convergence_section, first_screen
from zoo.reporting.figures.curves import curve_figure, effects_figure, parts_figure
from zoo.reporting.figures.groups import MOST_GROUPINGS, group_blocks
from zoo.reporting.figures.interactions import interactions, interactions_figure
from zoo.reporting.figures.maps import coordinates, map_figure, numeric_inputs
from zoo.reporting.figures.marginals import MOST_ROWS, posterior_section
from zoo.reporting.figures.predictive import prediction_blocks
from zoo.reporting.figures.residuals import relevance_figure, residuals_figure
from zoo.reporting.figures.sensitivity import sensitivity_section
from zoo.reporting.figures.smooths import mapped_inputs, smooth_blocks
from zoo.reporting.figures.view import View, as_view
from zoo.reporting.html.blocks import Block, notice, table
from zoo.reporting.html.page import Page, Section
from zoo.reporting.words import rounded

from .provenance import model_section

LONG_TITLE = 48  # characters of a model's text


def page(fit: Fit) -> Page:
    view, data = View(fit), fit.data
    found: dict[str, object] = {"Data": Path(data.source).name} if data.source else {}
    found |= {
        "Rows": fit.posterior.total_rows,
        "Inputs": len(view.inputs),
        **{f"Levels of {group.grouping.name}": group.grouping.levels for group in view.groups[:MOST_GROUPINGS]},
        "Family": f"{view.family.name}, {view.family.link} link",
        "Sampler": fit.sampler,
        "Seed": str(fit.seed),
    }
    if fit.evidence:
        found[f"Log evidence ({fit.evidence.kind})"] = rounded(fit.evidence.value, 0.1)
    answer = first_screen(fit.diagnosis, fit.sampler)
    return Page(
        kind="Fit",
        title=title(view),
        **answer,
        model_check=fit.model_check,
        facts=found,
        sections=list(sections(view).values()),
    )


def title(fit: Fit | View) -> str:
    view = as_view(fit)
    model = repr(view.fit.given).removesuffix("()")
    name = model if len(model) <= LONG_TITLE else type(view.fit.given).__name__
    return f"{view.fit.data.target} from {listed(view.fit.data.encoding.names) or 'no input'}, by {name}"


def _function_blocks(view: View) -> list[Block]:
    """The fitted function: a curve along the only input, or else each input's effect and those of pairs."""
    if not view.inputs:
        return []
    if view.is_curve:
        return [curve_figure(view), parts_figure(view)]
    try:
        return _effect_blocks(view)
    except ValueError as error:  # a term such as log(a − b) has no value at some mixtures of two rows
        return [
            notice(f"The inputs' effects are not drawn. That takes rows in which one input is changed, and {error}.")
        ]


def _effect_blocks(view: View) -> list[Block]:
    mapped, pair, maps = mapped_inputs(view), coordinates(view), []
    if not pair and len(view.inputs) == len(numeric_inputs(view)) == 2 and not view.fit.data.encoding.formula:
        pair = view.inputs if view.once(interactions) else []  # a surface that neither input's own effect describes
    if pair and set(pair) not in mapped:
        maps, mapped = [map_figure(view, pair)], [*mapped, set(pair)]
    return [*maps, effects_figure(view), interactions_figure(view, mapped), relevance_figure(view)]


def _fit_section(view: View) -> Section:
    notes = list(view.fit.data.notes)
    if view.fit.streamed:
        notes.append(f"All rows were fitted, but points, checks and fingerprint use the first {len(view.fit.data):,}.")
    figures = [*_function_blocks(view), *smooth_blocks(view), *group_blocks(view), residuals_figure(view)]
    return Section("Fit", [*map(notice, notes), *figures])


def _posterior_section(view: View) -> Section:
    section, fit = posterior_section(view.run), view.fit
    blocks = list(section.blocks)
    if "date" in fit.data.kinds:
        blocks.insert(0, notice("Dates count as days since 1970, so a length along one is in days, a slope per day."))
    if view.family.link != "identity":
        what = "mean" if view.family.link == "log" else "odds"
        blocks.insert(
            0, notice(f"The function is on the {view.family.link} scale: adding d multiplies the {what} by exp(d).")
        )
    if not fit.sample.draws and fit.estimate:
        values = elements({name: np.asarray(x)[None, None] for name, x in fit.estimate.items()}, fit.labels)
        frame = pd.DataFrame({"estimate": {name: x.item() for name, x in values.items()}}).rename_axis("parameter")
        blocks.append(table(frame, "The point estimate alone.", formats={"estimate": _digits}, most=MOST_ROWS))
    return Section(section.title, blocks)


def _digits(value: float) -> str:
    return rounded(value, abs(value) / 1e4)


def _prediction_section(view: View) -> Section:
    blocks, elpd = prediction_blocks(view.checks), view.checks.column("elpd")
    if elpd is not None and np.isfinite(elpd).all():
        blocks.append(notice("Rows are numbered from 1, in the order of the table given."))
    if view.copies is not None:
        counted = "Each row is checked as if it were as many independent observations as its weight."
        blocks.insert(0, notice(f"{counted} Under weights of another kind, such as a survey's, chance allows more."))
    return Section("Prediction", blocks)


SECTIONS: dict[str, Callable[[View], Section]] = {
    "fit": _fit_section,
    "posterior": _posterior_section,
    "convergence": lambda view: convergence_section(view.run),
    "prediction": _prediction_section,
    "sensitivity": lambda view: sensitivity_section(view.sensitivity),
    "model": lambda view: model_section(view.fit),
}


def sections(fit: Fit | View, *keys: str) -> dict[str, Section]:
    """The sections of a fit's page that `keys` name, or all of them, for other pages to use."""
    view = as_view(fit)
    return {key: SECTIONS[key](view) for key in keys or SECTIONS}
