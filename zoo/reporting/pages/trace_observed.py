"""A trace's observed variables, each beside what the other groups say of its rows."""

import dataclasses

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from zoo.diagnostics.adequacy.residuals import runs_of_rows
from zoo.diagnostics.outcomes import are_categories, is_whole
from zoo.models import Array, chunks, smoothed, spaced
from zoo.reporting.figures.checks import MOST_ROWS, REPLICATES, Checks
from zoo.reporting.figures.discrete import MOST_CATEGORIES
from zoo.reporting.words import share_of
from zoo.storage.axes import Axes, as_text, axes_of, positions
from zoo.storage.traces import same_draws, variables
from zoo.tables.names import counted

from .trace_check import tail_shares

KINDS = ("categories", "counts")


def observed_names(tree: xr.DataTree) -> list[str]:
    """The observed variables that can be checked; failing those, any that are simulated or observed."""
    groups = ("log_likelihood", "posterior_predictive", "prior_predictive")
    simulated = dict.fromkeys(name for group in groups for name in variables(tree, group))
    return [name for name in observations(tree) if name in simulated] or list(simulated) or list(observations(tree))


def observations(tree: xr.DataTree) -> dict[str, xr.DataArray]:
    """The observed data that are numbers."""
    found = tree["observed_data"].data_vars.items() if "observed_data" in tree.children else ()
    return {str(name): y for name, y in found if y.dtype.kind in "biuf" and y.size}


def checks(tree: xr.DataTree, name: str) -> Checks:
    """What the trace's groups say of the observed variable `name`, on the rows at which it is not missing."""
    y = observations(tree).get(name)
    prior, posterior, likelihood = (
        variables(tree, group).get(name) for group in ("prior_predictive", "posterior_predictive", "log_likelihood")
    )
    layout = y
    if layout is None:
        layout = next(x for x in (likelihood, posterior, prior) if x is not None)[0, 0]
    present = np.arange(layout.size)
    if y is not None and np.isfinite(y.values).any():
        present = np.flatnonzero(np.isfinite(y.values))
    rows, axes = present[runs_of_rows(len(present), MOST_ROWS)], _longer_than_one(axes_of(layout))
    values = None if y is None else y.values.ravel()[rows].astype(float)
    predicted, pointwise = _on_rows(posterior, axes, rows), _on_rows(likelihood, axes, rows)

    held_out: pd.DataFrame | str = "No leave-one-out checks: add a log-likelihood with pm.compute_log_likelihood."
    if likelihood is not None and pointwise is not None:
        paired = posterior is not None and same_draws(posterior, likelihood)
        held_out = _leave_one_out(pointwise, predicted if paired else None, values)
    elif likelihood is not None and likelihood[0, 0].size == layout.size:
        held_out = "No leave-one-out checks: the log-likelihood and the observed data label their rows differently."
    elif likelihood is not None:
        held_out = (
            f"No leave-one-out checks: the log-likelihood has {counted(likelihood[0, 0].size, 'term')} for "
            f"{counted(layout.size, 'observed value')}, as under a multivariate likelihood such as gp.Marginal's."
        )
    found = Checks(
        target=name,
        total=len(present),
        scope=share_of(len(rows), len(present)),
        rows=_row_names(name, axes, rows),
        y=values,
        prior=_replicates(_on_rows(prior, axes, rows), "prior"),
        posterior=_replicates(predicted, "posterior"),
        held_out=held_out,
        method="PSIS",
        draws=1 if pointwise is None else len(pointwise),
        places=rows,
    )
    return _with_chances(_with_kind(found, layout.attrs.get("kind")), predicted, pointwise)


def _longer_than_one(axes: Axes) -> Axes:
    """A column of observations is at the same rows as a vector of predictions."""
    return tuple(axis for axis in axes if len(axis.index) > 1)


def _row_names(name: str, axes: Axes, rows: Array) -> list[str]:
    """By the user's labels, as "y[north]". Where there are none, counted from 1, as "row 6" or "row 6, column 2"."""
    if not axes:
        return [name]
    index = np.unravel_index(rows, [len(axis.index) for axis in axes])
    nouns = ["row", "column", *(axis.name for axis in axes[2:])]
    places = [
        [f"{noun} {place + 1}" for place in at] if axis.counts else as_text(axis.index[at])
        for noun, axis, at in zip(nouns, axes, index, strict=False)
    ]
    names = [", ".join(place) for place in zip(*places, strict=True)]
    return names if all(axis.counts for axis in axes) else [f"{name}[{each}]" for each in names]


def _on_rows(x: xr.DataArray | None, axes: Axes, rows: Array) -> Array | None:
    """draw × row, read a chain at a time; None unless `x` lies along the observed `axes`."""
    if x is None:
        return None
    try:
        columns = positions(_longer_than_one(axes_of(x)[2:]), axes, str(x.name)).ravel()[rows]
    except ValueError:
        return None
    return np.concatenate([chain.values.reshape(len(chain), -1)[:, columns] for chain in x])


def _replicates(simulated: Array | None, source: str) -> Array | str:
    if simulated is None:
        return f"No {source} predictive check: add draws at the observed rows with pm.sample_{source}_predictive."
    some = simulated[spaced(len(simulated), REPLICATES)]
    finite = some[np.isfinite(some).all(axis=1)]
    return finite if len(finite) else f"No {source} predictive check: its draws are not finite."


def _with_kind(checks: Checks, stated: object) -> Checks:
    """Marks whole numbers, and among those categories, which go by the `stated` kind if there is one."""
    simulated = list(checks.replicates.values())
    if not simulated or not all(map(is_whole, simulated)):
        return checks
    checks = dataclasses.replace(checks, discrete=True)
    categories = stated == "categories" if stated in KINDS else are_categories(checks.y, simulated)
    if checks.binary or not categories:
        return checks
    held_out = checks.held_out if isinstance(checks.held_out, str) else checks.held_out[["elpd", "pareto_k"]]
    return dataclasses.replace(checks, categories=True, held_out=held_out)


def _with_chances(checks: Checks, predicted: Array | None, likelihood: Array | None) -> Checks:
    """Adds the probabilities for a reliability diagram, from draw × row predictions and log-likelihood."""
    y, elpd = checks.y, checks.column("elpd")
    if y is None or not (checks.binary or checks.categories):
        return checks
    if checks.binary and likelihood is not None and elpd is not None:
        seen, unseen = (np.where(y == 1, p, 1 - p).clip(0, 1) for p in (np.exp(likelihood).mean(axis=0), np.exp(elpd)))
        return dataclasses.replace(checks, chances=_pooled(unseen, seen))
    if predicted is None:
        return checks
    values = [1] if checks.binary else sorted(pd.Series(y.astype(int)).value_counts().index[:MOST_CATEGORIES])
    return dataclasses.replace(checks, fitted_chances={value: (predicted == value).mean(axis=0) for value in values})


def _pooled(held_out: Array, fitted: Array) -> Array:
    """Leave-one-out probabilities, averaged over each large set of rows that share a `fitted` one.

    Leaving out a yes lowers the probability for its own set, which would sort that set by its outcomes.
    """
    order = np.argsort(fitted)
    alike = np.empty(len(order), dtype=int)
    alike[order] = np.cumsum(np.diff(fitted[order], prepend=fitted.min()) > 1e-6)
    sizes = np.bincount(alike)
    return np.where(sizes[alike] >= 5, (np.bincount(alike, held_out) / sizes)[alike], held_out)


def _leave_one_out(likelihood: Array, predicted: Array | None, y: Array | None) -> pd.DataFrame | str:
    """By Pareto-smoothed importance sampling, from draw × row arrays."""
    from arviz_stats.base import array_stats

    terms = likelihood.astype(float)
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
        table["mean"] = (np.exp(weights) * predicted).sum(axis=0)
        table["below"], table["through"] = tail_shares(predicted, y, np.exp(weights))
        pit = array_stats.loo_pit(predicted.T, y, weights.T, chain_axis=None, draw_axis=-1, random_state=0)
        table["pit"] = np.clip(pit, 0.5 / draws, 1 - 0.5 / draws)  # all that the draws can resolve
    return table
