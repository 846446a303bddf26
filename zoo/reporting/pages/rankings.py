"""What the pages of `compare` and `race` share."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from zoo.reporting.html.blocks import Block, code, facts, table
from zoo.reporting.html.page import Section
from zoo.tables import Data

from .provenance import option, shell, versions


def headed(frame: pd.DataFrame, columns: Mapping[str, tuple[str, Any]], caption: str = "") -> Block:
    """A table of these columns, each with its heading and its format."""
    shown = frame[list(columns)].set_axis([heading for heading, _ in columns.values()], axis=1)
    return table(shown.rename_axis(str(frame.index.name).capitalize()), caption, formats=dict(columns.values()))


def repeating(study: str, data: Data, options: Mapping[str, Any]) -> Section:
    """The call, for the shell where all rows came from files. `...` stands for an argument that was in memory."""
    given = {name: value for name, value in options.items() if value is not None}
    if data.source is None or ... in given.values():
        keywords = ", ".join(f"{name}={'...' if value is ... else repr(value)}" for name, value in given.items())
        call = f"zoo.{study}(data=data, {keywords})"
    else:
        pairs = list(data.options.items())
        for name, value in given.items():  # a list of models or samplers is one flag, repeated
            pairs += [(name.removesuffix("s"), each) for each in value] if isinstance(value, list) else [(name, value)]
        call = shell(study, data.source, *(word for pair in pairs for word in option(*pair)))
    record = {"Data fingerprint": data.fingerprint, "Report written with": versions()}
    return Section("To repeat this run", [code(call), facts(record)])
