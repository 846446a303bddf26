"""NadarayaWatson"""

from .method import Method


class NadarayaWatson(Method):
    pass
