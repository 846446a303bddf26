"""Chunks from any source add up to the table read whole."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

from zoo import Data
from zoo.tables import frames, streaming

FORMULA = "log(y) ~ x * kind + when"


@pytest.fixture(autouse=True)
def short_head(monkeypatch):
    monkeypatch.setattr(streaming, "HEAD", 40)


@pytest.fixture
def table():
    """Sorted by category, so that the first rows show only one; "a" stands only beside a gap."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=300), "kind": np.repeat(["d", "b", "c"], 100), "y": rng.random(300)})
    table.loc[[3, 150], "x"], table.loc[150, "kind"], table.loc[200, "kind"] = np.nan, "a", None
    return table.assign(when=pd.date_range("2020-01-01", periods=300))


def sources(table, folder):
    parts = [table.iloc[start : start + 70] for start in range(0, len(table), 70)]
    (folder / "parts").mkdir()
    for number, part in enumerate(parts):
        part.to_parquet(folder / f"parts/{number}.parquet")
    table.to_parquet(folder / "whole.parquet")
    files = sorted((folder / "parts").iterdir())
    return [folder / "whole.parquet", str(folder / "parts"), files, parts, [*map(pl.from_pandas, parts)], table]


@pytest.mark.parametrize("asked", [{"y": "y"}, {"formula": FORMULA}])
def test_two_passes_each_give_the_whole_table(table, tmp_path, asked):
    whole = Data(table, **asked)
    for source in [*sources(table, tmp_path), dd.from_pandas(table, npartitions=3)]:
        chunks = frames(source, asked.get("y"), formula=asked.get("formula"), rows=64)
        for _ in range(2):
            X, y = map(np.concatenate, zip(*chunks, strict=True))
            assert np.array_equal(X, whole.X) and np.array_equal(y, whole.y)
        assert (chunks.head.encoding, chunks.count, chunks.notes) == (whole.encoding, 297, whole.notes)


def test_the_first_rows_can_be_kept_with_their_inputs(table):
    first, whole = frames([table], formula=FORMULA).first(5), Data(table, formula=FORMULA).take(np.arange(5))
    assert first.fingerprint == whole.fingerprint and first.inputs().equals(whole.inputs())
    assert first.rows.tolist() == [0, 1, 2, 4, 5]


def test_a_file_is_read_a_chunk_at_a_time(table, tmp_path):
    table.to_parquet(tmp_path / "t.parquet")
    assert max(len(y) for _, y in frames(tmp_path / "t.parquet", "y", rows=64)) == 64


def test_a_partitioned_folder_keeps_the_columns_in_its_names(table, tmp_path):
    table.dropna().to_parquet(tmp_path, partition_cols=["kind"], index=False)
    X = np.concatenate([X for X, _ in frames(tmp_path, "y", ["kind"])])
    assert X.sum(axis=0).tolist() == [99, 99]


def test_what_cannot_be_streamed_is_refused(table, tmp_path):
    (tmp_path / "bad.parquet").write_text("x,y")
    for source, asked, cause in [
        (iter([table]), {"target": "y"}, "iterated twice"),
        ([], {"target": "y"}, "empty"),
        (tmp_path / "none.parquet", {"target": "y"}, "no Parquet file"),
        (tmp_path / "bad.parquet", {"target": "y"}, "damaged"),
        ([table], {"formula": "y ~ scale(x)"}, "whole column"),
        ([table, table.assign(x=np.inf)], {"formula": "y ~ x"}, "'x', row 300: 'inf' is infinite"),
    ]:
        with pytest.raises(ValueError, match=cause):
            list(frames(source, **asked))
