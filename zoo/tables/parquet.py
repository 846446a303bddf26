"""Parquet files and folders, as pieces of one table. `read` joins the pieces, and `frames` passes over them."""

from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
import pandas.core.arrays.arrow.extension_types  # without which Arrow gives periods as bare numbers
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from .source import PARQUET

DASK_INDEX = "__null_dask_index__"


def parquet_pieces(path: Path, rows: int, choose: Callable[[list[str]], list[str]] = list) -> Iterator[pd.DataFrame]:
    """Up to `rows` rows at a time, of the columns that `choose` picks. A named index and partitions are columns too."""
    try:
        for fragment in _fragments(path):
            keys = ds.get_partition_keys(fragment.partition_expression)
            yield from _pieces(fragment.path, keys, rows, choose)
    except (OSError, pa.ArrowException) as error:
        raise ValueError(f"it is damaged, or is not Parquet: {error!s:.200}") from None


def _fragments(path: Path) -> list[ds.Fragment]:
    """Arrow finds the files, passes over those such as _temporary and ._part, and decodes the folders' names."""
    files = ds.dataset(path, schema=pa.schema([])).files if path.exists() else []
    files = [file for file in files if Path(file).suffix.lower() in (*PARQUET, "") or not path.is_dir()]
    if not files:
        raise ValueError("there is no Parquet file there")
    # Partitions are taken as text, like a CSV's cells. Arrow's own guess would make 2134 of zip=02134.
    folders = Path(files[0]).parent.parts[len(path.parts) :]
    keys = pa.schema([(folder.split("=")[0], pa.string()) for folder in folders if "=" in folder])
    partitioning = ds.partitioning(keys, flavor="hive")
    return list(ds.dataset(files, keys, partitioning=partitioning, partition_base_dir=str(path)).get_fragments())


def _pieces(
    file: str, keys: dict[str, str | None], rows: int, choose: Callable[[list[str]], list[str]]
) -> Iterator[pd.DataFrame]:
    with pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False) as parquet:
        stored, index, ranges = parquet.schema_arrow.names, [], {}
        for level in (parquet.schema_arrow.pandas_metadata or {}).get("index_columns", []):
            if isinstance(level, str):
                index.append(level)
            elif level["name"] is not None:  # evenly spaced labels are only described, not stored
                labels = range(level["start"], level["stop"], level["step"])
                if len(labels) == parquet.metadata.num_rows:
                    ranges[str(level["name"])] = labels
        names = dict.fromkeys([*ranges, *index, *stored, *keys])
        chosen = choose([name for name in names if not name.startswith("__index_level_") and name != DASK_INDEX])
        start = 0
        for batch in parquet.iter_batches(rows, columns=[name for name in chosen if name in stored]):
            stop = start + batch.num_rows
            added = {name: pd.array([value] * batch.num_rows, "str") for name, value in keys.items()}
            added |= {name: labels[start:stop] for name, labels in ranges.items()}
            frame = batch.to_pandas(split_blocks=True, ignore_metadata=True)
            yield frame.assign(**{name: added[name] for name in chosen if name not in stored})[chosen]
            start = stop
