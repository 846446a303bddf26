"""The page for any trace. Most traces here are exact draws made by hand, so that the right reading is known."""

import html
import re
from itertools import pairwise

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats

import zoo
from zoo import reporting
from zoo.reporting.figures import discrete
from zoo.reporting.figures.checks import Checks
from zoo.reporting.figures.replicates import draw_replicates, replicate_blocks
from zoo.reporting.figures.run import as_run
from zoo.reporting.pages import trace

EFFECTS = np.array([28, 8, -3, 7, -1, 1, 18, 12.0])
ERRORS = np.array([15, 10, 16, 11, 9, 11, 10, 18.0])


def text_of(path):
    body = path.read_text(encoding="utf-8").split("<body>")[1]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def normal_mean(y, prior_sd=10.0, noise=1.0):
    """y ~ N(alpha, noise²) with alpha ~ N(0, prior_sd²). ArviZ's own sensitivity plot crashes on that name."""
    rng, precision = np.random.default_rng(0), prior_sd**-2 + len(y) / noise**2
    alpha = rng.normal(y.sum() / noise**2 / precision, precision**-0.5, (4, 1000, 1))
    groups = {
        "posterior": {"alpha": alpha[..., 0]},
        "log_prior": {"alpha": stats.norm.logpdf(alpha[..., 0], 0, prior_sd)},
        "log_likelihood": {"y": stats.norm.logpdf(y, alpha, noise)},
        "posterior_predictive": {"y": rng.normal(alpha, noise, (4, 1000, len(y)))},
        "prior_predictive": {"y": rng.normal(rng.normal(0, prior_sd, (1, 200, 1)), noise, (1, 200, len(y)))},
        "observed_data": {"y": y},
    }
    return az.from_dict(groups)


def scores(size):
    """A perfect normal sample."""
    return stats.norm.ppf((np.arange(size) + 0.5) / size)


def test_a_file_with_every_group_gets_every_check(tmp_path):
    normal_mean(scores(50)).to_netcdf(tmp_path / "trace.nc")
    text = text_of(zoo.report(tmp_path / "trace.nc", tmp_path / "page.html"))
    for words in ("✓ pass", "within chance", "match the observed", "No row is too influential", "None leans"):
        assert words in text
    assert "There is no energy plot" in text and "No divergences are recorded" in text
    normal_mean(scores(5)).to_netcdf(tmp_path / "trace.nc")  # the file was closed


def test_leave_one_out_matches_the_closed_form():
    y = scores(30)
    precision = 10.0**-2 + 29
    exact = stats.norm((y.sum() - y) / precision, np.sqrt(1 + 1 / precision))
    found = trace.checks(normal_mean(y), "y").held_out
    # From 4,000 draws, a log density's error is |y| sd(alpha) / √4000 < 0.007, and a PIT's under 0.008.
    assert np.allclose(found.elpd, exact.logpdf(y), atol=0.035)
    assert np.allclose(found.pit, exact.cdf(y), atol=0.04)


def test_a_caption_names_the_influential_row():
    blocks = trace.prediction_blocks(trace.checks(normal_mean(np.r_[scores(5), 25]), "y"))
    assert any("row 6." in caption for caption in re.findall("<figcaption>(.*?)</", "".join(blocks)))


def shuffled(y):
    return np.random.default_rng(0).permutation(y)


@pytest.mark.parametrize(
    ("tree", "verdict", "words"),
    [
        (lambda: normal_mean(shuffled(scores(200))), "adequate", "Not checked: patterns along the inputs"),
        (lambda: normal_mean(shuffled(2 * scores(200))), "doubtful", "too narrow"),
        (lambda: normal_mean(shuffled(0.5 * scores(200))), "doubtful", "too wide"),
        (lambda: normal_mean(shuffled(np.r_[scores(20), 25])), "doubtful", "is influential"),
        (lambda: normal_mean(shuffled(scores(20) + 3), prior_sd=0.3), "doubtful", "The prior moves alpha down"),
    ],
)
def test_a_trace_gets_a_model_check(tree, verdict, words):
    found = model_check_of(tree())
    assert found.verdict == verdict and words in " ".join(found.notes)


def model_check_of(tree):
    checked, run = [trace.checks(tree, name) for name in trace.observed_names(tree)], as_run(tree)
    return trace.checked_model(tree, run, checked)


def test_a_model_check_says_what_the_trace_lacks():
    tree = normal_mean(shuffled(scores(50)))
    seen = model_check_of(tree.drop_nodes("log_likelihood"))
    assert seen.verdict == "adequate" and "pm.compute_log_likelihood" in " ".join(seen.notes)
    bare = model_check_of(tree.drop_nodes(["posterior_predictive", "log_prior"]))
    assert bare.verdict == "unchecked" and all(note.startswith("Not checked") for note in bare.notes)


def test_a_trace_is_checked_along_its_constant_data_by_label():
    x = np.linspace(-2, 2, 200)
    order = shuffled(np.arange(200))
    tree = normal_mean(0.8 * shuffled(scores(200))[::-1] + 0.5 * (x[order] ** 2 - 4 / 3))
    (row,) = tree["observed_data"]["y"].dims
    labels = np.arange(200)[::-1]  # stored in another order than the observations
    tree["constant_data"] = xr.Dataset({"age": (row, x[order][labels])}, {row: labels})
    assert model_check_of(tree).notes[0].startswith("The model misses a curve in age")


def test_sensitivity_matches_arviz_and_finds_a_conflict():
    tree = normal_mean(scores(20) + 3, prior_sd=0.3)
    found = trace.sensitivity(tree, as_run(tree))
    assert np.allclose(found.table, az.psense_summary(tree, round_to=6)[["prior", "likelihood"]], rtol=0.02)
    assert "may conflict" in "".join(trace.sensitivity_section(found).blocks)


def test_only_the_top_of_a_hierarchy_is_power_scaled():
    rng = np.random.default_rng(0)
    tau, z, other = rng.gamma(3, size=(4, 500)), rng.normal(size=(4, 500, 8)), rng.normal(size=(4, 500, 8))
    theta = tau[..., None] * other
    densities = {
        "tau": stats.gamma.logpdf(tau, 3),
        "theta": stats.norm.logpdf(theta, 0, tau[..., None]),
        "z": stats.norm.logpdf(z),
    }
    posterior = {"tau": tau, "theta": theta, "z": z, "derived": tau[..., None] * z}
    tree = az.from_dict({"posterior": posterior, "log_prior": densities})
    assert trace.sensitivity(tree, as_run(tree)).scaled == "the prior on tau"


def test_missing_observations_are_not_counted_in_the_elpd():
    y = scores(20)
    whole, tree = normal_mean(y), normal_mean(y)
    for group in ("observed_data", "log_likelihood", "posterior_predictive", "prior_predictive"):
        tree[group] = whole[group].to_dataset().reindex(y_dim_0=np.arange(-10, 20))
    precision = 10.0**-2 + 19
    exact = stats.norm((y.sum() - y) / precision, np.sqrt(1 + 1 / precision)).logpdf(y).sum()
    found = trace.checks(tree, "y")
    stated = re.search(r"\(elpd\) is (\S+) ", "".join(trace.prediction_blocks(found)))[1]
    assert found.total == 20
    assert float(stated.replace("−", "-")) == pytest.approx(exact, abs=0.5)  # the rounding, and 20 errors of 0.005


def test_groups_are_paired_by_label_or_not_at_all():
    tree = normal_mean(scores(30))
    right, observed = trace.checks(tree, "y"), tree["observed_data"].to_dataset()
    tree["observed_data"] = observed.isel(y_dim_0=slice(None, None, -1))
    tree["log_likelihood"] = tree["log_likelihood"].to_dataset().sel(chain=[3, 1, 0, 2])
    found = trace.checks(tree, "y")
    assert (found.rows[0], right.rows[-1]) == ("y[29]", "row 30")  # labels out of order are shown as they are
    np.testing.assert_allclose(found.held_out[["elpd", "mean"]], right.held_out[["elpd", "mean"]][::-1])
    np.testing.assert_array_equal(found.posterior, right.posterior[:, ::-1])
    tree = tree.map_over_datasets(lambda x: x.assign_coords(y_dim_0=x.y_dim_0 + 100) if "y_dim_0" in x.dims else x)
    tree["observed_data"] = observed.assign_coords(y_dim_0=np.arange(105, 135))
    found = trace.checks(tree, "y")
    assert "label their rows differently" in found.held_out and "at the observed rows" in found.posterior


def test_a_multiindex_labels_parameters_and_rows(tmp_path):
    index = pd.MultiIndex.from_product([["north", "south"], [2020, 2021, 2022]], names=["site", "year"])
    tree = normal_mean(np.r_[scores(5), 25])
    tree["posterior"]["effect"] = tree["posterior_predictive"]["y"]
    coords = xr.Coordinates.from_pandas_multiindex(index, "y_dim_0")
    tree = tree.map_over_datasets(lambda x: x.assign_coords(coords) if "y_dim_0" in x.dims else x)
    text = text_of(zoo.report(tree, tmp_path / "page.html"))
    assert "effect[north, 2021]" in text and "y[south, 2022]" in text


def test_a_likelihood_with_few_values_is_not_taken_for_a_heavy_tail():
    tree = normal_mean(scores(20))
    tree["log_likelihood"] = tree["log_likelihood"].to_dataset().map(lambda x: -1.0 * (x < x.median(("chain", "draw"))))
    found = trace.checks(tree, "y").held_out
    assert found.pareto_k.isna().all()
    np.testing.assert_allclose(found.elpd, -np.log((1 + np.e) / 2))


def test_a_joint_likelihood_is_not_taken_for_one_row():
    tree = normal_mean(scores(20))
    tree["log_likelihood"] = tree["log_likelihood"].to_dataset().sum("y_dim_0")
    assert "1 term for 20 observed values" in trace.checks(tree, "y").held_out


def test_awkward_variables_are_shown_and_flagged(tmp_path):
    rng = np.random.default_rng(0)
    posterior = {
        "M": (("chain", "draw", "row", "column"), rng.normal(size=(2, 200, 2, 2))),
        "count": (("chain", "draw"), rng.poisson(3, (2, 200))),
        "flag": (("chain", "draw"), rng.random((2, 200)) < 0.5),
        "stuck": (("chain", "draw"), rng.normal(size=(2, 200)) * [[1], [0]]),
        "fixed": (("chain", "draw"), np.ones((2, 200))),
        "broken": (("chain", "draw"), np.full((2, 200), np.inf)),
        "word": (("chain", "draw"), np.full((2, 200), "a")),
    }
    coords = {"row": ["a", "b"], "column": pd.date_range("2020-01-01", periods=2)}
    tree = xr.DataTree.from_dict({"posterior": xr.Dataset(posterior, coords)})
    text = text_of(zoo.report(tree, tmp_path / "page.html"))
    for words in ("✗ fail", "M[b, 2020-01-02]", "Chain 1 is stuck", "ESS: fixed", "of broken are NaN", "draws: word"):
        assert words in text


@pytest.mark.parametrize(
    ("groups", "words"),
    [
        ({"posterior": {"x": scores(500)[None] * (-1) ** np.arange(500)}}, "only one chain"),
        ({"posterior": {"x": np.ones((4, 100))}}, "Every chain is stuck"),
        ({"posterior": {"x": np.array([[1.0], [2.0]])}}, "cannot be judged"),
        ({"prior_predictive": {"y": scores(600).reshape(1, 60, 10)}}, "no posterior draws"),
    ],
)
def test_a_thin_trace_gets_a_page_that_does_not_pass(groups, words, tmp_path):
    text = text_of(zoo.report(az.from_dict(groups), tmp_path / "page.html"))
    assert words in text and "can be trusted" not in text


def test_of_hundreds_of_parameters_the_worst_and_the_largest_are_shown():
    w = np.random.default_rng(0).normal(size=(4, 200, 500))
    w[0, :, 321] += 3
    w[:, :, 77] += 50
    figure = reporting.plot_marginals(az.from_dict({"posterior": {"w": w, "sigma": np.exp(w[..., 0])}}))
    titles = [ax.get_title("left") for ax in figure.axes]
    assert len(titles) == 12 and {"w[321]", "w[77]", "sigma"} <= set(titles)


def test_what_is_not_a_trace_is_refused_and_nothing_is_written(tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    xr.Dataset({"rain": ("day", [1.0])}).to_netcdf(tmp_path / "weather.nc", engine="h5netcdf")
    cases = {"none.nc": "no such file", "table.csv": "netCDF", "weather.nc": "not a trace"}
    for source, words in [*((tmp_path / name, words) for name, words in cases.items()), ([1, 2], "a list")]:
        with pytest.raises(ValueError, match=words):
            zoo.report(source, tmp_path / "page.html")
    with pytest.raises(ValueError, match="input file"):
        zoo.report(tmp_path / "weather.nc", tmp_path / "weather.nc")
    assert not (tmp_path / "page.html").exists()


@pytest.mark.parametrize(
    ("y", "words"),
    [
        (scores(400) / 2, "have a higher sd, a lower least value and a higher greatest value than"),
        (scores(400).clip(-1.9), "have a lower least value than"),
        (np.r_[scores(399), -6], "have a higher least value than"),
    ],
)
def test_the_predictive_caption_says_on_which_side_the_simulations_miss(y, words):
    # Of 400 standard normals, the least is under −1.9 but for 1 in 100,000, and is never near −6.
    replicates = np.random.default_rng(0).normal(size=(2000, 400))
    checks = Checks("y", 400, "the rows", ["a row"] * 400, y, "none", replicates, "none")
    assert words in replicate_blocks(checks)[0]


@pytest.mark.parametrize("wild", [1.0, 1e9])
def test_the_distributions_drawn_are_the_data_s_own_beside_wild_values(wild):
    y = np.exp(scores(500))
    replicates = np.where(np.arange(500) < 490, y, y * wild)[None]
    checks = Checks("y", 500, "the rows", [], y, replicates, "none", "none")
    (ax,) = draw_replicates(checks).axes
    assert ax.get_xscale() == ("linear" if wild == 1 else "symlog")
    for line in ax.lines[:2]:
        x, share = line.get_data()
        assert ((x > 0.5) & (x < 2)).sum() > 5
        np.testing.assert_allclose(share[x < 5], stats.lognorm.cdf(x[x < 5], 1), atol=1.01 / 500)


def test_a_histogram_is_a_density_of_all_the_draws_though_it_leaves_out_the_tails():
    x = stats.cauchy.ppf((np.arange(4000) + 0.5) / 4000)
    (ax,) = reporting.plot_marginals(az.from_dict({"posterior": {"x": shuffled(x).reshape(4, -1)}})).axes
    across, up = ax.collections[0].get_paths()[0].vertices.T
    shown = stats.cauchy.cdf(across.max()) - stats.cauchy.cdf(across.min())
    assert shown < 0.95 and abs(np.trapezoid(up, across)) == pytest.approx(shown, abs=2 / 4000)


@pytest.mark.parametrize(("mean", "sd"), [(-0.5, 0.04), (-123.4, 0.04), (2e5, 5e4)])
def test_the_ticks_of_pairs_do_not_collide(mean, sd):
    draws = dict(zip("abc", np.random.default_rng(0).normal(mean, sd, (3, 2, 100)), strict=True))
    figure = reporting.plot_pairs(az.from_dict({"posterior": draws}), list(draws))
    figure.draw_without_rendering()
    for ax in figure.axes:
        low, high = ax.get_xlim()
        boxes = [text.get_window_extent() for text in ax.get_xticklabels() if low <= text.get_position()[0] <= high]
        assert len(boxes) > 1 and all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_pareto_k_is_drawn_at_rows_counted_from_one():
    (ax,) = reporting.plot_pareto_k(normal_mean(np.r_[scores(5), 25])).axes
    row, k = ax.collections[0].get_offsets()[1:].T
    assert list(row) == [1, 2, 3, 4, 5, 6] and row[k.argmax()] == 6
    assert (ax.texts[0].get_text(), ax.texts[0].xy[0]) == ("row 6", 6)


def test_the_sensitivity_drawn_is_that_of_the_conjugate_posterior():
    mean, _ = reporting.plot_sensitivity(normal_mean(scores(4) + 1, prior_sd=0.5)).axes
    lines = {line.get_label(): line.get_data() for line in mean.lines}
    (power, by_prior), (_, by_likelihood) = lines["prior raised"], lines["likelihood raised"]
    error = 5 * 8**-0.5 / np.sqrt(2000)  # prior and data each have a precision of 4
    np.testing.assert_allclose(by_prior, 1 / (1 + power), atol=error)
    np.testing.assert_allclose(by_likelihood, power / (1 + power), atol=error)


def test_sensitivity_is_drawn_for_a_discrete_prior_with_no_likelihood():
    k = np.random.default_rng(0).poisson(2, (2, 200))
    tree = az.from_dict({"posterior": {"k": k}, "log_prior": {"k": stats.poisson.logpmf(k, 2)}})
    assert [text.get_text() for text in reporting.plot_sensitivity(tree).legends[0].texts] == ["prior raised"]


def test_plots_draw_on_the_axes_given_and_leave_the_rest_alone():
    tree = normal_mean(scores(20))
    tree["posterior"]["beta"] = tree["posterior"]["alpha"] ** 2
    tree["sample_stats"] = xr.Dataset({"energy": tree["posterior"]["alpha"]})
    panels = {"marginals": 2, "pairs": 1, "trace": 2, "ranks": 2, "energy": 1, "predictive": 2, "calibration": 2}
    for name, count in (panels | {"pareto_k": 1, "sensitivity": 4}).items():
        figure = Figure()
        other, *axes = figure.subplots(count + 1)
        note = axes[0].text(0, 0, "mine")
        assert getattr(reporting, f"plot_{name}")(tree, ax=axes) is figure
        assert all(ax.has_data() for ax in axes) and not other.has_data() and note in axes[0].texts
        assert name in ("marginals", "trace") or all(ax.get_xlabel() and ax.get_ylabel() for ax in axes)


def with_outcomes(y, simulated, likelihood):
    groups = {"observed_data": {"y": y}, "posterior_predictive": {"y": simulated}, "log_likelihood": {"y": likelihood}}
    return az.from_dict({"posterior": {"x": np.random.default_rng(0).normal(size=simulated.shape[:2])}, **groups})


def test_yes_or_no_gets_a_reliability_diagram_that_does_not_sort_like_rows_by_outcome():
    rng, y = np.random.default_rng(0), 1 * (np.arange(200) < 60)
    p = rng.beta(61, 141, (2, 500, 1))
    tree = with_outcomes(y, 1.0 * (rng.random((2, 500, 200)) < p), stats.bernoulli.logpmf(y, p))
    checks = trace.checks(tree, "y")
    # Without a yes the chance is 60/201, and without a no 61/201.
    np.testing.assert_allclose(checks.chances, 60.7 / 201, atol=5 * p.std() / np.sqrt(1000))
    assert np.ptp(checks.chances) == 0 and discrete.miscalibration(y, checks.chances) > 0.5
    assert "within chance of the diagonal" in "".join(trace.prediction_blocks(checks))
    assert reporting.plot_reliability(tree.drop_nodes("log_likelihood")).axes[0].get_xlabel() == "predicted P(y)"


def test_categories_get_nothing_numeric_unless_said_to_be_counts(tmp_path):
    rng, p = np.random.default_rng(0), np.array([0.5, 0.1, 0.4])
    y = np.repeat([0, 1, 2], [30, 50, 20])
    tree = with_outcomes(y, rng.choice(3, (2, 200, 100), p=p), np.log(p[y]) + 0.01 * rng.normal(size=(2, 200, 100)))
    text = text_of(zoo.report(tree, tmp_path / "page.html"))
    assert "at category 1, with too many rows" in text and "reliability diagram for y = 0, 1 and 2" in text
    assert "model check: unchecked" in text
    for words in ("PIT", "intervals hold", "least value", "predicted", "rootogram"):
        assert words not in text
    with pytest.raises(ValueError, match="no quantiles"):
        reporting.plot_calibration(tree)
    tree["observed_data"]["y"].attrs["kind"] = "counts"
    assert "A rootogram" in "".join(trace.prediction_blocks(trace.checks(tree, "y")))


def test_per_row_deterministics_stay_out_of_the_tables_but_are_judged():
    tree = normal_mean(scores(20))
    tree["posterior"]["mu"] = tree["posterior"]["alpha"] + tree["observed_data"]["y"]
    run = trace.parameters(tree)
    assert list(run.scalars) == list(run.diagnosis.table.index) == ["alpha"]
    tree["posterior"]["mu"].values[0] += 5
    run = trace.parameters(tree)
    assert list(run.scalars) == ["alpha"] and run.diagnosis.verdict == "fail"
    tree["log_prior"]["mu"] = tree["posterior"]["mu"]  # so it is no Deterministic
    assert len(trace.parameters(tree).scalars) == 21


@pytest.mark.slow
def test_advi_is_not_judged_as_a_chain_and_one_chain_of_mcmc_is():
    import pymc as pm

    with pm.Model():
        pm.Normal("y", pm.Normal("mu"), observed=scores(10))
        fitted = pm.fit(100, progressbar=False, random_seed=1).sample(200)
        sampled = pm.sample(200, chains=1, step=pm.Slice(), random_seed=1, quiet=True)
    found = as_run(fitted).diagnosis
    assert found.verdict == "inconclusive" and found.table is None and "variational" in str(found)
    assert "only one chain" in str(as_run(sampled.drop_nodes("sample_stats")).diagnosis)


@pytest.mark.parametrize(
    ("group", "words"), [("sample_stats", "variational"), ("pathfinder", "Pathfinder"), ("fit", "Laplace")]
)
def test_an_approximation_is_known_by_its_marks(group, words):
    posterior = xr.Dataset({"x": (("chain", "draw"), scores(500)[None])}, attrs={"inference_library": "pymc"})
    found = as_run(xr.DataTree.from_dict({"posterior": posterior, group: xr.Dataset()})).diagnosis
    assert found.verdict == "inconclusive" and words in str(found) and "four chains" not in str(found)


@pytest.mark.parametrize(
    "sampler", ["nutpie", *(pytest.param(name, marks=pytest.mark.slow) for name in ("pymc", "numpyro"))]
)
def test_centred_eight_schools_is_told_of_its_divergences_and_funnel(sampler, tmp_path):
    import pymc as pm

    pytest.importorskip(sampler)
    with pm.Model():
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
        pm.Normal("y", theta, ERRORS, observed=EFFECTS)
        tree = pm.sample(2000, chains=4, cores=1, nuts_sampler=sampler, random_seed=1, quiet=True)
    first_screen = text_of(zoo.report(tree, tmp_path / "page.html")).split("Sampled by")[0]
    assert f"{int(tree.sample_stats.diverging.sum()):,} of 8,000 draws ended in a divergence" in first_screen
    assert "funnel: the elements of theta close up as tau shrinks" in first_screen and "non-centred" in first_screen


@pytest.mark.slow
def test_bambi(tmp_path):
    bambi = pytest.importorskip("bambi")
    frame = pd.DataFrame({"y": scores(60), "x": np.cos(np.arange(60)), "g": list("abc") * 20})
    model = bambi.Model("y ~ x + (1|g)", frame)
    tree = model.fit(500, chains=2, cores=1, random_seed=1, progressbar=False)
    model.compute_log_likelihood(tree)
    model.predict(tree, kind="response")
    text = text_of(zoo.report(tree, tmp_path / "page.html"))
    assert "1|g[b]" in text and "90% intervals hold" in text
