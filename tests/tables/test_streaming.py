"""Chunks from any source add up to the table read whole."""

import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

from zoo import Data
from zoo.tables import frames, read, streaming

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


def assert_both_readers_give(path, expected, target="y"):
    """The same rows as `expected`, in any order."""
    expected, chunks = Data(expected, target), frames(path, target, rows=7)
    whole, streamed = read(path, target), np.vstack([np.column_stack(chunk) for chunk in chunks])
    assert whole.features == chunks.head.features == expected.features
    for rows in (np.column_stack([whole.X, whole.y]), streamed):
        assert sorted(rows.tolist()) == sorted(np.column_stack([expected.X, expected.y]).tolist())


@pytest.mark.parametrize(
    "key", [["New York", "a/b", "São Paulo"], ["a", None, "b"], [2019, 2020, 2024], ["02134", "10001", "90210"]]
)
def test_partitions_are_read_as_the_column_that_they_were(table, tmp_path, key):
    table = table[["x", "y"]].assign(key=np.resize(np.array(key), 300))
    table.to_parquet(tmp_path, partition_cols=["key"], index=False)
    assert_both_readers_give(tmp_path, table)


def test_a_partition_that_is_also_stored_is_one_column(table, tmp_path):
    table = table[["x", "y"]].assign(year=np.resize([2019, 2024], 300))
    pl.from_pandas(table).write_parquet(tmp_path, partition_by="year")
    assert_both_readers_give(tmp_path, table)


def test_the_leavings_of_other_programs_are_passed_over(table, tmp_path):
    (tmp_path / "_temporary").mkdir()
    for name in ("part.parquet", "_temporary/part.parquet"):
        table.to_parquet(tmp_path / name)
    for name in ("._part.parquet", "_SUCCESS", "README.md"):
        (tmp_path / name).write_text("not Parquet")
    assert_both_readers_give(tmp_path, table)


@pytest.mark.parametrize("index", [pd.RangeIndex(5, 905, 3), pd.date_range("1990-01-01", periods=300, tz="Asia/Tokyo")])
def test_a_named_index_is_a_column(table, tmp_path, index):
    table = table.set_index(index.rename("t"))
    table.to_parquet(path := tmp_path / "t.parquet")
    assert_both_readers_give(path, table.reset_index())
    for source in (path, dd.from_pandas(table, npartitions=2)):
        assert frames(source, "y", ["t"]).head.features == ("t",)


def test_periods_are_dates_in_a_process_that_has_not_met_them(tmp_path):
    pd.DataFrame({"t": pd.PeriodIndex(["1970-02"], freq="M"), "y": 1}).to_parquet(path := tmp_path / "t.parquet")
    code = f"import zoo; print(zoo.read({str(path)!r}, 'y').X.item())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "31.0"


def test_a_column_named_pi_is_streamed(table, tmp_path):
    table.assign(pi=2.0).to_parquet(path := tmp_path / "t.parquet")
    assert np.array_equal(next(iter(frames(path, formula="y ~ I(x * pi)")))[0][:, 0], 2 * table["x"].dropna())


def test_what_cannot_be_streamed_is_refused(table, tmp_path):
    (tmp_path / "bad.parquet").write_text("x,y")
    for source, asked, cause in [
        (iter([table]), {"target": "y"}, "iterated twice"),
        ([], {"target": "y"}, "empty"),
        (tmp_path / "none.parquet", {"target": "y"}, "no Parquet file"),
        (tmp_path / "bad.parquet", {"target": "y"}, "damaged"),
        ([table], {"formula": "y ~ scale(x)"}, "whole column"),
        ([table, table.assign(x=np.inf)], {"formula": "y ~ x"}, "'x', row 301: 'inf' is infinite"),
    ]:
        with pytest.raises(ValueError, match=cause):
            list(frames(source, **asked))
