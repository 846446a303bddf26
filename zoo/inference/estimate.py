"""The classical point answer alone, with no sampling."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.models import Array, Estimates, Method, PointEstimate, name_of
from zoo.tables import Data, Frames

from .fitted import conditioned, mean_given, whole_rows


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Mapping[str, Array | float]):
    """What `fit.estimate` holds, by the same keys, and the predictions that follow from it."""

    data: Data
    model: Method  # the resolved spec, with whatever was tuned
    posterior: PointEstimate
    found: Estimates

    def predict(self, X_new: Any, *, allow_unseen: bool = False, **extras: object) -> Array:
        """A value for each row; NaN where an input is missing or, with `allow_unseen`, a category is new."""
        new = self.data.encode_rows(X_new, allow_unseen, False, **extras)
        X, whole = new.values, whole_rows(new.values, new.extras)
        values = np.full(len(X), np.nan)
        if len(whole):
            values[whole] = self.posterior.point(X if len(whole) == len(X) else X[whole])
        return mean_given(self.model, values, new.extras)

    def __getitem__(self, name: str) -> Array | float:
        return self.found[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.found)

    def __len__(self) -> int:
        return len(self.found)

    def __repr__(self) -> str:
        return f"Estimate({self.found})"


def estimate(model: Method | str, data: Data | Frames) -> Estimate:
    """Least squares, the MAP or the evidence's optimum, tuning included.

    It takes what `fit` takes, and draws nothing. The result has each estimate by name, `predict`, and the `model`.

    >>> found = zoo.estimate("ridge", data)
    >>> found["w"], found.predict(new_rows)
    """
    given, kept, posterior = conditioned(model, data)
    if not isinstance(posterior, PointEstimate):
        raise ValueError(f"{name_of(given)} has no point estimate")
    return Estimate(kept, posterior.model, posterior, posterior.estimate())
