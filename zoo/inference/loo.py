"""Leave-one-out predictions, by the cheapest route that is right.

Each method gives p(yᵢ | the other rows, θ) for the draws or quadrature nodes θ of its full posterior. Weighting them
by 1/p takes row i back out: exactly over nodes, and by Pareto-smoothed importance sampling (PSIS) over draws. Rows for
which that fails are refitted, and hyperparameters that were tuned on the data are retuned without the row.
"""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from zoo.diagnostics.scores import pit_uniforms
from zoo.models import (
    FAMILIES,
    Array,
    Draws,
    Method,
    Mixture,
    PlansRefits,
    Posterior,
    Progress,
    at_rows,
    chunks,
    count,
    good_k,
    smoothed,
)
from zoo.runtime import jobs
from zoo.runtime.progress import task
from zoo.tables import Data
from zoo.tables.names import counted

from .fitted import Fitted
from .routes import LostFunction, Settings

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDDataLOO

FOLDS = 10  # the most refits where each needs a sampler, or the rows are many
MOST_LEVERAGE = 0.6  # for PSIS. The tail index of a row's weights is about its leverage.
EXACT_REFITS = 200  # the most where a closed form makes them cheap


class Piece(NamedTuple):
    """Some training rows, and the prediction of each made without it, on the scale of `data.y`."""

    rows: Array
    mixture: Mixture
    pareto_k: Array  # NaN where PSIS was not used
    refitted: bool = False


@dataclass(frozen=True, eq=False)
class HeldOut:
    """`table` has a row for each training row: elpd, mean, sd, pit, pareto_k (NaN if not used) and refitted.

    `elpd` is in the target column's own units; `mean` and `sd` are on the modelled scale. Where weights count
    rows, one copy of a row is left out, and `elpd` is that of all its copies.
    """

    table: pd.DataFrame
    method: str

    def as_arviz(self, fit: Fitted) -> "ELPDDataLOO":
        import xarray as xr
        from arviz_stats.utils import ELPDDataLOO

        elpd, k = self.table["elpd"].to_numpy(), self.table["pareto_k"].where(~self.table["refitted"]).to_numpy()
        data, seen, copies = fit.data, 0.0, np.empty(len(fit.data))
        for rows, mixture in fit.mixtures(data.X, data.extras):
            copies[rows] = mixture.copies
            seen += copies[rows] @ (mixture.logpdf(data.y[rows]) + data.log_jacobian[rows])
        draws = count(fit.components) if fit.components else 1
        with np.errstate(invalid="ignore"):
            return ELPDDataLOO(
                elpd=elpd.sum(),
                se=np.sqrt(copies @ np.square(elpd / copies - elpd.sum() / copies.sum())),
                p=seen - elpd.sum(),
                n_samples=draws,
                n_data_points=len(elpd),
                scale="log",
                warning=bool(np.any(k > good_k(draws))),
                good_k=good_k(draws),
                elpd_i=xr.DataArray(elpd, {"row": self.table.index.to_numpy()}),
                # An exact score has no importance weights to doubt. ArviZ too gives a refitted row a k̂ of 0.
                pareto_k=xr.DataArray(np.nan_to_num(k), {"row": self.table.index}),
            )


def leave_one_out(fit: Fitted, rows: Array | None = None, refit: bool = True) -> HeldOut:
    """Scores for these positions in `fit.data`, or for all. Without `refit` no sampler runs."""
    rows = np.arange(len(fit.data)) if rows is None else np.asarray(rows)
    values, y = np.empty((len(fit.data), 6)), fit.data.y
    uniform, log_jacobian = pit_uniforms(fit.seed, len(y)), fit.data.log_jacobian
    for part, mixture, k, refitted in held_out_mixtures(fit, rows, refit):
        elpd, *others = _scores(mixture, y[part], uniform[part])
        elpd = mixture.copies * (elpd + log_jacobian[part])
        values[part] = np.column_stack([elpd, *others, k, np.full(len(part), refitted)])
    columns = ["elpd", "mean", "sd", "pit", "pareto_k", "refitted"]
    table = pd.DataFrame(values[rows], pd.Index(fit.data.rows[rows], name="row"), columns).astype({"refitted": bool})
    method = "closed form" if table["pareto_k"].isna().all() else "PSIS"
    if fit.tuned and len(y) > fit.posterior.refit_rows:
        method += f", with {' and '.join(fit.tuned)} tuned once"
    elif fit.tuned and not fit.streamed and fit.posterior.closed_form:
        each = "each row" if len(y) <= fit.posterior.exact_loo_rows else f"each of {FOLDS} folds"
        method += f", retuning {' and '.join(fit.tuned)} without {each}"
    elif table["refitted"].any():
        method += f", with {counted(table['refitted'].sum(), 'row')} refitted"
    return HeldOut(table, method)


def _scores(mixture: Mixture, y: Array, uniform: Array) -> Array:
    return np.hstack(mixture.in_blocks(lambda p, at: [p.logpdf(y[at]), p.mean(), p.std(), p.pit(y[at], uniform[at])]))


def held_out_mixtures(fit: Fitted, rows: Array | None = None, refit: bool = True) -> Iterator[Piece]:
    """Each row comes in exactly one piece, in no set order."""
    N, posterior = len(fit.data), fit.posterior
    rows = np.arange(N) if rows is None else np.asarray(rows)
    if N < 2:
        raise ValueError("leave-one-out needs at least two rows")
    if not posterior.closed_form and not fit.sample.draws:
        raise ValueError("leave-one-out needs draws, and this fit has none")
    with task("Leaving out each row") as progress:
        refit = refit and N <= posterior.refit_rows
        retune = fit.tuned and not fit.streamed and N <= posterior.refit_rows  # one row in many has no pull
        if retune and posterior.closed_form:
            yield from _retuned(fit, rows, progress)
        elif retune and refit:
            yield from _refitted(fit, rows, np.full(N, np.nan), progress)
        else:
            draws = None if posterior.closed_form else fit.components
            failed, k = [], np.full(N, np.nan)
            for part in chunks(len(rows), posterior.components):
                piece, bad = reweighted(posterior, rows[part], draws)
                k[piece.rows] = piece.pareto_k
                if bad.any() and (refit or posterior.closed_form):
                    failed.append(piece.rows[bad])
                    if bad.all():
                        continue
                    piece, _ = reweighted(posterior, piece.rows[~bad], draws)
                yield piece
                progress(part.stop / len(rows))
            if failed:
                yield from _refitted(fit, np.concatenate(failed), k, progress)


def reweighted(posterior: Posterior[Method], rows: Array, draws: Draws | None) -> tuple[Piece, Array]:
    """The piece, and which of its rows cannot be trusted."""
    mixture, y = posterior.held_out(rows, draws), posterior.y[rows]
    parts = mixture.in_blocks(lambda part, at: _weights(part, y[at], nodes=draws is None))
    weight, k, bad = map(np.hstack, zip(*parts, strict=True))
    return Piece(rows, mixture.reweighted(weight), k), bad


def _weights(mixture: Mixture, y: Array, nodes: bool) -> tuple[Array, Array, Array]:
    """The components' weights without each row, k̂, and whether the row needs a refit instead."""
    k, bad = np.full(len(y), np.nan), np.isnan(mixture.loc).any(axis=0)
    if len(mixture.loc) == 1:
        return np.ones(mixture.loc.shape), k, bad | np.isnan(mixture.average(mixture.scale))
    log_ratio = -np.minimum(mixture.copies, 1) * mixture.component_logpdf(y)
    bad |= np.isnan(log_ratio).any(axis=0)
    log_ratio = np.nan_to_num(log_ratio, posinf=1e300, neginf=-1e300)
    if nodes:
        assert mixture.weight is not None
        weight = special.softmax(np.log(mixture.weight) + log_ratio, axis=0)
        # Without an outlier the posterior may move to the rim of the grid, or past it.
        bad |= (weight * (mixture.weight < 1e-10)).sum(axis=0) > 1e-5
    else:
        varies = np.ptp(log_ratio, axis=0) > 1e-9
        if varies.any():
            log_ratio[:, varies], k[varies] = smoothed(log_ratio[:, varies])
        weight = special.softmax(log_ratio, axis=0)
        # From few draws k̂ is noisy. Weights so even that they keep most of the draws' worth are sound whatever it says.
        bad |= (k > good_k(len(log_ratio))) & (len(weight) * np.square(weight).sum(axis=0) > 1.25)
        # A row that decides its own fitted value has weights with no variance, which k̂ misses in some runs.
        leverage = np.minimum(mixture.copies, 1) * mixture.loc.var(axis=0)
        bad |= leverage > MOST_LEVERAGE * mixture.average(mixture.component_variance())
    return weight, k, bad


def _retuned(fit: Fitted, rows: Array, progress: Progress) -> Iterator[Piece]:
    """No row is scored under hyperparameters that saw it. With many rows a fold shares one retuning."""
    X, y, extras, N = fit.data.X, fit.data.y, fit.data.extras, len(fit.data)
    if N <= fit.posterior.exact_loo_rows:
        for done, row in enumerate(np.unique(rows)[:, None]):
            progress(done / len(rows))
            rest = np.arange(N) != row
            without = fit.unresolved.condition(X[rest], y[rest], **at_rows(extras, rest))
            yield Piece(row, without.predictive(X[row], None).given(**at_rows(extras, row)), np.full(1, np.nan), True)
        return
    folds = np.random.default_rng(0).permutation(N) % FOLDS
    for done, fold in enumerate(labels := np.unique(folds[rows])):
        progress(done / len(labels))
        rest = folds != fold
        model = fit.unresolved.resolve(X[rest], y[rest], **at_rows(extras, rest))
        retuned = dataclasses.replace(fit, given=model, posterior=model.condition(X, y, **extras))
        yield from held_out_mixtures(retuned, rows[folds[rows] == fold])


def _refitted(fit: Fitted, rows: Array, k: Array, progress: Progress) -> Iterator[Piece]:
    """Each row alone if they are few; otherwise in folds, which is slightly pessimistic."""
    folds = min(len(rows), EXACT_REFITS if fit.posterior.closed_form and len(fit.data) <= 20_000 else FOLDS)
    shuffled = np.random.default_rng(0).permutation(rows)
    model = fit.unresolved if fit.tuned and not fit.streamed else fit.model
    # A closed form is refitted as such, whichever sampler was asked for.
    settings = Settings(fit.seed, draws=4) if fit.posterior.closed_form else fit.settings
    if isinstance(settings.sampler, LostFunction):
        settings = dataclasses.replace(settings, sampler="auto")
    if isinstance(fit.posterior, PlansRefits) and fit.form == "fast":
        plan = fit.posterior.refits(len(rows), fit.sample)
        folds, settings = min(folds, plan.folds), dataclasses.replace(settings, draws=plan.draws)
    arguments = [(model, fit.data, np.sort(shuffled[fold::folds]), settings) for fold in range(folds)]
    for pieces in jobs.run(_predicted_without, arguments, progress=progress):
        yield from (Piece(part, mixture, k[part], True) for part, mixture in pieces)


def _predicted_without(model: Method, data: Data, rows: Array, settings: Settings) -> list[tuple[Array, Mixture]]:
    rest, left_out = Fitted.of(model, _without(data, rows, model), settings), data.take(rows)
    return [(rows[part], mixture) for part, mixture in rest.mixtures(left_out.X, left_out.extras)]


def _without(data: Data, rows: Array, model: Method) -> Data:
    """The data less these rows or, where weights count rows, less one copy of each."""
    has_copies = "weights" in data.extras and FAMILIES[model.family_name].weights_count
    left = data.extras["weights"].copy() if has_copies else np.ones(len(data))
    left[rows] -= 1
    rest = data.take(np.flatnonzero(left > 0))
    if has_copies:
        rest.extras["weights"] = left[left > 0]
    return rest
