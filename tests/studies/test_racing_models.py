"""Races on anyone's PyMC model, with samplers whose faults are known."""

import dataclasses
import os
import subprocess
import sys
import threading
import time
from unittest.mock import Mock

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import zoo
from zoo.models import Sample
from zoo.runtime.resuming import Folder
from zoo.studies.check import claims
from zoo.studies.race import standings, timing
from zoo.studies.race.entries import Attempt, Entry, Round

MODES = zoo.problems["separated-modes"]


def coin(heads=7, a=2):
    with pm.Model() as model:
        pm.Binomial("k", 10, pm.Beta("p", a, 2), observed=heads)
    return model


COIN, ANSWER = coin(), {"p": stats.beta(9, 5)}


def drawing(draw):
    """A sampler from `draw(rng, size)`, which gives flat draws."""

    def sampler(model, draws, chains, seed):
        made = draw(np.random.default_rng(seed), chains * draws)
        return {name: x.reshape(chains, draws, *x.shape[1:]) for name, x in made.items()}

    return sampler


def beta(a, b):
    return drawing(lambda rng, size: {"p": rng.beta(a, b, size)})


def modes(upper):
    """Right within each mode, with this share in the upper one."""

    def draw(rng, size):
        theta = MODES.draw(rng, 10 * size)["theta"]
        return {"theta": np.where(rng.random(size) < upper, theta[theta > 0][:size], theta[theta < 0][:size])}

    return drawing(draw)


def outcomes(race):
    return race.table.outcome.to_dict()


@pytest.mark.parametrize(
    "reference", [ANSWER, COIN, beta(9, 5)(None, 5000, 4, 0), None], ids=["formula", "model", "trace", "none"]
)
def test_every_kind_of_reference_tells_right_from_wrong(reference, in_process):
    race = zoo.race(COIN, reference, {"good": beta(9, 5), "bad": beta(9, 6)}, seed=1, seeds=2)
    assert outcomes(race) == {"good": "right", "bad": "wrong"}
    assert race.winner.name == "good"


def test_a_log_density_is_integrated_once_however_many_entries_there_are(in_process, monkeypatch):
    monkeypatch.setattr(claims, "integrate", integrate := Mock(wraps=claims.integrate))
    reference = {"p": lambda p: 8 * np.log(p) + 4 * np.log1p(-p)}
    race = zoo.race(COIN, reference, {"good": beta(9, 5), "bad": beta(9, 6)}, seed=1)
    assert outcomes(race) == {"good": "right", "bad": "wrong"}
    assert integrate.call_count == 1


def test_models_that_share_variables_are_raced_side_by_side(in_process, tmp_path):
    forms = {form: zoo.problems[f"eight-schools-{form}"] for form in ("centred", "noncentred")}
    exact = drawing(forms["noncentred"].draw)
    models = {form: problem.model for form, problem in forms.items()}
    race = zoo.race(models, reference=forms["centred"].reference, samplers={"<mine>": exact}, seed=1, seeds=2)
    assert outcomes(race) == {"<mine> (centred)": "right", "<mine> (noncentred)": "right"}
    assert (race.table.seconds_low < race.table.seconds_to_right).all()
    page = race.report(tmp_path / "race.html").read_text()
    assert "&lt;mine&gt; (centred)" in page and "<mine>" not in page


def test_with_no_reference_a_missed_mode_is_seen_and_blamed_on_the_entry_that_missed_it(in_process):
    alone = zoo.race(MODES.model, samplers={"upper": modes(1)}, seed=1)
    assert outcomes(alone) == {"upper": "right"}
    assert "A mode that no entry found goes unseen" in alone.conclusion[-1]
    race = zoo.race(MODES.model, samplers={"upper": modes(1), "both": drawing(MODES.draw)}, seed=1)
    assert outcomes(race) == {"both": "right", "upper": "wrong"}
    assert 25 < int(race.table.reason["upper"].split("about ")[1].split("%")[0]) < 37  # the lower mode holds 31%
    halves = zoo.race(MODES.model, samplers={"upper": modes(1), "lower": modes(0)}, seed=1)
    assert set(halves.table.outcome) == {"wrong"}


def test_draws_in_a_place_with_no_mass_convict_nobody(in_process):
    race = zoo.race(COIN, samplers={"good": beta(9, 5), "lost": beta(1, 5000)}, seed=1)
    assert outcomes(race) == {"good": "right", "lost": "wrong"}


def test_entries_that_weigh_the_modes_differently_are_neither_right(in_process):
    race = zoo.race(MODES.model, samplers={"even": modes(0.5), "true": modes(0.69)}, seed=1)
    assert set(race.table.outcome) == {"unsettled"}
    assert "only a reference can say" in race.table.reason["true"]


def test_where_the_gradient_test_does_not_apply_it_takes_two_entries_that_agree(in_process):
    with pm.Model() as model:
        pm.Poisson("n", 4)
    right, wrong = (drawing(lambda rng, size, rate=rate: {"n": rng.poisson(rate, size)}) for rate in (4, 5))
    assert outcomes(zoo.race(model, samplers={"a": right}, seed=1)) == {"a": "unsettled"}
    assert outcomes(zoo.race(model, samplers={"a": right, "b": right}, seed=1)) == {"a": "right", "b": "right"}
    assert set(zoo.race(model, samplers={"a": right, "b": wrong}, seed=1).table.outcome) == {"unsettled"}


def test_an_error_that_effort_shrinks_is_not_called_wrong(in_process, monkeypatch):
    def improving(model, draws, chains, seed):
        return beta(9, 5 + 3 * (200 / draws) ** 1.5)(model, draws, chains, seed)

    def optimising(model, draws, chains, seed):
        return Sample(beta(9, 7)(model, draws, chains, seed), "", independent=True, converged=False)

    monkeypatch.setattr(timing, "MOST_DRAWS", 30_000)
    race = zoo.race(COIN, ANSWER, [improving, optimising], seed=1)
    assert outcomes(race) == {"improving": "right", "optimising": "unsettled"}
    assert race.entries[0].shown.rounds[0].error > 0.5
    assert "had not converged" in race.table.reason["optimising"]


def test_nuts_runs_as_stated_and_its_gradients_are_counted(in_process, monkeypatch):
    monkeypatch.setattr(timing, "MOST_DRAWS", 200)
    funnel = zoo.problems["eight-schools-centred"]
    race = zoo.race(funnel, samplers=[zoo.Sampler("nuts", target_accept=0.6), "nuts"], seed=1)
    rows = race.table.loc[["nuts(target_accept=0.6)", "nuts"]]
    assert rows.divergences.iloc[0] > 0 and not any(entry.shown.notes for entry in race.entries)
    assert (rows.gradients > 4 * 200).all()


def test_samplers_that_raise_hang_die_or_return_nonsense_are_rows_and_the_rest_finish(monkeypatch):
    lock = threading.Lock()
    samplers = {
        "good": beta(9, 5),
        "raises": lambda model, draws, chains, seed: 1 / 0,
        "exits": lambda model, draws, chains, seed: sys.exit(3),
        "hangs": lambda model, draws, chains, seed: time.sleep(1e6) if draws > 200 else beta(9, 5)(model, 200, 4, 0),
        "short": lambda model, draws, chains, seed: {"p": np.full((chains, 5), 0.5)},
        "unsent": lambda model, draws, chains, seed: lock,
        "dies": lambda model, draws, chains, seed: os._exit(1),
    }
    reasons = zoo.race(COIN, ANSWER, samplers, seed=1, budget=2).table.reason
    expected = {
        "good": "^$",
        "raises": "ZeroDivisionError",
        "exits": "SystemExit",
        "hangs": "budget of 2 s",
        "short": r"shape \(4, 5\)",
        "unsent": "cannot be sent",
        "dies": "process died",
    }
    assert all(reasons[[name]].str.contains(words).item() for name, words in expected.items()), reasons


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ({"a": COIN, "b": MODES.model}, {}, "share no named variable"),
        ({}, {}, "a dict to race"),
        (COIN, {"reference": {"q": stats.norm()}}, "no variable 'q'"),
        (COIN, {"form": "fast"}, "left out for a PyMC model"),
        (COIN, {"data": zoo.Data([1, 2], [3, 4])}, "holds its own data"),
        (MODES, {"reference": ANSWER}, "has its own"),
    ],
)
def test_what_cannot_be_raced_is_refused_at_once(model, options, message):
    with pytest.raises(ValueError, match=message):
        zoo.race(model, **options)


def test_a_models_job_is_kept_under_what_the_model_computes(tmp_path):
    key = Folder(tmp_path).key
    keys = [key(coin(), ANSWER), key(coin(heads=8), ANSWER), key(coin(a=3), ANSWER), key(COIN, {"p": stats.beta(9, 6)})]
    assert len(set(keys)) == 4
    code = (
        "import pymc as pm; from scipy import stats; from zoo.runtime.resuming import Folder\n"
        "with pm.Model() as model: pm.Binomial('k', 10, pm.Beta('p', 2, 2), observed=7)\n"
        f"print(Folder({str(tmp_path)!r}).key(model, {{'p': stats.beta(9, 5)}}))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == keys[0]


def test_a_job_with_a_pymc_distribution_is_found_again_though_its_generator_differs(tmp_path):
    first, again, other = (Folder(tmp_path).key({"p": pm.Beta.dist(a, 5)}) for a in (9, 9, 8))
    assert first == again != other


def timed(name, seconds):
    return Entry(name, "", tuple(Attempt("right", rounds=(Round(200, x),)) for x in seconds))


@pytest.mark.parametrize(("ratio", "least", "most"), [(1, 0.93, 1), (3, 0, 0.02)])
def test_equal_samplers_tie_and_unequal_ones_do_not(ratio, least, most):
    times = np.random.default_rng(0).lognormal(0, 0.3, (500, 2, 5))
    ties = [standings.ranks(standings.ranked([timed("a", a), timed("b", ratio * b)])) == [1, 1] for a, b in times]
    assert least <= np.mean(ties) <= most


def test_the_interval_holds_the_typical_time_95_times_in_100():
    times = np.random.default_rng(0).lognormal(np.log(2), 0.5, (1000, 4))
    held = sum(low < 2 < high for _, low, high in (standings.time_to_right(timed("a", x)) for x in times))
    assert stats.binomtest(held, 1000, 0.95).pvalue > 1e-3


def test_an_entry_is_right_only_if_every_seed_is():
    entry = timed("a", [1, 2])
    entry = dataclasses.replace(entry, attempts=(*entry.attempts, Attempt("unsettled", "No time.")))
    assert (entry.outcome, entry.reason) == ("unsettled", "No time. It was right on 2 of 3 seeds.")


@pytest.mark.slow
def test_a_series_runs_on_a_cluster_and_resumes(cluster, tmp_path):
    problems = {name: zoo.problems[name] for name in ("nearly-gaussian", "heavy-tails")}
    options = {"samplers": ["nuts", "laplace"], "budget": 30, "resume": tmp_path}
    first = zoo.race(problems, scheduler=cluster.scheduler_address, **options)
    assert first.table.outcome["nearly-gaussian", "nuts"] == "right"
    assert first.table.outcome["heavy-tails", "laplace"] == "wrong"
    assert zoo.race(problems, **options).to_json() == first.to_json()  # timings and all, so nothing ran again
