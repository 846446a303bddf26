import os
import signal
import socket
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import cloudpickle
import numpy as np
import psutil
import pytest

from zoo.runtime import jobs, workers
from zoo.runtime.resuming import Folder

ROOT = str(Path(__file__).resolve().parents[2])
cloudpickle.register_pickle_by_value(sys.modules[__name__])  # workers cannot import a test file


@pytest.fixture
def eager(monkeypatch):
    """Two cores, and workers that join in at once."""
    monkeypatch.setattr(workers, "PATIENCE", 0)
    monkeypatch.setattr(workers.loky, "cpu_count", lambda: 2)


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def meet(folder, seed):
    """A job that ends only once two processes have begun one."""
    (folder / str(os.getpid())).touch()
    until(lambda: len(list(folder.iterdir())) >= 2)
    return draw(seed)


def draw(seed):
    return np.random.default_rng(seed).random()


def script(tmp_path, text):
    (tmp_path / "script.py").write_text(textwrap.dedent(text))
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": ROOT}, "text": True, "start_new_session": True}
    return subprocess.Popen([sys.executable, "script.py"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


def test_quick_jobs_stay_in_this_process_and_report_progress():
    seen = []
    assert jobs.run(lambda i: (i, os.getpid()), [(1,), (2,)], progress=seen.append) == [
        (i, os.getpid()) for i in (1, 2)
    ]
    assert seen == [0.5, 1]
    assert jobs.run(draw, []) == []


def test_workers_share_the_jobs_and_are_gone_afterwards(eager, tmp_path):
    assert jobs.run(meet, [(tmp_path, seed) for seed in range(6)]) == [draw(seed) for seed in range(6)]
    assert [file.name for file in tmp_path.iterdir() if psutil.pid_exists(int(file.name))] == [str(os.getpid())]


def test_an_error_in_a_job_is_raised():
    with pytest.raises(ZeroDivisionError):
        jobs.run(lambda x: 1 / x, [(1,), (0,)])


def test_a_job_past_its_limit_is_stopped():
    assert jobs.run(time.sleep, [(1000,)], limit=0.3) == [jobs.Lost("stopped after 0.3 s")]


def test_a_job_that_kills_its_process_does_not_take_the_others(eager):
    lost, kept = jobs.run(lambda code: code and os._exit(code), [(1,), (0,)], limit=600)
    assert "died" in lost.reason
    assert kept == 0


def test_ctrl_c_in_a_script_with_no_main_guard_leaves_no_worker_and_only_whole_files(tmp_path):
    process = script(
        tmp_path,
        """
        import os, pathlib, signal, time
        from zoo.runtime import jobs, workers
        from zoo.models import Method
        workers.PATIENCE, workers.loky.cpu_count = 0, lambda: 2
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell would have it ignored

        class Mine(Method):
            seconds: float = 0

        def job(model):
            if model.seconds:
                pathlib.Path(f"{os.getpid()}.pid").write_text(repr(model))
                time.sleep(model.seconds)

        try:
            jobs.run(job, [(Mine(),), (Mine(999),), (Mine(999),)], resume="kept")
        except KeyboardInterrupt:
            print("stopped")
        """,
    )
    try:
        until(lambda: [file.read_text() for file in tmp_path.glob("*.pid")] == ["Mine(seconds=999)"] * 2)
    finally:
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does: to the script and its workers
    assert process.communicate(timeout=60) == ("stopped\n", "")
    assert not any(psutil.pid_exists(int(file.stem)) for file in tmp_path.glob("*.pid"))
    assert [file.suffix for file in (tmp_path / "kept").iterdir()] == [".job"]


def test_resuming_redoes_only_what_is_unfinished_or_changed(tmp_path):
    log, stop = tmp_path / "log", tmp_path / "stop"

    def job(x):
        if x[0] == 2 and stop.exists():
            raise KeyboardInterrupt
        with log.open("a") as file:
            file.write(f"{x[0]:g} ")
        return x.sum()

    arguments = [(np.full(5000, float(i)),) for i in range(4)]
    stop.touch()
    with pytest.raises(KeyboardInterrupt):
        jobs.run(job, arguments, resume=tmp_path / "kept")
    stop.unlink()
    arguments[1][0][2500] += 1
    assert jobs.run(job, arguments, resume=tmp_path / "kept") == [0, 5001, 10000, 15000]
    assert log.read_text() == "0 1 1 2 3 "


def test_the_key_follows_a_users_code_and_the_globals_that_it_reads(tmp_path):
    def key(scale=1, factor=2, field=3):
        namespace = {"__name__": "__main__"}
        source = f"""
            import numpy as np
            from zoo.models import Method
            SCALE = {scale}
            def helper(): return [np.exp(SCALE) for _ in "a"]
            class Edited(Method):
                size: int = 1
                def build(self, X, y): return {factor} * helper(), super().build
        """
        exec(textwrap.dedent(source), namespace)
        return Folder(tmp_path).key(namespace["Edited"](field))

    assert key() == key()
    assert len({key(), key(scale=5), key(factor=5), key(field=5)}) == 4


def test_a_resumed_study_keeps_the_seed_that_it_drew(tmp_path):
    assert jobs.study_seed(None, tmp_path) == jobs.study_seed(None, tmp_path)
    assert jobs.study_seed(7, tmp_path) == 7


def test_bad_places_to_run_or_resume_are_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match="cannot resume in"):
        jobs.run(draw, [(1,)], resume=tmp_path / "file")
    with pytest.raises(ValueError, match="Dask address or client"):
        jobs.run(draw, [(1,)], scheduler=4)
    jobs.run(draw, [(1,)], resume=tmp_path)
    next(tmp_path.glob("*.job")).write_bytes(b"")
    with pytest.raises(ValueError, match="delete it"):
        jobs.run(draw, [(1,)], resume=tmp_path)


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(jobs, "CONNECTION_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(ValueError, match=f"cannot reach a Dask scheduler at '{address}'"):
            jobs.run(draw, [(1,)], scheduler=address)


def test_dask_gives_the_local_results_by_address_and_by_client(cluster, tmp_path):
    expected = [draw(seed) for seed in range(4)]
    assert jobs.run(meet, [(tmp_path, seed) for seed in range(4)], scheduler=cluster.scheduler_address) == expected
    assert not (tmp_path / str(os.getpid())).exists()
    with cluster.get_client() as client:
        assert jobs.run(draw, [(0,)], scheduler=client, limit=600) == expected[:1]
        assert isinstance(jobs.run(time.sleep, [(1000,)], scheduler=client, limit=0.3)[0], jobs.Lost)


def test_killing_a_dask_worker_loses_nothing(cluster, tmp_path):
    def job(seed):
        (tmp_path / f"{os.getpid()}.pid").touch()
        until((tmp_path / "killed").exists)
        return draw(seed)

    def kill():
        until(lambda: any(tmp_path.glob("*.pid")))
        os.kill(int(next(tmp_path.glob("*.pid")).stem), signal.SIGKILL)
        (tmp_path / "killed").touch()

    threading.Thread(target=kill).start()
    results = jobs.run(job, [(seed,) for seed in range(6)], scheduler=cluster.scheduler_address)
    assert results == [draw(seed) for seed in range(6)]


def test_the_longest_jobs_start_first_and_count_for_most():
    started, shown = [], []
    found = jobs.run(lambda k: started.append(k) or k, [(0,), (1,), (2,)], seconds=[1, 7, 2], progress=shown.append)
    assert found == [0, 1, 2] and started == [1, 2, 0] and shown == [0.7, 0.9, 1]


def test_a_long_job_is_counted_while_short_ones_finish_beside_it(monkeypatch):
    monkeypatch.setattr(jobs, "cores", lambda: 2)
    tally = jobs._Tally([3, 10, 3, 4], finished=())
    assert [tally.finish(k) for k in (3, 0, 2, 2, 1)] == pytest.approx([8 / 20, 14 / 20, 19 / 20, 19 / 20, 1])
