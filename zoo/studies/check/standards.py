"""The one door by which a reference, in any form, becomes what `judge` and `settle` hold draws to."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING

import numpy as np

from zoo.diagnostics.diagnosis import listed
from zoo.models import Array, Draws, Labels, Referee, Sample
from zoo.storage.axes import Axes, element_labels, positions, require_same_order
from zoo.storage.traces import Trace, TraceLike, is_trace, read_trace

from .agreement import Agreement, Reference
from .evidence import require_evidence, weigh_evidence
from .references import Formula, Solution, trace_reference
from .targets import free_draws, model_axes, model_target
from .verdict import Target

if TYPE_CHECKING:
    import pymc as pm

type Refer = Callable[[np.random.Generator], Reference | Target]
"""Makes what draws are held to. Each call gives fresh reference draws, where there are any."""


def standard(
    reference: "pm.Model | TraceLike | Formula | Referee | None",
    axes: Mapping[str, Axes],
    model: "pm.Model | None" = None,
    *,
    log_evidence: float | None = None,
    draws: Draws | None = None,
    predictive: Collection[str] = (),
) -> tuple[Refer, Labels]:
    """What draws are held to, and the labels of their elements. Pass both to `judge` or `settle`, never to `agree`.

    Args:
        reference: The right posterior, in any form that `check` takes. Log densities are integrated here, once.
        axes: Those of each variable in the draws: `model_axes(model)`, or a `Trace`'s.
        model: The model whose free variables and Deterministics the draws are of, if there is one.
        log_evidence: A claim to test as well, or instead: about `model`, or else about a reference that is a model.
        draws: Where there is no model, the draws themselves, which show what kind of number each variable is.
        predictive: The variables in `axes` that are a posterior predictive.

    Example:
        >>> refer, labels = standard({"p": stats.beta(3, 4)}, model_axes(model), model)
        >>> judge(sample, refer(rng), labels).verdict
    """
    refer: Refer | None = None
    if is_model(reference):
        target, labels = _of_model(reference, axes)
        refer, model = (lambda rng: target), model or reference
    elif isinstance(reference, Referee):
        refer, labels = functools.partial(_of_referee, reference, axes), element_labels(axes)
    elif reference is not None and is_trace(reference):
        drawn = trace_reference(with_draws(read_trace(reference)), axes)
        refer, labels = (lambda rng: drawn), element_labels(axes)
    elif reference is not None:
        solution = Solution.of(reference, axes, model, draws, predictive)
        refer, labels = solution.reference, element_labels(solution.axes)
    else:
        labels = element_labels(axes)
    if log_evidence is not None:
        return _with_evidence(refer, log_evidence, model, axes), labels
    if refer is None:
        raise ValueError("there is nothing to check against: give a reference, or log_evidence")
    return refer, labels


def is_model(given: object) -> bool:
    """Whether this is a `pm.Model`, without loading PyMC to find out."""
    return hasattr(given, "free_RVs")


def with_draws(trace: Trace) -> Trace:
    """The same trace, if it has any draws."""
    if not trace.sample.draws:
        raise ValueError("the trace has no posterior with the dimensions chain and draw")
    return trace


def _places(model: "pm.Model", axes: Mapping[str, Axes]) -> dict[str, Array]:
    """Where each element of the model's free variables lies in draws with these axes."""
    wanted, free = model_axes(model), [variable.name for variable in model.free_RVs]
    if missing := [name for name in free if name not in axes]:
        raise ValueError(
            f"the draws lack {listed(missing, 8)}: they need every free variable of the model, "
            f"and have {listed(list(axes), 8)}"
        )
    return {name: positions(axes[name], wanted[name], f"{name} in the draws") for name in free}


def _of_model(model: "pm.Model", axes: Mapping[str, Axes]) -> tuple[Target, Labels]:
    places, wanted = _places(model, axes), model_axes(model)
    bare = [name for name in places if not any(axis.labelled or axis.name for axis in axes[name])]
    labels = element_labels({**axes, **{name: wanted[name] for name in bare}})
    return model_target(model, labels, places=places), labels


def _of_referee(referee: Referee, axes: Mapping[str, Axes], rng: np.random.Generator) -> Reference:
    """An exact answer of the zoo's, such as a problem's, on the variables that the draws have too."""
    whole, own = Reference.of(referee, rng), model_axes(referee.model)
    shared = [name for name in whole.draws if name in axes and name in own]
    if not shared:
        raise ValueError(f"the reference has {', '.join(whole.draws)}, and none is among {', '.join(axes)}")
    for name in shared:
        require_same_order(axes[name], own[name], f"{name} in the draws")
    return Reference({name: whole.draws[name] for name in shared}, whole.marginals)


def _with_evidence(refer: Refer | None, claimed: float, model: "pm.Model | None", axes: Mapping[str, Axes]) -> Refer:
    if model is None:
        raise ValueError("log_evidence needs the model's density: use check(trace, model, log_evidence=…)")
    require_evidence(model, claimed)
    places = _places(model, axes)

    def both(rng: np.random.Generator) -> Reference | Target:
        seed = int(rng.integers(2**63))

        def test(sample: Sample) -> Agreement:
            return weigh_evidence(
                model, float(claimed), free_draws(model, sample.draws, places), sample.independent, seed
            )

        if refer is None:
            return Target(list(places), test, "log evidence only")
        return dataclasses.replace(refer(rng), evidence=test)

    return both
