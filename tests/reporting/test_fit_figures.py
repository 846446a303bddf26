"""The figures of a fit, on data whose truth is known, and how a figure is put in a page or in a user's Axes."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import special

import zoo
from tests.reporting.test_reports import words_in
from zoo import reporting
from zoo.models import GP, SE, Linear, Periodic
from zoo.reporting import panels, style
from zoo.reporting.figures import curves, groups, interactions, maps, residuals
from zoo.reporting.figures.view import View
from zoo.reporting.pages.fit import sections

N = 300


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    t = pd.DataFrame(rng.uniform(-2, 2, (N, 3)), columns=["a", "b", "c"]).assign(noise=0.01 * rng.normal(size=N))
    return t.assign(tree=rng.choice(["ash", "oak", "yew"], N), soil=rng.choice(["clay", "sand"], N))


def view_of(model, table, formula):
    return View(zoo.fit(model, zoo.Data(table, formula=formula), draws=100, seed=1))


def numbers_in(pattern, markup):
    return [
        float(x.replace("−", "-")) for x in re.search(pattern.replace("#", r"(−?\d+\.?\d*)"), words_in(markup)).groups()
    ]


@pytest.fixture(scope="module")
def crossed(table):
    y = 3 * table.a * (table.tree == "oak") + 2 * ((table.tree == "yew") & (table.soil == "sand")) + table.b
    return view_of("ols", table.assign(y=y + table.noise), "y ~ a*tree + tree*soil + b")


def test_a_formulas_interactions_are_drawn_and_their_caption_is_right(crossed):
    assert [set(each.inputs) for each in interactions.interactions(crossed)] == [{"a", "tree"}, {"tree", "soil"}]
    block = interactions.interactions_figure(crossed, [])
    start, stop, *changes = numbers_in(
        r"As a goes from # to #, the function changes by # where tree is \w+, and by #", block
    )
    assert sorted(changes) == pytest.approx([0, 3 * (stop - start)], abs=0.1) and stop - start > 3.9
    slopes = [np.polyfit(*line.get_data(), 1)[0] for line in reporting.plot_interactions(crossed).axes[0].lines]
    assert slopes == pytest.approx([0, 3, 0], abs=0.01)


def test_a_category_is_named_on_its_axis_and_never_joined_by_a_line(crossed):
    effects = {ax.get_title("left"): ax for ax in reporting.plot_effects(crossed).axes}
    for ax in (effects["tree"], reporting.plot_interactions(crossed).axes[1]):
        assert [label.get_text() for label in ax.get_xticklabels()] == ["ash", "oak", "yew"]
        assert {line.get_linestyle() for line in ax.lines} == {"None"}


def test_a_caption_says_when_levels_are_left_out(table):
    many = table.assign(y=table.a + table.noise, site=[f"s{k % 15}" for k in range(N)])
    assert "Only the commonest levels of site" in words_in(curves.effects_figure(view_of("ols", many, "y ~ a + site")))


def test_a_term_that_the_data_do_not_bear_out_is_not_called_an_interaction(table):
    terms = np.column_stack([np.ones(N), table.a, table.b, table.a * table.b])
    noise = table.noise - terms @ np.linalg.lstsq(terms, table.noise)[0]  # so that the weight of a:b is exactly 0
    view = view_of("ols", table.assign(y=table.a + table.b + noise), "y ~ a*b")
    assert "is not clear from these data" in words_in(interactions.interactions_figure(view, []))


def test_a_term_with_no_value_between_rows_costs_the_effects_and_not_the_page(table):
    t = table.assign(top=table.a + 3 + table.b, low=table.a, y=np.log(3 + table.b) + table.noise)
    first, *_, last = sections(view_of("ols", t, "y ~ log(top - low)"), "fit")["fit"].blocks
    assert "log(top - low) has no finite value" in words_in(first) and "root mean square error" in last


def test_a_link_is_no_interaction_and_two_labels_are_no_numbers(table):
    yes = np.random.default_rng(1).random(N) < special.expit(2 * table.a + 2 * table.b)
    view = view_of("glm", table.assign(y=np.where(yes, "yes", "no")), "y ~ a + b")
    with pytest.raises(ValueError, match="clearly interact"):
        reporting.plot_interactions(view)
    assert [label.get_text() for label in reporting.plot_residuals(view).axes[0].get_yticklabels()] == ["no", "yes"]


def test_an_interaction_is_found_where_no_formula_names_it(table):
    data = zoo.Data(table[["a", "b", "c"]], table.a * table.c + np.sin(table.b) + table.noise)
    (found,) = interactions.interactions(View(zoo.fit(GP(SE(2.0, 3.0), sigma=0.01), data, draws=25, seed=1)))
    # For independent inputs, the sd of a·c about its two main effects is the product of their sds.
    assert set(found.inputs) == {"a", "c"} and found.size == pytest.approx(table.a.std() * table.c.std(), rel=0.15)


def test_a_map_is_the_right_way_round_and_blank_far_from_the_data(table):
    sites = pd.DataFrame({"site_lat": 60 + table.b, "Longitude": 10 + 2 * table.a})[table.a + table.b < 0]
    rain = 2 * sites.site_lat - sites.Longitude + table.noise[sites.index]
    view = View(zoo.fit(GP(SE(5.0, 10.0), sigma=0.01), zoo.Data(sites, rain), draws=25, seed=1))
    surface = maps.surface_of(view, maps.coordinates(view))
    lon, lat = np.meshgrid(*surface.axes)
    beyond, drawn = (lon - 10) / 2 + lat - 60, np.isfinite(surface.mean)
    assert drawn[beyond < -0.5].mean() > 0.95 and not drawn[beyond > 0.6].any()
    assert np.allclose(surface.mean[drawn], (2 * lat - lon)[drawn], atol=0.2)
    assert surface.sd[drawn & (beyond > 0.3)].mean() > surface.sd[drawn & (beyond < -0.5)].mean()
    pattern = "from #, at Longitude = # and site_lat = #, to #, at Longitude = # and site_lat = #"
    for value, across, up in np.reshape(numbers_in(pattern, sections(view, "fit")["fit"].blocks[0]), (2, 3)):
        assert value == pytest.approx(2 * up - across, abs=0.3)
    ax = reporting.plot_map(view).axes[0]
    assert ax.get_xlabel() == "Longitude" and ax.get_aspect() == pytest.approx(2, abs=0.05)  # 1 / cos 60°


@pytest.mark.parametrize("inputs", [["a"], ["a", "a"], ["a", "tree"], ["a", "absent"]])
def test_a_map_needs_two_numbers(crossed, inputs):
    with pytest.raises(ValueError, match="two of this fit's numeric inputs"):
        reporting.plot_map(crossed, inputs)


def test_slopes_by_group_are_sorted_apart_from_the_intercepts(table):
    level = np.arange(N) % 6
    slopes = np.array([2, -1, 0, 3, -2, 1])
    t = table.assign(g=[f"g{k}" for k in level], y=level + slopes[level] * table.a + 10 * table.noise)
    view = view_of("glm", t, "y ~ a + (a | g)")
    intercept, slope = groups.group_effects(view, view.groups[0])
    assert intercept.labels == [f"g{k}" for k in range(6)] and slope.labels == [f"g{k}" for k in np.argsort(slopes)]
    assert np.allclose(np.diff(slope.bands[0]), 1, atol=0.1)
    assert re.search(r"slope of a, the effects run from \S+ at g4 to \S+ at g3", words_in(groups.group_blocks(view)[0]))


def test_the_spans_of_parts_are_those_among_the_data():
    x = np.arange(100.0)
    model = GP(Linear(amplitude=1.0) + Periodic(1.0, 1.0, period=20), sigma=0.01)
    view = View(zoo.fit(model, zoo.Data(x, x / 10 + np.sin(np.pi * x / 10)), draws=25, seed=1))
    assert numbers_in("spans # and .* spans #", curves.parts_figure(view)) == pytest.approx([9.9, 2], abs=0.15)


def test_residuals_that_are_alike_in_a_flat_band_are_called_serial_correlation(table):
    x, noise = np.arange(N), table.noise.to_numpy()
    alike = np.convolve(noise, np.ones(4), "same")
    captions = [words_in(residuals.residuals_figure(View(zoo.fit("ols", zoo.Data(x, x + e))))) for e in (alike, noise)]
    assert ["serial correlation" in caption for caption in captions] == [True, False]
    assert numbers_in("error is #", captions[0]) == pytest.approx([alike.std()], rel=0.05)


@pytest.mark.parametrize(
    ("plot", "count"),
    [
        (reporting.plot_effects, 4),
        (reporting.plot_interactions, 2),
        (reporting.plot_residuals, 2),
        (reporting.plot_map, 2),
    ],
)
def test_a_plot_draws_into_the_axes_given_and_leaves_the_rest_alone(crossed, plot, count):
    figure = Figure()
    *given, other = figure.subplots(count + 1)
    other.set_yscale("log")
    formatter = other.yaxis.get_major_formatter()
    assert plot(crossed, ax=given) is figure and all(ax.has_data() for ax in given)
    assert not (other.has_data() or figure.legends or figure.texts) and other.yaxis.get_major_formatter() is formatter
    with pytest.raises(ValueError, match=f"needs {count} Axes in ax, one for each panel, but was given 1"):
        plot(crossed, ax=other)
    with pytest.raises(ValueError, match="not a Figure"):
        plot(crossed, ax=figure)


def test_a_curve_has_its_legend_in_the_users_axes(table):
    ax = Figure().subplots()
    reporting.plot_fit(zoo.fit("ols", zoo.Data(table.a, table.b)), ax=ax)
    assert "data" in [text.get_text() for text in ax.get_legend().get_texts()] and not ax.figure.legends


def test_parted_panels_each_have_the_shared_ticks_and_the_figure_is_left_in_place():
    figure, axes = style.subplots(2, sharey=True)
    axes[0].plot([0, 1], [700, 800], label="<b>")
    axes[0].set_ylabel("height")
    style.legend(axes[0])
    before = [figure.get_size_inches().tolist(), *(ax.get_position().bounds for ax in axes)]
    parts = panels.take_apart(figure)
    assert all(">800<" in picture.svg and ">height<" in picture.svg for picture in parts.pictures)
    assert [figure.get_size_inches().tolist(), *(ax.get_position().bounds for ax in axes)] == before
    assert all(artist.get_visible() for artist in (*axes, *figure.legends))
    assert "&lt;b&gt;" in reporting.figure(figure, "", "")
