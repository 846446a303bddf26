"""The engine of the methods whose η is linear in its unknowns, under any family: `glm` and `robust`."""

from ...core.method import ENGINES, Engine
from ...glm import GLM
from ...robust import Robust
from .posterior import GLMPosterior
from .robust import RobustPosterior

ENGINES[GLM] = Engine(GLMPosterior.of)
ENGINES[Robust] = Engine(RobustPosterior.of, seconds=lambda model, rows, inputs, draws: 3e-8 * rows * inputs**2)
