"""The net on its data: draws, predictions, the quantities that convergence is judged on, and least squares."""

import time
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Array, Draws, chunks
from ..method import Labels, Note, Posterior, Progress, Referee, Sample, in_chains
from ..mixture import Mixture
from .referees import output_layer

if TYPE_CHECKING:
    from ..neural_net import NeuralNet

PROBES = 12  # rows at which the function is monitored


class NetPosterior(Posterior):
    model: "NeuralNet"

    def __init__(self, model: "NeuralNet", X: Array, y: Array) -> None:
        super().__init__(model, X, y)
        self.net, (self.centre, self.scale) = model.layout, model.units
        self.x, self.t = model.standardised(X), (y - self.centre) / self.scale

    def draw(self, rng: np.random.Generator, chains: int, draws: int | None, progress: Progress) -> Sample:
        from .hmc import Plan, sample

        start = time.perf_counter()
        theta, stats = sample(self.net, self.x, self.t, rng, chains, Plan.of(self.net, len(self.t), draws), progress)
        theta = theta.reshape(-1, theta.shape[-1])
        named = self.net.named(theta)
        noise = (self.net.outputs(theta[part], self.x)[1].mean(axis=1) for part in chunks(len(theta), len(self.t)))
        named["sigma"] = self.scale * np.concatenate(list(noise))
        if self.net.student:
            named["df"] = 2 + named["df_excess"]
        return Sample(in_chains(named, chains), "hmc", stats, seconds={"sample": time.perf_counter() - start})

    def reported(self, draws: Draws) -> list[str]:
        return [name for name in ("sigma", "df", "relevance") if name in draws]

    @cached_property
    def probes(self) -> Array:
        """Training rows spread over the inputs: the most central, then each time the farthest from those chosen."""
        chosen, distance = [int(np.square(self.x).sum(axis=1).argmin())], np.full(len(self.x), np.inf)
        while True:
            distance = np.minimum(distance, np.square(self.x - self.x[chosen[-1]]).sum(axis=1))
            if len(chosen) == PROBES or not distance.any():
                return np.sort(chosen)
            chosen.append(int(distance.argmax()))

    def monitored(self, draws: Draws) -> Draws:
        parts = chunks(len(self.y), len(draws["sigma"]))
        fit = sum(self.predictive(self.X[rows], draws).component_logpdf(self.y[rows]).sum(axis=1) for rows in parts)
        f = self.predictive(self.X[self.probes], draws).loc
        return {"f": f, "sigma": draws["sigma"], "log_likelihood": np.asarray(fit)}

    def labels(self, features: Sequence[str]) -> Labels:
        return {"relevance": ("input", list(features)), "f": ("probe", [f"row {row}" for row in self.probes])}

    def notes(self, features: Sequence[str]) -> Sequence[Note]:
        text = (
            f"Convergence is judged in function space: on the function at {len(self.probes)} of the training rows, "
            "the noise and the log-likelihood. The weights are not identified, so their R-hat would mean nothing."
        )
        return [Note(text)]

    def predictive(self, X_new: Array, draws: Draws | None) -> Mixture:
        assert draws is not None
        f, noise = self.net.outputs(self.net.packed(draws), self.model.standardised(X_new))
        df = 2 + draws["df_excess"][:, None] if self.net.student else None
        return Mixture(self.centre + self.scale * f, self.scale * noise, df=df)

    def prior_functions(self, X_new: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        y = self.predictive(X_new, self.net.named(self.net.from_prior(rng, size)))
        return y.loc, np.sqrt(y.component_variance())

    @cached_property
    def _least_squares(self) -> Array:
        from .least_squares import least_squares

        return least_squares(self.net, self.x, self.t)

    def estimate(self) -> dict[str, Any]:
        """Least squares: layer k is φ(Wk·h + bk) on the inputs in their own units, and f is intercept + w·h."""
        at, theta, found = self.net.index, self._least_squares, {}
        weights = self.net.weights(theta)
        for k in range(len(self.model.layers)):
            found[f"W{k}"], found[f"b{k}"] = weights[at[f"z{k}"][:, :-1]], weights[at[f"z{k}"][:, -1]]
        found["W0"] /= np.array(self.model.scale)[:-1]
        found["b0"] -= found["W0"] @ np.array(self.model.centre)[:-1]
        return found | {
            "w": self.scale * weights[at["z_output"]],
            "intercept": self.centre + self.scale * float(theta[at["output_bias"]]),
            "sigma": float(np.sqrt(np.mean(np.square(self.y - self.point(self.X))))),
        }

    def point(self, X_new: Array) -> Array:
        f, _ = self.net.outputs(self._least_squares[None], self.model.standardised(X_new))
        return self.centre + self.scale * f[0]

    def referee(self) -> Referee:
        return output_layer(self)
