"""Ridge regression, as the mode of a posterior with a Gaussian prior on the weights.

    t ~ N(Φw, σ²I)        w ~ N(0, (σ²/λ)I)        w_MAP = (Φ'Φ + λI)⁻¹Φ't

w_MAP minimises ‖t − Φw‖² + λ‖w‖². Left out, λ minimises the exact leave-one-out squared error.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, as_arrays, chunks
from .bases import Basis
from .lazy import pm
from .linear.design import Blocks
from .linear.gaussian import Spectrum
from .linear.hierarchy import GaussianLinear, GaussianPosterior
from .linear.student import StudentPosterior
from .priors import Flat, Hyper, LogFlat, Normal, Prior, require_hyper


class Ridge(GaussianLinear):
    penalty: Hyper = None
    basis: Basis | None = None
    intercept: bool | Flat | Normal = True
    sigma: Hyper = None

    name = "ridge"
    title = "Ridge regression: a Gaussian prior on the weights"
    refereed_by = "(Φ'Φ+λI)⁻¹Φ't, Student's t"
    equations = (
        r"t_n \sim \mathcal{N}(b + w^\top \phi(x_n),\ \sigma^2)",
        r"w \sim \mathcal{N}(0,\ \sigma^2 I / \lambda), \quad p(b, \log\sigma) \propto 1",
        r"w_{\mathrm{MAP}} = (\Phi^\top \Phi + \lambda I)^{-1} \Phi^\top t",
    )
    flat_intercept = True

    def build(self, X: ArrayLike, y: ArrayLike) -> Any:
        given = self.condition(*as_arrays(X, y))
        with pm.Model() as model:
            penalty, sigma = given.hyper_variable("penalty"), given.hyper_variable("sigma")
            f = given.gaussian_function(alpha=None if self.penalty == 0 else penalty / sigma**2)
            pm.Normal("y", f, sigma, observed=pm.Data("t", given.y))
        return model

    def check(self) -> None:
        super().check()
        require_hyper("penalty", self.penalty, zero=True)
        require_hyper("sigma", self.sigma)

    @property
    def proper(self) -> bool:
        return (
            self.proper_intercept and self.penalty != 0 and all(getattr(h, "proper", 1) for h in self.hypers.values())
        )

    @property
    def tuned(self) -> tuple[str, ...]:
        return ("penalty",) if self.penalty is None else ()

    @property
    def hypers(self) -> dict[str, Hyper]:
        return {"penalty": self.penalty, "sigma": self.sigma or LogFlat()}

    def precisions(self, h: Mapping[str, Any]) -> tuple[Any, Any]:
        return h["penalty"] / h["sigma"] ** 2, h["sigma"] ** -2.0

    def reduce(self, blocks: Blocks, X: Array, y: Array) -> GaussianPosterior:
        spec, design = self.designed(blocks, standardised=self.penalty is None)
        spectrum = Spectrum.of(design, spec.intercept_prior(design), flat=self.penalty == 0)
        if self.penalty is None:
            spec = dataclasses.replace(spec, penalty=_best_penalty(spectrum, blocks))
        student = spec.hypers["sigma"] == LogFlat() and not spectrum.prior and not isinstance(spec.penalty, Prior)
        return (StudentPosterior if student else GaussianPosterior)(spec, X, y, spectrum)


def _best_penalty(spectrum: Spectrum, blocks: Blocks) -> float:
    """Leaving row n out turns its residual eₙ into eₙ/(1 − hₙ), and one SVD gives e and h for every λ."""
    design, s = spectrum.design, spectrum.s[spectrum.s > 0]
    if not len(s) or design.rows < 3:
        return 1.0

    def score(logs: Array) -> Array:
        shrink = 1 / (spectrum.s[:, None] ** 2 + np.exp(logs.T))
        weights, total = shrink * (spectrum.s * spectrum.q)[:, None], np.zeros(len(logs))
        for X, y in blocks:
            for rows in chunks(len(y), design.size + len(logs), 100_000):
                H = spectrum.rotated(X[rows])
                error = H @ weights - (y[rows] - design.scaling.y_centre - design.means[-1])[:, None]
                error /= 1 - design.intercept / design.rows - np.square(H, out=H) @ shrink
                total -= np.einsum("nk,nk->k", error, error)
        return total

    low, high = np.log(max(s.min() ** 2 / 1e6, s.max() ** 2 / 1e14)), np.log(s.max() ** 2 * 1e4)
    # Each pass over the rows is dear, so take the vertex of a parabola after two.
    for count in (40, 15):
        logs = np.linspace(low, high, count)
        scores = score(logs[:, None])
        best = int(np.clip(scores.argmax(), 1, count - 2))
        low, high = logs[best - 1], logs[best + 1]
    before, at, after = scores[best - 1 : best + 2]
    bend = 2 * at - before - after
    shift = np.clip((after - before) / (2 * bend), -1, 1) if bend > 0 else np.sign(after - before)
    return float(np.exp(logs[best] + shift * (high - low) / 2))
