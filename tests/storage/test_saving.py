"""Saved fits: old files still load, other tools open them, and bad ones are refused."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import zoo
from zoo.inference import samplers
from zoo.models import methods
from zoo.storage.saving import CHECKSUM_KEY, RECORD_KEY, VERSION_KEY

ROOT = Path(__file__).parents[2]
TABLE = "when;größe/cm;kind;y\n" + "".join(
    f"{13 + i}/01/2024;{i % 5},5;{'a温'[i % 2]};{1 + i + i % 3}\n" for i in range(12)
)


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    (path := tmp_path_factory.mktemp("data") / "table.csv").write_text(TABLE + ";;a;1\n", encoding="utf-8")
    data = zoo.read(path, formula="log(y) ~ when + scale(`größe/cm`) * kind")
    return zoo.fit("full-bayes", data, seed=1, draws=50)


@pytest.fixture(scope="module")
def saved(fit, tmp_path_factory):
    return fit.save(tmp_path_factory.mktemp("fits") / "fit.nc")


def edited(saved, folder, change):
    tree = xr.load_datatree(saved)
    change(tree)
    tree.to_netcdf(folder / "edited.nc")
    return folder / "edited.nc"


@pytest.mark.parametrize(
    ("version", "name"),
    [("v1", path.stem) for path in sorted((ROOT / "tests/fixtures/v1").glob("*.nc"))]
    + [("v2", name) for name, cls in methods().items() if cls.__module__.startswith("zoo.")],
)
def test_a_file_of_any_version_still_predicts_what_it_did(name, version):
    path = ROOT / "tests" / "fixtures" / version / f"{name}.nc"
    assert path.exists(), "run python tests/fixtures/write_fits.py"
    expected = json.loads(path.with_suffix(".json").read_text())
    fit = zoo.load(path)
    found = fit.predict(expected["inputs"])[list(expected["predictions"])]
    assert np.isfinite(fit.idata["log_likelihood"]["y"]).all() and np.isfinite(fit.summary()["mean"]).all()
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected["predictions"]), rtol=1e-5)


def test_a_fit_of_0s_and_1s_from_before_families_stays_gaussian():
    fit = zoo.load(ROOT / "tests/fixtures/v1/zeros-and-ones.nc")
    assert set(fit.data.y) == {0, 1}
    for model in (fit.given, fit.model):  # as a refit does
        assert model.resolve(fit.data.X, fit.data.y).family_name == "gaussian"


def test_one_flipped_bit_in_the_description_is_refused(saved, tmp_path):
    whole = bytearray(saved.read_bytes())
    whole[whole.index(b"y_centre=") + 9] ^= 1
    (tmp_path / "bad.nc").write_bytes(whole)
    with pytest.raises(ValueError, match="checksum"):
        zoo.load(tmp_path / "bad.nc")


def test_the_data_and_their_encoding_come_back(fit, saved):
    loaded = zoo.load(saved)
    for part in ("encoding", "notes", "source", "options", "fingerprint"):
        assert getattr(loaded.data, part) == getattr(fit.data, part)
    assert loaded.data.inputs().equals(fit.data.inputs())
    assert loaded.idata.identical(fit.idata)
    loaded.save(saved)  # the file was not left open


def test_a_new_process_gives_the_same_predictions_and_summary(fit, saved):
    new = {"when": "01/02/2024", "größe/cm": "1,25", "kind": "温"}
    code = f"import zoo; fit = zoo.load({str(saved)!r}); print(fit.predict({new!a}).to_json(), fit.to_json())"
    run = subprocess.run([sys.executable, "-X", "utf8", "-c", code], cwd=ROOT, capture_output=True, encoding="utf-8")
    assert run.stdout == f"{fit.predict(new).to_json()} {fit.to_json()}\n"


def test_a_loaded_fit_writes_the_same_report(fit, saved, tmp_path):
    before = fit.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert zoo.load(saved).report(tmp_path / "report.html").read_text(encoding="utf-8") == before


def test_arviz_opens_the_file_as_it_is(fit, saved):
    import arviz as az

    with az.from_netcdf(saved) as tree:
        means = az.summary(tree, round_to="none")["mean"]
    assert means["w[kind[温]]"] == pytest.approx(fit.idata["posterior"]["w"].sel(term="kind[温]").mean().item())


@pytest.mark.slow
@pytest.mark.parametrize("sampler", samplers.SAMPLERS)
def test_the_draws_of_every_sampler_come_back(sine, tmp_path, sampler):
    fit = zoo.fit("full-bayes", zoo.Data(*sine), sampler=sampler, form="textbook", seed=1, draws=50, chains=2)
    loaded = zoo.load(fit.save(tmp_path / "fit.nc"))
    assert loaded.predict(sine[0]).equals(fit.predict(sine[0]))
    assert loaded.to_json() == fit.to_json()
    for name, values in fit.sample.stats.items():
        assert loaded.sample.stats[name].dtype == values.dtype
        assert np.array_equal(loaded.sample.stats[name], values, equal_nan=True)


def test_a_fit_without_draws_comes_back(tmp_path):
    fit = zoo.fit("ols", zoo.Data([1, 2, 3], [2, 4, 6]))
    assert zoo.load(fit.save(tmp_path / "fit.nc")).predict([5])["mean"][0] == pytest.approx(10)


def test_a_fit_is_not_saved_over_its_data(fit):
    with pytest.raises(ValueError, match="input file"):
        fit.save(fit.data.source)


def test_truncated_damaged_and_foreign_files_are_refused(fit, saved, tmp_path):
    whole, path = saved.read_bytes(), tmp_path / "bad.nc"
    flipped = bytearray(whole)
    flipped[whole.index(fit.data.y.tobytes())] ^= 1
    for content in (b"", b"x,y\n1,2\n", whole[:100], whole[: len(whole) // 2], whole[:-1], flipped):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated, damaged or not a netCDF"):
            zoo.load(path)
    fit.idata.to_netcdf(path)
    with pytest.raises(ValueError, match="not a saved fit"):
        zoo.load(path)
    with pytest.raises(ValueError, match="no such file"):
        zoo.load(tmp_path / "none.nc")
    with pytest.raises(ValueError, match="version 3, newer"):
        zoo.load(edited(saved, tmp_path, lambda tree: tree.attrs.update({VERSION_KEY: 3})))
    with pytest.raises(ValueError, match="missing or damaged"):
        zoo.load(edited(saved, tmp_path, lambda tree: tree.__delitem__("posterior")))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("FullBayes()", "open('{}', 'w')"),
        ("log(y) ~ when", "log(y) ~ open('{}', 'w')"),
        ('["log", "y"]', '["open", "{}", "w"]'),
    ],
)
def test_code_put_into_a_file_is_refused_and_not_run(saved, tmp_path, old, new):
    def plant(tree):
        assert old in tree.attrs[RECORD_KEY]
        tree.attrs[RECORD_KEY] = tree.attrs[RECORD_KEY].replace(old, new.format(tmp_path / "ran"))
        tree.attrs[CHECKSUM_KEY] = hashlib.sha256(tree.attrs[RECORD_KEY].encode()).hexdigest()

    with pytest.raises(ValueError, match=r"cannot load.*open"):
        zoo.load(edited(saved, tmp_path, plant))
    assert not (tmp_path / "ran").exists()
