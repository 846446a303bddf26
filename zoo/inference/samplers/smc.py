"""PyMC's sequential Monte Carlo: particles from the prior, tempered by stages to the posterior."""

import functools
import warnings
from typing import TYPE_CHECKING

import numpy as np

from zoo.models import Draws, Model, Note, Sample

from .run import Run

if TYPE_CHECKING:
    from pymc.smc.kernels import IMH

LEAST_PARTICLES = 500  # fewer cannot estimate a proposal's covariance
EVIDENCE_SPREAD = 1.0  # nats between independent runs
LEAST_ACCEPTANCE = 0.1


def smc(run: Run, particles: int | None = None, threshold: float = 0.5, correlation_threshold: float = 0.01) -> Sample:
    """Each "chain" is an independent run, so R-hat compares runs."""
    chains, draws = run.chains, run.draws
    particles = particles or max(draws, LEAST_PARTICLES)
    vectors, evidence, acceptance = [], [], []
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            kernel = _kernel(run.model, run.density.structure)
            kernel.draws, kernel.threshold, kernel.correlation_threshold = particles, threshold, correlation_threshold
            run.ready()
            for chain, rng in enumerate(np.random.default_rng(run.seed).spawn(chains)):
                kernel.initialize(None, rng)
                kernel.likelihood_logp[np.isnan(kernel.likelihood_logp)] = -np.inf  # overflow, far out in the prior
                run.densities += particles
                while kernel.beta < 1:
                    kernel.update_beta_and_weights()
                    kernel.step()
                    run.densities += particles * (kernel.n_steps - 1)
                    run.progress((chain + kernel.beta) / chains)
                # Copies of one particle stay side by side, where an ESS sees them.
                chosen = np.sort(rng.choice(particles, draws, replace=draws > particles))
                vectors.append(kernel.tempered_posterior[chosen])
                evidence.append(kernel.log_marginal_likelihood)
                acceptance.append(kernel.acc_rate)
    except NotImplementedError as error:
        raise ValueError(f"smc starts from draws of the prior, which this model cannot give: {error}") from None
    except (ValueError, np.linalg.LinAlgError) as error:
        raise ValueError(f"smc's particles collapsed ({str(error).splitlines()[0]:.80}); use nuts") from None
    return run.finished(np.array(vectors), notes=[_trust(evidence, min(acceptance))])


@functools.lru_cache(maxsize=1)
def _kernel(model: Model, structure: object) -> "IMH":
    """PyMC's kernel, compiled once. As it comes, it compiles the prior and copies both densities for each chain."""
    from pymc.initial_point import make_initial_point_expression
    from pymc.pytensorf import compile, reseed_rngs
    from pymc.smc.kernels import IMH
    from pytensor.tensor.random.type import RandomGeneratorType

    # PyMC would start every particle at a variable's initval, and the weights assume draws of the prior.
    expression = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies={},
        default_strategy="prior",
        return_transformed=True,
    )
    prior = compile([], expression)

    class Kernel(IMH):
        def set_rng(self, rng: np.random.Generator) -> None:
            shared = (x for f in (prior, self.prior_logp_func, self.likelihood_logp_func) for x in f.get_shared())
            reseed_rngs([x for x in shared if isinstance(x.type, RandomGeneratorType)], int(rng.integers(2**31)))

        def initialize_population(self) -> Draws:
            values = zip(*(prior() for _ in range(self.draws)), strict=True)
            return dict(zip(self._prior_var_names, map(np.array, values), strict=True))

    kernel = Kernel(draws=2, model=model, random_seed=0)
    kernel.initialize(None, np.random.default_rng(0))  # Numba compiles at the first call
    return kernel


def _trust(evidence: list[float], acceptance: float) -> Note:
    spread = np.ptp(evidence)
    text = f"SMC accepted {acceptance:.0%} of its last moves"
    if len(evidence) > 1:
        text += f", and its runs differ by up to {spread:.2g} nats on the log evidence"
    if spread > EVIDENCE_SPREAD or acceptance < LEAST_ACCEPTANCE:
        return Note(f"{text}: it has too few particles for this posterior.", "inconclusive")
    return Note(f"{text}.")
