"""What the family and the rows' extras mean for a picture of the target, and for the words beside it."""

import numpy as np
from scipy import special

from zoo.diagnostics.diagnosis import listed
from zoo.inference.fitting import Fit
from zoo.models import FAMILIES, Array, HasFamily, Mixture, Prior, at_rows

MOST_ETA = 300.0  # where a mean has rounded to 0 or 1


def target_name(fit: Fit) -> str:
    """A target of two labels is 1 at the second."""
    levels = fit.data.encoding.output.levels
    return f"{fit.data.target}[{levels[1]}]" if len(levels) == 2 else fit.data.target


def mean_name(fit: Fit) -> str:
    """The function, which is the mean of y at a row with no extras."""
    name, extras, family = target_name(fit), fit.data.extras, FAMILIES[fit.model.family_name]
    if family.link == "logit":
        return {"bernoulli": f"P({name})", "binomial": f"{name} per trial"}.get(family.name, name)
    if "offset" in extras:
        return f"{name} / exp(offset)" if family.link == "log" else f"{name} − offset"
    return name


def plain_targets(fit: Fit, rows: Array) -> Array:
    """These rows' targets on the scale that `mean_name` names."""
    y, extras, link = fit.data.y[rows], at_rows(fit.data.extras, rows), FAMILIES[fit.model.family_name].link
    if link == "logit" or "offset" not in extras:
        return y / extras.get("trials", 1)
    return y / np.exp(extras["offset"]) if link == "log" else y - extras["offset"]


def has_common_noise(fit: Fit) -> bool:
    """Whether one band about the function can say where any row's plain target falls."""
    family, extras = FAMILIES[fit.model.family_name], set(fit.data.extras)
    harmless = {"offset"} if family.link == "identity" else {"weights"} if family.weights_count else set()
    return family.name != "bernoulli" and extras <= harmless


def conditions(fit: Fit) -> str:
    """A sentence on what a curve along an input holds fixed, beyond the other inputs; often empty."""
    groupings, held = [grouping.name for grouping in fit.data.encoding.groupings], []
    if groupings:
        held.append(f"with the effects of {listed(groupings)} at 0")
    if "offset" in fit.data.extras and FAMILIES[fit.model.family_name].link == "logit":
        held.append("at an offset of 0")
    return f" The function is drawn {' and '.join(held)}." if held else ""


def on_link_scale(fit: Fit) -> str:
    link = FAMILIES[fit.model.family_name].link
    return "" if link == "identity" else f" on the {link} scale"


def link_name(fit: Fit) -> str:
    """The function on the scale of its link."""
    link = FAMILIES[fit.model.family_name].link
    return mean_name(fit) if link == "identity" else f"{link} of {mean_name(fit)}"


def to_link(fit: Fit, mean: Array) -> Array:
    """The mean of y, on the scale of the link."""
    link = FAMILIES[fit.model.family_name].link
    if link == "identity":
        return mean
    with np.errstate(divide="ignore"):
        return (np.log(mean) if link == "log" else special.logit(mean)).clip(-MOST_ETA, MOST_ETA)


def prior_replicates(fit: Fit, rows: Array, size: int, rng: np.random.Generator) -> Array | str:
    """Targets at these rows, with their extras, simulated from the prior; or why there are none."""
    model, family = fit.model, FAMILIES[fit.model.family_name]
    if (drawn := model.prior_functions(fit.data.X[rows], size, rng, fit.posterior.data)) is None:
        lacks = "way to draw functions from its prior" if model.proper else "proper prior to simulate data from"
        return f"No prior predictive check: this model has no {lacks}."
    (mean, sd), settings = drawn, model.dispersion if isinstance(model, HasFamily) else {}
    h = {
        name: x.draw(rng, (size, 1)) if isinstance(x, Prior) else np.float64(x)
        for name, x in settings.items()
        if name != "sigma"  # which came with the functions
    }
    with np.errstate(all="ignore"):
        plain = family.link == "identity"
        y = Mixture(mean, sd, df=h.get("df")) if plain else family.predictive(to_link(fit, mean), h)
        replicates = y.given(**at_rows(fit.data.extras, rows)).component_draw(rng, np.indices(mean.shape)[0])
    if not np.isfinite(replicates).all():
        return "No prior predictive check: the prior is so wide that data simulated from it overflow."
    return replicates
