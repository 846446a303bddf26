"""FullBayes"""

from .method import Method


class FullBayes(Method):
    pass
