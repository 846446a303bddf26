"""How well predictive distributions did on rows that they had not seen, in the target's own units."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import special

from zoo.models import Array, Linked, Mixture
from zoo.tables import Data, Encoded

NODES = 16  # of Gauss–Legendre, on each side of the observation
ALIKE = 0.03  # of the sd: components this close change the CRPS by under 0.1%
REACH = np.arcsinh(15)  # the integral covers 15 widths each way
STRATA = 100  # components that stand in for many whose CDFs are dear
STRIDE = 0.07  # of the scale on which a count's CDF changes: a sum over whole numbers may skip this many


def scores(predicted: Mixture, data: Data, rows: Array, uniform: Array) -> pd.DataFrame:
    """For these rows of `data`: the log density, the observation, its point prediction, its CRPS and its PIT.

    The point prediction is the mean; for a transformed target it is the median, since the mean may not exist.
    `uniform` has a number for each row, which spreads out the PIT of a whole number. For a continuous prediction of
    a whole number, `whole_elpd` and `whole_pit` are those of the prediction rounded.
    """
    return pd.concat(predicted.in_blocks(lambda part, at: _scores(part, data, rows[at], uniform[at])))


def pit_uniforms(seed: int, size: int) -> Array:
    """What spreads out each row's PIT. A stream of its own, since data simulated from `seed` share that seed's."""
    return np.random.default_rng(seed).spawn(1)[0].random(size)


def _scores(predicted: Mixture, data: Data, rows: Array, uniform: Array) -> pd.DataFrame:
    y, decode = data.y[rows], data.decode_target
    with np.errstate(invalid="ignore", over="ignore"):
        columns = {
            "elpd": predicted.logpdf(y) + data.encode_target(Encoded(y))[1],
            "observed": decode(y),
            "predicted": decode(predicted.ppf(0.5)) if data.transformed else predicted.mean(),
            "crps": crps(predicted, y, decode if data.transformed else None),
            "pit": predicted.pit(y, uniform),
            "weight": data.extras["weights"][rows] if "weights" in data.extras else 1.0,
        }
        if not (predicted.discrete or data.transformed or (y % 1).any()):
            columns["whole_elpd"], columns["whole_pit"] = _rounded(predicted, y, uniform)
    return pd.DataFrame(columns, index=rows)


def _rounded(predicted: Mixture, y: Array, uniform: Array) -> tuple[Array, Array]:
    """The log of the mass on the unit interval around y, and a PIT within it."""
    below, above = predicted.cdf(y - 0.5), predicted.cdf(y + 0.5)
    log_mass = np.log(np.maximum(above - below, 1e-9))
    if (far := above - below < 1e-9).any():  # the difference is lost to rounding, so integrate the density
        nodes, weights = np.polynomial.legendre.leggauss(NODES)
        tail = predicted.take(far)
        log_mass[far] = special.logsumexp([tail.logpdf(y[far] + x / 2) for x in nodes], axis=0, b=weights[:, None] / 2)
    return log_mass, below + uniform * (above - below)


def crps(predicted: Mixture, y: Array, decode: Callable[[Array], Array] | None = None) -> Array:
    """∫ (F(x) − [x ≥ y])² d decode(x). The closed form of a mixture costs K² a row, and a transform has none."""
    if predicted.dear:
        predicted = predicted.stratified(STRATA)
    if predicted.discrete:
        return _sum(predicted, y)
    if isinstance(predicted, Linked):
        return _integral(predicted, y, decode, (0, 1 if predicted.family.link == "logit" else np.inf))
    if type(predicted) is not Mixture or predicted.df is not None or len(predicted.loc) == 1:
        return _integral(predicted, y, decode)
    # With many rows the components are nearly the same, and one Gaussian with their moments stands in for them.
    mean, sd = predicted.mean(), predicted.std()
    total = _integral(Mixture(mean[None], sd[None]), y, decode)
    apart = ~(predicted.average(np.square(predicted.loc - mean) + np.square(predicted.scale - sd)) < (ALIKE * sd) ** 2)
    if apart.any():
        total[apart] = _integral(predicted.take(apart), y[apart], decode)
    return total


def _sum(predicted: Mixture, y: Array) -> Array:
    """Σ (F(k) − [k ≥ y])² over whole k, outwards from y. Where terms change slowly, a line stands in for several."""
    mean, sd, total = predicted.mean(), predicted.std(), np.zeros(len(y))
    for side in (-1, 1):
        k, left = y - float(side < 0), np.flatnonzero(np.isfinite(sd))
        term = np.square(predicted.cdf(k) - (side > 0))
        while len(left := left[(term[left] > 1e-10) & (k[left] < 1e15)]):
            stride = np.floor(STRIDE * np.minimum(sd + np.abs(k - mean), k)[left]).clip(1)
            k[left] += side * stride
            following = np.square(predicted.take(left).cdf(k[left]) - (side > 0))
            total[left] += stride * term[left] + (following - term[left]) * (stride - 1) / 2
            term[left] = following
    return np.where(np.isfinite(sd), total, np.nan)


def _integral(
    predicted: Mixture,
    y: Array,
    decode: Callable[[Array], Array] | None,
    support: tuple[float, float] = (-np.inf, np.inf),
) -> Array:
    """By quadrature in u, where x = centre + width·sinh u."""
    centre = predicted.mean()
    width = predicted.average(np.abs(predicted.loc - centre) + predicted.scale)
    unit = np.where(width > 0, width, 1e300)
    at, *ends = (np.arcsinh((x - centre) / unit).clip(-REACH, REACH) for x in (y, *support))
    edge = centre + width * np.sinh(at)
    total = np.abs(decode(y) - decode(edge)) if decode else np.abs(y - edge)  # past the reach, the integrand is 1
    for side, end in zip((-1, 1), ends, strict=True):
        half = (end - at) / 2
        for node, weight in zip(*np.polynomial.legendre.leggauss(NODES), strict=True):
            u = at + half * (1 + node)
            x, step = centre + width * np.sinh(u), 1e-4 * width
            stretch = (decode(x + step) - decode(x - step)) / 2e-4 if decode else width
            total += weight * np.abs(half) * np.cosh(u) * stretch * np.square(predicted.cdf(x) - (side > 0))
    return total


def stacking(elpd: Array, copies: Array | None = None) -> Array:
    """The weights of the mixture of models that best predicts the held-out rows; `elpd` is rows × models.

    Each row counts `copies` times. Maximising mean log(P·w) − Σw over w ≥ 0 leaves Σw = 1, so bounds are the only
    constraint.
    """
    from scipy.optimize import minimize

    elpd = elpd.clip(-1e300, 1e300)
    P = np.exp(elpd - elpd.max(axis=1, keepdims=True))
    share = np.full(len(P), 1 / len(P)) if copies is None else copies / copies.sum()
    floor = 0.01 * share  # every row has P·w ≥ its share at the optimum; below this a parabola stands in for the log

    def loss(w: Array) -> tuple[float, Array]:
        mixed = P @ w
        safe = np.maximum(mixed, floor)
        short = (mixed - safe) / floor
        return w.sum() - share @ (np.log(safe) + short - short**2 / 2), 1 - P.T @ (share * (1 - short) / safe)

    models = P.shape[1]
    options = {"ftol": 1e-15, "gtol": 1e-9, "maxcor": 30}
    w = minimize(loss, np.full(models, 1 / models), jac=True, bounds=[(0, None)] * models, options=options).x
    return w / w.sum()
