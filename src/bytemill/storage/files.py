"""Writing files without harm to what is there already, and where downloads are kept."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from bytemill.errors import Error
from bytemill.support import platform


@contextmanager
def atomic_write(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Write beside `path`, and rename over it on success. `durable` also survives a power cut.

    A link stays, and the file that it leads to is replaced, with its permissions kept. A pipe, a device or
    this process's standard output has no contents to replace, so it is written to directly.
    """
    if stream := _open_stream(path):
        with stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.name}.{os.urandom(6).hex()}.partial")
    try:
        with partial.open("wb") as file:
            with suppress(OSError):  # there is no such file yet, or its file system has no permissions
                platform.copy_permissions(target, partial)
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        platform.replace(partial, target)
    except OSError as error:
        if error.filename in (str(partial), str(target)):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def _open_stream(path: Path) -> BinaryIO | None:
    """Open `path` for writing, unless it is a file to create or to replace."""
    if not path.exists():
        return None
    if not path.is_file():
        return path.open("wb")
    # After `>> log`, /dev/stdout is a link to the log, whose earlier lines must stay.
    for descriptor in (1, 2):
        with suppress(OSError):
            if path.is_symlink() and os.path.samestat(path.stat(), os.fstat(descriptor)):
                return open(descriptor, "wb", closefd=False)
    return None


def refuse_to_overwrite(output: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]]) -> None:
    """Raise an `Error` if `output` is one of `inputs`, under whatever name or link.

    An input that is no local file, such as a URL or a Hub id, is passed over. A terminal or /dev/null may
    be both.
    """
    if not os.path.exists(output) or Path(output).is_char_device():
        return
    for input in inputs:
        if (found := platform.status(input)) and os.path.samestat(os.stat(output), found):
            raise Error(f"writing {output} would overwrite the input {input}; choose another output")


def refuse_url(output: str | os.PathLike[str]) -> None:
    """For what is written only to a disk, where "s3://a/b" would make a folder named "s3:"."""
    # A Path has made one slash of the two.
    if scheme := re.match(r"([A-Za-z][A-Za-z0-9+.-]+):[/\\]", os.fspath(output)):
        raise Error(
            f"this output cannot be a URL ({scheme[1]}://): write it to a disk, and copy it from there"
        )


def cache_folder() -> Path:
    """The folder for downloads and compiled tables. Anything in it is safe to delete."""
    if folder := os.environ.get("BYTEMILL_CACHE"):
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "bytemill"
