"""A row is a total if its numbers are the totals, whatever it is called and wherever it stands."""

import numpy as np
import pandas as pd
import pytest

import zoo

rng = np.random.default_rng(0)
SALES = pd.DataFrame(
    {
        "region": np.repeat(["east", "north", "south", "west"], 4),
        "item": np.resize(["nails", "screws"], 16),
        "price": rng.uniform(1, 9, 16).round(2),
        "y": rng.integers(10, 500, 16),
    }
)


def total(rows, **labels):
    return pd.DataFrame([{**labels, **rows[["price", "y"]].sum()}])


def subtotalled(rows, above=False):
    blocks = [[part, total(part, region=region, item="all")] for region, part in rows.groupby("region")]
    return pd.concat([piece for block in blocks for piece in (block[::-1] if above else block)])


GRAND = total(SALES, region="Yhteensä", item="kaikki")
LAYOUTS = {
    "last": [SALES, GRAND],
    "first": [GRAND, SALES],
    "sorted among the others": [SALES[:7], GRAND, SALES[7:]],
    "with no label": [SALES, total(SALES)],
    "with a mean": [SALES, GRAND.assign(price=round(SALES["price"].mean(), 2))],
    "rounded apart from its rows": [SALES, GRAND.assign(price=GRAND["price"] + 0.01)],
    "subtotals": [subtotalled(SALES)],
    "subtotals and a total": [subtotalled(SALES), GRAND],
    "subtotals under a total": [GRAND, subtotalled(SALES)],
    "subtotals above their rows": [subtotalled(SALES, above=True), GRAND],
    "one subtotal": [SALES[:8], total(SALES[:8], region="so far", item="all"), SALES[8:], GRAND],
    "three levels": [
        *(piece for half in (SALES[:8], SALES[8:]) for piece in (subtotalled(half), total(half, region="half"))),
        GRAND,
    ],
}


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_totals_are_set_aside_with_a_note(saved, layout, suffix):
    table = pd.concat(LAYOUTS[layout])
    data = zoo.read(saved(table, suffix), "y")
    assert data.y.tolist() == table["y"].iloc[data.rows].tolist() == SALES["y"].tolist()
    assert data.notes[0].startswith(f"Set aside {len(table) - 16} row")


def test_a_total_among_bare_numbers_is_found(saved):
    assert len(zoo.read(saved(pd.concat([SALES, GRAND])[["price", "y"]], "csv"), "y")) == 16


@pytest.mark.parametrize(
    "content",
    [
        "kind,y\nGood,10\nPoor,11\nGood,14\nTotal,12\n",
        "x,y\n1,2\n2,4\n3,6\n4,8\n5,10\n",
        "name,x,y\na,1,10\nb,2,20\nc,3,30\nd,4,40\n",
        "name,x,y\na,1,10\nb,2,20\nc,3,30\nd,4,40\ne,5,50\nf,6,60\ng,7,70\n",
        "x,y\n-1,-2\n0,0\n1,2\n-1,-3\n1,3\n",
    ],
)
def test_a_name_or_a_coincidence_makes_no_total(file, content):
    assert len(zoo.read(file(content), "y")) == content.count("\n") - 1


def test_a_word_among_numbers_is_refused_unless_its_row_adds_up(file):
    with pytest.raises(ValueError, match="line 5: 'Total' is not a number"):
        zoo.read(file("x,y\n1,10\n2,25\n3,31\nTotal,70\n"), "y")
    assert zoo.read(file("x,y\n1,10\n2,25\n3,31\nTotal,66\n"), "y").y.tolist() == [10, 25, 31]
