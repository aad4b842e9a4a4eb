"""What differs between operating systems in files and their names.

Only this package may ask which system it runs on.
"""

import errno
import mmap
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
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


# On Windows, what a listing says of a file can lag behind what the open file says.
entry_status: Callable[["os.DirEntry[str]"], os.stat_result] = (
    os.stat if sys.platform == "win32" else os.DirEntry.stat
)


def open_files_limit() -> int:
    """Return how many files this process may have open. On Windows that is the C library's limit."""
    return 8192 if sys.platform == "win32" else os.sysconf("SC_OPEN_MAX")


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


def hold(descriptor: int) -> bool:
    """Lock an open file until it is closed or the process ends. Returns False where there are no locks.

    The lock belongs to this opening of the file, so other threads see it too. On Windows, being open is
    the lock.
    """
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        except OSError:  # Lustre without its flock option, say
            return False
    return True


@contextmanager
def probing(path: Path) -> Iterator[bool | None]:
    """Yield whether somebody holds a file, or None if that cannot be told. `hold` waits for the block."""
    held: bool | None = False
    descriptor = None
    try:
        if sys.platform == "win32":
            os.rename(path, path)
        else:
            import fcntl

            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        pass
    except OSError as error:
        held = isinstance(error, PermissionError if sys.platform == "win32" else BlockingIOError) or None
    try:
        yield held
    finally:
        if descriptor is not None:
            os.close(descriptor)


def close_before_change(descriptor: int) -> None:
    """Let go of a held file that is about to be renamed or removed, if the system needs that.

    The descriptor stays open, but stands for nothing.
    """
    if sys.platform == "win32":
        detach(descriptor)


def detach(descriptor: int) -> None:
    """Close the file behind a descriptor, and keep its number taken."""
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), descriptor, inheritable=False)


def after_fork(action: Callable[[], None]) -> None:
    """Run `action` in each child that is forked from now on."""
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=action)


def host_name() -> str:
    if sys.platform == "win32":
        return os.environ.get("COMPUTERNAME", "")
    return os.uname().nodename


def boot_id() -> str:
    """Return what tells this running kernel from all others, on a system that says."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    return ""


def set_attribute(path: str | Path, name: str, value: bytes) -> bool:
    """Give a file or a folder an extended attribute. Returns False where it cannot have one."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(path, name, value)
            return True
    return False


def get_attribute(path: str | Path, name: str) -> bytes | None:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(path, name)
    return None


def with_forward_slashes(path: str | os.PathLike[str]) -> str:
    """A path as it is stored and sorted, so that every system gives the same result."""
    return os.fspath(path).replace(os.sep, "/")


def expand_wildcards(arguments: Iterable[str]) -> list[str]:
    """A command's list of paths, with the `*` and `?` that Windows' shells leave to the program."""
    import glob  # It would slow a first load.

    paths = []
    for argument in arguments:
        matches: list[str] = []
        if sys.platform == "win32" and ("*" in argument or "?" in argument):
            matches = glob.glob(argument.replace("[", "[[]"))
        paths += sorted(matches, key=with_forward_slashes) or [argument]
    return paths


def scratch_memory(size: int) -> mmap.mmap:
    """Returns memory that costs nothing until it is touched. Huge pages make that touch far cheaper."""
    memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    if sys.platform == "linux":
        with suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
    return memory
