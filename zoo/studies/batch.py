"""One study of several models on the same data, with one verdict and one page."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from zoo.diagnostics.diagnosis import worst
from zoo.models import Method, Verdict, methods
from zoo.runtime import jobs, pace
from zoo.runtime.progress import task
from zoo.runtime.results import Result
from zoo.tables import Data

from .calibrate import study as calibration
from .lineup import in_family
from .validate import subsets
from .validate.study import Validation, validate

if TYPE_CHECKING:
    from zoo.reporting import Page


def batch(
    study: Callable[..., Any],
    models: Sequence[Method],
    data: Data,
    *,
    seed: int | None,
    family: str | None = None,
    **options: Any,
) -> Result:
    """`validate` or `calibrate` for each model. With no models, for every method that does not refuse these data."""
    if len(models) == 1:
        return study(in_family(models[0], family), data, seed=seed, **options)
    chosen = [in_family(model, family) for model in models] or [cls() for cls in methods().values()]
    options["seed"] = jobs.study_seed(seed, options.get("resume"))
    # A validation is one job, and a calibration many: on a cluster it spreads them itself.
    spreads = study is not validate and options.get("scheduler") is not None
    where = {name: options.pop(name, None) for name in ("scheduler", "resume") if study is validate}
    if study is validate and not models:
        options["brief"] = True
    arguments = [(study, model, family, data, options, not models) for model in chosen]
    if study is validate:
        seconds = [subsets.expected_seconds(model, data, brief=not models) for model in chosen]
    else:
        seconds = [calibration.expected_seconds(model, data, **options) for model in chosen]
    with task(f"Running {study.__name__} on {len(chosen)} models", pace.here(sum(seconds), len(chosen))) as progress:
        if spreads:
            results = [_one(*each) for each in arguments]
        else:
            results = jobs.run(_one, arguments, progress=progress, seconds=seconds, **where)
    if all(isinstance(result, str) for result in results):
        raise ValueError(results[0])
    names = [model.name if model == type(model)() else repr(model) for model in chosen]
    return Batch(data, dict(zip(names, results, strict=True)), options["seed"])


def _one(
    study: Callable[..., Any], model: Method, family: str | None, data: Data, options: dict[str, Any], may_refuse: bool
) -> Any:
    try:
        result = study(in_family(model, family), data, **options)
        if isinstance(result, Validation):
            result.model_check  # noqa: B018 (here, so that any fit that it needs runs beside the other jobs)
        return result
    except ValueError as refusal:
        if may_refuse:
            return str(refusal)
        raise


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Batch(Result):
    data: Data
    outcomes: dict[str, Any]  # by model: its result, or the reason that it was skipped
    seed: int

    @property
    def results(self) -> dict[str, Any]:
        return {name: each for name, each in self.outcomes.items() if not isinstance(each, str)}

    @property
    def skipped(self) -> dict[str, str]:
        return {name: why for name, why in self.outcomes.items() if isinstance(why, str)}

    @property
    def verdict(self) -> Verdict:
        return worst(result.verdict for result in self.results.values())

    @property
    def table(self) -> pd.DataFrame:
        rows = [
            ("skipped", each) if isinstance(each, str) else (each.verdict, each.scope or "whole posterior")
            for each in self.outcomes.values()
        ]
        return pd.DataFrame(rows, pd.Index(self.outcomes, name="model"), ["verdict", "scope"])

    def to_dict(self) -> dict[str, Any]:
        results = {name: result.to_dict() for name, result in self.results.items()}
        return {"verdict": self.verdict, "seed": self.seed, "results": results, "skipped": self.skipped}

    def __str__(self) -> str:
        width = max(map(len, self.outcomes))
        lines = [f"{name:<{width}}  {verdict}: {scope}" for name, verdict, scope in self.table.itertuples()]
        checks = {name: each.model_check.verdict for name, each in self.results.items() if isinstance(each, Validation)}
        for verdict in dict.fromkeys(checks.values()):
            lines.append(f"Model check {verdict}: {', '.join(name for name in checks if checks[name] == verdict)}")
        doubtful = [f"\n{result}" for result in self.results.values() if result.verdict != "pass"]
        but = f", leaving out {', '.join(self.skipped)}" if self.skipped else ""
        return "\n".join([*lines, *doubtful, "", f"Verdict: {self.verdict} (seed {self.seed}){but}"])

    def page(self) -> "Page":
        from zoo.reporting.pages.batch import page

        return page(self)
