"""The command line, as a user meets it."""

import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import zoo
from zoo.cli import main
from zoo.models import methods


@pytest.fixture
def run(capsys, tmp_path, monkeypatch, sine):
    """Runs `zoo ...` in a folder that holds sine.csv, and gives its status, output and messages."""
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"x": sine[0][:, 0], "y": sine[1]}).to_csv("sine.csv", index=False)

    def command(line, *more):
        with pytest.raises(SystemExit) as stopped:
            main([*line.split(), *more])
        return stopped.value.code, *capsys.readouterr()

    return command


def test_list_names_every_method(run):
    status, out, _ = run("list --json")
    assert status == 0
    assert [method["name"] for method in json.loads(out)["methods"]] == list(methods())
    assert all(name in run("list")[1] for name in methods())


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["fit", "sine.csv", "--target", "y"]])
def test_help_list_and_the_default_fit_load_no_heavy_library(run, arguments):
    code = f"import sys, zoo.cli; zoo.cli.cli.main({arguments}, standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "zoo.cli" in loaded
    assert not {"pymc", "pytensor", "arviz", "arviz_stats", "matplotlib", "numba"} & set(loaded)


def test_fit_save_predict_and_report(run, sine, tmp_path):
    model = "FullBayes(basis=Polynomial(3))"
    status, out, _ = run(f"fit sine.csv --target y --model {model} --seed 1 --save fit.nc --out fit.html")
    assert status == 0
    assert "Diagnosis: pass" in out
    assert "w[x^3]" in (tmp_path / "fit.html").read_text()
    (tmp_path / "new.csv").write_text("note,x\n=1+1,0.25\nlost,\n")
    predicted = pd.read_csv(io.StringIO(run("predict fit.nc new.csv --level 0.5 --no-keep")[1]))
    np.testing.assert_allclose(predicted, zoo.fit(model, zoo.Data(*sine)).predict([0.25, np.nan], level=0.5))
    assert run("predict fit.nc new.csv")[1].splitlines()[1].startswith("'=1+1,0.25,")
    assert run("report fit.nc")[0] == 0
    assert (tmp_path / "reports/fit.html").exists()


def test_counts_in_groups_from_fit_to_prediction(run, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"shop": np.resize(["007", "b", "c"], 30), "n": rng.integers(5, 20, 30), "days": 2})
    table.assign(sold=rng.binomial(table.n, 0.3)).to_csv("sold.csv", index=False)
    formula = "sold ~ (1 | shop) + offset(log(days))"
    status, out, _ = run("fit sold.csv --trials n --seed 1 --save fit.nc --json --formula", formula)
    assert (status, json.loads(out)["family"]) == (0, "binomial")
    (tmp_path / "new.csv").write_text("shop,days,n\n007,1,10\nnew,3,4\n")
    predicted = pd.read_csv(io.StringIO(run("predict fit.nc new.csv")[1]), dtype={"shop": str})
    expected = zoo.load("fit.nc").predict({"shop": ["007", "new"], "days": [1, 3], "n": [10, 4]})
    np.testing.assert_allclose(predicted[expected.columns], expected)
    assert predicted.shop.tolist() == ["007", "new"]
    assert "Family: poisson" in run("fit sold.csv --target sold --features n --family poisson")[1]
    assert "not poisson; use" in run("validate sold.csv --target sold --model ols --family poisson")[2]


def test_a_test_file_has_reading_options_of_its_own(run, tmp_path):
    text = (tmp_path / "sine.csv").read_text()
    (tmp_path / "colons.csv").write_text(text.replace(",", ":"))
    lines = [
        "sine.csv --test sine.csv",
        "sine.csv --test colons.csv --test-sep :",
        "colons.csv --sep : --test colons.csv",
    ]
    results = [json.loads(run(f"compare {line} --target y --model ols --json")[1]) for line in lines]
    assert len({round(result["table"][0]["elpd"], 9) for result in results}) == 1


def test_json_is_alone_on_standard_output_and_repeats_with_the_seed(run):
    first, second = (json.loads(run("fit sine.csv --target y --model ridge --seed 5 --json")[1]) for _ in range(2))
    assert first | {"seconds": 0} == second | {"seconds": 0}
    assert (first["seed"], first["sampler"], first["rows"]) == (5, "exact", 30)


def test_validating_several_models_writes_one_page(run, tmp_path):
    status, out, _ = run("validate sine.csv --target y --model ols --model bayes-linear --seed 1")
    assert (status, out.count("pass: whole posterior")) == (0, 2)
    page = (tmp_path / "reports/sine-validate.html").read_text()
    assert "2 pass" in page and '<th scope="row"><a href="#ols">' in page and '<section id="ols">' in page
    assert page.count("<code>zoo validate") == 1 and "--model ols --model bayes-linear --seed 1<" in page


def test_the_status_follows_the_verdict(run, tmp_path):
    (tmp_path / "line.csv").write_text("x,y\n1,2\n2,4\n3,6\n")
    assert run("fit line.csv --target y --model ols")[0] == 3
    curved = "FullBayes(basis=Polynomial(9))"
    assert run(f"validate sine.csv --target y --model {curved} --sampler laplace --seed 1 --json")[0] == 1


def test_the_other_studies_give_json(run):
    compared = json.loads(run("compare sine.csv --target y --model ols --model LeastSquares(Polynomial(3)) --json")[1])
    assert "degree=3" in json.dumps(compared["table"]).split("ols")[0]
    raced = run("race sine.csv --target y --model ols --sampler exact --seed 1 --json")
    assert [entry["outcome"] for entry in json.loads(raced[1])["entries"].values()] == ["right"]
    calibrated = run("calibrate sine.csv --target y --model full-bayes --seed 1 --json")
    assert (calibrated[0], json.loads(calibrated[1])["verdict"]) == (0, "pass")


SCRIPT = """
import numpy as np
import pymc as pm
from scipy import stats

print("chatter")
with pm.Model() as coin:
    p = pm.Beta("p", 2, 2)
    pm.Binomial("k", 10, p, observed=pm.Data("heads", 7))
answer, other = {"p": stats.beta(9, 5)}, {"p": stats.beta(9, 6)}

def build():
    return coin

def exact(model, draws, chains, seed):
    print("chatter")
    k = model["heads"].get_value()
    return {"p": np.random.default_rng(seed).beta(2 + k, 12 - k, (chains, draws))}

def broken():
    return 1 / 0
"""


@pytest.fixture
def script(run, tmp_path):
    (tmp_path / "model.py").write_text(SCRIPT)
    draws = np.random.default_rng(0).beta(9, 5, (4, 2000))
    xr.DataTree.from_dict({"posterior": xr.Dataset({"p": (("chain", "draw"), draws)})}).to_netcdf("trace.nc")


def test_a_trace_or_a_scripts_model_is_checked(run, script, tmp_path):
    assert run("check trace.nc model.py:coin --seed 1")[0] == 0
    assert "p against a model" in (tmp_path / "reports/trace-check.html").read_text()
    assert run("check model.py:build trace.nc --sampler model.py:exact --seed 1 --json")[0] == 0
    status, out, _ = run("check model.py:coin model.py:other --seed 1 --json")
    assert (status, json.loads(out)["verdict"]) == (1, "fail")


def test_a_scripts_model_and_sampler_are_calibrated_and_raced(run, script, in_process):
    status, out, _ = run("calibrate model.py:coin --sampler model.py:exact --seed 1 --json")
    assert (status, json.loads(out)["sampler"]) == (0, "exact()")
    line = "race model.py:coin model.py:build --reference model.py:answer --sampler model.py:exact --seeds 2 --json"
    entries = json.loads(run(f"{line} --seed 1")[1])["entries"]
    assert {name: entry["seeds_right"] for name, entry in entries.items()} == {"exact (coin)": 2, "exact (build)": 2}


def test_problems_are_raced_on_one_page(run, tmp_path, in_process):
    status, out, _ = run("race --problem nearly-gaussian --problem change-point --sampler laplace --seed 1")
    assert (status, "n/a" in out) == (0, True)
    page = (tmp_path / "reports/problems-race.html").read_text()
    assert "zoo race --problem nearly-gaussian --problem change-point --sampler laplace --seed 1" in page


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("check trace.nc model.py", "model.py:model"),
        ("check trace.nc model.py:coins", "did you mean coin"),
        ("check trace.nc nothing.py:coin", "no file"),
        ("check trace.nc model.py:broken", "model.py, line 21: ZeroDivisionError"),
        ("check trace.nc model.py:coin --out model.py", "input file"),
        ("calibrate model.py:p", "must be a pm.Model"),
        ("calibrate model.py:coin --target y", "--target is for a table"),
        ("race", "--problem"),
        ("race sine.csv --target y", "--model"),
        ("race --problem funel", "did you mean funnel"),
        ("race model.py:coin --sampler exact", "only a method has its own"),
    ],
)
def test_a_script_that_cannot_serve_is_refused_with_the_cause(run, script, line, cause):
    status, out, message = run(line)
    assert (status, out) == (2, "")
    assert cause in message.splitlines()[-1]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (None, "--target y --model ols", "in.csv"),
        ("x,y\n1,2\n2,3\n", "--target z --model ols", "'z'"),
        ("x,y\n1,2\n2,3\n", "--target y --features q --model ols", "'q'"),
        ("x,y\n1,2\n2,3\n", "--target y --model forest", "unknown model 'forest'"),
        ("x,y\n1,2\n2,3\n", "--target y --model Ridge(penalty=-1)", "penalty must be"),
        ("x,y\n1,2\n2,3\n", "--target y --model ols --sampler gibs", "unknown sampler"),
        ("x,y\n1,2\n2,3\n", "--target y --model ols --save in.csv", "input file"),
        ("x,y\n1,2\n2,3\n", "--target y --model ols --out no/page.html", "no folder"),
        ("x,y\n1,2\n2,3\n", "--target y --model ols --seed x", "--seed"),
        ("x,y\n1,2\n2,3\n", "--target y --family poison", "did you mean poisson"),
        ("x,y\n1,2\n2,3\n", "--target y --model GP(Periodic(period='1year'))", "dates"),
        ("x,y\n1,red\n2,blue\n3,green\n", "--target y --model ols", "'y'"),
        ("x,y\n1,2\ninf,3\n", "--target y --model ols", "infinite"),
        ("x,y\n", "--target y --model ols", "empty"),
    ],
)
def test_bad_input_gives_status_2_and_a_line_with_the_cause(run, tmp_path, content, options, cause):
    if content:
        (tmp_path / "in.csv").write_text(content)
    status, out, message = run(f"fit in.csv {options}")
    assert (status, out, len(message.splitlines())) == (2, "", 1)
    assert cause in message


def test_questions_to_a_saved_fit(run, in_process):
    rng, months = np.random.default_rng(0), pd.date_range("2020-01-01", periods=24, freq="MS")
    table = pd.DataFrame(
        {"month": months, "mean": np.resize(["=a", "b"], 24), "y": np.arange(24) + rng.normal(size=24)}
    )
    table.to_csv("sales.csv", index=False)

    def answer(line):
        return pd.read_csv(io.StringIO(run(line)[1]))

    run("fit sales.csv --formula y~month --model ols --save fit.nc")
    fit, ahead = zoo.load("fit.nc"), answer("predict fit.nc --horizon 7 --above 25")
    assert (ahead.month.iloc[-1], ahead.extrapolated.tolist()) == ("2022-07-01", [0] * 5 + [1] * 2)
    np.testing.assert_allclose(ahead.p_above, fit.predict(horizon=7, above=25).p_above)
    np.testing.assert_allclose(answer("total fit.nc --horizon 3").iloc[:, 1:], fit.total(fit.future(3)))
    np.testing.assert_allclose(answer("simulate fit.nc sales.csv --size 4 --no-keep").T, fit.simulate(table, 4))
    assert "only one of these" in run("predict fit.nc sales.csv --horizon 3")[2]
    run("fit sales.csv --target y --model ols --save fit.nc")
    assert answer("effect fit.nc month --by mean").input_mean.tolist() == ["'=a", "b"]
    assert answer("importance fit.nc").input.tolist() == ["month", "mean"]
    assert "also needs 'mean'" in run("predict fit.nc --horizon 3")[2]
    compared = json.loads(run("compare sales.csv --formula y~mean --formula y~month --horizon 2 --json")[1])
    assert (compared["winner"], compared["scored"]) == ("y~month", "forecasts")
