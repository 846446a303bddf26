"""What a problem is: a PyMC model, and its posterior found by algebra or quadrature."""

import functools
import inspect
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from zoo.models import Draws, Marginal, Model, Referee


@dataclass(frozen=True, repr=False)
class Problem(ABC):
    """A subclass states the model in `build` and the answer in `draw`. The two share only their data.

    Example:
        >>> banana = zoo.problems["banana"]
        >>> zoo.check(banana.model, banana.reference).verdict
    """

    name: ClassVar[str]
    hard: ClassVar[str]  # what makes it so, in a line

    @abstractmethod
    def build(self) -> Model:
        """A new copy of the model."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, size: int) -> Draws:
        """Exact independent draws of the posterior."""

    def marginals(self) -> Mapping[str, Marginal]:
        """The exact distribution of each element, for the variables where it has a formula."""
        return {}

    @property
    def model(self) -> Model:
        """The model, built once so that it is compiled once."""
        return _built(self)

    @property
    def reference(self) -> Referee:
        """The exact answer, as `check` and `race` take it."""
        return Referee(self.model, self.draw, self.marginals())

    @property
    def source(self) -> str:
        """The code of the model."""
        return textwrap.dedent(inspect.getsource(self.build))

    def __repr__(self) -> str:
        return f"<problem {self.name}: {self.hard}>"


@functools.cache
def _built(problem: Problem) -> Model:
    return problem.build()
