"""What workbooks have and text has not: merged cells, hidden sheets and typed durations."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

import zoo
from zoo.tables import read_new


@pytest.fixture
def book(tmp_path):
    def written(sheets, hidden=(), merged=()):
        workbook = openpyxl.Workbook()
        workbook.remove(workbook.active)
        for name, rows in sheets.items():
            sheet = workbook.create_sheet(name)
            sheet.sheet_state = "hidden" if name in hidden else "visible"
            for row in rows:
                sheet.append(row)
            for cells in merged:
                sheet.merge_cells(cells)
        workbook.active = len(sheets) - 1
        workbook.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return written


def test_labels_merged_down_a_column_stand_for_each_row(tmp_path):
    index = pd.MultiIndex.from_product([["a", "b"], [2023, 2024], ["p", "q"]], names=["g", "year", "h"])
    table = pd.DataFrame({"y": np.random.default_rng(0).normal(size=8).round(3)}, index)
    table.to_excel(tmp_path / "t.xlsx")
    data = zoo.read(tmp_path / "t.xlsx", "y")
    assert data.inputs().to_numpy().tolist() == [list(labels) for labels in index]


@pytest.mark.parametrize(("a", "b"), [("width", "height"), (2023, 2024)])
def test_two_header_rows_are_joined(book, file, a, b):
    rows = [["y", "size", None], [None, a, b], [1, 2, 3], [7, 5, 6]]
    text = f"y,size,\n,{a},{b}\n1,2,3\n7,5,6\n"
    for path in (book({"A": rows}, merged=["A1:A2", "B1:C1"]), file(text)):
        data = zoo.read(path, "y")
        assert (data.features, data.X.tolist()) == ((f"size {a}", f"size {b}"), [[2, 3], [5, 6]])
        assert np.array_equal(read_new(path, data).X.values, data.X)


@pytest.mark.parametrize("index", [None, "when"])
@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
def test_two_levels_of_columns_from_pandas_are_joined(tmp_path, suffix, index):
    columns = pd.MultiIndex.from_product([["a", "b"], ["mean", "sd"]])
    table = pd.DataFrame(np.arange(12).reshape(3, 4) ** 2, pd.Index([5, 7, 8], name=index), columns)
    path = tmp_path / f"t.{suffix}"
    (table.to_excel if suffix == "xlsx" else table.to_csv)(path)
    data = zoo.read(path, "b_sd")
    assert data.features == (*filter(None, [index]), "a mean", "a sd", "b mean")
    assert data.y.tolist() == table["b", "sd"].tolist()
    assert len(read_new(path, data).table) == 3


def test_a_hidden_sheet_is_read_only_by_name(book):
    path = book({"Old": [["x", "y"], [1, 9]], "New": [["x", "Y"], [1, 2]]}, hidden=["Old"])
    assert zoo.read(path, "y").y == zoo.read(path, "y", sheet=1).y == 2
    assert zoo.read(path, "y", sheet="Old").y == 9
    with pytest.raises(ValueError, match="no column 'y'"):
        zoo.read(book({"Old": [["x", "y"], [1, 9]], "New": [["x", "z"], [1, 2]]}, hidden=["Old"]), "y")


@pytest.mark.parametrize("gap", [None, "NA"])
def test_a_gap_among_durations_costs_only_its_row(book, saved, gap):
    times = [datetime.timedelta(hours=hours) for hours in (6, 36, 48)]
    path = book({"A": [["took", "y"], *([time, 1] for time in [*times, gap])]})
    for each in (path, saved(pd.DataFrame({"took": [*times, None], "y": 1}), "csv")):
        assert zoo.read(each, "y").X[:, 0].tolist() == [0.25, 1.5, 2]


def test_a_workbooks_numbers_are_not_taken_for_percentages(book, file):
    data = zoo.read(file("rate,y\n10%,1\n20%,2\n"), "y")
    assert read_new(book({"A": [["rate"], ["15%"]]}), data).X.values.tolist() == [[15]]
    with pytest.raises(ValueError, match=r"'0\.15' could be a fraction or a percentage.*CSV"):
        read_new(book({"A": [["rate"], [0.15]]}), data)
    with pytest.raises(ValueError, match="'15%' is not a number"):
        read_new(file("rate\n15%\n"), zoo.read(book({"A": [["rate", "y"], [0.1, 1], [0.2, 2]]}), "y"))
