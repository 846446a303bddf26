"""Rows with missing values: which are dropped, the note that says so, and the refusal to drop most of a table."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from zoo.models import Array

from .names import counted, listed

FEW = 4  # rows that may be dropped from a table however small


@dataclass
class Gaps:
    """A tally of missing values, over a table or its chunks."""

    chosen: Collection[str] | None = None  # the columns that the user wants whatever they cost in rows; None for all
    rows: int = 0
    whole: int = 0
    whole_in_chosen: int = 0
    counts: Counter[str] = field(default_factory=Counter)

    def add(self, values: Mapping[str, Array], size: int) -> Array:
        """Count `size` more rows, and say of each whether it is whole."""
        whole, whole_in_chosen = np.ones((2, size), dtype=bool)
        for name, column in values.items():
            if (missing := np.isnan(column)).any():
                self.counts[name] += int(missing.sum())
                whole &= ~missing
                if self.chosen is None or name in self.chosen:
                    whole_in_chosen &= ~missing
        self.rows += size
        self.whole += int(np.count_nonzero(whole))
        self.whole_in_chosen += int(np.count_nonzero(whole_in_chosen))
        return whole

    def notes(self) -> list[str]:
        """The note on the rows that are dropped, if any are. Refuses to drop all, or most for columns not chosen."""
        if self.chosen is not None and self.whole_in_chosen - self.whole > max(self.whole, FEW):
            others = {name: count for name, count in self.counts.most_common() if name not in self.chosen}
            most = max(others.values())
            worst = listed(name for name, count in others.items() if 2 * count >= most)
            raise ValueError(
                f"only {self.whole:,} of {counted(self.rows, 'row')} are complete, as values are missing in {worst}; "
                "leave those columns out with the option features or a formula, or drop the incomplete rows first"
            )
        if self.whole == self.rows:
            return []
        if not self.whole:
            raise ValueError(f"no row is complete: values are missing in {self}")
        return [f"Dropped {self.rows - self.whole:,} of {counted(self.rows, 'row')} for missing values, in {self}."]

    def __str__(self) -> str:
        shown = ", ".join(f"{name} ({count:,})" for name, count in self.counts.most_common(6))
        more = len(self.counts) - 6
        return f"{shown} and {counted(more, 'more column')}" if more > 0 else shown
