"""Output files: checked before the work starts, and replaced whole or not at all."""

import os
import stat
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


def require_writable(path: str | Path, *inputs: str | Path | None) -> None:
    """Refuse an output path that cannot be written, or that is one of the `inputs` under any name."""
    target = _resolved(path)
    try:
        if target.exists():
            if not target.is_file():
                raise ValueError(f"cannot write {path}: it is {'a folder' if target.is_dir() else 'not a plain file'}")
            if any(given and os.path.exists(given) and target.samefile(given) for given in inputs):
                raise ValueError(f"cannot write {path}: it is an input file; choose another name")
            if not os.access(target, os.W_OK):
                raise ValueError(f"cannot write {path}: it is read-only")
        if not target.parent.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {target.parent}")
        _draft(target).unlink()  # only trying tells: permissions say nothing of quotas or read-only mounts
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yields a temporary file to write, which takes the place of `path` only if the block succeeds."""
    require_writable(path)
    target = _resolved(path)
    _clear_drafts(target)
    draft = _draft(target)
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        draft.unlink(missing_ok=True)


def _resolved(path: str | Path) -> Path:
    """Links are followed, so that the file is replaced and the link stays."""
    return Path(os.path.realpath(os.path.expanduser(path)))


def _prefix(target: Path) -> str:
    return f".zoo-{zlib.crc32(os.fsencode(target.name)):08x}-"


def _clear_drafts(target: Path) -> None:
    """Those that a killed process left. Another user's, or a folder that cannot be listed, is no error."""
    prefix = _prefix(target)
    with suppress(OSError):
        for name in os.listdir(target.parent):
            writer = name.removeprefix(prefix).partition("-")[0] if name.startswith(prefix) else ""
            if writer.isdigit() and not psutil.pid_exists(int(writer)):
                (target.parent / name).unlink()


def _draft(target: Path) -> Path:
    """A new empty file beside `target`, since a rename is atomic only within one file system, and as private as it."""
    draft = target.with_name(f"{_prefix(target)}{os.getpid()}-{threading.get_ident()}{target.suffix[:16]}")
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
    draft.unlink(missing_ok=True)
    draft.touch(0o666 if mode is None else mode, exist_ok=False)
    if mode is not None:
        draft.chmod(mode)  # the umask may have taken some of it away
    return draft
