"""The one door by which a reference, in any form, becomes what `judge` and `settle` hold draws to."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo.diagnostics.diagnosis import listed
from zoo.models import Labels
from zoo.storage.axes import Axes, element_labels, positions
from zoo.storage.traces import Trace, TraceLike, is_trace, read_trace

from .agreement import Reference
from .references import formula_reference, trace_reference
from .targets import model_axes, model_target
from .verdict import Target

if TYPE_CHECKING:
    import pymc as pm

type Formula = Mapping[Any, Any]
"""Distributions, by a variable's name or by a tuple of names."""

type Refer = Callable[[np.random.Generator], Reference | Target]
"""Makes what draws are held to. Each call gives fresh reference draws, where there are any."""


def standard(
    reference: "pm.Model | TraceLike | Formula", axes: Mapping[str, Axes], model: "pm.Model | None" = None
) -> tuple[Refer, Labels]:
    """What draws are held to, and the labels of their elements. Pass both to `judge` or `settle`, never to `agree`.

    Args:
        reference: The right posterior, in any form that `check` takes.
        axes: Those of each variable in the draws: `model_axes(model)`, or a `Trace`'s.
        model: The model whose free variables and Deterministics the draws are of, if there is one.

    Example:
        >>> refer, labels = standard({"p": stats.beta(3, 4)}, model_axes(model), model)
        >>> judge(sample, refer(rng), labels).verdict
    """
    if is_model(reference):
        return _of_model(reference, axes)
    if is_trace(reference):
        draws = trace_reference(posterior_of(reference), axes)
        return lambda rng: draws, element_labels(axes)
    return lambda rng: formula_reference(reference, axes, rng), element_labels(axes)


def is_model(given: object) -> bool:
    """Whether this is a `pm.Model`, without loading PyMC to find out."""
    return hasattr(given, "free_RVs")


def posterior_of(source: TraceLike) -> Trace:
    """A trace's posterior, which must have some draws."""
    trace = read_trace(source)
    if not trace.sample.draws:
        raise ValueError("the trace has no posterior with the dimensions chain and draw")
    return trace


def _of_model(model: "pm.Model", axes: Mapping[str, Axes]) -> tuple[Refer, Labels]:
    wanted, free = model_axes(model), [variable.name for variable in model.free_RVs]
    if missing := [name for name in free if name not in axes]:
        raise ValueError(
            f"the draws lack {listed(missing, 8)}: they need every free variable of the model, "
            f"and have {listed(list(axes), 8)}"
        )
    places = {name: positions(axes[name], wanted[name], f"{name} in the draws") for name in free}
    bare = [name for name in free if not any(axis.labelled or axis.name for axis in axes[name])]
    labels = element_labels({**axes, **{name: wanted[name] for name in bare}})
    target = model_target(model, labels, places=places)
    return lambda rng: target, labels
