"""Two jobs never write one folder at once, and a dead one keeps nobody out."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from bytemill import Error
from bytemill.storage import locks, places
from bytemill.storage.locks import locked
from bytemill.storage.places import RemotePath
from bytemill.storage.temporary import holder_path


@pytest.fixture(autouse=True)
def quick(monkeypatch, tmp_path):
    monkeypatch.setattr(locks, "TIMING", locks.Timing(0.02, 0.6))
    monkeypatch.setattr(locks, "_PAUSES", (0.005, 0.01))
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    yield
    assert not os.listdir(tmp_path / "tmp")


@pytest.fixture(params=["disk", "url"])
def folder(request, tmp_path):
    return tmp_path / "out" if request.param == "disk" else RemotePath(f"file://{tmp_path.as_posix()}/out")


def is_refused(*arguments):
    try:
        with locked(*arguments):
            return False
    except Error as error:
        assert "another run of bytemill is writing" in str(error)
        return True


def from_another_machine(monkeypatch):
    """Whose locks are its own, so that it finds every file free."""
    monkeypatch.setattr(locks, "_machine", lambda _: "0")
    monkeypatch.setattr(locks, "_holder", lambda *_: holder_path("lock", os.urandom(6).hex()))


def test_only_other_ranks_of_the_same_job_share_a_folder(folder):
    with locked(folder, "a") as lock:
        assert is_refused(folder, "a") and is_refused(folder, "b") and is_refused(folder, "a", True)
        pickle.loads(pickle.dumps(lock)).check()
        assert places.names_in(folder) == places.branches(folder) == []
    with locked(folder, "a", True, 0) as lock:
        assert not is_refused(folder, "a", True, 1) and not is_refused(folder, "a", True)
        assert is_refused(folder, "a", True, 0) and is_refused(folder, "a") and is_refused(folder, "b", True)
        lock.check()
    assert places.files_below(folder) == []


def test_a_failure_releases_the_lock_and_leaves_no_folder(tmp_path):
    with pytest.raises(KeyError), locked(tmp_path / "a/b", "job") as lock:
        time.sleep(0.05)
        raise KeyError
    assert os.listdir(tmp_path) == ["tmp"]
    with pytest.raises(Error):
        lock.check()


def test_threads_that_start_at_once_exclude_each_other(folder):
    inside, most, start = [], [], threading.Barrier(4)

    def run(_):
        start.wait()
        for _ in range(10):
            with suppress(Error), locked(folder, "job"):
                inside.append(1)
                time.sleep(0.002)
                most.append(len(inside))
                inside.pop()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(4)))
    assert set(most) == {1} and places.files_below(folder) == []


HOLDER = """
import os, sys
from pathlib import Path
from bytemill.storage.locks import locked
from bytemill.storage.places import RemotePath
with locked((RemotePath if "://" in sys.argv[1] else Path)(sys.argv[1]), "job"):
    if not hasattr(os, "fork") or not os.fork():
        print(flush=True)
    sys.stdin.read()
    os._exit(0)
"""


def test_a_kill_releases_the_lock_at_once_though_a_child_lives_on(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "TIMING", locks.Timing(100, 1000))
    with subprocess.Popen(
        [sys.executable, "-W", "ignore", "-c", HOLDER, str(folder)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(tmp_path / "tmp")},
    ) as holder:
        assert holder.stdout.readline() and is_refused(folder, "job")
        holder.send_signal(getattr(signal, "SIGKILL", signal.SIGTERM))
        holder.wait()
        (claim,) = places.files_below(folder)
        with locked(folder, "job"):
            (folder / f"{claim}.pulse").touch()  # A store can finish a request long after the kill.
    assert places.files_below(folder) == []


def test_another_machine_sees_the_pulse(folder, monkeypatch):
    with locked(folder, "a") as lock:
        from_another_machine(monkeypatch)
        monkeypatch.setattr(locks, "TIMING", locks.Timing(0.02, 30))
        assert is_refused(folder, "b")
        lock.check()
    assert places.files_below(folder) == []


def test_a_suspended_run_loses_the_folder_for_good(monkeypatch, tmp_path):
    folder, write, awake = RemotePath(f"memory://{tmp_path.name}"), RemotePath.write_bytes, threading.Event()
    with monkeypatch.context() as patch:
        patch.setattr(RemotePath, "write_bytes", lambda p, data: (data and awake.wait(), write(p, data)))
        with locked(folder, "a") as first:
            from_another_machine(patch)
            try:
                with locked(folder, "b") as second:
                    awake.set()
                    time.sleep(0.06)
                    with pytest.raises(Error, match="lost its lock"):
                        first.check()
                    second.check()
            finally:
                awake.set()
    assert folder.files() == []


def test_a_folder_that_can_only_be_read(tmp_path, monkeypatch):
    def refuse(path):
        raise OSError(30, "Read-only file system", path)

    monkeypatch.setattr(locks, "held_file", refuse)
    with locked(tmp_path, "job") as lock, pytest.raises(Error, match="cannot be written to"):
        lock.check()
