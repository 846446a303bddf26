"""What a solver is: products with C⁻¹, where C = k(X, X) + the noise, for the columns of a fixed matrix R."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, Self

import numpy as np

from ....core.arrays import Array
from ....core.sample import Note, Progress
from ....parts.kernels.covariance import Covariance
from ....parts.noise import EVEN, RowNoise

type Gram = tuple[float, Array]
"""log det C, and R'C⁻¹R."""
type Conditional = Callable[[Array], tuple[Array, Array]]
"""Maps θ to something linear in R (n×c) and a variance or precision (n)."""

ACCEPTABLE = 0.05  # nats a row, from the exact GP: as much as a mean that is off by a third of a predictive sd


class Solver(ABC):
    """R holds the mean function's columns and then the target. A C that is not positive raises `LinAlgError`."""

    name: ClassVar[str]
    of_targets: ClassVar[tuple[str, ...]] = ()  # the cached properties that depend on R or the noise
    seconds: float  # roughly what one `gram` costs. It is worked out from sizes, so no result depends on a clock.
    setup: float = 0.0  # the same for `prepare`
    memory: float  # the bytes that one `gram` needs while it runs

    def __init__(self, covariance: Covariance, X: Array, R: Array, noise: RowNoise = EVEN) -> None:
        self.covariance, self.X, self.R, self.noise = covariance, X, R, noise

    @abstractmethod
    def gram(self, theta: Array) -> Gram: ...

    @abstractmethod
    def predictor(self, X_new: Array, term: int | None = None) -> Conditional:
        """k'C⁻¹R and k(x, x) − k'C⁻¹k at each new x, for the whole kernel or one term of it."""

    @abstractmethod
    def precision(self, rows: Array) -> Conditional:
        """These rows of C⁻¹R and of the diagonal of C⁻¹, from which leave-one-out predictions follow."""

    @abstractmethod
    def deviations(self, theta: Array, X_new: Array, size: int, rng: np.random.Generator) -> Array:
        """size×n joint draws of the function about its posterior mean."""

    def grams_at_once(self, thetas: Sequence[Array], progress: Progress | None) -> list[Gram] | None:
        """Each θ's `gram`, if that is cheaper than one at a time. A failure is not finite."""
        return None

    def renewed(self, R: Array, noise: RowNoise) -> Self:
        """For other targets and noise on the same inputs, keeping all that depends on the inputs alone."""
        solver = copy.copy(self)
        solver.R, solver.noise = R, noise
        for name in self.of_targets:
            vars(solver).pop(name, None)
        return solver

    def prepare(self, progress: Progress) -> None:  # noqa: B027
        """Do now any long work that the first `gram` would do."""

    def starts(self) -> list[Array] | None:
        """Where the modes are known to be, in the logarithms of the free θ."""
        return None

    def notes(self, thetas: Array, beta: Array) -> tuple[Note, ...]:
        """What the user should know of the solver's accuracy at these θ, and weights β of the mean."""
        return ()

    def gradient(self, theta: Array, weigh: Callable[[Array], Array]) -> tuple[Gram, Array]:
        """The Gram pair, and the gradient in the free log θ of −½(log det C + tr(B R'C⁻¹R)), at B = weigh(R'C⁻¹R)."""
        gram, step = self.gram(theta), 1e-4
        B = weigh(gram[1])

        def moved(index: np.integer, by: float) -> float:
            log_det, G = self.gram(theta * np.exp(by * (np.arange(len(theta)) == index)))
            return -(log_det + np.vdot(B, G)) / 2

        return gram, np.array([moved(index, step) - moved(index, -step) for index in self.covariance.free]) / (2 * step)


def judged(text: str, error: float) -> tuple[Note, ...]:
    """The note of an approximation whose `error` is so many nats a row."""
    if error <= ACCEPTABLE:
        return (Note(text),)
    return (Note(f"{text} Over {ACCEPTABLE} a row is too much: use fewer rows or inputs.", "inconclusive"),)
