"""An output file is replaced whole or not at all."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from zoo.runtime.files import atomic, require_writable

ROOT = Path(__file__).parents[2]


@pytest.fixture
def earlier(tmp_path):
    (path := tmp_path / "page.html").write_text("earlier")
    return path


def test_success_replaces_the_file_and_keeps_its_links_and_mode(earlier, tmp_path):
    earlier.chmod(0o600)
    (link := tmp_path / "link.html").symlink_to(earlier)
    with atomic(link) as draft:
        draft.write_text("later")
        assert earlier.read_text() == "earlier"
    assert (earlier.read_text(), earlier.stat().st_mode & 0o777, link.is_symlink()) == ("later", 0o600, True)
    assert len(list(tmp_path.iterdir())) == 2


def test_an_interruption_leaves_only_the_earlier_file(earlier, tmp_path):
    with pytest.raises(KeyboardInterrupt), atomic(earlier) as draft:
        draft.write_text("la")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def writing(path, before, during):
    imports = "import os, resource, sys\nfrom zoo.runtime.files import atomic"
    code = f"{imports}\n{before}\nwith atomic(sys.argv[1]) as draft:\n {during}"
    return subprocess.run([sys.executable, "-B", "-c", code, path], cwd=ROOT, capture_output=True, text=True)


def test_a_kill_leaves_the_earlier_file_whole(earlier):
    assert writing(earlier, "", "draft.write_text('la'); os.kill(os.getpid(), 9)").returncode == -signal.SIGKILL
    assert earlier.read_text() == "earlier"


def test_running_out_of_room_leaves_the_earlier_file_whole(earlier, tmp_path):
    run = writing(earlier, "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))", "draft.write_text('x' * 1000)")
    assert f"ValueError: cannot write {earlier}: File too large" in run.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_path_that_cannot_or_must_not_be_written_is_refused(earlier, tmp_path):
    (tmp_path / "same.html").hardlink_to(earlier)
    for path, cause in [
        (tmp_path, "a folder"),
        (tmp_path / "none" / "a.html", "no folder"),
        (earlier / "a.html", "no folder"),
        (tmp_path / ("n" * 300), "too long"),
        (earlier, "an input"),
        (tmp_path / "same.html", "an input"),
    ]:
        with pytest.raises(ValueError, match=cause):
            require_writable(path, None, earlier)
    require_writable(tmp_path / "new.html", earlier)
    assert len(list(tmp_path.iterdir())) == 2
