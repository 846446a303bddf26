"""The engines of the Gaussian process and kernel ridge."""

from ...core.method import ENGINES, Engine
from ...core.observations import Observations
from ...gp import GP
from ...kernel_ridge import KernelRidge
from .choice import require_size, settled
from .dual import DualPosterior
from .fixed import FixedPosterior
from .posterior import KernelPosterior
from .sampled import SampledPosterior
from .solvers.dense import require_dense
from .tuning import tuned


def _gp(model: GP, data: Observations) -> KernelPosterior[GP]:
    require_size(data.X)
    if model.solver == "dense":
        require_dense(data.X, 'use solver="auto"')
    spec = model.with_defaults(data.X, data.y)
    covariance = spec.covariance(data.X)
    spec = spec.replaced(solver=settled(model.solver, covariance, spec.mean_for(data.y), data.X, data.y))
    return SampledPosterior(spec, data, spec.solver) if covariance.hypers else FixedPosterior(spec, data, spec.solver)


ENGINES[GP] = Engine(_gp)
ENGINES[KernelRidge] = Engine(lambda model, data: DualPosterior(tuned(model, data), data, "dense"))
