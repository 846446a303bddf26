"""From what a model check found to advice, and to one fit that follows it."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from zoo.diagnostics.adequacy.findings import Finding, Remedy, in_formula
from zoo.diagnostics.adequacy.regression import Leftover, with_intercept
from zoo.diagnostics.adequacy.residuals import Residuals
from zoo.models import FAMILIES, GLM, HasFamily, Method, as_method, methods
from zoo.tables.terms import split_outside

from .commands import fit_command
from .fitted import Fitted

MOST_SMOOTHS = 5  # that stand in for a method which is not linear
MOST_NAMED = 20  # inputs in a formula, past which a dot stands for them
STRUCTURED = re.compile(r"s\(.*|\(.*\|.*\)")  # a smooth or a grouping


@dataclasses.dataclass
class Plan:
    """A fit in the making."""

    model: Method
    family: str
    target: str
    terms: list[str]
    rescaled: bool = False
    changed: bool = False

    def formula(self, every: Sequence[str]) -> str:
        """`every` input of the table, where a dot is known to stand for just those."""
        terms, present, dotted = self.terms, set(self.terms), set(every)
        if len(present & dotted) > MOST_NAMED:
            rest = " - ".join([".", *(name for name in every if name not in present)])
            terms = [rest, *(term for term in terms if term not in dotted)]
        return f"{self.target} ~ {' + '.join(terms) or '1'}"


def advised(fit: Fitted, rows: Residuals, findings: Sequence[Finding]) -> tuple[list[str], str]:
    """A step for each finding, and the command that takes all those that can be taken at once."""
    findings = [finding for finding in findings if finding.matters]
    if not findings:
        return [], ""
    plan, steps = Plan(fit.given, fit.model.family_name, *_written(fit)), []
    taken: set[Remedy] = set()
    # The scale comes first, and another method last, since it may not take the terms that the others add.
    for finding in sorted(findings, key=lambda each: (bool(each.remedy.model), not each.remedy.rescales)):
        remedy = finding.remedy
        if remedy in taken:
            continue
        if remedy.family == plan.family:
            steps.append(f"{remedy.words}.")
        elif _waits(finding, plan, findings[0]):
            step = finding.failing_that()
            steps.append(step + (f": {' + '.join(remedy.terms)}." if remedy.terms and not remedy.model else "."))
        else:
            spec = _apply(fit, plan, remedy)
            taken.add(remedy)
            steps.append(f"{remedy.words}: {spec}." if spec else f"{remedy.words}.")
    if not plan.changed:
        return steps, ""
    model = _able(fit, rows, plan)  # first, since it may change the plan's terms
    whole_file = fit.data.source and not fit.data.options.keys() & {"features", "formula"}
    command = fit_command(fit, model, plan.formula(_written(fit)[1] if whole_file else []))
    return [*steps, f"Fit again, and read the new check: {command}"], command


def _waits(finding: Finding, plan: Plan, first: Finding) -> bool:
    """Whether a remedy clashes with those already taken, or they may well make it needless."""
    if finding.remedy.model:
        return plan.changed
    if finding.kind in ("curve", "interaction") and not finding.remedy.rescales:
        return plan.rescaled and first.kind in ("counts", "range")  # a link bends the mean, and makes terms interact
    return plan.rescaled and (finding.remedy.rescales or finding.kind in ("zeros", "influence"))


def _written(fit: Fitted) -> tuple[str, list[str]]:
    """The formula's target, and what its top-level plus signs join. Data with no formula get the plain one."""
    data = fit.data
    if data.formula is None:
        return in_formula(data.target_column), [*map(in_formula, data.encoding.names)]
    target, *terms = split_outside(data.formula, "+~")
    return target, [term for term in terms if term]


def _apply(fit: Fitted, plan: Plan, remedy: Remedy) -> str:
    """Change the plan, and say how in the zoo's terms. Nothing changes if the remedy is words alone."""
    spec = ""
    if remedy.family and not (fit.data.transformed and FAMILIES[remedy.family].discrete):
        if not fit.data.extras.keys() <= set(FAMILIES[remedy.family].accepts):
            return ""
        plan.family, plan.rescaled, spec = remedy.family, True, f'family="{remedy.family}"'
    elif remedy.target and not fit.data.extras.keys() & {"se", "offset"}:  # those are on the target's old scale
        spec = plan.target = remedy.target.format(in_formula(fit.data.target_column))
        plan.rescaled = True
    elif remedy.wider_prior:
        plan.model = _with_defaults(fit.given)
        if plan.model == fit.given:
            return ""
        spec = f"{plan.model!r} scales what is left out to the data"
    elif remedy.model and (model := _stand_in(fit, remedy)):
        plan.model, plan.terms, spec = model, [*map(in_formula, fit.data.encoding.names)], repr(model)
    elif remedy.terms:
        spec = _add(plan, remedy)
    plan.changed |= bool(spec)
    return spec


def _add(plan: Plan, remedy: Remedy) -> str:
    def bare(term: str) -> str:
        return re.sub(r"[\s`]|,\s*k\s*=\s*\d+", "", term)

    (term,), present = remedy.terms, [*map(bare, plan.terms)]
    if bare(term) in present and re.fullmatch(r"s\([^,]*\)", term):  # the smooth is there, but too stiff
        term = f"{term[:-1]}, k=60)"
    gone = {bare(term), *map(bare, remedy.without)}
    kept = [each for each in plan.terms if bare(each) not in gone]
    grouped = re.fullmatch(r"\(.*(\|.*\))", bare(term))
    if term in plan.terms or (grouped and any(bare(each).endswith(grouped[1]) for each in kept)):
        return ""  # a grouping can stand only once, so the user must merge the two
    plan.terms = [*kept, term]
    return term


def _stand_in(fit: Fitted, remedy: Remedy) -> Method | None:
    """The remedy's method, if it is another and can take these data."""
    model, encoding = as_method(remedy.model), fit.data.encoding
    if remedy.kernel:
        kernels = ["Linear()"]
        for smooth in encoding.smooths:
            inputs = list(dict.fromkeys(name for d in smooth.columns for name in encoding.sources[d]))
            kernels.append(f"Periodic(period={smooth.period}, {inputs=})" if smooth.period else f"SE({inputs=})")
        model = as_method(f"{type(model).__name__}(kernel={' + '.join([*kernels, remedy.kernel])})")
    plain = fit.model.family_name in ("gaussian", "student") and not encoding.groupings and not fit.data.extras
    return model if plain and model != fit.given else None


def _with_defaults(model: Method) -> Method:
    """With its structure, which is its basis, family and the like, but none of its numbers and priors."""
    kept = {name: getattr(model, name) for name in ("basis", "family") if hasattr(model, name)}
    default = methods().get(model.name)
    return default(**kept) if default and model.in_zoo else model


def _able(fit: Fitted, rows: Residuals, plan: Plan) -> Method:
    """The plan's method if it takes the plan's family and terms, and otherwise a GLM that is as flexible."""
    model = plan.model
    if model == fit.model:  # it was given in full, for these terms and this scale
        model = _with_defaults(model)
    structured = any(map(STRUCTURED.fullmatch, plan.terms))
    if not structured or {"smooths", "groups"} <= set(model.accepts):
        if plan.family == fit.model.family_name and not isinstance(model, HasFamily):
            return model
        if plan.family == model.family_name or (plan.family == fit.model.family_name and model == fit.given):
            return model
        if isinstance(model, HasFamily):
            return model.in_family(plan.family)
    if plan.model == fit.given and _bends(rows):
        smooth = [in_formula(each.name) for each in rows.variables if each.is_quantity and each.levels >= 10]
        plan.terms = [f"s({term})" if term in smooth[:MOST_SMOOTHS] else term for term in plan.terms]
    return GLM(family=None if plan.family == "gaussian" and not rows.target.two_valued else plan.family)


def _bends(rows: Residuals) -> bool:
    """Whether the predictions are far from linear in the terms."""
    left = Leftover.of(rows.prediction.values, with_intercept(rows.design))
    return bool(np.mean(left.z**2) > 0.05 * np.mean(rows.sd**2))
