"""The solver for many rows of a rough function: each row is predicted from its nearest neighbours (Vecchia, 1988).

In any order of the rows, p(t) = Π p(tᵢ | the earlier rows). Keeping only the m nearest of those makes a draw O(Nm³).
The order is random, so early rows have distant neighbours and every scale is seen. "Near" is by the reference kernel,
which is frozen at fit time: an input that does not matter is not counted, and the same hour of another day is near.
"""

import copy
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Self

import numpy as np

from ....core.arrays import Array, chunks, gaussian_draws, spaced
from ....core.sample import Note, Progress
from ....core.threads import cores, in_threads
from ....parts.inducing import Neighbours, require_made_for
from ....parts.kernels.covariance import Covariance
from ....parts.noise import RowNoise
from .dense import Dense
from .solver import Conditional, Gram, Solver, judged

if TYPE_CHECKING:
    from scipy.spatial import KDTree

    from .cliques import Cliques

PAIRS = 60_000  # at a time, so that they stay in the processor's cache
KEPT_CELLS = 5_000_000  # up to this many of the neighbours' inputs are kept between draws
SLACK = 0.3  # a neighbour may be this much farther than the true one, which makes the search in many inputs quick
WHOLE_ROWS = 3000  # up to here the error is measured against the exact GP on every row
WINDOW, WINDOWS, PROBES = 1600, 6, 32  # beyond, against the exact GP on the rows around each of a few places


class Vecchia(Solver):
    """`rows` are those whose terms are summed, each with one of the `weights`."""

    name, of_targets = "neighbours", ("_kept",)

    def __init__(self, covariance: Covariance, X: Array, R: Array, noise: RowNoise, spec: Neighbours) -> None:
        super().__init__(covariance, X, R, noise)
        require_made_for(spec, covariance)
        self.spec, self.reference = spec, np.array(spec.reference[0])
        self.size, self.reach = min(spec.size, len(X) - 1), min(spec.reach, len(X))
        self.order = np.random.default_rng(0).permutation(len(X))
        self._embedded = covariance.embedded(self.reference, X)
        self.recoded = covariance.recoding(X)
        self.rows, self.weights, self.constant = self.order, np.ones(len(X)), 0.0
        self.memory = 40.0 * max(PAIRS, 4 * self.reach**2)

    @property
    def seconds(self) -> float:  # type: ignore[override]
        pair = 3 * len(self.covariance.leaves) + self.X.shape[1] / 6 + self.size / 40
        return 1e-4 + 1e-9 * len(self.rows) * (500 + pair * self.size**2 / 2)

    def weighted(self, rows: Array, weights: Array, constant: float = 0.0) -> Self:
        """The solver whose log likelihood is a weighted sum of a few rows' terms, plus a constant."""
        few = copy.copy(self)
        few.rows, few.weights, few.constant = rows, weights, constant
        known = vars(few).pop("_members", None)
        if known is not None and self.rows is self.order:
            few._members = known[np.argsort(self.order)[rows]]
        vars(few).pop("_kept", None)
        return few

    # The likelihood

    @cached_property
    def _members(self) -> Array:
        """For each of the `rows`: its nearest among those before it, and then itself."""
        from scipy.spatial import KDTree

        place, ordered = np.argsort(self.order)[self.rows], self._embedded[self.order]
        members, start = np.full((len(place), self.size + 1), -1, np.int32), 0
        members[:, -1] = self.rows
        while start < len(ordered):  # a tree for each stretch of the order, in which most rows are earlier
            stop = min(max(int(1.3 * start), 2 * self.size + 2), len(ordered))
            stretch, tree = np.flatnonzero((start <= place) & (place < stop)), KDTree(ordered[:stop])
            count = min(stop, int(1.5 * self.size) + 8 if start else stop)
            for at in (stretch[part] for part in chunks(len(stretch), count)):
                near = _nearest(tree, ordered[place[at]], count)
                near = np.take_along_axis(near, np.argsort(near >= place[at, None], kind="stable")[:, : self.size], 1)
                members[at, :-1] = np.where(near < place[at, None], self.order[near], -1)
            start = stop
        return members

    def prepare(self, progress: Progress) -> None:
        """Find the neighbours now, or each of several threads would."""
        self._members  # noqa: B018

    def _cliques(self, members: Array, X_new: Array | None = None) -> "Cliques":
        # Numba is slow to import.
        return import_module(".cliques", __package__).Cliques(
            self.covariance, self.recoded, self.R, self.noise, members, X_new
        )

    @property
    def _blocks(self) -> list[slice]:
        return _blocks(len(self.rows), self.size + 1)

    @property
    def _keeps_cliques(self) -> bool:
        return len(self.rows) * (self.size + 1) * (self.X.shape[1] + self.R.shape[1]) < KEPT_CELLS

    @cached_property
    def _kept(self) -> "dict[int, Cliques]":
        return {at.start: self._cliques(self._members[at]) for at in self._blocks if self._keeps_cliques}

    def _block(self, at: slice) -> "Cliques":
        return self._kept.get(at.start) or self._cliques(self._members[at])

    def _sums(self, conditionals: Array, at: slice) -> Gram:
        """These rows' part in the Gram pair."""
        left, variance, weights = conditionals[:, :-1], conditionals[:, -1], self.weights[at]
        with np.errstate(all="ignore"):
            return float(weights @ np.log(variance)), (left.T * (weights / variance)) @ left

    def _gram(self, conditionals: Sequence[Array]) -> Gram:
        log_det, G = self._sums(np.concatenate(conditionals), slice(None))
        if not np.isfinite(log_det):
            raise np.linalg.LinAlgError("the covariance is not positive definite")
        return log_det - 2 * self.constant, G

    def gram(self, theta: Array) -> Gram:
        return self._gram([self._block(at).conditionals(theta) for at in self._blocks])

    def grams_at_once(self, thetas: Sequence[Array], progress: Progress | None) -> list[Gram] | None:
        """Where the cliques are too many to keep, each block is gathered once for all θ."""
        if self._keeps_cliques or not thetas:
            return None

        def of(at: slice) -> tuple[Array, ...]:
            block = self._block(at)
            return tuple(map(np.array, zip(*(self._sums(block.conditionals(t), at) for t in thetas), strict=True)))

        log_dets, Gs = np.full(len(thetas), -2 * self.constant), np.zeros((len(thetas), *[self.R.shape[1]] * 2))
        for at, (log_det, G) in zip(self._blocks, in_threads(of, self._blocks), strict=True):
            log_dets, Gs = log_dets + log_det, Gs + G
            if progress:
                progress(at.stop / len(self.rows))
        return list(zip(log_dets, Gs, strict=True))

    def gradient(self, theta: Array, weigh: Callable[[Array], Array]) -> tuple[Gram, Array]:
        blocks, threads = self._blocks, self.seconds / 0.02
        solved = list(in_threads(lambda at: self._block(at).solved(theta), blocks, threads))
        gram = self._gram([conditionals for conditionals, _ in solved])
        B = weigh(gram[1])

        def slopes(k: int) -> Array:
            return self._block(blocks[k]).slopes(theta, solved[k], B, self.weights[blocks[k]])

        gradient = np.sum(list(in_threads(slopes, range(len(blocks)), threads)), axis=0)
        return gram, gradient[self.covariance.free]

    def terms(self, thetas: Array, betas: Array, progress: Progress) -> Array:
        """Each of the `rows`' log likelihood, less ½ log 2π, at each θ and β of the mean, as rows × θ."""

        def of(at: slice) -> Array:
            block = self._block(at)
            found = np.array([block.conditionals(theta) for theta in thetas])
            error, variance = found[..., -2] - np.matvec(found[..., :-2], betas), found[..., -1]
            with np.errstate(all="ignore"):
                return -(np.log(variance) + error**2 / variance).T / 2

        terms, blocks = np.empty((len(self._members), len(thetas))), self._blocks
        for at, found in zip(blocks, in_threads(of, blocks), strict=True):
            terms[at] = found
            progress(at.stop / len(terms))
        return terms

    # Prediction

    @cached_property
    def _tree(self) -> "KDTree":
        from scipy.spatial import KDTree

        return KDTree(self._embedded, leafsize=32)

    def _around(self, X_new: Array, count: int) -> Array:
        embedded = self.covariance.embedded(self.reference, np.vstack([self.X[:1], X_new]))[1:]
        return _nearest(self._tree, embedded.clip(-1e150, 1e150), count)

    def _others(self, rows: Array, count: int) -> Array:
        """The nearest rows to each of these, and then itself."""
        near = _nearest(self._tree, self._embedded[rows], min(count + 1, len(self.X)))
        near = np.take_along_axis(near, np.argsort(near == rows[:, None], kind="stable"), 1)
        return np.column_stack([near[:, :-1], rows])

    def _given(self, members: Array, X_new: Array | None = None) -> Callable[[Array, int | None], Array]:
        """The `conditionals` of any number of cliques, as a function of θ and a term."""
        blocks = _blocks(*members.shape)

        def at(theta: Array, term: int | None) -> Array:
            def block(part: slice) -> Array:
                return self._cliques(members[part], None if X_new is None else X_new[part]).conditionals(theta, term)

            threads = cores() if members.shape[1] > self.size + 1 else 1  # the few are in a thread already
            return np.concatenate([np.empty((0, self.R.shape[1] + 1)), *in_threads(block, blocks, threads)])

        return at

    def _anchored(self, members: Array, X_new: Array | None = None, term: int | None = None) -> Conditional:
        """All the neighbours are used once, at the reference θ. How the answer moves with θ is told by the nearest."""
        many, few = self._given(members, X_new), self._given(np.delete(members, np.s_[self.size : -1], axis=1), X_new)
        anchored = self.size + 2 < members.shape[1] and len(self.covariance.free) > 0
        anchor, base = (many(self.reference, term), few(self.reference, term)) if anchored else (None, None)

        def at(theta: Array) -> tuple[Array, Array]:
            if anchor is None or base is None:
                found = many(theta, term)
                return found[:, :-1], found[:, -1].clip(0)
            found = few(theta, term)
            ratio = np.divide(found[:, -1], base[:, -1], out=np.ones(len(base)), where=base[:, -1] > 0)
            return (anchor + found - base)[:, :-1], (anchor[:, -1] * ratio).clip(0)

        return at

    def predictor(self, X_new: Array, term: int | None = None) -> Conditional:
        given = self._anchored(np.pad(self._around(X_new, self.reach), ((0, 0), (0, 1))), X_new, term)

        def predict(theta: Array) -> tuple[Array, Array]:
            left, variance = given(theta)
            return -left, variance

        return predict

    def precision(self, rows: Array) -> Conditional:
        given = self._anchored(self._others(rows, self.reach))

        def invert(theta: Array) -> tuple[Array, Array]:
            left, variance = given(theta)
            return left / variance[:, None], 1 / variance

        return invert

    def _dense(self, rows: Array) -> Dense:
        return Dense(self.covariance, self.X[rows], self.R[rows], self.noise.take(rows))

    def deviations(self, theta: Array, X_new: Array, size: int, rng: np.random.Generator) -> Array:
        """The predictor's own variances, with the correlations of the exact GP on the rows nearest to any of them."""
        ranked = self._around(X_new, self.reach).T.ravel()
        rows = ranked[np.sort(np.unique(ranked, return_index=True)[1])][: max(WINDOW // 2, len(X_new))]
        spread = self._dense(rows).spread(theta, X_new)
        ratio = self.predictor(X_new)(theta)[1] / spread.diagonal().clip(self.covariance.floor(theta) + 1e-300)
        return gaussian_draws(spread, size, rng) * np.sqrt(ratio)

    # The error

    def errors(self, theta: Array, beta: Array) -> Callable[[int], float]:
        """For a number of neighbours: the divergence, in nats a row, of a row's prediction from the exact GP's."""
        if len(self.X) <= WHOLE_ROWS:
            windows = [(self.order, spaced(len(self.X), WINDOWS * PROBES))]
        else:  # the rows that are probed lie in the middle of a window
            around = _nearest(self._tree, self._embedded[self.order[:WINDOWS]], WINDOW)
            windows = [(rows, spaced(WINDOW // 8, PROBES)) for rows in around]
        residual, probes = np.append(-beta, 1), np.concatenate([rows[at] for rows, at in windows])

        def exact(window: tuple[Array, Array]) -> Array:
            solved, precision = self._dense(window[0]).precision(window[1])(theta)
            return np.array([solved @ residual / precision, 1 / precision])

        error, variance = np.hstack(list(in_threads(exact, windows)))

        stretch = self.covariance.stretch or np.sqrt(np.mean(error**2 / variance)) or 1.0

        @cache
        def divergence(count: int) -> float:
            found = self._given(self._others(probes, count))(theta, None)
            ratio = variance / found[:, -1]
            miss = np.square((found[:, :-1] @ residual - error) / stretch) / found[:, -1]
            return float(np.mean(ratio - 1 - np.log(ratio) + miss) / 2)

        return divergence

    def starts(self) -> list[Array] | None:
        return [np.array(mode) for mode in self.spec.modes] or None

    def notes(self, thetas: Array, beta: Array) -> tuple[Note, ...]:
        few, many = map(self.errors(np.median(thetas, axis=0), beta), (self.size, self.reach))
        exact = "the exact GP" if len(self.X) <= WHOLE_ROWS else f"the exact GP on the {WINDOW:,} rows around them"
        text = (
            f"The solver predicts from the {self.reach} nearest rows, and its likelihood uses {self.size}. On these "
            f"data their predictions diverge from those of {exact} by {many:.2g} and {few:.2g} nats a row."
        )
        return judged(text, many)


def _blocks(cliques: int, size: int) -> list[slice]:
    """Each has a multiple of eight cliques, which is what a vector register holds."""
    return list(chunks(cliques, 1, 8 * max(PAIRS // (4 * size**2), 1)))


def _nearest(tree: "KDTree", points: Array, count: int) -> Array:
    found = tree.query(points, count, eps=SLACK, workers=cores() if len(points) > 500 else 1)[1]
    return found.reshape(len(points), count).clip(max=tree.n - 1).astype(np.int32)
