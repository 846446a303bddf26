"""A sampler as a name, with settings, or as a function of the user's own."""

import pickle

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr

import zoo
from zoo import Sampler
from zoo.inference import samplers

RNG = np.random.default_rng(0)
DATA = zoo.Data(RNG.normal(size=(20, 1)), RNG.normal(size=20))
W, S = RNG.normal(size=(2, 5, 3)), RNG.gamma(2, size=(2, 5))


@pytest.fixture(scope="module")
def model():
    with pm.Model(coords={"g": list("abc")}) as labelled:
        pm.Deterministic("product", pm.Normal("w", dims="g") * pm.HalfNormal("s"), dims="g")
    return labelled


def run(model, sampler):
    return samplers.sample(model, sampler, seed=7, chains=2, draws=5)


def test_a_sampler_is_a_frozen_value():
    sampler = Sampler("nuts", tune=np.int64(50), target_accept=0.95)
    assert repr(sampler) == "Sampler('nuts', target_accept=0.95, tune=50)"
    assert samplers.label(sampler) == "nuts(target_accept=0.95, tune=50)"
    copies = [eval(repr(sampler)), pickle.loads(pickle.dumps(sampler)), Sampler.from_text(samplers.label(sampler))]
    assert {sampler, *copies} == {sampler} != {Sampler("nuts")}
    with pytest.raises(AttributeError, match="frozen"):
        sampler.name = "slice"


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        ("nutz", "did you mean nuts"),
        ("nuts(target_acept=0.9)", "did you mean target_accept"),
        ("slice(target_accept=0.9)", "choose from tune"),
        ("laplace(tune=5)", "it has none"),
        ("nuts(target_accept=1)", "between 0 and 1"),
        ("nuts(tune=2.5)", "whole number"),
        ("nuts(adaptation='dense')", "'low_rank'"),
        ("metropolis(scaling=True)", "positive number"),
        ("nuts(0.9)", "cannot read"),
        ("nuts(tune=len('ab'))", "cannot read"),
        (3, "a name, a zoo.Sampler or a function"),
        (lambda model: None, r"must take \(model, draws, chains, seed\)"),
    ],
)
def test_a_bad_sampler_is_refused_before_anything_runs(sampler, message):
    with pytest.raises(ValueError, match=message):
        samplers.require_sampler(sampler)


@pytest.mark.parametrize(
    "function",
    [
        lambda model, draws, chains, seed: (model, draws, chains, seed),
        lambda m, n, c, s: (m, n, c, s),
        lambda *, seed, chains, draws, model: (model, draws, chains, seed),
        lambda m, chains, draws, *, seed: (m, draws, chains, seed),
        lambda m, **given: (m, given["draws"], given["chains"], given["seed"]),
        lambda *given: given,
    ],
)
def test_a_function_gets_its_arguments_in_any_style(function):
    assert samplers.choice.bound(function, "model", 5, 2, 7)() == ("model", 5, 2, 7)


def test_a_functions_draws_are_matched_by_label_and_completed(model):
    def exact(given, draws, chains, seed):
        assert (given, draws, chains, seed) == (model, 5, 2, 7)
        w = xr.DataArray(W, dims=("chain", "draw", "g"), coords={"g": list("abc")}).sel(g=list("cab"))
        return {"s": S.tolist(), "w": w.transpose("g", "draw", "chain"), "other": S}

    sample = run(model, exact)
    assert list(sample.draws) == ["w", "s", "product"]
    np.testing.assert_array_equal(sample.draws["w"], W)
    np.testing.assert_allclose(sample.draws["product"], W * S[..., None])
    assert sample.sampler != "exact" and np.isnan([sample.gradients, sample.densities]).all()


def test_a_functions_steps_count_only_with_those_of_its_warm_up(model):
    groups = {"posterior": {"w": W, "s": S}, "sample_stats": {"n_steps": np.full((2, 5), 3), "diverging": S > 2}}
    sample = run(model, lambda *_: az.from_dict(groups))
    assert np.isnan(sample.gradients) and (sample.stats["diverging"] == (S > 2)).all()
    groups["warmup_sample_stats"] = {"n_steps": np.full((2, 4), 7)}
    assert run(model, lambda *_: az.from_dict(groups, save_warmup=True)).gradients == 30 + 56


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "must return a trace.*not NoneType"),
        ({"w": W}, "no draws of s"),
        ({"w": W[:, :4], "s": S[:, :4]}, r"shape \(2, 4, 3\), where 2 chains of 5 draws have shape \(2, 5, 3\)"),
        ({"w": W[..., :2], "s": S}, r"shape \(2,\), where shape \(3,\)"),
        ({"w": W, "s": S[:1]}, "wrong shape"),
        ({"w": W, "s": S * np.inf}, "s is not finite"),
        ({"w": xr.DataArray(W, dims=("chain", "draw", "g"), coords={"g": list("abz")}), "s": S}, "it has 'z'"),
    ],
)
def test_a_functions_faults_are_named(model, result, message):
    with pytest.raises(ValueError, match=message):
        run(model, lambda *_: result)


def test_a_fit_keeps_its_samplers_settings(tmp_path):
    sampler = Sampler("nuts", max_treedepth=1, adaptation="diag", target_accept=0.7)
    fit = zoo.fit("full-bayes", DATA, sampler=sampler, seed=1, draws=20)
    loaded = zoo.load(fit.save(tmp_path / "fit.nc"))
    assert loaded.settings == fit.settings and loaded.sample.gradients == fit.sample.gradients
    assert loaded.update(DATA.X[:2], DATA.y[:2]).sample.stats["n_steps"].max() == 1


def test_a_fit_by_a_function_is_saved_under_its_name(tmp_path):
    def mine(model, draws, chains, seed):
        return samplers.sample(model, "nuts", seed=seed, chains=chains, draws=draws).draws

    fit, same = (zoo.fit("full-bayes", DATA, sampler=sampler, seed=1, draws=20) for sampler in (mine, "nuts"))
    loaded = zoo.load(fit.save(tmp_path / "fit.nc"))
    assert loaded.sampler == samplers.label(loaded.settings.sampler) == "mine"
    np.testing.assert_array_equal(loaded.sample.draws["w"], same.sample.draws["w"])
    with pytest.raises(ValueError, match="function mine, which its file does not hold"):
        loaded.update(DATA.X[:2], DATA.y[:2])
