"""What the pages of `compare` and `race` share."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from zoo.inference.commands import option, shell
from zoo.reporting.html.blocks import Block, code, facts, table
from zoo.reporting.html.page import Section
from zoo.tables import Data

from .provenance import versions


def headed(frame: pd.DataFrame, columns: Mapping[str, tuple[str, Any]], caption: str = "") -> Block:
    """A table of these columns, each with its heading and its format."""
    shown = frame[list(columns)].set_axis([heading for heading, _ in columns.values()], axis=1)
    return table(shown.rename_axis(str(frame.index.name).capitalize()), caption, formats=dict(columns.values()))


def repeating(study: str, data: Data | None, options: Mapping[str, Any]) -> Section:
    """The call, for the shell where all rows came from files. `...` stands for an argument that was in memory."""
    given = {name: value for name, value in options.items() if value is not None}
    in_memory = ... in given.values() or (data is not None and data.source is None)
    if in_memory:
        if problems := given.pop("problems", None):
            given = {"model": _Code(f"{{name: zoo.problems[name] for name in {problems!r}}}")} | given
        given = given if data is None else {"data": _Code("data")} | given
        keywords = ", ".join(f"{name}={'...' if value is ... else repr(value)}" for name, value in given.items())
        call = f"zoo.{study}({keywords})"
    else:
        pairs = list(data.options.items()) if data is not None else []
        for name, value in given.items():  # a list of models or samplers is one flag, repeated
            pairs += [(name.removesuffix("s"), each) for each in value] if isinstance(value, list) else [(name, value)]
        call = shell(
            study, *([] if data is None else [data.source]), *(word for pair in pairs for word in option(*pair))
        )
    record = {} if data is None else {"Data fingerprint": data.fingerprint}
    return Section("To repeat this run", [code(call), facts(record | {"Report written with": versions()})])


class _Code(str):
    """Stands in a call as it is, without quotes."""

    def __repr__(self) -> str:
        return str(self)
