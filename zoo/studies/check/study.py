"""`check`: a user's own model or trace against what its posterior should be."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from zoo.diagnostics.diagnosis import listed
from zoo.inference import samplers
from zoo.inference.routes import MAX_DRAWS, Settings
from zoo.models import (
    Labels,
    Sample,
    Verdict,
    require,
    require_count,
)
from zoo.runtime.progress import task
from zoo.runtime.results import Result, seeded

from . import references
from .agreement import MIN_DRAWS, Reference
from .verdict import BUDGET, Trial, judge, settle

if TYPE_CHECKING:
    from zoo.reporting import Page

DRAWS = 2000  # in each chain: about what NUTS needs to pin an sd to 10%
COLUMNS = ["quantity", "statistic", "sampled", "reference", "error", "mcse", "z", "limit", "off", "ess"]


def check(
    subject: Any,
    reference: Any,
    *,
    seed: int | None = None,
    sampler: str = "nuts",
    draws: int | None = None,
    chains: int = 4,
    budget: int | None = None,
) -> "Check":
    """Test a `pm.Model`, which is sampled as in `validate`, or a trace against what its posterior should be.

    `reference` is a trace of reference draws, or gives frozen scipy.stats distributions by variable:
    `{"w": multivariate_normal(m, S), "beta": gamma(a, scale=1 / b)}`. A tuple of names shares a multivariate one.
    """
    settings, draws, budget = run_settings(seeded(seed), sampler, draws, chains, budget)
    start, given = time.perf_counter(), None
    if references.is_trace(subject):
        given, labels = references.read_trace(subject)
        shapes = {name: x.shape[2:] for name, x in given.draws.items()}
    else:
        require(hasattr(subject, "free_RVs"), "what is checked", subject, "a pm.Model or a trace")
        shapes, labels = _variables(subject)

    def refer(rng: np.random.Generator) -> Reference:
        if references.is_trace(reference):
            return references.trace_reference(reference, shapes)
        return references.formula_reference(reference, shapes, rng)

    with task("Checking") as progress, threadpool_limits(1, "blas"):

        def run(seed: int, draws: int) -> Sample:
            return samplers.sample(subject, settings.sampler, seed=seed, chains=chains, draws=draws, progress=progress)

        if given is None:
            trial = settle(run, refer, labels, seed=settings.seed, draws=draws, budget=budget)
        else:  # a stream of its own, lest a trace made with the same seed be compared with itself
            trial = judge(given, refer(np.random.default_rng(settings.seed).spawn(1)[0]), labels)
    return Check(trial, labels, settings.seed, time.perf_counter() - start, "")


def run_settings(
    seed: int, sampler: str, draws: int | None, chains: int, budget: int | None
) -> tuple[Settings, int, int]:
    if sampler == "exact":
        raise ValueError('sampler="exact" would test the algebra against its own draws; choose another, such as "nuts"')
    settings = Settings(seed, "nuts" if sampler == "auto" else sampler, "textbook", draws, chains)
    draws = draws or DRAWS
    require_count("draws", draws, MIN_DRAWS, MAX_DRAWS // chains)
    budget = min(BUDGET * draws, MAX_DRAWS // chains) if budget is None else budget
    require_count("budget", budget, draws, MAX_DRAWS // chains)
    return settings, draws, budget


def _variables(model: Any) -> tuple[dict[str, tuple[int, ...]], Labels]:
    """The shape of each variable that sampling will record, and the labels of the vectors among them."""
    import pytensor

    require(model.free_RVs, "the model's free variables", model.free_RVs, "at least one")
    variables = [*model.free_RVs, *model.deterministics]
    # The optimiser finds the shapes without drawing, so improper priors do no harm.
    mode = pytensor.compile.Mode("py", "fast_run")
    sizes = pytensor.function([], [variable.shape for variable in variables], mode=mode)()
    axes = {name: dims[0] for name, dims in model.named_vars_to_dims.items() if len(dims) == 1}
    labels = {name: (axis, [*map(str, model.coords.get(axis) or ())]) for name, axis in axes.items()}
    return {variable.name: tuple(size.tolist()) for variable, size in zip(variables, sizes, strict=True)}, labels


@dataclass(frozen=True, eq=False, repr=False)
class Check(Result):
    """Whether draws agree with a reference, and if not, where and by how much."""

    trial: Trial
    labels: Labels
    seed: int
    seconds: float
    scope: str  # the reduction that was checked; empty for the whole posterior

    @property
    def verdict(self) -> Verdict:
        return self.trial.verdict

    @property
    def sampler(self) -> str:
        return self.trial.sample.sampler

    @property
    def table(self) -> pd.DataFrame:
        """A row for each test. `error` and `mcse` are in sds for a location, and a log ratio for a width."""
        return self.trial.agreement.table[COLUMNS]

    @property
    def unseen(self) -> dict[str, float]:
        """The errors that would have been caught 95 times in 100: in a mean (in sds), an sd, a correlation."""
        return self.trial.agreement.unseen

    @property
    def title(self) -> str:
        return f"{listed(self.trial.variables)} against a reference"

    def summary(self) -> list[str]:
        """The reasons for the verdict."""
        return self.trial.summary()

    def advice(self) -> list[str]:
        """What to do next; nothing after a pass."""
        return self.trial.advice()

    def page(self) -> "Page":
        from zoo.reporting.pages.check import page

        return page(self)

    def to_dict(self) -> dict[str, Any]:
        trial, found = self.trial, self.trial.agreement
        return {
            "verdict": self.verdict,
            "scope": self.scope,
            "summary": self.summary(),
            "advice": self.advice(),
            "sampler": self.sampler,
            "seed": self.seed,
            "chains": trial.shape[0],
            "draws": trial.shape[1],
            "runs": trial.runs,
            "r_hat": found.rhat,
            "ess": found.ess,
            "divergences": trial.divergences,
            "tests": found.tests,
            "unseen": self.unseen,
            "table": self.table.to_dict(orient="records"),
            "seconds": self.seconds,
        }

    def __str__(self) -> str:
        trial, found = self.trial, self.trial.agreement
        mixing = "independent" if np.isnan(found.rhat) else f"R-hat {found.rhat:.3f}, ESS {found.ess:,.0f}"
        furthest = self.table.loc[(self.table.z.abs() / self.table.limit).nlargest(6).index, COLUMNS[:-2]]
        formats = dict.fromkeys(["sampled", "reference"], "{:.6g}".format)
        formats |= dict.fromkeys(["error", "mcse"], "{:.3f}".format) | dict.fromkeys(["z", "limit"], "{:.1f}".format)
        return "\n".join(
            [
                f"{self.title}: {self.verdict}" + f": {self.scope}" * bool(self.scope),
                *self.summary(),
                *self.advice(),
                f"{trial.shape[0]} × {trial.shape[1]:,} draws ({self.sampler}), {mixing}, seed {self.seed}.",
                "",
                "Furthest from the reference:",
                furthest.to_string(index=False, formatters=formats),
            ]
        )
