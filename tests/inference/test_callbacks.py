"""The gradient as nutpie calls it, in machine code or through Python."""

import threading

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.graph import Op
from pytensor.raise_op import Assert
from scipy import stats

from zoo import Sampler
from zoo.inference import samplers
from zoo.inference.samplers.callbacks import ACCEPT, C_FUNCTION, REJECT, callback
from zoo.inference.samplers.density import Density

X, Y = np.arange(12.0).reshape(4, 3) / 7, np.array([1.0, -1, 0, 2])


@pytest.fixture(scope="module")
def model():
    with pm.Model() as regression:
        w = pm.Normal("w", shape=3)
        pm.Normal("y", pm.Data("X", X) @ Assert("w[0] is too large")(w, w[0] < 50), observed=Y)
    return regression


def called(gradient, x):
    x, slope, value = np.array(x, dtype=float), np.empty(len(x)), np.empty(1)
    code = C_FUNCTION(gradient.code.address)(len(x), *(a.ctypes.data for a in (x, slope, value, gradient.table)))
    return code, value[0], slope


def test_the_machine_code_gives_the_models_gradient_and_rejects_what_has_none(model):
    gradient, w = callback(Density(model, 0)), np.array([0.3, -1.2, 2.0])
    code, value, slope = called(gradient, w)
    assert gradient.parallel and code == ACCEPT
    assert value == pytest.approx(stats.norm.logpdf(w).sum() + stats.norm(X @ w).logpdf(Y).sum())
    np.testing.assert_allclose(slope, X.T @ (Y - X @ w) - w)
    assert called(gradient, [0, 1e200, 0])[0] == called(gradient, [60, 0, 0])[0] == REJECT
    assert (gradient.calls, gradient.errors) == (3, 1)


@pytest.mark.parametrize("adaptation", ["diag", "low_rank"])
def test_the_draws_and_their_count_are_the_same_on_any_number_of_cores(model, adaptation, monkeypatch):
    runs = []
    for cores in 1, 4:
        monkeypatch.setattr("zoo.inference.samplers.nuts.cores", lambda cores=cores: cores)
        runs.append(samplers.sample(model, Sampler("nuts", adaptation=adaptation), seed=1, chains=4, draws=200))
    np.testing.assert_array_equal(*(run.draws["w"] for run in runs))
    assert runs[0].gradients == runs[1].gradients > runs[0].stats["n_steps"].sum()


def test_a_run_that_would_take_hours_is_stopped_midway(model):
    def stop(fraction):
        if next(calls) == 2:
            raise RuntimeError("enough")

    calls = iter(range(3))
    with pytest.raises(RuntimeError, match="enough"):
        samplers.sample(model, Sampler("nuts", tune=10**7), seed=1, chains=64, draws=10, progress=stop)


class MainThreadOnly(Op):
    """The identity, in Python, which passes the zoo's first call and then raises under the sampler."""

    itypes = otypes = (pt.dscalar,)

    def perform(self, node, inputs, outputs):
        if threading.current_thread() is not threading.main_thread():
            raise ZeroDivisionError("my own fault")
        outputs[0][0] = inputs[0].copy()

    def pullback(self, inputs, outputs, cotangents):
        return cotangents


def test_an_error_in_the_models_own_python_is_shown():
    with pm.Model() as faulty:
        pm.Normal("y", MainThreadOnly()(pm.Normal("x")), observed=1.0)
    with pytest.raises(ValueError, match="could not sample this model: my own fault"):
        samplers.sample(faulty, "nuts", seed=1, chains=2, draws=10)
