"""What the figures need of a posterior, whether it is a fit's or any other trace."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo.diagnostics.convergence import elements
from zoo.diagnostics.diagnosis import LEAST_ESS, R_HAT_DOUBT, Diagnosis, diagnose
from zoo.inference.fitting import Fit
from zoo.models import Array, Draws, Labels, Marginal, Note, Sample

if TYPE_CHECKING:
    import xarray as xr

type Source = Run | Fit | xr.DataTree
"""What a figure of the posterior can be drawn from."""

SAMPLE_DIMS = ("chain", "draw")


@dataclass(frozen=True, eq=False)
class Run:
    """Arrays are chain × draw × …"""

    sample: Sample
    draws: Draws  # the variables that users see
    monitored: Draws  # those on which convergence is judged
    labels: Labels
    diagnosis: Diagnosis
    exact: Mapping[str, Marginal] = field(default_factory=dict)

    @cached_property
    def scalars(self) -> Draws:
        return elements(self.draws, self.labels)

    @cached_property
    def watched(self) -> Draws:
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
    return bool(np.isfinite(x).all() and (x != x.flat[0]).any())


def by_interest(draws: Draws, labels: Labels) -> list[str]:
    """Scalar variables, then the others' elements in turn, those furthest from zero (in sds) first."""
    keys = {}
    for variable, values in draws.items():
        flat = values.reshape(values.shape[0] * values.shape[1], -1)
        with np.errstate(all="ignore"):
            strength = np.nan_to_num(np.abs(flat.mean(axis=0)) / flat.std(axis=0))
        turn = np.argsort(np.argsort(-strength, kind="stable"))
        for place, (name, x) in zip(turn, elements({variable: values}, labels).items(), strict=True):
            if varies(x):
                # A long vector is most often one value for each row, and the last thing to look at.
                keys[name] = ((place + (values.ndim > 2)) * (10 if flat.shape[1] > 30 else 1), flat.shape[1])
    return sorted(keys, key=keys.__getitem__)


def as_run(source: Source) -> Run:
    if isinstance(source, Run):
        return source
    if not isinstance(source, Fit):
        return _from_tree(source)
    return Run(source.sample, source.reported, source.monitored, source.labels, source.diagnosis, source.marginals())


def variables(tree: "xr.DataTree", group: str) -> dict[str, "xr.DataArray"]:
    """A group's numeric variables, with chain and draw first; none if the group is missing."""
    found = tree[group].data_vars.items() if group in tree.children else ()
    return {
        str(name): (x if "chain" in x.dims else x.expand_dims("chain")).transpose(*SAMPLE_DIMS, ...)
        for name, x in found
        if "draw" in x.dims and x.dtype.kind in "biuf" and x.size
    }


def _from_tree(tree: "xr.DataTree") -> Run:
    # Names that end in two underscores are PyMC's unconstrained copies.
    found = {name: x for name, x in variables(tree, "posterior").items() if not name.endswith("__")}
    draws = {name: x.values.astype(int) if x.dtype.kind == "b" else x.values for name, x in found.items()}
    labels = {name: (str(x.dims[-1]), _coordinates(x)) for name, x in found.items() if x.ndim > 2}
    shapes = {x.shape[:2] for x in draws.values()}
    stats = {name: x.values for name, x in variables(tree, "sample_stats").items() if x.shape[:2] in shapes}
    if "diverging" in stats:  # a compound step has one for each of its parts
        stats["diverging"] = stats["diverging"].reshape(*stats["diverging"].shape[:2], -1).any(axis=2)
    stats = {name: x for name, x in stats.items() if x.ndim == 2}
    if "maxdepth_reached" in stats:  # nutpie's name
        stats["reached_max_treedepth"] = stats["maxdepth_reached"]
    notes = []
    attrs: Mapping[Any, Any] = tree["posterior"].attrs if draws else {}
    if draws and (others := [name for name in tree["posterior"].data_vars if name not in variables(tree, "posterior")]):
        notes.append(Note(f"Left out, as they are not numeric draws: {', '.join(map(str, others))}."))
    sampler = str(attrs.get("sampler", attrs.get("inference_library", "unknown")))
    sample = Sample(draws, sampler, stats, independent=sampler == "exact")
    return Run(sample, draws, draws, labels, diagnose(sample, draws, labels, notes, foreign=True))


def _coordinates(x: "xr.DataArray") -> list[str]:
    return [", ".join(index) for index in product(*(x[dim].to_index().astype(str) for dim in x.dims[2:]))]


def some_rows(size: int, most: int) -> Array:
    """At most `most` of `size` rows, the same ones every time. Even spacing could beat against a period."""
    return np.arange(size) if size <= most else np.sort(np.random.default_rng(0).choice(size, most, replace=False))
