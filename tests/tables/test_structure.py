"""Groups and smooths in a formula."""

import json
import time
import tracemalloc

import formulae
import numpy as np
import pandas as pd
import pytest

import zoo
from zoo.models import Grouping, Smooth
from zoo.tables import Data, Encoding, read_new, read_test

rng = np.random.default_rng(0)
N = 90
TABLE = pd.DataFrame(
    {
        "y": rng.normal(size=N),
        "x": rng.normal(size=N),
        "z": rng.uniform(1, 2, N),
        "c": rng.permutation(np.resize(["p", "q", "r", "r"], N)),
        "g": rng.permutation(np.resize([10, 9, 308, -1, -2], N)),
        "h": rng.permutation(np.resize(["u", "v"], N)),
        "day": pd.date_range("2020-01-01", periods=N, freq="10D"),
    }
)


def indicators_times_effects(data, grouping):
    """The dense design matrix of a grouping's effects: for each effect, a column for each level."""
    effects = [np.ones(len(data))] * grouping.intercept + [data.X[:, d] for d in grouping.slopes]
    levels = np.eye(grouping.levels)[data.X[:, grouping.column].astype(int)]
    return np.hstack([levels * effect[:, None] for effect in effects])


@pytest.mark.parametrize(
    "term", ["(1 | g)", "(x | g)", "(0 + x | g)", "(c | g)", "(0 + c | h)", "(np.log(z) | g) + (1 | h)"]
)
def test_group_effects_have_the_columns_that_bambi_gives_them(term):
    data = Data(TABLE, formula=f"y ~ x + {term}")
    theirs = formulae.design_matrices(f"y ~ x + {term}", TABLE)
    inputs = data.described()
    assert np.allclose(data.X[:, : inputs.fixed], theirs.common.design_matrix[:, 1:])
    ours = np.hstack([indicators_times_effects(data, grouping) for grouping in inputs.groupings])
    expected = theirs.group.design_matrix
    expected = expected.toarray() if hasattr(expected, "toarray") else expected
    assert sorted(ours.round(9).T.tolist()) == sorted(expected.round(9).T.tolist())


def test_levels_are_sorted_labels_and_only_the_combinations_that_occur():
    table = {"y": [1, 2, 3, 4, 5], "a": ["n", "m", "n", "m", "m"], "b": [10, 9, 10, 10, 9], "x": [1, 0, 2, 5, 3]}
    data = Data(table, formula="y ~ . + (1 | a/b)")
    assert data.levels == {"a": ["m", "n"], "a:b": ["m:9", "m:10", "n:10"]}
    assert data.features == ("x", "a", "a:b") and data.kinds == ("number", "group", "group")
    assert data.X[:, 1:].T.tolist() == [[1, 0, 1, 0, 0], [2, 0, 2, 1, 0]]
    assert Data(TABLE, formula="y ~ (1 | g)").levels == {"g": ["-2", "-1", "9", "10", "308"]}


def test_uncorrelated_effects_can_be_written_either_way():
    double, apart = (Data(TABLE, formula=f"y ~ x + {text}") for text in ("(x || g)", "(1 | g) + (0 + x | g)"))
    assert double.described().groupings == apart.described().groupings == (Grouping("g", 1, 5, (0,), True, False),)
    assert double.fingerprint == apart.fingerprint != Data(TABLE, formula="y ~ x + (x | g)").fingerprint


def test_a_column_can_be_both_a_term_and_a_grouping():
    data = Data(TABLE, formula="y ~ g + c + (1 | g) + (1 | c:h)")
    assert data.features == ("g", "c[q]", "c[r]", "g (level)", "c:h")
    assert data.encode({"g": [9, 7], "c": ["q", "p"], "h": ["v", "w"]}).tolist() == [[9, 1, 0, 2, 3], [7, 0, 0, 5, 6]]


def test_each_new_level_has_a_code_of_its_own(file):
    data = Data(TABLE, formula="y ~ x + (1 | h/g)")
    new = pd.DataFrame({"x": 0.0, "h": ["u", "new", "u", "new", "other", None], "g": [9, 9, 77, 9, 9, 9]})
    expected = [[0, 2], [2, 10], [0, 11], [2, 10], [3, 12], [np.nan] * 2]
    for X in (data.encode(new), read_new(file(new.to_csv(index=False)), data).X.values):
        assert np.array_equal(X[:, 1:], expected, equal_nan=True)
    assert data.encode({"x": [0, 0], "h": ["v", "v"]})[:, 1:].tolist() == [[1, 10], [1, 11]]
    assert read_new(file("x\n1\n2\n"), data).X.values.tolist() == [[1, 2, 10], [2, 3, 11]]
    assert read_test(file("x,y,h,g\n1,2,u,9.0\n2,1,w,9\n"), data).X.tolist() == [[1, 0, 2], [2, 2, 10]]


def test_more_rows_bring_their_levels():
    data = Data(TABLE, formula="y ~ x + (1 | h/g)")
    more = data.extended({"x": [np.nan, 1, 2, 3], "h": ["lost", "w", "u", "w"], "g": [1, 9, 5, 9]}, [1, 2, 3, 4])
    assert more.levels == {"h": ["u", "v", "w"], "h:g": [*data.levels["h:g"], "w:9", "u:5"]}
    assert [grouping.levels for grouping in more.described().groupings] == [3, 12]
    assert more.X[N:, 1:].tolist() == [[2, 10], [0, 11], [2, 10]]
    assert np.array_equal(more.encode(more.inputs()), more.X)
    with pytest.raises(ValueError, match="no column 'g'"):
        data.extended({"x": [1], "h": ["u"]}, [1])


@pytest.mark.parametrize(
    ("text", "fixed", "smooths"),
    [
        ("s(x)", ["x"], [Smooth("s(x)", (0,))]),
        ("z + x + s(x, k=10)", ["z", "x"], [Smooth("s(x)", (1,), size=10)]),
        ("s(x, log(z))", ["x", "log(z)"], [Smooth("s(x, log(z))", (0, 1))]),
        ("s(x, by=z)", ["z", "z:x"], [Smooth("s(x):z", (2,), 0)]),
        ("s(x, by=h)", ["h[v]", "x", "x:h[v]"], [Smooth("s(x):h[u]", (1,), 3), Smooth("s(x):h[v]", (1,), 0)]),
        (
            "C(h) * x + s(x, by=h)",
            ["h[v]", "x", "h[v]:x"],
            [Smooth("s(x):h[u]", (1,), 3), Smooth("s(x):h[v]", (1,), 0)],
        ),
        ("s(x, period=12)", [], [Smooth("s(x, period=12)", (0,), period=12)]),
        (
            's(day) + s(day, period="1 year")',
            ["day"],
            [Smooth("s(day)", (0,)), Smooth("s(day, period=1 year)", (0,), period=365.25)],
        ),
    ],
)
def test_a_smooth_brings_its_straight_part(text, fixed, smooths):
    data = Data(TABLE, formula=f"y ~ {text}")
    inputs = data.described()
    assert (list(data.features[: inputs.fixed]), list(inputs.smooths)) == (fixed, smooths)
    known = {"x": TABLE.x, "h[u]": TABLE.h == "u", "z:x": TABLE.z * TABLE.x}
    assert all(np.allclose(data.X[:, d], known[name]) for d, name in enumerate(data.features) if name in known)


def test_recoding_leaves_the_further_columns_alone():
    data = Data(TABLE.assign(twin=TABLE.x), formula="y ~ x + c + s(z, by=c) + (twin | g)")
    inputs = data.described()
    assert inputs.recoding and max(d for *_, columns, _ in inputs.recoding.steps for d in columns) < inputs.fixed


def test_an_encoding_survives_json():
    encoding = Data(TABLE, formula="y ~ s(x, by=h) + (x | c/g) + offset(log(z))", weights="z").encoding
    assert Encoding.from_dict(json.loads(json.dumps(encoding.to_dict()))) == encoding


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(1 | one)", "column 'one' is 'same' in every row"),
        ("(1 | g) + (x | g)", "groups by 'g' twice"),
        ("(x | g) + (0 + z | g)", "groups by 'g' twice"),
        ("(1 | g:h) + (1 | h:g)", "twice"),
        ("(0 | g)", "no effect"),
        ("(1 | g + h)", "like"),
        ("(1 | log(z))", "like"),
        ("(1 | y)", "cannot also be an input"),
        ("x:(1 | g)", "stands on its own"),
        ("x - s(x)", "stands on its own"),
        ("s(x):c", "by=g"),
        ("s(c)", "needs numbers"),
        ("s(x) + s(x, k=5)", "twice"),
        ("s(x, bs='cc')", "period=12"),
        ("s(x, k=2)", r"k in s\(x\)"),
        ("s(x, k=open('f'))", "k and period are numbers"),
        ("s(x, period='1 year')", "holds dates"),
        ("s(x, z, period=3)", "along one input"),
        ("s(x > 0)", "three different"),
        ("s(x, z, g)", "one input or two"),
    ],
)
def test_what_has_no_meaning_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        Data(TABLE.assign(one="same"), formula=f"y ~ {text}")


@pytest.mark.parametrize("options", [{"formula": "y ~ (1 | g)"}, {"formula": "y ~ s(x)"}, {"target": "y", "se": "z"}])
def test_a_stream_refuses_them(options):
    with pytest.raises(ValueError, match="a stream cannot take"):
        zoo.frames(TABLE, **options)


@pytest.mark.slow
def test_a_million_rows_in_many_groups_take_memory_by_the_row():
    rng, rows = np.random.default_rng(0), 1_000_000
    table = pd.DataFrame({"y": rng.normal(size=rows), "x": rng.normal(size=rows), "g": rng.integers(0, 50_000, rows)})
    tracemalloc.start()
    start, data = time.process_time(), Data(table, formula="y ~ x + (x | g)")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(data.X[:, 1], np.unique(table.g, return_inverse=True)[1])
    assert peak < 200 * rows and time.process_time() - start < 20
