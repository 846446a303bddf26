"""The classical fit: weights that minimise ½‖f − t‖², with no penalty."""

import dataclasses

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from ...core.arrays import Array, Draws
from .gradient import Target, log_density
from .layout import Layout

ITERATIONS = 1000


def least_squares(net: Layout, x: Array, t: Array) -> Draws:
    """The weights, as one draw, after L-BFGS from a fixed start: at or near one of the loss's many local minima."""
    # With a flat prior and Gaussian noise of sd 1, the log density is minus the loss.
    plain = dataclasses.replace(net, varying=False, student=False, floor=0.0)
    theta, gradient = np.zeros((2, plain.prior.shape[1]))
    target = Target.of(plain, x, t)._replace(prior=np.array([theta, theta + np.inf]))
    free = np.append(np.arange(len(target.group)), plain.index["output_bias"])

    def loss(weights: Array) -> tuple[float, Array]:
        theta[free] = weights
        return -log_density(target, theta, gradient), -gradient[free]

    start = np.random.default_rng(0).normal(size=len(free))
    with threadpool_limits(1, "blas"):
        found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS, "ftol": 0})
    theta[free] = found.x
    return net.named(np.zeros((1, net.prior.shape[1]))) | plain.named(theta[None])
