"""What the samplers of a race run on: one form of a zoo method, or anyone's PyMC model."""

from collections.abc import Callable
from dataclasses import dataclass

from zoo.inference import samplers
from zoo.inference.routes import OWN, Route
from zoo.inference.samplers import SamplerLike
from zoo.models import Draws, Labels, Method, Model, Posterior, Progress, Sample, in_chains
from zoo.storage.axes import element_labels
from zoo.studies.check.targets import model_axes
from zoo.studies.problems import Problem
from zoo.tables import Data

CHAINS = 4

type Subject = MethodForm | ModelForm


class Unsuited(ValueError):
    """The sampler is not meant for this model."""


@dataclass(frozen=True)
class Sampling:
    """A subject that is ready for one sampler. It runs exactly as stated, with no retries."""

    run: Callable[[int, int, Progress], tuple[Sample, str]]  # (seed, draws, progress) → the draws, and their form
    monitored: Callable[[Sample], Draws]
    labels: Labels
    warms_up: bool  # it does not say when its compiling ends, so a first run that is not timed must do that


@dataclass(frozen=True, eq=False)
class MethodForm:
    """A method on its data, in the "textbook", "whitened" or "fast" form."""

    method: Method
    data: Data
    form: str

    @property
    def model(self) -> Model:
        return self.posterior().textbook()

    def posterior(self) -> Posterior[Method]:
        """A fresh one, with nothing worked out yet."""
        return self.method.condition(self.data.X, self.data.y, **self.data.extras)

    def sampling(self, sampler: SamplerLike) -> Sampling:
        posterior = self.posterior()
        route = Route(posterior, sampler, "auto" if self.form == "fast" else self.form, retry=False)
        if sampler not in OWN and self.form == "fast" and route.chosen[1] != "fast":
            raise Unsuited("this model has no fast form")

        def run(seed: int, draws: int, progress: Progress) -> tuple[Sample, str]:
            if not route.is_own:
                return route.run(seed, CHAINS, draws, progress)
            progress(0.0)  # conditioned afresh and on the clock, or it would find its factorisations ready
            afresh = Route(self.posterior(), sampler, "auto", retry=False)
            return afresh.run(seed, CHAINS, draws, progress)

        def monitored(sample: Sample) -> Draws:
            return in_chains(posterior.model.monitored(sample.flat, posterior.data), CHAINS) if sample.draws else {}

        labels = posterior.model.labels(self.data.features, self.data.X)
        return Sampling(run, monitored, labels, warms_up=route.is_own or callable(sampler))


@dataclass(frozen=True, eq=False)
class ModelForm:
    """A PyMC model. `form` is its name among several, and is empty if it runs alone."""

    source: "Model | Problem"  # a problem is built where it runs, and only once there
    form: str = ""

    @property
    def model(self) -> Model:
        return self.source.model if isinstance(self.source, Problem) else self.source

    def sampling(self, sampler: SamplerLike) -> Sampling:
        model = self.model
        if why := samplers.unsuited(model, sampler):
            raise Unsuited(why)

        def run(seed: int, draws: int, progress: Progress) -> tuple[Sample, str]:
            made = samplers.sample(
                model, sampler, seed=seed, chains=CHAINS, draws=draws, progress=progress, retry=False
            )
            return made, self.form

        labels = element_labels(model_axes(model))
        return Sampling(run, lambda sample: sample.draws, labels, warms_up=callable(sampler))
