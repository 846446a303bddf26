"""The mathematics: bases, kernels, priors and one file for each method. Installed as `zoo.models`."""

# ruff: noqa: I001 (the methods stand in the order that `zoo list` shows)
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

from .bases import (
    Basis as Basis,
    Fourier as Fourier,
    Polynomial as Polynomial,
    RadialBasis as RadialBasis,
    Sigmoid as Sigmoid,
    Spline as Spline,
)
from .kernels import (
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
from .process.composition import Kernel as Kernel
from .priors import (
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
)

# For the workbench, and for writing a method of your own.
from .arrays import (
    Array as Array,
    Draws as Draws,
    as_arrays as as_arrays,
    as_inputs as as_inputs,
    centre_and_scale as centre_and_scale,
    chunks as chunks,
    spaced as spaced,
    thin as thin,
)
from .method import (
    Evidence as Evidence,
    Labels as Labels,
    Marginal as Marginal,
    Method as Method,
    Note as Note,
    Posterior as Posterior,
    Progress as Progress,
    Referee as Referee,
    Sample as Sample,
    Verdict as Verdict,
    as_method as as_method,
    name_of as name_of,
    in_chains as in_chains,
    methods as methods,
)
from .linear.design import Scaling as Scaling
from .mixture import Mixture as Mixture
from .quadrature import Quadrature as Quadrature
from .spec import (
    Spec as Spec,
    require as require,
    require_count as require_count,
    suggestion as suggestion,
)
