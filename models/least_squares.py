"""LeastSquares"""

from .method import Method


class LeastSquares(Method):
    pass
