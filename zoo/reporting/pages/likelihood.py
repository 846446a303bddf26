"""The likelihood of a fit in words and as an equation: its family and link, with whatever extras its rows have."""

from zoo.diagnostics.diagnosis import listed
from zoo.inference.fitting import Fit
from zoo.models import FAMILIES
from zoo.reporting.html.blocks import Block, code, maths

# VARIANCE and SHAPE stand for what depends on the extras.
LIKELIHOODS = {
    "gaussian": r"\mathcal{N}(\mu_n,\ VARIANCE)",
    "student": r"\mu_n + \sqrt{VARIANCE}\ T_{\mathrm{df}}",
    "bernoulli": r"\text{Bernoulli}(\mu_n)",
    "binomial": r"\text{Binomial}(\text{trials}_n,\ \mu_n)",
    "poisson": r"\text{Poisson}(\mu_n)",
    "negative-binomial": r"\text{NegativeBinomial}(\text{mean } \mu_n,\ \text{variance } \mu_n + \mu_n^2 / SHAPE)",
    "gamma": r"\text{Gamma}(\text{mean } \mu_n,\ \text{variance } \mu_n^2 / SHAPE)",
    "beta": r"\text{Beta}(\text{mean } \mu_n,\ \text{variance } \mu_n (1 - \mu_n) / (1 + SHAPE))",
}
LINKS = {"identity": r"\mu_n", "log": r"\log \mu_n", "logit": r"\text{logit}\ \mu_n"}
EXTRAS = {"weights": "a weight", "se": "a known error", "trials": "a number of trials", "offset": "an offset"}


def likelihood_blocks(fit: Fit) -> list[Block]:
    """The formula, family and link; and the equation, unless the method's own already state it."""
    family, extras = FAMILIES[fit.model.family_name], fit.data.extras
    blocks: list[Block] = [code(fit.data.formula)] if fit.data.formula else []
    text = f"The family is {family.name}, with the {family.link} link."
    own = {"gaussian": r"\mathcal{N}", "student": "Student"}.get(family.name)
    if own and not extras and own in (stated := " ".join(fit.model.equations)) and "Family" not in stated:
        return [*blocks, text]  # the method's own equations say the rest
    precise = "weights" in extras and not family.weights_count
    variances = []
    if getattr(fit.model, "sigma", None) != 0:
        variances.append(r"\sigma^2 / \text{weight}_n" if precise else r"\sigma^2")
    variances += [r"\text{se}_n^2"] if "se" in extras else []
    shape = r"(\text{weight}_n\ \text{shape})" if precise else r"\text{shape}"
    likelihood = LIKELIHOODS[family.name].replace("VARIANCE", " + ".join(variances)).replace("SHAPE", shape)
    likelihood = likelihood.replace(r"\sqrt{\sigma^2}", r"\sigma")
    offset = r" + \text{offset}_n" if "offset" in extras else ""
    if extras:
        text += f" Each row has {listed([EXTRAS[name] for name in extras], 4)}."
    if "weights" in extras:
        text += "" if precise else " It counts as many times as its weight."
        text += " Weights do not give design-based errors for a survey."
    text += " With η for the method's function, the likelihood that was fitted, in place of any above, is:"
    return [*blocks, text, maths(rf"t_n \sim {likelihood}", rf"{LINKS[family.link]} = \eta_n{offset}")]
