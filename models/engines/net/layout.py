"""The net's parameters as one vector θ, on standardised data.

θ holds the weights z in units of their prior sds, then the logarithms of their scales, then the intercept and the
noise's own parameters. Every element of θ is Gaussian under the prior.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import prod
from typing import Self

import numpy as np

from ...core.arrays import Array, Draws
from ...neural_net import PRIORS, NeuralNet
from ...parts.priors import Above, LogNormal

LARGEST_BLOCK = 32


@dataclass(frozen=True)
class Layout:
    widths: tuple[int, ...]  # the inputs, then each hidden layer
    activation: str
    varying: bool  # the noise's scale depends on the inputs
    student: bool
    floor: float  # the least that the noise's scale can be

    @classmethod
    def of(cls, net: NeuralNet) -> Self:
        assert net.floor, "the net is not resolved"
        return cls(net.widths, net.activation, net.varying, "df" in net.family.parameters, net.floor / net.units[1])

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The blocks of θ, in order. A layer's last column holds its biases."""
        depth, last = len(self.widths) - 1, self.widths[-1]
        shapes: dict[str, tuple[int, ...]] = {
            f"z{k}": (units, inputs + 1) for k, (inputs, units) in enumerate(pairwise(self.widths))
        }
        shapes |= {"z_output": (last,)} | ({"z_noise": (last,)} if self.varying else {})
        shapes |= {"relevance": (self.widths[0],), "bias_scale": (depth,)}
        shapes |= ({"layer_scale": (depth - 1,)} if depth > 1 else {}) | {"output_scale": ()}
        shapes |= {"noise_variation": ()} if self.varying else {}
        return shapes | {"output_bias": (), "noise_level": ()} | ({"df": ()} if self.student else {})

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
        each = [_gaussian_prior(name) for name in self.shapes]
        return np.repeat(each, [at.size for at in self.index.values()], axis=0).T.copy()

    @cached_property
    def scaling(self) -> tuple[Array, Array]:
        """`group` and `factor`, such that weight i is θ[i] · exp(θ[group[i]]) · factor[i]."""
        at = self.index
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
        weights = theta[:, : len(group)] * np.exp(theta[:, group]) * factor
        named = {name: own.lowest + np.exp(theta[:, at[name]]) for name, own in PRIORS.items() if name in at}
        for k in range(len(self.widths) - 1):
            named[f"weights{k}"], named[f"biases{k}"] = weights[:, at[f"z{k}"][:, :-1]], weights[:, at[f"z{k}"][:, -1]]
        named |= {"output_weights": weights[:, at["z_output"]], "output_bias": theta[:, at["output_bias"]]}
        if self.varying:
            named["noise_weights"] = weights[:, at["z_noise"]]
        return {name: np.ascontiguousarray(values) for name, values in named.items()}


def _gaussian_prior(name: str) -> tuple[float, float]:
    """The mean and sd of the elements of one block of θ."""
    own = PRIORS.get(name)
    own = own.prior if isinstance(own, Above) else own
    return (own.mu, own.sd) if isinstance(own, LogNormal) else (0.0, 1.0)
