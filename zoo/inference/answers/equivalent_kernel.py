"""How much each training target counts in a prediction, for the methods whose mean is a weighted sum of them."""

from typing import Protocol, runtime_checkable

from numpy.typing import ArrayLike

from zoo.inference.fitted import Fitted
from zoo.models import Array, name_of


@runtime_checkable
class LinearSmoother(Protocol):
    def equivalent_kernel(self, X_new: ArrayLike) -> Array:
        """A row for each of these encoded inputs, and a column for each training row."""


def equivalent_kernel(fit: Fitted, X: Array) -> Array:
    """From the engine if it offers one, and otherwise from the closed form."""
    if fit.streamed:
        raise ValueError("the equivalent kernel needs every training row, and a streamed fit keeps only the first")
    for posterior in fit.posterior, fit.model.plain(fit.posterior.data):
        if isinstance(posterior, LinearSmoother):
            return posterior.equivalent_kernel(X)
    raise ValueError(f"{name_of(fit.given)} offers no equivalent kernel; use bayes-linear or kernel-ridge")
