"""The page of `validate`: the default fit, then each leg."""

from typing import TYPE_CHECKING

import pandas as pd

from zoo.reporting.figures.chains import convergence_section, first_screen
from zoo.reporting.html.blocks import Block, badge, bullets, details, heading, notice, paragraph, table
from zoo.reporting.html.page import Page, Section
from zoo.tables.names import counted

from .calls import Call
from .check import agreement_section, tested_run, tests_section
from .fit import sections
from .provenance import model_blocks, repeat_section

if TYPE_CHECKING:
    from zoo.studies.validate.study import Outcome, Validation

QUESTIONS = {
    "model": "Is the PyMC model the one that the closed form solves?",
    "engine": "Is the default fit the posterior of that PyMC model?",
}


def page(result: "Validation") -> Page:
    def shows_chains(leg: "Outcome") -> bool:
        """Of a whole zoo's pages, they would be a third in time and size."""
        return not result.options["brief"] or leg.verdict != "pass"

    own = sections(result.fit, "fit", "convergence", "prediction")
    model, engine = result.legs["model"], result.legs["engine"]
    options = {"model": repr(result.model), **result.options, "seed": result.seed}
    fitted = len(result.fit.data)
    shown = f"the default fit to {'all' if fitted == len(result.data) else 'a subset of'} {counted(fitted, 'row')}"
    if (inputs := len(result.fit.data.features)) < len(result.data.features):
        shown += f", with {inputs} of the {len(result.data.features):,} inputs"
    return Page(
        kind="Validation",
        title=result.title,
        verdict=result.verdict,
        scope=result.scope,
        summary=[*(_answer(name, leg) for name, leg in result.legs.items()), _own_diagnosis(result, shown)],
        advice=[*model.advice(), *engine.advice()],
        model_check=result.model_check,
        facts={
            "Model": repr(result.model),
            "Rows": len(result.data),
            "Closed form": result.model.refereed_by or None,
            "Tests": model.trial.agreement.tests + engine.trial.agreement.tests,
            "Seed": str(result.seed),
        },
        sections=[
            Section("Fit", [_which_fit(result, shown), *own["fit"].blocks]),
            _model_leg(model, with_chains=shows_chains(model)),
            _engine_leg(engine, with_chains=shows_chains(engine) and not result.tested_fit),
            Section("Convergence", [f"This describes {shown}, which is the one plotted.", *own["convergence"].blocks]),
            own["prediction"],
            Section("Model", model_blocks(result.fit)),
            repeat_section(Call("validate", result.data, options, [result.model])),
        ],
    )


def _answer(name: str, leg: "Outcome") -> Block:
    return paragraph(f"{name.capitalize()} leg. {QUESTIONS[name]} ", badge(leg.verdict), f" {leg.summary()[0]}")


def _own_diagnosis(result: "Validation", shown: str) -> Block:
    """Where the legs tested another fit, or the plotted one is in doubt, the verdict does not speak for it."""
    diagnosis = result.fit.diagnosis
    if result.tested_fit and diagnosis.verdict == "pass":
        return ""
    headline = first_screen(diagnosis, result.fit.sampler)["headline"]
    return paragraph(f"Plotted is {shown}, with its own diagnosis: ", badge(diagnosis.verdict), f" {headline}.")


def _which_fit(result: "Validation", shown: str) -> Block:
    if result.tested_fit:
        return f"This is {shown}. The engine leg tests its draws."
    return notice(f"This is {shown}. The engine leg tests another fit: it was {result.legs['engine'].scope}.")


def _verdict(name: str, leg: "Outcome") -> list[Block]:
    verdict = badge(leg.verdict, f"{leg.verdict}: {leg.scope}" if leg.scope else None)
    return [QUESTIONS[name], verdict, bullets(leg.summary())]


def _chains(leg: "Outcome") -> Block:
    return details("Convergence of this leg's own chains", convergence_section(tested_run(leg)).blocks)


def _model_leg(leg: "Outcome", with_chains: bool) -> Section:
    blocks = _verdict("model", leg)
    if leg.trial.sample.draws:
        run = tested_run(leg)
        key = f"The draws are of the PyMC model, by {leg.sampler}, and the reference is the closed form."
        if run.draws.keys() & {"f", "f_at"}:
            key += " f is the function at a few inputs."
        agreement = agreement_section(leg, run, key)
        blocks += [heading(agreement.title), *agreement.blocks, details("The tests", tests_section(leg).blocks)]
        blocks.append(_chains(leg) if with_chains else "")
    return Section("Model leg", blocks)


def _engine_leg(leg: "Outcome", with_chains: bool) -> Section:
    chains, draws = leg.trial.shape
    rows = [(each.what, f"{each.error:.1g} {each.unit}", each.tolerance, each.agrees) for each in leg.comparisons]
    frame = pd.DataFrame(rows, columns=["compared", "largest difference", "allowed", "result"])
    marks = {"result": lambda agrees: badge("pass", "agrees") if agrees else badge("fail", "off")}
    caption = "Two routes to the same numbers at the same draws, so there is no Monte Carlo error between them."
    return Section(
        "Engine leg",
        [
            *_verdict("engine", leg),
            f"Tested are {chains} × {draws:,} draws, by the sampler “{leg.sampler}”.",
            *tests_section(leg).blocks,
            heading("At those draws"),
            table(frame, caption, formats=marks, index=False),
            _chains(leg) if with_chains else "",
        ],
    )
