"""A study's page tells the truth about its run: its command repeats it, and its captions match its figures."""

import html
import math
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import zoo
from zoo.cli import main
from zoo.models import NeuralNet
from zoo.reporting.pages import check as check_page
from zoo.reporting.pages.provenance import model_blocks

SCRIPT = """
import numpy as np, pymc as pm
from scipy import stats

with pm.Model() as coin:
    pm.Binomial("heads", 5, pm.Beta("p", 1, 1), observed=2)
answer = {"p": stats.beta(3, 4)}

def exact(model, draws, chains, seed):
    return {"p": np.random.default_rng(seed).beta(3, 4, (chains, draws))}
"""


@pytest.fixture
def folder(tmp_path, monkeypatch, sine):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"x": sine[0][:, 0], "y": sine[1]}).to_csv("my sine.csv", index=False)
    Path("coin.py").write_text(SCRIPT)


def command_in(page):
    return html.unescape(re.search(r"To repeat this run</h\d>\s*<pre><code>(.*?)</code>", page, re.DOTALL)[1])


def written_by(command):
    """The page that this shell command writes."""
    program, *words = shlex.split(command)
    out = [] if "--out" in words else ["--out", "page.html"]
    Path("page.html").unlink(missing_ok=True)
    with pytest.raises(SystemExit) as stopped:
        main([*words, *out])
    assert program == "zoo" and stopped.value.code != 2
    return Path("page.html").read_text(encoding="utf-8")


def findings(page):
    """All of a page, figures included, but for its command and the times that it gives."""
    before = page.rpartition('<section id="to-repeat-this-run">')[0] or page.partition("<h3>To repeat this run")[0]
    return before.partition('<section id="how-each-was-scored">')[0]


@pytest.mark.parametrize(
    "line",
    [
        "zoo check coin.py:coin coin.py:answer --sampler coin.py:exact --draws 500 --out page.html",
        "zoo calibrate 'my sine.csv' --target y --model bayes-linear --simulations 10 --draws 40 --out page.html",
    ],
    ids=["check", "calibrate"],
)
def test_a_command_without_a_seed_is_repeated_by_the_one_on_its_page(folder, line):
    page = written_by(line)
    assert re.fullmatch(re.escape(line) + r" --seed \d+", command_in(page))
    assert written_by(command_in(page)) == page


@pytest.mark.parametrize(
    "run",
    [
        lambda data: zoo.validate("bayes-linear", data, sampler=zoo.Sampler("nuts", tune=300), draws=300, budget=300),
        lambda data: zoo.compare(["ols", "Ridge(penalty=2.0)"], data, folds=3),
        lambda data: zoo.calibrate("bayes-linear", data, simulations=10),
    ],
    ids=["validate", "compare", "calibrate"],
)
def test_a_study_of_a_file_is_repeated_by_a_shell_command(folder, in_process, run):
    page = run(zoo.read("my sine.csv", "y")).page().html()
    assert findings(written_by(command_in(page))) == findings(page) and "given from Python" not in page


def test_a_race_is_repeated_but_for_its_times(folder, in_process):
    race = zoo.race("bayes-linear", zoo.read("my sine.csv", "y"), ["exact"], budget=5)
    again = written_by(command_in(race.page().html()))
    assert f"{race.table.error.iloc[0]:.3f}" in again and f"<dd>{race.seed}</dd>" in again


def test_what_lived_in_memory_is_named_and_the_call_runs_once_that_is_defined(folder, sine, in_process):
    data, groups = zoo.Data(*sine), np.arange(30) % 3
    page = zoo.compare(["ols", "ridge"], data, groups=groups).page().html()
    assert "“data” and “groups” were given from Python" in page
    again = eval(command_in(page), {"zoo": zoo, "data": data, "groups": groups})
    assert findings(again.page().html()) == findings(page)

    page = zoo.compare("ols", zoo.read("my sine.csv", "y"), groups=groups).page().html()
    assert "Here “groups” was given from Python" in page
    assert findings(eval(command_in(page), {"zoo": zoo, "groups": groups}).page().html()) == findings(page)


def test_a_check_of_a_trace_in_memory_is_repeated():
    given = {"subject": {"x": np.random.default_rng(0).normal(size=(2, 200))}, "reference": {"x": stats.norm()}}
    page = zoo.check(**given).page().html()
    assert eval(command_in(page), {"zoo": zoo, **given}).page().html() == page


def test_the_caption_counts_the_pairs_that_are_not_drawn():
    size = 16
    draws = {"x": np.random.default_rng(0).normal(size=(2, 500, size))}
    result = zoo.check(draws, {"x": stats.multivariate_normal(np.zeros(size))}, seed=1)
    (ax,) = check_page.plot_errors(result).axes
    drawn = sum(len(line.get_xdata()) for line in ax.lines if line.get_marker() != "None")
    tests = 5 * size + 4 * math.comb(size, 2)  # a mean, an sd, two quantiles and a CDF; a correlation and three more
    caption = " ".join(check_page.tests_section(result).blocks)
    assert f"of the {drawn} tests drawn" in caption and f"are {tests - drawn} of the {tests} tests" in caption


@pytest.mark.parametrize(("shift", "arrow"), [(50, ">"), (-50, "<")])
def test_an_error_beyond_the_axis_is_an_arrow_on_its_own_side(shift, arrow):
    result = zoo.check({"x": np.random.default_rng(0).normal(shift, size=(2, 500))}, {"x": stats.norm()}, seed=1)
    (ax,) = check_page.plot_errors(result).axes
    (mean,) = (line for line in ax.lines if list(line.get_ydata()) == [0])
    assert mean.get_marker() == arrow and 0 < mean.get_xdata()[0] / np.sign(shift) < ax.get_xlim()[1]
    arrows = sum(len(line.get_xdata()) for line in ax.lines if line.get_marker() in "<>")
    caption = " ".join(check_page.tests_section(result).blocks)
    assert f"Arrows at the edge stand for {arrows} error" in caption and "Not drawn" not in caption


def test_the_page_of_a_net_gives_the_prior_of_each_scale_in_its_model(sine):
    posterior = NeuralNet(hidden=(2, 2)).condition(*sine)
    fit = zoo.Fit(posterior.model, zoo.Data(*sine), posterior, None, None, "fast", 0.0)
    model = posterior.textbook()
    scales = {x.name for x in model.free_RVs if model.rvs_to_transforms[x] is not None}
    assert len(scales) == 7 and scales <= set(re.findall(r'"row">(\w+)</th>', "".join(model_blocks(fit))))
