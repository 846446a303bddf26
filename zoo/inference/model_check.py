"""A fit's model check: its rows and predictions, as `zoo.diagnostics.adequacy` takes them. Nothing is refitted."""

import dataclasses

import numpy as np
from scipy import special

from zoo.diagnostics.adequacy.check import LEAST_ROWS, concluded, examine
from zoo.diagnostics.adequacy.findings import Finding, ModelCheck
from zoo.diagnostics.adequacy.influence import prior_shift
from zoo.diagnostics.adequacy.residuals import MANY_UNSURE, Residuals, Target, Variable, counted_rows, runs_of_rows
from zoo.diagnostics.convergence import elements
from zoo.models import FAMILIES, Array, Draws, Mixture, Prior, Spec, at_rows, chunks, count, thin
from zoo.tables import Data

from .fitted import Fitted
from .loo import Piece, reweighted
from .remedies import advised

MOST_ROWS = 4000
MOST_CELLS = 1_000_000  # rows × the components of a prediction
MOST_SCALARS = 200  # on which the prior's pull is measured
MOST_EXTREMES = 30  # columns whose least and greatest rows join a sample


def check_model(fit: Fitted) -> ModelCheck:
    if not fit.sample.draws:
        return _uncheckable("these data leave the noise unknown or zero")
    if not all(np.isfinite(x).all() for x in fit.monitored.values()):
        return _uncheckable("some draws are not finite")
    data, posterior = fit.data, fit.posterior
    # A check needs fewer draws than a prediction. It takes some of the same, so a GP's factorisations serve both.
    draws = None if posterior.closed_form else thin(fit.components or {}, max(posterior.components // 5, 20))
    copies = data.extras.get("weights") if FAMILIES[fit.model.family_name].weights_count else None
    sample = _sample(data, copies)
    if len(sample) < LEAST_ROWS or len(data) < 2:
        return _uncheckable(f"that takes {LEAST_ROWS} rows")
    places = np.sort(np.append(sample, np.setdiff1d(_extremes(data), sample)))
    with np.errstate(all="ignore"):
        rows = _residuals(fit, places, draws)
        rows = rows.take(np.isfinite(rows.through + rows.below + rows.mean) & (rows.sd > 0) & np.isfinite(rows.sd))
        sampled = np.isin(rows.places, sample)
        if sampled.sum() < LEAST_ROWS:
            return _uncheckable("too few rows can be predicted from the others")
        if rows.sd.max() < 1e-7 * rows.y.std() or not np.ptp(rows.y):
            return _uncheckable("it fits the target exactly, which leaves no errors to look at")

        def shifts(suspects: Array) -> Array:
            seen = posterior.predictive(data.X[suspects], draws).given(**at_rows(data.extras, suspects))
            return np.abs(seen.mean() - rows.mean[np.searchsorted(rows.places, suspects)]) / seen.f_std()

        findings, scope = examine(rows, sampled, shifts, lambda place: f"row {data.rows[place] + 1}", _prior(fit))
    total, noun = (posterior.total_rows, "rows") if copies is None else (round(copies.sum()), "weighted observations")
    share = "all" if sampled.sum() == total else f"{sampled.sum():,} of the"
    scope.append(f"Checked on {share} {total:,} {noun}, each predicted from the others.")
    return concluded(findings, scope, *advised(fit, rows, findings))


def _uncheckable(reason: str) -> ModelCheck:
    return ModelCheck("doubtful", (f"Nothing vouches for the model, since it could not be checked: {reason}.",))


def _sample(data: Data, copies: Array | None) -> Array:
    """Positions in the data. Of a long series, neighbours in time are taken together."""
    if copies is not None and (copies != 1).any():
        return counted_rows(copies, MOST_ROWS)
    chosen = runs_of_rows(len(data), MOST_ROWS)
    if len(chosen) < len(data) and "date" in data.kinds:
        return np.sort(np.argsort(data.X[:, data.kinds.index("date")], kind="stable")[chosen])
    return chosen


def _extremes(data: Data) -> Array:
    """A row that moves a fit to very many others must be far out, and a sample would miss it."""
    columns = [data.y, *data.X.T[:MOST_EXTREMES]]
    return np.array([[x.argmin(), x.argmax()] for x in columns]).ravel()


def _residuals(fit: Fitted, places: Array, draws: Draws | None) -> Residuals:
    data, family, distinct = fit.data, FAMILIES[fit.model.family_name], np.unique(places)
    width = count(draws) if draws else fit.posterior.exact_width
    pieces: list[Piece] = []
    unsure = 0
    for part in chunks(len(distinct), width, MOST_CELLS):
        piece, bad = reweighted(fit.posterior, distinct[part], draws)
        pieces.append(piece)
        unsure += bad.sum()

    def moments(predicted: Mixture, y: Array) -> list[Array]:
        through, sd = predicted.cdf(y), predicted.std()
        below = through - predicted.pdf(y) if predicted.discrete else through
        # A Student-t with few degrees of freedom has no sd, but it has a scale.
        return [below, through, predicted.mean(), np.where(np.isinf(sd), predicted.average(predicted.scale), sd)]

    def cdf(value: float, at: Array) -> Array:
        found = np.concatenate([each.mixture.cdf(np.full(len(each.rows), value)) for each in pieces])
        return found[np.searchsorted(distinct, at)]

    found = np.hstack([moments(each.mixture, data.y[each.rows]) for each in pieces])
    below, through, mean, sd = found[:, np.searchsorted(distinct, places)]
    extras = at_rows(data.extras, places)
    eta, slope = _on_link(family.link, mean, extras.get("trials", np.ones(len(places))))
    raw, encoding = data.column_values[places], data.encoding
    grouped = {name for levels in encoding.levels for name in levels.sources}
    variables = tuple(
        Variable(column.name, raw[:, d], "group" if column.name in grouped else column.kind)
        for d, column in enumerate(encoding.inputs)
        if np.isfinite(raw[:, d]).all()
    )
    return Residuals(
        Target.of(data.target, data.y, data.transformed),
        family.name,
        family.discrete,
        places,
        data.y[places],
        below,
        through,
        mean,
        sd,
        eta - extras.get("offset", 0.0),
        slope,
        data.X[places, : encoding.fixed],
        variables,
        cdf,
        flattered=unsure > MANY_UNSURE * len(distinct),
    )


def _on_link(link: str, mean: Array, trials: Array) -> tuple[Array, Array]:
    """η, and the slope of the mean in it."""
    if link == "log":
        return np.log(mean.clip(1e-300)), mean
    if link == "logit":
        chance = (mean / trials).clip(1e-12, 1 - 1e-12)
        return special.logit(chance), trials * chance * (1 - chance)
    return mean, np.ones(len(mean))


def _prior(fit: Fitted) -> Finding | None:
    """A default prior on a hyperparameter is there to hold it in, so its pull counts only if it reaches a weight."""
    watched = fit.reported if fit.model.identified else fit.monitored
    if not _holds_a_prior(fit.given):
        watched = {name: x for name, x in watched.items() if name in ("intercept", "w")}
    if not watched or (log_prior := fit.model.log_prior(fit.sample.flat, fit.posterior.data)) is None:
        return None
    scalars = list(elements(watched, fit.labels).items())[:MOST_SCALARS]
    return prior_shift({name: x.ravel() for name, x in scalars}, log_prior)


def _holds_a_prior(setting: object) -> bool:
    if isinstance(setting, Spec) and not isinstance(setting, Prior):
        setting = tuple(getattr(setting, field.name) for field in dataclasses.fields(setting))
    return any(map(_holds_a_prior, setting)) if isinstance(setting, tuple) else isinstance(setting, Prior)
