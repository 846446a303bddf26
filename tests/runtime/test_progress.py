import time

import pytest

from zoo.cli import main
from zoo.runtime import progress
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
