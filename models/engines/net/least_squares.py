"""The classical fit: weights that minimise ½‖f − t‖², with no penalty. Under a link, they maximise the likelihood."""

import dataclasses

import numpy as np
from scipy.optimize import minimize

from ...core.arrays import Array, Draws
from ...core.observations import Observations
from ...core.threads import one_blas_thread
from .gradient import Target, log_density
from .layout import Layout

ITERATIONS = 1000


def least_squares(net: Layout, data: Observations) -> Draws:
    """The weights, as one draw, after L-BFGS from a fixed start: at or near one of the loss's many local minima."""
    # With a flat prior and Gaussian noise of sd 1, the log density is minus the loss.
    gaussian = dataclasses.replace(net, family="gaussian", dispersion=None, varying=False, floor=0.0)
    plain = gaussian if net.noise else net
    theta, gradient = np.zeros((2, plain.prior.shape[1]))
    target = Target.of(plain, data)._replace(prior=np.array([theta, theta + np.inf]))
    free = np.append(np.arange(len(target.group)), plain.index["output_bias"])

    def loss(weights: Array) -> tuple[float, Array]:
        theta[free] = weights
        return -log_density(target, theta, gradient), -gradient[free]

    start = np.random.default_rng(0).normal(size=len(free))
    with one_blas_thread():
        found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS, "ftol": 0})
    theta[free] = found.x
    return net.named(np.zeros((1, net.prior.shape[1]))) | plain.named(theta[None])
