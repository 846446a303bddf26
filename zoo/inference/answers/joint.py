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


def predictives(fit: Fitted, X: Array, draws: Draws | None) -> Iterator[tuple[slice, Mixture]]:
    """y under these draws, at a chunk of the rows at a time."""
    for rows in chunks(len(X), max(count(draws or {}), 100)):
        yield rows, fit.posterior.predictive(X[rows], draws)


class Joint:
    """Draws over all of these encoded rows together."""

    def __init__(self, fit: Fitted, X: Array) -> None:
        if not fit.sample.draws:
            raise ValueError("this fit has no draws: the data leave its noise unknown or zero")
        self.fit, self.X = fit, X
        self.exact = X  # the rows at which the method itself draws

    @staticmethod
    def over(fit: Fitted, X: Array) -> "Joint":
        return Joint(fit, X) if fit.model.parametric or len(X) <= JOINT_ROWS else Anchored(fit, X)

    def functions(self, size: int, rng: np.random.Generator) -> Iterator[tuple[Draws, Array]]:
        """`size` draws in all, some at a time, each with its function: the mean of y with no extras.

        Blocks are of draws and never of rows, so that whatever the rows share is drawn once for them all.
        The function is NaN at a row that the data say nothing of.
        """
        fit, flat = self.fit, self.fit.sample.flat
        pool, unknown = np.arange(count(flat)), np.zeros(len(self.X), dtype=bool)
        if fit.model.parametric:
            for rows, y in predictives(fit, self.X, thin(flat, 1)):
                unknown[rows] = np.isinf(y.f_scale)
        else:
            distinct = max(min(CUBES / len(self.exact) ** 3, fit.posterior.components), FEWEST_DISTINCT)
            pool = spaced(len(pool), int(distinct))
        chosen = np.sort(np.resize(rng.permutation(pool), size))  # repeats of a draw come together, and share its work
        for part in chunks(size, len(self.X), BLOCK):
            draws = {name: values[chosen[part]] for name, values in flat.items()}
            f = self._at_all_rows(fit.posterior.functions(self.exact, draws, rng))
            yield draws, np.where(unknown, np.nan, f) if unknown.any() else f

    def outcomes(self, extras: Extras, size: int, rng: np.random.Generator) -> Iterator[Array]:
        """`size` draws of y in all, some at a time, in the target column's own units."""
        for draws, f in self.functions(size, rng):
            y = np.empty(f.shape)
            for rows, mixture in self._noise(draws):
                y[:, rows] = _with_noise(mixture, f[:, rows], at_rows(extras, rows), rng)
            yield self.fit.data.decode_target(y)

    def _at_all_rows(self, f: Array) -> Array:
        return f

    def _noise(self, draws: Draws) -> Iterator[tuple[slice, Mixture]]:
        return predictives(self.fit, self.X, draws)


class Anchored(Joint):
    """A joint draw over too many rows to factorise. It is exact at some of them, the anchors.

    Every other row keeps its own mean and sd, and strays from that mean by as many sds as its nearest anchor does.
    Its noise is like that anchor's. Rows that share an anchor move as one, so a sum's spread errs on the wide side.
    """

    def __init__(self, fit: Fitted, X: Array) -> None:
        from scipy.spatial import KDTree

        super().__init__(fit, X)
        distinct = np.unique(X, axis=0, return_index=True)[1]
        anchors, (centre, scale) = distinct[spread_rows(X[distinct], JOINT_ROWS)], centre_and_scale(X)
        self.exact = X[anchors]
        self.nearest = KDTree((self.exact - centre) / scale).query((X - centre) / scale)[1]
        mean, sd = np.hstack([[y.mean(), y.f_std()] for _, y in fit.mixtures(X)])
        own = anchors[self.nearest]
        self.stretch = np.divide(sd, sd[own], out=np.ones(len(X)), where=sd[own] > 0)
        self.shift = mean - self.stretch * mean[own]

    def _at_all_rows(self, f: Array) -> Array:
        f = self.shift + self.stretch * f[:, self.nearest]
        link = FAMILIES[self.fit.model.family_name].link
        return f if link == "identity" else f.clip(1e-12, 1 - 1e-12 if link == "logit" else None)

    def _noise(self, draws: Draws) -> Iterator[tuple[slice, Mixture]]:
        at_anchors = self.fit.posterior.predictive(self.exact, draws)
        return ((rows, at_anchors.take(self.nearest[rows])) for rows in chunks(len(self.X), count(draws)))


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
