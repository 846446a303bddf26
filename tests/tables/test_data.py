"""Data from Python's containers, and new rows under the training encoding."""

import datetime
import json
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import zoo
from zoo import Data
from zoo.tables import Encoded, Encoding

COLUMNS = {
    "when": [datetime.date(1970, 1, day) for day in (2, 3, 5, 9)],
    "kind": ["b", "a", "c", "a"],
    "x": [0.5, 1.5, 2.5, 3.5],
    "on": [True, False, True, True],
}
Y = [1.0, 2.0, 3.0, 4.0]
ENCODED = np.array([[1, 1, 0, 0.5, 1], [2, 0, 0, 1.5, 0], [4, 0, 1, 2.5, 1], [8, 0, 0, 3.5, 1]])
CONTAINERS = {
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "arrow-backed": lambda columns: pl.DataFrame(columns).to_pandas(use_pyarrow_extension_array=True),
    "text": lambda columns: pd.DataFrame(columns).astype(str),
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": lambda columns: pl.DataFrame(columns).to_arrow(),
    "dictionary": dict,
    "records": lambda columns: pd.DataFrame(columns).to_dict("records"),
    "rows": lambda columns: list(zip(*columns.values(), strict=True)),
}


@pytest.fixture
def data():
    return Data(pd.DataFrame(COLUMNS), Y)


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_is_encoded_alike(container, data):
    given = CONTAINERS[container](COLUMNS)
    assert np.array_equal(Data(given, pl.Series("t", Y)).X, ENCODED)
    assert np.array_equal(data.encode(given), ENCODED)


def test_columns_are_matched_by_name_and_one_row_is_enough(data):
    table = pd.DataFrame(COLUMNS).assign(other="ignored").iloc[:, ::-1]
    assert np.array_equal(data.encode(table), ENCODED)
    assert np.array_equal(data.encode(table.set_index("when")), ENCODED)
    for row in (table.iloc[[2]], table.iloc[2], table.iloc[2].to_dict(), ENCODED[2]):
        assert np.array_equal(data.encode(row), ENCODED[[2]])
    assert data.encode(table.iloc[:0]).shape == (0, 5)
    assert data.kinds == ("date", "indicator", "indicator", "number", "number")


def test_columns_that_pandas_numbered_are_matched_by_those_numbers():
    table = pd.DataFrame([[1, 2], [3, 4]])
    assert Data(table, [1, 2]).encode(table[[1, 0]]).tolist() == [[1, 2], [3, 4]]


def test_messages_number_rows_from_one_unless_the_rows_have_labels(tmp_path):
    table = pd.DataFrame({"x": [1.0, np.nan, -1, 2], "y": [1.0, 2, 3, 4]})
    formula, good = "y ~ log(x)", table.abs()
    table.to_parquet(file := tmp_path / "table.parquet")
    for refuse, row in [
        (lambda: Data(table, formula=formula), "3"),
        (lambda: Data(good, formula=formula).encode(table), "3"),
        (lambda: Data(good, formula="log(y) ~ x").encode_target(table.x.to_numpy()), "3"),
        (lambda: zoo.read(file, formula=formula), "3"),
        (lambda: zoo.frames(file, formula=formula, rows=2), "3"),
        (lambda: zoo.fit("GLM(family='poisson')", Data(table.y.to_numpy(), table.x.to_numpy())), "3"),
        (lambda: Data(table.set_axis(list("abcd")), formula=formula), "c"),
        (lambda: Data(table.set_axis([5, 7, 9, 11]), formula=formula), "9"),
    ]:
        with pytest.raises(ValueError, match=rf"row {row}\b"):
            refuse()


def test_new_rows_are_held_to_the_training_columns(data):
    table = pd.DataFrame(COLUMNS)
    for new, cause in [
        (table.assign(kind="d"), "'kind', row 1: 'd' is not among.*'a', 'b', 'c'"),
        (table.drop(columns="x"), "no column 'x'"),
        (table.assign(x=np.inf), "infinite"),
        (table.assign(x="big"), "'big' is not a number"),
        (table.assign(x=table["when"]), "is not a number"),
        (table.assign(when=3.0), "is not a date"),
        (np.ones((2, 3)), "3 columns.*fitted on 4"),
    ]:
        with pytest.raises(ValueError, match=cause):
            data.encode(new)


def test_a_row_with_a_gap_is_dropped_in_training_and_keeps_its_place_later():
    table = pd.DataFrame(COLUMNS | {"x": [0.5, 1.5, None, 3.5]})
    data = Data(table, [1, 2, 3, pd.NA])
    assert data.rows.tolist() == [0, 1]
    assert data.features == ("when", "kind[b]", "x", "on")  # c stood only in a dropped row
    assert data.notes == ("Dropped 2 of 4 rows for missing values, in x (1), y (1).",)
    assert np.isnan(data.encode(table.assign(kind=["a", None, "a", "b"]))).all(axis=1).tolist() == [0, 1, 1, 0]
    masked = Data(np.ma.masked_equal([[1, 2], [3, 0], [5, 6]], 0), [1, 2, 3])
    assert masked.X.tolist() == [[1, 2], [5, 6]]


def test_instants_and_durations_are_in_days_whatever_their_unit_or_zone():
    stamps = pd.Series(pd.to_datetime(["1970-01-02 06:00", "1970-01-03 00:00"]))
    zoned = stamps.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    for x in (stamps.dt.as_unit("s"), stamps.to_numpy("datetime64[ns]"), zoned, stamps - pd.Timestamp(0)):
        assert Data(x, [1, 2]).X[:, 0].tolist() == [1.25, 2]


def test_times_with_a_zone_and_without_are_never_mixed():
    clock = pd.Series(pd.to_datetime(["1970-01-02 07:00", "1970-01-03 01:00"]))
    berlin = clock.dt.tz_localize("Europe/Berlin")
    zoned, naive = Data(berlin, [1, 2]), Data(clock, [1, 2])
    for new in (berlin.dt.tz_convert("Asia/Tokyo"), berlin.astype(str), list(berlin), zoned.inputs()):
        assert zoned.encode(new)[:, 0].tolist() == [1.25, 2]
    for data, new in [(zoned, clock), (naive, berlin), (zoned, [berlin[0], clock[1]])]:
        for given in (new, [str(time) for time in new]):
            with pytest.raises(ValueError, match="time zone"):
                data.encode(given)


def test_a_saved_encoding_that_says_nothing_of_zones_takes_either():
    saved = json.loads(json.dumps(Data({"t": ["1970-01-02"]}, [1]).encoding.to_dict()))
    del saved["inputs"][0]["zoned"]
    encoding, new = Encoding.from_dict(saved), pd.DataFrame({"t": ["1970-01-02 06:00", "1970-01-02 07:00+01:00"]})
    assert encoding.values(new, encoding.inputs)["t"].tolist() == [1.25, 1.25]


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        ([1, 2], [1, 2, 3], "2 rows but y has 3"),
        ([], [], "empty"),
        (np.ones((3, 0)), [1, 2, 3], "no columns"),
        ([[1, 2], [3]], [1, 2], "ragged"),
        (np.ones((2, 2, 2)), [1, 2], "shape"),
        ([1, 2], np.ones((2, 2)), "one column"),
        ([1, np.inf], [1, 2], "'x1', row 2: inf is infinite"),
        ([1, 2], [1, -np.inf], "'y', row 2: -inf is infinite"),
        ([1, 2], ["a", "1"], "'a' is not a number"),
        ([1, 2], pd.Series(["a", "1"], dtype="category"), "'a' is not a number"),
        ([1j, 2], [1, 2], "not a number"),
        (pd.DataFrame({"a": [[1], [2]]}), [1, 2], "lists"),
        (sparse.eye_array(2), [1, 2], "sparse"),
        (pd.DataFrame({"a": [1, 2], "t": [3, 4]}), pd.Series([3, 4], name="t"), "cannot also be an input"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), [1], "2 columns are named 'a'"),
        ([1, 2], None, "give X and y"),
        (None, [1], "X must be"),
    ],
)
def test_bad_input_is_refused_with_its_cause(X, y, cause):
    with pytest.raises(ValueError, match=cause):
        Data(X, y)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
def test_data_keep_their_own_copy(container):
    X, y = np.arange(6.0).reshape(3, 2), np.arange(3.0)
    data = Data(container(X, copy=False), y)
    assert not np.shares_memory(data.X, X) and not np.shares_memory(data.y, y)
    assert data.X.flags.c_contiguous


@pytest.mark.parametrize("order", "CF")
def test_an_array_is_copied_once(order):
    X, y = np.ones((100_000, 50), order=order), np.ones(100_000)
    tracemalloc.start()
    Data(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.15 * X.nbytes


def test_an_array_is_never_guessed_to_be_raw_or_encoded():
    data = Data({"x": [1.0, 2.0], "y": [1, 2]}, formula="y ~ log(x)")
    with pytest.raises(ValueError, match="could hold 'x' or 'log"):
        data.encode([3.0])
    assert data.encode({"x": 1.0}).tolist() == [[0]]
    assert data.encode(Encoded(np.array([[3.0]]))).tolist() == [[3]]


def test_parts_and_extensions_keep_the_encoding_and_the_inputs(data):
    more = data.take(np.array([3, 1])).extended(pd.DataFrame(COLUMNS).iloc[:3], [5, np.nan, 7])
    assert np.array_equal(more.X, ENCODED[[3, 1, 0, 2]])
    assert more.y.tolist() == [4, 2, 5, 7]
    assert more.inputs()["kind"].tolist() == ["a", "a", "b", "c"]
    assert np.array_equal(more.encode(more.inputs()), more.X)
    assert more.fingerprint != data.fingerprint == Data(COLUMNS, Y).fingerprint
