"""Pages of fits with a family, rows' extras, groups or smooths."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import zoo
from tests.reporting.test_reports import artist, figure_texts, words_in
from zoo import reporting
from zoo.models import GLM, BayesianLinear, FullBayes, Normal
from zoo.reporting.figures import curves, discrete, groups, smooths
from zoo.reporting.figures.view import View

N = 400


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    t = pd.DataFrame({"x": rng.uniform(0, 6, N), "z": rng.uniform(-1, 1, N), "kind": rng.choice(["a", "b"], N)})
    t["w"], t["se"], t["n"] = rng.lognormal(0, 2, N), rng.uniform(0.1, 3, N), rng.integers(1, 40, N)
    t["g"] = np.array([f"<b>{k}$" for k in range(8)])[code := np.arange(N) % 8]
    p, noise = special.expit(t.x - 3), rng.normal(size=N)
    return t.assign(
        weighted=t.x + noise / np.sqrt(t.w),
        measured=t.x + noise * t.se,
        grouped=t.x + 3 * (code - 3.5) + 0.1 * noise,
        wavy=np.where(t.kind == "a", np.sin(t.x), t.x) + 0.05 * noise,
        saddle=np.sin(t.x) * t.z + 0.05 * noise,
        yes=np.where(rng.random(N) < p, "yes", "no"),
        successes=rng.binomial(t.n, p),
        count=rng.poisson(t.n * np.exp(t.x / 3 - 2)),
        clumped=rng.negative_binomial(1, 1 / (1 + np.exp(t.x / 2))),
        size=rng.gamma(4, np.exp(t.x / 3) / 4),
        share=rng.beta(12 * p + 0.5, 12.5 - 12 * p),
    )


def view_of(model, table, formula, **extras):
    return View(zoo.fit(model, zoo.Data(table, formula=formula, **extras), draws=250))


@pytest.fixture(scope="module")
def counts(table):
    return view_of(GLM("poisson"), table, "count ~ x + offset(log(n))")


def test_residuals_and_replicates_have_each_rows_own_noise(table):
    view = view_of(BayesianLinear(1, 1, intercept=Normal(0, 1e-9)), table, "weighted ~ x", weights="w")
    # The parameters are so well known that leaving a row out gives nearly the true errors.
    truth = (table.weighted - table.x) * np.sqrt(table.w)
    drawn = reporting.plot_residuals(view).axes[1].lines[0].get_ydata()
    assert np.corrcoef(drawn, truth)[0, 1] > 0.99 and drawn.std() == pytest.approx(truth.std(), rel=0.03)
    sds = view.checks.posterior.std(axis=0) * np.sqrt(table.w)
    assert np.median(sds) == pytest.approx(1, abs=0.03)
    assert "new row" not in words_in(curves.curve_figure(view))


def test_counts_are_drawn_as_rates_and_checked_with_their_offsets(table, counts):
    figure = reporting.plot_fit(counts)
    assert np.allclose(artist(figure, "data").get_ydata(), table["count"] / table.n)
    x, mean = artist(figure, "mean").get_data()
    assert np.allclose(mean, np.exp(x / 3 - 2), rtol=0.25)
    checks = counts.checks
    assert np.corrcoef(checks.posterior.mean(axis=0), table.n * np.exp(table.x / 3 - 2))[0, 1] > 0.99
    assert (checks.prior % 1 == 0).all() and checks.prior.min() >= 0
    assert stats.kstest(checks.column("pit"), "uniform").pvalue > 1e-6


def test_a_rootogram_counts_the_rows_and_finds_extra_zeros():
    rng = np.random.default_rng(0)
    replicates, y = rng.poisson(4.0, (200, 500)), rng.poisson(4.0, 500) * (np.arange(500) % 5 > 0)
    assert "furthest out at 0, with too many rows" in words_in(discrete.rootogram_figure("y", "all", y, replicates))
    points = discrete.draw_rootogram("y", y, replicates).axes[0].collections[-1].get_offsets()
    assert np.array_equal(points[:6], np.column_stack([np.arange(6), np.bincount(y)[:6]]))


def test_the_reliability_test_keeps_its_level_and_sees_overconfidence():
    rng = np.random.default_rng(1)
    p = special.expit(rng.normal(-1, 1.5, 1000))
    outcomes = 1.0 * (rng.random((400, 1000)) < p)
    assert stats.kstest([discrete.miscalibration(y, p) for y in outcomes], "uniform").pvalue > 1e-6
    assert discrete.miscalibration(outcomes[0], special.expit(3 * special.logit(p))) < 1e-6


def test_rows_that_stand_for_many_are_checked_as_that_many():
    cells = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [270, 30, 60, 240]})
    view = view_of("glm", cells, "y ~ x", weights="n")
    checks = view.checks
    assert np.array_equal(np.bincount(view.rows), cells.n) and checks.scope.startswith("the 600 observations")
    assert checks.column("elpd").sum() == pytest.approx(view.fit.loo().elpd)
    assert stats.kstest(checks.column("pit"), "uniform").pvalue > 1e-6
    # Leaving out a yes lowers its own cell's chance, which must not sort the cell by its outcomes.
    assert len(np.unique(checks.chances)) == 2 and discrete.miscalibration(checks.y, checks.chances) > 0.5


def test_groups_are_sorted_by_their_labels_and_are_no_input(table):
    view = view_of("glm", table, "grouped ~ x + (1 | g)")
    (effects,) = groups.group_effects(view, view.groups[0])
    assert effects.labels == [f"<b>{k}$" for k in range(8)]
    assert np.allclose(np.diff(effects.bands[0]), 3, atol=0.1)
    assert view.inputs == ["x"] and view.is_curve
    mean, _, _, low, high = (panel := curves.curve_panels(view)[0]).bands
    draws = view.components
    assert np.allclose(mean, draws["intercept"].mean() + draws["w"].mean() * panel.sweep.x)
    assert (high - low).min() > 15  # a new group's band, where the noise alone would give 0.33
    block = groups.group_blocks(view)[0]
    assert "<b>" not in block and "<b>7$" in figure_texts(block)


def test_each_level_of_a_by_has_its_own_whole_curve(table):
    a, b = smooths.curve_shapes(view_of("glm", table, "wavy ~ s(x, by=kind) + kind"))
    for shape, truth in ((a, np.sin(a.axes[0])), (b, b.axes[0])):
        assert np.allclose(shape.values.mean(axis=0), truth - truth.mean(), atol=0.1)


@pytest.mark.slow
def test_a_trend_and_a_season_along_one_date_are_drawn_apart():
    days = np.arange(0, 1500, 3)
    y = days / 300 + np.sin(2 * np.pi * days / 365.25) + 0.05 * np.random.default_rng(0).normal(size=len(days))
    dated = pd.DataFrame({"day": pd.Timestamp("2020") + pd.to_timedelta(days, "D"), "y": y})
    trend, season = smooths.curve_shapes(view_of("glm", dated, 'y ~ s(day) + s(day, period="1 year")'))
    share = np.linspace(0, 1, len(trend.axes[0]))
    assert np.allclose(trend.values.mean(axis=0), (share - 0.5) * 1497 / 300, atol=0.1)
    assert np.allclose(season.values.mean(axis=0), np.sin(2 * np.pi * share), atol=0.1)
    assert trend.axes[0][0] == season.axes[0][0] == np.datetime64("2020-01-01")


@pytest.mark.slow
def test_a_map_has_its_inputs_the_right_way_round(table):
    view = view_of("glm", table, "saddle ~ s(x, z)")
    shape = smooths.shape_of(view, view.fit.model.smooths[0])
    truth = np.outer(shape.axes[1], np.sin(shape.axes[0])).ravel()
    assert np.sqrt(np.mean(np.square(shape.values.mean(axis=0) - truth))) < 0.05
    assert reporting.plot_surface(view).axes[0].get_xlabel() == "x"


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("model", "formula", "extras", "words"),
    [
        ("ridge", "weighted ~ x + offset(z)", {"weights": "w"}, ["a weight and an offset", "quantile residual"]),
        (FullBayes(sigma=0), "measured ~ x", {"se": "se"}, ["a known error"]),
        (GLM("student"), "grouped ~ x + (x | g)", {}, ["the slope of x", "sd_g[x]", "LKJ"]),
        ("glm", "grouped ~ 1 + (1 | g)", {}, ["each level of g"]),
        ("glm", "yes ~ x + z", {}, ["P(yes[yes])", "reliability diagram", "logit link"]),
        ("glm", "successes ~ x", {"trials": "n"}, ["successes per trial", "rootogram", "randomised"]),
        (GLM("poisson"), "clumped ~ x", {}, ["overdispersed", "share of zeros", "negative-binomial"]),
        (GLM("negative-binomial"), "clumped ~ s(x)", {}, ["Each smooth on the log scale"]),
        (GLM("gamma"), "size ~ x + kind", {"weights": "n"}, ["gamma, log link"]),
        (GLM("beta"), "share ~ x + offset(z)", {}, ["at an offset of 0"]),
    ],
)
def test_every_family_has_a_page(table, model, formula, extras, words):
    view = view_of(model, table, formula, **extras)
    page = view.fit.page().html()
    text = words_in(page)
    assert [word for word in words if word not in text] == []
    assert len(page) < 3e6 and not re.search(r"\b(nan|inf)\b", text) and "<b>" not in page
    assert not re.search(r">\\[a-z]+<", page), "a LaTeX command was not typeset"
    assert curves.plot_thumbnail(view.fit).axes


@pytest.mark.slow
def test_a_page_of_many_groups_is_small():
    rng = np.random.default_rng(0)
    g = np.arange(150_000) % 50_000
    many = pd.DataFrame({"g": g, "y": rng.normal(size=50_000)[g] + rng.normal(size=len(g))})
    page = zoo.fit("glm", zoo.Data(many, formula="y ~ 1 + (1 | g)"), draws=100).page().html()
    assert len(page) < 3e6 and "150 of the 50,000 levels" in words_in(page)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["ols", "ridge", "bayes-linear", "full-bayes"])
def test_a_page_of_more_inputs_than_rows_finds_the_one_that_matters(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 600))
    view = View(zoo.fit(model, zoo.Data(X, 10 * X[:, 77] + rng.normal(size=150))))
    assert curves.effect_panels(view)[0].title == "x78"
    assert "among the 100 inputs, of 600" in words_in(view.fit.page().html())
