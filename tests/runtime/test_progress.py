import time

import numpy as np
import pandas as pd
import pytest

from zoo.cli import QUICKER, main
from zoo.runtime import pace, progress
from zoo.runtime.progress import Display, Task


def said(capsys, display, *times):
    for now in times:
        display.tick(now)
    return capsys.readouterr().err


def test_the_estimate_leaves_out_the_time_before_the_first_report():
    task = Task("Fitting", start=0)
    assert task.line(30, bar=False) == "Fitting: 30 s so far"
    task.advance(0.1, now=30)
    task.advance(0.4, now=36)
    assert task.line(36, bar=False) == "Fitting: 40%, about 12 s left"
    assert task.left(42) == pytest.approx(24)  # and it grows while the work stalls


def test_a_pipe_gets_a_line_soon_and_then_every_ten_seconds(capsys):
    display = Display(live=False, command=Task("Running zoo fit", 100))
    assert said(capsys, display, 101, 103) == ""
    assert said(capsys, display, 104, 105) == "Running zoo fit: 4 s so far\n"
    display.begin(Task("Fitting gp", 105))
    assert not display.begin(Task("Predicting", 105))
    assert said(capsys, display, *range(106, 120)) == "Fitting gp: 2 s so far\nFitting gp: 12 s so far\n"


@pytest.mark.parametrize(("done", "warnings"), [(0.005, 1), (0.05, 0)])
def test_a_long_wait_is_announced_once_with_the_quicker_choice(capsys, done, warnings):
    display, task = Display(live=False, quicker="Give --draws."), Task("Fitting", 100)
    display.begin(task)
    task.advance(0.001, now=100)
    task.advance(done, now=104)
    assert said(capsys, display, 104, 104.2).count("Fitting will take about 17 min. Give --draws.\n") == warnings


def test_the_expected_time_gives_way_to_the_pace():
    task = Task("Comparing", start=0, expected=300)
    assert task.line(60, bar=False) == "Comparing: 0%, about 4 min left"
    task.advance(0.01, now=60)  # by the pace alone, 99 min
    assert 240 < task.left(60) < 480 and not task.is_long(64)
    task.advance(0.51, now=70)
    assert task.left(70) == pytest.approx(9.8)
    assert Task("Comparing", start=0, expected=300).left(301) is None


def table(folder, rows, inputs):
    values = np.random.default_rng(0).normal(size=(rows, inputs + 1))
    pd.DataFrame(values).add_prefix("x").to_csv(path := folder / "table.csv", index=False)
    return [str(path), "--target", "x0"]


@pytest.mark.parametrize(
    ("words", "rows", "is_long"),
    [
        (["fit", "--model", "gp"], 1000, True),
        (["fit", "--model", "gp"], 30, False),
        (["fit", "--model", "ridge"], 1000, False),
        (["compare"], 1000, True),
        (["calibrate", "--model", "gp"], 1000, True),
        (["calibrate"], 1000, True),
        (["validate", "--model", "gp"], 1000, True),
    ],
)
def test_a_long_wait_is_announced_before_any_work(capsys, monkeypatch, tmp_path, words, rows, is_long):
    def begin(display, task):
        display.task = task
        display.tick(task.start)
        raise ValueError("stopped before any work")

    monkeypatch.setattr(Display, "begin", begin)
    monkeypatch.setattr(pace, "_slowness", lambda: 1.0)
    monkeypatch.setattr(pace, "cores", lambda: 2)
    with pytest.raises(SystemExit):
        main([words[0], *table(tmp_path, rows, 60), *words[1:], "--json"])
    heard = capsys.readouterr().err
    assert "stopped before any work" in heard
    assert ("will take about" in heard) == (QUICKER[words[0]] in heard) == is_long


def test_a_terminal_is_left_clean(capsys):
    display = Display(live=True)
    display.begin(Task("Fitting", 100))
    line = said(capsys, display, 103)
    display.end()
    assert "\n" not in line and capsys.readouterr().err == f"\r{' ' * len(line)}\r"


def test_a_command_speaks_while_its_work_reports_nothing(capsys, monkeypatch):
    heard = []

    def slow(*arguments, **options):
        deadline = time.monotonic() + 10
        while not any(heard) and time.monotonic() < deadline:
            time.sleep(0.02)
            heard.append(capsys.readouterr().err)

    monkeypatch.setattr(progress, "FIRST_WORD", 0)
    monkeypatch.setattr("zoo.cli.cli.main", slow)
    with pytest.raises(SystemExit):
        main(["fit"])
    assert "".join(heard).startswith("Running zoo fit: ")
