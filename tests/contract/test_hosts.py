"""Full disks, killed processes and odd machines. Each case runs in a process of its own."""

import os
import stat
import subprocess
import sys
import textwrap

import pytest

import zoo

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and devices")

FITTED = """
import numpy as np, zoo
x = np.linspace(0, 1, 30)
data = zoo.Data(x, np.sin(9 * x))
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def saved(tmp_path):
    (tmp_path / "rows.csv").write_text("größe σ,y\n" + "".join(f"{k},{k * k % 7}\n" for k in range(12)), "utf-8")
    zoo.fit("ols", zoo.read("rows.csv", "y"), draws=10).save("fit.nc")


def python(*code, **environment):
    script = "".join(map(textwrap.dedent, code))
    return subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env=os.environ | environment, timeout=120
    )


def test_a_fit_outlives_a_save_past_the_file_size_limit(tmp_path):
    done = python(
        FITTED,
        """
        import gc, resource
        fit = zoo.fit("ridge", data)
        fit.save("first.nc")
        resource.setrlimit(resource.RLIMIT_FSIZE, (20 * 1024, -1))
        try:
            fit.save("fit.nc")
        except ValueError as error:
            print(error)
        gc.collect()
        print(len(fit.predict(x)))
        """,
    )
    assert (done.returncode, done.stdout) == (0, "cannot write fit.nc: File too large\n30\n")
    assert [path.name for path in tmp_path.iterdir()] == ["first.nc"]


def test_the_draft_of_a_killed_save_is_private_and_the_next_save_clears_it(saved, tmp_path):
    os.chmod("fit.nc", 0o600)
    done = python("import os, zoo\nos.fsync = lambda _: os.kill(os.getpid(), 9)\nzoo.load('fit.nc').save('fit.nc')")
    (draft,) = tmp_path.glob(".zoo-*")
    assert (done.returncode, stat.S_IMODE(draft.stat().st_mode)) == (-9, 0o600)
    assert stat.S_IMODE(zoo.load("fit.nc").save("fit.nc").stat().st_mode) == 0o600 and not draft.exists()


def test_a_full_disk_is_one_line_and_not_a_failed_check(saved):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [sys.executable, "-m", "zoo", "predict", "fit.nc", "rows.csv"],
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
        )
    (said,) = (line for line in done.stderr.splitlines() if not line.endswith(" so far"))  # a slow start shows progress
    assert done.returncode == 2 and "No space left" in said


def test_a_lost_worker_is_one_line_and_not_a_failed_check(saved, monkeypatch, capsys):
    from zoo.cli import main

    class KilledWorker(Exception):
        pass

    def lose(*arguments, **options):
        raise KilledWorker("Attempted to run a task on 4 different workers\nbut all those died")

    monkeypatch.setattr("zoo.runtime.jobs.run", lose)
    with pytest.raises(SystemExit, match="2"):
        main(["compare", "rows.csv", "--target", "y", "--model", "ols", "--model", "ridge"])
    assert capsys.readouterr().err.splitlines()[-1].startswith("zoo: KilledWorker: Attempted")


@pytest.mark.parametrize("command", [["list"], ["predict", "fit.nc", "rows.csv"]], ids=lambda command: command[0])
def test_output_is_utf8_whatever_the_pipe_asks_for(saved, command):
    done = subprocess.run(
        [sys.executable, "-m", "zoo", *command], capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert done.returncode == 0 and set(done.stdout.decode()) & set("σα")


def test_a_budget_works_inside_a_pool():
    done = python(
        FITTED,
        """
        import multiprocessing
        def ranked(_):
            return len(zoo.compare(["ols", "ridge"], data, budget=60).table.dropna(subset="elpd"))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.map(ranked, [0]))
        """,
    )
    assert done.stdout == "[2]\n", done.stderr


def test_help_needs_no_scikit_learn():
    done = python("import sys, pydoc\nsys.modules['sklearn'] = None\nimport zoo\nprint(pydoc.render_doc(zoo))")
    assert done.returncode == 0 and "validate" in done.stdout


def test_compiled_code_runs_where_it_cannot_be_cached():
    done = python(
        FITTED,
        """
        from numba.core import caching
        def refuse(self):
            raise PermissionError
        caching._CacheLocator.ensure_cache_path = refuse
        print(len(zoo.fit("GP(Matern32(0.3, 1), 0.1, solver='state-space')", data, draws=4).predict(x)))
        """,
    )
    assert done.stdout == "30\n", done.stderr
