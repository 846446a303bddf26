"""What the figures need of a posterior, whether it is a fit's or any other trace."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from zoo.diagnostics.convergence import element_names, elements
from zoo.diagnostics.diagnosis import LEAST_ESS, R_HAT_DOUBT, Diagnosis, diagnose
from zoo.inference.fitting import Fit
from zoo.models import Array, Draws, Labels, Marginal, Note, Sample

if TYPE_CHECKING:
    import xarray as xr

type Source = Run | Fit | xr.DataTree
"""What a figure of the posterior can be drawn from."""


@dataclass(frozen=True, eq=False)
class Run:
    """A posterior's draws and their diagnosis. Arrays are chain × draw × …"""

    sample: Sample
    draws: Draws  # the variables that users see
    monitored: Draws  # those on which convergence is judged
    labels: Labels
    diagnosis: Diagnosis
    exact: Mapping[str, Marginal] = field(default_factory=dict)

    @cached_property
    def scalars(self) -> Draws:
        """Each element of `draws`, by name."""
        return elements(self.draws, self.labels)

    @cached_property
    def watched(self) -> Draws:
        """Each element of `monitored`, by name."""
        return elements(self.monitored, self.labels)

    @cached_property
    def troubled(self) -> list[str]:
        """The scalars that mixed badly, the worst first."""
        table, gathering, funnel = self.diagnosis.table, self.diagnosis.gathering, self.diagnosis.funnel
        if table is None:
            return []
        ess = table[["ess_bulk", "ess_tail"]].min(axis=1).fillna(0)
        flagged = ess[(table.r_hat > R_HAT_DOUBT) | (ess < LEAST_ESS)].sort_values(kind="stable")
        named = [*([funnel.scale] if funnel else []), *([gathering.name] if gathering else [])]
        return list(dict.fromkeys([*named, *(name for name in flagged.index if varies(self.watched[name]))]))

    @cached_property
    def ranked(self) -> list[str]:
        """The scalars that users see, those that matter most first."""
        return by_interest(self.draws, self.labels)

    def leading(self, most: int) -> list[str]:
        """The few scalars to show: the worst behaved and those that matter most, in the model's order."""
        troubled = [name for name in self.troubled if name in self.scalars]
        chosen = set(list(dict.fromkeys([*troubled[: most // 2], *self.ranked]))[:most])
        return [name for name in self.scalars if name in chosen]


def varies(x: Array) -> bool:
    """Whether draws are finite and not all the same, so that there is something to plot."""
    return bool(np.isfinite(x).all() and (x != x.flat[0]).any())


def by_interest(draws: Draws, labels: Labels) -> list[str]:
    """Scalar variables, then the others' elements in turn, those furthest from zero (in sds) first."""
    keys = {}
    for variable, values in draws.items():
        flat = values.reshape(values.shape[0] * values.shape[1], -1)
        with np.errstate(all="ignore"):
            strength = np.nan_to_num(np.abs(flat.mean(axis=0)) / flat.std(axis=0))
            low, high = flat.min(axis=0), flat.max(axis=0)
        turn, varying = (
            np.argsort(np.argsort(-strength, kind="stable")),
            np.isfinite([low, high]).all(axis=0) & (low < high),
        )
        for place, name, shown in zip(turn, element_names(variable, values.shape[2:], labels), varying, strict=True):
            if shown:
                # A long vector is most often one value for each row, and the last thing to look at.
                keys[name] = ((place + (values.ndim > 2)) * (10 if flat.shape[1] > 30 else 1), flat.shape[1])
    return sorted(keys, key=keys.__getitem__)


def as_run(source: Source) -> Run:
    """The draws of a fit or a trace, with their diagnosis."""
    if isinstance(source, Run):
        return source
    if not isinstance(source, Fit):
        return _of_trace(source)
    return Run(source.sample, source.reported, source.monitored, source.labels, source.diagnosis, source.marginals())


def _of_trace(tree: "xr.DataTree") -> Run:
    from zoo.storage.traces import read_trace

    trace = read_trace(tree)
    sample, labels, notes = trace.sample, trace.labels, []
    if sample.draws and trace.left_out:
        notes.append(Note(f"Left out, as they are not numeric draws: {', '.join(trace.left_out)}."))
    return Run(sample, sample.draws, sample.draws, labels, diagnose(sample, sample.draws, labels, notes, foreign=True))


def some_rows(size: int, most: int) -> Array:
    """At most `most` of `size` rows, the same ones every time. Even spacing could beat against a period."""
    return np.arange(size) if size <= most else np.sort(np.random.default_rng(0).choice(size, most, replace=False))
