"""What a notebook shows of each kind of result."""

import shutil

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import zoo
from zoo.runtime.results import Result

NAME = "<script>alert(1)</script>"
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({NAME: RNG.normal(size=40)})
DATA = zoo.Data(FRAME, FRAME[NAME].to_numpy() + RNG.normal(size=40))
TRACE = az.from_dict({"posterior": {"<b>mu": 1 + RNG.normal(size=(4, 500))}})
QUICK = {
    "fit": lambda: zoo.fit("bayes-linear", DATA, seed=1),
    "fit with no input": lambda: zoo.fit("bayes-linear", zoo.Data({"y": DATA.y}, formula="y ~ 1"), seed=1),
    "comparison": lambda: zoo.compare(["ols", "bayes-linear"], DATA, seed=1),
}
SLOW = {
    "validation": lambda: zoo.validate("bayes-linear", DATA, seed=1),
    "calibration": lambda: zoo.calibrate("bayes-linear", DATA, seed=1),
    "race": lambda: zoo.race("bayes-linear", DATA, samplers=["exact", "laplace"], seed=1),
}


@pytest.mark.parametrize("kind", [*QUICK, *(pytest.param(kind, marks=pytest.mark.slow) for kind in SLOW)])
def test_a_result_shows_a_table_its_equations_and_one_figure(kind, monkeypatch):
    result = (QUICK | SLOW)[kind]()
    str(result)  # a notebook prints it too, which makes any model check
    monkeypatch.setattr("zoo.inference.routes.Route.run", lambda *arguments: pytest.fail("a sampler ran"))
    shown = result._repr_html_()
    assert shown.count("<table>") == shown.count("<figure>") == 1
    assert r"S_N^{-1} = \alpha I" in shown and "<script" not in shown
    if kind in ("fit", "validation"):
        assert f"model check: {result.model_check.verdict}" in shown


def test_a_failed_check_says_so_and_keeps_names_as_text():
    shown = zoo.check(TRACE, {"<b>mu": stats.norm()}, seed=1)._repr_html_()
    assert 'class="answer fail"' in shown and "<figure>" in shown
    assert "&lt;b&gt;mu" in shown and "<b>" not in shown


def test_each_of_a_fits_verdicts_shows_alone():
    fit = QUICK["fit"]()
    assert 'class="answer pass"' in fit.diagnosis._repr_html_()
    assert f'class="answer {fit.model_check.verdict}"' in fit.model_check._repr_html_()


def test_any_other_result_is_left_to_be_printed():
    assert Result()._repr_html_() is None


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on the PATH")
def test_no_style_passes_between_a_result_and_a_dark_notebook():
    host = """<style>body { background: #111 } .cell table, .cell tbody tr:nth-child(odd) td { color: #eee }</style>
        <div class="cell"><h1>Title</h1><p class="badge">text</p><table><tr><td>1</td></tr></table></div>"""
    looks = """() => [document.body, ...document.querySelectorAll(".cell:first-of-type *")].map(element => {
        const style = getComputedStyle(element);
        return [style.color, style.backgroundColor, style.font, style.padding, style.margin, style.maxWidth] })"""
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        tab.set_content(host)
        before = tab.evaluate(looks)
        tab.set_content(f'{host}<div class="cell">{QUICK["fit"]()._repr_html_()}</div>')
        assert tab.evaluate(looks) == before
        ink = tab.locator(".bayes-zoo td").first.evaluate("cell => getComputedStyle(cell).color")
        paper = tab.locator(".bayes-zoo").evaluate("box => getComputedStyle(box).backgroundColor")
    assert paper == "rgb(255, 255, 255)" and max(map(int, ink[4:-1].split(","))) < 100
