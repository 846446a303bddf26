"""Where a log density is integrated: the values that a model allows, or the kind of number that a trace holds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from zoo.inference.samplers.density import Density
from zoo.models import Array, Draws, spaced

from ..discrepancies import are_whole
from ..quantities import Quantity, end_to_end

if TYPE_CHECKING:
    import pymc as pm
    from pymc.logprob.transforms import Transform
    from pytensor.tensor import TensorVariable

MOST_DIMENSIONS = 3
LANDMARKS = 64
RANGES: dict[str, tuple[float, float]] = {
    "log": (0, np.inf),
    "log_exp_m1": (0, np.inf),
    "logodds": (0, 1),
    "simplex": (0, 1),
    "circular": (-np.pi, np.pi),
    "ordered": (-np.inf, np.inf),
}
"""By the name of a transform. An interval carries its own."""

type Bound = "TensorVariable | float | None"


@dataclass(frozen=True, eq=False)
class Support:
    """The range of each element, ends included, and the sets of elements that are tied together."""

    low: Array
    high: Array
    whole: Array  # whether it is a whole number
    simplexes: tuple[Array, ...] = ()  # elements that sum to 1
    ordered: tuple[Array, ...] = ()  # elements that increase

    def __str__(self) -> str:
        """Such as "(0, 1) × {0, …, 9}"."""
        words = [
            f"{{{low:z.0f}, …, {high:z.0f}}}" if whole else f"({low:g}, {high:g})"
            for low, high, whole in zip(self.low, self.high, self.whole, strict=True)
        ]
        ties = (", summing to 1" if self.simplexes else "") + (", in order" if self.ordered else "")
        return (" × ".join(words) + ties).replace("inf", "∞").replace("-∞", "−∞")


def support_of(quantities: Sequence[Quantity], model: "pm.Model | None", draws: Draws | None) -> Support:
    """That of these quantities' elements, end to end. Draws never narrow a range: only a model does."""
    lows, highs, wholes, start = [], [], [], 0
    ties: dict[str, list[Array]] = {"simplex": [], "ordered": []}
    for each in quantities:
        low, high, whole, kinds = _of_model(model, each) if model else _of_draws(draws, each)
        for kind in kinds & ties.keys() if each.shape else ():
            ties[kind] += list(start + np.arange(each.size).reshape(-1, each.shape[-1]))
        lows.append(np.broadcast_to(low, each.shape).ravel())
        highs.append(np.broadcast_to(high, each.shape).ravel())
        wholes.append(np.full(each.size, whole))
        start += each.size
    low, high = np.concatenate(lows, dtype=float), np.concatenate(highs, dtype=float)
    if (dimensions := len(low) - len(ties["simplex"])) > MOST_DIMENSIONS:
        raise ValueError(
            f"a log density can be integrated in at most {MOST_DIMENSIONS} dimensions, and that of "
            f"{', '.join(each.name for each in quantities)} has {dimensions}. Give the marginal of a few elements, "
            "a distribution that can be drawn from, or a pm.Model"
        )
    return Support(low, high, np.concatenate(wholes), tuple(ties["simplex"]), tuple(ties["ordered"]))


def landmarks(quantities: Sequence[Quantity], model: "pm.Model | None", draws: Draws | None) -> Array:
    """Points × elements, from which the search for mass starts too: some draws, or the model's initial point."""
    if model and all(each.variable not in {x.name for x in model.observed_RVs} for each in quantities):
        density = Density(model, 0)
        draws = density.variables(density.centre[None, None])
    if not draws:
        return np.empty((0, sum(each.size for each in quantities)))
    x = np.concatenate(end_to_end(quantities, draws)).astype(float)
    x = x[spaced(len(x), LANDMARKS)]
    return x[np.isfinite(x).all(axis=1)]


def _of_draws(draws: Draws | None, quantity: Quantity) -> tuple[Array | float, Array | float, bool, set[str]]:
    if not draws:
        return -np.inf, np.inf, False, set()
    x = quantity.of(draws)
    # A chain that never left a round starting point is no sign of whole numbers.
    whole = x.dtype.kind != "f" or bool(are_whole(x.ravel()) and np.ptp(x, axis=1).any())
    if not whole and quantity.size > 1 and (x >= 0).all() and np.allclose(x.sum(axis=-1), 1, rtol=0, atol=1e-6):
        return 0.0, 1.0, False, {"simplex"}
    return -np.inf, np.inf, whole, set()


def _of_model(model: "pm.Model", quantity: Quantity) -> tuple[Array | float, Array | float, bool, set[str]]:
    """A Deterministic has no stated range, and a bound that is itself random is no bound."""
    variable = model[quantity.variable]
    whole, transforms = not variable.dtype.startswith("float"), _transforms(model, variable)
    kinds = {str(getattr(each, "name", "")) for each in transforms}
    if (strange := kinds - {*RANGES, "interval"}) and quantity.place is None:
        raise ValueError(
            f"a log density cannot be integrated over {quantity.name}, whose elements are tied together "
            f"({min(strange)}); name some of its elements instead"
        )
    bounds: list[tuple[Bound, Bound]] = [RANGES[kind] for kind in kinds & RANGES.keys()]
    bounds += [each.args_fn(*variable.owner.inputs) for each in transforms if hasattr(each, "args_fn")]
    if whole and variable in model.basic_RVs:
        bounds.append(_counting_range(variable))
    low, high = np.array(-np.inf), np.array(np.inf)
    for lower, upper in bounds:
        low, high = np.fmax(low, _fixed(model, lower)), np.fmin(high, _fixed(model, upper))
    if quantity.place is not None and (low.ndim or high.ndim):
        shape = variable.shape.eval(mode="FAST_COMPILE")
        low, high = (np.broadcast_to(each, shape).flat[quantity.place] for each in (low, high))
    return low, high, whole, kinds


def _transforms(model: "pm.Model", variable: "TensorVariable") -> list["Transform"]:
    """The family's own, even if the model does without it, and any that the model adds."""
    from pymc.distributions.transforms import _default_transform

    if variable not in model.basic_RVs:
        return []
    found = [_default_transform(variable.owner.op, variable), model.rvs_to_transforms.get(variable)]
    return [part for each in found if each is not None for part in getattr(each, "transform_list", [each])]


def _counting_range(variable: "TensorVariable") -> tuple[Bound, Bound]:
    """PyMC states no range for a discrete family, so these are the common ones'."""
    op, parameters = variable.owner.op, []
    with suppress(AttributeError):
        parameters = op.dist_params(variable.owner)
    match getattr(op, "name", ""):
        case "bernoulli":
            return 0, 1
        case "binomial" | "beta_binomial":
            return 0, parameters[0]
        case "categorical":
            return 0, (parameters[0].type.shape[-1] or parameters[0].shape[-1]) - 1
        case "discrete_uniform":
            return parameters[0], parameters[1]
        case "geometric":
            return 1, None
        case "poisson" | "negative_binomial" | "hypergeometric" | "multinomial" | "discrete_weibull":
            return 0, None
    return None, None


def _fixed(model: "pm.Model", bound: Bound) -> Array | float:
    """Its value; NaN if there is none, or if it depends on a random variable."""
    from pytensor.graph.traversal import ancestors

    if bound is None or isinstance(bound, int | float):
        return np.nan if bound is None else bound
    if set(ancestors([bound])) & set(model.basic_RVs):
        return np.nan
    return np.asarray(bound.eval(mode="FAST_COMPILE"), dtype=float)
