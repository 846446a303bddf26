"""Expectation propagation for a Gaussian process with a family.

With the sites as observations whose errors are known, any solver of the Gaussian family serves. A cavity is then just
a leave-one-out prediction. Sweeps over the sites alternate with steps up the hyperparameters' posterior.
"""

import numpy as np

from ...core.arrays import Array
from ...core.observations import Observations
from ...core.sample import Progress
from ...core.threads import one_blas_thread
from ...gp import GP
from ...parts.families.family import Parameters
from ...parts.hyperparameters import Hyperparameters
from ...parts.inducing import Neighbours
from ...parts.noise import RowNoise
from .choice import DENSE_ROWS, PILOT_ROWS, settled
from .modes import LogPosterior, Mode, climb, find_modes
from .process import Process
from .sites import Gaussians, Tilted
from .system import Choice, System

STEP = 0.85  # all the sites move at once, and a whole step can overshoot
MOST_ROUNDS, MOST_SWEEPS = 15, 12
STILL = 0.03  # posterior sds, by which a sweep may still move f
REACH = 64  # the most neighbours that a cavity is predicted from


class Propagation:
    """The `sites`, and the hyperparameters that they were set at: the kernel's θ and the family's `h`."""

    def __init__(self, spec: GP, data: Observations, pilot: "Propagation | None" = None) -> None:
        """From each row's own value or, given a `pilot` on a few of the rows, from what that predicts."""
        self.spec, self.data, self.covariance = spec, data, spec.covariance(data.X)
        self.dispersion, start = Hyperparameters(spec.dispersion), spec.distribution.start(data)
        guesses = {"df": 6.0, "shape": 5.0, "sigma": float(start.std() or 1) / 2}
        self.h: Parameters = pilot.h if pilot else self.dispersion.typical(guesses)
        self.modes: list[Mode] = pilot.modes if pilot else []
        slope, curvature = spec.distribution.derivatives(start, self.h, data)
        self.sites = Gaussians(start + slope / curvature, 1 / curvature)
        self._widest, self._process = 1e4 * float(np.median(self.sites.variance)), list[Process]()
        if pilot:
            cavity = Gaussians(*(x[0] for x in pilot.process(pilot.sites).latent(self.theta[None], data.X)))
            for _ in range(4):
                self.sites = Tilted(spec.distribution, data, self.h, cavity, self.sites).matched(1, self._widest)[0]

    @property
    def theta(self) -> Array:
        return self.covariance.at(self.modes[0].centre) if self.modes else self.covariance.fixed

    def system(self, sites: Gaussians) -> System:
        mean = self.spec.mean_for(self.data.y)
        return System(self.covariance, mean, self.data.X, sites.mean, RowNoise(1.0, sites.variance))

    def process(self, sites: Gaussians) -> Process:
        system, choice = self.system(sites), self.spec.solver
        if not self._process:
            if isinstance(choice, Neighbours):
                choice = choice.replaced(reach=min(choice.reach, max(REACH, choice.size)))
            self._process.append(system.process(choice))
        solver = self._process[0].solver
        R = np.column_stack([solver.R[:, :-1], sites.mean - system.mean.offset])
        return Process(solver.renewed(R, system.noise), system.mean)

    def tilted(self, process: Process, sites: Gaussians, theta: Array, h: Parameters) -> Tilted:
        error, variance = (x[0] for x in process.held_out(theta[None], np.arange(len(self.data))))
        cavity = Gaussians(sites.mean - error, (variance - sites.variance).clip(1e-10 * sites.variance))
        return Tilted(self.spec.distribution, self.data, h, cavity, sites)

    def converged(self, theta: Array, h: Parameters, sweeps: int = MOST_SWEEPS) -> tuple[Tilted, Process, bool]:
        """Sweeps at these hyperparameters, from the present sites, which are left as they are."""
        sites = self.sites
        for done in range(sweeps):
            tilted = self.tilted(process := self.process(sites), sites, theta, h)
            sites, moved = tilted.matched(STEP if done < 5 else STEP / 2, self._widest)
            if moved < STILL:
                break
        return tilted, process, moved < 5 * STILL

    def log_evidence(self, theta: Array, h: Parameters) -> float:
        """log p(y | θ, h), but for terms in y alone, with sites that were set there."""
        tilted, process, _ = self.converged(theta, h, sweeps=4)
        return float(process.log_likelihood(theta[None])[0]) + tilted.correction

    def run(self, progress: Progress = lambda done: None) -> "Propagation":
        """To the mode of the hyperparameters."""
        with one_blas_thread():
            if self.covariance.hypers and not self.modes:
                self.modes = find_modes(LogPosterior(self.process(self.sites)))
            for done in range(MOST_ROUNDS):
                tilted = self.converged(self.theta, self.h, sweeps=2)[0]
                self.sites, moved = tilted.matched(STEP, self._widest)
                gain = self._climb_dispersion(tilted) + self._climb_kernel()
                progress(1 - 0.75 ** (done + 1))
                if gain < 0.01 and moved < 3 * STILL:
                    break
            self.final, _, self.is_still = self.converged(self.theta, self.h)
            self.sites = self.final.sites
        return self

    def _climb_kernel(self) -> float:
        if not self.modes:
            return 0.0
        posterior, best = LogPosterior(self.process(self.sites)), self.modes[0]
        found = climb(posterior, best.centre, best.root, [], 15, 0.05) or best
        self.modes = [found, *self.modes[1:]]
        return found.height - float(posterior(best.centre[None])[0])

    def log_dispersion(self, tilted: Tilted, U: Array) -> Array:
        """The log posterior of the family's parameters, in their coordinates, with the cavities held."""
        values = self.dispersion.at(U)
        with np.errstate(all="ignore"):
            scores = [tilted.log_score({name: x[k] for name, x in values.items()}) for k in range(len(U))]
        return np.nan_to_num(scores + self.dispersion.log_prior(U), nan=-np.inf, neginf=-np.inf)

    def _climb_dispersion(self, tilted: Tilted) -> float:
        from scipy.optimize import minimize

        if not self.dispersion:
            return 0.0
        start = self.dispersion.coordinates(self.h)
        height = self.log_dispersion(tilted, start[None])[0]

        def loss(u: Array) -> float:
            return float(height - self.log_dispersion(tilted, u[None])[0]) / len(self.data)

        found = minimize(loss, start, bounds=np.add.outer(start, [-0.7, 0.7]), options={"maxiter": 4, "gtol": 1e-5})
        self.h = {name: float(x[0]) for name, x in self.dispersion.at(found.x[None]).items()}
        return -found.fun * len(self.data)


def piloted(spec: GP, data: Observations) -> Propagation:
    """Ready to `run`. On many rows it starts from a fit to a few."""
    if len(data) <= DENSE_ROWS:
        return Propagation(spec, data)
    few = data.take(np.random.default_rng(0).choice(len(data), PILOT_ROWS, replace=False))
    return Propagation(spec, data, Propagation(spec.replaced(solver="dense"), few).run())


def settled_for_family(spec: GP, data: Observations) -> Choice:
    """The solver is chosen for the first sites. Its error is measured again on the last."""
    if not isinstance(spec.solver, str):
        return spec.solver
    start = piloted(spec, data)
    return settled(spec.solver, start.system(start.sites), sweeping=True)
