"""SciPy's distributions, old and new, and PyMC's, behind one small interface."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from zoo.models import Array, Marginal
from zoo.storage.axes import Axes, axes_of, positions, shape_of

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

EXPECTED = (
    "a frozen scipy.stats distribution, such as stats.norm(0, 1), a PyMC .dist, or a function for its log density"
)
LABELLED = (xr.DataArray, pd.Series, pd.DataFrame)
TRIAL = 7  # draws that are made at once to see that a distribution works

type Drawer = Callable[[np.random.Generator, int], Array]
"""Makes that many independent draws, along a new first axis."""


@dataclass(frozen=True, eq=False)
class Distribution:
    """What is claimed of some elements."""

    draw: Drawer
    marginal: Marginal | None = None  # each element's exact distribution, where it is known
    joint: bool = False  # whether it says how the elements depend on each other


def distribution(name: str, given: Any, shape: tuple[int, ...]) -> Distribution:
    """`given`, for something of this name and shape. A scalar distribution stands for each element alike."""
    found = _recognised(name, given)
    try:
        with np.errstate(all="ignore"):
            trial = np.asarray(found.draw(np.random.default_rng(0), TRIAL))
    except (TypeError, ValueError, NotImplementedError, AssertionError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"cannot draw from the reference for {name}, which must be {EXPECTED}: {reason}") from None
    if trial.dtype.kind not in "biuf" or np.isnan(trial).any():
        raise ValueError(f"cannot draw from the reference for {name}: its draws are not real numbers")
    own = trial.shape[1:]
    repeats = 1 if own or found.joint else math.prod(shape)
    long_axes = [[length for length in each if length > 1] for each in (own, shape)]
    transposed = long_axes[0] != long_axes[1] and min(map(len, long_axes)) > 1
    if trial.size * repeats != TRIAL * math.prod(shape) or transposed:
        raise ValueError(f"{name} has shape {shape}, but its reference has {own}")
    return Distribution(
        lambda rng, size: found.draw(rng, size * repeats).reshape(size, *shape), found.marginal, found.joint
    )


def is_log_density(given: object) -> TypeGuard[Callable[..., object]]:
    """Whether this is a plain function. Classes, SciPy's families and its kernel estimates can be called too."""
    return callable(given) and not (isinstance(given, type) or hasattr(given, "rvs") or hasattr(given, "logpdf"))


def _recognised(name: str, given: Any) -> Distribution:
    if isinstance(given, type):
        raise ValueError(f"the reference for {name} must be {EXPECTED}, not the class {given.__name__}")
    if hasattr(given, "rvs") and hasattr(given, "ppf"):
        return Distribution(lambda rng, size: _univariate(given, rng, size), given)
    if hasattr(given, "rvs"):
        return Distribution(lambda rng, size: _multivariate(given, rng, size), _marginal(given), joint=True)
    if hasattr(given, "sample") and hasattr(given, "icdf"):
        marginal: Marginal = _Newer(given)
        return Distribution(lambda rng, size: given.sample(size, rng=rng), marginal)
    if getattr(given, "owner", None) is not None and hasattr(given, "eval"):
        joint = getattr(given.owner.op, "ndim_supp", given.ndim) > 0
        return Distribution(lambda rng, size: _from_pymc(given, rng, size), joint=joint)
    if hasattr(given, "logpmf") or hasattr(given, "logpdf"):
        kind = type(given).__name__.removesuffix("_frozen")
        raise ValueError(f"cannot draw from the reference for {name}: SciPy's {kind} has no rvs. Give a PyMC .dist")
    raise ValueError(f"the reference for {name} must be {EXPECTED}, not {given!r:.60}")


def _univariate(family: Any, rng: np.random.Generator, size: int) -> Array:
    return family.rvs(size=(size, *np.shape(family.rvs(random_state=rng))), random_state=rng)


def _multivariate(family: Any, rng: np.random.Generator, size: int) -> Array:
    draws = family.rvs(size=size, random_state=rng)
    return np.stack(draws, axis=1) if isinstance(draws, tuple) else draws  # normal_inverse_gamma gives a pair


def _marginal(family: Any) -> Marginal | None:
    if isinstance(family, type(stats.multivariate_normal())):
        sd = np.sqrt(np.diag(family.cov))
        return stats.norm(family.mean, sd) if sd.all() else None
    if isinstance(family, type(stats.multivariate_t())):
        return stats.t(family.df, family.loc, np.sqrt(np.diag(family.shape)))
    return None


@dataclass(frozen=True, eq=False)
class _Newer:
    """One of SciPy's newer distributions, such as `stats.Normal()`, under the older names."""

    given: Any

    def mean(self) -> Array:
        return self.given.mean()

    def std(self) -> Array:
        # SciPy integrates a transformed distribution numerically, and gets a huge number where there is no variance.
        sd, span = self.given.standard_deviation(), self.ppf(1 - 1e-6) - self.ppf(1e-6)
        return np.where(sd > span, np.inf, sd)

    def pdf(self, x: Array) -> Array:
        return self.given.pdf(x)

    def cdf(self, x: Array) -> Array:
        return self.given.cdf(x)

    def ppf(self, q: float) -> Array:
        return self.given.icdf(q)


def _from_pymc(variable: "TensorVariable", rng: np.random.Generator, size: int) -> Array:
    """All at once if every random part of it can be resized, and otherwise a draw at a time."""
    import pymc as pm
    from pymc.distributions.shape_utils import change_dist_size
    from pytensor.graph.traversal import ancestors
    from pytensor.tensor.shape import Shape, Shape_i

    try:
        resized = change_dist_size(variable, (size,), expand=True)
    except NotImplementedError:  # a function of distributions
        return pm.draw(variable, size, random_seed=rng, mode="FAST_COMPILE")
    shapes = [x for x in ancestors([resized]) if x.owner and isinstance(x.owner.op, Shape | Shape_i)]
    parts = [
        x
        for x in ancestors([resized], blockers=shapes)
        if x.owner and hasattr(x.owner.op, "ndim_supp") and hasattr(x, "ndim")
    ]
    draws, *each = pm.draw([resized, *parts], random_seed=rng, mode="FAST_COMPILE")
    if all(np.shape(x)[:1] == (size,) for x in each):
        return draws
    return pm.draw(variable, size, random_seed=rng, mode="FAST_COMPILE")  # all would share one random parameter


def in_order(name: str, distribution: Any, axes: Axes) -> Any:
    """The same distribution, with whatever in it has labels put in the order of the variable's own."""
    what = f"the reference for {name}"
    if isinstance(distribution, Mapping | pd.Series):  # a family for each label
        families = pd.Series(distribution)
        return list(families.to_numpy()[positions(axes_of(families), axes, what)])
    parameters = [*distribution.args, *distribution.kwds.values()] if hasattr(distribution, "kwds") else []
    if not any(isinstance(parameter, LABELLED) for parameter in parameters):
        return distribution

    def ordered(parameter: Any) -> Any:
        nonlocal axes
        if not isinstance(parameter, LABELLED) or not 0 < parameter.ndim <= len(axes):
            return parameter
        # One with fewer axes is broadcast: by their names if the variable has them, and otherwise as NumPy does.
        own = axes_of(parameter)
        along = [k for k, axis in enumerate(axes) if axis.name and axis.name in {each.name for each in own}]
        if len(along) != len(own):
            along = list(range(len(axes) - len(own), len(axes)))
        values = np.ravel(parameter)[positions(own, tuple(axes[k] for k in along), what)]
        values = np.expand_dims(values, tuple(k for k in range(len(axes)) if k not in along))
        if len(own) == len(axes) and not any(axis.labelled or axis.name for axis in axes):
            axes = own  # the draws have no labels, but the other parameters must still follow this one's
        return np.broadcast_to(values, shape_of(axes))

    arguments = [ordered(parameter) for parameter in distribution.args]
    return distribution.dist(*arguments, **{key: ordered(parameter) for key, parameter in distribution.kwds.items()})
