"""Writing files safely."""

import os
import re
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from retain.core.errors import RetainError, exiting_on_signals

Stamp = tuple[int, int, int]

_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
_HARMLESS = re.compile(r"[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|[+-]")


def user_path(path: str | os.PathLike[str]) -> Path:
    """With `~` expanded. `Path.expanduser` would raise for a name such as `~old.csv`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def real_path(path: str | Path) -> Path:
    """The file that a path means, with `~` expanded and links followed."""
    return Path(os.path.realpath(user_path(path)))


def stamp_of(path: Path) -> Stamp:
    """Changes whenever the file or folder is written or replaced."""
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size


@contextmanager
def replacing(path: str | Path, read_at: Stamp | None = None) -> Iterator[Path]:
    """Yield a path to write a file or folder at; it replaces `path` once it is all on the disk.

    Links to the old file and its permissions stay. `read_at` is the stamp that `path` had when
    the caller read it: if someone has written it since, their work is not overwritten.
    """
    target = real_path(path)
    draft = target.with_name(f".{uuid.uuid4().hex}.draft{target.suffix}")
    with exiting_on_signals():
        try:
            if target.exists():  # it may be private, so nobody else gets to open the draft
                draft.mkdir(0o700) if target.is_dir() else draft.touch(0o600)
            yield draft
            for written in (*draft.rglob("*"), draft):
                _sync(written)
            with _locked(target) if read_at else nullcontext():
                if read_at and target.exists() and stamp_of(target) != read_at:
                    raise RetainError(
                        f"{path} has changed since it was read, so it was not replaced; "
                        "repeat the update, or write to another name"
                    )
                _move_over(draft, target)
            _sync(target.parent)
        except OSError as error:
            error.filename = str(path)  # in place of the draft, which means nothing to a user
            raise
        finally:
            shutil.rmtree(draft) if draft.is_dir() else draft.unlink(missing_ok=True)


def _move_over(draft: Path, target: Path) -> None:
    for new in (*draft.glob("*"), draft):
        _copy_permissions(target / new.relative_to(draft), new)
    if not target.is_dir():
        draft.replace(target)
        return
    # No rename replaces a folder that holds files, so the old one steps aside first.
    aside = draft.with_name(f"{draft.name}.old")
    try:
        target.rename(aside)
        draft.rename(target)
    finally:
        if not target.exists():
            aside.rename(target)
    for entry in list(aside.iterdir()):  # the user's other files stay
        if not os.path.lexists(target / entry.name):
            entry.rename(target / entry.name)
    shutil.rmtree(aside)


def _copy_permissions(old: Path, new: Path) -> None:
    if not old.exists():
        return
    status = old.stat()
    for owner in ((-1, status.st_gid), (status.st_uid, -1)) if hasattr(os, "chown") else ():
        with suppress(OSError):  # only some users may, on some file systems
            os.chown(new, *owner)
    new.chmod(stat.S_IMODE(status.st_mode))


def _sync(path: Path) -> None:
    if not path.is_dir():
        with path.open("r+b") as file:
            os.fsync(file.fileno())
        return
    with suppress(OSError):  # Windows and some network drives cannot sync a folder
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def _locked(target: Path) -> Iterator[None]:
    from filelock import FileLock  # slow to import

    lock = target.with_name(f".{target.name}.lock")
    with FileLock(lock):
        try:
            yield
        finally:
            with suppress(OSError):  # on Windows, FileLock removes it after the release
                lock.unlink()


def as_cell(text: str) -> str:
    """Text for a CSV file that no spreadsheet will run as a formula. Numbers stay as they are.

    >>> as_cell("=1+1"), as_cell("-1")
    ("'=1+1", '-1')
    """
    text = "'" + text if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text
    # A spreadsheet that splits at semicolons or tabs starts a new cell after each.
    return re.sub(r'([;\t\r][ "]*)(?=[=+@-])', r"\1'", text)
