"""The net on its data: draws, when to stop, and least squares."""

import dataclasses
import math
import time
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...core.arrays import Array, Draws, chunks, spaced, thin
from ...core.lazy import Model, pt
from ...core.method import Posterior
from ...core.observations import Observations
from ...core.protocols import Estimates, Refits, Whitening
from ...core.sample import ENSEMBLE, Note, Progress, Sample, in_chains
from ...neural_net import NeuralNet
from ..convergence import mixing
from .layout import Layout
from .plan import DRAWS, Plan, gradient_microseconds

MAX_VALUES = 200_000_000
STABLE, STABILITY_ROWS = 0.1, 400  # predictive sds by which a rerun may move a typical prediction
MARGIN = 0.8  # runs are added until this far inside the limit, since any one rerun may move more than is typical
ALIKE = 0.025  # runs this close leave nothing for more of them to average out
REFIT_DRAWS, LEFT_OUT = 100, 10  # a refit leaves out about one row in this many


class NetPosterior(Posterior[NeuralNet]):
    def __init__(self, model: NeuralNet, data: Observations) -> None:
        super().__init__(model, data.X, data.y, **data.extras)
        self.net, (self.centre, self.scale) = Layout.of(model), model.units
        self.standardised = dataclasses.replace(data, X=model.standardised(model.recoding(data.X)))

    def draw(self, rng: np.random.Generator, chains: int, draws: int | None, progress: Progress) -> Sample | Note:
        """Chains that agree are a sample of the posterior. By default, those that do not become an ensemble."""
        from .ensemble import sample
        from .gradient import Target

        if not self.net.is_gaussian:
            return Note("The net's own sampler needs a log-normal prior on df or shape, so NUTS ran instead.")
        start, targets = time.perf_counter(), [Target.of(self.net, self.standardised) for _ in range(chains)]
        microseconds = gradient_microseconds(len(self.y), self.net.prior.shape[1], bool(targets[0].likelihood))
        plan = Plan.of(len(self.y), self.net.widths, microseconds, draws)
        if chains * plan.draws * self.net.prior.shape[1] > MAX_VALUES:
            raise ValueError(f"neural-net keeps at most {MAX_VALUES:,} chains × draws × weights; ask for fewer draws")

        def enough(theta: Array) -> bool:
            if plan.long and self._converged(theta):
                return True
            rounds = theta.shape[1]
            if rounds < (plan.rounds if plan.long else 2):
                return False
            return bool(np.median(self._shifts(theta)) < (MARGIN * STABLE if rounds >= plan.rounds else ALIKE))

        theta, stats = sample(self.net, targets, rng, plan, enough, progress)
        as_chains = draws is not None or (plan.long and self._converged(theta))
        sampler, notes = ("hmc", ()) if as_chains else (ENSEMBLE, self._stability(theta))
        stats = {name: x.reshape(chains, -1) for name, x in stats.items()}
        made = in_chains(self._named(theta), chains)
        return Sample(made, sampler, stats, notes=notes, seconds={"sample": time.perf_counter() - start})

    def _named(self, theta: Array) -> Draws:
        """The textbook model's variables, from θ with any leading axes."""
        theta = theta.reshape(-1, theta.shape[-1])
        if not self.net.noise:
            return self.net.named(theta)
        parts = (self.net.named(theta[part]) for part in chunks(len(theta), len(self.y)))
        noise = [np.mean(self.predictive(self.X, part).scale, axis=1) for part in parts]
        return self.net.named(theta) | {"sigma": np.concatenate(noise)}

    def _converged(self, theta: Array) -> bool:
        """By a margin, since chains that stop at the first sign of agreement flatter themselves."""
        watched = np.column_stack(list(self.model.monitored(self._named(theta), self.data).values()))
        ess, r_hat = mixing(watched.T.reshape(watched.shape[1], len(theta), -1))
        return ess > 500 and r_hat < 1.008

    def _shifts(self, theta: Array) -> Array:
        """At some training rows. The unit is the noise's sd, which no disagreement between runs can inflate."""
        from .ensemble import rerun_shift

        rows = spaced(len(self.y), STABILITY_ROWS)
        runs = [self.likelihood(rows, thin(self.net.named(run), 100)) for chain in theta for run in chain]
        noise = np.mean([y.average(y.component_variance()) for y in runs], axis=0)
        return rerun_shift(np.array([y.mean() for y in runs]), np.sqrt(noise))

    def _stability(self, theta: Array) -> tuple[Note, ...]:
        """The verdict on an ensemble, and its scope."""
        shifts, runs = self._shifts(theta), theta.shape[0] * theta.shape[1]
        if not np.isfinite(shifts).all():
            return (Note("The predictions are not finite in some runs, so they cannot be stable.", "fail"),)
        typical, high = np.quantile(shifts, [0.5, 0.9])
        moves = (
            f"another seed would move the predictive mean by about {typical:.2f} of its sd on a typical row (the "
            f"limit is {STABLE}), and by {high:.2f} or more on one row in ten."
        )
        scope = Note(
            f"The fit is an equal mixture of {runs} runs from random starts. The verdict covers the "
            "predictive mean at rows like the training rows. It does not cover extrapolation or the parameters, and "
            "does not say that the draws are the whole posterior."
        )
        if typical < STABLE:
            return Note(f"The predictions are stable: {moves}"), scope
        more = f"Fit again with {math.ceil(len(theta) * (1.2 * typical / STABLE) ** 2)} chains."
        return Note(f"The predictions are unstable: {moves} {more}", "fail"), scope

    def refits(self, rows: int, sample: Sample) -> Refits:
        """Short runs: in all at most twice the fit's own, and on a large table a fraction of them."""
        length = sample.draws["output_bias"].shape[1]
        if sample.sampler != ENSEMBLE:
            return Refits(folds=rows, draws=min(length, REFIT_DRAWS))
        return Refits(folds=min(math.ceil(LEFT_OUT * rows / len(self.y)), max(2 * length // DRAWS, 2)), draws=DRAWS)

    def coordinates(self, model: Model) -> Sequence[Whitening]:
        """Each weight in units of its prior sd."""
        variables = [x for x in model.free_RVs if x.name.startswith(("weights", "biases", "output_w", "noise_w"))]
        sds = [pt.broadcast_to(x.owner.op.dist_params(x.owner)[1], x.type.shape).ravel() for x in variables]
        return [Whitening((x.name,), scale=sd) for x, sd in zip(variables, sds, strict=True)]

    def notes(self, features: Sequence[str]) -> Sequence[Note]:
        return [Note("The weights are not identified, so the fit is judged in function space.")]

    @cached_property
    def _without_alpha(self) -> "NetPosterior":
        """Least squares has no prior, and from a fixed start it gets far only on standardised data."""
        model = self.model.replaced(alpha=None, centre=None, scale=None, spread=1.0)
        return NetPosterior(model.resolve(self.X, self.y, **self.extras), self.data)

    @cached_property
    def _least_squares(self) -> Draws:
        from .least_squares import least_squares

        return least_squares(self.net, self.standardised)

    def estimate(self) -> Estimates:
        """Least squares: layer k is φ(Wk·h + bk) on the inputs in their own units, and f is intercept + w·h."""
        if self.model.alpha:
            return self._without_alpha.estimate()
        weights, found = {name: values[0] for name, values in self._least_squares.items()}, {}
        for k in range(len(self.model.layers)):
            found[f"W{k}"], found[f"b{k}"] = weights[f"weights{k}"].copy(), weights[f"biases{k}"].copy()
        found["W0"] /= np.array(self.model.scale)[:-1]
        found["b0"] -= found["W0"] @ np.array(self.model.centre)[:-1]
        M = self.model.recoding.matrix(self.X.shape[1])
        found["W0"], found["b0"] = found["W0"] @ M[1:, 1:].T, found["b0"] + found["W0"] @ M[0, 1:]
        residuals = self.model.distribution.start(self.data) - self.point(self.X)
        spread = {"sigma": float(np.sqrt(np.mean(self.extras.get("weights", 1) * residuals**2)))}
        return found | {
            "w": self.scale * weights["output_weights"],
            "intercept": self.centre + self.scale * float(weights["output_bias"]),
            **(spread if self.net.noise else {}),
        }

    def point(self, X_new: Array) -> Array:
        own = self._without_alpha if self.model.alpha else self
        return own.predictive(X_new, own._least_squares).loc[0]
