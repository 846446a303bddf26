"""How well predictive distributions did on rows that they had not seen, in the target's own units."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from zoo.models import Array, Mixture
from zoo.tables import Data

NODES = 16  # of Gauss–Legendre, on each side of the observation
ALIKE = 0.03  # of the sd: components this close change the CRPS by under 0.1%
REACH = np.arcsinh(15)  # the integral covers 15 widths each way


def scores(predicted: Mixture, data: Data, rows: Array) -> pd.DataFrame:
    """For these rows of `data`: the log density, the observation, its point prediction, its CRPS and its PIT.

    The point prediction is the mean; for a transformed target it is the median, since the mean may not exist.
    """
    return pd.concat(predicted.in_blocks(lambda part, at: _scores(part, data, rows[at])))


def _scores(predicted: Mixture, data: Data, rows: Array) -> pd.DataFrame:
    y, decode = data.y[rows], data.decode_target
    with np.errstate(invalid="ignore", over="ignore"):
        columns = {
            "elpd": predicted.logpdf(y) + data.log_jacobian[rows],
            "observed": decode(y),
            "predicted": decode(predicted.ppf(0.5)) if data.transformed else predicted.mean(),
            "crps": crps(predicted, y, decode if data.transformed else None),
            "pit": predicted.cdf(y),
        }
    return pd.DataFrame(columns, index=rows)


def crps(predicted: Mixture, y: Array, decode: Callable[[Array], Array] | None = None) -> Array:
    """∫ (F(x) − [x ≥ y])² d decode(x). The closed form of a mixture costs K² a row, and a transform has none."""
    if type(predicted) is not Mixture or predicted.df is not None or len(predicted.loc) == 1:
        return _integral(predicted, y, decode)
    # With many rows the components are nearly the same, and one Gaussian with their moments stands in for them.
    mean, sd = predicted.mean(), predicted.std()
    total = _integral(Mixture(mean[None], sd[None]), y, decode)
    apart = ~(predicted.average(np.square(predicted.loc - mean) + np.square(predicted.scale - sd)) < (ALIKE * sd) ** 2)
    if apart.any():
        total[apart] = _integral(predicted.take(apart), y[apart], decode)
    return total


def _integral(predicted: Mixture, y: Array, decode: Callable[[Array], Array] | None) -> Array:
    """By quadrature in u, where x = centre + width·sinh u."""
    centre = predicted.mean()
    width = predicted.average(np.abs(predicted.loc - centre) + predicted.scale)
    at = np.arcsinh((y - centre) / np.where(width > 0, width, np.inf)).clip(-REACH, REACH)
    edge = centre + width * np.sinh(at)
    total = np.abs(decode(y) - decode(edge)) if decode else np.abs(y - edge)  # past the reach, the integrand is 1
    for side in (-1, 1):
        half = (side * REACH - at) / 2
        for node, weight in zip(*np.polynomial.legendre.leggauss(NODES), strict=True):
            u = at + half * (1 + node)
            x, step = centre + width * np.sinh(u), 1e-4 * width
            stretch = (decode(x + step) - decode(x - step)) / 2e-4 if decode else width
            total += weight * np.abs(half) * np.cosh(u) * stretch * np.square(predicted.cdf(x) - (side > 0))
    return total


def stacking(elpd: Array) -> Array:
    """The weights of the mixture of models that best predicts the held-out rows; `elpd` is rows × models.

    Maximising mean log(P·w) − Σw over w ≥ 0 leaves Σw = 1, so bounds are the only constraint.
    """
    from scipy.optimize import minimize

    elpd = elpd.clip(-1e300, 1e300)
    P = np.exp(elpd - elpd.max(axis=1, keepdims=True))
    floor = 0.01 / len(P)  # every row has P·w ≥ 1/rows at the optimum; below this a parabola stands in for the log

    def loss(w: Array) -> tuple[float, Array]:
        mixed = P @ w
        safe = np.maximum(mixed, floor)
        short = (mixed - safe) / floor
        return w.sum() - np.mean(np.log(safe) + short - short**2 / 2), 1 - P.T @ ((1 - short) / safe) / len(P)

    models = P.shape[1]
    options = {"ftol": 1e-15, "gtol": 1e-9, "maxcor": 30}
    w = minimize(loss, np.full(models, 1 / models), jac=True, bounds=[(0, None)] * models, options=options).x
    return w / w.sum()
