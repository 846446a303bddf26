"""From inputs to well-conditioned columns and back, and the one QR that reduces any number of rows.

The algebra works on Z, the standardised columns of the basis of standardised inputs:

    f(x) = y_centre + θ₀ + Z(x)·θ₁:

`theta` keeps a fit accurate where the user's own `w` and `intercept` would cancel, as powers of a year do.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import lapack

from ..arrays import Array, Draws, centre_and_scale, chunks
from ..bases import Basis, Polynomial
from ..spec import Spec, is_number, require

type Blocks = Iterable[tuple[Array, Array]]
"""The rows, as (X, y) pieces that can be passed over twice."""

MAX_STREAMED = 250  # terms: the spec of a streamed fit holds half their square
ALIASED = 1e-9  # a column is aliased when less than this share of it lies outside the span of those before it


class Scaling(Spec):
    """The centres and scales taken from the first data, and whether the prior acts on the standardised columns."""

    standardised: bool
    y_centre: float
    y_scale: float
    x_centre: tuple[float, ...]
    x_scale: tuple[float, ...]
    centre: tuple[float, ...]
    scale: tuple[float, ...]

    def check(self) -> None:
        centres, scales = (self.y_centre, *self.x_centre, *self.centre), (self.y_scale, *self.x_scale, *self.scale)
        paired = len(self.x_centre) == len(self.x_scale) and len(self.centre) == len(self.scale)
        valid = paired and all(map(is_number, centres + scales)) and min(scales) > 0
        require(valid, "scaling", self, "finite centres, each with a positive scale")


class Absorbed(Spec):
    """Rows that are no longer held: their number, and the upper triangle of their R, row by row."""

    rows: int
    triangle: tuple[float, ...]

    def check(self) -> None:
        valid = type(self.rows) is int and self.rows > 0 and all(map(is_number, self.triangle))
        require(valid, "earlier", self, "left out")

    def factor(self, width: int) -> Array:
        R = np.zeros((min(self.rows, width), width))
        R[np.triu_indices(len(R), m=width)] = self.triangle
        return R


@dataclass(frozen=True, eq=False)
class Stream:
    """Rows too many to hold, of which only the `first` are kept."""

    blocks: Blocks
    first: tuple[Array, Array]

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        return iter(self.blocks)

    def rest(self) -> Iterator[tuple[Array, Array]]:
        skip = len(self.first[1])
        for X, y in self.blocks:
            yield X[skip:], y[skip:]
            skip = max(skip - len(y), 0)


@dataclass(frozen=True, eq=False)
class Design:
    """A placed basis, its scaling, and R from the QR of [1, Z, y − y_centre]. Without an intercept the 1 is 0."""

    basis: Basis
    intercept: bool
    scaling: Scaling
    rows: int
    R: Array
    earlier: Absorbed | None = None

    @classmethod
    def of(
        cls, blocks: Blocks, basis: Basis | None, intercept: bool, scaling: Scaling | bool, earlier: Absorbed | None
    ) -> Self:
        """`scaling` is one to keep or, to take it from these rows, whether the prior is on standardised columns."""
        basis = basis or Polynomial(1)
        if isinstance(basis, Polynomial) and intercept:
            basis = Polynomial(basis.degree)
        if isinstance(scaling, bool):
            basis, scaling = _survey(blocks, basis, intercept, scaling)
        elif getattr(basis, "low", 0) is None or len(scaling.scale) != basis.size(len(scaling.x_scale)):
            raise ValueError("scaling belongs to the resolved basis; leave it out to change the basis")
        if isinstance(blocks, Stream):
            require(basis.size(len(scaling.x_scale)) <= MAX_STREAMED, "a streamed basis", basis, "of at most 250 terms")
            rows, R = _reduce(blocks.rest(), basis, intercept, scaling, earlier)
            blocks, earlier = (
                [blocks.first],
                Absorbed(rows, tuple(R[np.triu_indices(len(R), m=R.shape[1])])) if rows else None,
            )
        rows, R = _reduce(blocks, basis, intercept, scaling, earlier)
        if not scaling.scale:  # the columns' means and sds can be read off R
            spread, size = _norms(R[intercept:, 1:-1]) / np.sqrt(rows), _norms(R[:, 1:-1]) / np.sqrt(rows)
            centre = R[0, 1:-1] / R[0, 0] if intercept else np.zeros_like(spread)
            scale = np.where(spread > 1e-12 * size, spread, 1.0)
            scaling = dataclasses.replace(scaling, centre=tuple(centre.tolist()), scale=tuple(scale.tolist()))
        return cls(basis, intercept, scaling, rows, R, earlier)._standardised()

    def _standardised(self) -> Self:
        R = self.R.copy()
        R[:, 1:-1] = (R[:, 1:-1] - np.outer(R[:, 0], self.scaling.centre)) / self.scaling.scale
        return dataclasses.replace(self, R=R)

    @property
    def size(self) -> int:
        return len(self.scaling.scale)

    def columns(self, X: Array) -> Array:
        """Z"""
        return (_expand(X, self.basis, self.scaling) - self.scaling.centre) / self.scaling.scale

    def centred(self, X: Array, B: Array) -> Array:
        """(Z − its means)·B, with the scales moved into B to spare passes over the rows."""
        scale = np.array(self.scaling.scale)
        middle = self.scaling.centre + scale * self.means[:-1]
        return (_expand(X, self.basis, self.scaling) - middle) @ (B / scale[:, None])

    def function(self, X: Array, theta: Array) -> Array:
        """f at each row, for one θ or for each of a stack."""
        return self.scaling.y_centre + (theta[..., :1] + theta[..., 1:] @ self.columns(X).T)

    # What is left of the data once the intercept has taken the means: ‖y − f‖² = ‖target − factor·θ₁:‖² + N·(…)²

    @property
    def factor(self) -> Array:
        return self.R[self.intercept :, 1:-1]

    @property
    def target(self) -> Array:
        return self.R[self.intercept :, -1]

    @cached_property
    def means(self) -> Array:
        """Of the columns of Z and, last, of y − y_centre; zeros without an intercept."""
        return self.R[0, 1:] / self.R[0, 0] if self.intercept else np.zeros(self.size + 1)

    @cached_property
    def roundoff(self) -> float:
        """A residual sum of squares below this cannot be told from zero."""
        size = abs(self.scaling.y_centre) / 2 + 20 * self.scaling.y_scale
        return float(self.rows * (np.finfo(float).eps * size) ** 2)

    def rss(self, theta: Array) -> Array:
        """‖y − f‖² for each θ, at a cost that does not depend on N."""
        return np.square(theta @ self.R[:, :-1].T - self.R[:, -1]).sum(axis=-1)

    # The user's units

    @cached_property
    def to_raw(self) -> Array:
        """T, with (intercept − y_centre, w) = Tθ."""
        s = self.scaling
        T = np.diag(1 / np.array([1, *s.scale]))
        T[0, 1:] = -np.divide(s.centre, s.scale)
        if not isinstance(self.basis, Polynomial):
            return T
        with np.errstate(all="ignore"):
            T = self.basis.expansion(-np.divide(s.x_centre, s.x_scale), 1 / np.array(s.x_scale)) @ T
        if not (np.abs(T).max() < 1e150 and np.abs(T.diagonal()).min() > 1e-150):
            raise ValueError("powers of these inputs overflow in their own units; lower the degree or rescale them")
        return T

    @cached_property
    def from_prior(self) -> Array:
        """B, with θ₁: = Bu, where u are the weights that the prior or penalty acts on."""
        s = self.scaling
        if s.standardised:
            return np.eye(self.size)
        if not isinstance(self.basis, Polynomial):
            return np.diag(s.scale)
        return np.array(s.scale)[:, None] * self.basis.expansion(np.array(s.x_centre), np.array(s.x_scale))[1:, 1:]

    def in_units(self, theta: Array) -> Draws:
        """`w` and `intercept` for one θ or for each of a stack."""
        raw = theta @ self.to_raw.T
        named = {"w": raw[..., 1:]} if self.size else {}
        return named | ({"intercept": self.scaling.y_centre + raw[..., 0]} if self.intercept else {})

    # Identification

    @cached_property
    def independent(self) -> Array:
        """Which columns lie outside the span of those before them."""
        A = self.factor / np.sqrt(self.rows)
        if len(A) >= self.size and self.intercept and np.abs(A.diagonal()).min(initial=1) > ALIASED:
            return np.ones(self.size, dtype=bool)
        Q, keep = np.empty((len(A), 0)), np.zeros(self.size, dtype=bool)
        for j, column in enumerate(A.T):
            rest = column - Q @ (Q.T @ column)
            rest -= Q @ (Q.T @ rest)  # twice is enough for orthogonality
            if np.linalg.norm(rest) > ALIASED:
                Q, keep[j] = np.column_stack([Q, rest / np.linalg.norm(rest)]), True
        return keep

    @cached_property
    def unidentified(self) -> Array:
        """Which columns take part in an exact linear relation."""
        keep, tied = self.independent, ~self.independent
        if tied.any() and keep.any():
            relation = np.linalg.lstsq(self.factor[:, keep], self.factor[:, ~keep])[0]
            tied[keep] = np.abs(relation).max(axis=1) > 1e-6
        return tied

    def named(self, which: Array, features: Sequence[str]) -> str:
        names = [term for term, chosen in zip(self.basis.terms(features), which, strict=True) if chosen]
        return ", ".join(names[:30]) + (f" and {len(names) - 30:,} more" if len(names) > 30 else "")


def _survey(blocks: Blocks, basis: Basis, intercept: bool, standardised: bool) -> tuple[Basis, Scaling]:
    """The first pass: the range, mean and sd of each input and of the target."""
    polynomial, found = isinstance(basis, Polynomial), []
    ends: list[Array] = []
    for X, y in blocks:
        basis.require_size(X.shape[1])
        found.append((len(y), *map(np.append, centre_and_scale(X, 0), centre_and_scale(y, 0))))
        ends += [] if polynomial else [X.min(axis=0), X.max(axis=0)]
    counts, centres, sds = map(np.array, zip(*found, strict=True))
    share, offsets = counts / counts.sum(), centres - centres[0]
    centre, sd = centres[0] + share @ offsets, np.sqrt(share @ (sds**2 + (offsets - share @ offsets) ** 2))
    # A shift is harmless only where the model can absorb it.
    shiftable = np.append(np.full(len(sd) - 1, intercept or getattr(basis, "constant", False)), intercept)
    centre, sd = np.where(shiftable, centre, 0), np.where(shiftable, sd, np.hypot(sd, centre))
    centres, scales = centre.tolist(), np.where(sd > 0, sd, 1.0).tolist()
    basis = basis if polynomial else basis.placed(np.min(ends, axis=0), np.max(ends, axis=0))
    if not intercept and not basis.size(len(sd) - 1):
        raise ValueError("with no intercept and no terms there is nothing to fit")
    return basis, Scaling(standardised, centres[-1], scales[-1], centres[:-1], scales[:-1], (), ())


def _expand(X: Array, basis: Basis, scaling: Scaling) -> Array:
    if X.shape[1] != len(scaling.x_scale):
        raise ValueError(f"the model was scaled to {len(scaling.x_scale)} inputs, but the data have {X.shape[1]}")
    return basis((X - scaling.x_centre) / scaling.x_scale if isinstance(basis, Polynomial) else X)


def _reduce(
    blocks: Blocks, basis: Basis, intercept: bool, scaling: Scaling, earlier: Absorbed | None
) -> tuple[int, Array]:
    """The second pass: Householder QR, a cache-sized piece at a time, each stacked under the R so far."""
    width = basis.size(len(scaling.x_scale)) + 2
    rows, R = (earlier.rows, earlier.factor(width)) if earlier else (0, np.empty((0, width)))
    for X, y in blocks:
        for part in chunks(len(y), width, max(60_000, 8 * width**2)):
            stack = np.empty((len(R) + part.stop - part.start, width), order="F")
            stack[: len(R)], new = R, stack[len(R) :]
            new[:, 0], new[:, 1:-1], new[:, -1] = (
                intercept,
                _expand(X[part], basis, scaling),
                y[part] - scaling.y_centre,
            )
            R = np.triu(lapack.dgeqrt(min(16, *stack.shape), stack, overwrite_a=True)[0][:width])
        rows += len(y)
    return rows, R


def _norms(A: Array) -> Array:
    return np.sqrt(np.square(A).sum(axis=0))
