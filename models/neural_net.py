"""NeuralNet"""

from .method import Method


class NeuralNet(Method):
    pass
