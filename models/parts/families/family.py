"""What every family has: a link, a PyMC likelihood, the same likelihood in NumPy, and a predictive."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from ...core.arrays import Array
from ...core.lazy import Tensor, pm
from ...core.mixture import Mixture
from ...core.observations import Observations

type Parameters = Mapping[str, Array | float]
"""A family's `parameters` by name. Each broadcasts against η, which is draws × rows or just rows."""


class Family(ABC):
    """η is the function on the scale of the link, without the rows' offset: every method here adds that itself."""

    name: ClassVar[str]
    link: ClassVar[str]  # "identity", "log" or "logit"
    parameters: ClassVar[tuple[str, ...]] = ()  # what the distribution has beside its mean
    accepts: ClassVar[tuple[str, ...]] = ("weights", "offset")  # of `Observations.extras`
    discrete: ClassVar[bool] = False
    log_concave: ClassVar[bool] = True  # in η, or nearly, so that a linear model has one mode
    # As in R, a weight either multiplies the row's precision, or counts the row that many times.
    weights_count: ClassVar[bool] = True

    # In a `pm.Model`

    def observe(self, eta: Tensor, parameters: Mapping[str, Tensor], t: Tensor, **extras: Array) -> Tensor:
        """The variable `y`, observed at `t`. Each of the rows' `extras` becomes a `pm.Data` of its name."""
        rows = {name: pm.Data(name, np.asarray(values, dtype=float), dims="row") for name, values in extras.items()}
        distribution, arguments = self.distribution(eta + rows["offset"] if "offset" in rows else eta, parameters, rows)
        y = distribution("y", **arguments, observed=t, dims="row")
        if "weights" in rows and self.weights_count:
            pm.Potential("other_copies", (rows["weights"] - 1) * pm.logp(distribution.dist(**arguments), t))
        return y

    @abstractmethod
    def distribution(
        self, eta: Tensor, h: Mapping[str, Tensor], rows: Mapping[str, Tensor]
    ) -> tuple[type["pm.Distribution"], dict[str, Tensor]]:
        """PyMC's class and its arguments. Here η includes the offset."""

    # In NumPy

    @abstractmethod
    def predictive(self, eta: Array, h: Parameters) -> Mixture:
        """y at rows with no extras; `Mixture.given` adds those."""

    def log_likelihood(self, eta: Array, h: Parameters, data: Observations) -> Array:
        """Of each row, with its extras, but for terms in y alone. For samplers: `predictive` has the whole density."""
        value = self.kernel(eta if data.offset is None else eta + data.offset, h, data)
        return value * data.weights if self.weights_count and data.weights is not None else value

    def total_log_likelihood(self, eta: Array, h: Parameters, data: Observations) -> Array:
        """Summed over the rows, for each draw. η may be overwritten."""
        return self.log_likelihood(eta, h, data).sum(axis=-1)

    def derivatives(self, eta: Array, h: Parameters, data: Observations) -> tuple[Array, Array]:
        """The slope of `log_likelihood` in η, and its curvature or, if that can be negative, Fisher's information."""
        slope, curvature = self.kernel_derivatives(eta if data.offset is None else eta + data.offset, h, data)
        copies = data.weights if self.weights_count and data.weights is not None else 1.0
        return copies * slope, np.broadcast_to(copies * curvature, slope.shape)

    def observed_curvature(self, eta: Array, h: Parameters, data: Observations) -> Array | None:
        """The curvature itself, for a family in which it can be far from what `derivatives` gives."""
        return None

    @abstractmethod
    def kernel(self, eta: Array, h: Parameters, data: Observations) -> Array:
        """`log_likelihood` of one copy of each row, where η includes the offset."""

    @abstractmethod
    def kernel_derivatives(self, eta: Array, h: Parameters, data: Observations) -> tuple[Array, Array | float]:
        """`derivatives` of `kernel`."""

    # What a method needs to know of the data

    def require(self, data: Observations) -> None:
        """Refuse a target that the family cannot have, and extras that it gives no meaning to."""
        for name in data.extras.keys() - set(self.accepts):
            able = "binomial family" if name == "trials" else "gaussian and student families"
            raise ValueError(f"the {self.name} family cannot take {name}: that is for the {able}")

    @abstractmethod
    def start(self, data: Observations) -> Array:
        """A finite η at each row that nearly reproduces its y, from which to begin fitting."""

    @abstractmethod
    def centre_and_unit(self, data: Observations) -> tuple[float, float]:
        """The constant η that suits the rows, and a change in η that counts as large. Default priors scale to these."""
