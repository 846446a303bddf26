"""The table that `Fit.predict` gives."""

import numpy as np
import pandas as pd

from zoo.models import Array, HasFamily, Mixture
from zoo.tables import Data, Encoded
from zoo.tables.expressions import evaluate

from .fitted import Fitted


def predictions(fit: Fitted, new: Encoded, index: pd.Index | None, level: float, above: float | None) -> pd.DataFrame:
    data, tails = fit.data, [(1 - level) / 2, (1 + level) / 2]
    quantiles = [*tails, 0.5] if data.transformed else tails
    chose_another = isinstance(fit.model, HasFamily) and fit.model.family_name != "gaussian"
    bounds = ["mean_lower", "mean_upper"] if chose_another else []
    columns = ["mean", "sd", "f_sd", "lower", "upper", *(["median"] if data.transformed else []), *bounds]
    values, chance = np.full((len(new.values), len(columns)), np.nan), np.full(len(new.values), np.nan)
    for rows, mixture in fit.mixtures(new.values, new.extras):
        found = mixture.summary(quantiles)
        values[rows] = np.hstack([found, _of_mean(mixture, tails)]) if bounds else found
        if above is not None:
            chance[rows] = _above(mixture, data, above)
    table = pd.DataFrame(values, index=index, columns=columns)
    if data.transformed:  # quantiles survive the way back to the target's own units; means do not
        for name, column in {"median": table.pop("median"), "lower": table.lower, "upper": table.upper}.items():
            table[f"{data.target_column}_{name}"] = data.decode_target(column.to_numpy())
    if above is not None:
        table["p_above"] = chance
    if (far := fit.extrapolated(new.values)).any():
        table["extrapolated"] = np.where(table["mean"].isna(), np.nan, far)
    return table


def _above(mixture: Mixture, data: Data, limit: float) -> Array | float:
    """The probability that the target column exceeds the limit."""
    y = float(evaluate(data.encoding.transform, {data.target_column: np.array(float(limit))}))
    if not np.isfinite(y):  # the limit is outside all that the target can be, as 0 is under a logarithm
        return float(limit < data.decode_target(data.y[:1])[0])
    below = mixture.in_blocks(lambda block, _: block.cdf(np.full(block.loc.shape[1], y)))
    return (1 - np.concatenate(below)).clip(0, 1)


def _of_mean(mixture: Mixture, quantiles: list[float]) -> Array:
    """For each row, these quantiles of the mean of y."""

    def found(block: Mixture, _: slice) -> Array:
        if np.all(block.f_scale):
            function = Mixture(block.loc, block.f_scale, df=block.df, weight=block.weight)
            return np.array([*map(function.ppf, quantiles)])
        if block.weight is None:  # sorting is several times as fast as `np.quantile`
            return np.sort(block.loc.T).T[(np.multiply(quantiles, len(block.loc))).astype(int)]
        weights = np.broadcast_to(block.weight, block.loc.shape)
        return np.quantile(block.loc, quantiles, axis=0, weights=weights, method="inverted_cdf")

    return np.hstack(mixture.in_blocks(found)).T
