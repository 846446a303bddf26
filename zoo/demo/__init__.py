"""`zoo demo`, and the data sets that it and the manual use."""

from zoo.studies.problems.regressions import noisy_sine

from .data import mauna_loa

__all__ = ["mauna_loa", "noisy_sine"]
