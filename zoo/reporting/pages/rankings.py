"""What the pages of `compare` and `race` share."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from zoo.reporting.html.blocks import Block, table


def headed(frame: pd.DataFrame, columns: Mapping[str, tuple[str, Any]], caption: str = "") -> Block:
    """A table of these columns, each with its heading and its format."""
    shown = frame[list(columns)].set_axis([heading for heading, _ in columns.values()], axis=1)
    return table(shown.rename_axis(str(frame.index.name).capitalize()), caption, formats=dict(columns.values()))
