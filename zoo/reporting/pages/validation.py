"""The page of `validate`."""

from typing import TYPE_CHECKING

from zoo.inference.fitting import Fit
from zoo.reporting.figures.chains import convergence_section
from zoo.reporting.html.page import Page

from .check import agreement_section, tested_run, tests_section, verdict_page
from .fit import sections

if TYPE_CHECKING:
    from zoo.studies.validate.study import Validation


def validation_page(result: "Validation", fit: Fit) -> Page:
    run, borrowed = tested_run(result), sections(fit, "fit", "prediction", "model")
    facts = {"Model": repr(result.model), "Rows": len(result.data), "Referee": result.model.refereed_by or None}
    key = "The draws are of the textbook PyMC model, and the reference is the method's algebra."
    key += " f is the function at a few inputs." * ("f" in run.draws)
    key += " y is a new observation at a row's inputs, as the fit predicts it." * ("y" in run.draws)
    parts = [borrowed["fit"], agreement_section(result, run, key), tests_section(result), convergence_section(run)]
    return verdict_page("Validation", result, facts, [*parts, borrowed["prediction"], borrowed["model"]])
