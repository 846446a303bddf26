"""The page of `validate`: the default fit, then each leg."""

from typing import TYPE_CHECKING

import pandas as pd

from zoo.reporting.figures.chains import convergence_section
from zoo.reporting.html.blocks import Block, badge, bullets, details, heading, join, table
from zoo.reporting.html.page import Page, Section

from .check import agreement_section, tested_run, tests_section
from .fit import sections

if TYPE_CHECKING:
    from zoo.studies.validate.study import Outcome, Validation


def page(result: "Validation") -> Page:
    own = sections(result.fit, "fit", "convergence", "prediction", "model")
    model, engine = result.legs["model"], result.legs["engine"]
    return Page(
        kind="Validation",
        title=result.title,
        verdict=result.verdict,
        scope=result.scope,
        summary=[
            join(f"{name.capitalize()} leg: ", badge(leg.verdict), f" {leg.summary()[0]}")
            for name, leg in result.legs.items()
        ],
        advice=[*model.advice(), *engine.advice()],
        model_check=result.fit.model_check,
        facts={
            "Model": repr(result.model),
            "Rows": len(result.data),
            "Family": result.fit.model.family_name,
            "Closed form": result.model.refereed_by or None,
            "Tests": model.trial.agreement.tests + engine.trial.agreement.tests,
            "Seed": str(result.seed),
        },
        sections=[
            own["fit"],
            _model_leg(model),
            _engine_leg(engine),
            own["convergence"],
            own["prediction"],
            own["model"],
        ],
    )


def _verdict(leg: "Outcome") -> list[Block]:
    return [badge(leg.verdict, f"{leg.verdict}: {leg.scope}" if leg.scope else None), bullets(leg.summary())]


def _model_leg(leg: "Outcome") -> Section:
    blocks: list[Block] = ["Is the PyMC model the one that the closed form solves?", *_verdict(leg)]
    if leg.trial.sample.draws:
        run = tested_run(leg)
        key = f"The draws are of the PyMC model, by {leg.sampler}, and the reference is the closed form."
        if run.draws.keys() & {"f", "f_at"}:
            key += " f is the function at a few inputs."
        agreement, tests = agreement_section(leg, run, key), tests_section(leg)
        blocks += [heading(agreement.title), *agreement.blocks, details("Every test", tests.blocks)]
        blocks.append(details("Convergence of this leg's chains", convergence_section(run).blocks))
    return Section("Model leg", blocks)


def _engine_leg(leg: "Outcome") -> Section:
    chains, draws = leg.trial.shape
    question = f"Is the default fit the posterior of the PyMC model? These are {chains} × {draws:,} of its draws"
    blocks: list[Block] = [f"{question}, by the sampler “{leg.sampler}”.", *_verdict(leg), *tests_section(leg).blocks]
    rows = [(each.what, f"{each.error:.1g} {each.unit}", each.tolerance, each.agrees) for each in leg.comparisons]
    frame = pd.DataFrame(rows, columns=["compared", "largest difference", "allowed", "result"])
    marks = {"result": lambda agrees: badge("pass", "agrees") if agrees else badge("fail", "off")}
    caption = "Two routes to the same numbers at the same draws, so there is no Monte Carlo error between them."
    return Section(
        "Engine leg", [*blocks, heading("At those draws"), table(frame, caption, formats=marks, index=False)]
    )
