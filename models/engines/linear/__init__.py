"""The engines of the methods that are linear in their weights. One QR of the rows serves them all."""

from ...bayesian_linear import BayesianLinear
from ...core.method import ENGINES, Engine
from ...core.observations import Observations
from ...full_bayes import FullBayes
from ...horseshoe import Horseshoe
from ...lasso import Lasso
from ...least_squares import LeastSquares
from ...parts.linear import LinearMethod
from ...parts.priors import LogFlat
from ...referees.gaussian import GaussianLinear
from ...ridge import Ridge
from . import gibbs, horseshoe
from .design import Stream, designed
from .gaussian import GaussianPosterior
from .lasso import LassoPosterior
from .posterior import LinearPosterior
from .spectrum import Spectrum
from .student import LeastSquaresPosterior, StudentPosterior
from .tuning import best_penalty, best_precisions


def _gaussian(model: GaussianLinear, data: Observations, stream: Stream | None = None) -> GaussianPosterior:
    """The posterior given `data`, or given a whole stream of which they are the rows held in memory."""
    spec, design = designed(model, data, stream)
    spec = spec.with_defaults(data.y)
    spectrum = Spectrum.of(design, design.intercept_prior(spec), spec.flat_weights)
    if isinstance(spec, Ridge) and spec.tuned:
        spec = spec.replaced(penalty=best_penalty(spectrum, stream or [spec.weighted(data)]))
    if isinstance(spec, BayesianLinear) and spec.tuned:
        spec = spec.replaced(**best_precisions(spec, spectrum))
    # Where σ alone is free, and every variance is in proportion to σ², it integrates out exactly.
    if spec.hyperparameters.priors == {"sigma": LogFlat()} and not spectrum.prior and not isinstance(spec, FullBayes):
        return (LeastSquaresPosterior if isinstance(spec, LeastSquares) else StudentPosterior)(spec, data, spectrum)
    return GaussianPosterior(spec, data, spectrum)


_GAUSSIAN = Engine(_gaussian, absorb=lambda model, blocks, first: _gaussian(model, first, Stream(blocks, first)))
ENGINES.update(dict.fromkeys([LeastSquares, Ridge, BayesianLinear, FullBayes], _GAUSSIAN))
ENGINES[Lasso] = Engine(LassoPosterior.of, seconds=gibbs.seconds)
ENGINES[Horseshoe] = Engine(horseshoe.condition, seconds=gibbs.seconds)
ENGINES[LinearMethod] = Engine(LinearPosterior.of)  # finds the scaling for a linear method of the user's own
