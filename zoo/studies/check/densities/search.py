"""Where a density's mass lies: a scan over all scales, climbs from there to the modes, and the shape of each."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from zoo.models import Array

from .space import Space

type Height = Callable[[Array], Array]
"""The log density at each row."""

STEPS = 600  # of a climb
MOST_MODES = 32
SLIGHT = 25.0  # a mode with this much less log mass than the greatest is dropped


class Modes(NamedTuple):
    """The separate modes that matter, the greatest first."""

    points: Array
    axes: Array  # from `principal_axes`
    masses: Array  # rough logarithms
    highest: Array  # the best point found


def modes(space: Space, points: Array, looks: int, climbs: int, rng: np.random.Generator) -> Modes:
    """Those that are reached from `points`, and from whichever of `looks` more lie beyond a valley from them."""
    height, D = space.log_density, len(space.free)
    least_step = np.where(space.support.whole[space.free], 1.0, np.where(space.transformed, 0.5, 1e-12))
    found = Modes(np.empty((0, D)), np.empty((0, D, D)), np.empty(0), points[0])
    for _ in range(4):
        for _ in range(2):  # a simplex can flatten before it arrives, so each starts a second time
            points = np.unique(climb(height, points[np.isfinite(height(points))], least_step), axis=0)
        points, axes = np.vstack([found.points, points]), np.vstack([found.axes, principal_axes(height, points)])
        heights = height(points)
        masses = heights + np.linalg.slogdet(axes).logabsdet
        kept = distinct(points, axes, masses)
        kept, known = kept[masses[kept] >= masses.max() - SLIGHT], len(found.points)
        found = Modes(points[kept], axes[kept], masses[kept], points[heights.argmax()])
        if len(kept) <= known or not len(points := _beyond_valleys(height, found, looks, climbs, rng)):
            break
    return found


def _beyond_valleys(height: Height, known: Modes, looks: int, most: int, rng: np.random.Generator) -> Array:
    """Points from 3 to 3,000 sds out, at which a step towards any known mode leads down."""
    K, D = known.points.shape
    around, directions = rng.integers(K, size=looks), rng.normal(size=(looks, D, 1))
    directions *= 3 * 1000 ** rng.random((looks, 1, 1)) ** 1.5 / np.linalg.norm(directions, axis=1, keepdims=True)
    u = known.points[around] + (known.axes[around] @ directions)[..., 0]
    heights = height(u)
    u, heights = u[np.isfinite(heights)], heights[np.isfinite(heights)]
    for mode in known.points:
        down = height(u + 0.03 * (mode - u)) < heights
        u, heights = u[down], heights[down]
    return _best_and_some(u, heights, most // 2, rng)


def scan(space: Space, size: int, rng: np.random.Generator) -> Array:
    """Coordinates of either sign and of sizes from 1e-9 to 1e9: some with one size for all, and some with one each."""
    D, third = len(space.free), size // 3
    exponents = [rng.uniform(-1, 3, (third, 1)), rng.uniform(-9, 9, (third, 1)), rng.uniform(-9, 9, (third, D))]
    v = np.concatenate([10**each * rng.uniform(-1, 1, (third, D)) for each in exponents])
    low, high, whole = (each[space.free] for each in (space.support.low, space.support.high, space.support.whole))
    for d in np.flatnonzero(whole & np.isfinite(low)):
        v[:, d] = low[d] + np.abs(v[:, d]).round() % (high[d] - low[d] + 1)
    return rng.permutation(np.where(space.transformed, np.log(np.abs(v)), v))


def starts(u: Array, heights: Array, most: int, rng: np.random.Generator) -> Array:
    """Of the points of a scan, those to climb from: every peak along a line, and otherwise the best and a mixture."""
    if u.shape[1] == 1:
        u, places = np.unique(u, axis=0, return_index=True)
        heights = heights[places]
        beside = np.pad(heights, 1, constant_values=-np.inf)
        peaks = (heights > beside[:-2]) & (heights >= beside[2:])
        u, heights = u[peaks], heights[peaks]
    return _best_and_some(u, heights, most, rng)


def _best_and_some(u: Array, heights: Array, most: int, rng: np.random.Generator) -> Array:
    ranked = np.argsort(-heights)[: np.isfinite(heights).sum()]
    return u[np.concatenate([ranked[: most // 8], rng.permutation(ranked[most // 8 :])])[:most]]


def climb(height: Height, points: Array, least_step: Array) -> Array:
    """Nelder and Mead's method, which needs no gradient and no units, from all the points at once.

    SciPy's takes one start, and so would call a vectorised function for a single point at a time.
    """
    K, D = points.shape
    steps = np.maximum(0.1 * np.abs(points), least_step)
    simplex = points[:, None] + np.vstack([np.zeros(D), np.eye(D)]) * steps[:, None]
    values = height(simplex.reshape(-1, D)).reshape(K, D + 1)
    for _ in range(STEPS):
        order = np.argsort(-values, axis=1)
        simplex, values = np.take_along_axis(simplex, order[..., None], 1), np.take_along_axis(values, order, 1)
        k = np.flatnonzero(values[:, -1] < values[:, 0] - 1e-9 * (1 + 1e-4 * np.abs(values[:, 0])))
        k = k[(simplex[k] != simplex[k, :1]).any(axis=(1, 2))]
        if not len(k):
            break
        centre = simplex[k, :-1].mean(axis=1)
        away = centre - simplex[k, -1]
        reflected = height(centre + away)
        stride = np.select([reflected > values[k, 0], reflected > values[k, -1]], [2.0, 0.5], -0.5)
        other = height(centre + stride[:, None] * away)
        stride[reflected >= other] = 1.0
        best = np.maximum(reflected, other)
        better = best > values[k, -1]
        simplex[k[better], -1], values[k[better], -1] = (centre + stride[:, None] * away)[better], best[better]
        if len(stuck := k[~better]):
            simplex[stuck] = (simplex[stuck] + simplex[stuck, :1]) / 2
            values[stuck] = height(simplex[stuck].reshape(-1, D)).reshape(-1, D + 1)
    return simplex[np.arange(K), values.argmax(axis=1)]


def principal_axes(height: Height, points: Array, drop: float = 0.5) -> Array:
    """For each point, a matrix whose columns are the principal axes of the density there, out to where its log has
    changed by `drop`. At a normal's mode, a drop of ½ makes each an sd long."""
    K, D = points.shape
    level = height(points)
    axes = _stretched(height, points, level, np.tile(np.eye(D), (K, 1, 1)), drop)
    corners = np.array([(a * i + b * j) / 2 for i, j, a, b in product(np.eye(D), np.eye(D), (1, -1), (1, -1))])
    for _ in range(2 if D > 1 else 0):
        values = height((points[:, None] + corners @ axes.mT).reshape(-1, D)).reshape(K, D, D, 4)
        smooth = np.isfinite(values).all(axis=(1, 2, 3))  # at an edge there is no curvature, and the axes stay
        axes[smooth] = axes[smooth] @ np.linalg.eigh(values[smooth] @ [1, -1, -1, 1]).eigenvectors
        axes = _stretched(height, points, level, axes, drop)
    return axes


def _stretched(height: Height, points: Array, level: Array, axes: Array, drop: float) -> Array:
    """Each axis out to where the log density has changed by `drop`, on the side where that is further."""
    K, D = points.shape
    directions = np.stack([axes.mT, -axes.mT], axis=1)  # point × side × axis × coordinate
    near, far = np.full((K, 2, D), -60.0), np.full((K, 2, D), 60.0)
    for _ in range(10):
        middle = (near + far) / 2
        values = height((points[:, None, None] + np.exp(middle)[..., None] * directions).reshape(-1, D))
        same = np.abs(values.reshape(K, 2, D) - level[:, None, None]) < drop
        near, far = np.where(same, middle, near), np.where(same, far, middle)
    return axes * np.exp(far.max(axis=1))[:, None]


def distinct(points: Array, axes: Array, ranks: Array) -> Array:
    """Which points lie apart from all of a higher rank, or differ from them in size. The highest comes first."""
    sizes, kept = np.linalg.slogdet(axes).logabsdet, list[int]()
    for k in np.argsort(-ranks)[: 8 * MOST_MODES]:
        # A narrow peak on the flank of a broad one is near it by the broad one's measure, but not by its own.
        gaps = points[k] - points[kept]
        theirs, own = (np.linalg.solve(each, gaps[..., None])[..., 0] for each in (axes[kept], axes[k]))
        near = np.maximum(np.abs(theirs), np.abs(own)).max(axis=1) < 2
        if not (near & (np.abs(sizes[kept] - sizes[k]) < 2)).any():
            kept.append(k)
    return np.array(kept[:MOST_MODES])
