"""Weights, known errors, trials and offsets; and targets that are yes or no."""

import numpy as np
import pandas as pd
import pytest

import zoo
from zoo.tables import Data, read_new, read_test

TEXT = "y,x,w,n,years\n1,0.5,2,3,10\n0,1.5,1,1,20\n2,2.5,0,4,5\n0,3.5,3,0,8\n3,4.5,0.5,6,40\n1,5.5,,2,3\n"
FORMULA = "y ~ . + offset(log(years))"


def listed(extras):
    return {name: pytest.approx(x.tolist(), nan_ok=True) for name, x in extras.items()}


@pytest.fixture
def data(file):
    return zoo.read(file(TEXT), formula=FORMULA, weights="w", trials="n")


def test_their_columns_are_no_inputs_and_rows_that_carry_nothing_are_dropped(data):
    assert data.features == ("x",) and data.rows.tolist() == [0, 1, 4]
    assert listed(data.extras) == {"weights": [2, 1, 0.5], "trials": [3, 1, 6], "offset": [*np.log([10, 20, 40])]}
    assert [note.partition("rows for ")[2] for note in data.notes] == [
        "missing values, in w (1).",
        "a weight of 0, in w.",
        "no trials, in n.",
    ]
    assert listed(data.take(np.array([2, 0])).extras)["weights"] == [0.5, 2]
    assert listed(data.encode_rows(data.inputs()).extras) == {name: [*x] for name, x in data.extras.items()}
    assert list(data.inputs(extras=False)) == ["x"]


def test_they_are_matched_by_label_as_the_target_is():
    X, y = pd.DataFrame({"x": [1.0, 2, 3]}, list("abc")), [1, 5, 2]
    weights = pd.Series({"c": 30, "a": 10, "b": 20})
    assert Data(X, y, weights=weights).extras["weights"].tolist() == [10, 20, 30]
    assert Data(X.to_numpy(), y, se=weights.to_numpy()).extras["se"].tolist() == [30, 10, 20]
    for given in ("w", weights.sort_index().rename("w")):
        for data in (Data(X.assign(w=weights), y, weights=given), Data(X.assign(w=weights, y=y), "y", weights=given)):
            assert data.features == ("x",) and data.extras["weights"].tolist() == [10, 20, 30]
    assert len({Data(X, y, **extras).fingerprint for extras in ({}, {"se": y}, {"weights": y}, {"se": weights})}) == 4
    with pytest.raises(ValueError, match="row labels that weights lacks"):
        Data(X, y, weights=weights.rename({"a": "z"}))


def test_new_rows_need_only_the_offset(data, file):
    plain = {"weights": [1], "trials": [1], "offset": [np.log(2)]}
    assert listed(data.encode_rows({"x": 1, "years": 2}).extras) == plain
    assert listed(read_new(file("years,x\n2,1\n", "new.csv"), data).X.extras) == plain
    assert listed(data.encode_rows({"x": 1, "years": 2, "W": 4}, trials=7).extras) == plain | {
        "weights": [4],
        "trials": [7],
    }
    assert "There is no column 'n', so it is taken as 1." in read_new(file("years,x\n2,1\n", "new.csv"), data).notes
    with pytest.raises(ValueError, match="no column 'years'"):
        data.encode_rows({"x": 1})
    with pytest.raises(ValueError, match="need their trials, in a column 'n'"):
        data.encode_pair({"x": 1, "years": 2}, [1])
    with pytest.raises(ValueError, match="se cannot be given"):
        data.encode_rows({"x": 1, "years": 2}, se=1)


def test_further_rows_are_read_as_the_first_were(data, file):
    test, table = read_test(file(TEXT, "test.csv"), data), pd.read_csv(data.source)
    assert (test.fingerprint, test.notes) == (data.fingerprint, data.notes)
    twice = Data(pd.concat([table, table]), formula=FORMULA, weights="w", trials="n")
    more = data.extended(table, table.y)
    assert more.fingerprint == twice.fingerprint and more.inputs().equals(twice.inputs())


@pytest.mark.parametrize(
    ("row", "options", "cause"),
    [
        ("1,2,-1", {"weights": "v"}, "column 'v', line 4: -1 is negative"),
        ("1,2,-0.5", {"se": "v"}, "column 'v', line 4: -0.5 is negative"),
        ("1,2,2.5", {"trials": "v"}, "column 'v', line 4: 2.5 is not a whole number"),
        ("1,2,0", {"trials": "v"}, "column 'v', line 4: there are no trials, but the target is 1"),
        ("1,2,many", {"trials": "v"}, "column 'v', line 4: 'many' is not a number"),
        ("1,2,0", {"formula": "y ~ x + offset(log(v))"}, "no finite value in line 4, where v = 0"),
        ("1,2,3", {"weights": "y"}, "cannot also be"),
        ("1,2,3", {"weights": [1, 2, 3, 4]}, "the name of a column"),
    ],
)
def test_a_value_that_they_cannot_have_is_refused_with_its_line(file, row, options, cause):
    with pytest.raises(ValueError, match=cause):
        zoo.read(file(f"y,x,v\n1,7,2\n0,3,5\n{row}\n1,1,4\n"), "y", **options)


def test_a_target_of_two_labels_is_0_and_1(file):
    data = zoo.read(file("x,ill\n1,yes\n2,no\n3,\n4,Yes\n7,yes\n"), "ill")
    assert data.y.tolist() == [1, 0, 1, 1] and "In 'ill', 'yes' is 1 and 'no' is 0." in data.notes
    assert data.encode_target(["no", "YES"])[0].tolist() == [0, 1]
    assert read_test(file("x,ill\n1,no\n2,no\n", "test.csv"), data).y.tolist() == [0, 0]
    assert Data([1, 2, 3], pd.array([True, None, False], dtype="boolean")).y.tolist() == [1, 0]
    assert Data([1, 2, 3], [True, False, True]).y.tolist() == Data([1, 2, 3], ["b", "a", "b"]).y.tolist() == [1, 0, 1]
    with pytest.raises(ValueError, match="'maybe' is not among"):
        data.encode_target(["maybe"])
    with pytest.raises(ValueError, match="needs two labels, and has 'a', 'b', 'c'"):
        Data([1, 2, 3], ["a", "b", "c"])
    with pytest.raises(ValueError, match="'oops' is not a number"):
        Data([1, 2, 3], ["0", "oops", "0"])
