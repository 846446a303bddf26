"""Which rows of a long summary to print, and what its names mean."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from zoo.models import spaced

from .fitted import Fitted

SHOWN = 30  # rows of the summary that are printed
MEANINGS = {
    "w": "each term's weight",
    "sigma": "the noise's sd, or its scale if it has heavy tails",
    "alpha": "the precision (1/variance) of the weights' prior",
    "beta": "the precision of the noise, 1/sigma²",
    "tau": "how far all the weights are shrunk: the smaller, the further",
    "slab": "the scale of the largest weights",
    "rate": "how hard the weights are pulled towards 0",
    "df|nu": "the noise's degrees of freedom: the fewer, the heavier its tails",
    "shape": "the greater, the less scatter about the mean",
    "sd_.+": "how far the levels of that grouping differ, or how much that smooth bends",
    "corr_.+": "the correlation between a level's effects",
    "bandwidth": "the distance over which rows are averaged",
    "relevance": "how strongly the net uses each input",
    ".*lengthscale": "the distance over which the function changes much",
    ".*amplitude": "the size of that part of the function",
    "roughness": "0 for a smooth function, and the greater the more jagged",
    ".*period": "the distance at which that part repeats",
    "f": "the function at each training row",
}


def largest(fit: Fitted, table: pd.DataFrame) -> pd.DataFrame:
    """At most `SHOWN` rows of the summary. Short variables come whole, and then the largest weights, in that order.

    A weight is as large as the change in y over one sd of its term. Where the terms are a basis's, and not the
    table's, it is as large as it is far from 0 in its own sds.
    """
    if len(table) <= SHOWN:
        return table
    variables = table.index.to_series().str.partition("[")[0]
    weights, others = table[variables == "w"], table[variables != "w"]
    if len(others) > (room := max(SHOWN - len(weights), SHOWN // 2)):
        lengths = variables.map(variables.value_counts())[variables != "w"]
        others = others.iloc[np.sort(np.argsort(lengths.to_numpy(), kind="stable")[:room])]
    X = fit.data.X[spaced(len(fit.data), 10_000)]
    spread = dict(zip((f"w[{name}]" for name in fit.data.features), X.std(axis=0), strict=True))
    unit = np.array([spread.get(name, np.nan) for name in weights.index])
    sure = (weights["mean"].abs() - weights["sd"].fillna(0)).clip(0)  # an aliased term's weight is mostly doubt
    size = sure * (1 / weights["sd"] if np.isnan(unit).any() else unit)
    return pd.concat([others, weights.iloc[np.argsort(-size.to_numpy(), kind="stable")[: SHOWN - len(others)]]])


def legend(fit: Fitted, elements: Iterable[str]) -> list[str]:
    """A line for each variable among these rows. A method of the user's own may mean anything by its names."""
    variables = dict.fromkeys(name.partition("[")[0] for name in elements) if fit.model.in_zoo else {}
    named: dict[str, list[str]] = {}
    for name in variables:
        if meanings := [meaning for pattern, meaning in MEANINGS.items() if re.fullmatch(pattern, name)]:
            named.setdefault(meanings[0], []).append(name)
    return [f"  {', '.join(names)}: {meaning}" for meaning, names in named.items()]
