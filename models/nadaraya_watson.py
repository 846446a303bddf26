"""Nadaraya–Watson: a Parzen estimate of p(x, t), conditioned on x.

    κₙ(x) ∝ exp(−‖x − xₙ‖²/2h²)        p(t | x) = Σₙ κₙ(x) N(t | tₙ, σ²)

Its mean is y = Σκₙtₙ and its variance σ² + Σκₙtₙ² − y². A row would predict itself perfectly, so the likelihood
of h and σ predicts each row from the others. That is a pseudo-likelihood: it has no evidence and simulates no data.
"""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .core.arrays import Array, Draws, as_arrays, centre_and_scale, count, feature_names, varying
from .core.comparison import Comparison, tuning
from .core.inputs import Recoding
from .core.lazy import Model, Tensor, pm, pt
from .core.method import Labels, Method, Posterior, Problem, Referee
from .core.mixture import Mixture
from .core.observations import Observations
from .core.spec import is_number, require, require_count
from .parts.folds import folds, narrowest, resolution, scored_rows
from .parts.hyperparameters import Hyperparameters
from .parts.priors import Above, Hyper, LogNormal, prior, require_hyper
from .referees import parzen
from .referees.quadrature import Quadrature

MAX_ROWS, MAX_INPUTS = 1_000_000, 200
MAX_TEXTBOOK_PAIRS = 10_000_000
VALIDATED_ROWS, REFEREED_ROWS = 600, 80


class NadarayaWatson(Method):
    """Kernel smoothing: a prediction is a mixture of the training targets, weighted by nearness.

    Args:
        bandwidth: h, for all inputs or a number for each.
        sigma: The target's bandwidth.
        widths: Input d has bandwidth h·widths[d]. With several inputs and no `bandwidth`, the widths are
            cross-validated and h stretches them together.
        scored: The most rows that have a term in the likelihood. Each is predicted from all the others.

    >>> zoo.fit(NadarayaWatson(bandwidth=0.05), data)
    """

    bandwidth: Hyper | tuple[float, ...] = None
    sigma: Hyper = None
    widths: tuple[float, ...] | None = None
    scored: int = 2000

    name = "nadaraya-watson"
    title = "Kernel smoother, with a posterior for its bandwidths"
    parametric = False
    brief_inputs, brief_rows = 6, 120
    refereed_by = "weighted mean, Parzen variance, quadrature"
    equations = (
        r"\kappa_n(x) \propto \exp(-\|x - x_n\|^2 / 2h^2)",
        r"p(t \mid x) = \sum_n \kappa_n(x)\, \mathcal{N}(t \mid t_n, \sigma^2)",
        r"p(h, \sigma \mid \mathbf{t}) \propto p(h)\, p(\sigma) \prod_i p(t_i \mid x_i, \text{other rows})",
    )

    def build(self, X: ArrayLike, y: ArrayLike) -> Model:
        names, (inputs, y) = feature_names(X), as_arrays(X, y)
        require(len(y) > 1, "the number of rows", len(y), "2 or more, since each is predicted from the others")
        if min(len(y), self.scored) * len(y) > MAX_TEXTBOOK_PAIRS:
            limit = f"limited to {MAX_TEXTBOOK_PAIRS:,} pairs of rows"
            raise ValueError(f'the textbook nadaraya-watson is {limit}; sampler="auto" has no such limit')
        spec, rows, fold = self.resolve(inputs, y), scored_rows(inputs, y, self.scored), folds(inputs, y)
        with pm.Model(coords={"input": spec.recoding.features(names)} if names else {}) as model:
            x, t = pm.Data("X", inputs, dims=("row", "input")), pm.Data("t", y, dims="row")
            h, sigma = prior(spec.factor_name, spec.factor), prior("sigma", spec.sigma)
            if spec.factor_name != "bandwidth":
                pm.Deterministic("bandwidth", h * spec.scales(inputs), dims="input")
            Z = spec.recoding.in_graph(inputs.shape[1])(x)
            Z = (Z - Z[0]) / spec.scales(inputs)
            squares = sum((Z[rows, d, None] - Z[:, d]) ** 2 for d in range(inputs.shape[1]))
            left_out = 1e100 * pm.Data("left_out", fold[rows, None] == fold)
            log_kappa = pt.special.log_softmax(-squares / (2 * h**2) - left_out, axis=1)
            observed = {"observed": t, "dims": "row"} if len(rows) == len(y) else {"observed": t[rows]}
            pm.CustomDist("y", log_kappa, t, sigma, **PARZEN, **observed)
        return model

    def require_fit_for(self, X: Array) -> None:
        """Refuse inputs that are past a limit, or that these bandwidths do not match."""
        N, D = X.shape
        if N > MAX_ROWS or D > MAX_INPUTS:
            raise ValueError(
                f"nadaraya-watson is limited to {MAX_ROWS:,} rows and {MAX_INPUTS} inputs, not {N:,} × {D:,}"
            )
        require(D > 0, "the number of inputs for nadaraya-watson", D, "1 or more")
        require(len(self.scales(X)) == D, "the number of bandwidths", len(self.scales(X)), f"{D}, one for each input")
        fixed = is_number(self.factor) and is_number(self.sigma)
        require(fixed or N > 1, "the number of rows", N, "2 or more, unless bandwidth and sigma are both given")

    def resolve(self, X: Array, y: Array) -> Self:
        """Left out, each bandwidth is log-normal about a rule of thumb, above a floor set by the data's spacing."""
        self.require_fit_for(X)
        spec, N, Z = self, len(X), self.recoding(X)
        if self.tuned and varying(Z) > 1:
            return self.resolved_by_engine(X, y)
        if spec.bandwidth is None:
            rule_of_thumb = centre_and_scale(Z)[1] * N**-0.2 / 2
            if self.tuned and Z.shape[1] > 1:  # all but one of the inputs are constant
                spec = spec.replaced(widths=rule_of_thumb)
            floors, varies = narrowest(Z) / spec.scales(X), np.ptp(Z, axis=0) > 0
            floor = floors[varies].min() if varies.any() else floors.min()
            spec = spec.replaced(bandwidth=_above(floor, 1.0 if spec.widths else rule_of_thumb[0]))
        if spec.sigma is None:
            # Rounded targets tie, and without a floor the likelihood would put a spike on each.
            size = float(centre_and_scale(y)[1]) if np.ptp(y) else 1e-9 * (abs(y[0]) or 1)
            spec = spec.replaced(sigma=_above(resolution(y) / 2 or size, size * N**-0.2 / 2, spread=1.5))
        return spec

    def usable(self, recoding: Recoding) -> Recoding:
        return recoding if self.tuned else Recoding()

    def check(self) -> None:
        if isinstance(self.bandwidth, tuple):
            require(_positive(self.bandwidth), "bandwidth", self.bandwidth, "a positive number for each input")
            require(self.widths is None, "widths", self.widths, "left out when each input has its own bandwidth")
        else:
            require_hyper("bandwidth", self.bandwidth)
        require_hyper("sigma", self.sigma)
        require(
            self.widths is None or _positive(self.widths), "widths", self.widths, "a positive number for each input"
        )
        require_count("scored", self.scored, 10, 20_000)

    @property
    def factor(self) -> Hyper:
        """h, the one bandwidth of the scaled inputs."""
        return 1.0 if isinstance(self.bandwidth, tuple) else self.bandwidth

    @property
    def factor_name(self) -> str:
        return "stretch" if self.widths or isinstance(self.bandwidth, tuple) else "bandwidth"

    def scales(self, X: Array) -> Array:
        """What each input is divided by."""
        given = self.bandwidth if isinstance(self.bandwidth, tuple) else self.widths
        return np.ones(X.shape[1]) if given is None else np.array(given, dtype=float)

    @property
    def proper(self) -> bool:
        return False

    @property
    def tuned(self) -> tuple[str, ...]:
        return ("widths",) if self.bandwidth is None and self.widths is None else ()

    @classmethod
    def candidates(cls, X: Array) -> Sequence[Method]:
        return [cls()] if len(X) > 2 else []

    # The closed form

    @property
    def hyperparameters(self) -> Hyperparameters:
        return Hyperparameters({self.factor_name: self.factor, "sigma": self.sigma})

    def squares(self, X_new: Array, X: Array) -> Array:
        """The squared distance from each new row to each of X, in the scaled inputs."""
        from scipy.spatial.distance import cdist

        X_new, X = self.recoding(X_new), self.recoding(X)
        return cdist((X_new - X[0]) / self.scales(X), (X - X[0]) / self.scales(X), "sqeuclidean")

    def plain(self, data: Observations) -> Posterior[Self]:
        return WeightedMeans(self, data.X, data.y)

    def log_prior(self, draws: Draws, data: Observations) -> Array | None:
        return self.hyperparameters.log_density(draws)

    def audit(self, given: Self, data: Observations) -> Iterator[Comparison]:
        if not (given.tuned and self.widths):
            return

        def loss(widths: Array) -> float:
            """N/2 times the log of the squared error of each row's weighted mean of the others."""
            rows = scored_rows(data.X, data.y, self.scored)
            means = self.replaced(bandwidth=widths, widths=None, sigma=1.0).plain(data).held_out(rows, None).loc[0]
            return len(rows) / 2 * np.log(np.square(data.y[rows] - means).sum())

        # One input at a time, the first twenty. The search stops once it gains only a fraction of a nat.
        widths, each = np.array(self.widths), np.eye(len(self.widths))[:20]
        least = narrowest(self.recoding(data.X))
        moved = [np.maximum(widths * factor**one, least) for one in each for factor in (1 / 1.5, 1.5)]
        yield tuning("widths", loss(widths), [*map(loss, moved)], tolerance=2)

    def affordable(self, problem: Problem[Self]) -> Problem[Self]:
        return problem.on_at_most(VALIDATED_ROWS)

    def solvable(self, problem: Problem[Self]) -> Problem[Self]:
        return problem.on_at_most(REFEREED_ROWS)

    def referee(self, data: Observations) -> Referee | None:
        """Quadrature over h and σ."""
        hypers, plain = self.hyperparameters, self.plain(data)
        if not hypers:
            return None

        def log_posterior(U: Array) -> Array:
            return plain.log_likelihood(hypers.free(U)) + hypers.log_prior(U)

        typical = {self.factor_name: (data.X / self.scales(data.X)).std(axis=0).max() / 5, "sigma": data.y.std() / 3}
        centre = hypers.coordinates(hypers.typical(typical))
        grid = Quadrature.over(log_posterior, centre - 6, centre + 6, 1e-5)
        return Referee(
            self.build(data.X, data.y),
            lambda rng, size: hypers.free(grid.interpolated.draw(rng, size)),
            grid.marginals(hypers),
        )

    # What users see

    def reported(self, draws: Draws) -> list[str]:
        return ["sigma" if name == "sigma" else "bandwidth" for name in self.hyperparameters.priors]

    def labels(self, features: Sequence[str], X: Array) -> Labels:
        return {"bandwidth": ("input", self.recoding.features(features))} if self.factor_name == "stretch" else {}


class WeightedMeans[M: NadarayaWatson](Posterior[M]):
    """Predictions from draws of h and σ, by sums over every row."""

    components = 100

    def _widths(self, draws: Draws | None) -> tuple[Array, Array]:
        h, sigma = self.model.hyperparameters.filled(draws or {}, count(draws) if draws else 1).values()
        return h, sigma

    def _apart(self, rows: Array) -> Array:
        """Squared distances from these training rows, infinite to those that each is not predicted from."""
        fold = folds(self.X, self.y)
        return np.where(fold[rows, None] == fold, np.inf, self.model.squares(self.X[rows], self.X))

    def predictive(self, X_new: Array, draws: Draws | None) -> Mixture:
        return parzen.ParzenSums.of(self.model.squares(X_new, self.X), self.y, *self._widths(draws))

    def likelihood(self, rows: Array, draws: Draws | None) -> Mixture:
        return parzen.ParzenSums.of(self._apart(rows), self.y, *self._widths(draws))

    held_out = likelihood

    def log_likelihood(self, draws: Draws) -> Array:
        rows = scored_rows(self.X, self.y, self.model.scored)
        return parzen.log_likelihood(self._apart(rows), self.y[rows, None] - self.y, *self._widths(draws))


def _parzen_logp(value: Tensor, log_kappa: Tensor, targets: Tensor, sigma: Tensor) -> Tensor:
    return pt.logsumexp(log_kappa + pm.logp(pm.Normal.dist(targets, sigma[..., None]), value[..., None]), axis=-1)


def _parzen_random(
    log_kappa: Array, targets: Array, sigma: Array, rng: np.random.Generator, size: tuple[int, ...] | None
) -> Array:
    chosen = rng.multinomial(1, special.softmax(log_kappa, axis=-1), size=size)
    return rng.normal((chosen * targets).sum(axis=-1), sigma)


PARZEN = {"logp": _parzen_logp, "random": _parzen_random, "signature": "(n),(n),()->()"}
"""Σₙ κₙ N(tₙ, σ²) for `pm.CustomDist`. It takes log κ, as `pm.NormalMixture` would lose far rows to underflow."""


def _positive(values: object) -> bool:
    return isinstance(values, tuple) and len(values) > 0 and all(is_number(x) and 1e-150 < x < 1e150 for x in values)


def _above(floor: float, typical: float, spread: float = 1.0) -> Above:
    return Above(float(floor), LogNormal(float(np.log(typical)), spread))
