"""The net's parameters as one vector θ, on standardised data.

θ holds the weights z in units of their prior sds, then the logarithms of their scales, then the intercept and the
family's own parameters. Every element of θ is Gaussian under the prior. A net that is given α has no scales.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from math import prod
from typing import Self

import numpy as np

from ...core.arrays import Array, Draws
from ...neural_net import PRIORS, NeuralNet
from ...parts.families.choice import FAMILIES
from ...parts.priors import Above, Hyper, LogNormal, Prior

LARGEST_BLOCK = 32


@dataclass(frozen=True)
class Layout:
    widths: tuple[int, ...]  # the inputs, then each hidden layer
    activation: str
    varying: bool  # the noise's scale depends on the inputs
    family: str
    dispersion: Hyper  # the family's `df` or `shape`
    units: tuple[float, float]  # the centre and unit of η
    noise_unit: float
    floor: float  # the least that the noise's scale can be, in the target's units
    alpha: float | None
    spread: float  # η's unit here, over its unit in the model

    @classmethod
    def of(cls, net: NeuralNet) -> Self:
        dispersion = next((h for name, h in net.dispersion.items() if name != "sigma"), None)
        family, floor = net.distribution.name, net.floor or 0.0
        shape, units = (net.widths, net.activation, net.varying), (net.units[0], net.target_sd)
        return cls(*shape, family, dispersion, units, net.noise_unit, floor, net.alpha, net.spread)

    @property
    def noise(self) -> bool:
        """Whether noise is added to the function."""
        return "sigma" in FAMILIES[self.family].parameters

    @property
    def least_dispersion(self) -> float:
        return float(self.dispersion.lowest if isinstance(self.dispersion, Prior) else self.dispersion or 0)

    @cached_property
    def priors(self) -> dict[str, Prior]:
        """Of the positive variables."""
        name = "df" if self.noise else "shape"
        free = {name: self.dispersion} if isinstance(self.dispersion, Prior) else {}
        return {name: own for name, own in PRIORS.items() if name != "df"} | free

    @property
    def is_gaussian(self) -> bool:
        """Whether every element of θ is Gaussian under the prior, as the sampler needs."""
        return all(isinstance(_of_excess(own), LogNormal) for own in self.priors.values())

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The blocks of θ, in order. A layer's last column holds its biases."""
        depth, last = len(self.widths) - 1, self.widths[-1]
        shapes: dict[str, tuple[int, ...]] = {
            f"z{k}": (units, inputs + 1) for k, (inputs, units) in enumerate(pairwise(self.widths))
        }
        shapes |= {"z_output": (last,)} | ({"z_noise": (last,)} if self.varying else {})
        if not self.alpha:
            shapes |= {"relevance": (self.widths[0],), "bias_scale": (depth,)}
            shapes |= ({"layer_scale": (depth - 1,)} if depth > 1 else {}) | {"output_scale": ()}
        shapes |= {"noise_variation": ()} if self.varying else {}
        shapes |= {"output_bias": ()} | ({"noise_level": ()} if self.noise else {})
        return shapes | {name: () for name in ("df", "shape") if name in self.priors}

    @cached_property
    def index(self) -> dict[str, Array]:
        """Where each block's elements are in θ."""
        sizes = [prod(shape) for shape in self.shapes.values()]
        parts = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        return {name: part.reshape(shape) for (name, shape), part in zip(self.shapes.items(), parts, strict=True)}

    @cached_property
    def edges(self) -> Array:
        """Where θ is cut into the blocks of the mass matrix: each unit's weights, then each kind of scale."""
        rows = (row for at in self.index.values() for row in np.atleast_2d(at))
        return np.array([*(first for row in rows for first in row[::LARGEST_BLOCK]), self.prior.shape[1]])

    @cached_property
    def prior(self) -> Array:
        """The mean and sd of each element of θ, as two rows."""
        logs = {name: _of_excess(self.priors.get(name)) for name in self.shapes}
        each = {name: (own.mu, own.sd) if isinstance(own, LogNormal) else (0.0, 1.0) for name, own in logs.items()}
        each["output_bias"] = 0.0, (self.alpha or 1) ** -0.5 / self.spread
        return np.repeat(list(each.values()), [at.size for at in self.index.values()], axis=0).T.copy()

    @cached_property
    def scaling(self) -> tuple[Array, Array]:
        """`group` and `factor`, such that weight i is θ[i] · exp(θ[group[i]]) · factor[i].

        Under α it is θ[i] · factor[i], and `group` only says which weights are alike.
        """
        at = self.index
        if self.alpha:
            group = replace(self, alpha=None).scaling[0]
            factor = np.full(len(group), self.alpha**-0.5)
            factor[at["z_output"]] /= self.spread
            return group, factor
        group, fan_in = np.empty((2, at["relevance"][0]), dtype=np.int64)
        for k, inputs in enumerate(self.widths[:-1]):
            weights, biases = at[f"z{k}"][:, :-1], at[f"z{k}"][:, -1]
            group[weights], fan_in[weights] = at["layer_scale"][k - 1] if k else at["relevance"], inputs
            group[biases], fan_in[biases] = at["bias_scale"][k], 1
        for name, scale in ("z_output", "output_scale"), ("z_noise", "noise_variation"):
            if name in at:
                group[at[name]], fan_in[at[name]] = at[scale], self.widths[-1]
        return group, 1 / np.sqrt(fan_in)

    def named(self, theta: Array) -> Draws:
        """The model's free variables, from a row of θ for each draw."""
        at, (group, factor) = self.index, self.scaling
        weights = theta[:, : len(group)] * (1 if self.alpha else np.exp(theta[:, group])) * factor
        named = {name: own.lowest + np.exp(theta[:, at[name]]) for name, own in self.priors.items() if name in at}
        for k in range(len(self.widths) - 1):
            named[f"weights{k}"], named[f"biases{k}"] = weights[:, at[f"z{k}"][:, :-1]], weights[:, at[f"z{k}"][:, -1]]
        named["output_weights"] = self.spread * weights[:, at["z_output"]]
        named["output_bias"] = self.spread * theta[:, at["output_bias"]]
        if self.varying:
            named["noise_weights"] = weights[:, at["z_noise"]]
        return {name: np.ascontiguousarray(values) for name, values in named.items()}


def _of_excess(prior: Prior | None) -> Prior | None:
    """The prior on what a variable exceeds its least value by."""
    return prior.prior if isinstance(prior, Above) else prior
