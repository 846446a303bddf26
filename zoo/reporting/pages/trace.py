"""The page for any trace: PyMC's, nutpie's, NumPyro's or Bambi's, with whatever groups it has."""

import dataclasses
import hashlib

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from zoo.diagnostics.adequacy.findings import ModelCheck
from zoo.diagnostics.adequacy.residuals import runs_of_rows
from zoo.diagnostics.diagnosis import listed
from zoo.inference.commands import shell
from zoo.models import Array, Draws, chunks, smoothed, spaced
from zoo.reporting.figures.chains import convergence_section, first_screen
from zoo.reporting.figures.marginals import posterior_section
from zoo.reporting.figures.predictive import MOST_ROWS, REPLICATES, Checks, prediction_blocks
from zoo.reporting.figures.run import Run, as_run
from zoo.reporting.figures.sensitivity import MOST_SCALARS, Sensitivity, power_scale, sensitivity_section
from zoo.reporting.html.blocks import Block, code, facts, heading, notice
from zoo.reporting.html.page import Page, Section
from zoo.reporting.words import share_of
from zoo.storage.axes import Axes, as_text, axes_of, positions
from zoo.storage.traces import same_draws, variables
from zoo.tables.names import counted

from .provenance import versions
from .trace_check import model_check, tail_shares

MOST_OBSERVED = 3  # variables
GROUPS = ("posterior", "prior", "prior_predictive", "posterior_predictive")


def page(tree: xr.DataTree, source: str | None = None) -> Page:
    """The page for `tree`. `source` is the file that it came from, if any."""
    if not any(variables(tree, group) for group in GROUPS):
        raise ValueError(f"{source or 'this'} is not a trace: it has no posterior or prior group with a draw dimension")
    run, observed = as_run(tree), observed_names(tree)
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
            posterior_section(run),
            convergence_section(run),
            _prediction_section(checked, observed),
            sensitivity_section(sensitivity(tree, run)),
            _provenance_section(tree, source),
        ],
    )


def checked_model(tree: xr.DataTree, run: Run, checked: list[Checks]) -> ModelCheck:
    prior = _top_level_prior(tree, run)
    found = model_check(tree, checked, _leading(run), None if isinstance(prior, str) else prior[1])
    others = observed_names(tree)[MOST_OBSERVED:]
    return dataclasses.replace(found, notes=(*found.notes, f"Not checked: {listed(others)}.")) if others else found


def observed_names(tree: xr.DataTree) -> list[str]:
    """The observed variables that can be checked; failing those, any that are simulated or observed."""
    groups = ("log_likelihood", "posterior_predictive", "prior_predictive")
    simulated = dict.fromkeys(name for group in groups for name in variables(tree, group))
    return [name for name in _observations(tree) if name in simulated] or list(simulated) or list(_observations(tree))


def _observations(tree: xr.DataTree) -> dict[str, xr.DataArray]:
    found = tree["observed_data"].data_vars.items() if "observed_data" in tree.children else ()
    return {str(name): y for name, y in found if y.dtype.kind in "biuf" and y.size}


def _prediction_section(checked: list[Checks], observed: list[str]) -> Section:
    blocks: list[Block] = []
    for each in checked:
        blocks += [heading(each.target)] if len(observed) > 1 else []
        blocks += prediction_blocks(each)
    if len(observed) > MOST_OBSERVED:
        blocks.append(notice(f"Not checked, for want of room: {listed(observed[MOST_OBSERVED:])}."))
    missing = "The trace holds no observed data, predictions or log-likelihood, so prediction cannot be checked."
    return Section("Prediction", blocks or [notice(missing)])


def checks(tree: xr.DataTree, name: str) -> Checks:
    """What the trace's groups say of the observed variable `name`, on the rows at which it is not missing."""
    y = _observations(tree).get(name)
    prior, posterior, likelihood = (
        variables(tree, group).get(name) for group in ("prior_predictive", "posterior_predictive", "log_likelihood")
    )
    layout = y
    if layout is None:
        layout = next(x for x in (likelihood, posterior, prior) if x is not None)[0, 0]
    present = np.arange(layout.size)
    if y is not None and np.isfinite(y.values).any():
        present = np.flatnonzero(np.isfinite(y.values))
    rows, axes = present[runs_of_rows(len(present), MOST_ROWS)], axes_of(layout)
    values = None if y is None else y.values.ravel()[rows].astype(float)
    index = np.unravel_index(rows, layout.shape) if layout.ndim else ()
    places = [as_text(axis.index[at]) for axis, at in zip(axes, index, strict=True)]
    names = [f"{name}[{', '.join(place)}]" for place in zip(*places, strict=True)] or [name]

    def on_rows(x: xr.DataArray | None) -> Array | None:
        """chain × draw × row, read a chain at a time; None unless `x` is at the observed rows."""
        if x is None:
            return None
        try:
            columns = positions(_longer_than_one(axes_of(x)[2:]), _longer_than_one(axes), name).ravel()[rows]
        except ValueError:
            return None
        return np.stack([chain.values.reshape(len(chain), -1)[:, columns] for chain in x])

    def replicates(x: xr.DataArray | None, kind: str) -> Array | str:
        found = on_rows(None if x is None else x[:, spaced(x.shape[1], -(-REPLICATES // len(x)))])
        if found is None:
            return f"No {kind} predictive check: add draws at the observed rows with pm.sample_{kind}_predictive."
        flat = found.reshape(-1, len(rows))
        whole = flat[np.isfinite(flat).all(axis=1)]
        return whole if len(whole) else f"No {kind} predictive check: its draws are not finite."

    held_out: pd.DataFrame | str = "No leave-one-out checks: add a log-likelihood with pm.compute_log_likelihood."
    if likelihood is not None and (pointwise := on_rows(likelihood)) is not None:
        paired = posterior is not None and same_draws(posterior, likelihood)
        held_out = _leave_one_out(pointwise, on_rows(posterior) if paired else None, values)
    elif likelihood is not None and likelihood[0, 0].size == layout.size:
        held_out = "No leave-one-out checks: the log-likelihood and the observed data label their rows differently."
    elif likelihood is not None:
        held_out = (
            f"No leave-one-out checks: the log-likelihood has {counted(likelihood[0, 0].size, 'term')} for "
            f"{counted(layout.size, 'observed value')}, as under a multivariate likelihood such as gp.Marginal's."
        )
    draws = 1 if likelihood is None else likelihood.shape[0] * likelihood.shape[1]
    prior_draws, posterior_draws = replicates(prior, "prior"), replicates(posterior, "posterior")
    discrete = posterior is not None and posterior.dtype.kind in "biu"
    about = name, len(present), share_of(len(rows), len(present)), names
    return Checks(*about, values, prior_draws, posterior_draws, held_out, "PSIS", draws, discrete=discrete, places=rows)


def _longer_than_one(axes: Axes) -> Axes:
    """A column of observations is at the same rows as a vector of predictions."""
    return tuple(axis for axis in axes if len(axis.index) > 1)


def _leave_one_out(likelihood: Array, predicted: Array | None, y: Array | None) -> pd.DataFrame | str:
    from arviz_stats.base import array_stats

    terms = likelihood.reshape(-1, likelihood.shape[2]).astype(float)  # draw × row
    draws, rows = terms.shape
    if rows < 2 or draws < 100 or not np.isfinite(terms).all():
        return "No leave-one-out checks: they need two rows, 100 draws and a finite log-likelihood."
    weights, k = np.empty_like(terms), np.empty(rows)
    for part in chunks(rows, draws):
        weights[:, part], k[part] = smoothed(-terms[:, part])
    # Where the largest ratio is a common one, as under a discrete parameter, there is no tail for k̂ to describe.
    k[np.isinf(k) & ((terms == terms.min(axis=0)).sum(axis=0) > np.sqrt(draws))] = np.nan
    weights = special.log_softmax(weights, axis=0)
    table = pd.DataFrame({"elpd": special.logsumexp(terms + weights, axis=0), "pareto_k": k})
    table["pull"] = terms.std(axis=0)  # about how many posterior sds a row moves the estimate that it moves most
    if predicted is not None and y is not None:
        simulated = predicted.reshape(draws, rows)
        table["mean"] = (np.exp(weights) * simulated).sum(axis=0)
        table["below"], table["through"] = tail_shares(simulated, y, np.exp(weights))
        pit = array_stats.loo_pit(simulated.T, y, weights.T, chain_axis=None, draw_axis=-1, random_state=0)
        table["pit"] = np.clip(pit, 0.5 / draws, 1 - 0.5 / draws)  # all that the draws can resolve
    return table


def _top_level_prior(tree: xr.DataTree, run: Run) -> tuple[list[str], Array] | str:
    """The variables whose priors are at the top level, and their log density at each draw; or why that is unknown."""
    posterior, densities = variables(tree, "posterior"), variables(tree, "log_prior")
    if not densities or not posterior:
        return "Not checked: add the log prior to the trace with pm.stats.compute_log_prior."
    draws = next(iter(posterior.values()))
    if not all(same_draws(x, draws) for x in densities.values()):
        return "Not checked: the log prior and the posterior are of different draws."
    priors = {name: _in_order_of(x, posterior.get(name)) for name, x in densities.items()}
    top = [name for name, density in priors.items() if _top_level(name, density, run, list(priors))]
    if not top:
        return "Not checked: no prior in the trace could be shown to be free of other parameters."
    return top, np.sum([_total(xr.DataArray(priors[name])) for name in top], axis=0)


def _leading(run: Run) -> Draws:
    return {name: run.scalars[name].ravel() for name in run.ranked[:MOST_SCALARS]}


def sensitivity(tree: xr.DataTree, run: Run) -> Sensitivity | str:
    """How far the posterior moves when its top-level priors or its likelihood are scaled; or why that is unknown."""
    if isinstance(found := _top_level_prior(tree, run), str):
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


def _top_level(name: str, density: Array, run: Run, free: list[str]) -> bool:
    """Whether a prior depends on no other parameter. Scaling every level of a hierarchy flags nearly everything.

    A trace holds no model, so this asks whether the log density is a function of the variable's own value.
    """
    if name not in run.draws:
        return density.ndim == 2  # a sum that its author has already chosen
    values = run.draws[name]
    if density.shape != values.shape:
        return False
    x, logp = (part.reshape(part.shape[0] * part.shape[1], -1)[:, 0].astype(float) for part in (values, density))
    derived = any(other.shape == values.shape for key, other in run.draws.items() if key not in free)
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
    if observed := _observations(tree):
        content = b"".join(y.values.tobytes() for y in observed.values())
        found["Data fingerprint"] = hashlib.sha256(content).hexdigest()[:16]
    blocks: list[Block] = [
        facts({**found, "Report written with": versions()}),
        notice("A trace does not hold its model, so there are no equations or priors to show."),
    ]
    return Section("Provenance", [*blocks, code(shell("report", source))] if source else blocks)
