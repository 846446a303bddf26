"""A proposal that learns the posterior's shape from the points where it has been evaluated.

It starts as a Student's t at each mode, and gains another wherever it badly undervalued a point. A regression on
log(posterior/mixture) then thins the mixture's draws, by rejection, so that what is left is close to the posterior.
Proposing too little somewhere costs far more than proposing too much, since a chain sticks there. So the thinning
is bounded, which keeps the t's heavy tails, and the aim is a flattened posterior.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ...core.arrays import Array, chunks
from .modes import Mode

DF = 5.0
LEAST_TILT, MOST_TILT = -1.5, 3.2
MOST_POINTS, MOST_COMPONENTS = 600, 8


@dataclass(frozen=True, eq=False)
class Component:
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

    def moved(self, U: Array, weight: Array, share: float) -> "Component":
        """Towards the moments of weighted points: the fewer they are, the less far."""
        w = weight / weight.sum()
        trust = 1 / (1 + 2 * U.shape[1] * (w @ w))
        centre = self.centre + trust * (w @ U - self.centre)
        z = self.whitened(U) - self.whitened(centre)
        scatter = 0.8 * trust * (z.T * w) @ z + (1 - trust) * np.eye(U.shape[1])
        return Component(centre, self.root @ np.linalg.cholesky(scatter), share)

    def added_at(self, u: Array, main: "Component") -> "Component":
        """A new t at u, drawn out along the axis on which u is most extreme.

        Long ridges run along the axes: where a lengthscale or amplitude stops mattering, only its prior ends the ridge.
        """
        away = u - main.centre
        axis = np.abs(away / np.linalg.norm(main.root, axis=1)).argmax()
        ridge = np.where(np.arange(len(u)) == axis, away, 0)
        return Component(
            u + ridge / 4, np.linalg.cholesky(0.6 * self.root @ self.root.T + np.outer(ridge, ridge) / 2), 0.2
        )

    def features(self, U: Array) -> Array:
        """What a smooth kernel learns slowly in many dimensions: a radial profile, and each coordinate's own skew."""
        d, r2 = len(self.centre), np.square(self.whitened(U)).sum(axis=1)
        own = ((U - self.centre) / np.linalg.norm(self.root, axis=1))[..., None] - np.arange(-4.5, 5, 1.5)
        radial = [np.ones(len(U)), np.log1p(r2 / DF), np.minimum(r2, 6 * d + 20) / (d + DF)]
        return 0.3 * np.column_stack([*radial, np.exp(-(own**2) / 4).reshape(len(U), -1) / d])

    def similarity(self, U: Array, V: Array, reach: float) -> Array:
        a, b = self.whitened(U) / reach, self.whitened(V) / reach
        exponent = np.column_stack([a, np.vecdot(a, a), np.ones(len(a))]) @ np.vstack(
            [b.T, np.full(len(b), -0.5), -np.vecdot(b, b) / 2]
        )
        return np.exp(exponent.clip(-100, 0, out=exponent), out=exponent)

    def tilt(self, U: Array) -> Array:
        if self.points is None or not len(U):
            return np.zeros(len(U))
        parts = chunks(len(U), len(self.points), 50_000)
        local = [self.similarity(U[at], self.points, self.reach) @ self.coefficients for at in parts]
        return np.concatenate(local) + self.features(U) @ (self.features(self.points).T @ self.coefficients)

    def regressed(self, U: Array, log_ratio: Array) -> "Component":
        """Kernel ridge regression, tuned by leave-one-out error. Points of little posterior mass count for little."""
        if len(U) < 10 + 3 * U.shape[1]:
            return Component(self.centre, self.root, self.share)
        values = log_ratio.clip(-8, 8)
        weight, penalties, fits = special.expit(values + 2), np.logspace(-7, 0, 8), []
        linear = self.features(U) @ self.features(U).T
        for reach in np.sqrt(U.shape[1]) * np.array([1.0, 2.2]):
            spectrum, Q = np.linalg.eigh(weight[:, None] * (self.similarity(U, U, reach) + linear) * weight)
            shrink = 1 / (spectrum.clip(0)[:, None] + penalties)
            dual = Q @ (shrink * (Q.T @ (weight * values))[:, None])
            errors = np.abs(dual / (Q**2 @ shrink)).mean(axis=0)
            fits.append((errors.min(), reach, weight * dual[:, errors.argmin()]))
        _, reach, coefficients = min(fits, key=lambda fit: fit[0])
        return Component(self.centre, self.root, self.share, U, coefficients, reach)


def _mixture(components: list[Component], U: Array) -> tuple[Array, Array]:
    """The log density of a mixture of t's, and each one's part in it."""
    terms = np.array([component.logpdf(U) for component in components])
    total = special.logsumexp(terms, axis=0)
    return total, np.exp(terms - total)


@dataclass(frozen=True, eq=False)
class Proposal:
    components: list[Component]
    ceiling: float = 0.0

    @classmethod
    def around(cls, modes: list[Mode]) -> "Proposal":
        shares = special.softmax([mode.log_mass for mode in modes]) + 0.2
        return cls([Component(m.centre, 1.2 * m.root, s) for m, s in zip(modes, shares / shares.sum(), strict=True)])

    @property
    def main(self) -> Component:
        return max(self.components, key=lambda component: component.share)

    def _tilt(self, U: Array) -> Array:
        owner, tilt = _mixture(self.components, U)[1].argmax(axis=0), np.empty(len(U))
        for k, component in enumerate(self.components):
            tilt[owner == k] = component.tilt(U[owner == k])
        return tilt.clip(LEAST_TILT, self.ceiling)

    def logpdf(self, U: Array) -> Array:
        """Up to a constant, which `draw` estimates."""
        return _mixture(self.components, U)[0] + self._tilt(U)

    def draw(self, rng: np.random.Generator, size: int) -> tuple[Array, float]:
        """Independent draws, and the log of the constant that normalises `logpdf`."""
        kept, chances, shares = list[Array](), [], [component.share for component in self.components]
        centres, roots = np.array([p.centre for p in self.components]), np.array([p.root for p in self.components])
        while (missing := size - sum(map(len, kept))) > 0:
            which = rng.choice(len(shares), min(int(0.8 * missing * np.exp(self.ceiling)) + 50, 20_000), p=shares)
            z = rng.standard_normal((len(which), centres.shape[1])) / np.sqrt(rng.chisquare(DF, (len(which), 1)) / DF)
            U = centres[which] + np.matvec(roots[which], z)
            chances.append(np.exp(self._tilt(U) - self.ceiling))
            kept.append(U[rng.random(len(U)) < chances[-1]])
        return np.concatenate(kept)[:size], float(self.ceiling + np.log(np.concatenate(chances).mean()))

    def refitted(self, U: Array, lp: Array, weight: Array) -> "Proposal":
        """The next proposal, from points with the normalised log density aimed at, and their importance weights."""
        components, weight = self.components, weight / weight.sum()
        for _ in range(4 if len(components) > 1 else 1):  # expectation–maximisation
            parts = _mixture(components, U)[1] * weight + 1e-300
            shares = parts.sum(axis=1) + 0.04
            components = [
                p.moved(U, w, s) for p, w, s in zip(self.components, parts, shares / shares.sum(), strict=True)
            ]
        envelope, parts = _mixture(components, U)
        worst = (lp - envelope).argmax()
        if (lp - envelope)[worst] > 1.8:
            added = components[parts[:, worst].argmax()].added_at(U[worst], max(components, key=lambda p: p.share))
            components = sorted(components, key=lambda p: -p.share)[: MOST_COMPONENTS - 1]
            rest = (1 - added.share) / sum(p.share for p in components)
            components = [*(Component(p.centre, p.root, p.share * rest) for p in components), added]
            envelope, parts = _mixture(components, U)
        log_ratio = lp - envelope
        # Beyond what a regression can hold, it keeps the most undervalued points and then an even spread of the rest.
        priority = np.argsort(np.where(log_ratio > 1.5, -log_ratio, np.arange(len(U)) * 0.618034 % 1))
        chosen = [priority[part[priority] > 0.03][:MOST_POINTS] for part in parts]
        regressed = [
            component.regressed(U[rows], log_ratio[rows]) for component, rows in zip(components, chosen, strict=True)
        ]
        return Proposal(regressed, float(np.clip(log_ratio.max(), 0, MOST_TILT)))
