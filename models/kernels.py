"""Kernels."""

from .spec import Spec


class Kernel(Spec):
    pass


class SE(Kernel):
    pass


class Exponential(Kernel):
    pass


class Matern32(Kernel):
    pass


class Matern52(Kernel):
    pass


class RationalQuadratic(Kernel):
    pass


class Periodic(Kernel):
    pass


class Linear(Kernel):
    pass


class PolynomialKernel(Kernel):
    pass
