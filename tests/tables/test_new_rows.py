"""New rows are read as training rows were; each keeps its place, and the notes on them are shown."""

import io
import os
import sys
import threading

import numpy as np
import pandas as pd
import pytest

import zoo
from zoo.cli import main
from zoo.tables import read_new

EFFECT = {"Good": 5, "Poor": -5, "Average": 0}
TRAINING = "grade,x,y\n" + "".join(
    f"{grade},{x},{EFFECT[grade] + 2 * x + noise}\n" for grade in EFFECT for x in (1, 4) for noise in (-0.5, 0.5)
)


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Runs `zoo ...` on some standard input, beside train.csv and its fit.nc."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.csv").write_text(TRAINING)
    zoo.fit("ols", zoo.read("train.csv", "y"), seed=1, draws=10).save("fit.nc")

    def command(line, text):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        with pytest.raises(SystemExit) as stopped:
            main(line.split())
        return stopped.value.code, *capsys.readouterr()

    return command


@pytest.mark.parametrize(
    ("rows", "means", "note"),
    [
        ("Good,10\nPoor,11\nAverage,12\n", [25, 17, 24], "Far outside the training inputs: 3 of 3"),
        ("Good,101\nPoor,112\nGood,127\nAverage,340\n", [207, 219, 259, 680], "Far outside"),
        ("Good,1\nPoor,2\nGood,3\nAverage,4\n", [7, -1, 11, 8], ""),
        ("Good,101\nPoor,112\nGood,127\nAll,340\n", [207, 219, 259, np.nan], "totals of others: line 5"),
        ("Good,\n\n,\nPoor,11\nPoor,\n", [np.nan, np.nan, 17, np.nan], "Left 3 of 4 rows empty for missing values"),
        (",kg\nGood,10\nPoor,11\n", [25, 17], "Skipped line 2, which holds units"),
        ("Good,10\nNew,1\nOdd,2\n", [25, np.nan, np.nan], "Left 2 of 3 rows empty for unseen categories"),
    ],
)
def test_predict_gives_a_row_for_each_and_its_notes_on_standard_error(run, rows, means, note):
    status, out, notes = run("predict fit.nc - --allow-unseen", "grade,x\n" + rows)
    predicted = pd.read_csv(io.StringIO(out))
    assert status == 0
    np.testing.assert_allclose(predicted["mean"], means)
    assert predicted["grade"].dropna().tolist() == [row.split(",")[0] for row in rows.split() if row[0] != ","]
    assert note in notes and bool(note) == bool(notes)


def test_an_unseen_category_is_an_error_that_names_the_way_on(run):
    status, out, message = run("predict fit.nc -", "grade,x\nGood,10\nNew,1\n")
    assert (status, out) == (2, "")
    assert "line 3: 'New'" in message and "--allow-unseen" in message
    data, new = zoo.read("train.csv", "y"), {"grade": ["Good", "New"], "x": [10, 1]}
    np.testing.assert_allclose(zoo.load("fit.nc").predict(new, allow_unseen=True)["mean"], [25, np.nan])
    np.testing.assert_allclose(zoo.estimate("ols", data).predict(new, allow_unseen=True), [25, np.nan])


def test_training_rows_can_come_from_standard_input(run):
    assert '"rows": 12' in run("fit - --target y --model ols --json", TRAINING)[1]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[TRAINING], daemon=True).start()
    assert len(zoo.read(pipe, "y")) == 12


def test_a_test_file_is_read_as_training_was_and_its_notes_are_shown(file):
    data = zoo.read(file(TRAINING), "y")
    test = file("Spring\nGRADE;X;Y\nGood;10;25,5\nPoor;11;17,5\nAverage;12;24\nNew;5;\nAll;38;67\n", "test.csv")
    result = zoo.compare(["ols"], data, test=test, seed=1)
    assert result.table.rmse.iloc[0] == pytest.approx(np.sqrt(0.5 / 3))
    for note in ("Skipped 1 line above", "Set aside 1 row", "Dropped 1 of 4 rows"):
        assert f"Test set: {note}" in str(result)


def test_what_a_new_file_leaves_open_is_read_as_in_training(file):
    data = zoo.read(file("when;x;kind;y\n31/01/1970;1,5;a;1\n01/03/1970;2,5;b;2\n"), "y")
    new = read_new(file("KIND;note;x;when\nb;007;1.234;01/02/1970\n;;;\n\na;;2;1970-02-03\n", "new.csv"), data)
    assert list(new.table.columns) == ["KIND", "note", "x", "when"] and new.table["note"][0] == "007"
    for X in (new.X.values, data.encode(new.table)):
        assert np.array_equal(X, [[31, 1234, 1], [np.nan] * 3, [33, 2, 0]], equal_nan=True)
    with pytest.raises(ValueError, match=r"could be 1\.234 or 1234"):
        read_new(file("when,x,kind\n2024-02-03,1.234,a\n", "new.csv"), data)


@pytest.mark.parametrize(("text", "x"), [("x\n1,5\n\n3\n\n", [1.5, np.nan, 3]), ('x\n3\n""\n', [3, np.nan])])
def test_a_blank_line_in_a_single_column_is_a_missing_value(file, text, x):
    data = zoo.read(file("x;y\n1,5;1\n2,5;2\n"), "y")
    assert np.array_equal(read_new(file(text, "new.csv"), data).table["x"], x, equal_nan=True)


def test_a_stray_word_in_the_last_row_is_no_footnote_if_all_rows_are_that_short(file):
    with pytest.raises(ValueError, match="'lots' is not a number"):
        read_new(file("x,y\n1,\n2,\n3,\nlots,\n", "new.csv"), zoo.read(file("x,y\n1,1\n2,2\n"), "y"))


def test_an_intercept_alone_takes_any_rows(file):
    data = zoo.read(file(TRAINING), formula="y ~ 1")
    assert read_new(file("a,b\n1,2\n3,4\n", "new.csv"), data).X.values.shape == (2, 0)
