"""Lasso"""

from .method import Method


class Lasso(Method):
    pass
