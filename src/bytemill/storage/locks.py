"""Keeping two jobs from writing one folder at once, on a disk or in a store that has no locks.

A run first puts a claim of its own into the folder, and then lists the others. So of two that start at
once, at least one sees the other. It gives way to a claim whose run is alive, and removes one whose run is
dead. There are two ways to tell:

- The run holds a file by a lock of the operating system, which a kill releases. On a disk that is the claim
  itself, and for a URL a file in the temporary folder. A free lock proves death only on the same machine,
  since NFS and Lustre can be mounted so that each machine has locks of its own.
- The run rewrites a second file, its pulse, every few seconds. Another machine watches that by its own
  clock, so the clocks need not agree.

A claim is written only once. So a run that was merely suspended finds its claim gone in `Lock.check`, and
stops before it publishes anything more.
"""

import errno
import logging
import os
import random
import re
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple

from bytemill.errors import Error
from bytemill.storage import places, temporary
from bytemill.storage.files import held_file
from bytemill.storage.names import LOCK_PREFIX
from bytemill.storage.places import Place, RemotePath
from bytemill.storage.temporary import short_digest
from bytemill.support import platform


class Timing(NamedTuple):
    pulse: float  # seconds between two pulses
    patience: float  # seconds without a pulse after which a run counts as dead


TIMING = Timing(2, 20)
# Each write to the Hub is a commit, and commits are limited.
_HUB_TIMING = Timing(120, 300)
# Two runs that start at once may both give way, so each tries again after a random pause.
_PAUSES = (0.02, 0.05, 0.1, 0.2)
_PULSE = ".pulse"
# Runs of one team may share the folder, each in its own seat.
_CLAIM = re.compile(
    re.escape(LOCK_PREFIX)
    + r"1\.(?P<team>[0-9a-f]+)\.(?P<seat>\w+)\.(?P<machine>[0-9a-f]+)\.(?P<token>[0-9a-f]{12})"
)


@dataclass(frozen=True)
class Lock:
    """The right to write a folder. It can be pickled, for a worker that writes on the run's behalf."""

    folder: Place
    claim: str | None  # None if the folder can only be read

    def check(self) -> None:
        """Raise an `Error` unless this run may still write. Call it before each publication."""
        if self.claim is None:
            raise Error(f"{self.folder} cannot be written to: permission denied, or a read-only file system")
        if not (self.folder / self.claim).exists():
            places.require_shared(self.folder)
            raise Error(
                f"this run has lost its lock on {self.folder}, and stops: "
                "another has taken the folder over, or the lock's file was removed"
            )


@contextmanager
def locked(folder: Place, job: str, shared: bool = False, rank: int | None = None) -> Iterator[Lock]:
    """Hold `folder` for a job, or raise an `Error` if a live run does. The folder is made if need be.

    Runs share it only if all are `shared`, have the same `job`, and no two name the same `rank`. A folder
    that was made here is removed if it stays empty. One that cannot be written to is not locked, so that a
    finished job can be checked there.
    """
    if folder.is_file():
        raise Error(f"{folder} is not a folder")
    chain = [folder, *folder.parents] if isinstance(folder, Path) else []
    made = list(takewhile(lambda path: not path.exists(), chain))
    try:
        with ExitStack() as stack:
            yield _acquire(folder, short_digest(job) if shared else os.urandom(8).hex(), rank, stack)
    finally:
        for path in made:
            places.remove_empty_folder(path)


def _acquire(folder: Place, team: str, rank: int | None, stack: ExitStack) -> Lock:
    """Claim the folder. Closing `stack` releases it."""
    for pause in (*_PAUSES, None):
        token = os.urandom(6).hex()
        seat = token if rank is None else rank
        name = f"{LOCK_PREFIX}1.{team}.{seat}.{_machine(folder)}.{token}"
        with ExitStack() as attempt:
            try:
                attempt.enter_context(_claimed(folder / name, token))
            except OSError as error:
                if isinstance(error, PermissionError) or error.errno == errno.EROFS:
                    if not folder.is_dir():
                        raise
                    return Lock(folder, None)
                if not isinstance(error, FileNotFoundError) or pause is None:
                    raise
                continue  # a run that failed has just removed the empty folder
            if not _has_rival(folder, name, stack):
                stack.push(attempt.pop_all())
                return Lock(folder, name)
        time.sleep(random.SystemRandom().uniform(0, pause or 0))
    raise Error(f"another run of bytemill is writing {folder}; wait for it to end, or choose another folder")


def _machine(folder: Place) -> str:
    """Return what those runs have in common that can see each other's locks."""
    if isinstance(folder, Path):
        return short_digest(platform.host_name(), platform.boot_id())
    status = os.stat(tempfile.gettempdir())
    return short_digest(platform.host_name(), platform.boot_id(), status.st_dev, status.st_ino)


def _holder(claim: Place, token: str) -> Path:
    """Return the local file that the run of a claim holds."""
    return claim if isinstance(claim, Path) else temporary.holder_path("lock", token)


def _timing(folder: Place) -> Timing:
    return _HUB_TIMING if isinstance(folder, RemotePath) and folder.scheme == "hf" else TIMING


@contextmanager
def _claimed(claim: Place, token: str) -> Iterator[None]:
    """Keep a claim and its pulse in the folder during the block."""
    pulse, stop, process = claim.parent / (claim.name + _PULSE), threading.Event(), os.getpid()

    def beat() -> None:
        for number in count():
            if stop.wait(_timing(claim).pulse):
                break
            with suppress(OSError):  # the next may get through
                pulse.write_bytes(b"%d" % number)
        if number:
            _remove_quietly(pulse)

    claim.parent.mkdir(parents=True, exist_ok=True)
    with held_file(holder := _holder(claim, token)):
        thread = threading.Thread(target=beat, name="bytemill-lock", daemon=True)
        thread.start()
        try:
            if isinstance(claim, RemotePath):
                temporary.remove_leftovers(holder)
                claim.touch()
            yield
        finally:
            if os.getpid() == process:
                stop.set()
                thread.join()
                if isinstance(claim, RemotePath):
                    _remove_quietly(claim)


def _has_rival(folder: Place, own_name: str, stack: ExitStack) -> bool:
    """Remove the claims of dead runs. Returns whether a live one excludes this run."""
    own = _CLAIM.fullmatch(own_name)
    assert own
    names = set(os.listdir(folder) if isinstance(folder, Path) else folder.sizes())
    for name in names:
        claim = name.removesuffix(_PULSE)
        if claim not in names and _CLAIM.fullmatch(claim) and not (folder / claim).exists():
            places.remove_file(folder / name)  # a pulse that outlived its claim
    doubtful = []
    for other in filter(None, map(_CLAIM.fullmatch, names - {own_name})):
        excludes = other["team"] != own["team"] or other["seat"] == own["seat"]
        here = other["machine"] == own["machine"]
        if not (excludes or here):
            continue
        with platform.probing(_holder(folder / other[0], other["token"])) as held:
            if held is False and here:
                _remove_claim(folder, other[0], stack)
            elif held and excludes:
                return True
            elif excludes:
                doubtful.append(other[0])
    return _any_pulses(folder, doubtful, stack)


def _any_pulses(folder: Place, claims: list[str], stack: ExitStack) -> bool:
    """Watch claims until one shows a pulse. Those that show none in time are removed."""

    def pulse_of(claim: str) -> bytes:
        try:
            return (folder / (claim + _PULSE)).read_bytes()
        except FileNotFoundError:
            return b""

    timing, first = _timing(folder), {claim: pulse_of(claim) for claim in claims}
    # Waits are counted, since a clock also runs while this process is suspended.
    step = timing.pulse / 8
    for number in range(round(timing.patience / step)):
        if not (first := {claim: pulse for claim, pulse in first.items() if (folder / claim).exists()}):
            return False
        if number == 1:
            message = "%s is locked by a run that may have died; waiting up to %d seconds for a sign of life"
            logging.getLogger("bytemill").warning(message, folder, timing.patience)
        time.sleep(step)
        if any(pulse_of(claim) not in (pulse, b"") for claim, pulse in first.items()):
            return True
    for claim in first:
        _remove_claim(folder, claim, stack)
    return False


def _remove_claim(folder: Place, claim: str, stack: ExitStack) -> None:
    """Remove a dead run's claim now. Its pulse goes when `stack` closes, since one may be on its way."""
    with suppress(PermissionError):  # another user's, in a folder such as /tmp
        places.remove_file(folder / claim)
    stack.callback(_remove_quietly, folder / (claim + _PULSE))


def _remove_quietly(path: Place) -> None:
    """Remove a file of a lock. If the store is out of reach, a later run does."""
    with suppress(OSError):
        places.remove_file(path)
