"""One entry of a formula: what it says of the quantities that its key names."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import numpy as np

from zoo.models import Draws, Marginal

from .densities.function import LogDensity
from .densities.integral import Integral, integrate
from .densities.support import landmarks, support_of
from .discrepancies import Chains
from .distributions import Distribution, distribution, in_order, is_log_density
from .quantities import Quantity, end_to_end, parted

if TYPE_CHECKING:
    import pymc as pm

NEGLIGIBLE = 10  # an integral must be as precise as this many times the effective draws


@dataclass(frozen=True, eq=False)
class Claim:
    """The distribution of some quantities' elements, laid end to end."""

    quantities: Sequence[Quantity]
    distribution: Distribution
    marginals: Mapping[str, Marginal] = field(default_factory=dict)
    integral: Integral | None = None  # if it was given as a log density
    obstacle: str = ""  # why draws cannot be judged by it

    @classmethod
    def integrated(cls, quantities: Sequence[Quantity], integral: Integral) -> Self:
        """From the integral of a log density."""
        rule = integral.rule
        columns = parted(quantities, np.arange(rule.nodes.shape[1]))
        marginals: dict[str, Marginal] = {name: rule.marginal(each) for name, each in columns.items()}
        return cls(quantities, Distribution(rule.draw, joint=rule.nodes.shape[1] > 1), marginals, integral)

    def draws(self, rng: np.random.Generator, size: int) -> Draws:
        """One chain of independent draws of each quantity."""
        return parted(self.quantities, self.distribution.draw(rng, size).reshape(1, size, -1))

    def revised(self, draws: Draws, independent: bool) -> Self:
        """Fit to judge these draws. An integral is made again if they find mass that it lacks, or are too precise."""
        if (integral := self.integral) is None:
            return self
        x = end_to_end(self.quantities, draws)
        points, chains = x.reshape(-1, x.shape[2]), Chains(x.transpose(2, 0, 1).astype(float), independent)
        if not np.isfinite(points).all():  # `agree` refuses them
            return self
        ess = float(np.fmin(chains.ess(chains.flat).max(), len(points)))
        missed = integral.missed(points)
        if len(missed) or (integral.worth < NEGLIGIBLE * ess and not integral.exhausted):
            integral = integral.again(missed, 2 * NEGLIGIBLE * ess)
            missed = integral.missed(points)
        claim = self if integral is self.integral else self.integrated(self.quantities, integral)
        start = f"The log density of {integral.density.name} could not be integrated closely enough"
        if len(missed):
            return dataclasses.replace(claim, obstacle=f"{start}: the draws find mass between its nodes.")
        if integral.worth < NEGLIGIBLE * ess:
            why = f"the result is as precise as {integral.worth:,.0f} draws, and these need {NEGLIGIBLE * ess:,.0f}"
            return dataclasses.replace(claim, obstacle=f"{start}: {integral.fault}, so {why}.")
        return claim


def claims(group: Sequence[Quantity], given: object, model: "pm.Model | None", draws: Draws | None) -> list[Claim]:
    """What `given` says of the quantities in one key. `model` and `draws` are the subject's, where it has them."""
    first, name = group[0], ", ".join(each.name for each in group)
    if len(group) == 1:
        given = in_order(name, given, first.axes)
    if isinstance(given, list):
        members = first.elements() if len(group) == 1 and len(first.shape) == 1 else group
        if len(given) != len(members):
            raise ValueError(f"the reference for {name} is a list of {len(given)}, where {len(members)} are needed")
        return [claim for one, each in zip(members, given, strict=True) for claim in claims([one], each, model, draws)]
    if is_log_density(given):
        support = support_of(group, model, draws)
        density = LogDensity.of(given, group, support.whole)
        return [Claim.integrated(group, integrate(density, support, landmarks(group, model, draws)))]
    if len(group) > 1:
        return [Claim(group, distribution(name, given, (sum(each.size for each in group),)))]
    found = distribution(name, given, first.shape)
    return [Claim(group, found, {} if found.marginal is None else {name: found.marginal})]
