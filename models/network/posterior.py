"""The net on its data: draws, predictions, the quantities that convergence is judged on, and least squares."""

import time
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Array, Draws, chunks
from ..method import Labels, Note, Posterior, Progress, Referee, Sample, in_chains
from ..mixture import Mixture
from ..priors import LogNormal
from .layout import LEAST_DF, LOG_NORMAL
from .referees import output_layer

if TYPE_CHECKING:
    from ..neural_net import NeuralNet

MAX_VALUES = 200_000_000
PROBES = 12  # rows at which the function is monitored


class NetPosterior(Posterior):
    model: "NeuralNet"

    def __init__(self, model: "NeuralNet", X: Array, y: Array) -> None:
        super().__init__(model, X, y)
        self.net, (self.centre, self.scale) = model.layout, model.units
        self.x, self.t = model.standardised(X), (y - self.centre) / self.scale

    def draw(self, rng: np.random.Generator, chains: int, draws: int | None, progress: Progress) -> Sample:
        from .gradient import Target
        from .hmc import Plan, sample

        start, plan = time.perf_counter(), Plan.of(self.net, len(self.t), draws)
        if chains * plan.draws * self.net.prior.shape[1] > MAX_VALUES:
            raise ValueError(f"neural-net keeps at most {MAX_VALUES:,} chains × draws × weights; ask for fewer draws")
        targets = [Target.of(self.net, self.x, self.t) for _ in range(chains)]
        theta, stats = sample(self.net, targets, rng, plan, self._converged, progress)
        named = self._named(theta)
        notes, seconds = self._disagreement(named, chains), {"sample": time.perf_counter() - start}
        return Sample(in_chains(named, chains), "hmc", stats, notes=notes, seconds=seconds)

    def _named(self, theta: Array) -> Draws:
        """The textbook model's variables, from θ as chain × draw × element."""
        theta = theta.reshape(-1, theta.shape[-1])
        noise = (self.net.outputs(theta[part], self.x)[1].mean(axis=1) for part in chunks(len(theta), len(self.t)))
        named = self.net.named(theta) | {"sigma": self.scale * np.concatenate(list(noise))}
        return named | ({"df": LEAST_DF + named["df_excess"]} if self.net.student else {})

    def _converged(self, theta: Array) -> bool:
        """By a margin, since chains that stop at the first sign of agreement flatter themselves."""
        from arviz_stats.base import array_stats

        watched = np.column_stack(list(self.monitored(self._named(theta)).values())).T.reshape(-1, *theta.shape[:2])
        ess = array_stats.ess(watched), array_stats.ess(watched, method="tail", prob=(0.05, 0.95))
        return bool(np.min(ess) > 500 and (len(theta) == 1 or array_stats.rhat(watched).max() < 1.008))

    def _disagreement(self, draws: Draws, chains: int) -> tuple[Note, ...]:
        """What it costs the predictions if the chains have found different functions."""
        if chains == 1:
            return ()
        y = self.predictive(self.X[self.probes], draws)
        f = y.loc.reshape(chains, -1, len(self.probes))
        between = f.mean(axis=1).var(axis=0, ddof=1)
        apart = between > 0.1 * f.var(axis=1).mean(axis=0)  # an R-hat of 1.05
        if not apart.any():
            return ()
        error = np.sqrt(between / chains) / y.std()
        text = (
            f"The chains disagree about the function at {apart.sum()} of {len(apart)} rows, so they are an ensemble of "
            f"nets rather than a sample of the whole posterior. That leaves an error in a prediction of about "
            f"{np.median(error):.0%} of its sd, and of {error.max():.0%} at the worst of these rows. "
            "Trust the fit as far as it scores on held-out rows."
        )
        return (Note(text, "inconclusive"),)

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
        f = self.predictive(self.X[self.probes], draws).loc
        return {"f": f, "sigma": draws["sigma"], "log_likelihood": self.log_likelihood(draws)}

    def log_prior(self, draws: Draws) -> Array:
        each = [LogNormal(*LOG_NORMAL[name]).logpdf(draws[name]) for name in self.net.shapes if name in LOG_NORMAL]
        return np.column_stack(each).sum(axis=1)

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
        df = LEAST_DF + draws["df_excess"][:, None] if self.net.student else None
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
