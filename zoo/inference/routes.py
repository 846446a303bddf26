"""The one place that decides how a posterior is sampled: by which sampler, on which form of the model.

fast        the engine's own sampler or, under another sampler, its cheaper PyMC model
whitened    the method's model in better coordinates
textbook    the method's model exactly as built
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from zoo.models import (
    FastForm,
    Method,
    Model,
    Note,
    OwnSampler,
    Posterior,
    Progress,
    Sample,
    SuggestsCoordinates,
    Whitening,
    in_chains,
    name_of,
    require,
    require_count,
    suggestion,
)

from . import samplers

DRAWS = 1000  # in each chain, unless the user or the method says otherwise
MAX_DRAWS = 10_000_000
OWN = ("auto", "exact")  # the names that ask for the engine's own sampler
FORMS = ("auto", "whitened", "textbook")


@dataclass(frozen=True)
class Settings:
    """The arguments of `fit`, as they were given, so that the run can be repeated."""

    seed: int
    sampler: str = "auto"
    form: str = "auto"
    draws: int | None = None
    chains: int = 4

    def __post_init__(self) -> None:
        require_sampler(self.sampler)
        require(self.form in FORMS, "form", self.form, '"auto", "whitened" or "textbook"')
        require_count("chains", self.chains, 1, 256)
        if self.draws is not None:
            require_count("draws", self.draws, 4, MAX_DRAWS // self.chains)
            object.__setattr__(self, "draws", int(self.draws))  # NumPy's integers would not go into JSON
        object.__setattr__(self, "chains", int(self.chains))


def require_sampler(name: str) -> None:
    known = [*OWN, *samplers.SAMPLERS]
    if name not in known:
        raise ValueError(f"unknown sampler {name!r}; {suggestion(str(name), known)}")


def suggested(posterior: Posterior[Method], model: Model) -> Sequence[Whitening]:
    """The engine's coordinates for this model, if it has any."""
    return posterior.coordinates(model) if isinstance(posterior, SuggestsCoordinates) else ()


class Target:
    """A PyMC model to sample, in the given coordinates. Its draws come back under the model's own names."""

    def __init__(self, model: Model, whitenings: Sequence[Whitening], sampler: str) -> None:
        from .coordinates import Whitened

        self.model, self.sampler = model, "nuts" if sampler == "auto" else sampler
        self._whitened = Whitened(model, whitenings) if whitenings and sampler not in samplers.FROM_PRIOR else None

    @property
    def is_whitened(self) -> bool:
        return self._whitened is not None

    def sample(self, seed: int, chains: int, draws: int, progress: Progress) -> Sample:
        model = self._whitened.model if self._whitened else self.model
        sample = samplers.sample(model, self.sampler, seed=seed, chains=chains, draws=draws, progress=progress)
        return self._whitened.restored(sample) if self._whitened else sample


class Route:
    """How `sampler` reaches this posterior in this `form`. Models are built once, and serve any number of runs.

    `textbook` is the method's model on these rows, if the caller has one already.
    """

    def __init__(self, posterior: Posterior[Method], sampler: str, form: str, textbook: Model | None = None) -> None:
        if sampler == "exact" and (form != "auto" or not posterior.closed_form):
            name = name_of(posterior.model)
            raise ValueError(f'{name} has no exact sampler in the {form} form; use sampler="auto"')
        self.posterior, self.sampler, self.form, self._textbook = posterior, sampler, form, textbook

    @property
    def is_own(self) -> bool:
        """Whether the engine's own sampler has the first turn."""
        return self.sampler in OWN and self.form == "auto" and isinstance(self.posterior, OwnSampler)

    @cached_property
    def chosen(self) -> tuple[Target, str]:
        """What any other sampler runs on, and the name of that form."""
        posterior = self.posterior
        if self.form == "auto" and isinstance(posterior, FastForm) and (fast := posterior.collapsed()) is not None:
            return Target(fast, suggested(posterior, fast), self.sampler), "fast"
        model = self._textbook or posterior.textbook()
        whitenings = () if self.form == "textbook" else suggested(posterior, model)
        if self.form == "whitened" and not whitenings:
            from .coordinates import laplace_whitening

            whitenings = [laplace_whitening(model)]
        target = Target(model, whitenings, self.sampler)
        return target, "whitened" if target.is_whitened else "textbook"

    def run(self, seed: int, chains: int, draws: int | None, progress: Progress) -> tuple[Sample, str]:
        """The draws, and the form that they came from."""
        rng, posterior = np.random.default_rng(seed), self.posterior
        own = (
            posterior.draw(rng, chains, draws, progress) if self.is_own and isinstance(posterior, OwnSampler) else None
        )
        if isinstance(own, Sample):
            return own, "fast"
        target, form = self.chosen
        sample = target.sample(seed, chains, draws or DRAWS, progress)
        if form == "fast" and isinstance(posterior, FastForm):
            sample = dataclasses.replace(sample, draws=in_chains(posterior.complete(sample.flat, rng), chains))
        if isinstance(own, Note):  # why the engine handed over
            sample = dataclasses.replace(sample, notes=(own, *sample.notes))
        return sample, form
