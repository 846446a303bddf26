"""Tables larger than memory, as encoded chunks that can be passed over any number of times."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from zoo.models import Array, at_rows, chunks, require, require_count

from .containers import unwrapped
from .data import Data
from .features import is_learnt
from .gaps import Gaps
from .in_memory import IN_MEMORY
from .kinds import MAX_LEVELS
from .learning import encoded, learn_table
from .opening import about, as_path
from .parquet import parquet_pieces
from .request import Request, renamed

HEAD = 10_000  # rows from which the columns' kinds are learnt
CELLS = 4_000_000  # the most in one encoded chunk


class Frames:
    """`for X, y in frames` gives the whole rows of a table, encoded, a chunk at a time.

    `head` is a `Data` of the first rows, and of one from each category that comes later, so its encoding is that of
    the whole table. After a full pass `count` is the number of rows given, and `notes` reports those dropped.
    """

    def __init__(self, source: Any, request: Request, rows: int) -> None:
        self._source, self._request, self._rows = source, request, rows
        self.count: int | None = None
        self.head = self._learn()
        self.notes = self.head.notes

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        return (self.head.encoding.arrays(values, index) for values, index in self._chunks())

    def first(self, most: int) -> Data:
        """Up to `most` rows from the start of the first chunk."""
        values, index = next(self._chunks())
        values = {name: x[:most].copy() for name, x in values.items()}
        return Data.of(encoded(self.head.encoding, values, index[:most], index[:most].to_numpy() - 1, [*self.notes]))

    def _chunks(self) -> Iterator[tuple[dict[str, Array], pd.Index]]:
        encoding, gaps = self.head.encoding, Gaps(self._request.names)
        for table in self._tables():
            for rows in chunks(len(table), len(encoding.features), CELLS):
                part = table.iloc[rows]
                values = encoding.values(part, (*encoding.inputs, encoding.output))
                whole = gaps.add(values, len(part))
                if whole.all():
                    yield values, part.index
                elif whole.any():
                    yield at_rows(values, whole), part.index[whole]
        if self.count not in (None, gaps.whole) or not gaps.whole:
            raise ValueError("the table changed between two passes over it")
        self.count, self.notes = gaps.whole, (*self.head.notes, *gaps.notes())

    def _tables(self) -> Iterator[pd.DataFrame]:
        """The source's frames, with the rows numbered through from 1."""
        request, start = self._request, 1
        for frame in _pieces(self._source, request, self._rows):
            table = unwrapped(frame, "a chunk")
            if not isinstance(table, pd.DataFrame):
                raise ValueError(f"each chunk must be a data frame, not {type(frame).__name__}")
            table = renamed(_with_index(table), request.on(table.columns))
            yield table.set_axis(pd.RangeIndex(start, start + len(table)))
            start += len(table)

    def _learn(self) -> Data:
        first: list[pd.DataFrame] = []
        wanted, whole = [self._request.target, *self._request.inputs], 0
        for table in self._tables():  # rows that are sure to be dropped would teach nothing
            first.append(table.dropna(subset=wanted).iloc[: HEAD - whole].copy())
            if (whole := whole + len(first[-1])) == HEAD:
                break
        if not whole:
            raise ValueError("the table is empty, or no row is complete")
        head = _joined(first)
        # A column that is constant so far may not stay so: every column of labels is followed to the end.
        names = head.columns if self._request.features is None else self._request.inputs
        labelled = [name for name in names if head[name].dtype.kind == "O" or name in self._request.labelled]
        if labelled and whole == HEAD:
            head = _joined([head, *self._novel(head, labelled)])
        learnt = learn_table(head, self._request, IN_MEMORY, chosen=list(head.columns))  # a full pass judges the gaps
        notes = [note for note in learnt.notes if not note.startswith("Dropped") and "only one row" not in note]
        return Data.of(learnt._replace(notes=notes, rows=head.index.to_numpy()[learnt.rows] - 1))

    def _novel(self, head: pd.DataFrame, labelled: list[str]) -> Iterator[pd.DataFrame]:
        """For each label that the first whole rows lack, a whole row that has it."""
        needed = [name for name in head.columns if head[name].notna().any()]
        needed = needed if self._request.features is None else self._request.names
        seen = {name: set(head.dropna(subset=needed)[name]) for name in labelled}
        for table in self._tables():
            seen = {name: labels for name, labels in seen.items() if len(labels) <= MAX_LEVELS}  # else not categories
            if not seen:
                return
            table = table.dropna(subset=needed)
            for name, labels in seen.items():
                found = table[~table[name].isin(labels)].drop_duplicates(name).iloc[: MAX_LEVELS + 1]
                labels.update(found[name])
                if len(found):
                    yield found


def frames(
    source: Any,
    target: str | None = None,
    features: Sequence[str] | None = None,
    formula: str | None = None,
    *,
    categories: Sequence[str] | None = None,
    rows: int = 100_000,
    weights: None = None,
    se: None = None,
    trials: None = None,
) -> Frames:
    """A table as encoded chunks, in bounded memory.

    `source` is a Parquet file, a folder or list of them (read `rows` at a time), a Dask data frame, or anything that
    gives data frames each time that it is iterated. A table with categories costs one more pass, to find them all.
    `target`, `features`, `formula` and `categories` are as in `read`. A stream has no `weights`, `se`, `trials`,
    offsets, groups or smooths.

    >>> fit = zoo.fit("ridge", zoo.frames("trips.parquet", "fare"))
    """
    request = Request.of(target, features, formula, {}, categories=categories)
    beyond = [name for name, x in {"weights": weights, "se": se, "trials": trials}.items() if x is not None]
    beyond += [name for name in ("offsets", "groups", "smooths") if getattr(request.formula, name, None)]
    if beyond:
        raise ValueError(f"a stream cannot take {' or '.join(beyond)}; read the whole table, with zoo.read or zoo.Data")
    require_count("rows", rows, 1, 10**8)
    if isinstance(source, pd.DataFrame) or hasattr(source, "to_pandas"):
        source = [source]
    again = isinstance(source, os.PathLike | Iterable) and not isinstance(source, Iterator)
    require(again, "source", type(source), "Parquet files, a Dask data frame, or frames that can be iterated twice")
    if request.formula and any(map(is_learnt, request.formula.factors)):
        raise ValueError("center, scale and poly need a whole column at once; write the arithmetic out")
    return Frames(source, request, rows)


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(tables)
    return table[~table.index.duplicated()]


def _pieces(source: Any, request: Request, rows: int) -> Iterator[object]:
    if hasattr(source, "to_delayed"):  # Dask: one partition in memory at a time
        table = source if source.index.name in (None, *source.columns) else source.reset_index()
        yield from (partition.compute() for partition in table[request.among(list(table.columns))].to_delayed())
        return
    for item in [source] if isinstance(source, str | os.PathLike) else source:
        if isinstance(item, str | os.PathLike):
            with about(item):
                yield from parquet_pieces(as_path(item), rows, request.among)
        else:
            yield item


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """With a named index, such as the dates of a series, as a column."""
    stored = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(stored) if stored else frame
