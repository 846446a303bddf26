"""Samplers for any PyMC model, behind one call."""

from typing import Any

from zoo.models import Progress, Sample

from .nuts import nuts

SAMPLERS = {"nuts": nuts}


def sample(
    model: Any, sampler: str, *, seed: int, chains: int, draws: int, progress: Progress = lambda fraction: None
) -> Sample:
    """Draws of the model's free variables and Deterministics."""
    return SAMPLERS[sampler](model, seed=seed, chains=chains, draws=draws, progress=progress)
