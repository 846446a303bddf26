"""Posteriors with exact answers, each hard for samplers in one way."""

from collections.abc import Mapping
from types import MappingProxyType

from . import geometry, hierarchies, regressions, supports
from .problem import Problem

problems: Mapping[str, Problem] = MappingProxyType(
    {
        problem.name: problem
        for problem in (
            geometry.NearlyGaussian(),
            geometry.IllConditioned(),
            geometry.Banana(),
            geometry.HeavyTails(),
            geometry.SeparatedModes(),
            geometry.ThousandDimensions(),
            hierarchies.Funnel(),
            hierarchies.EightSchoolsCentred(),
            hierarchies.EightSchoolsNoncentred(),
            supports.Simplex(),
            supports.ChangePoint(),
            regressions.PolynomialRegression(),
            regressions.GaussianProcess(),
        )
    }
)

__all__ = ["Problem", "problems"]
