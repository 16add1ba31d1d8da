"""Replacing a file loses nothing: not its links, its permissions or another process's work."""

import os
import signal
import stat
from pathlib import Path

import pytest

from retain import RetainError
from retain.core.errors import exiting_on_signals
from retain.core.files import replacing, stamp_of, user_path


def write(path, text, **options):
    with replacing(path, **options) as draft:
        draft.write_text(text)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o755])
def test_permissions_stay_and_the_draft_is_private(mode):
    write("file", "old")
    Path("file").chmod(mode)
    with replacing("file") as draft:
        draft.write_text("new")
        assert stat.S_IMODE(draft.stat().st_mode) == 0o600
    assert stat.S_IMODE(Path("file").stat().st_mode) == mode


def test_a_link_is_written_through():
    Path("store").mkdir()
    Path("latest").symlink_to("store/v1")
    for text in ("first", "second"):
        write("latest", text)
        assert Path("latest").is_symlink() and Path("store/v1").read_text() == text


def test_home_is_expanded_and_an_unknown_user_is_a_plain_name(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write("~/file", "text")
    assert (tmp_path / "file").read_text() == "text"
    assert user_path("~$old.xlsx") == Path("~$old.xlsx")


def test_the_file_is_synced_and_then_its_folder(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    write("file", "text")
    assert synced == [Path("file").stat().st_ino, tmp_path.stat().st_ino]


def test_of_two_writers_that_read_the_same_file_the_second_is_refused(tmp_path):
    write("file", "old")
    stamp = stamp_of(Path("file"))
    write("file", "one", read_at=stamp)
    with pytest.raises(RetainError, match="has changed since it was read"):
        write("file", "two", read_at=stamp)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["one"]


def test_a_replaced_folder_keeps_the_files_that_were_not_rewritten(tmp_path):
    for files in ({"weights": "old", "notes": "mine"}, {"weights": "new"}):
        with replacing("folder") as draft:
            draft.mkdir(exist_ok=True)
            for name, text in files.items():
                (draft / name).write_text(text)
    contents = {path.name: path.read_text() for path in Path("folder").iterdir()}
    assert contents == {"weights": "new", "notes": "mine"}
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_during_a_write_leaves_the_old_file_and_no_draft(tmp_path, number):
    write("file", "old")
    before = signal.signal(number, signal.SIG_DFL)
    with pytest.raises(SystemExit) as stop, replacing("file") as draft:
        draft.write_text("new")
        signal.raise_signal(number)
    assert stop.value.code == 128 + number and signal.signal(number, before) == signal.SIG_DFL
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_stop_that_a_library_swallows_is_still_no_success():
    with pytest.raises(SystemExit, match="143"), exiting_on_signals(), pytest.raises(SystemExit):
        signal.raise_signal(signal.SIGTERM)
