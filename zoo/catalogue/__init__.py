"""The formulas of Bayesian regression as a catalogue that runs: each by two routes, with its common misprints."""

from .checking import Formulas, formulas

__all__ = ["Formulas", "formulas"]
