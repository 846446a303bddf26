"""The net on its data: draws, when to stop, and least squares."""

import time
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...core.arrays import Array, Draws, chunks
from ...core.lazy import Model, pt
from ...core.method import Posterior
from ...core.protocols import Estimates, Whitening
from ...core.sample import Note, Progress, Sample, in_chains
from ...neural_net import NeuralNet
from ..convergence import mixing
from .layout import Layout

MAX_VALUES = 200_000_000


class NetPosterior(Posterior[NeuralNet]):
    def __init__(self, model: NeuralNet, X: Array, y: Array) -> None:
        super().__init__(model, X, y)
        self.net, (self.centre, self.scale) = Layout.of(model), model.units
        self.x, self.t = model.standardised(model.recoding(X)), (y - self.centre) / self.scale

    @cached_property
    def probes(self) -> Array:
        return self.model.probes(self.X)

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
        parts = (self.net.named(theta[part]) for part in chunks(len(theta), len(self.t)))
        noise = [np.mean(self.predictive(self.X, part).scale, axis=1) for part in parts]
        return self.net.named(theta) | {"sigma": np.concatenate(noise)}

    def _converged(self, theta: Array) -> bool:
        """By a margin, since chains that stop at the first sign of agreement flatter themselves."""
        watched = np.column_stack(list(self.model.monitored(self._named(theta), self.data).values()))
        ess, r_hat = mixing(watched.T.reshape(-1, *theta.shape[:2]))
        return ess > 500 and r_hat < 1.008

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

    def coordinates(self, model: Model) -> Sequence[Whitening]:
        """Each weight in units of its prior sd."""
        variables = [x for x in model.free_RVs if x.name.startswith(("weights", "biases", "output_w", "noise_w"))]
        sds = [pt.broadcast_to(x.owner.op.dist_params(x.owner)[1], x.type.shape).ravel() for x in variables]
        return [Whitening((x.name,), scale=sd) for x, sd in zip(variables, sds, strict=True)]

    def notes(self, features: Sequence[str]) -> Sequence[Note]:
        text = (
            f"Convergence is judged in function space: on the function at {len(self.probes)} of the training rows, "
            "the noise and the log-likelihood. The weights are not identified, so their R-hat would mean nothing."
        )
        return [Note(text)]

    @cached_property
    def _least_squares(self) -> Draws:
        from .least_squares import least_squares

        return least_squares(self.net, self.x, self.t)

    def estimate(self) -> Estimates:
        """Least squares: layer k is φ(Wk·h + bk) on the inputs in their own units, and f is intercept + w·h."""
        weights, found = {name: values[0] for name, values in self._least_squares.items()}, {}
        for k in range(len(self.model.layers)):
            found[f"W{k}"], found[f"b{k}"] = weights[f"weights{k}"].copy(), weights[f"biases{k}"].copy()
        found["W0"] /= np.array(self.model.scale)[:-1]
        found["b0"] -= found["W0"] @ np.array(self.model.centre)[:-1]
        M = self.model.recoding.matrix(self.X.shape[1])
        found["W0"], found["b0"] = found["W0"] @ M[1:, 1:].T, found["b0"] + found["W0"] @ M[0, 1:]
        return found | {
            "w": self.scale * weights["output_weights"],
            "intercept": self.centre + self.scale * float(weights["output_bias"]),
            "sigma": float(np.sqrt(np.mean(np.square(self.y - self.point(self.X))))),
        }

    def point(self, X_new: Array) -> Array:
        return self.predictive(X_new, self._least_squares).loc[0]
