"""What every kernel is: a leaf with hyperparameters, or a sum or a product of other kernels."""

import dataclasses
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from ..arrays import Array, as_inputs
from ..lazy import pm
from ..priors import Hyper, require_hyper
from ..spec import Spec, require
from .durations import days, spelled
from .pairs import Pairs

type Length = Hyper | str | tuple[Hyper | str, ...]
"""One setting for all inputs, or one for each. Text is a duration, such as "7 days"."""
type Values = dict[str, Any]
"""A kernel's hyperparameters by name, each a vector."""

MAX_KERNELS = 16
MAX_TERMS = 64
PER_INPUT = ("lengthscale", "period")


class Kernel(Spec, ABC):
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

    @property
    def durations(self) -> tuple[str, ...]:
        """The settings given as lengths of time, which make sense for date columns alone."""
        return tuple(value for leaf in self.leaves for _, value in leaf.settings() if isinstance(value, str))

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum.of(self, other)

    def __mul__(self, other: "Kernel") -> "Kernel":
        return Product.of(self, other)

    def __call__(self, X: ArrayLike, Z: ArrayLike | None = None) -> Array:
        """The matrix k(X, Z). Every hyperparameter must be a number; an amplitude that is left out is 1."""
        from .covariance import fixed_matrix

        return fixed_matrix(self, as_inputs(X), as_inputs(X if Z is None else Z))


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
    """A simple kernel. `amplitude` is an sd; `inputs` are the columns that it sees, counted from 0."""

    hyperparameters: ClassVar[tuple[str, ...]] = ("lengthscale", "amplitude")

    lengthscale: Length = None
    amplitude: Hyper = None
    inputs: tuple[int, ...] | None = dataclasses.field(default=None, kw_only=True)

    @abstractmethod
    def form(self, values: Values, pairs: Pairs) -> Array:
        """The kernel at amplitude 1, as a new array."""

    @abstractmethod
    def pymc(self, values: Values, origin: Array) -> Any:
        """The kernel at amplitude 1 from `pm.gp.cov`, for inputs measured from `origin`."""

    def slopes(self, values: Values, pairs: Pairs, weight: Array) -> Values:
        """Σ weight·∂log(form)/∂log(h) over the pairs, for each hyperparameter h but the amplitude."""
        return {}

    def __post_init__(self) -> None:
        for name in set(PER_INPUT) & set(vars(self)):
            object.__setattr__(self, name, spelled(getattr(self, name)))
        super().__post_init__()

    def check(self) -> None:
        for name, value in self.settings():
            require_hyper(name, days(value) if isinstance(value, str) and name in PER_INPUT else value)
        if (inputs := self.inputs) is not None:
            usable = isinstance(inputs, tuple) and all(type(d) is int and d >= 0 for d in inputs)
            require(usable and 0 < len(inputs) == len(set(inputs)), "inputs", inputs, "a list of column numbers")

    def settings(self) -> Iterator[tuple[str, Any]]:
        for name in self.hyperparameters:
            value = getattr(self, name)
            yield from ((name, one) for one in (value if name in PER_INPUT and type(value) is tuple else [value]))

    def columns(self, width: int) -> list[int]:
        require(max(self.inputs or [0]) < width, "inputs", self.inputs, f"column numbers below {width}")
        return list(self.inputs or range(width))

    def each(self, name: str, width: int) -> list[Any]:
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

    def _squares(self, pairs: Pairs) -> Array:
        return pairs.squares if self.inputs is None else pairs.squares[list(self.inputs)]

    def _cov(self, name: str, origin: Array, **settings: Any) -> Any:
        return getattr(pm.gp.cov, name)(len(origin), active_dims=self.columns(len(origin)), **settings)
