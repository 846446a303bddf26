"""What every kernel is: a leaf with hyperparameters, or a sum or a product of other kernels."""

import dataclasses
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Array, as_inputs, centre_and_scale
from ...core.inputs import Inputs, InputSpec, Recoding
from ...core.lazy import Tensor, pm
from ...core.method import Labels
from ...core.spec import is_number, require
from ..durations import days, spelled
from ..priors import Hyper, prior, priors, require_hyper
from .pairs import Pairs

type Length = Hyper | str | tuple[Hyper | str, ...]
"""One setting for all inputs, or one for each. Text is a duration, such as "7 days"."""
type Covariance = pm.gp.cov.Covariance
type Values = Mapping[str, Array]
"""A kernel's hyperparameters by name, each a vector."""

MAX_KERNELS = 16
MAX_TERMS = 64
PER_INPUT = ("lengthscale", "period")


class Kernel(InputSpec, ABC):
    """A covariance function. Combine kernels with `+` and `*`; call one whose settings are numbers for its matrix.

    With r² = Σ (xᵢ − zᵢ)²/ℓᵢ², each simple kernel is amplitude² times its formula, and takes:

    Args:
        lengthscale: ℓ: a number, a prior, or one for each input. On dates it may be a duration, such as "6 months".
        amplitude: A number or a prior.
        inputs: The columns that it sees, by name or by number. Left out, it sees all.

    >>> GP(SE(lengthscale="10 years") + Matern32() * Periodic(period="1 year"))
    """

    @property
    @abstractmethod
    def leaves(self) -> list["Leaf"]:
        """The simple kernels in this one, from the left."""

    @abstractmethod
    def terms(self, first: int = 0) -> list[tuple[int, ...]]:
        """This kernel multiplied out: for each term of the sum, the leaves in its product, counted from `first`."""

    @abstractmethod
    def rebuilt(self, leaves: Iterator["Leaf"]) -> "Kernel":
        """The same sums and products of other leaves."""

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum.of(self, other)

    def __mul__(self, other: "Kernel") -> "Kernel":
        return Product.of(self, other)

    def __call__(self, X: ArrayLike, Z: ArrayLike | None = None) -> Array:
        """The matrix k(X, Z). Every hyperparameter must be a number; an amplitude that is left out is 1."""
        X, Z = as_inputs(X), as_inputs(X if Z is None else Z)
        require(X.shape[1] == Z.shape[1], "Z's number of columns", Z.shape[1], str(X.shape[1]))
        pairs = Pairs.grid(X, Z)
        return self.combined([leaf.at_its_numbers(pairs) for leaf in self.leaves]).reshape(len(X), len(Z))

    def combined[T: (Array, Covariance)](self, each: Sequence[T]) -> T:
        """The sum of products of one value for each leaf."""
        first, *others = (math.prod((each[k] for k in term[1:]), start=each[term[0]]) for term in self.terms())
        return sum(others, first)

    # The hyperparameters as a model's variables

    def prefix(self, k: int) -> str:
        """What the names of leaf k's variables start with."""
        return f"k{k}_" if len(self.leaves) > 1 else ""

    @property
    def names(self) -> list[str]:
        return [self.prefix(k) + name for k, leaf in enumerate(self.leaves) for name in leaf.hyperparameters]

    @property
    def leaf_names(self) -> list[str]:
        """Such as "SE (k0)", with the prefix of the leaf's variables."""
        return [f"{type(leaf).__name__} (k{k})" for k, leaf in enumerate(self.leaves)]

    def _axis(self, k: int) -> str:
        return self.prefix(k) + "input" if self.leaves[k].inputs else "input"

    def labels(self, features: Sequence[str]) -> Labels:
        """For the variables that have an element for each of several inputs."""
        return {
            self.prefix(k) + name: (self._axis(k), [features[d] for d in columns])
            for k, leaf in enumerate(self.leaves)
            for name in leaf.hyperparameters
            if name in PER_INPUT and len(columns := leaf.columns(len(features))) > 1
        }

    def variables(self, width: int) -> dict[str, Tensor]:
        """Inside a `pm.Model`: a free variable or a constant for each hyperparameter, on `width` inputs."""
        found = {}
        for k, leaf in enumerate(self.leaves):
            for own in leaf.hyperparameters:
                name, settings = self.prefix(k) + own, leaf.each(own, width)
                found[name] = priors(name, settings, self._axis(k)) if len(settings) > 1 else prior(name, settings[0])
        return found

    def cov_func(self, X: Array, recoding: Recoding) -> Covariance:
        """Inside a `pm.Model`: this kernel from `pm.gp.cov`, with its `variables`, on recoded inputs like X."""
        variables, each = self.variables(X.shape[1]), []
        for k, leaf in enumerate(self.leaves):
            own = {name: variables[self.prefix(k) + name] for name in leaf.hyperparameters}
            each.append(own["amplitude"] ** 2 * leaf.pymc(own, recoding(X).mean(axis=0)))
        cov = self.combined(each)
        return pm.gp.cov.WarpedInput(X.shape[1], cov, recoding.in_graph(X.shape[1])) if recoding else cov


class Combination(Kernel):
    kernels: tuple[Kernel, ...]

    @classmethod
    def of(cls, *kernels: Kernel) -> Kernel:
        return cls(tuple(part for k in kernels for part in (k.kernels if isinstance(k, cls) else [k])))

    def check(self) -> None:
        usable = isinstance(self.kernels, tuple) and all(isinstance(k, Kernel) for k in self.kernels)
        require(usable and len(self.kernels) > 1, "the parts of a sum or product", self.kernels, "two or more kernels")
        if len(self.leaves) > MAX_KERNELS or len(self.terms()) > MAX_TERMS:
            raise ValueError(f"a kernel is limited to {MAX_KERNELS} parts, and {MAX_TERMS} terms once multiplied out")

    @property
    def leaves(self) -> list["Leaf"]:
        return [leaf for kernel in self.kernels for leaf in kernel.leaves]

    def rebuilt(self, leaves: Iterator["Leaf"]) -> Kernel:
        return type(self)(tuple(kernel.rebuilt(leaves) for kernel in self.kernels))

    def _terms_of_each(self, first: int) -> list[list[tuple[int, ...]]]:
        starts = itertools.accumulate((len(kernel.leaves) for kernel in self.kernels), initial=first)
        return [kernel.terms(start) for kernel, start in zip(self.kernels, starts, strict=False)]


class Sum(Combination):
    def terms(self, first: int = 0) -> list[tuple[int, ...]]:
        return list(itertools.chain(*self._terms_of_each(first)))

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.kernels))


class Product(Combination):
    def terms(self, first: int = 0) -> list[tuple[int, ...]]:
        return [tuple(itertools.chain(*chosen)) for chosen in itertools.product(*self._terms_of_each(first))]

    def __repr__(self) -> str:
        return " * ".join(f"({k!r})" if isinstance(k, Sum) else repr(k) for k in self.kernels)


class Leaf(Kernel):
    """A simple kernel. `amplitude` is an sd; `inputs` are the columns that it sees, by name or counted from 0."""

    hyperparameters: ClassVar[tuple[str, ...]] = ("lengthscale", "amplitude")

    lengthscale: Length = None
    amplitude: Hyper = None
    inputs: tuple[int | str, ...] | None = dataclasses.field(default=None, kw_only=True)

    @abstractmethod
    def form(self, values: Values, pairs: Pairs) -> Array:
        """The kernel at amplitude 1, as a new array."""

    @abstractmethod
    def pymc(self, values: Mapping[str, Tensor], origin: Array) -> Covariance:
        """The kernel at amplitude 1 from `pm.gp.cov`. `origin` is any point among the inputs."""

    def slopes(self, values: Values, pairs: Pairs, weight: Array) -> dict[str, Array]:
        """Σ weight·∂log(form)/∂log(h) over the pairs, for each hyperparameter h but the amplitude."""
        return {}

    def embedded(self, values: Values, X: Array) -> Array:
        """Coordinates, from the first row, in which rows that this kernel finds alike are near each other."""
        return ((X - X[:1]) / centre_and_scale(X)[1])[:, self.columns(X.shape[1])]

    def at_its_numbers(self, pairs: Pairs) -> Array:
        """The kernel, where every setting is a number. An amplitude that is left out is 1."""
        leaf = self if self.amplitude else self.replaced(amplitude=1.0)
        for name, value in leaf.settings():
            require(is_number(value) or isinstance(value, str), f"to call a kernel, its {name}", value, "a number")
        values = {name: np.array(leaf.each(name, pairs.X.shape[1]), dtype=float) for name in self.hyperparameters}
        return values["amplitude"] ** 2 * self.form(values, pairs)

    def __post_init__(self) -> None:
        for name in set(PER_INPUT) & set(vars(self)):
            object.__setattr__(self, name, spelled(getattr(self, name)))
        super().__post_init__()

    def check(self) -> None:
        for name, value in self.settings():
            require_hyper(name, days(value) if isinstance(value, str) and name in PER_INPUT else value)
        if (inputs := self.inputs) is not None:
            usable = isinstance(inputs, tuple) and all(type(d) is str or (type(d) is int and d >= 0) for d in inputs)
            require(
                usable and 0 < len(inputs) == len(set(inputs)), "inputs", inputs, "a list of column names or numbers"
            )

    def for_inputs(self, inputs: Inputs) -> Self:
        named = [inputs.called(one) if isinstance(one, str) else [one] for one in self.inputs or ()]
        leaf = self.replaced(inputs=list(dict.fromkeys(itertools.chain(*named)))) if named else self
        if any(isinstance(value, str) for _, value in self.settings()):
            inputs.require_dates(leaf.columns(len(inputs.features)))
        return leaf

    def settings(self) -> Iterator[tuple[str, Hyper | str]]:
        for name in self.hyperparameters:
            value = getattr(self, name)
            yield from ((name, one) for one in (value if name in PER_INPUT and type(value) is tuple else [value]))

    def columns(self, width: int) -> list[int]:
        numbers = [d for d in self.inputs or range(width) if isinstance(d, int) and d < width]
        if self.inputs and len(numbers) < len(self.inputs):
            raise ValueError(
                f"inputs must be column numbers below {width}, or a table's names, not {self.inputs!r:.80}"
            )
        return numbers

    def each(self, name: str, width: int) -> list[Hyper]:
        """A setting as a vector, with durations in days."""
        value, size = getattr(self, name), len(self.columns(width)) if name in (*PER_INPUT, "centre") else 1
        values = value if isinstance(value, tuple) else (value,) * size
        require(len(values) == size, name, value, f"one value, or one for each of the {size} inputs")
        return [days(one) if isinstance(one, str) else one for one in values]

    @property
    def leaves(self) -> list["Leaf"]:
        return [self]

    def terms(self, first: int = 0) -> list[tuple[int, ...]]:
        return [(first,)]

    def rebuilt(self, leaves: Iterator["Leaf"]) -> Kernel:
        return next(leaves)

    def _stationary(self, kind: type[Covariance], origin: Array, **settings: Tensor) -> Covariance:
        """pm.gp expands ‖x − z‖², which cancels far from zero. A stationary kernel is the same from any origin."""
        centred = kind(len(origin), active_dims=self.columns(len(origin)), **settings)
        return pm.gp.cov.WarpedInput(len(origin), centred, lambda X: X - origin)


def packed(settings: Sequence[Hyper]) -> Hyper | tuple[Hyper, ...]:
    """One setting if they are all the same."""
    return settings[0] if len(set(settings)) == 1 else tuple(settings)
