"""The posterior of Nadaraya–Watson's bandwidth and σ, by quadrature, and all that follows from it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import special

from ...core.arrays import Array, Draws, centre_and_scale
from ...core.lazy import Model
from ...core.method import Posterior
from ...core.mixture import Mixture
from ...core.protocols import Estimates, Marginal, Whitening
from ...core.sample import Note, Progress, Sample, in_chains
from ...core.spec import require
from ...nadaraya_watson import NadarayaWatson
from ...parts.folds import folds, resolution, scored_rows
from ...parts.priors import Above, Prior
from .grid import Grid
from .likelihood import Table, exact, without_each_row
from .neighbours import Neighbours
from .predictive import Parzen
from .tuning import cross_validated

EXACT_ROWS = 400  # past this many, the likelihood comes from a table of distances
MOST_TABLES, MOST_ERROR = 12, 0.3  # past this error in a table's log density, the likelihood is summed exactly
REACH = 4  # a table holds within this factor of its centre
AVERAGED_ROWS = 5000  # past this many, predictions use the posterior's centre alone
MOST_ERRORS = 20_000_000  # draws × training rows, in a joint draw


class ParzenPosterior(Posterior[NadarayaWatson]):
    closed_form = True
    components = 200
    exact_loo_rows, refit_rows = 60, 2000

    def __init__(self, model: NadarayaWatson, X: Array, y: Array) -> None:
        super().__init__(model, X, y)
        self.scales, self.origin = model.scales(X), model.recoding(X[:1])
        self.Z = (model.recoding(X) - self.origin) / self.scales
        self.hypers = model.hyperparameters
        if len(y) > AVERAGED_ROWS:  # one component, so that many queries can come at once and share their neighbours
            self.components = 16

    @cached_property
    def scored(self) -> Array:
        return scored_rows(self.X, self.y, self.model.scored)

    @cached_property
    def others(self) -> Neighbours:
        """The training rows, as each scored row sees them."""
        return Neighbours.leaving_out(self.Z, self.y, self.scored, folds(self.X, self.y))

    # The classical answer

    @cached_property
    def best_bandwidth(self) -> float:
        h = self.model.factor
        if not isinstance(h, Prior):
            return float(h or 0)
        floor = h.floor if isinstance(h, Above) else min(filter(None, map(resolution, self.Z.T)), default=1) / 4
        least = np.full(len(self.scales), floor or 1e-9 * self.Z.std() or 1)
        return float(cross_validated(self.Z, self.y, self.scored, folds(self.X, self.y), least, shared=True)[0])

    @cached_property
    def best_sigma(self) -> float:
        """The mode of log σ at the best bandwidth: Newton's steps on three values at a time."""
        prior, h = self.model.sigma, np.array([self.best_bandwidth])
        if not isinstance(prior, Prior):
            return float(prior or 0)
        floor = prior.lowest
        u = np.log(centre_and_scale(np.diff(self.y[np.lexsort(self.X.T)]))[1] / 4 if np.ptp(self.y) else floor or 1)
        for _ in range(100):
            near = u + np.array([-0.03, 0, 0.03])
            sigma = floor + np.exp(near)
            left, mid, right = exact(self.others, self.y[self.scored])(h, sigma)[0] + prior.logpdf(sigma) + near
            step = np.clip(0.03 * (right - left) / 2 / max(2 * mid - left - right, 1e-12), -1, 1)
            u += step
            if abs(step) < 0.03:
                break
        return float(floor + np.exp(u))

    def estimate(self) -> Estimates:
        """The bandwidth of least-squares cross-validation, and the most probable σ that goes with it."""
        widths = 1.0 if self.model.factor_name == "bandwidth" else self.scales
        return {"bandwidth": self.best_bandwidth * widths, "sigma": self.best_sigma}

    def point(self, X_new: Array) -> Array:
        return self._seen_from(X_new).moments(np.array([self.best_bandwidth]))[0, 0]

    # The posterior

    @cached_property
    def grid(self) -> Grid:
        centre = np.array([min(self.best_bandwidth, self.Z.std(axis=0).max() or np.inf), self.best_sigma])
        summed = exact(self.others, self.y[self.scored])
        if len(self.y) <= EXACT_ROWS:
            return Grid.over(summed, self.hypers, centre).checked(summed)
        centre = np.where(
            [name in self.hypers.priors for name in self.hypers.settings],
            centre,
            [self.best_bandwidth, self.best_sigma],
        )
        for _ in range(MOST_TABLES):  # a table holds only near its centre, so step towards where it puts the posterior
            grid = Grid.over(Table.around(self.others, self.y[self.scored], *centre), self.hypers, centre)
            move = np.log(grid.centre / centre)
            centre = centre * np.exp(move.clip(-np.log(REACH), np.log(REACH)))
            if np.abs(move).max() < np.log(2.5):
                break
        grid = grid.corrected(summed)
        if grid.error <= MOST_ERROR and grid.mass_beyond(REACH) < 1e-5:  # further out, a table can invent a mode
            return grid
        return Grid.over(summed, self.hypers, centre).checked(summed)

    def draw(self, rng: np.random.Generator, chains: int, draws: int | None, progress: Progress) -> Sample:
        if not self.hypers:
            return Sample({}, "exact", independent=True)
        made, error = self._draw(rng, chains * (draws or 1000)), self.grid.error
        text = f"The posterior was tabulated, and its log density is off by up to {error:.2g}."
        notes = (Note(text, "inconclusive" if error > MOST_ERROR else "pass"),) if error > 0.01 else ()
        return Sample(in_chains(made, chains), "exact", independent=True, notes=notes)

    def _draw(self, rng: np.random.Generator, size: int) -> Draws:
        made = self.hypers.free(self.grid.quadrature.interpolated.draw(rng, size))
        return made | ({"bandwidth": made["stretch"][:, None] * self.scales} if "stretch" in made else {})

    def coordinates(self, model: Model) -> Sequence[Whitening]:
        mean, sd = self.grid.moments
        return [Whitening(tuple(self.hypers.priors), mean, scale=sd)]

    def notes(self, features: Sequence[str]) -> Sequence[Note]:
        if not self.hypers or len(self.y) <= self.model.scored:
            return ()
        return [Note(f"The bandwidths were judged on {self.model.scored:,} rows, each predicted from all the others.")]

    # Prediction

    def _seen_from(self, X_new: Array) -> Neighbours:
        # Far enough away, rounding makes every row equally near. So bring such a query in, along its ray.
        limit = 1e6 * (1 + np.abs(self.Z).max()) * self.scales
        offset = self.model.recoding(X_new) - self.origin
        shrink = np.min(limit / np.maximum(np.abs(offset), limit), axis=1, keepdims=True)
        return Neighbours(self.Z, self.y, offset * shrink / self.scales)

    def _nodes(self, draws: Draws | None, lost: float = 1e-7) -> tuple[Array, Array, Array | None]:
        """The bandwidths and sigmas to average over, and their weights."""
        if draws or not self.hypers:
            given = [(draws or {}).get(name, value) for name, value in self.hypers.settings.items()]
            h, sigma = np.broadcast_arrays(*(np.array(x, dtype=float, ndmin=1) for x in given))
            return h, sigma, None
        if len(self.y) > AVERAGED_ROWS:
            return self.grid.centre[:1], self.grid.centre[1:], None
        return self.grid.rule(lost, stride=2)

    def predictive(self, X_new: Array, draws: Draws | None) -> Mixture:
        return Parzen.of(self._seen_from(X_new), *self._nodes(draws))

    def functions(self, X_new: Array, draws: Draws, rng: np.random.Generator) -> Array:
        """Each weighted mean with its standard error. Queries that share training rows share those rows' errors."""
        y = Parzen.of(self._seen_from(X_new), *self._nodes(draws))
        size, deviation = len(y.loc), np.empty(y.loc.shape)
        errors = rng.standard_normal((min(len(self.y), max(MOST_ERRORS // size, 1000)), size))
        for block in y.neighbours.blocks(y.h.max(), len(y.h)):
            kappa, own = block.weights(y.h), block.rows % len(errors)  # among very many rows, errors are reused
            for k in range(len(y.h)):
                at = np.flatnonzero(y.pairs[0] == k)
                deviation[np.ix_(at, block.queries)] = (kappa[:, k] @ errors[np.ix_(own, at)]).T
        return y.loc + y.scale * deviation

    def likelihood(self, rows: Array, draws: Draws) -> Mixture:
        return Parzen.of(Neighbours.leaving_out(self.Z, self.y, rows, folds(self.X, self.y)), *self._nodes(draws))

    def held_out(self, rows: Array, draws: Draws | None) -> Mixture:
        """Each row from all the others. The weights keep its own term, but forget its part in the others'."""
        require(len(self.y) > 1, "the number of rows", 1, "2 or more to leave one out")
        # Without an outlier the posterior of a few rows moves far out on the grid.
        h, sigma, weight = self._nodes(draws, lost=1e-14 if len(self.y) <= EXACT_ROWS else 1e-7)
        parzen = Parzen.of(Neighbours.leaving_out(self.Z, self.y, rows, np.arange(len(self.y))), h, sigma, weight)
        if weight is None or len(self.y) > min(EXACT_ROWS, self.model.scored):
            return parzen  # among many rows, one matters through its own term alone
        return parzen.reweighted(special.softmax(np.log(weight) + self._forgetting(h, sigma)[:, rows], axis=0))

    def _forgetting(self, h: Array, sigma: Array) -> Array:
        """How the log likelihood at each node changes when each row no longer helps to predict the others."""
        change = np.zeros((len(h), len(self.y)))
        for block in self.others.blocks(np.inf, len(np.unique(sigma))):
            miss = self.y[block.queries, None] - self.y
            for width in np.unique(h):
                nodes = np.flatnonzero(h == width)
                terms = np.nan_to_num(without_each_row(block, miss, width, sigma[nodes]))
                whole = terms[:, np.arange(len(miss)), block.queries]  # a row is no part of its own prediction
                change[nodes] += (terms - whole[:, :, None]).sum(axis=1)
        return change

    def marginals(self) -> dict[str, Marginal]:
        return self.grid.quadrature.marginals(self.hypers) if self.hypers else {}

    def log_likelihood(self, draws: Draws) -> Array:
        """The leave-one-out likelihood that the posterior used."""
        return self.grid.log_likelihood(self.hypers.coordinates(draws))
