"""A proposal that learns the posterior's shape from the points where it has been evaluated.

Each mode has a Student's t. A regression on log(posterior/t) then thins the t's draws, by rejection, so that what
is left is close to the posterior. The thinning is bounded both ways, so the t's heavy tails always remain.
"""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ..arrays import Array, chunks
from .modes import Mode

DF = 5.0
LEAST_TILT, MOST_TILT = -2.0, 4.0
MOST_POINTS = 1200


@dataclass(frozen=True, eq=False)
class Patch:
    """One t, and the regression over the region where it is the likeliest."""

    centre: Array
    root: Array
    share: float
    points: Array | None = None
    coefficients: Array | None = None
    reach: float = 1.0

    @cached_property
    def _whitener(self) -> Array:
        return np.linalg.inv(self.root)

    def whitened(self, U: Array) -> Array:
        return (U - self.centre) @ self._whitener.T

    def logpdf(self, U: Array) -> Array:
        d, z = len(self.centre), self.whitened(U)
        constant = special.gammaln((DF + d) / 2) - special.gammaln(DF / 2) - d / 2 * np.log(DF * np.pi)
        constant += np.log(self.share) - np.linalg.slogdet(self.root)[1]
        return constant - (DF + d) / 2 * np.log1p(np.vecdot(z, z) / DF)

    def features(self, U: Array) -> Array:
        """What a smooth kernel learns slowly in many dimensions: a radial profile, and each coordinate's own skew."""
        d, r2 = len(self.centre), np.square(self.whitened(U)).sum(axis=1)
        own = ((U - self.centre) / np.linalg.norm(self.root, axis=1))[..., None] - np.arange(-4.5, 5, 1.5)
        radial = [np.ones(len(U)), np.log1p(r2 / DF), np.minimum(r2, 6 * d + 20) / (d + DF)]
        return np.column_stack([*radial, np.exp(-(own**2) / 4).reshape(len(U), -1) / d])

    def kernel(self, U: Array, V: Array, reach: float) -> Array:
        a, b = self.whitened(U) / reach, self.whitened(V) / reach
        exponent = a @ b.T - np.vecdot(a, a)[:, None] / 2 - np.vecdot(b, b) / 2
        return np.exp(exponent.clip(-100, 0)) + 0.1 * self.features(U) @ self.features(V).T

    def tilt(self, U: Array) -> Array:
        if self.points is None or not len(U):
            return np.zeros(len(U))
        parts = chunks(len(U), len(self.points), 200_000)
        return np.concatenate([self.kernel(U[at], self.points, self.reach) @ self.coefficients for at in parts])

    def taught(self, U: Array, log_ratio: Array) -> "Patch":
        """Kernel ridge regression, tuned by leave-one-out error. Points of little posterior mass count for little."""
        if len(U) < 10 + 3 * U.shape[1]:
            return Patch(self.centre, self.root, self.share)
        U, values = U[-MOST_POINTS:], log_ratio[-MOST_POINTS:].clip(-8, 8)
        weight, penalties, fits = special.expit(values + 2), np.logspace(-9, 0, 10), []
        for reach in np.sqrt(U.shape[1]) * np.array([1.0, 2.2]):
            spectrum, Q = np.linalg.eigh(weight[:, None] * self.kernel(U, U, reach) * weight)
            shrink = 1 / (spectrum.clip(0)[:, None] + penalties)
            dual = Q @ (shrink * (Q.T @ (weight * values))[:, None])
            errors = np.abs(dual / (Q**2 @ shrink)).mean(axis=0)
            fits.append((errors.min(), reach, weight * dual[:, errors.argmin()]))
        _, reach, coefficients = min(fits, key=lambda fit: fit[0])
        return Patch(self.centre, self.root, self.share, U, coefficients, reach)


@dataclass(frozen=True, eq=False)
class Proposal:
    patches: list[Patch]
    ceiling: float = 0.0

    @classmethod
    def around(cls, modes: list[Mode]) -> "Proposal":
        shares = special.softmax([mode.log_mass for mode in modes]) + 0.2
        return cls([Patch(m.centre, m.root, share) for m, share in zip(modes, shares / shares.sum(), strict=True)])

    def _envelope(self, U: Array) -> tuple[Array, Array]:
        """The log density of the mixture of t's, and each patch's part in it."""
        terms = np.array([patch.logpdf(U) for patch in self.patches])
        total = np.logaddexp.reduce(terms)
        return total, np.exp(terms - total)

    def _tilt(self, U: Array) -> Array:
        owner, tilt = self._envelope(U)[1].argmax(axis=0), np.empty(len(U))
        for k, patch in enumerate(self.patches):
            tilt[owner == k] = patch.tilt(U[owner == k])
        return tilt.clip(LEAST_TILT, self.ceiling)

    def _candidates(self, rng: np.random.Generator, size: int) -> Array:
        which = rng.choice(len(self.patches), size, p=[patch.share for patch in self.patches])
        z = rng.standard_normal((size, len(self.patches[0].centre))) / np.sqrt(rng.chisquare(DF, (size, 1)) / DF)
        centres, roots = np.array([p.centre for p in self.patches]), np.array([p.root for p in self.patches])
        return centres[which] + np.matvec(roots[which], z)

    def logpdf(self, U: Array) -> Array:
        """Up to a constant, which `draw` estimates."""
        return self._envelope(U)[0] + self._tilt(U)

    def draw(self, rng: np.random.Generator, size: int) -> tuple[Array, float]:
        """Independent draws, and the log of the constant that normalises `logpdf`."""
        kept: list[Array] = []
        factors = []
        while (missing := size - sum(map(len, kept))) > 0:
            U = self._candidates(rng, min(int(missing * np.exp(self.ceiling)) + 50, 50_000))
            factors.append(np.exp(self._tilt(U)))
            kept.append(U[rng.random(len(U)) < factors[-1] / np.exp(self.ceiling)])
        return np.concatenate(kept)[:size], float(np.log(np.concatenate(factors).mean()))

    def refitted(self, U: Array, log_posterior: Array, weight: Array, rng: np.random.Generator) -> "Proposal":
        """The next proposal, from points with their normalised log posterior and their importance weights."""
        patches, parts = [], self._envelope(U)[1] * weight
        shares = parts.sum(axis=1) / weight.sum() + 0.02
        for patch, w, share in zip(self.patches, parts + 1e-300, shares / shares.sum(), strict=True):
            w = w / w.sum()
            trust = 1 / (1 + 3 * U.shape[1] * (w @ w)) if share > 0.021 else 0.0  # few points move it little
            centre = patch.centre + trust * (w @ U - patch.centre)
            z = (U - centre) @ np.linalg.inv(patch.root).T
            scatter = trust * (z.T * w) @ z + (1 - trust) * np.eye(U.shape[1])
            patches.append(Patch(centre, patch.root @ np.linalg.cholesky(scatter), share))
        envelope, parts = Proposal(patches)._envelope(U)
        owned = [parts.argmax(axis=0) == k for k in range(len(patches))]
        taught = [p.taught(U[own], (log_posterior - envelope)[own]) for p, own in zip(patches, owned, strict=True)]
        proposal = Proposal(taught, MOST_TILT)
        # A ceiling above nearly all of the tilt wastes the fewest candidates.
        return dataclasses.replace(proposal, ceiling=max(0.0, proposal._tilt(proposal._candidates(rng, 1000)).max()))
