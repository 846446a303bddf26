"""The families by name, and what a method gains by taking any of them."""

from collections.abc import Mapping
from dataclasses import field
from typing import ClassVar, Self

import numpy as np

from ...core.arrays import Array, Draws
from ...core.method import Method, Problem
from ...core.mixture import Mixture
from ...core.observations import Observations
from ...core.spec import require, suggestion
from ..priors import Above, Gamma, Hyper, LogNormal, Prior, require_hyper, require_proper
from .additive import Gaussian, Student
from .bounded import BetaFamily, GammaFamily
from .counts import Bernoulli, Binomial, NegativeBinomial, Poisson
from .family import Family

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        Gaussian(),
        Student(),
        Bernoulli(),
        Binomial(),
        Poisson(),
        NegativeBinomial(),
        GammaFamily(),
        BetaFamily(),
    )
}
DEFAULTS: dict[str, Prior] = {
    "df": Above(2.0, Gamma(2.0, 0.1)),  # above 2, so that predictions have an sd
    "shape": LogNormal(2.0, 2.0),  # 95% of it between 0.15 and 400
}


def default_family(data: Observations) -> str:
    """Binomial given trials, Bernoulli for a target that is exactly {0, 1}, and otherwise Gaussian."""
    if data.trials is not None:
        return "binomial"
    yes, no = data.y == 1, data.y == 0
    return "bernoulli" if data.se is None and yes.any() and no.any() and (yes | no).all() else "gaussian"


class HasFamily(Method):
    """A method whose function η may be that of any family. `sigma` stays the method's own field.

    `df` is the student family's degrees of freedom. `shape` belongs to the negative-binomial, gamma and beta families,
    in each of which a greater one means less scatter.
    """

    accepts: ClassVar[tuple[str, ...]] = ("weights", "se", "trials", "offset")

    family: str | None = field(default=None, kw_only=True)
    df: Hyper = field(default=None, kw_only=True)
    shape: Hyper = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        require(isinstance(self.family, str | None), "family", self.family, f"one of {', '.join(FAMILIES)}")
        if self.family is not None:
            word = self.family.strip().lower().replace("_", "-").replace(" ", "-")
            if word not in FAMILIES:
                raise ValueError(f"unknown family {self.family!r:.60}; {suggestion(word, list(FAMILIES))}")
            object.__setattr__(self, "family", word)
        for name in DEFAULTS:
            require_hyper(name, value := getattr(self, name))
            require_proper(name, value)
        super().__post_init__()

    @property
    def distribution(self) -> Family:
        """Gaussian, until `with_family` has seen the rows."""
        return FAMILIES[self.family or "gaussian"]

    @property
    def family_name(self) -> str:
        return self.distribution.name

    def with_family(self, data: Observations) -> Self:
        """For `resolve`: with the family, and priors for its `df` or `shape`. Rows that do not suit it are refused."""
        family = FAMILIES[self.family or default_family(data)]
        family.require(data)
        for name in {"sigma", *DEFAULTS} - set(family.parameters):
            if getattr(self, name, None) is not None:
                raise ValueError(f"the {family.name} family has no {name}; leave it out, or name the family")
        filled = {name: getattr(self, name) or DEFAULTS[name] for name in family.parameters if name in DEFAULTS}
        return self.replaced(family=family.name, **filled)

    def in_family(self, family: str) -> Self:
        """In another family, without what was given for this one's dispersion."""
        return self.replaced(family=family, **dict.fromkeys(self.dispersion))

    @property
    def dispersion(self) -> Mapping[str, Hyper]:
        """The setting of each of the family's parameters."""
        return {name: getattr(self, name, None) for name in self.distribution.parameters}

    def around(self, eta: Array, draws: Draws) -> Mixture:
        """The distribution of y about each draw's η, which is draws × rows."""
        settings = self.dispersion.items()
        h = {name: draws[name][:, None] if isinstance(x, Prior) else np.float64(x) for name, x in settings}
        return self.distribution.predictive(eta, h)


def with_gaussian_noise[M: HasFamily](problem: Problem[M], gaussian: M) -> Problem[M]:
    """For a closed form that needs Gaussian noise. Under a link, the target gives way to an η that nearly fits it."""
    family, data, words = problem.method.distribution, problem.data, "with Gaussian noise"
    if family.link != "identity":
        data, words = Observations(data.X, family.start(data)), f"{words} on the scale of the link"
    return problem.reduced(words, gaussian.resolve(data.X, data.y, **data.extras), data)
