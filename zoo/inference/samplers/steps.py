"""PyMC's own step methods. The loop is ours because `pm.sample` returns a short trace on Ctrl-C, as if it had ended."""

import functools
import warnings
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from zoo.models import Model, Sample

from .run import Run

if TYPE_CHECKING:
    from pymc.step_methods.compound import BlockedStep, CompoundStep

WARM_UP = 1000
TARGET_ACCEPT = 0.9
MAX_TREEDEPTH = 10
NUTS_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "lp": "model_logp",
    "tree_depth": "depth",
    "reached_max_treedepth": "reached_max_treedepth",
    "n_steps": "tree_size",
}


def pymc_nuts(
    run: Run, target_accept: float = TARGET_ACCEPT, tune: int = WARM_UP, max_treedepth: int = MAX_TREEDEPTH
) -> Sample:
    """NUTS in Python, with a diagonal mass matrix."""
    early = min(max_treedepth, 8)  # PyMC has a limit of its own for the first 200 draws
    return _run(run, "NUTS", tune, target_accept=target_accept, max_treedepth=max_treedepth, early_max_treedepth=early)


def metropolis(run: Run, tune: int | None = None, scaling: float = 1.0) -> Sample:
    """A Gaussian random walk in one coordinate at a time."""
    return _run(run, "Metropolis", tune or max(WARM_UP, run.draws // 4), scaling=scaling)


def slice_sampler(run: Run, tune: int | None = None, w: float = 1.0) -> Sample:
    """Stepping out and shrinking, in one coordinate at a time."""
    return _run(run, "Slice", tune or max(WARM_UP, run.draws // 4), w=w)


def demetropolis(run: Run, tune: int | None = None, scaling: float = 0.001) -> Sample:
    """Differential evolution that proposes from the chain's own past, so it works with any number of chains."""
    return _run(run, "DEMetropolisZ", tune or max(2 * WARM_UP, run.draws), scaling=scaling)


@functools.lru_cache(maxsize=1)
def _step_method(
    model: Model, method: str, structure: object, **options: float
) -> tuple["CompoundStep", object, Counter[str]]:
    """The step method, its untuned state and its count of calls, kept until the model's `structure` changes.

    As in `pm.sample`, each discrete variable gets the method that PyMC thinks best for it.
    """
    import pymc as pm
    from pymc.sampling.mcmc import assign_step_methods
    from pymc.step_methods.compound import CompoundStep, flatten_steps

    from .graphs import needing_gradient

    steps = []
    if continuous := model.continuous_value_vars:
        with needing_gradient():  # blocked: one compiled graph for all variables, where PyMC would make one for each
            steps.append(getattr(pm, method)(continuous, model=model, blocked=True, rng=0, **options))
    if model.discrete_value_vars:
        for kind, variables in assign_step_methods(model, steps or None)[1].items():
            settings = options if kind.__name__ == method else {}
            steps.insert(0, kind(variables, model=model, rng=0, **settings))  # the last step's stats are kept
    compound, calls = CompoundStep(steps), Counter[str]()
    for step in flatten_steps(compound):
        _count(step, calls)
    return compound, compound.sampling_state, calls


def _count(step: "BlockedStep", calls: Counter[str]) -> None:
    """Has the step method add its evaluations to `calls`."""

    def counted[**P, T](function: Callable[P, T], what: str = "densities", each: int = 1) -> Callable[P, T]:
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            calls[what] += each
            return function(*args, **kwargs)

        return call

    if hasattr(step, "integrator"):
        step.integrator._logp_dlogp_func = counted(step.integrator._logp_dlogp_func, "gradients")
    elif hasattr(step, "delta_logp"):
        step.delta_logp = counted(step.delta_logp, each=2)  # at the proposal, and again where the chain stands
    elif hasattr(step, "logp"):
        step.logp = counted(step.logp)
    else:
        step.fs = [counted(function) for function in step.fs]


def _run(run: Run, method: str, tune: int, **options: float) -> Sample:
    from pymc.exceptions import SamplingError

    target, chains, draws = run.density, run.chains, run.draws
    logp = run.counted("value")
    step, untuned, calls = _step_method(run.model, method, target.structure, **options)
    vectors = np.empty((chains, draws, len(target.centre)))
    hamiltonian = method == "NUTS" and run.model.continuous_value_vars
    kept: dict[str, list[float]] = {stat: [] for stat in NUTS_STATS if hamiltonian}
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            step.step(target.split(target.start(np.random.default_rng(0), logp)))  # Numba compiles at the first call
            calls.clear()
            run.ready()
            for chain, rng in enumerate(np.random.default_rng(run.seed).spawn(chains)):
                step.sampling_state, point = untuned, target.split(target.start(rng, logp))
                step.setup_chain(rng, tune, draws)
                for draw in range(-tune, draws):
                    if draw == 0:
                        step.stop_tuning()
                    point, stats = step.step(point)
                    run.progress((chain + (tune + draw + 1) / (tune + draws)) / chains)
                    if draw >= 0:
                        vectors[chain, draw] = target.join(point)
                        for stat, values in kept.items():
                            values.append(stats[-1][NUTS_STATS[stat]])
    except SamplingError as error:
        raise ValueError(f"{run.sampler} failed: {str(error).splitlines()[0]}") from None
    run.gradients += calls["gradients"]
    run.densities += calls["densities"]
    return run.finished(vectors, {stat: np.reshape(values, (chains, draws)) for stat, values in kept.items()})
