"""GP"""

from .method import Method


class GP(Method):
    pass
