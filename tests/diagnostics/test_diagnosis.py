import subprocess
import sys

import arviz as az
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from zoo.diagnostics.convergence import convergence, elements
from zoo.diagnostics.diagnosis import MOST_JUDGED, diagnose
from zoo.models import Note, Sample


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def autoregressive(rho, *shape):
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise(*shape), axis=1)


def judge(draws, stats=None, sampler="nuts", foreign=False, **options):
    return diagnose(Sample(draws, sampler, stats or {}, **options), draws, {}, foreign=foreign)


def test_elements_are_named_by_label_or_position():
    w, W = noise(2, 5, 2), noise(2, 5, 2, 3)
    found = elements({"s": w[..., 0], "w": w, "W": W, "v": w}, {"w": ("term", ["age", "a$b$"]), "v": ("t", ["x", "x"])})
    assert list(found)[:4] == ["s", "w[age]", "w[a$b$]", "W[0, 0]"]
    assert list(found)[-2:] == ["v[0]", "v[1]"]  # repeated labels would lose an element
    assert np.array_equal(found["W[1, 2]"], W[:, :, 1, 2])


def test_the_table_is_arviz_own():
    x = autoregressive(0.6, 4, 500)
    tree = az.from_dict({"posterior": {"x": x}})
    expected = [az.rhat(tree), az.ess(tree), az.ess(tree, method="tail", prob=(0.05, 0.95)), az.mcse(tree)]
    assert np.allclose(convergence({"x": x}, {}).loc["x"], [float(value["x"]) for value in expected], rtol=1e-9)


def test_the_table_matches_the_theory_of_an_autoregression():
    row = convergence({"x": autoregressive(0.8, 4, 20_000)}, {}).loc["x"]
    ess = 80_000 * (1 - 0.8) / (1 + 0.8)
    assert row.ess_bulk == pytest.approx(ess, rel=0.2)  # the estimate's own error is about 4%
    assert row.mcse_mean == pytest.approx(ess**-0.5, rel=0.1)


@given(st.integers(-30, 30), st.integers(-1000, 1000))
def test_the_table_follows_a_change_of_units(power, shift):
    x, scale = autoregressive(0.7, 2, 101), 10.0**power
    before, after = convergence({"a": x, "b": (x + shift) * scale}, {}).to_numpy()
    assert np.allclose(after, before * [1, 1, 1, scale], rtol=1e-3, atol=0)


def test_good_chains_pass():
    found = judge({"w": noise(4, 1000, 5)}, {"diverging": np.zeros((4, 1000), bool), "energy": noise(4, 1000)})
    assert (found.verdict, found.advice) == ("pass", ())


@pytest.mark.parametrize(
    ("x", "verdict", "words"),
    [
        (noise(4, 1000) + np.c_[[0, 0, 0, 2]], "fail", "R-hat"),
        (noise(4, 1000) * np.c_[[1, 1, 1, 5]], "fail", "R-hat"),
        (noise(4, 1000) + np.c_[[0, 0, 0, 0.5]], "inconclusive", "R-hat"),
        (noise(4, 1000) * np.c_[[1, 1, 0, 1]], "fail", "Chain 2 is stuck"),
        (np.zeros((4, 1000)) + np.c_[[0, 1, 2, 3]], "fail", "Chains 0, 1, 2 and 3 are stuck"),
        (np.where(np.arange(1000) == 7, np.nan, noise(4, 1000)), "fail", "NaN"),
    ],
)
def test_a_fault_is_named_with_its_variable(x, verdict, words):
    found = judge({"good": noise(4, 1000, seed=1), "bad": x})
    assert found.verdict == verdict
    assert words in found.notes[0].text and "bad" in found.notes[0].text
    assert "good" not in str(found) and found.advice


@pytest.mark.parametrize(("shape", "words"), [((1, 4000), "one chain"), ((4, 20), "effective"), ((4, 1), "under 4")])
def test_too_little_is_inconclusive(shape, words):
    found = judge({"x": np.tile(noise(1, shape[1]), (shape[0], 2))})  # equal halves, so that R-hat is low
    assert found.verdict == "inconclusive" and words in str(found)


def test_a_constant_gets_no_ess():
    draws = {"x": noise(4, 500), "fixed": np.ones((4, 500))}
    assert convergence(draws, {}).loc["fixed"].isna().all()
    assert judge(draws).verdict == "pass" and "fixed" in str(judge(draws))
    assert judge(draws, foreign=True).verdict == "inconclusive"
    assert judge({"fixed": draws["fixed"]}).verdict == "fail"


def test_the_fixed_half_of_a_triangular_matrix_is_no_fault():
    found = judge({"L": np.tril(noise(4, 1000, 2, 2))}, foreign=True)
    assert found.verdict == "pass" and "L[0, 1]" in str(found)


def test_one_bad_element_is_found_among_thousands():
    x = noise(4, 300, 3000)
    x[0, :, 1234] += 1.5
    found = judge({"x": x})
    assert found.verdict == "fail" and "x[1234]" in found.notes[0].text
    assert len(found.table) == MOST_JUDGED and "3,000" in str(found)


def test_divergences_are_placed_only_where_they_gather():
    draws = {"a": noise(4, 1000), "b": noise(4, 1000, seed=1)}
    gathered = judge(draws, {"diverging": draws["b"] > 2.7})
    assert gathered.verdict == "fail" and "b is large" in str(gathered) and gathered.funnel is None
    flag = {"flag": (draws["b"] > 0).astype(int)}
    assert "flag is large: 100%" in str(judge(flag, {"diverging": draws["b"] > 2.3}))
    scattered = judge(draws, {"diverging": noise(4, 1000, seed=2) > 2.7})
    assert scattered.verdict == "inconclusive" and scattered.gathering is None


@pytest.mark.parametrize(("power", "words"), [(1, "shrinks"), (-2, "grows")])
def test_a_funnel_is_named_for_a_scale_or_a_precision(power, words):
    tau = np.exp(noise(4, 1000))
    draws = {"theta": tau[..., None] * noise(4, 1000, 8, seed=1), "tau": tau**power}
    found = judge(draws, {"diverging": tau < 0.1}, foreign=True)
    assert f"funnel: the elements of theta close up as tau {words}" in str(found)
    assert "non-centred" in found.advice[0]
    assert judge(draws, {"diverging": tau < 0}).funnel is None  # the shape alone is no fault


@pytest.mark.parametrize(("by", "verdict"), [((4, 1, 1), "fail"), ((4, 1000, 1), "inconclusive")])
def test_label_switching_is_named_between_chains_and_within_them(by, verdict):
    mu = np.array([-2, 0, 3]) + 0.2 * noise(4, 1000, 3)
    mu = np.where(np.arange(np.prod(by)).reshape(by) % 2, mu[..., ::-1], mu)
    found = judge({"mu": mu}, foreign=True)
    assert found.verdict == verdict and "Label switching: the components of mu" in found.notes[0].text
    assert "longer" not in " ".join(found.advice)
    assert "of m1 and m2 trade" in str(judge({"m1": mu[..., 0], "m2": mu[..., 2]}, foreign=True))
    assert "of M trade" in str(judge({"M": np.stack([noise(4, 1000, 3, seed=1), mu], axis=-1)}, foreign=True))


def test_other_shapes_are_not_taken_for_label_switching():
    z, apart = noise(4, 1000, 2), np.array([-2, 2])
    share = np.random.default_rng(0).beta(0.5, 0.5, (4, 1000))
    modes = np.array([[-2, 2], [5, -1]] * 2)[:, None] + 0.1 * z
    cases = [z, apart + 0.1 * z, z[..., :1] * [1, -1], np.stack([share, 1 - share], axis=-1), modes, 0 * z + apart]
    for x in cases:
        assert "Label" not in str(judge({"x": x}, foreign=True))


def test_slow_energy_is_flagged():
    found = judge({"x": noise(4, 1000)}, {"energy": autoregressive(0.95, 4, 1000)})  # BFMI is 2(1 − ρ)
    assert found.verdict == "inconclusive" and "BFMI" in str(found)


@pytest.mark.parametrize("sampler", ["advi", "laplace"])
def test_an_approximation_never_passes(sampler):
    found = judge({"x": noise(4, 1000)}, sampler=sampler, independent=True)
    assert found.verdict == "inconclusive" and "approximates" in str(found) and found.table is None


def test_a_method_s_own_note_caps_the_verdict():
    found = judge({"x": noise(4, 100)}, sampler="exact", independent=True, notes=(Note("Too coarse.", "fail"),))
    assert found.verdict == "fail" and found.notes[0].text == "Too coarse."
    assert judge({}).verdict == "inconclusive"


def test_exact_draws_pass_without_loading_arviz():
    script = """
import sys, numpy as np
from zoo.diagnostics.diagnosis import diagnose
from zoo.models import Sample
draws = {"x": np.arange(40.0).reshape(4, 10)}
print(diagnose(Sample(draws, "exact", independent=True), draws, {}).verdict, "arviz_stats" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["pass", "False"]
