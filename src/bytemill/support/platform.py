"""What differs between operating systems in files and their names.

Only this package may ask which system it runs on.
"""

import errno
import os
import sys
import time
from collections.abc import Callable, Iterable
from io import RawIOBase
from pathlib import Path

# The name under which `status` finds standard input, even where there is no such file.
STANDARD_INPUT_PATH = "/dev/stdin"
# How long Windows may refuse to replace a file before that is an error.
_PATIENCE_SECONDS = 2


def status(path: str | os.PathLike[str]) -> os.stat_result | None:
    """What `os.stat` says of a path, or None if it names no local file."""
    try:
        return os.fstat(0) if Path(path) == Path(STANDARD_INPUT_PATH) else os.stat(path)
    except (OSError, ValueError):
        return None


def replace(source: Path, target: Path) -> None:
    """Rename a closed file over `target`, in one step."""
    _once_closed(target, lambda: source.replace(target))


def remove(path: Path) -> None:
    """Remove a file, if it is there."""
    _once_closed(path, lambda: path.unlink(missing_ok=True))


def _once_closed(path: Path, change: Callable[[], object]) -> None:
    """Windows cannot replace or remove an open file. A virus scanner or another rank soon lets go of it."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            change()
            return
        except PermissionError:
            if sys.platform != "win32" or path.is_dir():
                raise
            if time.monotonic() > deadline:
                cause = "it is read-only, or some program has it open"
                raise PermissionError(errno.EACCES, cause, str(path)) from None
            time.sleep(0.02)


def copy_permissions(source: Path, target: Path) -> None:
    """On Windows, a file has those of its folder, and a read-only mark would keep it from being removed."""
    if sys.platform != "win32":
        target.chmod(source.stat().st_mode & 0o7777)


def read_at(descriptor: int, size: int, offset: int) -> bytes:
    """Read from a place in a file. Its position is undefined afterwards."""
    if sys.platform == "win32":
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, size)
    return os.pread(descriptor, size, offset)


def read_into(file: RawIOBase, target: memoryview, offset: int) -> int:
    """As `read_at`, but into memory that is there. Returns the count of bytes."""
    if sys.platform == "linux":
        return os.preadv(file.fileno(), [target], offset)
    file.seek(offset)
    return file.readinto(target) or 0


def with_forward_slashes(path: str | os.PathLike[str]) -> str:
    """A path as it is stored and sorted, so that every system gives the same result."""
    return os.fspath(path).replace(os.sep, "/")


def expand_wildcards(arguments: Iterable[str]) -> list[str]:
    """A command's list of paths, with the `*` and `?` that Windows' shells leave to the program."""
    import glob  # Loading a tokenizer imports this file, and does without it.

    paths = []
    for argument in arguments:
        matches: list[str] = []
        if sys.platform == "win32" and ("*" in argument or "?" in argument):
            matches = glob.glob(argument.replace("[", "[[]"))
        paths += sorted(matches, key=with_forward_slashes) or [argument]
    return paths
