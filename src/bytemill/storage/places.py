"""Where a job's files live: on a disk, or at a URL of fsspec.

A `Place` is a `Path`, or a `RemotePath` with the few methods of one that jobs need. What the two do
differently is a function here. On a disk a file becomes whole by being renamed. An object store has no
rename, but shows an object only once all of it has been uploaded. So a file for a URL is finished on the
local disk, and then uploaded under its final name.
"""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

import xxhash

from bytemill.errors import Error
from bytemill.storage.files import PARTIAL, atomic_write, remove_partials_of
from bytemill.storage.names import LOCK_PREFIX
from bytemill.storage.remote import RemoteError as RemoteError
from bytemill.storage.remote import RemotePath as RemotePath
from bytemill.storage.remote import remote_errors as remote_errors
from bytemill.storage.temporary import temporary_folder as temporary_folder
from bytemill.storage.urls import URL, address, public_name
from bytemill.support import platform

Place = Path | RemotePath
Location = str | os.PathLike[str] | RemotePath


def locate(location: Location) -> Place:
    """Return the place that a user's path or plain URL names."""
    if isinstance(location, RemotePath):
        return location
    text = os.fspath(location)
    if text.startswith("file://") or not (URL.match(text) and "://" in text):
        return Path(text.removeprefix("file://")).expanduser()
    if "::" in text.partition("://")[0] or text.count("://") > 1 or "?" in text:
        raise Error(f"{address(text)}: give a plain URL here, without a chain (::) or a query (?)")
    return RemotePath(text.rstrip("/"))


def is_location(value: object) -> bool:
    """Whether a value is one path or URL, rather than a list of them."""
    return isinstance(value, str | os.PathLike | RemotePath)


def stored_name(place: Place) -> str:
    """Return what a manifest calls a place: its real path, or the public name of its URL."""
    return str(place.resolve()) if isinstance(place, Path) else public_name(place.url)


def local_path(place: Place | None) -> Path | None:
    """Return the place as a path, for a library that can use nothing else. A URL gives None."""
    return place if isinstance(place, Path) else None


def is_slow(place: Place) -> bool:
    """Whether each read takes a request, so that it pays to ask for much at once."""
    return isinstance(place, RemotePath)


def stamp(path: Place) -> str:
    """Return a value that changes when a file is replaced or written to."""
    if isinstance(path, RemotePath):
        return path.stamp()
    status = path.stat()
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


def checksum(path: Place) -> tuple[int, str]:
    """Read a file, and return its size and its XXH128."""
    digest, buffer = xxhash.xxh3_128(), memoryview(bytearray(1 << 19))
    with path.open("rb", buffering=0) as file:
        while count := file.readinto(buffer):  # type: ignore[attr-defined]
            digest.update(buffer[:count])
        return file.tell(), digest.hexdigest()


def names_in(folder: Place) -> list[str]:
    """List a folder, if it is there. At a URL this gives only its files, so that one request tells."""
    return _without_locks(folder.sizes()) if isinstance(folder, RemotePath) else branches(folder)


def branches(folder: Place) -> list[str]:
    """List the files and folders in a small tree, which another rank may have just removed.

    At a URL, a folder counts only if it has a file below it: some stores go on listing an emptied one.
    """
    if isinstance(folder, RemotePath):
        return _without_locks({path.partition("/")[0] for path in folder.files()})
    try:
        return _without_locks(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def _without_locks(names: Iterable[str]) -> list[str]:
    return [name for name in names if not name.startswith(LOCK_PREFIX)]


def files_below(folder: Place) -> list[str]:
    """List the files at any depth below a folder, by their paths from it."""
    if isinstance(folder, RemotePath):
        return folder.files()
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return [path.relative_to(folder).as_posix() for path in paths]


def sizes_in(folder: Place, names: Iterable[str]) -> dict[str, int]:
    """Return the size of each of `names` that is a file right in `folder`. A URL is listed once."""
    if isinstance(folder, RemotePath):
        listed = folder.sizes()
        return {name: listed[name] for name in names if name in listed}
    found = ((name, platform.status(folder / name)) for name in names)
    return {name: status.st_size for name, status in found if status and stat.S_ISREG(status.st_mode)}


def is_folder(place: Place) -> bool:
    """Whether a folder is there. At a URL it must have a file below it."""
    return place.is_dir() if isinstance(place, Path) else bool(place.files())


def require_shared(folder: Place) -> None:
    """Raise an `Error` on a node that cannot see the folder which the job has made."""
    if isinstance(folder, Path) and not folder.is_dir():
        raise Error(f"{folder} is missing here: it must be on a file system that all nodes share")


def remove_file(path: Place) -> None:
    """Remove a file, if it is there."""
    if isinstance(path, Path):
        platform.remove(path)
    else:
        path.unlink(missing_ok=True)


def remove_empty_folder(folder: Place) -> None:
    """Remove a folder if it holds nothing. One that is absent, full or out of reach is no error."""
    with suppress(OSError):
        folder.rmdir()


def remove_tree(folder: Place) -> None:
    """Remove one of bytemill's own work folders, with all that it holds."""
    if isinstance(folder, Path):
        shutil.rmtree(folder, ignore_errors=True)
    else:
        folder.remove_tree()


def remove_partials(work: Place) -> None:
    """Remove the half-written files from a work folder that no other run uses."""
    for name in branches(work) if isinstance(work, Path) else ():
        if name.endswith(PARTIAL):
            remove_file(work / name)


def publish(local: Path, target: Place) -> None:
    """Move a finished file to where it belongs. It appears there whole, or not at all."""
    if isinstance(target, Path):
        platform.replace(local, target)
    else:
        target.upload(local)
        local.unlink()


def write_bytes(target: Place, data: bytes, *, durable: bool = False, work: Place | None = None) -> None:
    """Write a file whole, or not at all. With `work`, a kill leaves its remains in that folder."""
    if isinstance(target, RemotePath):
        target.write_bytes(data)
    else:
        with atomic_write(target, durable=durable, staging=local_path(work)) as file:
            file.write(data)


@contextmanager
def writing(target: Place, when_whole: Callable[[Path, Place], None] | None = None) -> Iterator[BinaryIO]:
    """Do as `atomic_write` does, for any place. What a killed run left of the same file is removed."""
    if isinstance(target, Path):
        remove_partials_of(target)
        with atomic_write(target, when_whole=when_whole) as file:
            yield file
        return
    with temporary_folder() as folder:
        with (folder / "upload").open("wb") as file:
            yield file
        if when_whole:
            when_whole(folder / "upload", target)
        target.upload(folder / "upload")


@contextmanager
def scratch(work: Place) -> Iterator[Path]:
    """Yield a local folder for the files that are being written for `work`, from which `publish` moves them.

    For a URL it is a temporary folder.
    """
    if isinstance(work, Path):
        yield work
    else:
        with temporary_folder(purpose=str(work)) as folder:
            yield folder


def temporary_file(near: Place) -> BinaryIO:
    """Open a file without a name: in that folder, or for a URL in the system's temporary one."""
    return cast(BinaryIO, tempfile.TemporaryFile(dir=local_path(near)))  # noqa: SIM115
