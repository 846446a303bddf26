"""Samplers for any PyMC model, behind one call. None loads its library until it runs."""

from importlib import import_module

from zoo.models import Model, Progress, Sample

from .choice import Sampler, SamplerLike, label, require_sampler, resolved
from .kinds import SAMPLERS
from .run import Run

__all__ = [
    "SAMPLERS",
    "Sampler",
    "SamplerLike",
    "available",
    "from_prior",
    "label",
    "require_sampler",
    "sample",
    "unsuited",
]


def available() -> list[str]:
    """The names of the samplers whose libraries are installed."""
    return [name for name, kind in SAMPLERS.items() if kind.installed]


def from_prior(sampler: SamplerLike) -> bool:
    """Whether it starts from draws of the prior, and so needs the model in its own coordinates."""
    chosen = resolved(sampler)
    return isinstance(chosen, Sampler) and SAMPLERS[chosen.name].from_prior


def unsuited(model: Model, sampler: SamplerLike) -> str:
    """Why the sampler cannot serve this model, as far as can be told without compiling; "" if it can."""
    import pymc as pm

    chosen = resolved(sampler)
    if not model.free_RVs:
        return f"{label(chosen)} has nothing to sample: the model has no free variables"
    if not isinstance(chosen, Sampler):
        return ""
    name, kind = chosen.name, SAMPLERS[chosen.name]
    if not kind.installed:
        return f"{name} is not installed: install bayes-zoo[{kind.extra}]"
    if model.discrete_value_vars and not kind.discrete:
        able = " or ".join(sorted(other for other in SAMPLERS if SAMPLERS[other].discrete))
        return f"{name} cannot sample the discrete variable {model.discrete_value_vars[0].name!r}; use {able}"
    flat = [rv.name for rv in model.free_RVs if isinstance(rv.owner.op, pm.Flat | pm.HalfFlat)]
    if flat and kind.from_prior:
        return f"{name} starts from draws of the prior, and {flat[0]!r} is declared flat; use nuts"
    return ""


def sample(
    model: Model,
    sampler: SamplerLike,
    *,
    seed: int,
    chains: int,
    draws: int,
    progress: Progress = lambda fraction: None,
    retry: bool = True,
) -> Sample:
    """Draws of the model's free variables and Deterministics.

    Args:
        model: Any model that `pm.sample` takes.
        sampler: A name, a `Sampler`, or a function of (model, draws, chains, seed) that returns a trace.
        seed, chains, draws: The draws are those of each chain.
        progress: It is first called when compiling is over, and may raise to stop the run.
        retry: Whether a run that went badly may be repeated with other settings. Each repeat leaves a note.

    Example:
        >>> sample(model, Sampler("nuts", tune=1000), seed=1, chains=4, draws=500).draws["w"]
    """
    from pytensor import config

    chosen = resolved(sampler)
    if reason := unsuited(model, chosen):
        raise ValueError(reason)
    if not isinstance(chosen, Sampler):
        from .functions import call

        name = label(chosen)
        if name == "exact" or name in SAMPLERS:  # a diagnosis would take it for the zoo's sampler of that name
            name += "()"
        return call(Run(model, name, seed, chains, draws, progress, retry), chosen)
    run, kind = Run(model, chosen.name, seed, chains, draws, progress, retry), SAMPLERS[chosen.name]
    import_module(kind.library)  # now, so that loading it does not count as sampling
    # Under fastmath a fresh compile and one from the disk cache round differently, and a seed would not repeat.
    with config.change_flags(numba__fastmath=False):
        return kind.function(run, **chosen.settings)
