"""The one QR that reduces any number of rows to a triangle, in the standardised columns Z of `Terms`."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack, solve_triangular

from ...core.arrays import Array, chunks
from ...core.method import Blocks
from ...core.observations import Observations
from ...core.spec import require
from ...parts.bases import Polynomial
from ...parts.linear import INTERCEPT_SDS, Absorbed, InterceptPrior, LinearMethod
from ...parts.matrices import Matrix, dense, identity
from ...parts.priors import Normal
from ...parts.scaling import CONSTANT, Scaling, Terms

MAX_STREAMED = 250  # terms: the spec of a streamed fit holds half their square
MANY_ROWS, FAR = 500, 100  # and sds, at which a product cancels two digits
ALIASED = 1e-9  # a column is aliased when less than this share of it lies outside the span of those before it


@dataclass(frozen=True, eq=False)
class Stream:
    """Rows too many to hold, of which only the `first` are kept."""

    blocks: Blocks
    first: Observations

    def __iter__(self) -> Iterator[Observations]:
        return (Observations(X, y) for X, y in self.blocks)

    def rest(self) -> Iterator[Observations]:
        skip = len(self.first)
        for X, y in self.blocks:
            yield Observations(X[skip:], y[skip:])
            skip = max(skip - len(y), 0)


@dataclass(frozen=True, eq=False)
class Design:
    """The terms, and R from the QR of [1, Z, y − y_centre]. Without an intercept the 1 is 0.

    Each row is multiplied by the root of its weight, so every mean and sum of squares here is a weighted one.
    """

    terms: Terms
    rows: int
    R: Array
    total: float  # of the weights: the number of rows, if they have none
    log_weights: float  # their sum, half of which the log likelihood gains
    earlier: Absorbed | None = None

    @property
    def scaling(self) -> Scaling:
        return self.terms.scaling

    @property
    def intercept(self) -> bool:
        return self.terms.intercept

    @property
    def size(self) -> int:
        return self.terms.size

    def centred(self, X: Array, B: Array) -> Array:
        """(Z − its means)·B, with the scales moved into B to spare passes over the rows."""
        if len(X) > MANY_ROWS and self.terms.basis == Polynomial(1):  # Z is affine in X, so all of it can move into B
            # Only inputs that lie far from 0 need centring first. Transposed, NumPy's inner loops are the long ones.
            origin = self.terms.mean * (np.abs(self.terms.mean) > FAR * np.array(self.scaling.x_scale))
            product = (self.terms.raw_map[1:, 1:] @ B).T @ (X - origin if origin.any() else X).T
            return np.add(product, self.centred(origin[None], B).T, out=product).T
        scale = np.array(self.scaling.scale)
        middle = self.scaling.centre + scale * self.means[:-1]
        return (self.terms.expanded(X) - middle) @ (B / scale[:, None])

    # What is left of the data once the intercept has taken the means: ‖y − f‖² = ‖target − factor·θ₁:‖² + total·(…)²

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
        return float(self.total * (np.finfo(float).eps * size) ** 2)

    def rss(self, theta: Array) -> Array:
        """‖y − f‖² for each θ, at a cost that does not depend on N."""
        return np.square(theta @ self.R[:, :-1].T - self.R[:, -1]).sum(axis=-1)

    # The prior

    @cached_property
    def prior_axes(self) -> Matrix:
        """B, with θ₁: = Bu, where u are the weights that the prior or penalty acts on."""
        return identity(self.size) if self.scaling.standardised else self.terms.standard_map[1:, 1:]

    @cached_property
    def from_prior(self) -> Array:
        """B as a plain array."""
        return dense(self.prior_axes)

    def intercept_prior(self, method: LinearMethod) -> InterceptPrior | None:
        """The same prior for θ: θ₀ + at·θ₁: ~ N(mean, sd²). None if it is flat or absent."""
        if isinstance(method.intercept, Normal):
            origin = dense(self.terms.raw_map[:1, 1:])[0]  # Z where the raw terms are 0
            return InterceptPrior(method.intercept.mu - self.scaling.y_centre, method.intercept.sd, origin)
        if method.intercept is True and not method.flat_intercept:
            return InterceptPrior(0.0, INTERCEPT_SDS * self.scaling.y_scale, np.zeros(self.size))
        return None

    # Identification

    @cached_property
    def independent(self) -> Array:
        """Which columns lie outside the span of those before them."""
        A = self.factor / np.sqrt(self.total)
        if self.intercept and np.abs(A.diagonal()).min(initial=1) > ALIASED:
            return np.arange(self.size) < len(A)
        Q, keep = np.empty((len(A), 0)), np.zeros(self.size, dtype=bool)
        for part in chunks(self.size, 1, 100):
            if Q.shape[1] == len(A):  # they span everything
                break
            outside = np.linalg.norm(A[:, part] - Q @ (Q.T @ A[:, part]), axis=0) > ALIASED
            for j in part.start + np.flatnonzero(outside):
                rest = A[:, j] - Q @ (Q.T @ A[:, j])
                rest -= Q @ (Q.T @ rest)  # twice is enough for orthogonality
                if np.linalg.norm(rest) > ALIASED:
                    Q, keep[j] = np.column_stack([Q, rest / np.linalg.norm(rest)]), True
        return keep

    @cached_property
    def relation(self) -> Array:
        """Each aliased column as a combination of the independent ones."""
        Q, R = np.linalg.qr(self.factor[:, self.independent])
        return solve_triangular(R, Q.T) @ self.factor[:, ~self.independent]

    @cached_property
    def unidentified(self) -> Array:
        """Which columns take part in an exact linear relation."""
        keep, tied = self.independent, ~self.independent
        if tied.any() and keep.any():
            tied[keep] = np.abs(self.relation).max(axis=1) > 1e-6
        return tied

    def estimable(self, X: Array) -> Array:
        """Whether each row keeps the relations that hold among the training rows' columns."""
        Z = self.terms.columns(X) - self.means[:-1]
        gap = Z[:, ~self.independent] - Z[:, self.independent] @ self.relation
        return np.abs(gap).max(axis=1) < 1e-6 * (1 + np.abs(Z).max(axis=1))

    def named(self, which: Array, features: Sequence[str]) -> str:
        if self.terms.recoding:  # a recoded column stands for several terms
            which = abs(self.terms.raw_map[1:, 1:]) @ which > 0
        names = [term for term, chosen in zip(self.terms.basis.terms(features), which, strict=True) if chosen]
        return ", ".join(names[:30]) + (f" and {len(names) - 30:,} more" if len(names) > 30 else "")


def designed[M: LinearMethod](method: M, data: Observations, stream: Stream | None = None) -> tuple[M, Design]:
    """The spec with its basis placed and its scaling frozen, and the design of `data` or of the stream they begin."""
    data = method.weighted(data)
    weights = np.ones(1) if data.weights is None else data.weights
    basis, intercept, earlier = method.basis or Polynomial(1), method.intercept is not False, method.earlier
    if isinstance(basis, Polynomial) and intercept:
        basis = Polynomial(basis.degree)
    if method.scaling is None:
        blocks = stream.blocks if stream else [(data.X, data.y)]
        terms = Terms.surveyed(blocks, basis, intercept, method.standardises, method.recoding)
        terms = dataclasses.replace(terms, scaling=terms.scaling.replaced(weight=float(1 / np.mean(1 / weights))))
    elif getattr(basis, "low", 0) is None or len(method.scaling.scale) != basis.size(len(method.scaling.x_scale)):
        raise ValueError("scaling belongs to the resolved basis; leave it out to change the basis")
    else:
        terms = Terms(basis, method.scaling, intercept, method.recoding)
    if stream:
        usable = basis.size(len(terms.scaling.x_scale)) <= MAX_STREAMED
        require(usable, "a streamed basis", basis, f"of at most {MAX_STREAMED} terms")
        rows, R = _reduced(stream.rest(), terms, earlier)
        earlier = Absorbed(rows, tuple(R[np.triu_indices(len(R), m=R.shape[1])])) if rows else None
    rows, R = _reduced([data], terms, earlier)
    total = rows - len(data) + len(data) * float(weights.mean())  # streamed rows have no weights
    if method.scaling is None:  # the columns' means and sds can be read off R
        centre = R[0, 1:-1] / R[0, 0] if intercept else np.zeros(R.shape[1] - 2)
        terms = terms.with_columns(centre, np.linalg.norm(R[intercept:, 1:-1], axis=0) / np.sqrt(total))
    R[:, 1:-1] = (R[:, 1:-1] - np.outer(R[:, 0], terms.scaling.centre)) / terms.scaling.scale
    R[intercept:, 1:-1] *= np.linalg.norm(R[intercept:, 1:-1], axis=0) > CONSTANT * np.sqrt(total)
    spec = method.replaced(basis=method.basis and terms.basis, scaling=terms.scaling, earlier=earlier)
    return spec, Design(terms, rows, R, total, float(np.log(weights).sum()), earlier)


def _reduced(blocks: Iterable[Observations], terms: Terms, earlier: Absorbed | None) -> tuple[int, Array]:
    """The number of rows, and R by Householder QR: a cache-sized piece at a time, each stacked under the R so far."""
    width = terms.basis.size(len(terms.scaling.x_scale)) + 2
    rows = earlier.rows if earlier else 0
    R = np.zeros((min(rows, width), width))
    if earlier:
        R[np.triu_indices(len(R), m=width)] = earlier.triangle
    for block in blocks:
        for part in chunks(len(block), width, max(60_000, 8 * width**2)):
            stack = np.empty((len(R) + part.stop - part.start, width), order="F")
            stack[: len(R)], new = R, stack[len(R) :]
            new[:, 0], new[:, 1:-1] = terms.intercept, terms.expanded(block.X[part])
            new[:, -1] = block.y[part] - terms.scaling.y_centre
            if block.weights is not None:
                new *= np.sqrt(block.weights[part, None])
            R = np.triu(lapack.dgeqrt(min(16 if width < 500 else 64, *stack.shape), stack, overwrite_a=True)[0][:width])
        rows += len(block)
    return rows, R
