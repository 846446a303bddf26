"""Tables in: files and data frames become the arrays that methods take."""

from .data import Data
from .reading import read

__all__ = ["Data", "read"]
