"""Smooths, as penalised splines in the form of a mixed model (Wood, 2017, §5.8):

    s(x) = B(x)·b        b ~ N(0, sd² I)

B is scaled so that ‖b‖² is in proportion to the curve's roughness, ∫ s″(x)² dx. The penalty on roughness is then the
prior, and the smoothness is learnt as a group's sd is. A priori, `sd` is the typical size of the wiggles.
"""

from functools import cached_property
from typing import Self

import numpy as np

from ...core.arrays import Array, Draws, centre_and_scale, spaced
from ...core.inputs import Smooth
from ...core.lazy import Tensor, pm
from ...core.spec import Spec, is_number, require
from ..priors import HalfCauchy, Hyper, Prior, prior, require_hyper, require_proper

SIZES = {1: 20, 2: 60}  # by the number of inputs
MOST_CANDIDATES = 5000  # points among which the knots of a surface are chosen


class Curve(Spec):
    """A smooth, with the setting of its sd and, once it is resolved, its knots: a tuple for each input."""

    smooth: Smooth
    sd: Hyper = None
    knots: tuple[tuple[float, ...], ...] = ()

    def check(self) -> None:
        require(isinstance(self.smooth, Smooth), "a curve's smooth", self.smooth, "left out")
        require_hyper(self.variable("sd"), self.sd)
        require_proper(self.variable("sd"), self.sd)
        usable = all(isinstance(each, tuple) and all(map(is_number, each)) for each in self.knots)
        require(usable and len(set(map(len, self.knots))) < 2, "knots", self.knots, "left out")

    def variable(self, kind: str) -> str:
        """The name of its `sd` or `b`. A slash would start a group in a netCDF file."""
        return f"{kind}_{self.smooth.name}".replace("/", "_")

    def resolved(self, X: Array, unit: float) -> Self:
        """With knots among these rows. The default prior has a long tail, as a rough curve needs a large sd."""
        smooth = self.smooth
        if self.sd and (self.knots or smooth.period):
            return self
        by = np.ones(len(X)) if smooth.by is None else X[:, smooth.by]
        points = np.unique(X[by != 0][:, list(smooth.columns)], axis=0)
        if len(points) < (least := len(smooth.columns) + 2):
            raise ValueError(f"{smooth.name} needs {least} or more different values, and has {len(points)}")
        knots = self.knots or (() if smooth.period else spread_knots(points, smooth.size or SIZES[points.shape[1]]).T)
        return self.replaced(sd=self.sd or HalfCauchy(unit / float(np.sqrt(np.mean(by[by != 0] ** 2)))), knots=knots)

    @cached_property
    def _thin_plate(self) -> "ThinPlate":
        return ThinPlate(np.array(self.knots).T)

    def basis(self, X: Array) -> Array:
        """B, at each row."""
        smooth = self.smooth
        x = X[:, list(smooth.columns)]
        B = harmonics(x / smooth.period, (smooth.size or SIZES[1]) // 2) if smooth.period else self._thin_plate(x)
        return B if smooth.by is None else B * X[:, [smooth.by]]

    def in_model(self, X: Array) -> Tensor:
        """Inside a `pm.Model`: the variables, and what they add to η at each row."""
        name, B = self.variable, self.basis(X)
        b = pm.Normal(name("b"), 0, prior(name("sd"), self.sd), shape=B.shape[1], dims=name("basis"))
        return pm.Data(name("B"), B, dims=("row", name("basis"))) @ b

    def function(self, X: Array, draws: Draws) -> Array:
        """What it adds to η, draws × rows."""
        return draws[self.variable("b")] @ self.basis(X).T

    def from_prior(self, X: Array, size: int, rng: np.random.Generator) -> Array:
        B, sd = self.basis(X), self.sd.draw(rng, (size, 1)) if isinstance(self.sd, Prior) else np.float64(self.sd)
        return sd * rng.standard_normal((size, B.shape[1])) @ B.T


def harmonics(cycles: Array, count: int) -> Array:
    """A cyclic basis. The k-th harmonic's second derivative is k² times its size, so it is divided by that."""
    k = np.arange(1, count + 1)
    angles, sizes = 2 * np.pi * (cycles % 1) * k, k**-2.0 / np.linalg.norm(k**-2.0)
    return np.hstack([np.cos(angles) * sizes, np.sin(angles) * sizes])


def spread_knots(points: Array, most: int) -> Array:
    """On a line, quantiles of the distinct points. In a plane, each is the point that is furthest from those before."""
    if points.shape[1] == 1:
        return points[spaced(len(points), most)]
    points = points[spaced(len(points), MOST_CANDIDATES)]
    centre, scale = centre_and_scale(points)
    z, chosen, gaps = (points - centre) / scale, [0], np.full(len(points), np.inf)
    while len(chosen) < min(most, len(points)):
        gaps = np.minimum(gaps, np.square(z - z[chosen[-1]]).sum(axis=1))
        chosen.append(int(gaps.argmax()))
    return points[chosen]


class ThinPlate:
    """The thin-plate spline on these knots, which on a line is the natural cubic spline, less its straight part.

    s(x) = Σ δₖ e(‖x − xₖ‖), where δ is orthogonal to every straight function of the knots, has roughness δ'Eδ.
    """

    def __init__(self, knots: Array) -> None:
        from scipy.linalg import solve_triangular

        self.centre, self.scale = centre_and_scale(knots)
        self.knots = (knots - self.centre) / self.scale
        straight, E = np.column_stack([np.ones(len(knots)), self.knots]), self._radial(self.knots)
        allowed = np.linalg.qr(straight, mode="complete")[0][:, straight.shape[1] :]
        roughness = allowed.T @ E @ allowed
        root = np.linalg.cholesky(roughness + 1e-12 * roughness.trace() * np.eye(len(roughness)))
        to_delta = solve_triangular(root, allowed.T, lower=True).T
        line = np.linalg.lstsq(straight, E @ to_delta)[0]
        size = np.linalg.norm(E @ to_delta - straight @ line) / np.sqrt(len(knots))
        self.to_delta, self.line = to_delta / size, line / size

    def _radial(self, z: Array) -> Array:
        squares = sum(np.square(z[:, [d]] - self.knots[:, d]) for d in range(z.shape[1]))
        return squares * (np.sqrt(squares) if z.shape[1] == 1 else np.log(np.maximum(squares, 1e-300)))

    def __call__(self, x: Array) -> Array:
        z = (x - self.centre) / self.scale
        return self._radial(z) @ self.to_delta - self.line[0] - z @ self.line[1:]
