"""What an engine can offer. A `Posterior` offers one of these by defining its methods; all are optional."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, runtime_checkable

import numpy as np

from .arrays import Array, Draws
from .lazy import Model, Tensor
from .mixture import Mixture
from .sample import Note, Progress, Sample

type Estimates = dict[str, Array | float]


class Marginal(Protocol):
    """The exact distribution of each element of a variable, as a `Mixture` or a frozen scipy.stats one gives it."""

    def mean(self) -> Array | float: ...
    def std(self) -> Array | float: ...
    def pdf(self, x: Array, /) -> Array: ...
    def cdf(self, x: Array, /) -> Array: ...
    def ppf(self, q: float, /) -> Array: ...


@dataclass(frozen=True)
class Evidence:
    """log p(y | X), and how it was found: "exact", "maximised" (over tuned hyperparameters) or "estimated"."""

    value: float
    kind: Literal["exact", "maximised", "estimated"] = "exact"


@dataclass(frozen=True, eq=False)
class Whitening:
    """Coordinates z for some of a model's free variables, in which their posterior is nearly standard normal:

        x = origin + axes · (centre + shear · (scale * z))

    x holds the variables in PyMC's unconstrained form, flattened and laid end to end. `centre`, `scale` and `shear`
    may be expressions of the model's other variables. The Jacobian follows from this form, so a poor choice costs
    speed and cannot change the posterior.
    """

    names: tuple[str, ...]
    origin: Array | float = 0.0
    axes: Array | None = None  # square; None is the identity
    centre: Tensor | Array | float = 0.0
    scale: Tensor | Array | float = 1.0
    # For K runs of q coordinates, K×q×q. Only what is above each diagonal is read: it has ones, and zeros below.
    shear: Tensor | None = None


@runtime_checkable
class OwnSampler(Protocol):
    def draw(
        self, rng: np.random.Generator, chains: int, draws: int | None, progress: Progress
    ) -> Sample | Note | None:
        """Draws of every free variable of the model, by the engine's fastest route.

        `draws` counts each chain's; None leaves it to the engine. To hand over to NUTS, return a `Note` that says why.
        """


@dataclass(frozen=True)
class Refits:
    """Leave-one-out refits in at most this many folds, with this many draws in each chain."""

    folds: int
    draws: int


@runtime_checkable
class PlansRefits(Protocol):
    def refits(self, rows: int, sample: Sample) -> Refits:
        """How to refit without this many rows, where that many full fits would cost too much."""


@runtime_checkable
class FastForm(Protocol):
    def collapsed(self) -> Model | None:
        """A cheaper PyMC model of the same posterior, most often with variables integrated out."""

    def complete(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """Draws of that model, with the definition's other variables drawn back."""


@runtime_checkable
class SuggestsCoordinates(Protocol):
    def coordinates(self, model: Model) -> Sequence[Whitening]:
        """Good coordinates for `model`, which is the definition or the fast form. Each may depend on earlier ones."""


@runtime_checkable
class PointEstimate(Protocol):
    def estimate(self) -> Estimates:
        """The point answer (least squares, MAP or the evidence's optimum), under the posterior's names."""

    def point(self, X_new: Array) -> Array:
        """The prediction of `estimate` alone."""


@runtime_checkable
class HasEvidence(Protocol):
    def evidence(self, sample: Sample) -> Evidence | None:
        """None under an improper prior."""


@runtime_checkable
class HasMarginals(Protocol):
    def marginals(self) -> Mapping[str, Marginal]:
        """The exact marginal posterior of those variables that have one."""


@runtime_checkable
class Additive(Protocol):
    def parts(self, X_new: Array, draws: Draws) -> dict[str, Mixture]:
        """The function's additive components by name, where it has several."""

    def periods(self, draws: Draws) -> dict[str, float]:
        """The period of each of those `parts` that repeats along the first input."""
