"""Tables in and out: files and data frames become the arrays that methods take, and predictions become CSV."""

from .containers import Encoded
from .data import Data
from .encoding import Encoding
from .learning import Learnt
from .new_rows import READING, read_new, read_test
from .reading import read
from .streaming import Frames, frames
from .writing import write_csv

__all__ = [
    "READING",
    "Data",
    "Encoded",
    "Encoding",
    "Frames",
    "Learnt",
    "frames",
    "read",
    "read_new",
    "read_test",
    "write_csv",
]
