"""statsmodels' forecasters, set up as Hyndman and Khandakar (2008) do. Each gives quantiles, `LEVELS` × steps."""

import itertools
import warnings

import numpy as np
import pandas as pd
from scipy import special
from statsmodels.tsa.exponential_smoothing.ets import ETSModel
from statsmodels.tsa.seasonal import STL
from statsmodels.tsa.statespace.sarimax import SARIMAX, SARIMAXResults
from statsmodels.tsa.stattools import kpss

from zoo.models import Array

LEVELS = (np.arange(50) + 0.5) / 50
type Order = tuple[int, ...]


def _fitted(z: Array, order: Order, seasonal: Order, trend: str = "n") -> SARIMAXResults:
    return SARIMAX(z, None, order, seasonal, trend, simple_differencing=True, concentrate_scale=True).fit(disp=False)


def _quantiles(z: Array, fitted: SARIMAXResults, steps: int) -> Array:
    """Orders are compared on the differences, which is quicker; the forecast is of the series itself."""
    model = fitted.model
    whole = SARIMAX(z, None, model.order, model.seasonal_order, model.trend)
    forecast = whole.filter(np.append(fitted.params, fitted.scale)).get_forecast(steps)
    return forecast.predicted_mean + special.ndtri(LEVELS)[:, None] * forecast.se_mean


def _airline(z: Array, period: int) -> SARIMAXResults:
    return _fitted(z, (0, 1, 1), (0, 1, 1, period) if period > 1 else (0, 0, 0, 0))


def _by_aic(z: Array, period: int) -> SARIMAXResults:
    """Differences by the season's strength and by KPSS tests; then the orders and the drift by AICc."""
    parts = STL(z, period, seasonal=11).fit() if period > 1 else None
    D = int(parts is not None and parts.resid.var() < 0.36 * (parts.resid + parts.seasonal).var())
    rest = z[period:] - z[:-period] if D else z
    d = next((d for d in range(2 - D) if kpss(np.diff(rest, d), nlags=int(3 * len(z) ** 0.5 / 13))[1] > 0.05), 2 - D)
    season, trend = (0, D, 1, period) if period > 1 else (0, 0, 0, 0), "c" if d + D < 2 else "n"
    orders = (0, 1), (1, 0), (1, 1), (2, 0), (0, 2), (2, 1), (2, 2)
    best = min((_fitted(z, (p, d, q), season, trend) for p, q in orders), key=lambda fit: fit.aicc)
    seasons = [(P, D, Q, period) for P, Q in ((0, 0), (1, 0), (1, 1)) if period > 1]
    rivals = [_fitted(z, best.model.order, other, trend) for other in seasons]
    rivals += [_fitted(z, best.model.order, season)] if d + D == 1 else []
    return min([best, *rivals], key=lambda fit: fit.aicc)


def sarima(y: Array, period: int, steps: int, search: bool = True) -> Array:
    """On logarithms where the airline model's likelihood, with its Jacobian, prefers them."""
    with warnings.catch_warnings(action="ignore"):
        logged = False
        if y.min() > 0:
            plain, logs = _airline(y, period), _airline(np.log(y), period)
            logged = logs.llf - np.log(y[-plain.nobs :]).sum() > plain.llf
        z = np.log(y) if logged else y
        unit = np.diff(z).std()  # the optimiser and the diffuse start want numbers near 1
        centred = (z - z.mean()) / unit
        found = z.mean() + unit * _quantiles(centred, (_by_aic if search else _airline)(centred, period), steps)
    return np.exp(found) if logged else found


def airline(y: Array, period: int, steps: int) -> Array:
    """(0,1,1)(0,1,1)"""
    return sarima(y, period, steps, search=False)


def ets(y: Array, period: int, steps: int) -> Array:
    """The error, trend and season with the least AICc."""
    kinds, unit = ["add", "mul"] if y.min() > 0 else ["add"], np.abs(y).mean()
    trends, seasons = [(None, False), ("add", False), ("add", True)], [None, *kinds] if period > 1 else [None]
    with warnings.catch_warnings(action="ignore"):
        fits = [
            ETSModel(pd.Series(y / unit), error, trend, damped, season, period if season else None).fit(disp=False)
            for error, (trend, damped), season in itertools.product(kinds, trends, seasons)
            if (error, season) != ("add", "mul")  # which is unstable
        ]
        best = min(fits, key=lambda fit: fit.aicc)
        paths = best.simulate(steps, anchor="end", repetitions=5000, rng=np.random.default_rng(0))
    return unit * np.quantile(paths, LEVELS, axis=1)


PEERS = {"Airline SARIMA": airline, "SARIMA by AICc": sarima, "ETS by AICc": ets}
