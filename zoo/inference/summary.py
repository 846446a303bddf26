"""A fit's draws as an ArviZ tree, a summary table and text."""

import textwrap
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from zoo.diagnostics.convergence import convergence, element_names
from zoo.models import ENSEMBLE, FAMILIES, Array, Draws, Estimates, Labels, axes_in, chunks, count, in_chains

from .answers.questions import require_level
from .fitted import Fitted
from .legend import largest, legend

if TYPE_CHECKING:
    import xarray as xr

POINTWISE_CELLS = 10_000_000  # draws × rows, past which the pointwise groups are left out: use `fit.loo()`
POINTWISE_DRAWS = 50  # at a time, since a method may work on every pair of them
SIGNED = ("intercept", "w")  # the variables whose exact marginals reach across 0


def as_tree(fit: Fitted, pointwise: bool = True) -> "xr.DataTree":
    """With `pointwise`, and where they are small enough, also the groups that hold a value for each draw and row."""
    import xarray as xr

    variables = {name: x for name, x in fit.sample.draws.items() if name not in fit.posterior.private}
    rows = {"row": fit.data.rows}
    extras = {name: ("row", x) for name, x in fit.data.extras.items()}
    inputs = {"X": (("row", "feature"), fit.data.X), **extras}
    groups = {
        "posterior": _dataset(fit.reported | variables, fit.labels).assign_attrs(sampler=fit.sampler),
        "observed_data": xr.Dataset({"y": ("row", _as_observed(fit, fit.data.y))}, rows),
        "constant_data": xr.Dataset(inputs, rows | {"feature": [*fit.data.features]}),
    }
    if fit.sample.stats:
        groups["sample_stats"] = _dataset(fit.sample.stats, {})
    draws = fit.sample.flat
    size = count(draws)
    if pointwise and 0 < size * len(fit.data) <= POINTWISE_CELLS:
        for name, values in _Pointwise(fit).groups().items():
            groups[name] = _dataset({"y": values}, {"y": ("row", fit.data.rows.tolist())})
        if (log_prior := fit.model.log_prior(draws, fit.posterior.data)) is not None:
            groups["log_prior"] = _dataset(in_chains({"prior": log_prior}, fit.settings.chains), {})
    return xr.DataTree.from_dict(groups)


class _Pointwise:
    """They can cost more than the fit did, a factorisation a draw for a GP, so they wait until they are read."""

    def __init__(self, fit: Fitted) -> None:
        self.fit = fit

    @cached_property
    def _values(self) -> Draws:
        draws = self.fit.sample.flat
        return in_chains(_pointwise(self.fit, draws, count(draws)), self.fit.settings.chains)

    def _read(self, name: str) -> Array:
        return self._values[name]

    def groups(self) -> Draws:
        from .deferred import deferred

        fit, chains = self.fit, self.fit.settings.chains
        if not fit.posterior.dear_draws:
            return self._values
        shape = (chains, count(fit.sample.flat) // chains, len(fit.data))
        kinds: dict[str, type] = {
            "log_likelihood": float,
            "posterior_predictive": _as_observed(fit, fit.data.y).dtype.type,
        }
        return {name: deferred(partial(self._read, name), shape, kind) for name, kind in kinds.items()}


def _as_observed(fit: Fitted, y: Array) -> Array:
    """ArviZ tells a discrete variable by its type."""
    return y.astype(np.int64) if FAMILIES[fit.model.family_name].discrete and np.abs(y).max() < 2**63 else y


def _pointwise(fit: Fitted, draws: Draws, size: int) -> Draws:
    """Each row's likelihood and a replicate of it, under each draw.

    Where a method integrates its function out, both are conditional on the other rows, as ArviZ's LOO needs.
    """
    posterior, rng, y = fit.posterior, np.random.default_rng(fit.seed), fit.data.y
    likelihood, replicate = np.empty((2, size, len(y)))
    for part in chunks(size, 1, POINTWISE_DRAWS):
        mixture = posterior.likelihood(np.arange(len(y)), {name: x[part] for name, x in draws.items()})
        likelihood[part] = mixture.copies * mixture.component_logpdf(y) + fit.data.log_jacobian
        replicate[part] = mixture.component_draw(rng, np.indices(mixture.loc.shape)[0])
    return {"log_likelihood": likelihood, "posterior_predictive": _as_observed(fit, replicate)}


def _dataset(draws: Draws, labels: Labels) -> "xr.Dataset":
    import xarray as xr

    variables = {}
    coords: dict[str, Any] = {}
    for name, values in draws.items():
        dims = ["chain", "draw", *(f"{name}_dim_{axis}" for axis in range(values.ndim - 2))]
        coords |= {dim: np.arange(length) for dim, length in zip(dims, values.shape, strict=True)}
        if (axes := axes_in(labels, name)) and values.shape[2:] == tuple(len(names) for _, names in axes):
            for dim in dims[2:]:
                del coords[dim]
            dims[2:], coords = [axis for axis, _ in axes], coords | dict(axes)
        variables[name] = (dims, values)
    return xr.Dataset(variables, coords)


def summarise(fit: Fitted, level: float) -> pd.DataFrame:
    """From the closed form where the fit is exact, and from the draws, with their convergence, where it is not."""
    require_level(level)
    return _with_convergence(fit, _posterior(fit, level))


def _posterior(fit: Fitted, level: float) -> pd.DataFrame:
    draws, tails = fit.reported, [(1 - level) / 2, (1 + level) / 2]
    columns = ["mean", "sd", "lower", "upper", "p_positive"]
    if not draws:
        return _estimates(fit.estimate, fit.labels).reindex(columns=columns)
    exact = fit.marginals()
    parts = []
    for name, values in draws.items():
        x = values.reshape(values.shape[0] * values.shape[1], -1)
        positive = (x > 0).mean(axis=0)
        if name in exact and fit.sampler == "exact":
            positive = 1 - exact[name].cdf(np.zeros(x.shape[1])) if name in SIGNED else positive
            found: list[Array | float] = [exact[name].mean(), exact[name].std(), *map(exact[name].ppf, tails)]
        else:
            found = [x.mean(axis=0), x.std(axis=0, ddof=1), *np.quantile(x, tails, axis=0)]
        # What the data and the prior leave undetermined is missing, though the draws hold a 0 in its place.
        known = ~np.isnan(np.ravel(exact[name].mean())) if name in exact else np.array([True])
        figures = np.where(known[:, None], np.column_stack([*found, positive]), np.nan)
        parts.append(pd.DataFrame(figures, element_names(name, values.shape[2:], fit.labels), columns))
    return pd.concat(parts)


def _with_convergence(fit: Fitted, table: pd.DataFrame) -> pd.DataFrame:
    """For the rows of this table alone, since it is the slow part. p_positive stays the last column."""
    if not fit.reported or fit.sample.independent:
        return table
    judged = table.index[:0] if fit.sampler == ENSEMBLE else table.index  # an ensemble's columns stay, but are empty
    figures = convergence(fit.reported, fit.labels, set(judged))
    return table.drop(columns="p_positive").join(figures).assign(p_positive=table["p_positive"].to_numpy())


def _estimates(estimate: Estimates, labels: Labels) -> pd.DataFrame:
    values = {
        element: value
        for name, array in estimate.items()
        if not name.endswith("_se")
        for element, value in zip(element_names(name, np.shape(array), labels), np.ravel(array), strict=True)
    }
    return pd.DataFrame({"mean": values}, dtype=float)


def describe(fit: Fitted, level: float) -> str:
    """What printing a fit shows."""
    data, whole = fit.data, _posterior(fit, level)
    table = _with_convergence(fit, largest(fit, whole))
    table["p_positive"] = table["p_positive"].where(table.index.str.match(r"intercept$|w\[|corr_"))  # the signed
    table = table.drop(columns="p_positive") if table["p_positive"].isna().all() else table
    encoding, family = data.encoding, FAMILIES[fit.model.family_name]
    terms = data.features[: encoding.fixed]
    inputs = [*terms] if len(terms) <= 6 else [f"{len(terms):,} inputs"]
    inputs += [smooth.name for smooth in encoding.smooths[:6]]
    inputs += [f"{grouping.levels:,} levels of {grouping.name}" for grouping in encoding.groupings]
    extras = f", with {' and '.join(data.extras)}" if data.extras else ""
    size = count(fit.sample.flat)
    formats = {name: "{:.0f}".format if name.startswith("ess") else "{:.5g}".format for name in table}
    formats["p_positive"] = "{:.3f}".format
    hidden = f"… and {len(whole) - len(table):,} more in summary(). Of the weights, these are the largest, in order."
    lines = [
        f"{fit.given!r:.200} for {data.target} on {', '.join(inputs) or '1'}, {fit.posterior.total_rows:,} rows",
        f"Family: {family.name}, {family.link} link{extras}",
        f"Sampler: {fit.sampler}, {fit.form} form, {size:,} draws, seed {fit.seed}",
        *data.notes,
        "",
        *([table.to_string(formatters=formats, na_rep="")] if len(table) else []),
        *([hidden] if len(table) < len(whole) else []),
        *legend(fit, table.index),
        "",
        *([f"Log evidence: {fit.evidence.value:.2f} ({fit.evidence.kind})"] if fit.evidence else []),
        *(textwrap.fill(line, 100) for line in f"Diagnosis: {fit.diagnosis}".splitlines()),
    ]
    return "\n".join(lines)
