"""The page for any trace: PyMC's, nutpie's, NumPyro's or Bambi's, with whatever groups it has."""

import dataclasses
import hashlib

import numpy as np
import xarray as xr

from zoo.diagnostics.adequacy.findings import ModelCheck
from zoo.diagnostics.diagnosis import APPROXIMATIONS, listed
from zoo.inference.commands import shell
from zoo.models import Array, Draws
from zoo.reporting.figures.chains import convergence_section, first_screen
from zoo.reporting.figures.checks import Checks
from zoo.reporting.figures.marginals import posterior_section
from zoo.reporting.figures.predictive import prediction_blocks
from zoo.reporting.figures.run import Run, as_run
from zoo.reporting.figures.sensitivity import MOST_SCALARS, Sensitivity, power_scale, sensitivity_section
from zoo.reporting.html.blocks import Block, code, facts, heading, notice
from zoo.reporting.html.page import Page, Section
from zoo.storage.axes import Axes, Axis, axes_of, positions
from zoo.storage.traces import same_draws, variables

from .provenance import versions
from .trace_check import model_check
from .trace_observed import checks, observations, observed_names

MOST_OBSERVED = 3  # variables
FEW_ROWS = 10  # a variable with a value for each of so few, such as eight schools, is worth showing
GROUPS = ("posterior", "prior", "prior_predictive", "posterior_predictive")


def page(tree: xr.DataTree, source: str | None = None) -> Page:
    """The page for `tree`. `source` is the file that it came from, if any."""
    if not any(variables(tree, group) for group in GROUPS):
        raise ValueError(f"{source or 'this'} is not a trace: it has no posterior or prior group with a draw dimension")
    run, observed = parameters(tree), observed_names(tree)
    checked = [checks(tree, name) for name in observed[:MOST_OBSERVED]]
    title = f"Posterior of {listed(list(run.draws), 4)}" if run.draws else "A trace with no posterior"
    found: dict[str, object] = {"File": source} if source else {}
    if run.draws:
        chains, draws = next(iter(run.draws.values())).shape[:2]
        found |= {"Sampled by": run.sample.sampler, "Draws": f"{chains} × {draws:,}", "Quantities": len(run.scalars)}
    return Page(
        kind="Trace",
        title=title + (f", given {listed(observed)}" if observed and run.draws else ""),
        **first_screen(run.diagnosis),
        model_check=checked_model(tree, run, checked),
        facts=found,
        sections=[
            _posterior_section(tree, run),
            convergence_section(run),
            _prediction_section(run, checked, observed),
            sensitivity_section(sensitivity(tree, run)),
            _provenance_section(tree, source),
        ],
    )


def parameters(tree: xr.DataTree) -> Run:
    """The posterior without its per-row Deterministics. They are still judged, and shown if they alter the verdict."""
    whole, per_row = as_run(tree), _per_row(tree)
    if whole.diagnosis.funnel:
        per_row = [name for name in per_row if name != whole.diagnosis.funnel.members]
    if not per_row or whole.draws.keys() <= set(per_row):
        return whole
    rest = tree.copy()
    rest["posterior"] = xr.DataTree(tree["posterior"].to_dataset().drop_vars(per_row))
    run = as_run(rest)
    return run if run.diagnosis.verdict == whole.diagnosis.verdict else dataclasses.replace(whole, draws=run.draws)


def _per_row(tree: xr.DataTree) -> list[str]:
    """The variables with every axis of some observed one, but for those that a log prior shows to be free."""
    layouts = [axes_of(y.squeeze()) for y in observations(tree).values() if y.size > FEW_ROWS]
    free = variables(tree, "log_prior")

    def along(x: xr.DataArray, layout: Axes) -> bool:
        own = axes_of(x)[2:]
        return len(own) >= len(layout) and all(any(_same_axis(axis, each) for each in own) for axis in layout)

    posterior = variables(tree, "posterior")
    return [name for name, x in posterior.items() if name not in free and any(along(x, each) for each in layouts)]


def _same_axis(one: Axis, other: Axis) -> bool:
    """By name where the user named both, and otherwise by length."""
    return one.name == other.name if one.named and other.named else len(one.index) == len(other.index)


def _posterior_section(tree: xr.DataTree, run: Run) -> Section:
    section = posterior_section(run)
    if left_out := [name for name in _per_row(tree) if name not in run.draws]:
        text = f"Left out, with a value for each observed row: {listed(left_out, 6)}. The verdict covers those too."
        return Section(section.title, [*section.blocks, notice(text)])
    return section


def checked_model(tree: xr.DataTree, run: Run, checked: list[Checks]) -> ModelCheck:
    """The model check, of the observed variables that were `checked` and of the prior."""
    prior = _top_level_prior(tree)
    found = model_check(tree, checked, _leading(run), None if isinstance(prior, str) else prior[1])
    others = observed_names(tree)[MOST_OBSERVED:]
    return dataclasses.replace(found, notes=(*found.notes, f"Not checked: {listed(others)}.")) if others else found


def _prediction_section(run: Run, checked: list[Checks], observed: list[str]) -> Section:
    if not checked:
        text = "The trace holds no observed data, predictions or log-likelihood, so prediction cannot be checked."
        return Section("Prediction", [notice(text)])
    blocks: list[Block] = []
    if run.sample.sampler in APPROXIMATIONS:
        text = (
            "These checks are of the approximation. Leave-one-out takes its draws for the posterior's, so may be off."
        )
        blocks.append(notice(text))
    for each in checked:
        blocks += [heading(each.target)] if len(observed) > 1 else []
        if each.categories:
            text = f"{each.target} is read as categories with no order, so its means, quantiles and residuals are not"
            blocks.append(
                notice(text, ' checked. If it is a count, set attrs["kind"] = "counts" on its observed data.')
            )
        blocks += prediction_blocks(each)
    if any(each.rows[0].startswith("row ") and not isinstance(each.held_out, str) for each in checked):
        blocks.append(notice("Rows are numbered from 1, in the order of the observed data."))
    if len(observed) > MOST_OBSERVED:
        blocks.append(notice(f"Not checked, for want of room: {listed(observed[MOST_OBSERVED:])}."))
    return Section("Prediction", blocks)


def _top_level_prior(tree: xr.DataTree) -> tuple[list[str], Array] | str:
    """The variables whose priors are at the top level, and their log density at each draw; or why that is unknown."""
    posterior, densities = variables(tree, "posterior"), variables(tree, "log_prior")
    if not densities or not posterior:
        return "Not checked: add the log prior to the trace with pm.stats.compute_log_prior."
    draws = next(iter(posterior.values()))
    if not all(same_draws(x, draws) for x in densities.values()):
        return "Not checked: the log prior and the posterior are of different draws."
    priors = {name: _in_order_of(x, posterior.get(name)) for name, x in densities.items()}
    top = [name for name, density in priors.items() if _top_level(name, density, posterior, list(priors))]
    if not top:
        return "Not checked: no prior in the trace could be shown to be free of other parameters."
    return top, np.sum([_total(xr.DataArray(priors[name])) for name in top], axis=0)


def _leading(run: Run) -> Draws:
    return {name: run.scalars[name].ravel() for name in run.ranked[:MOST_SCALARS]}


def sensitivity(tree: xr.DataTree, run: Run) -> Sensitivity | str:
    """How far the posterior moves when its top-level priors or its likelihood are scaled; or why that is unknown."""
    if isinstance(found := _top_level_prior(tree), str):
        return found
    (top, prior), draws = found, next(iter(variables(tree, "posterior").values()))
    terms = variables(tree, "log_likelihood").values()
    paired = bool(terms) and all(same_draws(x, draws) for x in terms)
    likelihood = np.sum([_total(x) for x in terms], axis=0) if paired else "for want of a log-likelihood"
    scaled = f"the prior on {listed(top, 6)}" if set(top) <= set(run.draws) else "the prior"
    return power_scale(_leading(run), scaled, prior, likelihood)


def _in_order_of(density: xr.DataArray, variable: xr.DataArray | None) -> Array:
    """A log prior's values, with any elements that it shares with its variable in the variable's order."""
    if variable is None or density.ndim != variable.ndim or density.size != variable.size:
        return density.values
    places = positions(axes_of(density)[2:], axes_of(variable)[2:], f"the log prior of {density.name}")
    return density.values.reshape(*density.shape[:2], -1)[..., places]


def _total(x: xr.DataArray) -> Array:
    return np.concatenate([chain.values.reshape(len(chain), -1).sum(axis=1) for chain in x])


def _top_level(name: str, density: Array, posterior: dict[str, xr.DataArray], free: list[str]) -> bool:
    """Whether a prior depends on no other parameter. Scaling every level of a hierarchy flags nearly everything.

    A trace holds no model, so this asks whether the log density is a function of the variable's own value.
    """
    if name not in posterior:
        return density.ndim == 2  # a sum that its author has already chosen
    values = posterior[name].values
    if density.shape != values.shape:
        return False
    x, logp = (part.reshape(part.shape[0] * part.shape[1], -1)[:, 0].astype(float) for part in (values, density))
    derived = any(other.shape == values.shape for key, other in posterior.items() if key not in free)
    if values.ndim > 2 and derived and np.ptp(logp + x**2 / 2) < 1e-5:
        return False  # the standard normals of a non-centred hierarchy
    _, first = np.unique(np.column_stack([x, logp]), axis=0, return_index=True)  # sorted by x, with no repeats
    if len(np.unique(x)) == len(first) and len(first) < 50:
        return True
    return bool(np.median(np.abs(np.diff(logp[first], 2))) <= 0.02 * logp.std())


def _provenance_section(tree: xr.DataTree, source: str | None) -> Section:
    recorded = {**tree.attrs, **(tree["posterior"].attrs if "posterior" in tree.children else {})}
    keys = (
        "created_at",
        "inference_library",
        "inference_library_version",
        "modeling_interface",
        "tuning_steps",
        "seed",
    )
    found: dict[str, object] = {
        key.replace("_", " ").capitalize(): str(recorded[key]) for key in keys if key in recorded
    }
    found["Groups"] = ", ".join(tree.children)
    if observed := observations(tree):
        content = b"".join(y.values.tobytes() for y in observed.values())
        found["Data fingerprint"] = hashlib.sha256(content).hexdigest()[:16]
    blocks: list[Block] = [
        facts({**found, "Report written with": versions()}),
        notice("A trace does not hold its model, so there are no equations or priors to show."),
    ]
    return Section("Provenance", [*blocks, code(shell("report", source))] if source else blocks)
