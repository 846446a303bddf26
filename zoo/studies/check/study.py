"""`check`: a user's own model or trace against what its posterior should be."""

import dataclasses
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from zoo.diagnostics.diagnosis import listed
from zoo.inference import samplers
from zoo.inference.routes import MAX_DRAWS, Settings
from zoo.inference.samplers import SamplerLike
from zoo.models import Labels, Referee, Sample, Verdict, require, require_count
from zoo.runtime.progress import task
from zoo.runtime.results import Result, seeded
from zoo.storage.traces import TraceLike, is_trace

from .agreement import MIN_DRAWS
from .predictive import with_predictive
from .references import Formula, names_in
from .standards import is_model, standard, with_draws
from .targets import model_axes
from .verdict import BUDGET, Target, Trial, judge, settle

if TYPE_CHECKING:
    import pymc as pm

    from zoo.reporting import Page

DRAWS = 2000  # in each chain: about what NUTS needs to pin an sd to 10%
COLUMNS = ["quantity", "statistic", "sampled", "reference", "error", "mcse", "z", "limit", "off", "ess"]


def check(
    subject: "pm.Model | TraceLike",
    reference: "pm.Model | TraceLike | Formula | Referee | None" = None,
    *,
    log_evidence: float | None = None,
    seed: int | None = None,
    sampler: SamplerLike = "nuts",
    draws: int | None = None,
    chains: int = 4,
    budget: int | None = None,
) -> "Check":
    """Test a trace, or a `pm.Model` that is sampled as in `validate`, against what its posterior should be.

    Args:
        subject: A model, or a trace: a `DataTree`, a netCDF file or a dict of chain × draw × … arrays.
        reference: The right posterior. A `pm.Model` is used only for its density, and is never sampled. A trace
            gives reference draws. A dict is keyed by a variable, an element such as "w[age]", an observed variable
            (for its posterior predictive) or a tuple of those. Each value is a SciPy distribution, a PyMC `.dist`,
            or a function that gives the log density up to a constant, in at most three dimensions. A univariate
            family claims marginals; anything else, or a tuple as the key, claims the joint distribution. A problem's
            `.reference` is taken too.
        log_evidence: The claimed log p(data), which is tested by bridge sampling. It needs a model with a proper
            prior, as the subject or as the reference.
        seed: Fixes the sampling and the reference's draws. A fresh one is recorded if it is left out.
        sampler: For a subject that is a model: a name, a `Sampler`, or a function of (model, draws, chains, seed).
        chains, draws: The first run of such a subject. `draws` counts each chain's.
        budget: The most draws that each chain may have over all runs: 20 × `draws` if it is left out.

    Example:
        >>> zoo.check(trace, model).verdict
        >>> zoo.check(model, {"w": stats.multivariate_normal(m, S), "beta": stats.gamma(a, scale=1 / b)}).verdict
        >>> zoo.check(model, {"p": lambda p: 2 * np.log(p) + 3 * np.log1p(-p)}, log_evidence=-np.log(6)).verdict
    """
    settings, draws, budget = run_settings(seeded(seed), sampler, draws, chains, budget)
    start = time.perf_counter()
    given, predictive = with_predictive(subject, names_in(reference)) if is_trace(subject) else (None, [])
    require(given or is_model(subject), "what is checked", subject, "a pm.Model or a trace")
    with task("Checking") as progress, threadpool_limits(1, "blas"):

        def run(seed: int, draws: int) -> Sample:
            return samplers.sample(subject, settings.sampler, seed=seed, chains=chains, draws=draws, progress=progress)

        if given is None:
            refer, labels = standard(reference, model_axes(subject), subject, log_evidence=log_evidence)
            trial = settle(run, refer, labels, seed=settings.seed, draws=draws, budget=budget)
        else:
            known = with_draws(given).sample.draws
            refer, labels = standard(
                reference, given.axes, log_evidence=log_evidence, draws=known, predictive=predictive
            )
            # Whatever a trace says of its sampler, its autocorrelation is measured.
            sample = dataclasses.replace(given.sample, sampler="given", independent=False)
            # The reference gets a stream of its own, lest a trace made with the same seed be compared with itself.
            trial = judge(sample, refer(np.random.default_rng(settings.seed).spawn(1)[0]), labels)
    return Check(trial, labels, settings.seed, time.perf_counter() - start, trial.scope)


def run_settings(
    seed: int, sampler: SamplerLike, draws: int | None, chains: int, budget: int | None
) -> tuple[Settings, int, int]:
    """A study's checked settings, the length of its first chains, and its budget."""
    if sampler == "exact":
        raise ValueError('sampler="exact" would test the algebra against its own draws; choose another, such as "nuts"')
    settings = Settings(seed, "nuts" if sampler == "auto" else sampler, "textbook", draws, chains)
    draws = draws or DRAWS
    require_count("draws", draws, MIN_DRAWS, MAX_DRAWS // chains)
    budget = min(BUDGET * draws, MAX_DRAWS // chains) if budget is None else budget
    require_count("budget", budget, draws, MAX_DRAWS // chains)
    return settings, draws, budget


@dataclass(frozen=True, eq=False, repr=False)
class Check(Result):
    """Whether draws agree with a reference or a model, and if not, where and by how much."""

    trial: Trial
    labels: Labels
    seed: int
    seconds: float
    scope: str  # the reduction that was checked; empty for the whole posterior

    @property
    def verdict(self) -> Verdict:
        """One of "pass", "fail" and "inconclusive"."""
        return self.trial.verdict

    @property
    def sampler(self) -> str:
        """What made the draws: "given" for a trace."""
        return self.trial.sample.sampler

    @property
    def table(self) -> pd.DataFrame:
        """A row for each test. `error` and `mcse` are in sds for a location, and a log ratio for a width."""
        return self.trial.agreement.table[COLUMNS]

    @property
    def unseen(self) -> dict[str, float]:
        """The errors that would have been caught 95 times in 100: in a mean (in sds), an sd, a CDF and so on."""
        return self.trial.agreement.unseen

    @property
    def log_evidence(self) -> dict[str, float] | None:
        """The `claimed` log evidence, the `estimate` and its `mcse`, if it was tested."""
        row = self.trial.agreement.evidence
        return None if row is None else {"claimed": row.reference, "estimate": row.sampled, "mcse": row.mcse}

    @property
    def title(self) -> str:
        """What was tested against what."""
        if self.trial.agreement.basis == "evidence":
            return "The log evidence against a claim"
        against = "a model" if isinstance(self.trial.reference, Target) else "a reference"
        return f"{listed(self.trial.variables)} against {against}"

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
            "log_evidence": self.log_evidence,
            "table": self.table.to_dict(orient="records"),
            "seconds": self.seconds,
        }

    def __str__(self) -> str:
        trial, found = self.trial, self.trial.agreement
        facts = [f"{trial.shape[0]} × {trial.shape[1]:,} draws ({self.sampler})"]
        if trial.sample.independent:
            facts.append("independent")
        elif not np.isnan(found.rhat):
            facts.append(f"R-hat {found.rhat:.3f}, ESS {found.ess:,.0f}")
        lines = [
            ": ".join(filter(None, [self.title, self.verdict, self.scope])),
            *self.summary(),
            *self.advice(),
            f"{', '.join(facts)}, seed {self.seed}.",
        ]
        if np.isfinite(self.table.z).any() and found.basis != "evidence":
            lines += ["", f"Furthest from the {'reference' if found.basis == 'reference' else 'model'}:", self._worst()]
        return "\n".join(lines)

    def _worst(self) -> str:
        furthest = self.table.loc[(self.table.z.abs() / self.table.limit).nlargest(6).index, COLUMNS[:-2]]
        if furthest.reference.isna().all():
            furthest = furthest.drop(columns=["sampled", "reference"])
        formats = dict.fromkeys(["sampled", "reference"], "{:.6g}".format)
        formats |= dict.fromkeys(["error", "mcse"], "{:.3f}".format) | dict.fromkeys(["z", "limit"], "{:.1f}".format)
        return furthest.to_string(index=False, formatters=formats, na_rep="")
