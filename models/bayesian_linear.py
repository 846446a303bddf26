"""BayesianLinear"""

from .method import Method


class BayesianLinear(Method):
    pass
