"""The mathematics: one file for each method, and the parts that they are made of. Installed as `zoo.models`."""

# ruff: noqa: I001 (the methods stand in the order that `zoo list` shows)
from .glm import GLM as GLM
from .least_squares import LeastSquares as LeastSquares
from .ridge import Ridge as Ridge
from .lasso import Lasso as Lasso
from .bayesian_linear import BayesianLinear as BayesianLinear
from .full_bayes import FullBayes as FullBayes
from .kernel_ridge import KernelRidge as KernelRidge
from .nadaraya_watson import NadarayaWatson as NadarayaWatson
from .gp import GP as GP
from .neural_net import NeuralNet as NeuralNet
from .horseshoe import Horseshoe as Horseshoe
from .robust import Robust as Robust

from . import engines as engines

from .parts.bases import (
    Basis as Basis,
    Fourier as Fourier,
    Polynomial as Polynomial,
    RadialBasis as RadialBasis,
    Sigmoid as Sigmoid,
    Spline as Spline,
)
from .parts.kernels.composition import Kernel as Kernel
from .parts.kernels.library import (
    SE as SE,
    Exponential as Exponential,
    Linear as Linear,
    Matern32 as Matern32,
    Matern52 as Matern52,
    MaternBlend as MaternBlend,
    Periodic as Periodic,
    PolynomialKernel as PolynomialKernel,
    RationalQuadratic as RationalQuadratic,
)
from .parts.priors import (
    Above as Above,
    Flat as Flat,
    Gamma as Gamma,
    HalfCauchy as HalfCauchy,
    HalfNormal as HalfNormal,
    InverseGamma as InverseGamma,
    LogFlat as LogFlat,
    LogNormal as LogNormal,
    Normal as Normal,
    OnSquare as OnSquare,
    Prior as Prior,
    prior as prior,
)

# For the workbench, and for writing a method of your own.
from .core.arrays import (
    Array as Array,
    Draws as Draws,
    as_arrays as as_arrays,
    as_inputs as as_inputs,
    centre_and_scale as centre_and_scale,
    chunks as chunks,
    count as count,
    spaced as spaced,
    spread_rows as spread_rows,
    thin as thin,
)
from .core.chains import ess_bulk as ess_bulk, ess_tail as ess_tail, mcse_mean as mcse_mean, r_hat as r_hat
from .core.comparison import Comparison as Comparison
from .core.inputs import Grouping as Grouping, Inputs as Inputs, Recoding as Recoding, Smooth as Smooth, Step as Step
from .core.lazy import Model as Model, pm as pm
from .core.method import (
    Labels as Labels,
    Method as Method,
    Posterior as Posterior,
    Problem as Problem,
    Referee as Referee,
    as_method as as_method,
    axes_in as axes_in,
    methods as methods,
    name_of as name_of,
)
from .core.mixture import Mixture as Mixture
from .core.observations import Extras as Extras, Observations as Observations, RowError as RowError, at_rows as at_rows
from .core.protocols import (
    Additive as Additive,
    Estimates as Estimates,
    Evidence as Evidence,
    FastForm as FastForm,
    HasEvidence as HasEvidence,
    HasMarginals as HasMarginals,
    Marginal as Marginal,
    OwnSampler as OwnSampler,
    PlansRefits as PlansRefits,
    PointEstimate as PointEstimate,
    SuggestsCoordinates as SuggestsCoordinates,
    Whitening as Whitening,
)
from .core.psis import good_k as good_k, smoothed as smoothed
from .core.sample import (
    ENSEMBLE as ENSEMBLE,
    Note as Note,
    Progress as Progress,
    Sample as Sample,
    Verdict as Verdict,
    in_chains as in_chains,
)
from .core.spec import Spec as Spec, require as require, require_count as require_count, suggestion as suggestion
from .parts.additive_model import AdditiveModel as AdditiveModel
from .parts.durations import days as days
from .parts.effects.groups import Group as Group
from .parts.effects.smooths import Curve as Curve
from .parts.families.choice import FAMILIES as FAMILIES, HasFamily as HasFamily
from .parts.families.family import Family as Family
from .parts.families.linked import Linked as Linked
from .parts.linear import LinearMethod as LinearMethod
from .parts.scaling import Scaling as Scaling
from .referees.quadrature import Quadrature as Quadrature
from .core.threads import cores as cores, in_threads as in_threads, one_blas_thread as one_blas_thread
