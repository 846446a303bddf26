"""The closed form that least squares, ridge and the Bayesian linear methods share.

    t ~ N(Φw, I/β)        w ~ N(0, I/α)        w | t ~ N(m, S)        S⁻¹ = αI + βΦ'Φ        m = βSΦ't

    log p(t | α, β) = (M log α + N log β − log det S⁻¹ − β‖t − Φm‖² − α‖m‖²)/2 + a constant

A prior is as good as extra rows of data, so one QR of [√β Φ | √β t] over [√α I | 0] gives all three: its triangle R has
R'R = S⁻¹, and its last element is the misfit. Hyperparameters that have priors are integrated out by quadrature.
A row with a weight is first multiplied by its root.
"""

from collections.abc import Mapping
from typing import Self

import numpy as np

from ..core.arrays import Array, Draws, chunks, count
from ..core.lazy import Tensor
from ..core.method import Problem, Referee
from ..core.mixture import Mixture
from ..core.observations import Observations
from ..core.protocols import Marginal
from ..parts.linear import LinearMethod, on_columns, root_weights
from ..parts.matrices import applied
from .quadrature import Quadrature

MOST_CELLS = 200_000  # rows × terms on which NUTS samples the model
MOST_TERMS = 60  # each of the referee's draws costs their cube


class GaussianLinear(LinearMethod):
    """A linear method with Gaussian weights and noise. A subclass says how its hyperparameters give α and β.

    Among its `hypers`, that of the weights comes first.
    """

    accepts = ("weights", "se", "offset")

    def precisions[T: (Array, Tensor)](self, h: Mapping[str, T]) -> tuple[T, T]:
        """α, which is 0 for a flat prior, and β."""
        raise NotImplementedError

    def noise(self, h: Draws) -> dict[str, Array]:
        return {"sigma": h["sigma"] if "sigma" in h else h["beta"] ** -0.5}

    def prior_weights(self, h: Draws, rows: int, rng: np.random.Generator) -> Array:
        return rng.normal(size=(count(h), self.terms.size)) / np.sqrt(self.precisions(h)[0])[:, None]

    def log_prior(self, draws: Draws, data: Observations) -> Array | None:
        """Where α has no prior of its own, that of the weights is the top level."""
        top = super().log_prior(draws, data)
        if self.flat_weights or "w" not in draws or next(iter(self.hypers)) in self.hyperparameters.priors:
            return top
        alpha = self.precisions(self.hyperparameters.filled(draws, count(draws)))[0]
        u = applied(self.terms.prior_map, draws["w"])
        squares = np.einsum("km,km->k", u, u)
        return (self.terms.size * np.log(alpha) - alpha * squares) / 2 + (0 if top is None else top)

    def log_evidence(self, data: Observations) -> float:
        """Up to a constant, where every hyperparameter is a number."""
        return float(_Weights(self, data).given(np.empty((1, 0)))[2][0])

    def solvable(self, problem: Problem[Self]) -> Problem[Self]:
        if self.terms.size > MOST_TERMS:
            problem = on_columns(problem, np.arange(MOST_TERMS), f"on the first {MOST_TERMS} terms")
        return problem.method.on_cells(problem, MOST_CELLS)

    def referee(self, data: Observations) -> Referee:
        hypers, weights, (model, probes) = self.hyperparameters, _Weights(self, data), self.probed(data)
        outputs = _outputs(self, probes)
        nodes, mass = np.empty((1, 0)), np.ones(1)
        marginals: dict[str, Marginal] = {}
        if hypers:
            grid = Quadrature.over(lambda U: weights.given(U)[2] + hypers.log_prior(U), *_box(self, weights), 1e-7)
            (nodes, mass), marginals = grid.rule(lost=1e-9), grid.marginals(hypers)
        m, R, _ = weights.given(nodes)
        for name, A in outputs.items():
            sd = np.linalg.norm(np.linalg.solve(R.mT, A.T), axis=1)
            marginals[name] = Mixture(m @ A.T, sd, weight=mass[:, None])

        def draw(rng: np.random.Generator, size: int) -> Draws:
            U = grid.interpolated.draw(rng, size) if hypers else np.empty((size, 0))
            v = rng.normal(size=(size, m.shape[1]))
            for part in chunks(size, R[0].size):
                mean, root, _ = weights.given(U[part] if hypers else nodes)
                v[part] = mean + np.linalg.solve(root, v[part, :, None])[..., 0]
            made = {name: v @ A.T for name, A in outputs.items()}
            return made | ({"intercept": v[:, 0]} if "intercept" in made else {}) | hypers.free(U)

        return Referee(model, draw, marginals)


class _Weights:
    """The Gaussian posterior of v = (intercept, w), given the hyperparameters."""

    def __init__(self, method: GaussianLinear, data: Observations) -> None:
        self.method, self.rows, terms = method, len(data), method.terms
        ones, data = np.ones((len(data), int(terms.intercept))), method.weighted(data)
        self.data = np.linalg.qr(root_weights(data)[:, None] * np.column_stack([ones, terms(data.X), data.y]), mode="r")
        self.prior = np.pad(terms.to_prior, ((0, 0), (ones.shape[1], 1)))
        self.intercept = np.zeros((1, self.data.shape[1]))
        if stated := method.intercept_prior():
            mean, sd, centre = stated
            self.intercept[0] = np.array([1, *centre, mean]) / sd

    def given(self, U: Array) -> tuple[Array, Array, Array]:
        """m, R and the log evidence at each point of the hyperparameters."""
        alpha, beta = self.method.precisions(self.method.hyperparameters.at(U))
        rows = [np.sqrt(beta)[:, None, None] * self.data, np.sqrt(alpha)[:, None, None] * self.prior]
        padding = np.zeros((len(U), 1, self.data.shape[1]))
        whole = np.linalg.qr(np.concatenate([*rows, self.intercept + padding, padding], axis=1), mode="r")
        R, projected, misfit = whole[:, :-1, :-1], whole[:, :-1, -1:], whole[:, -1, -1] ** 2
        log_det = 2 * np.log(np.abs(R.diagonal(axis1=1, axis2=2))).sum(axis=1)
        volume = self.rows * np.log(beta) + (0 if self.method.flat_weights else len(self.prior) * np.log(alpha))
        return np.linalg.solve(R, projected)[..., 0], R, (volume - log_det - misfit) / 2


def _outputs(method: GaussianLinear, probes: Array) -> dict[str, Array]:
    """The matrix that takes v to each quantity that is compared."""
    terms, first = method.terms, int(method.terms.intercept)
    identity = np.eye(first + terms.size)
    outputs = {"intercept": identity[:first], "w": identity[first:]}
    outputs["f"] = np.column_stack([np.ones((len(probes), first)), terms(probes)])
    return {name: A for name, A in outputs.items() if len(A)}


def _box(method: GaussianLinear, weights: _Weights) -> tuple[Array, Array]:
    """A first box for the quadrature: noise up to the target's whole spread, and any strength of prior."""
    spread, weight = method.terms.scaling.noise_scale, method.terms.scaling.weight
    noise = np.log([max(abs(weights.data[-1, -1]) / np.sqrt(weights.rows), spread / 1e3) / 3, 3 * spread])
    strength = np.array([-25.0, 25.0]) + np.log(weight)
    ends = {"sigma": noise, "beta": -2 * noise[::-1], "penalty": strength, "alpha": strength - 2 * np.log(spread)}
    low, high = np.array([ends[name] for name in method.hyperparameters.priors]).T
    return low, high
