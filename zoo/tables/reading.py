"""Files to tables."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from .data import Data


def read(path: str | Path, target: str, features: Sequence[str] | None = None) -> Data:
    table = pd.read_csv(path)
    return Data(table[list(features)] if features else table.drop(columns=target), table[target])
