"""Leave-one-out predictions."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, eq=False)
class HeldOut:
    """`table` has a row for each training row: elpd, mean, sd, pit, pareto_k (NaN if not used) and refitted."""

    table: pd.DataFrame
    method: str  # in words: "closed form", "PSIS", "PSIS, with 3 rows refitted", ...
