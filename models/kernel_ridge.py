"""KernelRidge"""

from .method import Method


class KernelRidge(Method):
    pass
