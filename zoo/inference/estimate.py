"""The classical point answer alone, with no sampling."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.models import Array, Method, Posterior
from zoo.tables import Data, Frames

from .fitting import conditioned


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Mapping[str, Any]):
    """What `fit.estimate` holds, by the same keys, and the predictions that follow from it."""

    data: Data
    posterior: Posterior
    found: dict[str, Any]

    @property
    def model(self) -> Method:
        """The resolved spec, with whatever was tuned."""
        return self.posterior.model

    def predict(self, X_new: Any, *, allow_unseen: bool = False) -> Array:
        """A value for each row; NaN where an input is missing or, with `allow_unseen`, a category is new."""
        X = self.data.encode(X_new, allow_unseen)
        whole, values = ~np.isnan(X).any(axis=1), np.full(len(X), np.nan)
        if whole.any():
            values[whole] = self.posterior.point(X if whole.all() else X[whole])
        return values

    def __getitem__(self, name: str) -> Any:
        return self.found[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.found)

    def __len__(self) -> int:
        return len(self.found)

    def __repr__(self) -> str:
        return f"Estimate({self.found})"


def estimate(model: Method | str, data: Data | Frames) -> Estimate:
    """Least squares, the MAP or the evidence's optimum, tuning included."""
    _, kept, posterior = conditioned(model, data)
    return Estimate(kept, posterior, posterior.estimate())
