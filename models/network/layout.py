"""The network in NumPy, on standardised data, with all its parameters in one vector θ.

θ holds the unit-variance weights z, then the logarithms of their scales, then the intercept and the noise's own
parameters. Each block is a free variable of the textbook model, in the coordinates that PyMC samples, and every
element of θ is Gaussian under the prior.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import prod

import numpy as np
from scipy import special

from ..arrays import Array, Draws, chunks

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": np.tanh,
    "relu": lambda a: np.maximum(a, 0),
    "sigmoid": special.expit,
}

LOG_NORMAL = {
    "relevance": (0.0, 1.0),
    "bias_scale": (0.0, 0.7),
    "layer_scale": (0.0, 0.5),
    "output_scale": (1.2, 0.5),
    "noise_variation": (-1.2, 0.2),
    "noise_level": (-1.5, 1.2),
    "df_excess": (2.5, 1.0),
}
"""The mean and sd of the logarithm of each positive parameter."""

FEW_ROWS = 200  # up to here the default is a small net, whose chains can converge in seconds
LEAST_DF = 4.0  # heavier tails let the net write off rows that are merely hard to fit
LARGEST_LOG_NOISE = 20.0  # against overflow: with ReLUs it grows without bound, far from the data


@dataclass(frozen=True)
class Layout:
    widths: tuple[int, ...]  # the inputs, then each hidden layer
    activation: str
    varying: bool  # the noise's scale depends on the inputs
    student: bool
    floor: float  # the least that the noise's scale can be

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
        return shapes | {"output_bias": (), "noise_level": ()} | ({"df_excess": ()} if self.student else {})

    @cached_property
    def index(self) -> dict[str, Array]:
        """Where each block's elements are in θ."""
        sizes = [prod(shape) for shape in self.shapes.values()]
        parts = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        return {name: part.reshape(shape) for (name, shape), part in zip(self.shapes.items(), parts, strict=True)}

    @cached_property
    def prior(self) -> Array:
        """The mean and sd of each element of θ, as two rows."""
        each = [LOG_NORMAL.get(name, (0.0, 1.0)) for name in self.shapes]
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
        return {
            name: np.exp(theta[..., at]) if name in LOG_NORMAL else theta[..., at] for name, at in self.index.items()
        }

    def packed(self, draws: Draws) -> Array:
        blocks = (np.log(draws[name]) if name in LOG_NORMAL else draws[name] for name in self.shapes)
        return np.concatenate([block.reshape(len(block), -1) for block in blocks], axis=1)

    def from_prior(self, rng: np.random.Generator, size: int) -> Array:
        return rng.normal(*self.prior, size=(size, self.prior.shape[1]))

    def weights(self, theta: Array) -> Array:
        group, factor = self.scaling
        return theta[..., : len(group)] * np.exp(theta[..., group]) * factor

    def features(self, weights: Array, x: Array) -> Array:
        """The last hidden layer at the rows of x: … × units × rows."""
        h = x.T
        for k in range(len(self.widths) - 1):
            W = weights[..., self.index[f"z{k}"]]
            h = ACTIVATIONS[self.activation](np.ascontiguousarray(W[..., :-1]) @ h + W[..., -1:])
        return h

    def outputs(self, theta: Array, x: Array) -> tuple[Array, Array]:
        """The function and the noise's scale, for each row of θ at each row of x."""
        at = self.index
        f, g = np.zeros((2, len(theta), len(x)))
        for some in chunks(len(theta), len(x) * max(self.widths), 100_000):
            weights = self.weights(theta[some])
            for rows in chunks(len(x), max(self.widths)):
                h = self.features(weights, x[rows])
                f[some, rows] = np.vecmat(weights[:, at["z_output"]], h)
                if self.varying:
                    g[some, rows] = np.vecmat(weights[:, at["z_noise"]], h)
        log_noise = np.minimum(theta[:, at["noise_level"], None] + g, LARGEST_LOG_NOISE)
        return theta[:, at["output_bias"], None] + f, np.hypot(self.floor, np.exp(log_noise))
