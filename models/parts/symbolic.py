"""A basis as a `pm.gp` mean function. This file loads PyMC, so it is imported where it is needed."""

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Apply, Op

from ..core.arrays import Array
from ..core.lazy import Tensor
from .bases import Basis


class Expand(Op):
    """X ↦ Φ. Inputs are data, so it needs no gradient."""

    __props__ = ("basis",)

    def __init__(self, basis: Basis) -> None:
        self.basis = basis

    def make_node(self, X: Tensor) -> Apply:
        return Apply(self, [pt.as_tensor(X).astype("float64")], [pt.dmatrix()])

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list[Array]]) -> None:
        outputs[0][0] = self.basis(inputs[0]).copy()


class BasisMean(pm.gp.mean.Mean):
    """m(x) = intercept + w·φ(x)"""

    def __init__(self, basis: Basis, intercept: Tensor, w: Tensor) -> None:
        super().__init__()
        self.basis, self.intercept, self.w = basis, intercept, w

    def __call__(self, X: Tensor) -> Tensor:
        return self.intercept + Expand(self.basis)(X) @ self.w
