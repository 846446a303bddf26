"""The page for any trace: PyMC's, nutpie's, NumPyro's or Bambi's, with whatever groups it has."""

import hashlib
import warnings

import numpy as np
import pandas as pd
import xarray as xr

from zoo.diagnostics.diagnosis import listed
from zoo.models import Array, spaced
from zoo.reporting.figures.chains import convergence_section, first_screen
from zoo.reporting.figures.marginals import posterior_section
from zoo.reporting.figures.predictive import MOST_ROWS, REPLICATES, Checks, prediction_blocks
from zoo.reporting.figures.run import Run, as_run, some_rows, variables
from zoo.reporting.figures.sensitivity import MOST_SCALARS, Sensitivity, power_scale, sensitivity_section
from zoo.reporting.html.blocks import Block, code, facts, heading, notice
from zoo.reporting.html.page import Page, Section
from zoo.tables.names import counted

from .provenance import shell, versions

MOST_OBSERVED = 3  # variables
GROUPS = ("posterior", "prior", "prior_predictive", "posterior_predictive")


def page(tree: xr.DataTree, source: str | None = None) -> Page:
    if not any(variables(tree, group) for group in GROUPS):
        raise ValueError(f"{source or 'this'} is not a trace: it has no posterior or prior group with a draw dimension")
    run, observed = as_run(tree), observed_names(tree)
    title = f"Posterior of {listed(list(run.draws), 4)}" if run.draws else "A trace with no posterior"
    found: dict[str, object] = {"File": source} if source else {}
    if run.draws:
        chains, draws = next(iter(run.draws.values())).shape[:2]
        found |= {"Sampled by": run.sample.sampler, "Draws": f"{chains} × {draws:,}", "Quantities": len(run.scalars)}
    return Page(
        kind="Trace",
        title=title + (f", given {listed(observed)}" if observed and run.draws else ""),
        **first_screen(run.diagnosis),
        facts=found,
        sections=[
            posterior_section(run),
            convergence_section(run),
            _prediction_section(tree, observed),
            sensitivity_section(sensitivity(tree, run)),
            _provenance_section(tree, source),
        ],
    )


def observed_names(tree: xr.DataTree) -> list[str]:
    groups = ("log_likelihood", "posterior_predictive", "prior_predictive")
    simulated = dict.fromkeys(name for group in groups for name in variables(tree, group))
    return [name for name in _observations(tree) if name in simulated] or list(simulated) or list(_observations(tree))


def _observations(tree: xr.DataTree) -> dict[str, xr.DataArray]:
    found = tree["observed_data"].data_vars.items() if "observed_data" in tree.children else ()
    return {str(name): y for name, y in found if y.dtype.kind in "biuf" and y.size}


def _prediction_section(tree: xr.DataTree, observed: list[str]) -> Section:
    blocks: list[Block] = []
    for name in observed[:MOST_OBSERVED]:
        blocks += [heading(name)] if len(observed) > 1 else []
        blocks += prediction_blocks(checks(tree, name))
    if len(observed) > MOST_OBSERVED:
        blocks.append(notice(f"Not checked, for want of room: {listed(observed[MOST_OBSERVED:])}."))
    missing = "The trace holds no observed data, predictions or log-likelihood, so prediction cannot be checked."
    return Section("Prediction", blocks or [notice(missing)])


def checks(tree: xr.DataTree, name: str) -> Checks:
    y = _observations(tree).get(name)
    prior, posterior, likelihood = (
        variables(tree, group).get(name) for group in ("prior_predictive", "posterior_predictive", "log_likelihood")
    )
    layout = y
    if layout is None:
        layout = next(x for x in (likelihood, posterior, prior) if x is not None)[0, 0]
    rows = some_rows(layout.size, MOST_ROWS)
    values = None if y is None else y.values.ravel()[rows].astype(float)
    if values is not None and np.isfinite(values).any():
        rows, values = rows[np.isfinite(values)], values[np.isfinite(values)]
    index = np.unravel_index(rows, layout.shape) if layout.ndim else ()
    places = [layout[dim].to_index()[at].astype(str) for dim, at in zip(layout.dims, index, strict=True)]
    names = [f"{name}[{', '.join(place)}]" for place in zip(*places, strict=True)] or [name]

    def on_rows(x: xr.DataArray | None) -> Array | None:
        """chain × draw × row, read a chain at a time."""
        if x is None or x[0, 0].size != layout.size:
            return None
        return np.stack([chain.values.reshape(len(chain), -1)[:, rows] for chain in x])

    def replicates(x: xr.DataArray | None, kind: str) -> Array | str:
        found = on_rows(None if x is None else x[:, spaced(x.shape[1], -(-REPLICATES // len(x)))])
        if found is None:
            return f"No {kind} predictive check: add draws at the observed rows with pm.sample_{kind}_predictive."
        flat = found.reshape(-1, len(rows))
        whole = flat[np.isfinite(flat).all(axis=1)]
        return whole if len(whole) else f"No {kind} predictive check: its draws are not finite."

    held_out: pd.DataFrame | str = "No leave-one-out checks: add a log-likelihood with pm.compute_log_likelihood."
    if (pointwise := on_rows(likelihood)) is not None:
        held_out = _leave_one_out(pointwise, on_rows(posterior), values)
    elif likelihood is not None:
        held_out = (
            f"No leave-one-out checks: the log-likelihood has {counted(likelihood[0, 0].size, 'term')} for "
            f"{counted(layout.size, 'observed value')}, as under a multivariate likelihood such as gp.Marginal's."
        )
    draws = 1 if likelihood is None else likelihood.shape[0] * likelihood.shape[1]
    prior_draws, posterior_draws = replicates(prior, "prior"), replicates(posterior, "posterior")
    return Checks(name, layout.size, names, values, prior_draws, posterior_draws, held_out, "PSIS", draws)


def _leave_one_out(likelihood: Array, predicted: Array | None, y: Array | None) -> pd.DataFrame | str:
    from arviz_stats.base import array_stats
    from scipy.special import logsumexp

    terms = likelihood.reshape(-1, likelihood.shape[2]).T.astype(float)
    if len(terms) < 2 or terms.shape[1] < 100 or not np.isfinite(terms).all():
        return "No leave-one-out checks: they need two rows, 100 draws and a finite log-likelihood."
    weights, k = np.full_like(terms, -np.log(terms.shape[1])), np.full(len(terms), np.nan)
    for row in np.flatnonzero(np.ptp(terms, axis=1) > 0):
        try:
            with warnings.catch_warnings(action="ignore"):
                weights[row], k[row] = array_stats.psislw(terms[row])
        except ValueError:  # the largest weights are all equal, so there is no tail to smooth
            weights[row] = -terms[row] - logsumexp(-terms[row])
    table = pd.DataFrame({"elpd": logsumexp(terms + weights, axis=1), "pareto_k": k})
    if predicted is not None and y is not None and predicted.shape == likelihood.shape:
        simulated = predicted.reshape(-1, len(terms)).T
        table["mean"] = (np.exp(weights) * simulated).sum(axis=1)
        pit = array_stats.loo_pit(simulated, y, weights, chain_axis=None, draw_axis=-1, random_state=0)
        table["pit"] = np.clip(pit, 0.5 / terms.shape[1], 1 - 0.5 / terms.shape[1])  # all that the draws can resolve
    return table


def sensitivity(tree: xr.DataTree, run: Run) -> Sensitivity | str:
    priors = {name: x.values for name, x in variables(tree, "log_prior").items()}
    if not priors or not run.draws:
        return "Not checked: add the log prior to the trace with pm.stats.compute_log_prior."
    top = [name for name, density in priors.items() if _top_level(name, density, run, list(priors))]
    if not top:
        return "Not checked: no prior in the trace could be shown to be free of other parameters."
    prior = np.sum([_total(xr.DataArray(priors[name])) for name in top], axis=0)
    terms = [_total(x) for x in variables(tree, "log_likelihood").values()]
    likelihood = np.sum(terms, axis=0) if terms and len(terms[0]) == len(prior) else None
    scalars = {name: run.scalars[name].ravel() for name in run.ranked[:MOST_SCALARS]}
    if any(len(x) != len(prior) for x in scalars.values()):
        return "Not checked: the log prior and the posterior have different numbers of draws."
    scaled = f"the prior on {listed(top, 6)}" if set(top) <= set(run.draws) else "the prior"
    return power_scale(scalars, scaled, prior, likelihood)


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
        found["Data fingerprint"] = hashlib.sha256(b"".join(y.values.tobytes() for y in observed.values())).hexdigest()[
            :16
        ]
    blocks: list[Block] = [
        facts({**found, "Report written with": versions()}),
        notice("A trace does not hold its model, so there are no equations or priors to show."),
    ]
    return Section("Provenance", [*blocks, code(shell("report", source))] if source else blocks)
