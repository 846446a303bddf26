"""What the engines of the lasso and the horseshoe share, whichever sampler runs: coordinates for the PyMC model."""

from functools import cached_property

import numpy as np

from ...core.arrays import Array
from ...core.lazy import Tensor
from ...core.protocols import Whitening
from ...referees.orthogonal import SparseLinear
from .posterior import LinearPosterior


class ShrinkagePosterior[M: SparseLinear](LinearPosterior[M]):
    """u are the weights that the prior acts on."""

    @cached_property
    def A(self) -> Array:
        """With b = `design.target`, ‖b − Au‖² is the residual sum of squares at the best intercept."""
        return self.design.factor @ self.design.prior_axes

    def typical(self, share: float) -> dict[str, float]:
        """Every hyperparameter inside the bulk of its prior, the scales near to this share of the target's."""
        scaling = self.design.scaling
        guesses = dict.fromkeys(["tau", "slab"], share * scaling.y_scale) | {"sigma": share * scaling.noise_scale}
        return self.hypers.typical(guesses, tail=0.2)

    def partly_centred(self, prior_scale: Tensor, sigma: float) -> list[Whitening]:
        """Each u in a unit that follows its prior's scale only while that is tighter than the data's.

        `sigma` is about the noise in the rows of the design.
        """
        unit = prior_scale / (1 + (prior_scale * (np.linalg.norm(self.A, axis=0) / sigma)) ** 2) ** 0.5
        return self.whitenings(self.typical(0.5), self.design.from_prior, 0.0, unit, sigma)
