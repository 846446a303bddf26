"""Group effects. Each level l of a grouping has its own intercept and slopes, drawn from one population:

    u_l ~ N(0, SRS)        S = diag(sd)        R ~ LKJ(1), which is uniform over correlation matrices

R is built from partial correlations, which are independent Betas (Lewandowski, Kurowicka and Joe, 2009).
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from ...core.arrays import Array, Draws, centre_and_scale
from ...core.inputs import Grouping
from ...core.lazy import Tensor, pm, pt
from ...core.method import Labels
from ...core.spec import Spec, is_number, require
from ..priors import HalfNormal, Hyper, Prior, priors, require_hyper, require_proper

DEFAULT_SDS = 1.5  # the scale of the default prior on an sd, in the family's unit


class Group(Spec):
    """A grouping, with a setting for the sd of each of its terms. `partials` fixes the partial correlations."""

    grouping: Grouping
    sd: tuple[Hyper, ...]
    partials: tuple[float, ...] | None = None

    def check(self) -> None:
        require(isinstance(self.grouping, Grouping), "a group's grouping", self.grouping, "left out")
        usable = isinstance(self.sd, tuple) and len(self.sd) == self.grouping.size
        require(usable, self.variable("sd"), self.sd, "one setting for each term")
        for sd in self.sd:
            require_hyper(self.variable("sd"), sd)
            require_proper(self.variable("sd"), sd)
        if self.partials is not None:
            usable = len(self.partials) == len(self.pairs) and all(is_number(r) and abs(r) < 1 for r in self.partials)
            require(usable, self.variable("corr"), self.partials, "between -1 and 1, for each pair of terms")

    def variable(self, kind: str) -> str:
        """The name of its `sd`, `corr`, `lkj` or `u`. A slash would start a group in a netCDF file."""
        return f"{kind}_{self.grouping.name}".replace("/", "_")

    @property
    def sds(self) -> dict[str, Hyper]:
        """Each term's sd, under the name that `priors` gives it when it is a variable of its own."""
        return {f"{self.variable('sd')}_{k}": sd for k, sd in enumerate(self.sd)}

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The terms that may be correlated, each with an earlier one."""
        return [(i, j) for i in range(self.grouping.size) for j in range(i)] if self.grouping.correlated else []

    @property
    def lkj_shapes(self) -> Array:
        """b for each partial correlation that is free, such that (1 + it)/2 ~ Beta(b, b)."""
        return np.array([(self.grouping.size - j) / 2 for _, j in self.pairs if self.partials is None])

    def design(self, X: Array) -> Array:
        """What multiplies each of a level's effects, rows × terms."""
        return np.column_stack([np.ones((len(X), int(self.grouping.intercept))), X[:, list(self.grouping.slopes)]])

    def codes(self, X: Array) -> Array:
        return X[:, self.grouping.column].astype(np.intp)

    def resolved(self, X: Array, unit: float) -> Self:
        """With room for every level of these rows, and a default prior on each sd that has none."""
        grouping, sd = self.grouping, self.sd
        if not all(sd):
            centre, scale = centre_and_scale(X[:, list(grouping.slopes)]) if grouping.slopes else np.empty((2, 0))
            sizes = list(1 / scale)
            if grouping.intercept:  # levels whose slopes differ are far apart at x = 0, if that lies far from the data
                sizes.insert(0, np.hypot(1, np.linalg.norm(centre / scale)))
            sd = tuple(own or HalfNormal(float(DEFAULT_SDS * unit * size)) for own, size in zip(sd, sizes, strict=True))
        levels = max(grouping.levels, int(X[:, grouping.column].max()) + 1)
        return self.replaced(grouping=grouping.replaced(levels=levels), sd=sd)

    def root[T: (Array, Tensor)](self, sd: Sequence[T], partials: Sequence[T]) -> list[list[T]]:
        """The Cholesky factor of SRS, element by element, so that it serves both draws and a `pm.Model`."""
        given, rows = dict(zip(self.pairs, partials, strict=True)), []
        for i, left in enumerate(sd):  # `left` is the part of the sd that earlier terms do not account for
            row = [0 * left for _ in sd]
            for j in range(i if self.pairs else 0):
                row[j], left = left * given[i, j], left * (1 - given[i, j] ** 2) ** 0.5
            row[i] = left
            rows.append(row)
        return rows

    def correlations[T: (Array, Tensor)](self, partials: Sequence[T]) -> list[T]:
        """R at each of the `pairs`."""
        root = self.root([partials[0] ** 0] * self.grouping.size, partials)
        return [sum((root[i][k] * root[j][k] for k in range(j)), root[i][j] * root[j][j]) for i, j in self.pairs]

    def in_model(self, X: Array) -> Tensor:
        """Inside a `pm.Model`: the variables, and what they add to η at each row."""
        grouping, name = self.grouping, self.variable
        shape, dims = (grouping.levels, grouping.size), (grouping.axis, name("term"))
        level = pm.Data(name("level"), self.codes(X), dims="row")
        sd = priors(name("sd"), self.sd, dims=name("term"))
        if grouping.size == 1:
            u = pm.Normal(name("u"), 0, sd[0], shape=grouping.levels, dims=grouping.axis)
            return u[level] if grouping.intercept else u[level] * pm.Data(name("Z"), self.design(X)[:, 0], dims="row")
        if not self.pairs:
            u = pm.Normal(name("u"), 0, sd, shape=shape, dims=dims)
        else:
            if self.partials is None:
                lkj = pm.Beta(name("lkj"), self.lkj_shapes, self.lkj_shapes, shape=len(self.pairs), dims=name("pair"))
                partials = [2 * lkj[k] - 1 for k in range(len(self.pairs))]
                pm.Deterministic(name("corr"), pt.stack(self.correlations(partials)), dims=name("pair"))
            else:
                partials = [pt.constant(r, dtype="float64") for r in self.partials]
            root = pt.stack([pt.stack(row) for row in self.root([sd[k] for k in range(grouping.size)], partials)])
            u = pm.MvNormal(name("u"), np.zeros(grouping.size), chol=root, shape=shape, dims=dims)
        return (u[level] * pm.Data(name("Z"), self.design(X), dims=("row", name("term")))).sum(axis=1)

    # At draws

    def roots(self, draws: Draws, size: int) -> Array:
        """The Cholesky factor of SRS under each of `size` draws."""
        sd = draws.get(self.variable("sd"))
        sd = np.tile(np.array(self.sd, dtype=float), (size, 1)) if sd is None else sd
        partials = 2 * draws[self.variable("lkj")] - 1 if len(self.lkj_shapes) else np.array([self.partials or ()])
        return np.moveaxis(np.array(self.root(list(sd.T), list(partials.T))), 2, 0)

    def function(self, X: Array, draws: Draws) -> Array:
        """What it adds to η, draws × rows. A new level gets the population's mean, which is 0."""
        u, codes = draws[self.variable("u")], self.codes(X)
        seen = codes < u.shape[1]
        at_rows = u.reshape(*u.shape[:2], -1)[:, np.where(seen, codes, 0)]
        return np.einsum("knq,nq->kn", at_rows, self.design(X) * seen[:, None])

    def new_variance(self, X: Array, draws: Draws) -> Array | float:
        """The variance that a new level adds to η, draws × rows."""
        size, levels = draws[self.variable("u")].shape[:2]
        if not (new := self.codes(X) >= levels).any():
            return 0.0
        return np.square(self.design(X) * new[:, None] @ self.roots(draws, size)).sum(axis=2)

    def from_population(self, X: Array, draws: Draws, size: int, rng: np.random.Generator) -> Array:
        """What it adds to η if every level is drawn afresh. Rows of one level share its effects."""
        levels, which = np.unique(self.codes(X), return_inverse=True)
        u = rng.standard_normal((size, len(levels), self.grouping.size)) @ self.roots(draws, size).mT
        return np.einsum("knq,nq->kn", u[:, which], self.design(X))

    def from_prior(self, X: Array, size: int, rng: np.random.Generator) -> Array:
        sd = np.column_stack([x.draw(rng, size) if isinstance(x, Prior) else np.full(size, x) for x in self.sd])
        lkj = rng.beta(self.lkj_shapes, self.lkj_shapes, (size, len(self.lkj_shapes)))
        return self.from_population(X, {self.variable("sd"): sd, self.variable("lkj"): lkj}, size, rng)

    def terms(self, features: Sequence[str]) -> list[str]:
        return [*(["intercept"] if self.grouping.intercept else []), *(features[d] for d in self.grouping.slopes)]

    def labels(self, features: Sequence[str]) -> Labels:
        name, names = self.variable, self.terms(features)
        terms, levels = (name("term"), names), (self.grouping.axis, [*map(str, range(self.grouping.levels))])
        pairs = name("pair"), [f"{names[j]}, {names[i]}" for i, j in self.pairs]
        correlated: Labels = {name("corr"): pairs, name("lkj"): pairs} if len(self.lkj_shapes) else {}
        return {name("sd"): terms, name("u"): [levels, terms] if len(names) > 1 else levels, **correlated}
