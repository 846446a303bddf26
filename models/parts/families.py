"""Families: how y is distributed about the function. Each is stated twice, in PyMC and as a predictive."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from ..core.arrays import Array
from ..core.lazy import Tensor, pm
from ..core.mixture import Mixture


class Family(ABC):
    """η is the function on the scale of the link. `parameters` names what else the distribution has."""

    name: ClassVar[str]
    parameters: ClassVar[tuple[str, ...]]

    def inverse_link[T: (Array, Tensor)](self, eta: T) -> T:
        """The centre of y, given η."""
        return eta

    @abstractmethod
    def likelihood(self, name: str, eta: Tensor, parameters: Mapping[str, Tensor], **options: object) -> Tensor:
        """The PyMC variable. `options` are PyMC's own, such as `observed` and `dims`."""

    @abstractmethod
    def predictive(self, eta: Array, parameters: Mapping[str, Array | float]) -> Mixture:
        """The density, CDF, quantiles and draws of y. η is draws × rows, and each parameter broadcasts to it."""


class Gaussian(Family):
    """y ~ N(η, σ²)"""

    name, parameters = "gaussian", ("sigma",)

    def likelihood(self, name: str, eta: Tensor, parameters: Mapping[str, Tensor], **options: object) -> Tensor:
        return pm.Normal(name, self.inverse_link(eta), parameters["sigma"], **options)

    def predictive(self, eta: Array, parameters: Mapping[str, Array | float]) -> Mixture:
        return Mixture(self.inverse_link(eta), parameters["sigma"])


class Student(Family):
    """y = η + σ·T(df)"""

    name, parameters = "student", ("sigma", "df")

    def likelihood(self, name: str, eta: Tensor, parameters: Mapping[str, Tensor], **options: object) -> Tensor:
        return pm.StudentT(name, parameters["df"], mu=self.inverse_link(eta), sigma=parameters["sigma"], **options)

    def predictive(self, eta: Array, parameters: Mapping[str, Array | float]) -> Mixture:
        return Mixture(self.inverse_link(eta), parameters["sigma"], df=parameters["df"])
