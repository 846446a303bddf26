"""Draws of the function, and of y with its noise, jointly over any number of rows."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from zoo.inference.fitted import Fitted
from zoo.models import (
    FAMILIES,
    Array,
    Draws,
    Extras,
    Linked,
    Mixture,
    at_rows,
    centre_and_scale,
    chunks,
    count,
    spaced,
    spread_rows,
    thin,
)

JOINT_ROWS = 600  # of a method that is not parametric: each of its joint draws costs their cube
FEWEST_DISTINCT, CUBES = 100, 1e9  # its distinct draws, and their number times the cube of the rows
BLOCK = 5_000_000  # draws × rows at a time


def functions(fit: Fitted, X: Array, size: int, rng: np.random.Generator) -> Iterator[tuple[Draws, Array]]:
    """`size` draws in all, some at a time, each with its function over all of X: the mean of y with no extras.

    Blocks are of draws and never of rows, so that whatever the rows share is drawn once for them all.
    The function is NaN at a row that the data say nothing of.
    """
    if not (flat := fit.sample.flat):
        raise ValueError("this fit has no draws: the data leave its noise unknown or zero")
    pool, unknown = np.arange(count(flat)), np.zeros(len(X), dtype=bool)
    if fit.model.parametric:
        for rows, y in predictives(fit, X, thin(flat, 1)):
            unknown[rows] = np.isinf(y.f_scale)
    else:
        distinct = max(min(CUBES / len(X) ** 3, fit.posterior.components), FEWEST_DISTINCT)
        pool = spaced(len(pool), int(distinct))
    chosen = np.sort(np.resize(rng.permutation(pool), size))  # repeats of a draw come together, and share its work
    anchored = None if fit.model.parametric or len(X) <= JOINT_ROWS else Anchored(fit, X)
    for part in chunks(size, len(X), BLOCK):
        draws = {name: values[chosen[part]] for name, values in flat.items()}
        f = anchored.functions(draws, rng) if anchored else fit.posterior.functions(X, draws, rng)
        yield draws, np.where(unknown, np.nan, f) if unknown.any() else f


def predictives(fit: Fitted, X: Array, draws: Draws | None) -> Iterator[tuple[slice, Mixture]]:
    """y under these draws, at a chunk of the rows at a time."""
    for rows in chunks(len(X), max(count(draws or {}), 100)):
        yield rows, fit.posterior.predictive(X[rows], draws)


class Anchored:
    """A joint draw over too many rows to factorise. It is exact at some of them, the anchors.

    Every other row keeps its own mean and sd, and strays from that mean by as many sds as its nearest anchor does.
    Rows that share an anchor move as one, so a sum's spread errs on the wide side.
    """

    def __init__(self, fit: Fitted, X: Array) -> None:
        from scipy.spatial import KDTree

        distinct = np.unique(X, axis=0, return_index=True)[1]
        anchors, (centre, scale) = distinct[spread_rows(X[distinct], JOINT_ROWS)], centre_and_scale(X)
        self.fit, self.X = fit, X[anchors]
        self.nearest = KDTree((self.X - centre) / scale).query((X - centre) / scale)[1]
        mean, sd = np.hstack([[y.mean(), y.f_std()] for _, y in fit.mixtures(X)])
        own = anchors[self.nearest]
        self.stretch = np.divide(sd, sd[own], out=np.ones(len(X)), where=sd[own] > 0)
        self.shift = mean - self.stretch * mean[own]

    def functions(self, draws: Draws, rng: np.random.Generator) -> Array:
        f = self.shift + self.stretch * self.fit.posterior.functions(self.X, draws, rng)[:, self.nearest]
        link = FAMILIES[self.fit.model.family_name].link
        return f if link == "identity" else f.clip(1e-12, 1 - 1e-12 if link == "logit" else None)


def outcomes(fit: Fitted, X: Array, extras: Extras, size: int, rng: np.random.Generator) -> Iterator[Array]:
    """`size` draws of y in all, some at a time, each over all of X, in the target column's own units."""
    for draws, f in functions(fit, X, size, rng):
        y = np.empty(f.shape)
        for rows, mixture in predictives(fit, X, draws):
            y[:, rows] = _with_noise(mixture, f[:, rows], at_rows(extras, rows), rng)
        yield fit.data.decode_target(y) if fit.data.transformed else y


def _with_noise(y: Mixture, f: Array, extras: Extras, rng: np.random.Generator) -> Array:
    """A value from each component, once its function is known to be `f`."""
    each = np.broadcast_to(np.arange(len(f))[:, None], f.shape)
    with np.errstate(divide="ignore", invalid="ignore"):
        if isinstance(y, Linked):
            eta = np.log(f) if y.family.link == "log" else special.logit(f)
            return Linked.of(y.family, eta, y.shape).given(**extras).component_draw(rng, each)
        y = y.given(**extras)
        # A component's spread holds its doubt about the function too, which drawing `f` has already settled.
        noise_share = np.sqrt(np.fmax(1 - np.square(np.divide(y.f_scale, y.scale)), 0))
        return f + extras.get("offset", 0.0) + noise_share * (y.component_draw(rng, each) - y.loc)
