"""Races on the zoo's own methods."""

import json
import time

import numpy as np
import pytest
from scipy import stats

import zoo
from zoo.inference import samplers
from zoo.inference.samplers.kinds import Kind
from zoo.models import BayesianLinear, FullBayes, Polynomial, Sample
from zoo.runtime import jobs
from zoo.studies.race import answers, timing
from zoo.studies.race.study import method_entrants

LINE = BayesianLinear(alpha=1.0, beta=4.0)


@pytest.fixture(scope="module")
def data(sine):
    return zoo.Data(*sine)


@pytest.fixture
def planted(data, monkeypatch, in_process):
    """Samplers with known faults, made from exact draws."""
    posterior = LINE.condition(data.X, data.y)

    def plant(name, alter=lambda x: x, burn=0.0, independent=True):
        def sampler(run):
            run.progress(0)
            start = time.process_time()
            while time.process_time() - start < burn:
                run.progress(0.5)
            made = posterior.draw(np.random.default_rng(run.seed), run.chains, run.draws, run.progress).draws
            return Sample({key: alter(x) for key, x in made.items()}, name, independent=independent)

        monkeypatch.setitem(samplers.SAMPLERS, name, Kind(sampler))

    plant("quick")
    plant("slow", burn=0.1)
    plant("biased", lambda x: x + 5 * x.std(axis=(0, 1)))
    plant("apart", lambda x: x + np.arange(4).reshape(4, *[1] * (x.ndim - 1)) * x.std(), independent=False)
    plant("endless", burn=np.inf)
    plant("broken", lambda x: x * np.nan)
    monkeypatch.setattr(timing, "MOST_DRAWS", 2000)


def timeless(value):
    if isinstance(value, dict):
        return {key: timeless(item) for key, item in value.items() if "seconds" not in key}
    return [timeless(item) for item in value] if isinstance(value, list) else value


def test_entries_are_ranked_by_time_to_a_right_answer(data, planted, tmp_path):
    result = zoo.race(LINE, data, ["biased", "broken", "endless", "apart", "slow", "quick"], seed=1, budget=1)
    table = result.table.set_index("sampler")
    assert list(table.outcome.items()) == [
        ("quick", "right"),
        ("slow", "right"),
        ("apart", "unsettled"),
        ("broken", "failed"),
        ("endless", "failed"),
        ("biased", "wrong"),
    ]
    assert table.error["biased"] == pytest.approx(5, rel=0.15)
    assert table.r_hat["biased"] < 1.02  # which is why R-hat and ESS cannot rank samplers
    assert table.error["quick"] < 0.1
    assert table.seconds_to_right["slow"] >= 0.1
    assert "not finite" in table.reason["broken"]
    assert "overran the budget" in table.reason["endless"]
    assert "chains still disagree" in table.reason["apart"]
    assert "exact posterior" in result.conclusion[-1]
    assert "quick (textbook) wins" in result.report(tmp_path / "race.html").read_text()


def test_an_entrys_result_depends_on_the_seed_and_not_on_its_rivals(data, planted):
    alone, together, other = (
        timeless(json.loads(zoo.race(LINE, data, names, seed=seed).to_json()))["entries"]["quick (textbook)"]
        for names, seed in [(["quick"], 1), (["exact", "biased", "quick"], 1), (["quick"], 2)]
    )
    assert alone == together != other


def test_with_no_exact_answer_a_long_run_is_the_reference(data, planted, monkeypatch):
    kind = type(LINE.condition(data.X, data.y))
    monkeypatch.setattr(kind, "closed_form", False)
    assert zoo.race(LINE, data, ["quick"], seed=1).answer.exact  # by the referee
    monkeypatch.setattr(kind, "referee", lambda self: None)
    result = zoo.race(LINE, data, ["biased", "quick"], seed=1)
    assert list(result.table.outcome) == ["right", "wrong"]
    assert "a long reference run" in result.conclusion[-1]


def test_a_large_variable_is_compared_at_a_few_elements_under_their_own_names(data, planted, monkeypatch):
    cubic = BayesianLinear(alpha=1.0, beta=4.0, basis=Polynomial(3))

    def last(model, draws, chains, seed):
        made = cubic.condition(data.X, data.y).draw(np.random.default_rng(seed), chains, draws, lambda done: None).draws
        made["w"][..., 2] += 10
        return made

    monkeypatch.setattr(answers, "MOST_ELEMENTS", 2)
    result = zoo.race(cubic, data, ["exact", last], seed=1)
    table = result.table
    assert "Of w's 3 elements, 2 are compared" in str(" ".join(result.conclusion))
    assert list(table.outcome) == ["right", "wrong"]
    assert f"w[{zoo.fit(cubic, data, seed=1).labels['w'][1][2]}]" in table.reason.iloc[1]


def test_a_race_with_no_finisher_still_reports(data, planted, monkeypatch, tmp_path):
    run = jobs.run
    monkeypatch.setattr(jobs, "run", lambda *args, limit=None, **_: [jobs.Lost("it died")] if limit else run(*args))
    result = zoo.race(LINE, data, ["quick"], seed=1)
    assert (result.winner, result.table.reason.item()) == (None, "It was lost: it died.")
    assert "No entry reached the right answer" in str(result)
    assert "No entry finished a run" in result.report(tmp_path / "race.html").read_text()


def test_by_default_every_sampler_runs_in_every_form_that_there_is(data):
    def field(method):
        return [(name, subject.form) for subject, name, _ in method_entrants(method, data, None, "both")]

    both = [(name, form) for name in samplers.available() for form in ("textbook", "fast")]
    assert field(FullBayes()) == [("exact", "fast"), *both]
    assert field(LINE) == [("exact", "fast"), *both[::2]]


def test_a_method_can_be_held_to_a_reference_of_ones_own(data, planted):
    w = zoo.fit(LINE, data, seed=1).summary().iloc[-1]
    outcomes = [
        zoo.race(LINE, data, "quick", reference={"w": stats.norm(mean, w.sd)}, seed=1).table.outcome.item()
        for mean in (w["mean"], w["mean"] + w.sd)
    ]
    assert outcomes == ["right", "wrong"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samplers": ["nutz"]}, "did you mean nuts"),
        ({"samplers": []}, "at least one"),
        ({"form": "slow"}, "form must be"),
        ({"budget": 0}, "budget must be"),
        ({"seeds": 0}, "seeds must be"),
        ({"samplers": [lambda model, draws, chains, seed: 0, lambda model, draws, chains, seed: 1]}, "give a dict"),
    ],
)
def test_bad_arguments_are_refused(data, options, message):
    with pytest.raises(ValueError, match=message):
        zoo.race(LINE, data, **options)


def test_a_real_race_runs_in_workers_and_resumes(data, tmp_path):
    first, again = (zoo.race(LINE, data, ["exact"], resume=tmp_path) for _ in range(2))
    assert first.table.outcome.item() == "right"
    assert first.to_json() == again.to_json()  # timings and all, so nothing ran again


@pytest.mark.slow
def test_advi_ranks_last_however_good_its_ess_and_a_cluster_agrees(data, cluster):
    # Mean-field ADVI cannot follow the correlation of the raw powers' weights.
    model, options = (
        BayesianLinear(alpha=1.0, beta=4.0, basis=Polynomial(2)),
        {"seed": 1, "budget": 100, "form": "textbook"},
    )
    here = zoo.race(model, data, ["advi", "nuts"], **options)
    there = zoo.race(model, data, ["nuts"], scheduler=cluster.scheduler_address, **options)
    assert here.table.outcome.to_dict() == {"nuts (textbook)": "right", "advi (textbook)": "wrong"}
    assert here.table.r_hat.iloc[-1] < 1.02
    ours, theirs = (timeless(json.loads(result.to_json()))["entries"] for result in (here, there))
    for name in theirs:
        assert ours[name] == theirs[name]
