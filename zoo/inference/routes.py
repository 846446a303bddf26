"""The one place that decides how a posterior is sampled: by which sampler, on which form of the model.

fast        the engine's own sampler or, under another sampler, its cheaper PyMC model
whitened    the method's model in better coordinates
textbook    the method's model exactly as built
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn, Self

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
)

from . import samplers
from .samplers import Sampler, SamplerLike

DRAWS = 1000  # in each chain, unless the user or the method says otherwise
MAX_DRAWS = 10_000_000
OWN = ("auto", "exact")  # the names that ask for the engine's own sampler
FORMS = ("auto", "whitened", "textbook")


@dataclass(frozen=True)
class Settings:
    """The arguments of `fit`, as they were given, so that the run can be repeated."""

    seed: int
    sampler: SamplerLike = "auto"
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

    def to_dict(self) -> dict[str, object]:
        """For a file, which holds a `Sampler` as its text and a function by its name alone."""
        text = samplers.label(self.sampler)
        return vars(self) | {"sampler": {"function": text} if callable(self.sampler) else text}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`."""
        sampler = saved["sampler"]
        if isinstance(sampler, dict):
            sampler = LostFunction(str(sampler["function"]))
        elif "(" in sampler:
            sampler = Sampler.from_text(sampler)
        return cls(**{**saved, "sampler": sampler})


class LostFunction:
    """In place of the function that sampled a fit, once that has been saved and loaded."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __repr__(self) -> str:
        return self.__name__

    def __call__(self, model: Model, draws: int, chains: int, seed: int) -> NoReturn:
        raise ValueError(
            f"this fit was sampled by the function {self}, which its file does not hold; give it to zoo.fit"
        )


def require_sampler(sampler: SamplerLike) -> None:
    """Refuse what is neither a sampler nor a name for the engine's own."""
    samplers.require_sampler(sampler, also=OWN)


def suggested(posterior: Posterior[Method], model: Model) -> Sequence[Whitening]:
    """The engine's coordinates for this model, if it has any."""
    return posterior.coordinates(model) if isinstance(posterior, SuggestsCoordinates) else ()


class Target:
    """A PyMC model to sample, in the given coordinates. Its draws come back under the model's own names."""

    def __init__(self, model: Model, whitenings: Sequence[Whitening], sampler: SamplerLike, retry: bool = True) -> None:
        from .coordinates import Whitened

        self.model, self.sampler, self.retry = model, "nuts" if sampler in OWN else sampler, retry
        self._whitened = Whitened(model, whitenings) if whitenings and not samplers.from_prior(self.sampler) else None

    @property
    def is_whitened(self) -> bool:
        return self._whitened is not None

    def sample(self, seed: int, chains: int, draws: int, progress: Progress) -> Sample:
        model = self._whitened.model if self._whitened else self.model
        sample = samplers.sample(
            model, self.sampler, seed=seed, chains=chains, draws=draws, progress=progress, retry=self.retry
        )
        return self._whitened.restored(sample) if self._whitened else sample


class Route:
    """How `sampler` reaches this posterior in this `form`. Models are built once, and serve any number of runs.

    `textbook` is the method's model on these rows, if the caller has one already. `retry` is as in `samplers.sample`.
    """

    def __init__(
        self,
        posterior: Posterior[Method],
        sampler: SamplerLike,
        form: str,
        textbook: Model | None = None,
        retry: bool = True,
    ) -> None:
        if sampler == "exact" and (form != "auto" or not posterior.closed_form):
            name = name_of(posterior.model)
            raise ValueError(f'{name} has no exact sampler in the {form} form; use sampler="auto"')
        self.posterior, self.sampler, self.form, self._textbook = posterior, sampler, form, textbook
        self.retry = retry

    @property
    def is_own(self) -> bool:
        """Whether the engine's own sampler has the first turn."""
        return self.sampler in OWN and self.form == "auto" and isinstance(self.posterior, OwnSampler)

    @cached_property
    def chosen(self) -> tuple[Target, str]:
        """What any other sampler runs on, and the name of that form."""
        posterior = self.posterior
        if self.form == "auto" and isinstance(posterior, FastForm) and (fast := posterior.collapsed()) is not None:
            return Target(fast, suggested(posterior, fast), self.sampler, self.retry), "fast"
        model = self._textbook or posterior.textbook()
        whitenings = () if self.form == "textbook" else suggested(posterior, model)
        if self.form == "whitened" and not whitenings:
            from .coordinates import laplace_whitening

            whitenings = [laplace_whitening(model)]
        target = Target(model, whitenings, self.sampler, self.retry)
        return target, "whitened" if target.is_whitened else "textbook"

    def run(self, seed: int, chains: int, draws: int | None, progress: Progress) -> tuple[Sample, str]:
        """The draws, and the form that they came from."""
        rng, posterior = np.random.default_rng(seed), self.posterior
        own = None
        if self.is_own and isinstance(posterior, OwnSampler):
            own = posterior.draw(rng, chains, draws, progress)
        if isinstance(own, Sample):
            return own, "fast"
        target, form = self.chosen
        sample = target.sample(seed, chains, draws or DRAWS, progress)
        if form == "fast" and isinstance(posterior, FastForm):
            sample = dataclasses.replace(sample, draws=in_chains(posterior.complete(sample.flat, rng), chains))
        if isinstance(own, Note):  # why the engine handed over
            sample = dataclasses.replace(sample, notes=(own, *sample.notes))
        return sample, form
