"""What a notebook shows of a result: its verdicts, its table, its equations and its main figure.

These are the report's own blocks. Beyond what printing the result would cost, they cost one figure.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, singledispatch
from importlib import resources
from typing import Any

import pandas as pd
from markupsafe import Markup

from zoo.catalogue import Formulas, Slide
from zoo.diagnostics.adequacy.findings import ModelCheck
from zoo.diagnostics.diagnosis import Diagnosis
from zoo.inference.fitting import Fit
from zoo.models import Method, Verdict
from zoo.studies.batch import Batch
from zoo.studies.calibrate.result import Calibration
from zoo.studies.check.study import Check
from zoo.studies.compare.result import Comparison
from zoo.studies.race.result import Race
from zoo.studies.race.series import KEY, Series
from zoo.studies.validate.study import Validation

from .figures.chains import first_screen
from .figures.curves import curve_figure, effects_figure
from .figures.marginals import plot_marginals, posterior_table
from .figures.view import View
from .html.blocks import (
    Block,
    badge,
    bullets,
    details,
    facts,
    figure,
    join,
    maths,
    notice,
    paragraph,
    second_verdict,
    stack,
    table,
)
from .pages import calibration, check, comparison, fit, formulas, racing, series
from .pages.likelihood import likelihood_blocks
from .pages.rankings import headed

MOST_ROWS = 6  # of a table of tests
SCOPE = ".bayes-zoo" * 3  # repeated, to outrank a notebook's own rules for tables and text
RESET = ":where(:not(math, math *)) { all: revert; }"
CARD = "& { margin: 0; padding: .6rem 1rem; border-radius: 6px; box-sizing: border-box; color-scheme: light; }"
NO_MATHJAX = "tex2jax_ignore mathjax_ignore"  # so that a column named a$b$ appears as typed


def html(result: object) -> str | None:
    """The result as a fragment of HTML; None for one that is only printed."""
    if not (blocks := list(_blocks(result))):
        return None
    return str(Markup('<div class="bayes-zoo {}"><style>{}</style>{}</div>').format(NO_MATHJAX, _css(), stack(blocks)))


@cache
def _css() -> Markup:
    """The reports' styles, nested so that they reach only the result. Like its figure, it is white in any theme."""
    css = (resources.files(__package__) / "html" / "page.css").read_text(encoding="utf-8")
    nested = re.sub(r"(?m)^\s*(:root|body)\b", "&", css)
    return Markup(f"{SCOPE} {{ {RESET}\n{nested}{CARD} }}")


def _title(text: str) -> Block:
    """It is no heading, since that would enter the notebook's table of contents."""
    return Markup('<p class="headline">{}</p>').format(text)


def _answer(
    summary: Sequence[Block],
    verdict: Verdict | None = None,
    scope: str = "",
    headline: str = "",
    advice: Sequence[Block] = (),
) -> Block:
    """The box at the top of a page. The arguments are as in `Page`."""
    mark = badge(verdict, f"{verdict}: {scope}" if scope else None) if verdict else ""
    first = _title(join(mark, " ", headline)) if mark or headline else ""
    steps = [Markup('<p class="next">What to do next</p>'), bullets(advice)] if advice else []
    return Markup('<div class="answer {}">{}</div>').format(verdict or "", stack([first, *summary, *steps]))


def _equations(model: object) -> Block:
    return maths(*model.equations) if isinstance(model, Method) and model.equations else ""


def _furthest_tests(tests: pd.DataFrame, *columns: str) -> Block:
    tests = tests.reset_index(drop=True).dropna(subset="z")
    if tests.empty:
        return ""
    rows = tests.loc[(tests.z.abs() / tests.limit).nlargest(MOST_ROWS).index].rename(columns={"off": "result"})
    marks = {"result": lambda off: badge("fail", "off") if off else badge("pass", "agrees")}
    caption = "The tests nearest to their limits, or furthest past them. z is the error in Monte Carlo errors."
    shown = rows[[*columns, "quantity", "statistic", "result", "z", "limit"]]
    return table(shown, caption, formats={"z": ",.1f", "limit": ".1f", **marks}, index=False)


def _agreement(result: Check) -> list[Block]:
    """The draws under their reference or, where only that was tested, the log evidence beside its claim."""
    if result.trial.agreement.basis == "evidence":
        return list(check.evidence_section(result).blocks)
    return list(check.agreement_section(result, check.tested_run(result)).blocks) if result.trial.sample.draws else []


def _main_figure(view: View) -> Block:
    """The fitted function or, where there is none to draw, the parameters."""
    with suppress(ValueError):  # there is no input, or a term such as log(a − b) has no value when one is varied
        return curve_figure(view) if view.is_curve else effects_figure(view)
    if not view.run.ranked:
        return ""
    return figure(plot_marginals(view.run), "The posterior of each parameter.", "Histograms of the draws")


@singledispatch
def _blocks(result: object) -> Iterator[Block]:
    return iter(())


@_blocks.register
def _diagnosis(result: Diagnosis) -> Iterator[Block]:
    yield _answer([bullets(note.text for note in result.notes)], result.verdict, advice=result.advice)
    if result.table is not None:
        worst_first = result.table.sort_values("r_hat", ascending=False)
        yield table(worst_first, "The highest R-hat first.", formats={"r_hat": ".3f"}, most=MOST_ROWS)


@_blocks.register
def _model_check(result: ModelCheck) -> Iterator[Block]:
    yield second_verdict(result)


@_blocks.register
def _fit(result: Fit) -> Iterator[Block]:
    view = View(result)
    yield _title(fit.title(view))
    yield _answer(**first_screen(result.diagnosis, result.sampler))
    yield second_verdict(result.model_check)
    record = {"Rows": result.posterior.total_rows, "Sampler": result.sampler, "Seed": str(result.seed)}
    if result.evidence:
        record[f"Log evidence ({result.evidence.kind})"] = result.evidence.value
    yield facts(record)
    yield from map(notice, result.data.notes)
    yield posterior_table(view.run) if view.run.scalars else table(result.summary()[["mean"]], "The point estimate.")
    yield _main_figure(view)
    yield _equations(result.model)
    yield from likelihood_blocks(result)


@_blocks.register
def _check(result: Check) -> Iterator[Block]:
    yield _title(result.title)
    yield _answer(result.summary(), result.verdict, result.scope, advice=result.advice())
    yield _furthest_tests(result.table)
    yield from _agreement(result)


@_blocks.register
def _validation(result: Validation) -> Iterator[Block]:
    legs = [
        join(f"{name.capitalize()} leg: ", badge(leg.verdict), " ", leg.summary()[0])
        for name, leg in result.legs.items()
    ]
    advice = [step for leg in result.legs.values() for step in leg.advice()]
    yield _title(f"Validation of {result.title}")
    yield _answer([*map(paragraph, legs)], result.verdict, result.scope, advice=advice)
    yield second_verdict(result.model_check)
    yield _furthest_tests(result.table, "leg")
    yield from _agreement(result.legs["model"]) or _agreement(result.legs["engine"])
    yield _equations(result.model)


@_blocks.register
def _calibration(result: Calibration) -> Iterator[Block]:
    rows = result.table.sort_values("p_value", kind="stable").rename(columns={"p_value": "p-value", "off": "result"})
    marks = {"result": lambda off: badge("fail", "off") if off else badge("pass", "uniform")}
    formats: dict[str, Any] = {"shift": ".2f", "spread": ".2f", "p-value": ".2g", **marks}
    yield _title(f"Calibration of {result.title}")
    yield _answer(result.summary(), result.verdict, result.scope, advice=result.advice())
    yield table(rows, "The furthest from uniform first.", formats=formats, most=MOST_ROWS)
    caption = "The share of truths at or below each rank, less the uniform share. Right fits stay inside the band."
    yield figure(calibration.plot_ranks(result), caption, "Rank ECDFs, within a band")
    yield _equations(result.model)


@_blocks.register
def _comparison(result: Comparison) -> Iterator[Block]:
    known = comparison.HEADINGS | comparison.METHODS
    columns = {name: known[name] for name in ("elpd", "elpd_diff", "dse", "rmse", "diagnosis", "model_check")}
    yield _title(f"Models for {result.data.target_column}, by {result.scheme}")
    yield _answer(result.conclusion)
    yield headed(result.table, columns, "elpd is the summed log density of the held-out rows: higher is better.")
    caption = "Bars are 95% intervals of the difference from the best model."
    yield figure(comparison.plot_ranking(result), caption, "Each model's difference in elpd from the best")
    yield from map(notice, result.remarks)
    for name, model in result.models.items():
        if model.equations:
            yield details(f"The equations of {name}", [_equations(model)])


@_blocks.register
def _race(result: Race) -> Iterator[Block]:
    yield _title(f"Samplers for {result.title}")
    yield _answer(result.conclusion)
    yield racing.ranking(result)
    yield from (notice(f"{entry.name}: {entry.reason}") for entry in result.ranked if entry.reason)
    if result.table.error.notna().any():
        caption = "Each point is a run. A line ends in a circle if it is right, a cross if wrong, and else an arrow."
        yield figure(racing.plot_error_against_time(result), caption, "Each sampler's error against its time")
    yield _equations(result.model)


@_blocks.register
def _series(result: Series) -> Iterator[Block]:
    yield _answer(result.conclusion[1:], headline=result.conclusion[0])
    yield table(result.record, "The number of problems with each outcome.")
    yield figure(series.plot_grid(result), KEY, "A grid of samplers by problems")


@_blocks.register
def _batch(result: Batch) -> Iterator[Block]:
    checks = {name: each.model_check.verdict for name, each in result.results.items() if isinstance(each, Validation)}
    rows = result.table.assign(**{"model check": pd.Series(checks)}) if checks else result.table
    yield _answer([], result.verdict, headline=f"{len(result.results)} models of {result.data.target}")
    yield table(rows, formats={"model check": badge})


@_blocks.register
def _formulas(result: Formulas) -> Iterator[Block]:
    yield _title(formulas.TITLE)
    yield _answer([result.summary], result.verdict, advice=result.trial.advice())
    yield formulas.overview()
    for topic, rows in result.topics.items():
        yield Markup("<p><b>{}</b></p>").format(topic)
        for row in rows:
            yield paragraph(badge(row.outcome.verdict), f" {row.entry.title}, against {row.entry.route}.")
            yield maths(row.entry.latex)
            yield from formulas.misprint_notices(row)


@_blocks.register
def _slide(result: Slide) -> Iterator[Block]:
    yield _title(result.title)
    yield formulas.slide_figure(result)
