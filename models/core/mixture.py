"""The one form that predictions take: a mixture, over posterior draws or quadrature nodes, at each row."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from .arrays import LOG_2PI, Array, chunks
from .threads import in_threads

BLOCK = 50_000  # components × rows, so that temporary arrays stay in the processor's cache
TAIL_COMPONENTS = 10  # that a quantile's search keeps beyond it


@dataclass(frozen=True, eq=False)
class Mixture:
    """y = loc + scale·T(df) under each of K components, at each of n rows. Every field broadcasts to K×n.

    `scale` includes the noise; `f_scale` is the part of it that is doubt about the function. The methods follow
    scipy.stats and give one value a row. Another family of components overrides the `component_` methods.
    """

    loc: Array
    scale: Array | float
    f_scale: Array | float = 0.0
    df: Array | float | None = None  # None: Gaussian
    weight: Array | None = None  # K×1 or K×n, summing to 1 down each column; None: equal
    copies: Array | float = 1.0  # how many observations each row stands for, where weights count them

    @property
    def discrete(self) -> bool:
        """Whether y is a whole number, so that `logpdf` and `pdf` are of its mass."""
        return False

    @property
    def dear(self) -> bool:
        """Whether each component's CDF is an incomplete beta or gamma function, or costs as much."""
        return self.df is not None

    def given(
        self,
        weights: Array | None = None,
        se: Array | None = None,
        trials: Array | None = None,
        offset: Array | None = None,
    ) -> Self:
        """At rows with these extras. Methods predict for rows with none: weight 1, no known error, one trial."""
        scale = self.scale
        if weights is not None or se is not None:
            with np.errstate(invalid="ignore"):  # both are infinite at a row that the data say nothing of
                noise = np.fmax(np.square(scale) - np.square(self.f_scale), 0) / (1 if weights is None else weights)
            scale = np.sqrt(np.square(self.f_scale) + noise + (0 if se is None else np.square(se)))
        return dataclasses.replace(self, loc=self.loc if offset is None else self.loc + offset, scale=scale)

    def component_variance(self) -> Array:
        return self._variance(self.scale)

    def component_logpdf(self, y: Array) -> Array:
        if np.any(point := np.equal(self.scale, 0)):  # a point mass, which y hits if it is within rounding
            hit = np.isclose(y, self.loc, rtol=1e-12, atol=0)
            spread = dataclasses.replace(self, scale=np.where(point, 1.0, self.scale))
            return np.where(point, np.where(hit, np.inf, -np.inf), spread.component_logpdf(y))
        square = np.square((y - self.loc) / self.scale)
        if self.df is None:
            return -(square + LOG_2PI) / 2 - np.log(self.scale)
        constant = special.betaln(self.df / 2, 0.5) + np.log(self.df) / 2
        return -(self.df + 1) / 2 * np.log1p(square / self.df) - constant - np.log(self.scale)

    def component_cdf(self, y: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            z = (y - self.loc) / self.scale
        if not np.all(self.scale):
            z = np.where(y == self.loc, 0.0, z)
        return special.ndtr(z) if self.df is None else special.stdtr(self.df, z)

    def component_ppf(self, q: float) -> Array:
        """Each component's quantile. The mixture's lies between the least and the greatest."""
        return self.loc + self.scale * (special.ndtri(q) if self.df is None else special.stdtrit(self.df, q))

    def component_draw(self, rng: np.random.Generator, index: Array) -> Array:
        """One value from each of the components that the S×n `index` names."""
        noise = rng.normal(size=index.shape) if self.df is None else rng.standard_t(self._pick(self.df, index))
        return self._pick(self.loc, index) + self._pick(self.scale, index) * noise

    def average(self, values: Array | float) -> Array:
        if len(self.loc) == 1 and np.shape(values) == self.loc.shape:
            return np.asarray(values)[0]
        values = np.broadcast_to(values, self.loc.shape)
        if self.weight is None:
            return values.mean(axis=0)
        return np.einsum("kn,kn->n", np.broadcast_to(self.weight, values.shape), values)

    def mean(self) -> Array:
        return self.loc[0] + self.average(self.loc - self.loc[0])

    def std(self) -> Array:
        return np.sqrt(self.average(np.square(self.loc - self.mean()) + self.component_variance()))

    def f_std(self) -> Array:
        return np.sqrt(self.average(np.square(self.loc - self.mean()) + self._variance(self.f_scale)))

    def logpdf(self, y: Array) -> Array:
        terms = self.component_logpdf(y)
        top = np.nan_to_num(terms.max(axis=0), posinf=0, neginf=0)
        with np.errstate(divide="ignore"):
            return top + np.log(self.average(np.exp(terms - top)))

    def pdf(self, y: Array) -> Array:
        return self.average(np.exp(self.component_logpdf(y)))

    def cdf(self, y: Array) -> Array:
        return self.average(self.component_cdf(y))

    def pit(self, y: Array, uniform: Array) -> Array:
        """The CDF at y: uniform, if y is drawn from the mixture. `uniform` spreads out a whole number's step."""
        return (self.cdf(y) - uniform * self.pdf(y)).clip(0, 1) if self.discrete else self.cdf(y)

    def ppf(self, q: float) -> Array:
        """Where the CDFs are `dear`, the search uses fewer draws that stand for them all."""
        if self.weight is not None or not self.dear:
            return self._quantile(q)
        return self.stratified(max(int(TAIL_COMPONENTS / min(q, 1 - q)), 100))._quantile(q)

    def stratified(self, size: int) -> Self:
        """At each row, the middle component of each of `size` equally likely strata of the components' means."""
        if len(self.loc) < 2 * size:
            return self
        order, middles = np.argsort(self.loc, axis=0), (np.arange(size) + 0.5) / size
        if self.weight is None:
            index = order[(middles * len(order)).astype(int)]
        else:
            ranks = [np.searchsorted(column, middles) for column in self._pick(self.weight, order).cumsum(axis=0).T]
            index = np.take_along_axis(order, np.transpose(ranks).clip(max=len(order) - 1), axis=0)
        picked: dict[str, Any] = {name: self._pick(x, index) for name, x in vars(self).items() if np.ndim(x) == 2}
        picked["weight"] = None
        return dataclasses.replace(self, **picked)

    def _quantile(self, q: float) -> Array:
        """Newton's method on the probit of the cdf, which is nearly a line, kept inside a shrinking bracket."""
        each = self.component_ppf(q)
        low, high = each.min(axis=0), each.max(axis=0)
        if np.array_equal(low, high, equal_nan=True):
            return low
        if not (finite := np.isfinite(low + high)).all():  # of infinite or unknown width
            low[finite] = self.take(finite)._quantile(q)
            return low
        # The components' average quantile, pushed out by the spread between them: all but exact where they are alike.
        mean, within = self.mean(), self.average(np.square(self.scale))
        with np.errstate(all="ignore"):
            widening = np.sqrt(self.average(np.square(self.loc - mean)) + within) / self.average(self.scale)
            y = np.clip(mean + (self.average(each) - mean) * np.where(np.isfinite(widening), widening, 1), low, high)
        found, left, miss, mixture = y.copy(), np.arange(len(y)), np.full(len(y), np.inf), self
        for _ in range(200):
            z = special.ndtri(mixture.cdf(y))
            miss, before = z - special.ndtri(q), miss
            low, high = np.where(miss < 0, y, low), np.where(miss < 0, high, y)
            with np.errstate(all="ignore"):
                newton = y - miss * np.exp(-(z**2 + LOG_2PI) / 2) / mixture.pdf(y)
            inside = (low <= newton) & (newton <= high) & (np.abs(miss) <= np.abs(before) / 2)  # or it may cycle
            found[left] = y = np.where(inside, newton, (low + high) / 2)
            # The step just taken squared the error. Rows stop one by one, so that none depends on another.
            on = ~(inside & (np.abs(miss) < 1e-4)) & (high - low > 2 * np.spacing(np.abs(y)))
            if not on.any():
                break
            if not on.all():
                mixture, left, y, low, high, miss = mixture.take(on), left[on], y[on], low[on], high[on], miss[on]
        return found

    def rvs(self, rng: np.random.Generator, size: int) -> Array:
        """size×n draws. Where rows share their weights they share each draw's component, as a joint draw does."""
        K, n = self.loc.shape
        cumulative = np.cumsum(np.full((K, 1), 1 / K) if self.weight is None else self.weight, axis=0)
        u = rng.random(size)
        index = np.stack([np.searchsorted(column, u) for column in cumulative.T], axis=1).clip(max=K - 1)
        return self.component_draw(rng, np.broadcast_to(index, (size, n)))

    def reweighted(self, weight: Array) -> Self:
        return dataclasses.replace(self, weight=weight)

    def take(self, rows: Array | slice) -> Self:
        """The mixture at some of its rows."""
        fields, width = vars(self).items(), self.loc.shape[1:]
        return dataclasses.replace(self, **{name: x[..., rows] for name, x in fields if np.shape(x)[-1:] == width})

    def in_blocks[T](self, work: Callable[[Self, slice], T]) -> list[T]:
        """`work(the mixture at some rows, those rows)` for each block of rows in turn, on all cores."""
        blocks = list(chunks(self.loc.shape[1], len(self.loc), BLOCK))
        return list(in_threads(lambda rows: work(self.take(rows), rows), blocks))

    def summary(self, quantiles: Sequence[float]) -> Array:
        """For each row: the mean, the sd with noise and without, and these quantiles."""
        return np.hstack(self.in_blocks(lambda y, _: [y.mean(), y.std(), y.f_std(), *map(y.ppf, quantiles)])).T

    def _pick(self, values: Array | float, index: Array) -> Array:
        return np.take_along_axis(np.broadcast_to(values, self.loc.shape), index, axis=0)

    def _variance(self, scale: Array | float) -> Array:
        if self.df is None:
            return np.square(scale)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(np.equal(scale, 0), 0.0, np.square(scale) * self.df / np.maximum(self.df - 2, 0))
