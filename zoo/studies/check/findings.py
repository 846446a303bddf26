"""A failed test, in a sentence."""

import re
from typing import Any

import numpy as np

IMPOSSIBLE = {
    "finite draw": "{share} of the draws of {quantity} are not finite.",
    "finite gradient": "The gradient for {quantity} is not finite at {share} of the draws.",
    "movement": "The draws of {quantity} never move, though it is a continuous variable.",
    "support": "{share} of the draws of {quantity} lie outside the model's support.",
    "density": "{share} of the draws lie outside the model's support: {quantity} gives them no density.",
}
"""What no right draws could do, by the name of its statistic."""

EVIDENCE = "log evidence"
ECHOES = "conditional|CDF|funnel|shared scale"  # statistics that a wrong mean, sd or correlation moves too
SHARES = ("CDF", "lower tail", "upper tail")

SCALES = {
    "funnel": "the first with the second's distance from its centre",
    "shared scale": "their distances from their centres",
}


def remoteness(row: Any) -> int:
    """How far a test is from what a person would ask about. Those with the least are reported first."""
    kind = _kind(row)
    if kind == "whole" and row.statistic in ("median", "spread"):  # they move in steps, and often not at all
        return 2
    if kind in ("binary", "whole"):  # their sds follow their means
        return int(row.statistic != "mean")
    return int(bool(re.match(ECHOES, row.statistic)))


def _kind(row: Any) -> object:
    """Whether the quantity is "binary", "whole" or "real", where a reference shows that."""
    return getattr(row, "kind", None)


def evidence_sentence(row: Any) -> str:
    """The estimate of the log evidence, beside the claim."""
    digits = int(np.clip(1 - np.floor(np.log10(row.mcse)), 1, 9))
    estimate = f"Bridge sampling puts the log evidence at {row.sampled:.{digits}f} ± {row.mcse:.{digits}f}"
    if not row.off:
        return f"{estimate}, against the {row.reference:.{digits}f} that is claimed."
    gap, side = abs(row.error), "low" if row.error > 0 else "high"
    factor = f" (a factor of {np.exp(gap):.{3 if gap > 0.05 else 5}g})" if gap < 20 else ""
    claim = f"the claim of {row.reference:.{digits}f} is {gap:.3g} too {side}{factor}"
    return f"{estimate}: {claim}, or {abs(row.z):,.1f} Monte Carlo errors."


def finding(row: Any, estimated: bool) -> str:
    """`row` is one of `Agreement.table`. An `estimated` error has no reference value to be measured from."""
    if row.statistic in IMPOSSIBLE:
        return IMPOSSIBLE[row.statistic].format(quantity=row.quantity, share=f"{100 * row.sampled:.3g}%")
    if row.statistic == "value":
        return f"{row.quantity} should be constant: {_values(row)}."
    if row.statistic == EVIDENCE:
        return evidence_sentence(row)
    strength = f"{abs(row.z):,.1f} Monte Carlo errors"
    if _kind(row) in ("binary", "whole") and (sentence := _of_whole_numbers(row)):
        return f"{sentence}, or {strength}."
    if row.statistic == "CDF":
        shares = f"{100 * row.sampled:.3g}% of the draws lie below its {100 * row.reference:.3g}% point"
        return f"The CDF of {row.quantity} is {abs(row.error):.2g} too {_side(row)}: {shares}, or {strength}."
    if row.statistic in SCALES:
        tie = f"{SCALES[row.statistic]} is {row.sampled:z.3f} against {row.reference:z.3f}"
        return f"The dependence in scale of {row.quantity} is off: the correlation of {tie}, or {strength}."
    if row.statistic == "pooled sd":
        return f"Taken together, the sds are about {_size(row, digits=2)}, or {strength}."
    if estimated:
        return f"The {row.statistic} of {row.quantity} is about {_size(row, digits=2)}, or {strength}."
    return f"The {row.statistic} of {row.quantity} is {_size(row, digits=3)}: {_values(row)}, or {strength}."


def _of_whole_numbers(row: Any) -> str:
    """In probabilities, where the usual words would say little; otherwise empty."""
    if row.statistic in SHARES:
        event = f"{row.quantity} is at most {row.at:.0f}"
    elif row.statistic == "mean" and row.kind == "binary":
        event = f"{row.quantity} is 1, which is its mean,"
    elif row.statistic in ("median", "spread"):
        ways = ("low", "high") if row.statistic == "median" else ("close together", "far apart")
        return f"The draws of {row.quantity} lie too {ways[row.error > 0]}, by {abs(row.error):.2g} in normal scores"
    else:
        return ""
    gap = row.sampled - row.reference
    return f"The probability that {event} is {abs(gap):.2g} too {'high' if gap > 0 else 'low'}: {_values(row)}"


def _side(row: Any) -> str:
    return "high" if row.error > 0 else "low"


def _size(row: Any, digits: int) -> str:
    side, kind = _side(row), row.statistic.split()[-1]
    if kind in ("sd", "spread"):
        ratio = row.sampled / row.reference if row.reference > 0 else np.exp(row.error)
        return f"{abs(ratio - 1):.0%} too {side}" if 0.1 < ratio < 3 else f"{ratio:.{digits}g} times what it should be"
    unit = " sd" if kind in ("mean", "median", "quantile") else ""
    return f"{abs(row.error):.{digits}g}{unit} too {side}"


def _values(row: Any) -> str:
    """Both values, to enough digits that they differ."""
    gap = abs(row.sampled - row.reference) or 1.0
    digits = int(np.clip(np.log10(max(abs(row.reference), gap) / gap) + 3, 3, 16))
    return f"{row.sampled:.{digits}g} against {row.reference:.{digits}g}"
