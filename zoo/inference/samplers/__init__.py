"""Samplers for any PyMC model, behind one call. None loads its library until it runs."""

from zoo.models import Model, Progress, Sample, suggestion

from .approximations import advi, laplace
from .jax_nuts import numpyro
from .nuts import nuts
from .smc import smc
from .steps import demetropolis, metropolis, pymc_nuts, slice_sampler

SAMPLERS = {
    "nuts": nuts,
    "pymc-nuts": pymc_nuts,
    "numpyro": numpyro,
    "metropolis": metropolis,
    "slice": slice_sampler,
    "demetropolis": demetropolis,
    "smc": smc,
    "advi": advi,
    "laplace": laplace,
}
FROM_PRIOR = ("smc",)  # those that start from draws of the prior, and so need the model in its own coordinates
DISCRETE = ("metropolis",)  # the samplers that can move a discrete variable


def sample(
    model: Model, sampler: str, *, seed: int, chains: int, draws: int, progress: Progress = lambda fraction: None
) -> Sample:
    """Draws of the model's free variables and Deterministics.

    `progress` is first called when compiling is over, and may raise to stop the run.
    """
    if sampler not in SAMPLERS:
        raise ValueError(f"unknown sampler {sampler!r}; {suggestion(str(sampler), list(SAMPLERS))}")
    if not model.free_RVs:
        raise ValueError(f"{sampler} has nothing to sample: the model has no free variables")
    if model.discrete_value_vars and sampler not in DISCRETE:
        name = model.discrete_value_vars[0].name
        raise ValueError(f"{sampler} cannot sample the discrete variable {name!r}; use {' or '.join(DISCRETE)}")
    from pytensor import config

    # Under fastmath a fresh compile and one from the disk cache round differently, and a seed would not repeat.
    with config.change_flags(numba__fastmath=False):
        return SAMPLERS[sampler](model, seed=seed, chains=chains, draws=draws, progress=progress)
