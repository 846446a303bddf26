"""A user's formula or reference draws, in whatever form they come, as the arrays that `agree` compares."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from zoo.diagnostics.diagnosis import listed
from zoo.models import Draws
from zoo.storage.axes import Axes, positions
from zoo.storage.traces import Trace

from .agreement import REFERENCE_DRAWS, Reference, require_comparable, require_quantities
from .claims import Claim, claims
from .distributions import EXPECTED
from .predictive import Predictor, predictor
from .quantities import Quantity, quantity, require_distinct, variable_in

if TYPE_CHECKING:
    import pymc as pm

type Formula = Mapping[Any, Any]
"""Distributions or log densities, by the name of a variable or an element, or by a tuple of such names."""

UNSEEN_MODE = "A narrow mode of the log density that neither the draws nor a search came near could not be seen."


def trace_reference(trace: Trace, axes: Mapping[str, Axes]) -> Reference:
    """Reference draws of the variables that the subject has too, with their elements in the order of its `axes`."""
    shared = [name for name in trace.axes if name in axes]
    if not shared:
        raise ValueError(f"the reference has {', '.join(trace.axes)}, and none is among {', '.join(axes)}")
    draws = {}
    for name in shared:
        x, places = trace.sample.draws[name], positions(trace.axes[name], axes[name], f"the reference for {name}")
        draws[name] = x.reshape(*x.shape[:2], -1)[..., places]
    return Reference(draws, independent=False)


def names_in(formula: object) -> list[object]:
    """Every name in a formula's keys; none for any other kind of reference."""
    return [name for key in formula for name in _group(key)] if isinstance(formula, Mapping) else []


def _group(key: object) -> tuple[object, ...]:
    return key if isinstance(key, tuple) else (key,)


@dataclass(frozen=True, eq=False)
class Solution:
    """A formula that has been read, and whose log densities have been integrated. Drawing from it is cheap.

    A multivariate family, a log density or a tuple of names claims a joint distribution. Anything else claims only
    marginals, which says nothing of how they depend on each other.
    """

    claims: Sequence[Claim]
    joint: Sequence[Sequence[str]]
    axes: Mapping[str, Axes]  # the subject's, and those of any observed variables that are named
    predict: Predictor | None
    scope: str

    @classmethod
    def of(
        cls,
        formula: object,
        axes: Mapping[str, Axes],
        model: "pm.Model | None" = None,
        draws: Draws | None = None,
        predictive: Collection[str] = (),
    ) -> Self:
        """The arguments are those of `standard`."""
        if not isinstance(formula, Mapping) or not formula or () in formula:
            raise ValueError(f"the reference must be a trace, a pm.Model, or a dict that gives each name {EXPECTED}")
        observed = [x.name for x in model.observed_RVs if x.name not in axes] if model else []
        named = {variable_in(name, [*axes, *observed]) for name in names_in(formula)}
        simulated, predict = [name for name in observed if name in named], None
        if model and simulated:
            predict, more = predictor(model, simulated)
            axes = {**axes, **more}
        known = {**dict.fromkeys(observed, ()), **axes}  # so that a misspelt name may be taken for an observed one
        groups = [[quantity(name, known) for name in _group(key)] for key in formula]
        quantities = [each for group in groups for each in group]
        require_distinct(quantities)
        require_quantities(sum(each.size for each in quantities))

        found, joint = [], []
        for group, (key, given) in zip(groups, formula.items(), strict=True):
            made = claims(group, given, model, draws)
            found += made
            if isinstance(key, tuple) or made[0].distribution.joint:
                joint.append([each.name for claim in made for each in claim.quantities])
        return cls(found, joint, axes, predict, _scope(quantities, [*simulated, *predictive]))

    def reference(self, rng: np.random.Generator) -> Reference:
        """Fresh draws of it."""
        seed = int(rng.integers(2**63))
        first = self._drawn(np.random.default_rng([seed, 0]))

        def prepare(draws: Draws, independent: bool) -> tuple[Draws, Reference]:
            if self.predict:
                draws = draws | self.predict(draws, seed)
            draws = draws | {each.name: each.of(draws) for claim in self.claims for each in claim.quantities}
            require_comparable(draws, first)
            revised = [claim.revised(draws, independent) for claim in self.claims]
            if all(new is old for new, old in zip(revised, self.claims, strict=True)):
                return draws, first
            return draws, dataclasses.replace(self, claims=revised)._drawn(np.random.default_rng([seed, 1]))

        return dataclasses.replace(first, prepare=prepare)

    def _drawn(self, rng: np.random.Generator) -> Reference:
        total = sum(each.size for claim in self.claims for each in claim.quantities)
        size = int(np.clip(2_000_000 // total, REFERENCE_DRAWS, 50_000))
        integrals = [claim.integral for claim in self.claims if claim.integral]
        return Reference(
            {name: x for claim in self.claims for name, x in claim.draws(rng, size).items()},
            {name: marginal for claim in self.claims for name, marginal in claim.marginals.items()},
            joint=self.joint,
            scope=self.scope,
            caveats=(UNSEEN_MODE,) if not all(each.complete for each in integrals) else (),
            notes=tuple(each.note for each in integrals),
            obstacle=next((claim.obstacle for claim in self.claims if claim.obstacle), ""),
        )


def _scope(quantities: Sequence[Quantity], predictive: Sequence[str]) -> str:
    parts = [f"{listed(predictive)} from the posterior predictive"] if predictive else []
    if elements := [each for each in quantities if each.place is not None]:
        variables = list(dict.fromkeys(each.variable for each in elements))
        parts.append(f"only {listed([each.name for each in elements])} of {listed(variables)}")
    return "; ".join(parts)
