"""`zoo.check(trace, pm_model)`, on exact draws that SciPy makes from each posterior's closed form."""

import json

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from pytensor.compile.ops import wrap_py
from pytensor.gradient import grad_scale
from scipy import stats

import zoo
from zoo.inference import samplers

SIZE = (4, 3000)
CLEAR = 1.5  # right draws cross a limit in 0.4% of runs, and this many times it hardly ever
COUNTS, COLOURS = np.array([3, 9, 5]), ["red", "green", "blue"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def model():
    """A positive variable, a simplex, one with an upper bound, and a normal mean whose sd is unknown."""
    with pm.Model(coords={"colour": COLOURS}) as conjugate:
        pm.Poisson("events", pm.Gamma("rate", 2, 1), observed=COUNTS)
        pm.Multinomial("picks", COUNTS.sum(), pm.Dirichlet("p", np.ones(3), dims="colour"), observed=COUNTS)
        pm.TruncatedNormal("capped", 0, 1, upper=2)
        pm.Normal("mu", 1, pm.InverseGamma("variance", 8, 3) ** 0.5)
    return conjugate


@pytest.fixture
def draws(rng):
    variance = stats.invgamma(8, scale=3).rvs(SIZE, random_state=rng)
    return {
        "rate": rng.gamma(2 + COUNTS.sum(), 1 / 4, SIZE),
        "p": rng.dirichlet(1 + COUNTS, SIZE),
        "capped": stats.truncnorm(-np.inf, 2).rvs(SIZE, random_state=rng),
        "variance": variance,
        "mu": rng.normal(1, variance**0.5),
    }


def agrees(result):
    found = result.trial.agreement
    return found.excess < CLEAR and found.shortfall < 1 and found.converged and not found.obstacle


def test_right_draws_pass_and_say_what_could_not_be_seen(model, draws, tmp_path):
    result = zoo.check(draws, model)
    assert agrees(result) and result.scope == ""
    assert {"log(rate)", "simplex(p[green])", "mu"} <= set(result.table.quantity)
    assert "A mode that the draws miss" in result.trial.agreement.caveats[0]
    assert json.loads(result.to_json())["unseen"].keys() == {"mean", "sd"}
    assert "Stein" in result.report(tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("name", "spoil", "start", "side"),
    [
        ("rate", lambda x: x + 0.15 * x.std(), "The mean of log(rate)", "too high"),
        ("mu", lambda x: 1 + 0.85 * (x - 1), "The sd of mu", "too low"),
        ("capped", lambda x: 2 - 1.1 * (2 - x), "The mean of interval(capped)", "too low"),
    ],
)
def test_an_error_is_named_in_the_users_terms(model, draws, name, spoil, start, side):
    result = zoo.check(draws | {name: spoil(draws[name])}, model)
    assert result.verdict == "fail"
    assert any(sentence.startswith(start) and side in sentence for sentence in result.trial.summary())


def test_right_marginals_with_no_dependence_fail(model, draws, rng):
    assert zoo.check(draws | {"mu": rng.permutation(draws["mu"], axis=1)}, model).verdict == "fail"


def test_advi_fails_though_its_r_hat_is_perfect():
    with pm.Model() as model:
        pm.MvNormal("x", np.zeros(2), [[1, 0.8], [0.8, 1]])
    result = zoo.check(samplers.sample(model, "advi", seed=1, chains=4, draws=2000).draws, model)
    assert result.trial.agreement.rhat < 1.005 and result.verdict == "fail"
    assert result.table.query("statistic == 'sd'").off.all()


@pytest.mark.parametrize(
    ("name", "value"), [("rate", -1.0), ("rate", 0.0), ("capped", 2.5), ("p", 0.5), ("mu", np.nan)]
)
def test_one_draw_outside_the_support_fails(model, draws, name, value, tmp_path):
    draws[name][2, 7] = value
    result = zoo.check(draws, model)
    assert result.verdict == "fail"
    assert f"0.00833% of the draws of {name} lie outside the model's support." in str(result)
    assert json.loads(result.to_json())["verdict"] == "fail"


def test_single_precision_is_not_taken_for_a_fault(model, draws):
    assert agrees(zoo.check({name: x.astype(np.float32) for name, x in draws.items()}, model))


def test_elements_are_matched_to_the_models_coordinates_by_label(model, draws):
    def trace(colours):
        arrays = {name: (("chain", "draw", "colour")[: x.ndim], x) for name, x in draws.items()}
        return xr.Dataset(arrays, {"colour": colours})

    reordered = zoo.check(trace(COLOURS).sel(colour=["blue", "red", "green"]), model)
    assert reordered.table.equals(zoo.check(draws, model).table)
    with pytest.raises(ValueError, match=r"p in the draws cannot be matched by label along colour: it has 'pink'"):
        zoo.check(trace(["red", "green", "pink"]), model)


def test_a_missing_or_misshapen_variable_is_refused(model, draws):
    with pytest.raises(ValueError, match="the draws lack mu: they need every free variable"):
        zoo.check({name: x for name, x in draws.items() if name != "mu"}, model)
    with pytest.raises(ValueError, match=r"p in the draws has shape \(2,\), where shape \(3,\)"):
        zoo.check(draws | {"p": draws["p"][..., :2]}, model)


def test_discrete_variables_are_held_and_named(rng):
    with pm.Model() as model:
        pm.Normal("x", pm.Poisson("k", 3), 1)
    k = rng.poisson(3, (4, 6000))
    result = zoo.check({"k": k, "x": rng.normal(k)}, model)
    assert result.trial.agreement.excess < CLEAR and result.scope == "without k"
    assert "Not tested: discrete variables (k)" in result.trial.agreement.caveats[-1]
    assert zoo.check({"k": k, "x": rng.normal(k + 0.2)}, model).verdict == "fail"
    assert "k gives them no density" in str(zoo.check({"k": k - 1, "x": rng.normal(k)}, model))
    assert "of k lie outside" in str(zoo.check({"k": k + 0.5, "x": rng.normal(k)}, model))


def test_an_angle_is_held_too_since_its_range_has_a_seam(rng):
    with pm.Model() as model:
        pm.Normal("x", pm.math.cos(pm.VonMises("angle", 3, 1)), 1)
    angle = rng.vonmises(3, 1, SIZE)
    result = zoo.check({"angle": angle, "x": rng.normal(np.cos(angle))}, model)
    assert result.trial.agreement.excess < CLEAR and result.scope == "without angle"


def only_discrete(rng):
    pm.Poisson("x", 3)
    return {"x": rng.poisson(3, SIZE)}


def no_gradient(rng):
    pm.Potential("box", wrap_py([pt.dscalar], [pt.dscalar])(lambda x: np.asarray(-x * x / 2))(pm.Flat("x")))
    return {"x": rng.normal(size=SIZE)}


def simulated(rng):
    pm.Simulator("y", lambda rng, x, size: rng.normal(x, size=size), pm.Normal("x"), observed=np.zeros(3))
    return {"x": rng.normal(size=SIZE)}


def wrong_gradient(rng):
    pm.Potential("scaled", -(grad_scale(pm.Flat("x"), 2.0) ** 2) / 2)
    return {"x": rng.normal(size=SIZE)}


def boundary(rng):
    pm.Potential("cut", pt.switch(pm.Normal("x", shape=4)[2] < 2.2, 0, -np.inf))
    return {"x": stats.truncnorm(-np.inf, [9, 9, 2.2, 9]).rvs((*SIZE, 4), random_state=rng)}


def jump(rng):
    pm.Potential("step", pt.switch(pm.Normal("x", shape=4)[1] > 0, np.log(1.1), 0))
    x = rng.normal(size=(*SIZE, 4))
    x[..., 1] = np.abs(x[..., 1]) * np.where(rng.random(SIZE) < 1.1 / 2.1, 1, -1)
    return {"x": x}


def funnel(rng):
    pm.Normal("x", 0, pm.HalfNormal("tau"), shape=3)
    tau = np.abs(rng.normal(size=SIZE))
    return {"tau": tau, "x": tau[..., None] * rng.normal(size=(*SIZE, 3))}


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (only_discrete, "needs a continuous variable"),
        (no_gradient, "the model has none"),
        (simulated, "itself random"),
        (wrong_gradient, "not the slope of its log density"),
        (boundary, "hard boundary in x[2]"),
        (jump, "jumps as x[1] moves"),
        (funnel, "no finite variance"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_right_draws_are_inconclusive_where_the_test_does_not_apply(rng, build, reason, tmp_path):
    with pm.Model() as model:
        draws = build(rng)
    result = zoo.check(draws, model)
    assert result.verdict == "inconclusive" and reason in str(result)
    assert reason in " ".join(json.loads(result.to_json())["summary"])
    if build is jump:
        assert reason in result.report(tmp_path / "page.html").read_text()


def test_a_kink_and_an_edge_where_the_density_vanishes_are_no_obstacle(rng):
    with pm.Model() as model:
        pm.Laplace("x", 0, 1)
        pm.Gamma("g", 6, 1, default_transform=None)
    assert agrees(zoo.check({"x": rng.laplace(size=SIZE), "g": rng.gamma(6, size=SIZE)}, model))


def test_draws_that_underflow_onto_a_bound_are_not_blamed(rng):
    with pm.Model() as model:
        pm.Gamma("x", 0.005, 1)
    result = zoo.check({"x": rng.gamma(0.005, size=SIZE)}, model)
    assert result.verdict == "inconclusive" and "rounded onto a bound" in str(result)


def test_a_model_is_sampled_and_held_to_its_own_gradient(model):
    result = zoo.check(model, model, seed=1, draws=500)
    assert result.verdict == "pass" and len(result.trial.runs) > 1
