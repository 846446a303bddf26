"""A Bayesian neural network, after Neal (1996).

    h₀ = x,   hₖ = φ(Wₖhₖ₋₁ + bₖ),   f = c + v'h,   t ~ StudentT(df, f, s),   s² = floor² + (level · exp(u'h))²

Each weight is N(0, scale²/fan-in), so the prior on f has a limit as the layers widen. The scales are learned: one
for each input (its relevance), one for each later layer, one for each layer's biases, and one each for v and u.
The last lets the noise be constant where the data show nothing else. All this is on standardised x and t.
In a family with a link, such as the Bernoulli, f is η and there is no s.

Given α, it is the book's net instead (Bishop, PRML, §5.7): every weight and bias is N(0, 1/α), on x and t as they are.
"""

from collections.abc import Mapping, Sequence
from dataclasses import field
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .core.arrays import Array, Draws, as_arrays, centre_and_scale, chunks, count, feature_names, varying
from .core.inputs import Recoding
from .core.lazy import Model, Tensor, pm, pt
from .core.method import Labels, Method, Problem, Referee
from .core.mixture import Mixture
from .core.observations import Observations
from .core.protocols import Whitening
from .core.spec import is_number, require, require_count
from .parts.families.choice import FAMILIES, HasFamily, with_gaussian_noise
from .parts.families.family import Family
from .parts.priors import Above, Hyper, LogNormal, Prior, prior

NOISES = ("gaussian", "student", "varying", "varying-student")
MAX_LAYERS, MAX_UNITS, MAX_WEIGHTS = 8, 10_000, 100_000
MAX_WORK = 2_000_000_000  # rows × weights
LEAST_NOISE = 1e-3  # in sds of the target: single precision resolves no less
FEW_ROWS = 200  # up to here the default is a small net, whose chains can converge in seconds
LEAST_DF = 4.0  # heavier tails let the net write off rows that are merely hard to fit
LARGEST_LOG_NOISE = 20.0  # against overflow: with ReLUs it grows without bound, far from the data
PROBES = 12  # rows at which the function is monitored
LEAST_VALIDATED = 20  # rows

ACTIVATIONS = {"tanh": np.tanh, "relu": lambda a: np.maximum(a, 0), "sigmoid": special.expit}
PRIORS = {
    "relevance": LogNormal(0.0, 1.0),
    "bias_scale": LogNormal(0.0, 0.7),
    "layer_scale": LogNormal(0.0, 0.5),
    "output_scale": LogNormal(1.2, 0.5),
    "noise_variation": LogNormal(-1.2, 0.2),
    "noise_level": LogNormal(-1.5, 1.2),
    "df": Above(LEAST_DF, LogNormal(2.5, 1.0)),
}


class NeuralNet(HasFamily):
    """A multilayer perceptron with a prior on its weights.

    Args:
        hidden: The width of one layer, or of each.
        activation: "tanh", "relu" or "sigmoid".
        noise: "gaussian" or "student", with a constant scale; "varying" or "varying-student", with one that
            depends on the inputs.
        floor: The least that the noise's scale can be, in the target's units.
        centre: What is taken from each input and, last, from the target.
        scale: What they are then divided by.
        alpha: One precision for all weights and biases, in place of the learned scales. The data are then not
            standardised unless `centre` and `scale` are given, and the noise's scale is constant.

    >>> zoo.fit(NeuralNet(hidden=(20, 20), activation="relu"), data)
    >>> zoo.fit(NeuralNet(hidden=3, alpha=0.1), data)
    """

    hidden: int | tuple[int, ...] | None = None
    activation: str = "tanh"
    noise: str | None = None
    floor: float | None = None
    centre: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None
    alpha: float | None = field(default=None, kw_only=True)
    weight: float = field(default=1.0, kw_only=True)  # the harmonic mean of the rows' weights
    spread: float = field(default=1.0, kw_only=True)  # the target's sd, where `alpha` leaves it unstandardised

    name = "neural-net"
    title = "A neural network with Gaussian priors on all its weights"
    refereed_by = "the output layer given the rest"
    identified = False
    brief_inputs, brief_rows = 6, 40

    @property
    def equations(self) -> tuple[str, ...]:  # type: ignore[override]
        function = r"h_0 = x, \quad h_k = \phi(W_k h_{k-1} + b_k), \quad f(x) = c + v^\top h_L"
        weights = r"W_{1,jd} \sim \mathcal{N}(0, r_d^2 / D), \quad v_j \sim \mathcal{N}(0, a^2 / H)"
        noise = r"t \sim \mathrm{StudentT}(\nu, f(x), s(x)), \quad s(x)^2 = s_{\min}^2 + s_0^2 \exp(2 u^\top h_L)"
        if self.alpha:
            weights = r"w = (W_k, b_k, v, c) \sim \mathcal{N}(0,\ \alpha^{-1} I)"
            heavy = self.distribution.name == "student"
            noise = r"t \sim \mathrm{StudentT}(\nu, f(x), \sigma)" if heavy else r"t \sim \mathcal{N}(f(x),\ \sigma^2)"
        return (function, weights, noise) if self.distribution.link == "identity" else (function, weights)

    def build(self, X: ArrayLike, y: ArrayLike, **extras: Array) -> Model:
        names, (inputs, y) = feature_names(X), as_arrays(X, y)
        net = self.resolve(inputs, y, **extras)
        phi = {"tanh": pt.tanh, "relu": lambda a: pt.maximum(a, 0), "sigmoid": pt.sigmoid}[net.activation]
        (centre, unit), depth, last = net.units, len(net.layers), net.layers[-1]
        with pm.Model(coords={"input": net.recoding.features(names)} if names else {}) as model:
            X, t = pm.Data("X", inputs, dims=("row", "input")), pm.Data("t", y, dims="row")
            if net.alpha:
                W_sd = b_sd = pt.full(depth, net.alpha**-0.5, dtype="float64")
                v_sd = c_sd = net.alpha**-0.5
            else:
                scales = [prior("relevance", PRIORS["relevance"], shape=net.widths[0], dims="input")]
                if depth > 1:
                    scales += list(prior("layer_scale", PRIORS["layer_scale"], shape=depth - 1))
                W_sd = [scales[k] / net.widths[k] ** 0.5 for k in range(depth)]
                b_sd = prior("bias_scale", PRIORS["bias_scale"], shape=depth)
                v_sd, c_sd = prior("output_scale", PRIORS["output_scale"]) / last**0.5, 1.0

            h = net.standardised(net.recoding.in_graph(net.widths[0])(X))
            for k, (fan_in, units) in enumerate(pairwise(net.widths)):
                W = pm.Normal(f"weights{k}", 0, W_sd[k], shape=(units, fan_in))
                b = pm.Normal(f"biases{k}", 0, b_sd[k], shape=units)
                h = phi(h @ W.T + b)

            v = pm.Normal("output_weights", 0, v_sd, shape=last)
            f = centre + unit * (pm.Normal("output_bias", 0, c_sd) + h @ v)

            noise = {name: prior(name, own) for name, own in net.dispersion.items() if name != "sigma"}
            if net.noise:
                level = net.noise_unit * prior("noise_level", PRIORS["noise_level"])
                if net.varying:
                    variation = prior("noise_variation", PRIORS["noise_variation"])
                    level *= pt.exp(h @ pm.Normal("noise_weights", 0, variation / last**0.5, shape=last))
                noise["sigma"] = pt.sqrt(np.square(net.floor or 0) + level**2)
                pm.Deterministic("sigma", noise["sigma"].mean())
            net.distribution.observe(f, noise, t, **extras)
        return model

    def resolve(self, X: Array, y: Array, **extras: Array) -> Self:
        if self.hidden is None:
            return self.replaced(hidden=default_hidden(len(y))).resolve(X, y, **extras)
        columns = X.shape[1] + 1
        require(columns > 1, "the number of inputs to a neural net", 0, "at least 1")
        for name, values in ("centre", self.centre), ("scale", self.scale):
            require(values is None or len(values) == columns, name, values, "one number for each input and the target")
        weights = weight_count((columns - 1, *self.layers, 1))
        if weights > MAX_WEIGHTS or weights * len(y) > MAX_WORK:
            raise ValueError(
                f"neural-net is limited to {MAX_WEIGHTS:,} weights and {MAX_WORK:,} rows × weights, "
                f"and this has {weights:,} weights on {len(y):,} rows"
            )
        x_centre, x_scale = centre_and_scale(X := self.recoding(X))
        x_scale *= (varying(X) / X.shape[1]) ** 0.5  # so that inputs which are constant do not count in the fan-in
        data = Observations(X, y, **extras)
        implied = "gaussian" if self.noise or self.floor else None
        net = self.replaced(family=self.family or implied).with_family(data).replaced(df=self.df)
        y_centre, y_scale = net.distribution.centre_and_unit(data)
        centre, scale = (*x_centre, y_centre), (*x_scale, y_scale)
        if self.alpha:  # it is in the data's own units, so only the noise's prior is scaled to them
            centre, scale = (0.0,) * columns, (1.0,) * columns
            net = net if self.scale else net.replaced(spread=y_scale)
        net = net.replaced(centre=self.centre or centre, scale=self.scale or scale)
        if net.family not in ("gaussian", "student"):
            for name in "noise", "floor":
                require(getattr(self, name) is None, f"in the {net.family} family, {name}", getattr(self, name), "None")
            return net
        if self.floor is None and data.weights is not None:
            net = net.replaced(weight=float(1 / np.mean(1 / data.weights)))
        floor = self.floor or net.noise_unit * max(LEAST_NOISE, _rounding(y) / net.target_sd)
        noise = net.family if self.alpha else "varying" if self.family == "gaussian" else "varying-student"
        return net.replaced(floor=floor, noise=self.noise or noise)

    def in_family(self, family: str) -> Self:
        return self.replaced(family=family, noise=None, floor=None, df=None, shape=None)

    def usable(self, recoding: Recoding) -> Recoding:
        return recoding if self.centre is None and self.scale is None and self.alpha is None else Recoding()

    def check(self) -> None:
        if self.hidden is not None:
            require(1 <= len(self.layers) <= MAX_LAYERS, "hidden", self.hidden, f"1 to {MAX_LAYERS} widths")
            for units in self.layers:
                require_count("each width in hidden", units, 1, MAX_UNITS)
        require(
            self.activation in tuple(ACTIVATIONS), "activation", self.activation, f"one of {', '.join(ACTIVATIONS)}"
        )
        require(self.noise in (None, *NOISES), "noise", self.noise, f"one of {', '.join(NOISES)}")
        if self.alpha is not None:
            require(is_number(self.alpha) and 1e-30 < self.alpha < 1e30, "alpha", self.alpha, "a positive number")
            require(not self.varying, "with alpha, noise", self.noise, "gaussian or student")
        require(is_number(self.weight) and self.weight > 0, "weight", self.weight, "left out")
        usable = is_number(self.spread) and self.spread > 0 and (self.spread == 1 or self.alpha is not None)
        require(usable, "spread", self.spread, "left out")
        require(self.floor is None or (is_number(self.floor) and self.floor > 0), "floor", self.floor, "positive")
        for name, least, what in ("centre", -np.inf, "numbers"), ("scale", 0, "positive numbers"):
            values = getattr(self, name)
            usable = isinstance(values, tuple) and all(is_number(value) and value > least for value in values)
            require(values is None or usable, name, values, f"a list of {what}")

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
    def widths(self) -> tuple[int, ...]:
        """Of the inputs, then of each hidden layer."""
        assert self.centre, "the net is not resolved"
        return (len(self.centre) - 1, *self.layers)

    @property
    def varying(self) -> bool:
        """Whether the noise's scale depends on the inputs."""
        return "varying" in (self.noise or "")

    @property
    def target_sd(self) -> float:
        return self.units[1] * self.spread

    @property
    def noise_unit(self) -> float:
        """The σ at which noise would account for all of the target's spread."""
        return self.target_sd * self.weight**0.5

    @property
    def family_name(self) -> str:
        """As it was chosen: `noise` may yet give the Gaussian family heavier tails."""
        return self.family or "gaussian"

    @property
    def distribution(self) -> Family:
        return FAMILIES["student"] if "student" in (self.noise or "") else super().distribution

    @property
    def dispersion(self) -> Mapping[str, Hyper]:
        return {name: h or PRIORS.get(name) for name, h in super().dispersion.items()}

    @property
    def priors(self) -> dict[str, Prior]:
        """Of each positive variable that this net has."""
        present = dict.fromkeys(["relevance", "bias_scale", "output_scale"], not self.alpha)
        present |= {"layer_scale": len(self.layers) > 1 and not self.alpha, "noise_level": bool(self.noise)}
        present |= {"noise_variation": self.varying, "df": False}
        free = {name: h for name, h in self.dispersion.items() if isinstance(h, Prior)}
        return {name: own for name, own in PRIORS.items() if present[name]} | free

    def standardised[T: (Array, Tensor)](self, X: T) -> T:
        assert self.centre and self.scale, "the net is not resolved"
        return (X - np.array(self.centre[:-1])) / np.array(self.scale[:-1])

    # The closed form

    def features(self, X: Array, draws: Draws) -> Array:
        """The last hidden layer: draws × units × rows."""
        h = self.standardised(self.recoding(X)).T
        for k in range(len(self.layers)):
            h = ACTIVATIONS[self.activation](draws[f"weights{k}"] @ h + draws[f"biases{k}"][..., None])
        return h

    def predictive(self, X_new: Array, draws: Draws) -> Mixture:
        (y_centre, y_scale), width = self.units, max(self.widths)
        f, g = np.zeros((2, count(draws), len(X_new)))
        for some in chunks(len(f), len(X_new) * width, 100_000):  # in blocks that stay in the processor's cache
            own = {name: values[some] for name, values in draws.items()}
            for rows in chunks(len(X_new), width):
                h = self.features(X_new[rows], own)
                f[some, rows] = np.vecmat(own["output_weights"], h) + own["output_bias"][:, None]
                if self.varying:
                    g[some, rows] = np.vecmat(own["noise_weights"], h)
        settings = ((name, own) for name, own in self.dispersion.items() if name != "sigma")
        noise = {name: draws[name][:, None] if isinstance(own, Prior) else np.float64(own) for name, own in settings}
        if self.noise:
            level = np.exp(np.minimum(np.log(draws["noise_level"])[:, None] + g, LARGEST_LOG_NOISE))
            noise["sigma"] = np.hypot(self.floor or 0, self.noise_unit * level)
        return self.distribution.predictive(y_centre + y_scale * f, noise)

    @property
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the variables that f depends on."""
        shapes: dict[str, tuple[int, ...]] = {}
        for k, (fan_in, units) in enumerate(pairwise(self.widths)):
            shapes |= {f"weights{k}": (units, fan_in), f"biases{k}": (units,)}
        return shapes | {"output_weights": (self.layers[-1],), "output_bias": ()}

    def from_prior(self, rng: np.random.Generator, size: int) -> Draws:
        """Draws of every free variable."""
        depth, last = len(self.layers), self.layers[-1]
        shapes = {"relevance": (self.widths[0],), "bias_scale": (depth,), "layer_scale": (depth - 1,)}
        drawn = {name: own.draw(rng, (size, *shapes.get(name, ()))) for name, own in self.priors.items()}
        if self.alpha:
            sd = self.alpha**-0.5
            return drawn | {name: rng.normal(0, sd, (size, *shape)) for name, shape in self.weight_shapes.items()}
        for k, (fan_in, units) in enumerate(pairwise(self.widths)):
            scale = drawn["layer_scale"][:, [k - 1]] if k else drawn["relevance"]
            drawn[f"weights{k}"] = rng.normal(size=(size, units, fan_in)) * scale[:, None] / fan_in**0.5
            drawn[f"biases{k}"] = rng.normal(size=(size, units)) * drawn["bias_scale"][:, [k]]
        for name, own_scale in ("output_weights", "output_scale"), ("noise_weights", "noise_variation"):
            if own_scale in drawn:
                drawn[name] = rng.normal(size=(size, last)) * drawn[own_scale][:, None] / last**0.5
        drawn["output_bias"] = rng.normal(size=size)
        return drawn

    def prior_functions(
        self, X_new: Array, size: int, rng: np.random.Generator, data: Observations
    ) -> tuple[Array, Array]:
        y = self.predictive(X_new, self.from_prior(rng, size))
        return y.loc, np.sqrt(y.component_variance())

    def log_prior(self, draws: Draws, data: Observations) -> Array:
        terms = [own.logpdf(draws[name]) for name, own in self.priors.items()]
        if self.alpha:  # with no scales above them, the weights are at the top level
            terms += [-self.alpha * draws[name].reshape(count(draws), -1) ** 2 / 2 for name in self.weight_shapes]
        return np.column_stack(terms).sum(axis=1)

    def affordable(self, problem: Problem[Self]) -> Problem[Self]:
        """Stein's test needs chains that have converged, which an ensemble's have not."""
        return problem.on_at_most(max(mixing_rows(self.widths), LEAST_VALIDATED))

    def solvable(self, problem: Problem[Self]) -> Problem[Self]:
        if self.distribution.name != "gaussian":
            noise = "varying" if self.varying else "gaussian"
            problem = with_gaussian_noise(problem, self.replaced(noise=noise, family="gaussian", df=None, shape=None))
        return problem

    def referee(self, data: Observations) -> Referee:
        """With all else held at a draw from the prior, the output layer is Bayesian linear regression:

        S⁻¹ = A + Φ'BΦ,   m = SΦ'Bt,   with A the prior's precisions and B = diag(1/s²).
        """
        (y_centre, y_scale), drawn = self.units, self.from_prior(np.random.default_rng(0), 1)
        Phi = np.column_stack([self.features(data.X, drawn)[0].T, np.ones(len(data))])
        B = (y_scale / np.ravel(self.predictive(data.X, drawn).given(**data.extras).scale)) ** 2
        last = self.layers[-1]
        A = np.append(np.full(last, self.alpha or last / drawn["output_scale"][0] ** 2), self.alpha or 1)
        precision = np.diag(A) + Phi.T * B @ Phi
        m = np.linalg.solve(precision, Phi.T * B @ (self.distribution.start(data) - y_centre) / y_scale)
        root = np.linalg.solve(np.linalg.cholesky(precision).T, np.eye(len(m)))
        sd = np.linalg.norm(root, axis=1)
        free: dict[str, slice | int] = {"output_weights": slice(-1), "output_bias": -1}

        def draw(rng: np.random.Generator, size: int) -> Draws:
            both = m + rng.normal(size=(size, len(m))) @ root.T
            return {name: both[:, at] for name, at in free.items()}

        model = pm.do(
            self.build(data.X, data.y, **data.extras), {name: x[0] for name, x in drawn.items() if name not in free}
        )
        marginals = {name: Mixture(np.atleast_2d(m[at]), np.atleast_2d(sd[at])) for name, at in free.items()}
        scope = "on the output layer, with the rest held fixed"
        return Referee(model, draw, marginals, scope, coordinates=[Whitening(tuple(free), m, root)])

    # What users see

    def reported(self, draws: Draws) -> list[str]:
        names = "sigma", "df", "shape", "output_bias" if self.alpha else "relevance"
        return [name for name in names if name in draws]

    def probes(self, X: Array) -> Array:
        """Rows spread over the inputs: the most central, then each time the farthest from those chosen."""
        x = self.standardised(self.recoding(X))
        chosen, distance = [int(np.square(x).sum(axis=1).argmin())], np.full(len(x), np.inf)
        while True:
            distance = np.minimum(distance, np.square(x - x[chosen[-1]]).sum(axis=1))
            if len(chosen) == PROBES or not distance.any():
                return np.sort(chosen)
            chosen.append(int(distance.argmax()))

    def monitored(self, draws: Draws, data: Observations) -> Draws:
        """Units can be swapped or flipped, so convergence is judged on the function and not on the weights."""
        f = self.predictive(data.X[self.probes(data.X)], draws).loc
        spread: Draws = {name: draws[name] for name in ("sigma", "shape") if name in draws}
        return {"f": f, **spread, "log_likelihood": self.plain(data).log_likelihood(draws)}

    def labels(self, features: Sequence[str], X: Array) -> Labels:
        return {
            "relevance": ("input", self.recoding.features(features)),
            "f": ("probe", [f"probe {k + 1}" for k in range(len(self.probes(X)))]),
        }


def default_hidden(rows: int) -> int | tuple[int, ...]:
    return 16 if rows <= FEW_ROWS else (20, 20)


def weight_count(widths: Sequence[int]) -> int:
    """The weights and biases between layers of these widths."""
    return sum((fan_in + 1) * units for fan_in, units in pairwise(widths))


def mixing_rows(widths: Sequence[int]) -> int:
    """Up to this many rows, a net of these widths can afford chains that are long enough to converge."""
    return min(FEW_ROWS, 70_000 // (weight_count(widths) + 150))


def _rounding(y: Array) -> float:
    """The least noise for a target that takes few values, such as a grade.

    With less, density × step could exceed 1, and the net would gain without limit by putting spikes on the values.
    """
    values = np.unique(y)
    return float(np.diff(values).min() / np.sqrt(2 * np.pi)) if 1 < len(values) <= len(y) / 2 else 0.0
