"""A run does what was asked, owns up to its retries, and counts its work."""

from collections import Counter

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numba.core import event
from pytensor.graph import Op

from zoo import Sampler
from zoo.inference import samplers

pytestmark = pytest.mark.filterwarnings("ignore:Numba will use object mode")
CALLS = Counter()


class Square(Op):
    """Σx² and its gradient in Python, which count their own calls."""

    __props__ = ("slope",)
    itypes = (pt.dvector,)

    def __init__(self, slope=False):
        self.slope, self.otypes = slope, [pt.dvector if slope else pt.dscalar]

    def perform(self, node, inputs, outputs):
        CALLS["slopes" if self.slope else "values"] += 1
        outputs[0][0] = 2 * inputs[0] if self.slope else np.array(inputs[0] @ inputs[0])

    def pullback(self, inputs, outputs, cotangents):
        return [cotangents[0] * Square(slope=True)(inputs[0])]


@pytest.fixture(scope="module")
def counting():
    with pm.Model() as model:
        pm.Potential("square", -Square()(pm.Normal("x", shape=2)))
    return model


@pytest.fixture(scope="module")
def funnel():
    with pm.Model() as model:
        pm.Normal("x", 0, pm.math.exp(pm.Normal("v", 0, 5)), shape=3)
    return model


@pytest.mark.parametrize(
    "sampler",
    [
        "nuts",
        "pymc-nuts(tune=30)",
        "metropolis(tune=30)",
        "slice(tune=30)",
        "demetropolis(tune=30)",
        "smc",
        "laplace",
        "advi(steps=50)",
        "fullrank-advi(steps=50)",
        "pathfinder",
    ],
)
def test_the_count_of_evaluations_is_the_models_own(counting, sampler):
    pytest.importorskip(samplers.SAMPLERS[Sampler.from_text(sampler).name].library)
    started = []

    def progress(fraction):
        if not started:
            started.append(CALLS.clear())

    sample = samplers.sample(counting, sampler, seed=1, chains=2, draws=30, progress=progress)
    assert sample.gradients == CALLS["slopes"]
    assert sample.gradients + sample.densities == CALLS["values"] > 0


def test_a_retry_is_noted_and_counted_and_never_overrides_a_setting(funnel):
    def run(sampler, retry):
        return samplers.sample(funnel, sampler, seed=1, chains=8, draws=500, retry=retry)

    plain, retried = (
        run(Sampler("nuts", adaptation="diag", max_treedepth=5, tune=100), retry) for retry in (False, True)
    )
    assert not plain.notes and retried.gradients > plain.gradients
    assert f"diverged at {plain.stats['diverging'].sum():,} of" in retried.notes[0].text
    assert "target_accept=0.98" in retried.notes[0].text
    stated = run(Sampler("nuts", adaptation="diag", max_treedepth=5, tune=100, target_accept=0.6), True)
    assert stated.stats["diverging"].any() and not any("0.9" in note.text for note in stated.notes)


def test_a_run_that_crawls_is_retried_within_the_depth_that_was_set(funnel):
    sample = samplers.sample(funnel, Sampler("nuts", max_treedepth=1), seed=1, chains=2, draws=50)
    assert "low_rank" in sample.notes[0].text and sample.stats["n_steps"].max() == 1


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["numpyro(tune=30)", "blackjax-nuts(tune=30)", "blackjax-mclmc(tune=90)"])
def test_the_count_of_a_jax_sampler_is_the_models_own(sampler, monkeypatch):
    pytest.importorskip(samplers.SAMPLERS[Sampler.from_text(sampler).name].library)
    import jax

    def logp(x, data):
        jax.debug.callback(lambda: CALLS.update(["values"]))
        return -x @ x / 2

    monkeypatch.setattr("zoo.inference.samplers.jax_chains._translated", lambda run: (logp, ()))
    with pm.Model() as model:
        pm.Normal("x", shape=2)
    CALLS.clear()
    sample = samplers.sample(model, sampler, seed=1, chains=2, draws=30)
    jax.effects_barrier()
    assert sample.gradients + sample.densities == CALLS["values"]


@pytest.fixture(scope="module")
def swappable():
    with pm.Model() as model:
        x = pm.Normal("x", shape=2)
        pm.Poisson("y", pm.math.exp(x), observed=pm.Data("counts", np.array([1, 1])))
    return model


@pytest.mark.parametrize(
    "name",
    [name if name in ("nuts", "smc") else pytest.param(name, marks=pytest.mark.slow) for name in samplers.SAMPLERS],
)
def test_other_data_are_sampled_without_compiling_again(swappable, name, monkeypatch):
    pytest.importorskip(samplers.SAMPLERS[name].library)
    pm.set_data({"counts": [20, 90]}, model=swappable)
    samplers.sample(swappable, name, seed=1, chains=1, draws=50)
    pm.set_data({"counts": [90, 20]}, model=swappable)
    monkeypatch.setattr("pytensor.compile.maker.FunctionMaker.create", None)
    if samplers.SAMPLERS[name].library in ("numpyro", "blackjax"):
        monkeypatch.setattr("jax.stages.Lowered.compile", None)
    with event.install_recorder("numba:compile") as compiled:
        x = samplers.sample(swappable, name, seed=2, chains=2, draws=100).flat["x"]
    assert not compiled.buffer
    assert np.median(x[:, 0]) > np.log(50) > np.median(x[:, 1])
