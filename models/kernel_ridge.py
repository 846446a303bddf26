"""Kernel ridge regression: ridge in its dual form, as the mode of a posterior over functions.

    f ~ N(0, (σ²/λ)K)        t ~ N(b + f, σ²I)        a = (K + λI)⁻¹(t − b)        y(x) = b + k(x)'a

That is a Gaussian process with noise λ, stretched by σ/√λ. The intercept b and log σ have flat priors. Left out, λ
and the lengthscale minimise the exact leave-one-out squared error.
"""

from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .core.arrays import Array, Draws, as_arrays
from .core.comparison import NEARBY, Comparison, tuning
from .core.inputs import Recoding
from .core.lazy import Model, pm
from .core.method import Problem
from .core.observations import Observations
from .core.spec import require
from .parts.inducing import Frozen, require_solver
from .parts.kernels.composition import Kernel
from .parts.kernels.covariance import Covariance
from .parts.kernels.defaults import filled
from .parts.kernels.library import SE, Linear
from .parts.means import MeanSetting, mean_func, require_mean, resolved_mean
from .parts.priors import LogFlat, Normal, Prior, prior, require_hyper
from .referees.process import VALIDATED_ROWS, KernelMethod

REFEREED_ROWS = 150  # on which NUTS samples σ
SEARCH_ROWS, PENALTY_ROWS = 1000, 3000  # the lengthscale and the penalty are chosen on at most these many


class KernelRidge(KernelMethod):
    """Ridge regression in its dual form. A penalty or lengthscale that is left out minimises the leave-one-out error.

    Args:
        kernel: One whose settings are numbers, and not priors.
        penalty: λ, a number.
        mean: A number or a basis.
        sigma: The sd of the noise, a number.
        solver: As in `GP`.

    >>> zoo.estimate(KernelRidge(SE(0.4), penalty=0.1), data)["dual"]
    """

    kernel: Kernel = SE()
    penalty: float | None = None
    mean: MeanSetting = None
    sigma: float | None = None
    solver: str | Frozen = "auto"

    name = "kernel-ridge"
    title = "Kernel ridge regression: ridge in its dual form"
    refereed_by = "(K+λI)⁻¹t, Student's t"
    equations = (
        r"f \sim \mathcal{N}(0,\ \sigma^2 K / \lambda), \quad t_n \sim \mathcal{N}(b + f_n,\ \sigma^2)",
        r"a = (K + \lambda I)^{-1}(t - b), \quad y(x) = b + k(x)^\top a",
    )
    flat_mean = True
    accepts = ("weights", "offset")  # a known error would not stretch with σ

    def build(self, X: ArrayLike, y: ArrayLike, **extras: Array) -> Model:
        """`model.gp` is the `pm.gp` object, whose `conditional` predicts."""
        inputs, y = as_arrays(X, y)
        spec = self.resolve(inputs, y, **extras)
        with pm.Model(coords=spec.coords(X)) as model:
            X, t = pm.Data("X", inputs, dims=("row", "input")), pm.Data("t", y, dims="row")
            sigma, penalty = prior("sigma", spec.sigma or LogFlat()), prior("penalty", spec.penalty)
            mean, k = mean_func(spec.mean, flat=True), spec.kernel.cov_func(inputs, spec.recoding)
            scale = sigma**2 / penalty
            noise = scale * spec.above_rounding(penalty, k, X)
            model.gp = spec.observe(mean, scale * k, noise, X, t, Observations(inputs, y, **extras))
        return model

    def resolve(self, X: Array, y: Array, **extras: Array) -> Self:
        complete = self.mean is not None and self.kernel == filled(self.kernel, X, y, amplitude=1.0, raw=True)
        resolved = complete and not self.tuned and self.mean == resolved_mean(self.mean, X, y, self.recoding)
        return self if resolved else self.resolved_by_engine(X, y, **extras)

    def usable(self, recoding: Recoding) -> Recoding:
        raw = self.penalty is not None and any(isinstance(leaf, Linear) for leaf in self.kernel.leaves)
        return Recoding() if raw else super().usable(recoding)

    def check(self) -> None:
        require(isinstance(self.kernel, Kernel), "kernel", self.kernel, "a kernel such as SE()")
        require_hyper("penalty", self.penalty)
        require_hyper("sigma", self.sigma)
        require_mean(self.mean)
        require_solver(self.solver)
        require(not isinstance(self.mean, Normal), "kernel ridge's mean", self.mean, "a number or a basis")
        settings = [setting for leaf in self.kernel.leaves for setting in leaf.settings()]
        for name, value in (*settings, ("penalty", self.penalty), ("sigma", self.sigma)):
            require(not isinstance(value, Prior), f"kernel ridge's {name}", value, "a number (GP takes priors)")

    @property
    def proper(self) -> bool:
        return self.sigma is not None and isinstance(self.mean, int | float)

    @property
    def tuned(self) -> tuple[str, ...]:
        settings = (setting for leaf in self.kernel.leaves for setting in (*leaf.settings(), ("penalty", self.penalty)))
        searched = ("lengthscale", "period", "penalty")
        return tuple(dict.fromkeys(name for name, value in settings if value is None and name in searched))

    def affordable(self, problem: Problem[Self]) -> Problem[Self]:
        """With σ unknown, PyMC factorises σ²K/λ again for every gradient."""
        problem = super().affordable(problem)
        return problem if self.sigma else problem.on_at_most(VALIDATED_ROWS)

    # The closed form

    def solvable(self, problem: Problem[Self]) -> Problem[Self]:
        return super().solvable(problem) if self.sigma else problem.on_at_most(REFEREED_ROWS)

    def covariance(self, X: Array) -> Covariance:
        assert self.penalty, "kernel ridge is not resolved"
        return Covariance(
            self.kernel, self.penalty**0.5, X, self.recoding, self.sigma and self.sigma / self.penalty**0.5
        )

    def stretch(self, draws: Draws) -> Array | float:
        """σ/√λ"""
        assert self.penalty, "kernel ridge is not resolved"
        return (self.sigma or draws["sigma"][:, None]) / self.penalty**0.5

    def leave_one_out_loss(self, data: Observations) -> float:
        """N/2 times the log of the squared error."""
        predicted = self.plain(data).held_out(np.arange(len(data)), {"sigma": np.ones(1)}).loc[0]
        return len(data) / 2 * np.log(np.average(np.square(data.y - predicted), weights=data.weights))

    def audit(self, given: Self, data: Observations) -> Iterator[Comparison]:
        if not 4 <= len(data) <= PENALTY_ROWS or not given.tuned or not self.penalty:
            return
        own, covariance = self.leave_one_out_loss(data), self.covariance(data.X)
        if "penalty" in given.tuned:
            penalties = [k * self.penalty for k in NEARBY if k * self.penalty > 10 * covariance.floor(covariance.fixed)]
            yield tuning("penalty", own, [self.replaced(penalty=each).leave_one_out_loss(data) for each in penalties])
        if "lengthscale" in given.tuned and len(data) <= SEARCH_ROWS:
            stretched = (self._stretched(given, factor) for factor in (1 / 3, 1 / 1.6, 1.6, 3))
            # The search takes steps of a quarter in the logarithm, so it can end a little short of the best.
            yield tuning("lengthscale", own, [each.leave_one_out_loss(data) for each in stretched], tolerance=1)

    def _stretched(self, given: Self, factor: float) -> Self:
        """With each lengthscale that `given` left out multiplied by `factor`."""
        leaves = (
            leaf.replaced(lengthscale=factor * np.array(leaf.lengthscale))
            if left.lengthscale is None and "lengthscale" in leaf.hyperparameters
            else leaf
            for leaf, left in zip(self.kernel.leaves, given.kernel.leaves, strict=True)
        )
        return self.replaced(kernel=self.kernel.rebuilt(leaves))

    def noise_posterior(self, misfit: float, df: int, rng: np.random.Generator, size: int) -> Draws:
        """σ²/λ is S/χ²(df), with S = (t − b)'(K + λI)⁻¹(t − b)."""
        assert self.penalty, "kernel ridge is not resolved"
        return {} if self.sigma else {"sigma": np.sqrt(self.penalty * misfit / rng.chisquare(df, size))}
