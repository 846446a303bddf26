"""Output files: checked before the work starts, and replaced whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
    draft = _draft(target)
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        draft.unlink(missing_ok=True)


def _resolved(path: str | Path) -> Path:
    """Links are followed, so that the file is replaced and the link stays."""
    return Path(os.path.realpath(os.path.expanduser(path)))


def _draft(target: Path) -> Path:
    """A new empty file beside `target`, since a rename is atomic only within one file system."""
    draft = target.with_name(f".zoo-{secrets.token_hex(6)}{target.suffix[:16]}")
    draft.touch(exist_ok=False)
    return draft
