"""How `compare` and `race` print."""

import textwrap
from collections.abc import Callable, Mapping, Sequence

import pandas as pd

WIDTH = 110

type Columns = Mapping[str, tuple[str, str | Callable[[float], str]]]
"""The heading and the format of each column shown."""


def nats(value: float) -> str:
    return format(value, "z,.1f" if abs(value) < 1e8 else ".2g")


def page_of_text(title: str, said: Sequence[str], table: pd.DataFrame, columns: Columns, notes: Sequence[str]) -> str:
    shown = pd.DataFrame(
        {
            heading: [
                "" if pd.isna(value) else (form if callable(form) else form.format)(value) for value in table[column]
            ]
            for column, (heading, form) in columns.items()
        },
        index=list(table.index),
    )
    footnotes = "\n".join(textwrap.fill(note, WIDTH, subsequent_indent="  ") for note in notes)
    return "\n\n".join(filter(None, [title, textwrap.fill(" ".join(said), WIDTH), shown.to_string(), footnotes]))


def reason(error: BaseException) -> str:
    """What went wrong, in a line. Anything but a ValueError is a fault in the method, so its type is named."""
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    return f"{cause}." if isinstance(error, ValueError) else f"{type(error).__name__}: {cause}."
