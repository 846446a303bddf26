"""The model check of any trace, as far as its groups allow."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import xarray as xr

from zoo.diagnostics.adequacy.check import LEAST_ROWS, concluded, examine
from zoo.diagnostics.adequacy.findings import Finding, ModelCheck
from zoo.diagnostics.adequacy.influence import prior_shift
from zoo.diagnostics.adequacy.residuals import MANY_UNSURE, Residuals, Target, Variable
from zoo.models import Array, Draws, good_k
from zoo.reporting.figures.checks import Checks
from zoo.storage.axes import axes_of, positions

MOST_INPUTS = 100  # columns of the constant data


def model_check(tree: xr.DataTree, observed: Sequence[Checks], scalars: Draws, log_prior: Array | None) -> ModelCheck:
    """Of each of the `observed` variables, and of the top-level prior if its density is known."""
    prior = None if log_prior is None else prior_shift(scalars, log_prior)
    findings, scope, lacking = list[Finding](), list[str](), list[str]()
    for checks in observed:
        if checks.y is None or isinstance(checks.posterior, str):
            need = "observed_data" if checks.y is None else "draws from pm.sample_posterior_predictive at its rows"
            lacking.append(f"Not checked: the fit to {checks.target}, for want of {need}.")
        elif checks.categories:
            lacking.append(f"Not checked: the fit to {checks.target}, since categories have no residuals.")
        elif len(checks.y) < LEAST_ROWS or not checks.posterior.std(axis=0).any():
            lacking.append(f"Not checked: the fit to {checks.target}, which takes {LEAST_ROWS} rows whose draws vary.")
        else:
            own, said = _examined(tree, checks, prior)
            about = f"For {checks.target}: " if len(observed) > 1 else ""
            findings += [dataclasses.replace(each, text=about + each.text) for each in own if each is not prior]
            scope += [about + sentence for sentence in said]
    if not observed:
        lacking.append("Not checked: the fit to the data, since the trace holds no observations or predictions.")
    if log_prior is None:
        lacking.append("Not checked: the prior's pull, for want of a top-level prior from pm.stats.compute_log_prior.")
    findings += [prior] if prior else []
    # More spread brings more zeros too, so that comes first.
    spread = any(each.kind in ("overdispersion", "counts") for each in findings)
    steps = (
        each.failing_that() if spread and each.kind == "zeros" else each.remedy.words
        for each in findings
        if each.matters
    )
    advice = dict.fromkeys(f"{step}." for step in steps)
    found = concluded(findings, [*scope, *lacking], [*advice])
    return found if scope or found.kinds else dataclasses.replace(found, verdict="unchecked")


def _examined(tree: xr.DataTree, checks: Checks, prior: Finding | None) -> tuple[list[Finding], list[str]]:
    y, replicates, pull = checks.y, checks.posterior, checks.column("pull")
    assert y is not None and not isinstance(replicates, str)
    below, through, mean = map(checks.column, ("below", "through", "mean"))
    k = checks.column("pareto_k")
    how = "each predicted from the others."
    flattered = k is not None and bool(np.mean(k > good_k(checks.draws)) > MANY_UNSURE)
    if below is None or through is None or mean is None:
        below, through = tail_shares(replicates, y, np.full((len(replicates), 1), 1 / len(replicates)))
        mean, pull, flattered = replicates.mean(axis=0), None, True
        how = "by predictions that saw them, which hide some faults. Influential rows were not sought: for both, add a"
        how += " log-likelihood of the same draws with pm.compute_log_likelihood."
    variables, ones = _variables(tree, checks), np.ones(len(y))
    rows = Residuals(
        target=Target.of(checks.target, y),
        family="",
        discrete=checks.discrete,
        places=np.arange(len(y)),
        y=y,
        below=below,
        through=through,
        mean=mean,
        sd=_spread(replicates),
        eta=mean,
        slope=ones,
        design=np.empty((len(y), 0)),
        variables=variables,
        cdf=lambda value, at: (replicates[:, at] <= value).mean(axis=0),
        flattered=flattered,
    )
    shifts = None if pull is None else pull.__getitem__
    with np.errstate(all="ignore"):
        findings, scope = examine(rows, ones > 0, shifts, checks.rows.__getitem__, prior)
    scope.append(f"Checked on {checks.scope}, {how}")
    if not variables:
        scope.append("Not checked: patterns along the inputs, since the trace has none in constant_data.")
    return findings, scope


def tail_shares(simulated: Array, y: Array, weights: Array) -> tuple[Array, Array]:
    """P(Y < y) and P(Y ≤ y) at each row, from weighted draws. A row beyond them all is put just inside 0 or 1."""
    least = 0.5 / len(simulated)
    below, through = ((weights * side).sum(axis=0) for side in (simulated < y, simulated <= y))
    beyond = (through < least) | (below > 1 - least)
    margin = np.where(beyond, least, 0)
    return below.clip(margin, 1 - margin), through.clip(margin, 1 - margin)


def _spread(replicates: Array) -> Array:
    """With a floor, for a row whose draws all agree."""
    variance = replicates.astype(float).var(axis=0)
    return np.sqrt(variance.clip(variance.mean() / 100))


def _variables(tree: xr.DataTree, checks: Checks) -> tuple[Variable, ...]:
    """The columns of the constant data that lie along the observed rows, but for the target itself."""
    y, found = tree["observed_data"][checks.target], list[Variable]()
    constants = tree["constant_data"].data_vars.items() if "constant_data" in tree.children else ()
    for name, x in constants:
        if y.ndim != 1 or x.ndim not in (1, 2) or x.dtype.kind not in "biuf":
            continue
        try:
            rows = positions(axes_of(x)[:1], axes_of(y), str(name)).ravel()[checks.places]
        except ValueError:
            continue
        labels = [f"{name}[{label}]" for label in axes_of(x)[1].labels] if x.ndim == 2 else [str(name)]
        for label, values in zip(labels[:MOST_INPUTS], x.values[rows].reshape(len(rows), -1).T, strict=False):
            if np.isfinite(values).all() and not np.array_equal(values, checks.y):  # type: ignore[arg-type]
                found.append(Variable(label, values.astype(float)))
    return tuple(found[:MOST_INPUTS])
