"""Writing a file on a disk without harm to what is there already."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from bytemill.support import platform

PARTIAL = ".partial"
# The descriptors of the files that this process holds.
_held: set[int] = set()


def _let_go_in_child() -> None:
    """A forked child would keep its parent's locks after the parent was killed."""
    while _held:
        platform.detach(_held.pop())


platform.after_fork(_let_go_in_child)


@contextmanager
def held_file(path: Path) -> Iterator[int]:
    """Create a file that lasts as long as the block, and yield its descriptor.

    It is locked meanwhile, so `platform.probing` tells it from one that a killed run left.
    """
    process = os.getpid()
    while True:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), 0o666)
        _held.add(descriptor)
        try:
            platform.hold(descriptor)
            if path.exists():  # Until it was locked, another run could take it for a leftover.
                yield descriptor
                return
        finally:
            platform.close_before_change(descriptor)
            if os.getpid() == process:
                with suppress(OSError):
                    platform.remove(path)
            _held.discard(descriptor)
            os.close(descriptor)


@contextmanager
def atomic_write(
    path: Path,
    *,
    durable: bool = True,
    staging: Path | None = None,
    when_whole: Callable[[Path, Path], None] | None = None,
) -> Iterator[BinaryIO]:
    """Write beside `path`, or in the folder `staging`, and rename over `path` on success.

    `durable` also survives a power cut. `when_whole` is given the written file and its target, just before
    the rename. A link stays, and the file that it leads to is replaced, with its permissions kept. A pipe, a
    device or this process's standard output has no contents to replace, so it is written to directly.
    """
    if is_stream(path):
        descriptor = _standard_descriptor(path)
        with open(descriptor or path, "wb", closefd=not descriptor) as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    partial = (staging or target.parent) / f"{_partial_prefix(target)}{os.urandom(6).hex()}{PARTIAL}"
    try:
        with held_file(partial) as descriptor:
            with open(os.dup(descriptor), "wb") as file:
                with suppress(OSError):  # there is no such file yet, or its file system has no permissions
                    platform.copy_permissions(target, partial)
                yield file
            if durable:
                os.fsync(descriptor)
            if when_whole:
                when_whole(partial, target)
            platform.close_before_change(descriptor)
            platform.replace(partial, target)
    except OSError as error:
        if str(error.filename) in (str(partial), str(target)):
            error.filename = str(path)
        raise


def _partial_prefix(target: Path) -> str:
    return f".{target.name[:50]}."  # A name may have 255 bytes.


def remove_partials_of(path: Path) -> None:
    """Remove what runs that were killed in `atomic_write` left beside `path`."""
    target = Path(os.path.realpath(path))
    pattern = re.compile(re.escape(_partial_prefix(target)) + "[0-9a-f]{12}" + re.escape(PARTIAL))
    with suppress(OSError):
        for name in filter(pattern.fullmatch, os.listdir(target.parent)):
            with platform.probing(target.parent / name) as held:
                if held is False:
                    platform.remove(target.parent / name)


def is_stream(path: Path) -> bool:
    """Whether `path` is neither a file to create nor one to replace."""
    return path.exists() and (not path.is_file() or _standard_descriptor(path) is not None)


def _standard_descriptor(path: Path) -> int | None:
    """After `>> log`, /dev/stdout is a link to the log, whose earlier lines must stay."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if path.is_symlink() and os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None
