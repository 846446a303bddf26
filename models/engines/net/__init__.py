"""The net's engine: its parameters as one vector, their gradient, and the sampler."""

from ...core.method import ENGINES, Engine
from ...neural_net import NeuralNet
from .plan import seconds
from .posterior import NetPosterior

ENGINES[NeuralNet] = Engine(
    lambda model, data: NetPosterior(model.resolve(data.X, data.y, **data.extras), data), seconds=seconds
)
