"""Tables larger than memory, as encoded chunks that can be passed over any number of times."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from zoo.models import Array, chunks, require, require_count

from .columns import MAX_LEVELS
from .containers import unwrapped
from .data import IN_MEMORY, Data
from .dialect import distinct
from .formula import is_learnt
from .learning import Request, dropped_note, encoded, learn_table, renamed
from .names import find
from .sheets import PARQUET, parquet_frame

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
        return Data.of(encoded(self.head.encoding, values, index[:most], index[:most].to_numpy(), [*self.notes]))

    def _chunks(self) -> Iterator[tuple[dict[str, Array], pd.Index]]:
        encoding, total, count = self.head.encoding, 0, 0
        gaps: Counter[str] = Counter()
        for table in self._tables():
            for rows in chunks(len(table), len(encoding.features), CELLS):
                values, index = self._whole(table.iloc[rows], gaps)
                total, count = total + rows.stop - rows.start, count + len(index)
                if len(index):
                    yield values, index
        if self.count not in (None, count) or not count:
            raise ValueError("the table changed between two passes over it")
        self.count, self.notes = count, (*self.head.notes, *dropped_note(total - count, total, gaps))

    def _whole(self, table: pd.DataFrame, gaps: Counter[str]) -> tuple[dict[str, Array], pd.Index]:
        """The values of the rows that have no gap. The gaps are added to the tally."""
        encoding = self.head.encoding
        columns = {column.name: column for column in (*encoding.inputs, encoding.output)}
        cells = dict(zip(columns, [*encoding.select(table), table[encoding.output.name]], strict=True))
        # Labels are read last: one that stands only in rows with gaps is no category of the model.
        values = {name: x.read(cells[name], encoding.dialect) for name, x in columns.items() if x.kind != "category"}
        missing = {
            name: np.isnan(values[name]) if name in values else distinct(cells[name], encoding.dialect.no_label)[0] < 0
            for name in columns
        }
        gaps.update({name: int(gap.sum()) for name, gap in missing.items()})
        partial = np.logical_or.reduce(list(missing.values()))
        whole = ~partial if partial.any() else slice(None)
        return {
            name: values[name][whole] if name in values else column.read(cells[name][whole], encoding.dialect)
            for name, column in columns.items()
        }, table.index[whole]

    def _tables(self) -> Iterator[pd.DataFrame]:
        """The source's frames, with the rows numbered through."""
        request, start = self._request, 0
        for frame in _pieces(self._source, None if request.features is None else request.names, self._rows):
            table = unwrapped(frame, "a chunk")
            if not isinstance(table, pd.DataFrame):
                raise ValueError(f"each chunk must be a data frame, not {type(frame).__name__}")
            table = renamed(parquet_frame(table), request)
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
        labelled = [name for name in names if head[name].dtype.kind == "O" or name in self._request.categories]
        if labelled and whole == HEAD:
            head = _joined([head, *self._novel(head, labelled)])
        learnt = learn_table(head, self._request, IN_MEMORY)
        notes = [note for note in learnt.notes if not note.startswith("Dropped") and "only one row" not in note]
        return Data.of(learnt._replace(notes=notes, rows=head.index.to_numpy()[learnt.rows]))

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
) -> Frames:
    """A table as encoded chunks, in bounded memory.

    `source` is a Parquet file, a folder or list of them (read `rows` at a time), a Dask data frame, or anything that
    gives data frames each time that it is iterated. A table with categories costs one more pass, to find them all.
    """
    request = Request.of(target, features, formula, categories)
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


def _pieces(source: Any, wanted: list[str] | None, rows: int) -> Iterator[Any]:
    if hasattr(source, "to_delayed"):  # Dask: one partition in memory at a time
        columns = source if wanted is None else source[list(source.columns[find(wanted, source.columns)])]
        yield from (partition.compute() for partition in columns.to_delayed())
        return
    for item in [source] if isinstance(source, str | os.PathLike) else source:
        if isinstance(item, str | os.PathLike):
            yield from _batches(Path(os.path.expanduser(item)), wanted, rows)
        else:
            yield item


def _batches(path: Path, wanted: list[str] | None, rows: int) -> Iterator[pd.DataFrame]:
    files = sorted(file for file in path.rglob("*") if file.suffix.lower() in PARQUET) if path.is_dir() else [path]
    if not files or not path.exists():
        raise ValueError(f"{path}: there is no Parquet file there")
    for file in files:
        # A partitioned folder keeps some columns in its names: year=2024/part.parquet.
        keys = dict(part.split("=", 1) for part in file.relative_to(path).parent.parts if "=" in part)
        try:
            with pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False) as parquet:
                names = [*parquet.schema_arrow.names, *keys]
                chosen = names if wanted is None else [names[position] for position in find(wanted, names)]
                for batch in parquet.iter_batches(rows, columns=[name for name in chosen if name not in keys]):
                    yield batch.to_pandas(split_blocks=True).assign(**keys)
        except (OSError, pa.ArrowException) as error:
            raise ValueError(f"{file} is damaged, or is not a Parquet file: {error!s:.200}") from None
