"""Iterative refinement of least squares in doubled precision, which recovers the digits that raw powers cancel.

A number is a pair (high, low) whose exact sum it is: Dekker's and Knuth's error-free transformations.
"""

import math

import numpy as np

from ...core.arrays import Array
from ...core.observations import Observations
from ...parts.bases import Polynomial
from .spectrum import Spectrum

MAX_CELLS = 100_000  # past this many numbers in Φ, sampling error dwarfs the digits that would be gained


def refined(spectrum: Spectrum, data: Observations, raw: Array) -> tuple[Array, float] | None:
    """Better (intercept, w) than `raw`, and their residual sum of squares. None where the steps do not converge."""
    design, X, y = spectrum.design, data.X, data.y
    if data.weights is not None:  # whose roots, in R, are already rounded
        return None
    if not isinstance(design.terms.basis, Polynomial) or design.rows != len(y) or len(y) * len(raw) > MAX_CELLS:
        return None
    high, low = _powers(design.terms.basis, X)
    # The inverse of Φ'Φ is GG', built from the well-conditioned factors.
    slopes = spectrum.W / spectrum.s
    level = np.eye(len(raw), 1) * design.intercept / np.sqrt(design.rows)
    G = design.terms.to_raw @ np.hstack([level, np.vstack([-design.means[:-1] @ slopes, slopes])])
    size = np.abs(raw) + np.abs(G).sum(axis=1) * np.sqrt(spectrum.rss)
    for _ in range(5):
        fitted, error = _product(high, raw)
        residual, rest = _sum(np.vstack([y, -fitted.T, -(error + low * raw).sum(axis=1)]))
        moment, error = _product(high, residual[:, None])
        gradient = sum(_sum(np.vstack([moment, (error + low * residual[:, None] + high * rest[:, None]).sum(axis=0)])))
        along = G.T @ gradient
        step = G @ along
        raw = raw + step
        if np.all(np.abs(step) <= 1e-15 * size):
            return raw, max(math.fsum(residual**2) - float(along @ along), 0.0)
        if not np.all(np.abs(step) <= 1e-3 * size):
            break
    return None


def _powers(basis: Polynomial, X: Array) -> tuple[Array, Array]:
    """[1, Φ]"""
    found: dict[tuple[int, ...], tuple[Array, Array]] = {(): (np.ones(len(X)), np.zeros(len(X)))}
    monomials = basis.monomials(X.shape[1])
    for factors in filter(None, monomials):
        (high, low), x = found[factors[:-1]], X[:, factors[-1]]
        product, error = _product(high, x)
        found[factors] = product, error + low * x
    high, low = (np.column_stack([found[factors][k] for factors in [(), *monomials]]) for k in (0, 1))
    return high, low


def _product(a: Array, b: Array) -> tuple[Array, Array]:
    (a1, a2), (b1, b2), product = _halves(a), _halves(b), a * b
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2


def _halves(a: Array) -> tuple[Array, Array]:
    spread = (2**27 + 1) * a
    high = spread - (spread - a)
    return high, a - high


def _sum(terms: Array) -> tuple[Array, Array]:
    """Down the first axis, in pairs, keeping what each addition rounds away."""
    lost = np.zeros(terms.shape[1:])
    while len(terms) > 1:
        half = len(terms) // 2
        a, b = terms[:half], terms[half : 2 * half]
        total = a + b
        part = total - a
        lost += ((a - (total - part)) + (b - part)).sum(axis=0)
        terms = np.concatenate([total, terms[2 * half :]])
    total = terms[0] + lost
    return total, lost - (total - terms[0])
