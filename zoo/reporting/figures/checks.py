"""What the checks of prediction are drawn from, for a fit or for a trace."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field

import pandas as pd

from zoo.models import Array, Draws

MOST_ROWS = 2000  # of more, a random sample is checked, so that a report's time and size have a bound
REPLICATES = 200


@dataclass(frozen=True, eq=False)
class Checks:
    """One observed variable on some of its rows. Where a part is text, it says why that part is missing."""

    target: str
    total: int  # rows in all
    scope: str  # those checked, in words
    rows: list[str]  # the names of those checked
    y: Array | None
    prior: Array | str  # replicates × rows
    posterior: Array | str
    held_out: pd.DataFrame | str  # elpd, pit, pareto_k and refitted, for each row checked
    method: str = ""
    draws: int = 1  # that importance sampling had
    _: KW_ONLY
    discrete: bool = False
    categories: bool = False  # whether the values only name categories, so that no arithmetic on them means anything
    places: Array | None = None  # of the rows checked, in a trace's observed data
    chances: Array | None = None  # of a yes at each row, from the others
    fitted_chances: Mapping[int, Array] = field(default_factory=dict)  # of some values, from a fit that saw the row

    @property
    def replicates(self) -> Draws:
        """Those that there are, of the "prior" and the "posterior"."""
        parts = {"prior": self.prior, "posterior": self.posterior}
        return {source: part for source, part in parts.items() if not isinstance(part, str)}

    @property
    def binary(self) -> bool:
        """Whether all that was observed and simulated is 0 or 1."""
        known = [*self.replicates.values(), *([] if self.y is None else [self.y])]
        return self.discrete and all(x.min() >= 0 and x.max() <= 1 for x in known)

    @property
    def counts(self) -> bool:
        """Whether the values are whole numbers that count something."""
        return self.discrete and not (self.binary or self.categories)

    def column(self, name: str) -> Array | None:
        """A leave-one-out column, unless it is missing or empty."""
        if isinstance(self.held_out, str) or name not in self.held_out or self.held_out[name].isna().all():
            return None
        return self.held_out[name].to_numpy()
