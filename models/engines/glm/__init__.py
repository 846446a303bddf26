"""The engine of the methods whose η is linear in its unknowns, under any family: `glm` and `robust`."""

from ...core.method import ENGINES, Engine
from ...glm import GLM
from .posterior import GLMPosterior

ENGINES[GLM] = Engine(GLMPosterior.of)
