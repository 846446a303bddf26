"""The page for a fit, the public figures and the toolkit."""

import base64
import gc
import html
import re
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

import zoo
from zoo import reporting
from zoo.models import GP, SE, FullBayes, Periodic, Polynomial, methods
from zoo.reporting import style
from zoo.reporting.figures import curves
from zoo.reporting.figures.view import View
from zoo.reporting.pages import fit as fit_page
from zoo.reporting.pages.provenance import model_section
from zoo.reporting.words import rounded

NAMES = ["<script>", "a$b$", "_x", "温度"]


def words_in(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def figure_texts(page):
    pictures = (ElementTree.fromstring(base64.b64decode(x)) for x in re.findall(r'svg\+xml;base64,([^"]+)', page))
    return {node.text for svg in pictures for node in svg.iter("{http://www.w3.org/2000/svg}text")}


def artist(figure, label):
    return next(child for child in figure.axes[0].get_children() if child.get_label() == label)


@pytest.fixture(scope="module")
def fit(sine):
    return zoo.fit(FullBayes(basis=Polynomial(3)), zoo.Data(*sine), seed=1)


@pytest.fixture(scope="module")
def page(fit, tmp_path_factory):
    return fit.report(tmp_path_factory.mktemp("page") / "fit.html").read_text(encoding="utf-8")


def test_a_page_has_its_parts_and_explains_what_does_not_apply(fit, page):
    assert re.findall("<h2>(.*)</h2>", page) == [
        "Fit",
        "Posterior",
        "Convergence",
        "Prediction",
        "Prior sensitivity",
        "Model",
    ]
    for words in ("✓ pass", "energy do not apply", "Pareto k̂ does not apply", fit.data.fingerprint, "seed=1", "pymc"):
        assert words in words_in(page)
    assert "<math" in page and "http" not in re.sub('base64,[^"]*|http-equiv', "", page) and len(page) < 3e6


def test_a_trend_is_drawn_over_the_whole_range_and_a_slow_cycle_over_a_period():
    x = np.arange(3000.0)
    y = np.sin(x / 300) + np.random.default_rng(0).normal(size=300)[np.arange(3000) % 300]
    model = GP(SE(300, 1) + Periodic(0.02, 1, period=300), sigma=0.1)
    trend, cycle = curves.part_panels(View(zoo.fit(model, zoo.Data(x, y), seed=0, draws=4)))
    assert trend.sweep.x[0] < 0 and trend.sweep.x[-1] > 2999
    assert cycle.sweep.x[[0, -1]] == pytest.approx([2699, 2999])


def test_the_page_s_numbers_are_the_fit_s(fit, page):
    mean, sd = fit.summary().loc["sigma", ["mean", "sd"]]
    shown = re.search(r"sigma ([\d.]+) ([\d.]+)", words_in(page)).groups()
    assert np.allclose([float(x) for x in shown], [mean, sd], atol=sd / 100, rtol=0)
    elpd = re.search(r"\(elpd\) is (\S+)", words_in(page))[1].replace("−", "-")
    assert float(elpd) == pytest.approx(fit.loo().elpd, abs=0.051)


def test_a_saved_fit_gives_the_same_page(fit, page, tmp_path):
    assert zoo.report(fit.save(tmp_path / "fit.nc"), tmp_path / "again.html").read_text(encoding="utf-8") == page


def test_the_bands_are_the_prediction(fit):
    figure = reporting.plot_fit(fit)
    x, mean = artist(figure, "mean").get_data()
    expected = fit.predict(x)
    assert np.allclose(mean, expected["mean"])
    outline = artist(figure, "90%, new rows").get_paths()[0].vertices
    assert np.allclose(np.unique(outline[outline[:, 0] == x[50], 1]), expected.loc[50, ["lower", "upper"]])
    outline = artist(figure, "90%, function").get_paths()[0].vertices
    inside = np.searchsorted(np.unique(outline[outline[:, 0] == x[50], 1]), fit.functions(x[50:51], 4000)) == 1
    assert inside.mean() == pytest.approx(0.9, abs=0.025)  # five standard errors


def test_each_analytic_curve_is_its_own_element_s_density(fit):
    figure = reporting.plot_marginals(fit)
    for ax in figure.axes:
        x, density = ax.lines[0].get_data()
        row = fit.summary().loc[ax.get_title("left")]
        z = np.log(x) if ax.get_xscale() == "log" else x
        assert np.trapezoid(density, z) == pytest.approx(1, abs=0.02)
        assert np.trapezoid(density * x, z) / np.trapezoid(density, z) == pytest.approx(row["mean"], abs=0.1 * row.sd)


def test_names_appear_as_typed_in_text_and_figures(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(40, 4)), columns=NAMES)
    data = zoo.Data(frame, pd.Series(frame.sum(axis=1) + rng.normal(size=40), name="</title>$y$"))
    page = zoo.fit("ols", data, seed=1).report(tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<script" not in page and page.count("</title>") == 1
    assert all(f"w[{name}]" in words_in(page) for name in NAMES)
    assert {*NAMES, "</title>$y$", "w[a$b$]"} <= figure_texts(page)


def test_effects_are_in_the_user_s_terms():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.uniform(-1, 1, 90), "kind": list("abc") * 30})
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.permutation(90), "D")
    frame["y"] = frame.x**2 + frame.kind.map({"a": 0, "b": 5, "c": 2}) + 1e-4 * rng.normal(size=90)
    fit = zoo.fit("ols", zoo.Data(frame, formula="y ~ x + I(x**2) + kind + day"), seed=1)
    kind, x, day = curves.effect_panels(View(fit))
    assert list(kind.sweep.x) == list("abc") and np.allclose(kind.bands[0] - kind.bands[0, 0], [0, 5, 2], atol=1e-3)
    assert np.ptp(x.bands[0] - x.sweep.x**2) < 1e-3
    assert day.sweep.x[0] == np.datetime64("2020-01-01")


def test_a_curve_stays_where_its_formula_has_values():
    x = np.linspace(0.001, 1, 30)
    data = zoo.Data(pd.DataFrame({"x": x, "y": np.log(x) + np.cos(50 * x)}), formula="y ~ log(x)")
    assert artist(reporting.plot_fit(zoo.fit("ols", data, seed=1)), "mean").get_xdata().min() > 0


def test_a_quick_season_is_shown_close_up():
    x = np.arange(300) / 10
    data = zoo.Data(x, x / 10 + np.sin(2 * np.pi * x) + 0.1 * np.random.default_rng(0).normal(size=300))
    kernel = SE(lengthscale=30.0, amplitude=2.0) + Periodic(lengthscale=1.0, amplitude=1.0, period=1.0)
    view = View(zoo.fit(GP(kernel=kernel, sigma=0.1), data, seed=1))
    trend, season = curves.part_panels(view)
    assert np.ptp(trend.sweep.x) > 30 and np.ptp(season.sweep.x) < 6
    assert np.ptp(season.bands[0] - np.sin(2 * np.pi * season.sweep.x)) < 0.2
    assert len(reporting.plot_fit(view).axes) == len(reporting.plot_parts(view).axes) == 2


def test_a_model_that_misses_the_shape_is_told_so_on_the_first_screen(sine):
    header = zoo.fit("ols", zoo.Data(*sine), seed=1).page().html().split("</header>")[0]
    assert "model check: doubtful" in header and "misses a curve in x1" in header and "y ~ s(x1)" in header


def test_an_outlier_is_named_by_its_row_in_the_table_given(sine):
    X, y = sine[0], sine[1].copy()
    y[3], y[11] = np.nan, 9.0
    blocks = fit_page.sections(zoo.fit("ols", zoo.Data(X, y), seed=1), "prediction")["prediction"].blocks
    assert re.search(r"row \d+", words_in("".join(blocks)))[0] == "row 12"


def test_the_command_repeats_the_run(tmp_path):
    file = tmp_path / "my data.csv"
    pd.DataFrame({"a, b": np.arange(9.0), "it's": np.cos(np.arange(9)), "-y": np.sin(np.arange(9))}).to_csv(file)
    fit = zoo.fit("Ridge(penalty=0.5)", zoo.read(file, "-y", ["a, b", "it's"], dayfirst=False), draws=50)
    command = words_in(re.search(r"<code>(zoo fit .*)</code>", "".join(model_section(fit).blocks))[1])
    again = subprocess.check_output([sys.executable, "-m", *shlex.split(command), "--json"], text=True)
    assert re.sub('"seconds.*', "", again).strip() == re.sub('"seconds.*', "", fit.to_json())


@pytest.mark.parametrize(
    ("model", "x", "y"),
    [
        ("ols", [0, 1, 2, 3], [1, 3, 5, 7]),
        ("ols", [0, 1], [1, 2]),
        ("full-bayes", [1], [2]),
        ("full-bayes", np.arange(30), np.ones(30)),
        ("full-bayes", np.ones(30), np.arange(30)),
    ],
    ids=["no noise", "no freedom", "one row", "constant y", "constant x"],
)
@pytest.mark.filterwarnings("error")
def test_a_degenerate_fit_has_a_page_without_nan(model, x, y, tmp_path):
    page = zoo.fit(model, zoo.Data(np.array(x), np.array(y)), seed=1).report(tmp_path / "page.html")
    assert not re.search(r"\b(nan|inf)\b", words_in(page.read_text(encoding="utf-8")))


def test_a_fit_without_draws_shows_its_estimate():
    fit = zoo.fit("ols", zoo.Data([0.0, 1, 2, 3], [1.0, 3, 5, 7]), seed=1)
    assert "w[x1] 2.00000" in words_in("".join(fit_page.sections(fit, "posterior")["posterior"].blocks))


@pytest.mark.slow
@pytest.mark.parametrize("name", list(methods()))
def test_every_method_has_a_page_that_runs_no_sampler(name, sine, tmp_path, monkeypatch):
    X, y = sine
    fit = zoo.fit(name, zoo.Data(X, np.r_[y[:-1], 8.0]), seed=1)  # an outlier, which leave-one-out would refit
    monkeypatch.setattr("zoo.inference.samplers.sample", None)
    if not fit.posterior.closed_form:
        monkeypatch.setattr(type(fit.posterior), "draw", None, raising=False)  # robust has no sampler of its own
    assert "row 30" in words_in(fit.report(tmp_path / "page.html").read_text(encoding="utf-8"))


def test_a_million_rows_make_a_small_page(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.random(1_000_000)
    page = zoo.fit("full-bayes", zoo.Data(x, x + rng.normal(size=len(x))), seed=1).report(tmp_path / "page.html")
    assert page.stat().st_size < 3e6 and "a random 2,000 of the 1,000,000 rows" in page.read_text(encoding="utf-8")


def test_figures_are_public_and_leave_nothing_behind(fit):
    import matplotlib as mpl
    import matplotlib.pyplot as plt

    def alive():
        gc.collect()
        gc.collect()  # ArviZ keeps figures in NumPy arrays, which the collector does not see into
        kinds = map(type, gc.get_objects())  # `isinstance` would raise on a dead weak proxy
        return sum(issubclass(kind, Figure) for kind in kinds), plt.get_fignums(), dict(dict.items(mpl.rcParams))

    before = alive()
    refused = {
        "plot_energy": "no energy",
        "plot_equivalent_kernel": "no equivalent kernel",
        "plot_pareto_k": "no Pareto",
        "plot_parts": "parts",
        "plot_relevance": "no rel",
        "plot_groups": "no grouping",
        "plot_smooths": "no smooth",
        "plot_surface": "no smooth",
        "plot_interactions": "clearly interact",
        "plot_map": "two of this fit",
        "plot_reliability": "yes/no",
        "plot_rootogram": "needs counts",
    }
    of_other_results = {"plot_agreement", "plot_error_against_time", "plot_slide"}
    for name in sorted({name for name in reporting.__all__ if name.startswith("plot_")} - of_other_results):
        if name in refused:
            with pytest.raises(ValueError, match=refused[name]):
                getattr(reporting, name)(fit)
        else:
            assert isinstance(getattr(reporting, name)(fit), Figure)
    assert alive() == before


def test_importing_changes_no_global_setting():
    script = """
import logging, warnings, arviz, matplotlib, pandas, scipy.linalg, scipy.special
def state():
    return dict(dict.items(matplotlib.rcParams)), dict(arviz.rcParams), warnings.filters[:], logging.root.handlers[:]
before = state()
import zoo, zoo.models, zoo.reporting
assert state() == before"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_index_links_relatively_and_gives_the_worst_verdict(fit, tmp_path):
    doubtful = zoo.fit("ols", zoo.Data(pd.Series(pd.date_range("2020", periods=2), name="day"), [1.0, 2.0]), seed=1)
    entries = [
        reporting.Entry("A", tmp_path / "a #1.html", fit),
        reporting.Entry("B", tmp_path / "in/b.html", doubtful),
    ]
    page = reporting.index(entries, tmp_path / "index.html").read_text(encoding="utf-8")
    assert 'href="a%20%231.html"' in page and 'href="in/b.html"' in page
    assert "? inconclusive 2 pages: 1 pass and 1 inconclusive" in words_in(page)


@pytest.mark.filterwarnings("error")
def test_a_small_panel_has_a_few_dates_over_any_span():
    _, (ax,) = style.subplots()
    start = np.datetime64("2020-01-03T05:00:00")
    for seconds in np.geomspace(10, 3e9, 200).astype(int):
        ax.set_xlim(start, start + seconds)
        style.few_ticks(ax.xaxis)
        low, high = ax.get_xlim()
        assert 1 <= sum(low <= tick <= high for tick in ax.get_xticks()) <= 7


def test_maths_is_escaped_and_uses_letters_that_browsers_have():
    markup = reporting.maths(r"\text{<b>} a < \mathbf{\Phi w} \sim \mathcal{N}")
    assert "<b>" not in markup and all(letter in markup for letter in "𝚽𝐰𝒩")


@given(st.floats(-1e13, 1e13), st.integers(-12, 12))
def test_a_rounded_number_is_good_to_a_tenth_of_its_spread(value, power):
    shown = float(rounded(value, 10.0**power).replace(",", "").replace("−", "-"))
    assert abs(shown - value) <= max(10.0**power / 10, 1e-14 * abs(value))
