"""A Bayesian neural network, after Neal (1996).

    h₀ = x,   hₖ = φ(Wₖhₖ₋₁ + bₖ),   f = c + v'h,   t ~ StudentT(df, f, s),   s² = floor² + (level · exp(u'h))²

Each weight is N(0, scale²/fan-in), so the prior on f has a limit as the layers widen. The scales are learned: one
for each input (its relevance), one for each later layer, one for each layer's biases, and one each for v and u.
The last lets the noise be constant where the data show nothing else. All this is on standardised x and t.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, as_arrays, centre_and_scale
from .lazy import pm, pt
from .method import Method, Posterior
from .network.layout import ACTIVATIONS, FEW_ROWS, LEAST_DF, LOG_NORMAL, Layout
from .network.posterior import NetPosterior
from .spec import is_number, require, require_count

NOISES = ("gaussian", "student", "varying", "varying-student")
MAX_LAYERS, MAX_UNITS, MAX_WEIGHTS = 8, 10_000, 100_000
MAX_WORK = 2_000_000_000  # rows × weights
LEAST_NOISE = 1e-3  # in sds of the target: single precision resolves no less


class NeuralNet(Method):
    """`hidden` is the width of one layer or of each. `noise` has a constant scale unless it is "varying".

    `centre` and `scale` standardise each input and, last, the target. `floor` bounds the noise's scale from below.
    """

    hidden: int | tuple[int, ...] | None = None
    activation: str = "tanh"
    noise: str = "varying-student"
    floor: float | None = None
    centre: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None

    name = "neural-net"
    title = "A neural network with hierarchical priors on all its weights"
    refereed_by = "frozen hidden layer, wide limit, calibration"
    equations = (
        r"h_0 = x, \quad h_k = \phi(W_k h_{k-1} + b_k), \quad f(x) = c + v^\top h_L",
        r"W_{1,jd} \sim \mathcal{N}(0, r_d^2 / D), \quad v_j \sim \mathcal{N}(0, a^2 / H)",
        r"t \sim \mathrm{StudentT}(\nu, f(x), s(x)), \quad s(x)^2 = s_{\min}^2 + s_0^2 \exp(2 u^\top h_L)",
    )

    def build(self, X: ArrayLike, y: ArrayLike) -> Any:
        X, y = as_arrays(X, y)
        net = self.resolve(X, y)
        with pm.Model() as model:
            p = {
                name: pm.LogNormal(name, *LOG_NORMAL[name], shape=shape)
                if name in LOG_NORMAL
                else pm.Normal(name, 0, 1, shape=shape)
                for name, shape in net.layout.shapes.items()
            }
            h = net.hidden_layers(p, pm.Data("x", net.standardised(X)))
            f, noise, t = net.output_layer(p, h), net.noise_scale(p, h), pm.Data("t", y)
            pm.Deterministic("sigma", noise.mean())
            if net.layout.student:
                df = pm.Deterministic("df", LEAST_DF + p["df_excess"])
                pm.StudentT("y", df, mu=f, sigma=noise, observed=t, shape=f.shape)
            else:
                pm.Normal("y", f, noise, observed=t, shape=f.shape)
        return model

    def hidden_layers(self, p: Mapping[str, Any], h: Any) -> Any:
        """The last layer's units over the root of their number. Each z is weights of variance 1, biases last."""
        phi = {"tanh": pt.tanh, "relu": lambda a: pt.maximum(a, 0), "sigmoid": pt.sigmoid}[self.activation]
        for k, fan_in in enumerate(self.layout.widths[:-1]):
            z, scale = p[f"z{k}"], p["layer_scale"][k - 1] if k else p["relevance"]
            h = phi(h @ (z[:, :-1] * scale / np.sqrt(fan_in)).T + z[:, -1] * p["bias_scale"][k])
        return h / np.sqrt(self.layers[-1])

    def output_layer(self, p: Mapping[str, Any], h: Any) -> Any:
        centre, scale = pm.Data("y_centre", self.units[0]), pm.Data("y_scale", self.units[1])
        return centre + scale * (p["output_bias"] + p["output_scale"] * (h @ p["z_output"]))

    def noise_scale(self, p: Mapping[str, Any], h: Any) -> Any:
        variation = pt.exp(p["noise_variation"] * (h @ p["z_noise"])) if self.layout.varying else 1
        floor, unit = pm.Data("floor", self.layout.floor), pm.Data("noise_unit", self.units[1])
        return unit * pt.sqrt(floor**2 + (p["noise_level"] * variation) ** 2)

    def check(self) -> None:
        if self.hidden is not None:
            require(1 <= len(self.layers) <= MAX_LAYERS, "hidden", self.hidden, f"1 to {MAX_LAYERS} widths")
            for units in self.layers:
                require_count("each width in hidden", units, 1, MAX_UNITS)
        for name, choices in ("activation", tuple(ACTIVATIONS)), ("noise", NOISES):
            require(getattr(self, name) in choices, name, getattr(self, name), f"one of {', '.join(choices)}")
        require(self.floor is None or (is_number(self.floor) and self.floor > 0), "floor", self.floor, "positive")
        for name, least, what in ("centre", -np.inf, "numbers"), ("scale", 0, "positive numbers"):
            values = getattr(self, name)
            usable = isinstance(values, tuple) and all(is_number(value) and value > least for value in values)
            require(values is None or usable, name, values, f"a list of {what}")

    def resolve(self, X: Array, y: Array) -> Self:
        if self.hidden is None:
            return dataclasses.replace(self, hidden=16 if len(y) <= FEW_ROWS else (20, 20)).resolve(X, y)
        columns = X.shape[1] + 1
        require(columns > 1, "the number of inputs to a neural net", 0, "at least 1")
        for name, values in ("centre", self.centre), ("scale", self.scale):
            require(values is None or len(values) == columns, name, values, "one number for each input and the target")
        widths = np.array([columns - 1, *self.layers, 1])
        weights = int((widths[:-1] + 1) @ widths[1:])
        if weights > MAX_WEIGHTS or weights * len(y) > MAX_WORK:
            raise ValueError(
                f"neural-net is limited to {MAX_WEIGHTS:,} weights and {MAX_WORK:,} rows × weights, "
                f"and this has {weights:,} weights on {len(y):,} rows"
            )
        centre, scale = (tuple(np.append(*pair)) for pair in zip(centre_and_scale(X), centre_and_scale(y), strict=True))
        centre, scale = self.centre or centre, self.scale or scale
        floor = self.floor or max(LEAST_NOISE * scale[-1], _rounding(y))
        return dataclasses.replace(self, floor=floor, centre=centre, scale=scale)

    def condition(self, X: Array, y: Array) -> Posterior:
        return NetPosterior(self.resolve(X, y), X, y)

    @classmethod
    def candidates(cls, X: Array) -> Sequence[Method]:
        return [cls()] if len(X) <= 20_000 and 0 < X.shape[1] <= 200 else []

    @property
    def layers(self) -> tuple[int, ...]:
        assert self.hidden is not None, "the net is not resolved"
        return self.hidden if isinstance(self.hidden, tuple) else (self.hidden,)

    @property
    def units(self) -> tuple[float, float]:
        """The target's centre and scale."""
        assert self.centre and self.scale, "the net is not resolved"
        return float(self.centre[-1]), float(self.scale[-1])

    @property
    def layout(self) -> Layout:
        assert self.centre and self.floor, "the net is not resolved"
        widths = (len(self.centre) - 1, *self.layers)
        return Layout(
            widths, self.activation, "varying" in self.noise, "student" in self.noise, self.floor / self.units[1]
        )

    def standardised(self, X: Array) -> Array:
        assert self.centre and self.scale, "the net is not resolved"
        return (X - self.centre[:-1]) / self.scale[:-1]


def _rounding(y: Array) -> float:
    """The least noise for a target that takes few values, such as a grade.

    With less, density × step could exceed 1, and the net would gain without limit by putting spikes on the values.
    """
    values = np.unique(y)
    return float(np.diff(values).min() / np.sqrt(2 * np.pi)) if 1 < len(values) <= len(y) / 2 else 0.0
