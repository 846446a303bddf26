"""The engines of the Gaussian process and kernel ridge."""

from ...core.arrays import Array
from ...core.method import ENGINES, Engine, Posterior
from ...core.observations import Observations
from ...gp import GP
from ...kernel_ridge import KernelRidge
from ...referees.process import KernelMethod
from .choice import DENSE_ROWS, settled
from .dual import DualPosterior
from .hamiltonian import MOST_REGRESSED
from .latent import LatentPosterior
from .posterior import KernelPosterior
from .propagation import settled_for_family
from .sampled import gaussian_posterior
from .structure_search import with_structure
from .tuning import tuned

MAX_ROWS, MAX_INPUTS, MAX_RIDGE_INPUTS = 20_000_000, 200, 2000


def _with_solver[M: KernelMethod](spec: M, data: Observations) -> M:
    return spec.replaced(solver=settled(spec.solver, KernelPosterior(spec, data).system))


def _gp(model: GP, data: Observations) -> Posterior[GP]:
    require_size(data.X, MAX_INPUTS, "a GP")
    spec = with_structure(model, data).with_defaults(data.X, data.y, **data.extras)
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


def _gp_seconds(model: GP, rows: int, inputs: int, draws: int | None) -> float:
    """Many factorisations, which on a large table are of an approximation, and a few passes over all the rows."""
    size, free = rows if rows <= DENSE_ROWS else 500, inputs + 3 if model.kernel is None else 3
    factorisation = 1.5e-4 + 2.3e-11 * size**3 + 1.2e-9 * size**2 * (8 + inputs)
    for_each_draw = free / 5 if free <= MOST_REGRESSED else 33  # with more, each step of a trajectory takes a gradient
    return 1 + factorisation * for_each_draw * (500 + (draws or 1500)) + 2e-5 * rows * (7 + inputs)


def _kernel_ridge_seconds(model: KernelRidge, rows: int, inputs: int, draws: int | None) -> float:
    """Tuning, which is on a subset, and passes over all the rows."""
    return (15 + inputs / 2) * min(rows / 2000, 1) ** 2 + 1e-5 * rows * (7 + inputs)


ENGINES[GP] = Engine(_gp, seconds=_gp_seconds)
ENGINES[KernelRidge] = Engine(_kernel_ridge, seconds=_kernel_ridge_seconds)
