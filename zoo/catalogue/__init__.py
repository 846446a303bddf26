"""The formulas of Bayesian regression as a catalogue that runs: each by two routes, with its common misprints."""

from .checking import Formulas, formulas
from .lecture import Slide, slides

__all__ = ["Formulas", "Slide", "formulas", "slides"]
