"""A resolved kernel and the noise, as functions of one vector θ that holds every hyperparameter, σ last."""

import math
from typing import Any

import numpy as np

from ...core.arrays import Array, Draws, chunks, count
from ...core.inputs import Recoding
from ..hyperparameters import Hyperparameters
from ..priors import Hyper, Prior, is_one_vector
from .composition import Kernel, Values, packed
from .library import Linear, Periodic
from .pairs import Pairs


def resolution(rows: int) -> float:
    """The least noise variance that double precision can tell from none, as a share of the kernel's variance."""
    return 1e-13 * min(max(rows, 1000), 10_000)  # no solver factorises a larger matrix


class Covariance:
    """`slots` says where each leaf's hyperparameters stand in θ, and `free` which elements of θ have priors.

    `stretch` is a factor on every sd that is left out of the algebra, or None if that factor is unknown.
    """

    def __init__(self, kernel: Kernel, sigma: Hyper, X: Array, recoding: Recoding, stretch: float | None = 1) -> None:
        self.stretch = stretch
        self.leaves, self.terms, self.recoding = kernel.leaves, kernel.terms(), recoding
        self.stationary = not any(isinstance(leaf, Linear) for leaf in self.leaves)
        self.settings: list[Hyper] = []  # a number or a prior for each element of θ
        self.names: dict[str, slice] = {}  # where each posterior variable stands in θ
        self.slots = [
            {name: self._place(kernel.prefix(k) + name, leaf.each(name, X.shape[1])) for name in leaf.hyperparameters}
            for k, leaf in enumerate(self.leaves)
        ]
        self._place("sigma", [sigma])
        self.free = np.flatnonzero([isinstance(setting, Prior) for setting in self.settings])
        self.hypers = Hyperparameters(
            {
                name if at.stop - at.start == 1 else f"{name}_{d}": setting
                for name, at in self.names.items()
                for d, setting in enumerate(self.settings[at])
            }
        )
        self.fixed = np.array([np.nan if isinstance(one, Prior) else one for one in self.settings], dtype=float)
        itself = Pairs.diagonal(X).recoded(recoding)
        self._peaks = [float(leaf.form({}, itself).max()) if isinstance(leaf, Linear) else 1.0 for leaf in self.leaves]
        self._resolution = resolution(len(X))
        # Many rows fix the noise to a part in a thousand, and a floor that moved it so much would bend the posterior.
        self._sharpness = 2 if len(X) <= 10_000 else 8

    def _place(self, name: str, settings: list[Hyper]) -> slice:
        self.names[name] = slice(len(self.settings), len(self.settings) + len(settings))
        self.settings += settings
        return self.names[name]

    def values(self, theta: Array, k: int) -> Values:
        return {name: theta[where] for name, where in self.slots[k].items()}

    def variance(self, theta: Array, k: int) -> Array:
        return theta[self.slots[k]["amplitude"].start] ** 2

    # The kernel

    def __call__(self, theta: Array, pairs: Pairs, term: int | None = None) -> Array:
        """The kernel, or one term of it, at each pair, as a new array.

        A periodic term is a cycle plus its average over a period, which the data cannot tell from a trend. The two are
        independent, so each later one keeps its cycle and gives its average to the first term.
        """
        pairs = pairs.recoded(self.recoding)
        first, *others = self._products(theta, pairs, self.terms if term is None else [self.terms[term]])
        if term is None:
            return sum(others, first)
        if term:
            return first - self._average(theta, pairs, self.terms[term])
        return first + sum(self._average(theta, pairs, later) for later in self.terms[1:])

    def _average(self, theta: Array, pairs: Pairs, term: tuple[int, ...]) -> Array | float:
        """The term with each periodic factor at its average; 0 if it has none."""
        if not any(isinstance(self.leaves[k], Periodic) for k in term):
            return 0.0
        product: Array | float = 1.0
        for k in term:
            leaf, values = self.leaves[k], self.values(theta, k)
            form = leaf.average(values) if isinstance(leaf, Periodic) else leaf.form(values, pairs)
            product = product * self.variance(theta, k) * form
        return product

    def _products(self, theta: Array, pairs: Pairs, terms: list[tuple[int, ...]]) -> list[Array]:
        forms = {k: self.leaves[k].form(self.values(theta, k), pairs) for k in set().union(*terms)}
        for k, form in forms.items():
            form *= self.variance(theta, k)
        return [math.prod((forms[k] for k in term[1:]), start=forms[term[0]]) for term in terms]

    def matrix(self, theta: Array, X: Array, Z: Array) -> Array:
        """k(X, Z) at θ, or its mean over the rows of a stack of θ."""
        K, thetas = np.empty((len(X), len(Z))), np.atleast_2d(theta)
        for rows in chunks(len(X), Z.size, 100_000):
            pairs = Pairs.grid(X[rows], Z)
            first, *others = (self(one, pairs) for one in thetas)
            K[rows] = (sum(others, first) / len(thetas) if others else first).reshape(-1, len(Z))
        return K

    def diagonal(self, theta: Array, X: Array, term: int | None = None) -> Array:
        return self(theta, Pairs.diagonal(X), term)

    def slopes(self, theta: Array, pairs: Pairs, weight: Array) -> Array:
        """Σ weight·∂k/∂log θ over the pairs."""
        gradient, pairs = np.zeros(len(theta)), pairs.recoded(self.recoding)
        for term, product in zip(self.terms, self._products(theta, pairs, self.terms), strict=True):
            pull = weight * product
            for k in term:
                slopes = self.leaves[k].slopes(self.values(theta, k), pairs, pull) | {"amplitude": 2 * pull.sum()}
                for name, slope in slopes.items():
                    gradient[self.slots[k][name]] += slope
        return gradient

    def embedded(self, theta: Array, X: Array) -> Array:
        """Coordinates in which a short distance is about the sd of the difference between two values of f."""
        X, sizes = self.recoding(X), [math.prod(self.variance(theta, k) for k in term) for term in self.terms]
        shares = [sum(s for s, t in zip(sizes, self.terms, strict=True) if k in t) for k in range(len(self.leaves))]
        return np.hstack([shares[k] ** 0.5 * f.embedded(self.values(theta, k), X) for k, f in enumerate(self.leaves)])

    # The noise

    def floor(self, theta: Array) -> Any:
        """The least noise variance that double precision can tell from none beside this kernel."""
        return sum(self._floors(theta))

    def _floors(self, theta: Array) -> list[Array | float]:
        return [self._resolution * math.prod(self.variance(theta, k) * self._peaks[k] for k in t) for t in self.terms]

    def noise(self, theta: Array) -> Any:
        """σ², at θ or at each column of θ. It stays above the floor, which unlike a jitter leaves a larger σ alone."""
        own, floor, p = theta[-1] ** 2, self.floor(theta), self._sharpness
        larger = np.maximum(np.maximum(own, floor), 1e-300)  # taken out, or the powers would overflow
        return larger * ((own / larger) ** p + (floor / larger) ** p) ** (1 / p)

    def noise_slopes(self, theta: Array) -> Array:
        """∂noise/∂log θ"""
        slopes, noise = np.zeros(len(theta)), self.noise(theta)
        slopes[-1] = noise * (theta[-1] ** 2 / noise) ** self._sharpness
        for term, floor in zip(self.terms, self._floors(theta), strict=True):
            amplitudes = [self.slots[k]["amplitude"].start for k in term]
            slopes[amplitudes] += floor * (self.floor(theta) / noise) ** (self._sharpness - 1)
        return 2 * slopes

    # θ in its other guises

    def at(self, U: Array) -> Array:
        """θ, given the coordinates of its free elements along the last axis."""
        theta = np.tile(self.fixed, (*U.shape[:-1], 1))
        theta[..., self.free] = self.hypers.lowest + np.exp(U)
        return theta

    def named(self, theta: Array, *, fixed: bool = False) -> Draws:
        """θ, along the last axis, under the posterior's names: the free variables and, if asked, the fixed."""
        return {
            name: theta[..., where if where.stop - where.start > 1 else where.start]
            for name, where in self.names.items()
            if fixed or np.isnan(self.fixed[where]).any()
        }

    @property
    def variables(self) -> dict[str, int | slice]:
        """Where each free variable of the PyMC model stands in θ, in order."""
        found: dict[str, int | slice] = {}
        elements = list(self.hypers.settings)
        for name, at in self.names.items():
            if at.stop - at.start > 1 and is_one_vector(self.settings[at]):
                found[name] = at
            else:
                found |= {elements[index]: index for index in range(at.start, at.stop) if index in self.free}
        return found

    def of(self, draws: Draws | None) -> Array:
        """A row of θ for each draw."""
        theta = np.tile(self.fixed, (count(draws) if draws else 1, 1))
        for name in self.named(self.fixed):
            assert draws is not None
            theta[:, self.names[name]] = draws[name].reshape(len(theta), -1)
        return theta

    def pinned(self, kernel: Kernel, theta: Array, keep: list[int]) -> tuple[Kernel, Hyper]:
        """The kernel and σ with every element fixed at θ's, but for those to `keep`."""
        settings = [self.settings[index] if index in keep else float(value) for index, value in enumerate(theta)]
        changes = [{name: packed(settings[at]) for name, at in slot.items()} for slot in self.slots]
        leaves = (leaf.replaced(**change) for leaf, change in zip(self.leaves, changes, strict=True))
        return kernel.rebuilt(leaves), settings[-1]
