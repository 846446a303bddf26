import dataclasses
import json
import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import integrate

import zoo
from zoo.catalogue import checking, logistic, weights
from zoo.reporting import plot_slide


@pytest.fixture(scope="module")
def result():
    return zoo.formulas(seed=0)


def test_formulas_hold_and_misprints_are_rejected(result):
    checks = result.table.groupby("kind")["check"].agg(set).to_dict()
    assert checks == {"formula": {"pass"}, "misprint": {"fail"}}
    assert result.verdict == json.loads(result.to_json())["verdict"] == "pass"


def test_a_slightly_wrong_formula_fails(monkeypatch):
    def planted():
        for entry in weights.bayes():
            if entry.title == "The predictive distribution":
                yield dataclasses.replace(
                    entry, value=dataclasses.replace(entry.value, covariance=1.3 * entry.value.covariance)
                )
            elif entry.title == "The equivalent kernel":
                yield dataclasses.replace(entry, value=entry.value + 1e-4)

    monkeypatch.setattr(checking, "TOPICS", {"Planted": planted})
    result = zoo.formulas(seed=0)
    assert result.verdict == "fail"
    assert list(result.table["check"]) == ["fail", "fail"]


def test_the_grid_that_measures_laplaces_error_is_exact():
    example = logistic.Example.of(logistic.ROWS)
    found = integrate.cubature(lambda w: np.exp(example.log_joint(w)), [-10, -10], [10, 10], rtol=1e-8)
    assert example.grid[2] == pytest.approx(np.log(found.estimate), abs=1e-7)


def test_the_page_shows_every_figure_and_misprint(result, tmp_path):
    page = result.report(tmp_path / "formulas.html").read_text(encoding="utf-8")
    assert page.count("<figure>") == len(result.slides)
    assert page.count("Rejected:") == (result.table["kind"] == "misprint").sum()
    assert not re.search(r">\\[a-z]+<", page), "a LaTeX command was not typeset"
    assert list(result.costs["features"]) == [5151, 176_851, 4_598_126]
    assert list(result.costs["products, features"]) == [820 * count for count in result.costs["features"]]
    assert "kernel trick" in page

    sections = dict(re.findall(r'<section id="(.*?)">(.*?)</section>', page, re.DOTALL))
    ids, targets = re.findall(r' id="(.*?)"', page), re.findall(r'href="#(.*?)"', sections["contents"])
    assert len(set(ids)) == len(ids) and set(re.findall(r'href="#(.*?)"', page)) <= set(ids)
    assert len({x for x in targets if x.startswith(("formula-", "figure-"))}) == len(result.rows) + len(result.slides)
    assert sections["misprints"].count("<li>") == page.count("Rejected:")


def test_a_notebook_shows_every_formula(result):
    assert result._repr_html_().count('display="block"') == len(result.rows)


def test_a_slide_draws_in_the_axes_that_it_is_given(result):
    slide, figure = result.slides["The lengthscale"], Figure()
    *axes, spare = figure.subplots(1, 4)
    assert plot_slide(slide, ax=axes) is figure
    assert [len(ax.collections) for ax in (*axes, spare)] == [1, 1, 1, 0]  # the bands
    assert slide.caption in slide._repr_html_()
    with pytest.raises(ValueError, match="needs a slide"):
        plot_slide("The lengthscale")
