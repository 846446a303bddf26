"""A basis in the data's own units, and the same basis standardised.

Φ(x) is what the user asked for. Z(x) holds the standardised columns of the basis of standardised inputs. They span the
same functions,

    f(x) = intercept + Φ(x)·w = y_centre + θ₀ + Z(x)·θ₁:

where θ₁: is all of θ but θ₀. θ stays accurate where `w` and `intercept` would cancel, as powers of a year do.
"""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import ROUNDING, Array, Draws, as_inputs, centre_and_scale
from ..core.inputs import Recoding
from ..core.lazy import Tensor, pm, pt
from ..core.method import Blocks
from ..core.spec import Spec, is_number, require
from .bases import Basis, Polynomial
from .matrices import Matrix, affine, applied, compact, dense, identity

CONSTANT = 1e-7
"""Terms are of order 1 before they are standardised, so one with a smaller sd than this varies by rounding alone."""


class Scaling(Spec):
    """The centres and scales taken from the first data, and whether the prior acts on the standardised columns."""

    standardised: bool
    y_centre: float
    y_scale: float
    x_centre: tuple[float, ...]
    x_scale: tuple[float, ...]
    centre: tuple[float, ...]
    scale: tuple[float, ...]
    constants: int = 0  # how many of the terms do not vary
    weight: float = 1.0  # the harmonic mean of the rows' weights

    def check(self) -> None:
        centres, scales = (self.y_centre, *self.x_centre, *self.centre), (self.y_scale, *self.x_scale, *self.scale)
        scales += (self.weight,)
        paired = len(self.x_centre) == len(self.x_scale) and len(self.centre) == len(self.scale)
        valid = paired and all(map(is_number, centres + scales)) and min(scales) > 0
        require(valid, "scaling", self, "finite centres, each with a positive scale")

    @property
    def noise_scale(self) -> float:
        """The σ at which noise would account for all of the target's spread."""
        return self.y_scale * self.weight**0.5


@dataclass(frozen=True, eq=False)
class Terms:
    """A placed basis with its scaling. Calling it on inputs gives Φ."""

    basis: Basis
    scaling: Scaling
    intercept: bool
    recoding: Recoding  # of the inputs, before they are standardised

    @classmethod
    def surveyed(cls, blocks: Blocks, basis: Basis, intercept: bool, standardised: bool, recoding: Recoding) -> Self:
        """Placed and scaled to the inputs and the target in one pass. `with_columns` completes it."""
        polynomial, found, ends = isinstance(basis, Polynomial), [], []
        for X, y in blocks:
            basis.require_size(X.shape[1])
            centre, sd = map(np.append, centre_and_scale(X, 0), centre_and_scale(y, 0))
            for j, column in recoding.changed(X).items():
                centre[j], sd[j] = centre_and_scale(column, 0)
            found.append((len(y), centre, sd))
            if not polynomial:
                ends += [X.min(axis=0), X.max(axis=0)]
        counts, centres, sds = map(np.array, zip(*found, strict=True))
        share, offsets = counts / counts.sum(), centres - centres[0]
        centre, sd = centres[0] + share @ offsets, np.sqrt(share @ (sds**2 + (offsets - share @ offsets) ** 2))
        # A shift is harmless only where the model can absorb it.
        shiftable = np.append(np.full(len(sd) - 1, intercept or getattr(basis, "constant", False)), intercept)
        centre, sd = np.where(shiftable, centre, 0), np.where(shiftable, sd, np.hypot(sd, centre))
        sd[:-1] = np.where(sd > ROUNDING * np.abs(centre), sd, np.abs(centre))[:-1]  # an input that is a constant
        centres, scales = centre.tolist(), np.where(sd > 0, sd, 1.0).tolist()
        basis = basis if polynomial else basis.placed(np.min(ends, axis=0), np.max(ends, axis=0))
        if not intercept and not basis.size(len(sd) - 1):
            raise ValueError("with no intercept and no terms there is nothing to fit")
        scaling = Scaling(standardised, centres[-1], scales[-1], centres[:-1], scales[:-1], (), ())
        return cls(basis, scaling, intercept, recoding)

    def with_columns(self, centre: Array, spread: Array) -> Self:
        """Given the mean and sd of each column of `expanded`."""
        varies = spread > CONSTANT
        scaling = self.scaling.replaced(centre=centre, scale=np.where(varies, spread, 1.0), constants=(~varies).sum())
        return dataclasses.replace(self, scaling=scaling)

    @property
    def size(self) -> int:
        return len(self.scaling.scale)

    @property
    def varying(self) -> int:
        """How many terms a default prior reckons with. One that is constant can explain nothing."""
        return max(self.size - self.scaling.constants, 1)

    def __call__(self, X: ArrayLike) -> Array:
        return self.basis(self._checked(as_inputs(X)))

    def _checked(self, X: Array) -> Array:
        if X.shape[1] != len(self.scaling.x_scale):
            raise ValueError(
                f"the model was scaled to {len(self.scaling.x_scale)} inputs, but the data have {X.shape[1]}"
            )
        return X

    @cached_property
    def _units(self) -> tuple[Array, Array]:
        """The centre and scale of each input. A basis that is placed along an input takes it as it is."""
        scaled = np.zeros(len(self.scaling.x_scale), dtype=bool)
        scaled[list(self.basis.polynomial_in(len(scaled)))] = True
        return np.where(scaled, self.scaling.x_centre, 0), np.where(scaled, self.scaling.x_scale, 1)

    def expanded(self, X: Array) -> Array:
        """Z before its columns are standardised."""
        centre, scale = self._units
        standardised = self._checked(X) - centre
        for j, column in self.recoding.changed(X).items():
            standardised[:, j] = column - centre[j]
        return self.basis(np.divide(standardised, scale, out=standardised))

    def columns(self, X: Array) -> Array:
        """Z, the standardised columns."""
        Z = self.expanded(X)
        return np.divide(np.subtract(Z, self.scaling.centre, out=Z), self.scaling.scale, out=Z)

    def function(self, X: Array, theta: Array) -> Array:
        """f at each row, for one θ or for each of a stack."""
        return self.scaling.y_centre + (theta[..., :1] + theta[..., 1:] @ self.columns(X).T)

    def _expansion(self, M: Matrix) -> Matrix:
        return M if self.basis == Polynomial(1) else compact(self.basis.expansion(dense(M)))

    @cached_property
    def raw_map(self) -> Matrix:
        """T, with (intercept − y_centre, w) = Tθ."""
        (centre, scale), s = self._units, self.scaling
        M = affine(-centre / scale, 1 / scale)
        M = compact(self.recoding.matrix(len(scale))) @ M if self.recoding else M
        with np.errstate(all="ignore"):
            T = self._expansion(M) @ affine(-np.divide(s.centre, s.scale), 1 / np.array(s.scale))
        sizes = abs(T).sum(axis=1)
        if not (sizes.max() < 1e150 and sizes.min() > 1e-150):
            raise ValueError("powers of these inputs overflow in their own units; lower the degree or rescale them")
        return T

    @cached_property
    def standard_map(self) -> Matrix:
        """The inverse of T, by the same algebra run the other way."""
        M, s = affine(*self._units), self.scaling
        M = M @ compact(self.recoding.inverse().matrix(len(s.x_scale))) if self.recoding else M
        return affine(np.array(s.centre), np.array(s.scale)) @ self._expansion(M)

    @property
    def prior_map(self) -> Matrix:
        """S, such that the prior acts on Sw: the weights of the standardised columns, or w itself."""
        return self.standard_map[1:, 1:] if self.scaling.standardised else identity(self.size)

    @cached_property
    def mean(self) -> Array:
        """Of Φ, over the rows that it was scaled to; zeros without an intercept."""
        return dense(self.standard_map[:1, 1:])[0]

    # The three maps as plain arrays

    @cached_property
    def to_raw(self) -> Array:
        return dense(self.raw_map)

    @cached_property
    def to_standard(self) -> Array:
        return dense(self.standard_map)

    @property
    def to_prior(self) -> Array:
        return dense(self.prior_map)

    def in_units(self, theta: Array) -> Draws:
        """`w` and `intercept` for one θ or for each of a stack."""
        T = self.raw_map
        named = {"w": applied(T[1:], theta)} if self.size else {}
        return named | ({"intercept": self.scaling.y_centre + theta @ dense(T[:1])[0]} if self.intercept else {})

    def prior(self, name: str, family: type["pm.Continuous"], scale: Tensor | float | None = None) -> Tensor:
        """Inside a `pm.Model`: weights w in the data's units, such that Sw ~ family(0, scale), or flat."""
        if not self.size:
            return pt.zeros(0)
        if scale is None:
            return family(name, shape=self.size, dims="term")
        S = self.to_prior
        if np.count_nonzero(S) == self.size:
            return family(name, 0, scale / np.abs(S.diagonal()), shape=self.size, dims="term")

        # A standardised power, or a recoded level, is a mixture of the raw terms, so their weights are correlated.
        def logp(w: Tensor, scale: Tensor) -> Tensor:
            return pm.logp(family.dist(0, scale), pt.matvec(S, w)).sum(axis=-1) + np.linalg.slogdet(S)[1]

        def dist(scale: Tensor, size: Tensor) -> Tensor:
            shape = None if pm.distributions.shape_utils.rv_size_is_none(size) else (*size, self.size)
            return pt.matvec(self.to_raw[1:, 1:], family.dist(0, scale, shape=shape))

        options = {"signature": "(m)->(m)", "shape": self.size, "dims": "term"}
        return pm.CustomDist(name, scale * pt.ones(self.size), dist=dist, logp=logp, **options)
