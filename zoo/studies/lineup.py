"""Which models a study takes when it is given none, in which families, and why it leaves the others out."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from zoo.models import GLM, Array, HasFamily, Method, methods, name_of
from zoo.tables import Data

from .terminal import reason


def in_family(model: Method, family: str | None) -> Method:
    """The model in this family, if one is named. Refuses one that is of another."""
    if family is None:
        return model
    family = HasFamily(family=family).family_name  # as it is spelt here
    if isinstance(model, HasFamily) and model.family is None:
        return model.replaced(family=family)
    if model.family_name != family:
        able = [name for name, cls in methods().items() if getattr(cls, "family", "") is None]
        raise ValueError(
            f"{name_of(model)} is of the {model.family_name} family here, not {family}; use {' or '.join(able)}"
        )
    return model


def suitable_families(data: Data) -> list[str]:
    """Those that could have given this target, the most suitable first."""
    y, found = data.y, []
    if "trials" in data.extras:
        return ["binomial"]
    if not data.transformed and "se" not in data.extras:
        if np.isin(y, (0, 1)).all():
            return ["bernoulli", "gaussian"]
        if y.min() >= 0 and not (y % 1).any():
            found += ["negative-binomial", "poisson"]
        if y.min() > 0:
            if y.max() >= 1 and abs(_skewness(np.log(y))) > abs(_skewness(y)):  # a logarithm would only skew it
                return [*found, "gaussian", "student", "gamma"]
            found.append("beta" if y.max() < 1 else "gamma")
    return [*found, "gaussian", "student"]


def _skewness(x: Array) -> float:
    return float(np.mean((x - x.mean()) ** 3) / (x.std() ** 3 or 1))


def lineup(data: Data) -> tuple[list[Method], dict[str, str]]:
    """The models worth comparing on these data; and, by name, why each other method is left out.

    A GLM is quick, so it is tried in every suitable family. A dearer method that takes families is tried in the most
    suitable, and as a Gaussian unless the target is yes or no.
    """
    families, inputs, left_out = suitable_families(data), data.described(), {}
    needs = [*data.extras, *(name for name, x in (("groups", inputs.groupings), ("smooths", inputs.smooths)) if x)]
    models: list[Method] = []
    for name, kind in methods().items():
        try:
            if refused := [need for need in needs if need not in kind.accepts]:
                raise ValueError(f"cannot take {' or '.join(refused)}")
            if not (candidates := kind.candidates(data.X)):
                size = f"{len(data):,} rows by {len(data.features):,} columns"
                raise ValueError(f"not tried on {size} unless it is named")
            candidates[0].for_inputs(inputs)  # as for a formula with no intercept
        except ValueError as refusal:
            left_out[name] = reason(refusal)
            continue
        for model in candidates:
            if isinstance(model, HasFamily) and model.family is None:
                usual = [] if families[0] in ("bernoulli", "binomial") else [model]
                models += [*usual, *([] if families[0] == "gaussian" else [in_family(model, families[0])])]
            else:
                models.append(model)
    if GLM.name not in left_out:
        others = (family for family in families[1:] if family != "gaussian" or families[0] == "bernoulli")
        models += [GLM(family=family) for family in others]
    return models, left_out


def by_reason(left_out: Mapping[str, str]) -> list[str]:
    """A line for each reason, which names every method that it keeps out."""
    names = defaultdict[str, list[str]](list)
    for name, why in left_out.items():
        names[why].append(name)
    return [f"Left out {', '.join(each)}: {why}" for why, each in names.items()]
