"""What `GLM` is made of: fixed terms, groups and smooths that add up to η, each with a prior scaled to the data."""

from collections.abc import Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..core.arrays import Array, Draws, count, feature_names
from ..core.inputs import Inputs
from ..core.lazy import Tensor, pm
from ..core.method import Labels, Posterior, coords_of
from ..core.mixture import Mixture
from ..core.observations import Observations
from ..core.spec import is_number, require, suggestion
from .effects.groups import Group
from .effects.smooths import Curve
from .effects.terms import own_spreads
from .families.choice import HasFamily
from .families.linked import LinkedFamily
from .priors import Above, Flat, HalfNormal, Hyper, Normal, Prior, is_proper, require_hyper

PRIOR_SDS = 2.5  # the width of a default prior, in the family's unit
LEAST_NOISE = 1e-8  # in that unit: with no floor, terms that fit y exactly would leave σ no posterior
MOST_TERMS = 5_000
WATCHED_LEVELS = 100  # of each grouping, on which convergence is judged
GOLDEN = (5**0.5 - 1) / 2


class AdditiveModel(HasFamily):
    """`for_inputs` moves the user's `priors`, which go by name, to the fields below. `resolve` fills in the rest."""

    w: tuple[Prior | None, ...] | None = field(default=None, kw_only=True)  # for each fixed term: X's first columns
    groups: tuple[Group, ...] = field(default=(), kw_only=True)
    smooths: tuple[Curve, ...] = field(default=(), kw_only=True)
    centre: tuple[float, ...] | None = field(default=None, kw_only=True)  # the x where `intercept` is a prior on η

    if TYPE_CHECKING:

        @property
        def priors(self) -> tuple[tuple[str, Hyper], ...]: ...
        @property
        def sigma(self) -> Hyper: ...
        @property
        def intercept(self) -> bool | Flat | Normal: ...

    def check(self) -> None:
        pairs = isinstance(self.priors, tuple) and all(isinstance(x, tuple) and len(x) == 2 for x in self.priors)
        require(pairs, "priors", self.priors, 'a dictionary, such as {"age": Normal(0, 1)}')
        require_hyper("sigma", self.sigma, zero=True)
        require(
            isinstance(self.intercept, bool | Flat | Normal), "intercept", self.intercept, "True, False or a Normal"
        )
        for setting in self.w or ():
            usable = setting is None or (isinstance(setting, Prior) and setting.proper)
            require(usable, "the prior of a term", setting, "a proper prior, such as Normal(0, 1)")
        require(all(isinstance(x, Group) for x in self.groups), "groups", self.groups, "left to the formula")
        require(all(isinstance(x, Curve) for x in self.smooths), "smooths", self.smooths, "left to the formula")
        usable = self.centre is None or (all(map(is_number, self.centre)) and len(self.centre) == self.terms)
        require(usable, "centre", self.centre, "left out")

    @property
    def terms(self) -> int:
        """How many fixed terms there are."""
        return len(self.w or ())

    @property
    def effects(self) -> tuple[Group | Curve, ...]:
        return (*self.smooths, *self.groups)

    @property
    def coefficient_priors(self) -> list[bool | Prior | None]:
        """That of the intercept, if there is one, and then that of each fixed term."""
        weights = self.w or ()
        return [*weights] if self.intercept is False else [self.intercept, *weights]

    @property
    def has_normal_priors(self) -> bool:
        """Whether every fixed term's prior is Normal, as the engine and the closed forms need."""
        return all(isinstance(each, Normal) for each in self.w or ())

    @property
    def proper(self) -> bool:
        return is_proper(self.intercept) and is_proper(self.sigma)

    # From the table's names

    def for_inputs(self, inputs: Inputs) -> Self:
        terms = len(inputs.features) if inputs.fixed is None else inputs.fixed
        if self.w is not None:
            ours = [*(x.grouping.name for x in self.groups), *(x.smooth.name for x in self.smooths), self.terms]
            if ours != [*(x.name for x in inputs.groupings), *(x.name for x in inputs.smooths), terms]:
                raise ValueError("this glm was resolved on other terms, groups or smooths than these data have")
            return self if inputs.intercept else self.without_intercept()
        groups = [Group(grouping, (None,) * grouping.size) for grouping in inputs.groupings]
        spec = self.replaced(w=(None,) * terms, groups=groups, smooths=[*map(Curve, inputs.smooths)], priors=())
        for name, setting in self.priors:
            spec = spec._with_prior(name, setting, inputs)
        return spec if inputs.intercept else spec.without_intercept()

    def _with_prior(self, name: str, setting: Hyper, inputs: Inputs) -> Self:
        """A name is as in the summary. A category's, or that of a grouping's sds, stands for all its elements."""
        features, changed = inputs.features, list[str]()

        def chosen(old: Hyper, *names: str) -> Hyper:
            changed.extend(names)
            return setting if name in names else old

        w = [
            chosen(old, features[d], f"w[{features[d]}]", "w", *(inputs.sources[d] if is_level(inputs, d) else ()))
            for d, old in enumerate(self.w or ())
        ]
        groups = []
        for group in self.groups:
            sd, terms = group.variable("sd"), group.terms(features)
            groups.append(
                group.replaced(sd=[chosen(x, sd, f"{sd}[{t}]") for x, t in zip(group.sd, terms, strict=True)])
            )
        smooths = [curve.replaced(sd=chosen(curve.sd, curve.variable("sd"))) for curve in self.smooths]
        if name in changed:
            return self.replaced(w=w, groups=groups, smooths=smooths)
        if name in (own := ["intercept", "sigma", "df", "shape"]):
            return self.replaced(**{name: setting})
        known = list(dict.fromkeys(each for each in changed + own if not each.startswith("w[")))
        raise ValueError(f"priors names {name!r:.60}, which the model lacks; {suggestion(str(name), known):.300}")

    def without_intercept(self) -> Self:
        usable = isinstance(self.intercept, bool)
        require(usable, "with a formula that removes it, the intercept", self.intercept, "False or left out")
        return self.replaced(intercept=False)

    # From the data's scales

    def resolve(self, X: Array, y: Array, **extras: Array) -> Self:
        data, spec = Observations(X, y, **extras), self
        if self.w is None:
            require(not self.priors, "priors", self.priors, "left out for a bare array; fit with zoo.fit and zoo.Data")
            spec = self.replaced(w=(None,) * X.shape[1])
        if spec.terms > MOST_TERMS:
            raise ValueError(f"glm is limited to {MOST_TERMS:,} terms, and this has {spec.terms:,}; use horseshoe")
        if X.shape[1] < spec.terms or (X.shape[1] > spec.terms and not spec.effects):
            raise ValueError(f"the model has {spec.terms} terms, but the data have {X.shape[1]} inputs")
        if spec.intercept is False and not spec.terms:
            raise ValueError("with no intercept and no terms there is nothing to fit")
        spec = spec.with_family(data)
        if spec.sigma == 0 and (data.se is None or not data.se.all()):
            raise ValueError("sigma=0 leaves only the known errors, so every row needs an se above 0")
        level, unit = spec.distribution.centre_and_unit(data)
        if "sigma" in spec.dispersion and spec.sigma is None:
            per_weight = unit * (1.0 if data.weights is None else float(data.weights.mean()) ** 0.5)
            spec = spec.replaced(sigma=Above(LEAST_NOISE * per_weight, HalfNormal(PRIOR_SDS * per_weight)))
        if spec.centre is None:
            spec = spec._with_weight_priors(data, level, unit)
        groups, smooths = ([effect.resolved(X, unit) for effect in each] for each in (spec.groups, spec.smooths))
        return spec.replaced(groups=groups, smooths=smooths)

    def _with_weight_priors(self, data: Observations, level: float, unit: float) -> Self:
        """A term may move η by 2.5 units for each sd of its own."""
        # Under a link, a rare level's effect is no likelier to be huge than a common one's.
        intercept, least = self.intercept, 0.0 if self.distribution.link == "identity" else 0.5
        centre, spreads = own_spreads(data.X[:, : self.terms], intercept is not False, least)
        if intercept is False:  # the terms have the level of η to supply as well
            unit = float(np.hypot(unit, level))
        sds = (PRIOR_SDS * unit / spreads).tolist()
        w = [own or Normal(0.0, sd) for own, sd in zip(self.w or (), sds, strict=True)]
        if intercept is True:
            return self.replaced(w=w, intercept=Normal(level, PRIOR_SDS * unit), centre=centre)
        return self.replaced(w=w, centre=0 * centre)

    # In a `pm.Model`

    def coords(self, X: ArrayLike) -> dict[str, list[str]]:
        """The names of the terms, if X names its columns. Levels are known here by their codes alone."""
        names, levels = feature_names(X), {group.grouping.axis for group in self.groups}
        found = coords_of(self.labels(names, np.asarray(X))) if names else {}
        return {axis: places for axis, places in found.items() if axis not in levels}

    def intercept_variable(self, w: Tensor) -> Tensor | float:
        """The intercept. Its default prior is on η at the centre of the data."""
        if not isinstance(self.intercept, Normal):
            return pm.Flat("intercept") if self.intercept else 0.0
        shift = np.array(self.centre) @ w if any(self.centre or ()) else 0.0
        return pm.Normal("intercept", self.intercept.mu - shift, self.intercept.sd)

    # At draws

    def function(self, X: Array, draws: Draws) -> Array:
        """η at each row under each draw. A new level of a grouping is at the population's mean."""
        eta = draws["w"] @ X[:, : self.terms].T if self.terms else np.zeros((count(draws), len(X)))
        if "intercept" in draws:
            eta += draws["intercept"][:, None]
        for effect in self.effects:
            eta += effect.function(X, draws)
        return eta

    def predictive(self, X_new: Array, draws: Draws) -> Mixture:
        eta, variance = self.function(X_new, draws), sum(group.new_variance(X_new, draws) for group in self.groups)
        if not np.any(variance):
            return self.around(eta, draws)
        if self.family == "gaussian":
            y = self.around(eta, draws)
            return Mixture(y.loc, np.sqrt(np.square(y.scale) + variance), f_scale=np.sqrt(variance))
        # No formula adds a Gaussian to these. Each draw takes one point of it, from a sequence that covers it evenly.
        z = special.ndtri((0.5 + GOLDEN * np.arange(len(eta))) % 1)
        return self.around(eta + np.sqrt(variance) * z[:, None], draws)

    def mean_of(self, eta: Array) -> Array:
        return self.distribution.inverse_link(eta) if isinstance(self.distribution, LinkedFamily) else eta

    def plain(self, data: Observations) -> "AdditivePosterior[Self]":
        return AdditivePosterior(self, data.X, data.y, **data.extras)

    def prior_functions(
        self, X_new: Array, size: int, rng: np.random.Generator, data: Observations
    ) -> tuple[Array, Array] | None:
        if not self.proper:
            return None
        w = np.array([setting.draw(rng, size) for setting in self.w or () if setting]).reshape(-1, size)
        eta = ((X_new[:, : self.terms] - self.centre) @ w).T + sum(x.from_prior(X_new, size, rng) for x in self.effects)
        if isinstance(self.intercept, Normal):
            eta += self.intercept.draw(rng, (size, 1))
        y = self.around(eta, {name: x.draw(rng, size) for name, x in self.dispersion.items() if isinstance(x, Prior)})
        return y.loc, np.broadcast_to(y.scale, eta.shape)

    def log_prior(self, draws: Draws, data: Observations) -> Array:
        total = np.zeros(count(draws))
        if isinstance(self.intercept, Normal):
            total += self.intercept.logpdf(draws["intercept"] + (draws["w"] @ self.centre if self.terms else 0.0))
        settings: dict[str, Sequence[Hyper]] = {name: [setting] for name, setting in self.dispersion.items()}
        settings |= {x.variable("sd"): [x.sd] for x in self.smooths} | {x.variable("sd"): x.sd for x in self.groups}
        for name, each in (settings | {"w": self.w or ()}).items():
            for k, setting in enumerate(each):
                if isinstance(setting, Prior):
                    total += setting.logpdf(draws[name].reshape(len(total), -1)[:, k])
        return total

    # What users see

    def reported(self, draws: Draws) -> list[str]:
        """As in lme4 and brms, the summary leaves out each level's own effects."""
        spreads = [effect.variable(kind) for effect in self.effects for kind in ("sd", "corr")]
        return [name for name in ("intercept", "w", *spreads, *self.dispersion) if name in draws]

    def monitored(self, draws: Draws, data: Observations) -> Draws:
        names = [*self.reported(draws), *(curve.variable("b") for curve in self.smooths)]
        found = {name: draws[name] for name in names}
        for group in self.groups:
            name, stride = group.variable("u"), watched_stride(group.grouping.levels)
            found[name if stride == 1 else f"{name}[::{stride}]"] = draws[name][:, ::stride]
        return found

    def labels(self, features: Sequence[str], X: Array) -> Labels:
        found: Labels = {"w": ("term", list(features[: self.terms]))} if self.terms else {}
        for group in self.groups:
            found |= group.labels(features)
        for curve in self.smooths:
            found[curve.variable("b")] = curve.variable("basis"), [*map(str, range(curve.basis(X[:1]).shape[1]))]
        return found


class AdditivePosterior[M: AdditiveModel](Posterior[M]):
    def functions(self, X_new: Array, draws: Draws, rng: np.random.Generator) -> Array:
        """Each new level is drawn from the population, once for all its rows."""
        eta = self.model.function(X_new, draws)
        for group in self.model.groups:
            new = group.codes(X_new) >= group.grouping.levels
            eta[:, new] += group.from_population(X_new[new], draws, len(eta), rng)
        return self.model.mean_of(eta)


def is_level(inputs: Inputs, d: int) -> bool:
    """Whether this column is one of a single category's."""
    return inputs.kinds[d] == "indicator" and len(inputs.sources[d]) == 1


def watched_stride(levels: int) -> int:
    """Convergence is judged on one level in this many."""
    return -(-levels // WATCHED_LEVELS)
