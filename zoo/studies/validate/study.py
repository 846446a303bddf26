"""`validate`: MCMC on a method's model against its closed form."""

import dataclasses
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import threadpool_limits

from zoo.inference import samplers
from zoo.inference.fitting import Fit, fit
from zoo.models import (
    Array,
    Method,
    Progress,
    Sample,
    as_method,
    in_chains,
    name_of,
    require,
    spaced,
)
from zoo.runtime import jobs
from zoo.runtime.progress import task
from zoo.studies.check.agreement import Reference
from zoo.studies.check.study import Check, run_settings
from zoo.studies.check.verdict import settle
from zoo.tables import Data

if TYPE_CHECKING:
    from zoo.reporting import Page

PREDICTED_ROWS = 3


def validate(
    model: Method | str,
    data: Data,
    *,
    seed: int | None = None,
    sampler: str = "nuts",
    draws: int | None = None,
    chains: int = 4,
    budget: int | None = None,
    scheduler: Any = None,
    resume: str | Path | None = None,
) -> "Validation":
    """Sample the method's textbook PyMC model, and test the draws against its closed form.

    Each chain starts with `draws`, and may have `budget` in all (20 times as many) if a verdict needs more.
    """
    method = as_method(model)
    require(isinstance(data, Data), "data", type(data), "zoo.Data(X, y) or zoo.read(file, target)")
    settings, draws, budget = run_settings(jobs.study_seed(seed, resume), sampler, draws, chains, budget)
    start = time.perf_counter()
    with task(f"Validating {name_of(method)}") as progress, threadpool_limits(1, "blas"):
        case = _Case(method, data.X, data.y, progress)
        labels = case.posterior.labels(data.features) | {"y": ("row", [f"row {n}" for n in data.rows[case.rows]])}

        def run(seed: int, draws: int) -> Sample:
            arguments = (case, settings.sampler, seed, chains, draws)
            return jobs.run(_Case.sample, [arguments], scheduler=scheduler, resume=resume)[0]

        trial = settle(run, case.reference, labels, seed=settings.seed, draws=draws, budget=budget)
    return Validation(trial, labels, settings.seed, time.perf_counter() - start, case.referee.scope, method, data)


class _Case:
    """A method on its data, and its referee. It travels to a worker as the three things that it is made from."""

    def __init__(self, method: Method, X: Array, y: Array, progress: Progress = lambda fraction: None) -> None:
        self.method, self.X, self.y, self.progress = method, X, y, progress
        self.posterior = method.condition(X, y)
        referee = self.posterior.referee()
        if referee is None:
            instead = "; `calibrate` needs none" if self.posterior.model.proper else ""
            raise ValueError(f"{name_of(method)} has no referee on these data: no closed form to test against{instead}")
        self.referee = referee
        # Where the whole posterior is in closed form, so is the prediction that users get, noise and all.
        count = PREDICTED_ROWS * (self.posterior.closed_form and not referee.scope)
        self.rows = np.lexsort(X.T[::-1])[spaced(len(y), count)]

    def __reduce__(self) -> tuple[Any, ...]:
        return _Case, (self.method, self.X, self.y)

    def reference(self, rng: np.random.Generator) -> Reference:
        found = Reference.of(self.referee, rng)
        if not len(self.rows):
            return found
        y = self.posterior.predictive(self.X[self.rows], None)
        draws = found.draws | {"y": y.rvs(rng, next(iter(found.draws.values())).shape[1])[None]}
        return Reference(draws, {**found.marginals, "y": y}, joint=[list(found.draws)])

    def sample(self, sampler: str, seed: int, chains: int, draws: int) -> Sample:
        """Draws of the variables that are compared."""
        rng, model = np.random.default_rng(seed), self.referee.model
        sample = samplers.sample(model, sampler, seed=seed, chains=chains, draws=draws, progress=self.progress)
        kept = {name: sample.draws[name] for name in self.referee.draw(rng, 1) if name in sample.draws}
        if len(self.rows):
            y = self.posterior.predictive(self.X[self.rows], sample.flat)
            kept |= in_chains({"y": y.component_draw(rng, np.indices(y.loc.shape)[0])}, chains)
        return dataclasses.replace(sample, draws=kept)


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Check):
    """Whether MCMC on a method's textbook model agrees with the method's algebra."""

    model: Method
    data: Data

    @property
    def title(self) -> str:
        return f"{name_of(self.model)} on {self.data.target}"

    @cached_property
    def fit(self) -> Fit:
        """The default fit of the same model, which the page shows."""
        return fit(self.model, self.data, seed=self.seed)

    def page(self) -> "Page":
        from zoo.reporting.pages.validation import validation_page

        return validation_page(self, self.fit)

    def to_dict(self) -> dict[str, Any]:
        return {"model": repr(self.model), "target": self.data.target, "rows": len(self.data), **super().to_dict()}
