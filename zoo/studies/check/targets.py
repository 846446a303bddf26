"""A PyMC model as what draws are held to: they must lie in its support, and pass Stein's test on its gradient."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from zoo.diagnostics.convergence import element_names
from zoo.diagnostics.diagnosis import listed
from zoo.inference.samplers.density import Density, Function
from zoo.models import Array, Draws, Labels, Sample, require
from zoo.storage.axes import Axes

from .agreement import Agreement
from .smoothness import Flaw, Points, find_flaw
from .stein import stein
from .verdict import Target

if TYPE_CHECKING:
    import pymc as pm

ROUNDING = 1e-4  # of a variable's size: what storing draws in single precision or as text may lose
NEAR_A_BOUND = 15.0  # a log or logit past which single precision starts to round values onto their bound


def model_axes(model: "pm.Model") -> dict[str, Axes]:
    """The axes of each variable that sampling records, with the model's own coordinates as their labels."""
    require(model.free_RVs, "the model's free variables", model.free_RVs, "at least one")
    return Density(model, 0).axes


def discrete_names(model: "pm.Model") -> list[str]:
    """Those of the free variables that are discrete."""
    return [model.values_to_rvs[value].name for value in model.discrete_value_vars]


def untested(model: "pm.Model") -> list[str]:
    """The free variables that Stein's test cannot move: discrete ones, and angles, whose range has a seam."""
    discrete = set(discrete_names(model))
    return [x.name for x in model.free_RVs if x.name in discrete or transform_name(model, x.name) == "circular"]


def model_target(
    model: "pm.Model",
    labels: Labels,
    *,
    places: Mapping[str, Array] | None = None,
    must_see: float = 0.1,
    identified: bool = True,
) -> Target:
    """The model's posterior, for `judge` and `settle` to hold draws of its free variables to.

    Args:
        model: Any model that `pm.sample` takes.
        labels: Names for the elements of the draws' variables.
        places: Where each element of each free variable lies in its draws, if they are not in the model's order.
        must_see, identified: As in `stein`.

    Example:
        >>> judge(fit.sample, model_target(model, fit.labels), fit.labels).verdict
    """
    free = [variable.name for variable in model.free_RVs]

    def test(sample: Sample) -> Agreement:
        draws, names = free_draws(model, sample.draws, places), {}
        for name in free:
            shape = sample.draws[name].shape[2:]
            elements = np.array(element_names(name, shape, labels))
            names[name] = elements[places[name]] if places else elements.reshape(shape)
        with np.errstate(all="ignore"):
            return _test(Density(model, 0), draws, names, sample.independent, must_see, identified)

    held = untested(model)
    return Target(free, test, f"without {listed(held)}" if 0 < len(held) < len(free) else "")


def free_draws(model: "pm.Model", draws: Draws, places: Mapping[str, Array] | None) -> Draws:
    """The draws of the model's free variables, in its own order. `places` are as in `model_target`."""
    free = {variable.name: draws[variable.name] for variable in model.free_RVs}
    return {name: x.reshape(*x.shape[:2], -1)[..., places[name]] for name, x in free.items()} if places else free


def _test(
    density: Density, draws: Draws, elements: Draws, independent: bool, must_see: float, identified: bool
) -> Agreement:
    """Each step can end the test: first with a failure that needs no gradient, then as one that does not apply."""
    vectors = density.vectors(draws)
    x, owners = vectors.reshape(-1, vectors.shape[2]), coordinate_owners(density)
    names = np.concatenate([_coordinate_names(density, name, elements[name]) for name in draws])
    if (outside := _out_of_range(density, draws, vectors, owners, names)) is not None:
        return outside

    if density.logp.graph.random:
        return _inapplicable("the model's log density is itself random")
    held = untested(density.model)
    moves = ~np.isin(owners, held)
    gradient = _gradient(density) if moves.any() else None
    function = gradient or density.function("value")
    points = Points(x, *evaluated(function, x))
    if (lost := ~np.isfinite(points.logp)).any():
        return Agreement.impossible("density", {_culprit(density, x[lost][0]): lost.mean()})
    if not moves.any():
        return _inapplicable(f"it needs a continuous variable, and there are only {_kinds(density.model, held)}")
    if gradient is None:
        return _inapplicable("it needs a gradient, and the model has none")
    points.score[:, ~moves] = 0
    if (broken := ~np.isfinite(points.score).all(axis=0)).any():
        where = listed(list(names[broken]))
        return _inapplicable(f"at some draws, the gradient for {where} is not finite")
    flaw = find_flaw(lambda x: evaluated(function, x), points, moves)
    if flaw is not None and np.ptp(x[:, moves], axis=0).all():  # draws that never move fail on any density
        return _inapplicable(_described(flaw, names))

    signs = np.concatenate([_directions(density, name, draws[name], x[:, owners == name]) for name in draws])
    tested, scores = ((signs * each).reshape(vectors.shape)[..., moves] for each in (x, points.score))
    found = stein(
        tested, scores, names[moves].tolist(), independent=independent, must_see=must_see, identified=identified
    )
    if held:
        blind = f"Not tested: {_kinds(density.model, held)}. The other variables were tested given them."
        return dataclasses.replace(found, caveats=(*found.caveats, blind))
    return found


def _inapplicable(reason: str) -> Agreement:
    return Agreement.inapplicable(f"The test does not apply: {reason}.")


def _kinds(model: "pm.Model", held: list[str]) -> str:
    angles = [name for name in held if transform_name(model, name) == "circular"]
    kinds = {"discrete variables": [name for name in held if name not in angles], "angles": angles}
    return " and ".join(f"{kind} ({listed(names)})" for kind, names in kinds.items() if names)


def transform_name(model: "pm.Model", name: str) -> str:
    """Such as "log"; empty for a free variable that has no transform."""
    transform = model.rvs_to_transforms[model[name]]
    return "" if transform is None else str(getattr(transform, "name", None) or "transformed")


def _value(density: Density, name: str) -> Array:
    """An example of the variable in unconstrained coordinates."""
    return density.point[density.model.rvs_to_values[density.model[name]].name]


def coordinate_owners(density: Density) -> Array:
    """The variable that each coordinate belongs to."""
    variables = [variable.name for variable in density.model.free_RVs]
    return np.repeat(variables, [_value(density, name).size for name in variables])


def _coordinate_names(density: Density, name: str, elements: Array) -> list[str]:
    """Such as log(sigma) or simplex(p[a]), where a coordinate stands for an element; otherwise numbered."""
    transform, shape = transform_name(density.model, name), _value(density, name).shape
    if transform == "simplex":  # each element but the last, as its log less the mean of all their logs
        elements = elements[tuple(map(slice, shape))]
    if np.shape(elements) != shape:
        return element_names(f"{transform}({name})", shape, {})
    return [f"{transform}({element})" if transform else str(element) for element in np.ravel(elements)]


def _directions(density: Density, name: str, draws: Array, x: Array) -> Array:
    """−1 for a coordinate that falls as its element rises, as under an upper bound, so that "too high" reads true."""
    if transform_name(density.model, name) != "interval":
        return np.ones(x.shape[1])
    covariance = ((x - x.mean(axis=0)) * draws.reshape(x.shape)).mean(axis=0)
    return np.where(covariance < 0, -1.0, 1.0)


def _out_of_range(density: Density, draws: Draws, vectors: Array, owners: Array, names: Array) -> Agreement | None:
    """Draws that no coordinates map to, such as a negative sd, a count of 2.5 or shares that do not sum to 1."""
    back, shares = density.free_variables(vectors), {}
    finite = np.where(np.isfinite(vectors), vectors, 0)
    rounded = np.isinf(vectors) & (np.abs(finite).max(axis=(0, 1)) > NEAR_A_BOUND)
    for name, x in draws.items():
        lost = ~(np.isfinite(vectors) | rounded)[..., owners == name].all(axis=2)
        if transform_name(density.model, name) != "circular":  # an angle may come back a whole turn away
            typical = np.median(np.abs(np.nan_to_num(x)))
            returned = np.isclose(back[name], x, rtol=ROUNDING, atol=ROUNDING * typical)
            lost |= ~returned.reshape(*x.shape[:2], -1).all(axis=2)
        shares[name] = lost.mean()
    if any(shares.values()):
        return Agreement.impossible("support", shares)
    if rounded.any():
        where = listed(list(names[rounded.any(axis=(0, 1))]))
        return _inapplicable(f"some draws are rounded onto a bound, where {where} is lost")
    return None


def _gradient(density: Density) -> Function | None:
    from zoo.inference.samplers.graphs import NoGradient

    try:
        return density.function("gradient")
    except NoGradient:
        return None


def evaluated(function: Function, x: Array) -> tuple[Array, Array]:
    """The log density at each row, and the gradient if `function` gives one."""
    logp, score = np.full(len(x), np.nan), np.zeros(x.shape)
    for k, point in enumerate(np.ascontiguousarray(x)):
        try:
            logp[k], *slope = function(point)
        except (np.linalg.LinAlgError, IndexError):  # a matrix with no root, or a category that does not exist
            continue
        if slope:
            score[k] = slope[0]
    return logp, score


def _culprit(density: Density, x: Array) -> str:
    """The variable or potential that gives this point no density."""
    try:
        terms = density.model.point_logps(density.split(x), mode="FAST_COMPILE")
    except (ValueError, IndexError):
        return "the model"
    return listed([name for name, logp in terms.items() if not np.isfinite(logp)]) or "the model"


def _described(flaw: Flaw, names: Array) -> str:
    if flaw.coordinate is None:
        return "the model's gradient is not the slope of its log density"
    if flaw.kind == "jump":
        return f"the model's density jumps as {names[flaw.coordinate]} moves"
    return f"the draws reach a hard boundary in {names[flaw.coordinate]} that no transform removes"
