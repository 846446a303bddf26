"""Nadaraya–Watson: a Parzen estimate of p(x, t), conditioned on x.

    κₙ(x) ∝ exp(−‖x − xₙ‖²/2h²)        p(t | x) = Σₙ κₙ(x) N(t | tₙ, σ²)

Its mean is y = Σκₙtₙ and its variance σ² + Σκₙtₙ² − y². A row would predict itself perfectly, so the likelihood
of h and σ predicts each row from the others. That is a pseudo-likelihood: it has no evidence and simulates no data.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .arrays import Array, as_arrays, centre_and_scale
from .lazy import pm, pt
from .method import Method, Posterior
from .parzen.posterior import ParzenPosterior
from .parzen.tuning import cross_validated, folds, resolution, scored_rows
from .priors import Above, Hyper, LogNormal, hyper_variable, require_hyper
from .spec import is_number, require, require_count

MAX_ROWS, MAX_INPUTS = 1_000_000, 200
MAX_TEXTBOOK_PAIRS = 10_000_000


class NadarayaWatson(Method):
    """`bandwidth` is h, for all inputs or a number for each; `sigma` is the target's bandwidth.

    Input d has bandwidth h·widths[d]. With several inputs and no `bandwidth`, the widths are cross-validated and
    h stretches them together. The likelihood has a term for at most `scored` rows, each predicted from all the others.
    """

    bandwidth: Hyper | tuple[float, ...] = None
    sigma: Hyper = None
    widths: tuple[float, ...] | None = None
    scored: int = 2000

    name = "nadaraya-watson"
    title = "Kernel smoother, with a posterior for its bandwidths"
    refereed_by = "weighted mean, Parzen variance, quadrature"
    equations = (
        r"\kappa_n(x) \propto \exp(-\|x - x_n\|^2 / 2h^2)",
        r"p(t \mid x) = \sum_n \kappa_n(x)\, \mathcal{N}(t \mid t_n, \sigma^2)",
        r"p(h, \sigma \mid \mathbf{t}) \propto p(h)\, p(\sigma) \prod_i p(t_i \mid x_i, \text{other rows})",
    )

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

    def build(self, X: ArrayLike, y: ArrayLike) -> Any:
        from scipy.spatial.distance import cdist

        X, y = as_arrays(X, y)
        if min(len(y), self.scored) * len(y) > MAX_TEXTBOOK_PAIRS:
            raise ValueError(
                f"the textbook nadaraya-watson is limited to {MAX_TEXTBOOK_PAIRS:,} pairs of rows;"
                ' sampler="auto" has no such limit'
            )
        spec, rows, labels = self.resolve(X, y), scored_rows(X, y, self.scored), folds(X, y)
        require(len(y) > 1, "the number of rows", len(y), "2 or more, since each is predicted from the others")
        Z = (X - X[0]) / spec.scales(X)
        with pm.Model() as model:
            h = hyper_variable(spec.factor_name, spec.factor)
            if spec.factor_name != "bandwidth":
                pm.Deterministic("bandwidth", h * pm.Data("widths", spec.scales(X)))
            sigma = hyper_variable("sigma", spec.sigma)
            squares = pm.Data("squared_distances", cdist(Z[rows], Z, "sqeuclidean"))
            left_out = pm.Data("left_out", 1e100 * (labels[rows, None] == labels))
            log_kappa = pt.special.log_softmax(-squares / (2 * h**2) - left_out, axis=1)
            pm.CustomDist(
                "y",
                log_kappa,
                pm.Data("y_centre", y[0]) + pm.Data("targets", y - y[0]),
                sigma,
                logp=_parzen_logp,
                random=_parzen_random,
                signature="(n),(n),()->()",
                observed=pm.Data("t", y[rows]),
            )
        return model

    def resolve(self, X: Array, y: Array) -> Self:
        """Left out, each bandwidth is log-normal about a rule of thumb, above a floor set by the data's spacing."""
        N, D = X.shape
        if N > MAX_ROWS or D > MAX_INPUTS:
            raise ValueError(
                f"nadaraya-watson is limited to {MAX_ROWS:,} rows and {MAX_INPUTS} inputs, not {N:,} × {D:,}"
            )
        require(D > 0, "the number of inputs for nadaraya-watson", D, "1 or more")
        require(len(self.scales(X)) == D, "the number of bandwidths", len(self.scales(X)), f"{D}, one for each input")
        fixed = is_number(self.factor) and is_number(self.sigma)
        require(fixed or N > 1, "the number of rows", N, "2 or more, unless bandwidth and sigma are both given")
        spec = self
        if spec.bandwidth is None:
            centre, sd = centre_and_scale(X)
            gaps = np.array([resolution(column) for column in X.T])
            least = np.where(gaps > 0, gaps, sd) / 4  # the next distinct x then weighs exp(−8)
            if D > 1 and spec.widths is None:
                rows = scored_rows(X, y, self.scored)
                widths = sd * cross_validated((X - centre) / sd, y, rows, folds(X, y), least / sd)
                spec = dataclasses.replace(spec, widths=tuple(widths.tolist()))
            typical = 1.0 if spec.widths else sd[0] * N**-0.2 / 2
            spec = dataclasses.replace(spec, bandwidth=_above(np.min(least / spec.scales(X)), typical))
        if spec.sigma is None:
            # Rounded targets tie, and without a floor the likelihood would put a spike on each.
            size = float(centre_and_scale(y)[1]) if np.ptp(y) else 1e-9 * (abs(y[0]) or 1)
            spec = dataclasses.replace(spec, sigma=_above(resolution(y) / 2 or size, size * N**-0.2 / 2, spread=1.5))
        return spec

    def condition(self, X: Array, y: Array) -> Posterior:
        return ParzenPosterior(self.resolve(X, y), X, y)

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
        return [cls()] if len(X) > 2 and (X.shape[1] <= 2 or X.size <= 20_000) else []


def _parzen_logp(value: Any, log_kappa: Any, targets: Any, sigma: Any) -> Any:
    return pt.logsumexp(log_kappa + pm.logp(pm.Normal.dist(targets, sigma[..., None]), value[..., None]), axis=-1)


def _parzen_random(log_kappa: Array, targets: Array, sigma: Array, rng: np.random.Generator, size: Any) -> Array:
    chosen = rng.multinomial(1, special.softmax(log_kappa, axis=-1), size=size)
    return rng.normal((chosen * targets).sum(axis=-1), sigma)


def _positive(values: Any) -> bool:
    return isinstance(values, tuple) and len(values) > 0 and all(is_number(x) and 1e-150 < x < 1e150 for x in values)


def _above(floor: float, typical: float, spread: float = 1.0) -> Above:
    return Above(float(floor), LogNormal(float(np.log(typical)), spread))
