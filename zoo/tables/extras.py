"""What a row has beside its inputs and target: a weight, a known error, a number of trials and an offset."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from zoo.models import Array, Extras

from .expressions import Expression, evaluate, variables
from .names import counted, place

type Recipes = Sequence[tuple[str, Expression]]
"""Each extra by its name in `Observations`, and how to work it out."""

PLAIN = {"weights": 1.0, "se": 0.0, "trials": 1.0}  # what a new row has if its table does not say
FAULTS = {
    "weights": "is negative, which a weight cannot be",
    "se": "is negative, which a standard error cannot be",
    "trials": "is not a whole number of trials, 0 or more",
}


def worked_out(recipes: Recipes, values: Mapping[str, Array], index: pd.Index) -> Extras:
    """The extras, from the values of their columns: NaN where one is missing. Refuses what they cannot be."""
    extras = {}
    for name, recipe in recipes:
        sources = dict.fromkeys(variables(recipe))
        extras[name] = x = np.array(evaluate(recipe, values))
        if name == "offset":
            faulty = ~np.isfinite(x) & ~np.isnan([values[source] for source in sources]).any(axis=0)
        else:
            faulty = (x < 0) | (x % 1 > 0) if name == "trials" else x < 0
        if faulty.any():
            row = int(np.argmax(faulty))
            if name != "offset":
                raise ValueError(f"column {next(iter(sources))!r:.60}, {place(index, row)}: {x[row]:g} {FAULTS[name]}")
            given = ", ".join(f"{source} = {values[source][row]:g}" for source in sources)
            raise ValueError(f"the offset has no finite value in {place(index, row)}, where {given}")
    return extras


def informative(
    recipes: Recipes, values: Mapping[str, Array], index: pd.Index, whole: Array, target: Array
) -> tuple[Array, list[str]]:
    """Those of the `whole` rows that carry something, unlike one of weight 0 or no trials; and a note on the others."""
    kept, notes = whole, []
    for name, recipe in recipes:
        if name in ("weights", "trials") and (empty := kept & (evaluate(recipe, values) == 0)).any():
            column = variables(recipe)[0]
            if name == "trials" and (successes := empty & (target != 0)).any():
                row = int(np.argmax(successes))
                problem = f"there are no trials, but the target is {target[row]:g}"
                raise ValueError(f"column {column!r:.60}, {place(index, row)}: {problem}")
            if not (kept := kept & ~empty).any():
                raise ValueError(f"column {column!r:.60} is 0 in every row, which leaves nothing to fit")
            what = "a weight of 0" if name == "weights" else "no trials"
            notes.append(f"Dropped {empty.sum():,} of {counted(len(kept), 'row')} for {what}, in {column}.")
    return kept, notes
