"""A solver's likelihood inside a PyMC model, so that any sampler can run on many rows.

This file loads PyMC, so it is imported where it is needed.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Apply, Op

from ...core.arrays import Array
from ...core.lazy import Model, Tensor
from ...gp import GP
from ...parts.means import mean_func
from ...parts.priors import prior
from .process import Process


class LogLikelihood(Op):
    """(θ, β) ↦ log N(t | offset + Hβ, K + σ²I), and its gradients in θ and β."""

    def __init__(self, process: Process) -> None:
        self.process = process

    def make_node(self, theta: Tensor, beta: Tensor) -> Apply:
        return Apply(self, [theta, beta], [pt.dscalar(), pt.dvector(), pt.dvector()])

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list[Array]]) -> None:
        (theta, beta), free = inputs, self.process.covariance.free
        by_theta, by_beta = np.zeros(len(theta)), np.zeros(len(beta))
        with np.errstate(all="ignore"):
            try:
                value, by_log_theta, by_beta = self.process.gradient_given_mean(theta, beta)
                by_theta[free] = by_log_theta / theta[free]
            except np.linalg.LinAlgError:
                value = -np.inf
        outputs[0][0], outputs[1][0], outputs[2][0] = np.asarray(value), by_theta, by_beta

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        return [cotangents[0] * outputs[1], cotangents[0] * outputs[2]]


def with_solver(method: GP, process: Process) -> Model:
    """The variables and priors of the method's model, with the solver in place of `pm.gp.Marginal`."""
    assert method.kernel
    mean = process.mean
    with pm.Model() as model:
        mean_func(method.mean)
        variables = method.kernel.variables(process.solver.X.shape[1]) | {"sigma": prior("sigma", method.sigma)}
        theta = pt.concatenate([pt.atleast_1d(variables[name]) for name in process.covariance.names])
        beta = pt.zeros(0)
        if mean.size:
            raw = pt.concatenate(
                [pt.stack([model["intercept"] - mean.offset]), *([model["w"]] if "w" in model else [])]
            )
            beta = (mean.terms.to_standard @ raw if mean.terms else raw) / mean.unit
        pm.Potential("likelihood", LogLikelihood(process)(theta, beta)[0])
    return model
