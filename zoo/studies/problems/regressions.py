"""Two of the zoo's own models, exactly as they are built, with their closed forms."""

import functools
import inspect
import textwrap
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import pandas as pd

from zoo.models import GP, SE, Draws, FullBayes, Marginal, Method, Model, Polynomial, Referee
from zoo.tables import Data

from .problem import Problem


def noisy_sine(rows: int = 40, seed: int = 0) -> Data:
    """sin(2πx) on [0, 1], with noise of sd 0.2."""
    rng = np.random.default_rng(seed)
    x = np.sort(rng.random(rows))
    return Data(pd.DataFrame({"x": x}), pd.Series(np.sin(2 * np.pi * x) + 0.2 * rng.normal(size=rows), name="y"))


class Regression(Problem):
    """A method on 20 rows of the noisy sine."""

    method: ClassVar[Method]

    def build(self) -> Model:
        data = noisy_sine(20)
        return self.method.build(data.X, data.y)

    @property
    def source(self) -> str:
        return f"# {self.method!r}\n{textwrap.dedent(inspect.getsource(self.method.build))}"

    def marginals(self) -> Mapping[str, Marginal]:
        return {name: x for name, x in _referee(self.method).marginals.items() if name in self.model}

    def draw(self, rng: np.random.Generator, size: int) -> Draws:
        return {name: x for name, x in _referee(self.method).draw(rng, size).items() if name in self.model}


class PolynomialRegression(Regression):
    name = "polynomial"
    hard = "Full Bayes at degree 5: the weights are collinear, and their prior's precision makes a funnel."
    method = FullBayes(basis=Polynomial(5))


class GaussianProcess(Regression):
    name = "gp"
    hard = "Amplitude and lengthscale trade off, and each density costs a Cholesky factor."
    method = GP(kernel=SE())


@functools.cache
def _referee(method: Method) -> Referee:
    data = noisy_sine(20)
    referee = method.condition(data.X, data.y).referee()
    assert referee is not None and not referee.scope
    return referee
