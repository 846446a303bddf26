"""The questions that a `Fit` answers beyond its predictions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from zoo.inference.fitted import Fitted, whole_rows
from zoo.models import Array, at_rows, require, require_count
from zoo.runtime.progress import task
from zoo.runtime.results import seeded
from zoo.tables.calendar import future

from .effects import effect
from .importance import importance
from .joint import Joint

LEVEL = 0.9
MOST_CELLS = 250_000_000  # of a simulation: 2 GB
TOTAL_DRAWS, TOTAL_CELLS = (400, 10_000), 100_000_000  # the fewest and the most, and draws × rows between those


def require_level(level: float) -> None:
    require(isinstance(level, float) and 0 < level < 1, "level", level, "between 0 and 1")


def require_limit(above: float | None) -> None:
    usable = above is None or (isinstance(above, int | float | np.number) and np.isfinite(above))
    require(usable, "above", above, "a number")


class Questions(Fitted):
    """Left out, each `seed` here is the fit's own, so that the same question gets the same answer."""

    def effect(
        self,
        x: str,
        by: str | None = None,
        *,
        between: Sequence[object] | None = None,
        level: float = LEVEL,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """How the mean of y changes with a column, averaged over the training rows, whatever terms it entered by.

        A number has a slope, for one of its units; a date, for one day. A category, or a column of 0s and 1s, has a
        contrast of each level with the first.

        Args:
            x: A column of the table.
            by: Another: the effect is averaged within each of its values or, if it has many, its quarters.
            between: Two values of `x`, for the change from the first to the second.
            level: Of the central interval.
            seed: For the draws, and the sample of a large table's rows.

        Returns:
            mean, sd, lower, upper and p_positive, on the scale of `predict`'s mean, for one trial. Under a log link
            or a log target, also ratio, ratio_lower and ratio_upper: the factor by which the target is multiplied.

        >>> fit.effect("carat", by="cut")
        """
        require_level(level)
        return effect(self, x, by, between, level, self._seed(seed))

    def importance(self, level: float = LEVEL, *, seed: int | None = None) -> pd.DataFrame:
        """Which inputs matter: the sd of the fitted mean as each column varies as it does in the data.

        Args:
            level: Of the interval, `lower` to `upper`, which errs on the wide side.
            seed: For the draws, and the sample of rows.

        >>> fit.importance().head(5)
        """
        require_level(level)
        return importance(self, level, self._seed(seed))

    def future(self, horizon: int) -> pd.DataFrame:
        """The next `horizon` dates after the last training row, by the data's own calendar, as rows to predict.

        >>> fit.total(fit.future(12))
        """
        return future(self.data, horizon, self.streamed)

    def simulate(
        self, X_new: object, size: int = 1000, seed: int | None = None, *, allow_unseen: bool = False, **extras: object
    ) -> Array:
        """Outcomes that the new rows could have, jointly and with noise: size × rows, in the target column's units.

        Args:
            X_new: As in `predict`. A row that cannot be predicted is NaN. A new level of a grouping is drawn once
                for all its rows.
            size: How many outcomes.
            seed: For the draws.
            allow_unseen, extras: As in `predict`.

        >>> (fit.simulate(next_week, 4000).max(axis=1) > 280).mean()  # the chance that any day is over 280
        """
        new, rng = self.data.encode_rows(X_new, allow_unseen, False, **extras), np.random.default_rng(self._seed(seed))
        require_count("size", size, 1, max(MOST_CELLS // max(len(new.values), 1), 1))
        found, rows = np.full((size, len(new.values)), np.nan), whole_rows(new.values, new.extras)
        order, done = rng.permutation(size), 0  # the blocks come in the order of the chains
        if len(rows):
            for block in Joint.over(self, new.values[rows]).outcomes(at_rows(new.extras, rows), size, rng):
                found[np.ix_(order[done : done + len(block)], rows)] = block
                done += len(block)
        return found

    def total(
        self,
        X_new: object,
        level: float = LEVEL,
        *,
        above: float | None = None,
        seed: int | None = None,
        **extras: object,
    ) -> pd.DataFrame:
        """The sum of the target column over new rows, with noise: one row of mean, sd, lower, upper and median.

        Args:
            X_new, level, extras: As in `predict`. No row may have a missing value.
            above: Adds p_above, the probability that the total exceeds this.
            seed: For the draws.

        >>> fit.total(next_year, above=6000)
        """
        require_level(level)
        require_limit(above)
        new, rng = self.data.encode_rows(X_new, False, False, **extras), np.random.default_rng(self._seed(seed))
        rows = len(new.values)
        if not rows:
            raise ValueError("there are no rows to add up")
        if lacking := rows - len(whole_rows(new.values, new.extras)):
            raise ValueError(f"{lacking:,} of the {rows:,} rows cannot be predicted, so they have no total; drop those")
        size, sums = int(np.clip(TOTAL_CELLS // rows, *TOTAL_DRAWS)), np.empty(0)
        with task("Simulating") as progress:
            for block in Joint.over(self, new.values).outcomes(new.extras, size, rng):
                sums = np.append(sums, block.sum(axis=1))
                progress(len(sums) / size)
        lower, upper, median = np.quantile(sums, [(1 - level) / 2, (1 + level) / 2, 0.5])
        row = {"mean": sums.mean(), "sd": sums.std(ddof=1), "lower": lower, "upper": upper, "median": median}
        if above is not None:
            row["p_above"] = np.heaviside(sums - above, 0).mean()
        return pd.DataFrame([row], pd.Index([self.data.target_column], name="total"))

    def _seed(self, seed: int | None) -> int:
        return self.seed if seed is None else seeded(seed)
