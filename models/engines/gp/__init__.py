"""The engines of the Gaussian process and kernel ridge."""

from ...core.arrays import Array
from ...core.method import ENGINES, Engine, Posterior
from ...core.observations import Observations
from ...gp import GP
from ...kernel_ridge import KernelRidge
from ...referees.process import KernelMethod
from .choice import settled
from .dual import DualPosterior
from .latent import LatentPosterior
from .posterior import KernelPosterior
from .propagation import settled_for_family
from .sampled import gaussian_posterior
from .tuning import tuned

MAX_ROWS, MAX_INPUTS, MAX_RIDGE_INPUTS = 20_000_000, 200, 2000


def _with_solver[M: KernelMethod](spec: M, data: Observations) -> M:
    return spec.replaced(solver=settled(spec.solver, KernelPosterior(spec, data).system))


def _gp(model: GP, data: Observations) -> Posterior[GP]:
    require_size(data.X, MAX_INPUTS, "a GP")
    spec = model.with_defaults(data.X, data.y, **data.extras)
    if not spec.is_gaussian:
        return LatentPosterior(spec.replaced(solver=settled_for_family(spec, data)), data)
    return gaussian_posterior(_with_solver(spec, data), data)


def _kernel_ridge(model: KernelRidge, data: Observations) -> DualPosterior:
    require_size(data.X, MAX_RIDGE_INPUTS, "kernel ridge")
    return DualPosterior(_with_solver(tuned(model, data), data), data)


def require_size(X: Array, inputs: int, name: str) -> None:
    for count, most, what in ((len(X), MAX_ROWS, "rows"), (X.shape[1], inputs, "inputs")):
        if count > most:
            raise ValueError(f"{name} is limited to {most:,} {what}, not {count:,}; use fewer, or a linear method")


ENGINES[GP] = Engine(_gp)
ENGINES[KernelRidge] = Engine(_kernel_ridge)
