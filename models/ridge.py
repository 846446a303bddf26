"""Ridge"""

from .method import Method


class Ridge(Method):
    pass
