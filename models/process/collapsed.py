"""A solver's likelihood as a PyMC model of the hyperparameters alone, so that any sampler can run on many rows."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Apply, Op

from ..arrays import Array
from .process import Process


class LogLikelihood(Op):
    """θ ↦ the log likelihood, and its gradient in θ."""

    def __init__(self, process: Process) -> None:
        self.process = process

    def make_node(self, theta: Any) -> Any:
        return Apply(self, [theta], [pt.dscalar(), pt.dvector()])

    def perform(self, node: Any, inputs: list[Array], outputs: list[list[Any]]) -> None:
        (theta,), free = inputs, self.process.covariance.free
        gradient = np.zeros(len(theta))
        with np.errstate(all="ignore"):
            try:
                value, gradient[free] = self.process.gradient(theta)
            except np.linalg.LinAlgError:
                value = -np.inf
            gradient[free] /= theta[free]
        outputs[0][0], outputs[1][0] = np.asarray(value), gradient

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return [cotangents[0] * outputs[1]]


def collapsed(process: Process) -> Any:
    with pm.Model() as model:
        pm.Potential("likelihood", LogLikelihood(process)(process.covariance.variables())[0])
    return model
