"""Where a job's files live: on a disk, or at a URL of fsspec.

A `Place` is a `Path`, or a `RemotePath` with the few methods of one that jobs need. What the two do
differently is a function here. On a disk a file becomes whole by being renamed. An object store has no
rename, but shows an object only once all of it has been uploaded. So a file for a URL is finished on the
local disk, and then uploaded under its final name.
"""

import errno
import hashlib
import io
import os
import posixpath
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

from bytemill.errors import Error
from bytemill.storage.files import atomic_write
from bytemill.storage.urls import URL, without_passwords
from bytemill.support import platform

# These have no folders, and making one would create the bucket.
_OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "abfs", "az", "oss"}
_READ_SIZE = 4 << 20
# By default, s3fs holds ten parts of 50 MiB in memory for each upload.
_S3_UPLOAD = {"chunksize": 16 << 20, "max_concurrency": 4}


class RemoteError(OSError):
    """Whatever went wrong at a URL. The clients' own exceptions share no base, and may hold a password."""


class _AbsentError(RemoteError, FileNotFoundError):
    pass


class _Status(NamedTuple):
    st_size: int


@dataclass(frozen=True, repr=False)
class RemotePath:
    """A file or a folder at a URL. It prints without its password, and never trusts an earlier listing."""

    url: str

    def __str__(self) -> str:
        return without_passwords(self.url)

    def __repr__(self) -> str:
        return f"RemotePath({str(self)!r})"

    def __truediv__(self, name: str) -> "RemotePath":
        return RemotePath(f"{self.url}/{name}") if name else self

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def parent(self) -> "RemotePath":
        return RemotePath(self.url.rpartition("/")[0])

    @property
    def has_folders(self) -> bool:
        return self.url.partition("://")[0] not in _OBJECT_STORES

    def absolute(self) -> "RemotePath":
        return self

    resolve = absolute

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            cause = str(error) if "bucket does not" in str(error) else os.strerror(errno.ENOENT)
            raise _AbsentError(errno.ENOENT, cause, str(self)) from None
        except Exception as error:
            cause = without_passwords(str(error)) or type(error).__name__
            raise RemoteError(errno.EIO, cause, str(self)) from None

    @contextmanager
    def _system(self) -> Iterator[tuple[Any, str]]:
        """fsspec keeps a client for each process, so asking every time is cheap, and safe after a fork."""
        import fsspec

        with self.errors():
            options = {} if self.has_folders else {"use_listings_cache": False}
            system, path = fsspec.core.url_to_fs(self.url, **options)
            system.invalidate_cache()
            yield system, path

    def _info(self) -> dict[str, Any]:
        with self._system() as (system, path):
            return cast(dict[str, Any], system.info(path))

    def _kind(self) -> str | None:
        try:
            return str(self._info()["type"])
        except FileNotFoundError:
            return None

    def exists(self) -> bool:
        return self._kind() is not None

    def is_file(self) -> bool:
        return self._kind() == "file"

    def is_dir(self) -> bool:
        return self._kind() == "directory"

    def stat(self) -> _Status:
        return _Status(int(self._info()["size"]))

    def sizes(self) -> dict[str, int]:
        """The files right in this folder, by name."""
        with suppress(FileNotFoundError), self._system() as (system, path):
            files = (entry for entry in system.ls(path, detail=True) if entry["type"] == "file")
            return {posixpath.basename(entry["name"]): int(entry["size"]) for entry in files}
        return {}

    def files(self) -> list[str]:
        """The files at any depth below this folder, by their paths from it."""
        with suppress(FileNotFoundError), self._system() as (system, path):
            start = path.strip("/") + "/"
            names = (name.lstrip("/") for name in system.find(path))
            return [name[len(start) :] for name in names if name.startswith(start) and name[-1] != "/"]
        return []

    def read_bytes(self) -> bytes:
        with self._system() as (system, path):
            return bytes(system.cat_file(path))

    def read_ranges(self, starts: Sequence[int], stops: Sequence[int]) -> list[bytes]:
        """Several runs of the file, asked for at once where the file system can do that."""
        with self._system() as (system, path):
            found: list[bytes] = system.cat_ranges([path] * len(starts), list(starts), list(stops))
            for data, start, stop in zip(found, starts, stops, strict=True):
                if isinstance(data, Exception):
                    raise data
                if len(data) != stop - start:
                    raise ValueError("it became shorter while it was being read")
            return found

    def open(self, mode: str = "rb", buffering: int = -1) -> BinaryIO:
        """For reading only."""
        assert mode == "rb"
        return cast(BinaryIO, io.BufferedReader(_Download(self, self.stat().st_size), _READ_SIZE))

    def write_bytes(self, data: bytes) -> None:
        self.parent.mkdir()
        with self._system() as (system, path):
            system.pipe_file(path, data)

    def upload(self, local: Path) -> None:
        self.parent.mkdir()
        with self._system() as (system, path):
            system.put_file(str(local), path, **(_S3_UPLOAD if "s3" in system.protocol else {}))

    def touch(self) -> None:
        self.write_bytes(b"")

    def unlink(self, missing_ok: bool = True) -> None:
        if not self.has_folders or self.exists():
            with suppress(FileNotFoundError), self._system() as (system, path):
                system.rm_file(path)

    def mkdir(self, parents: bool = True, exist_ok: bool = True) -> None:
        if self.has_folders:
            with self._system() as (system, path):
                system.makedirs(path, exist_ok=True)

    def rmdir(self) -> None:
        if self.has_folders:
            with self._system() as (system, path):
                system.rmdir(path)


class _Download(io.RawIOBase):
    """A remote file, read by a request for each range."""

    def __init__(self, path: RemotePath, size: int) -> None:
        self._path, self._size, self._position = path, size, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, (0, self._position, self._size)[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        start, stop = self._position, min(self._size, self._position + len(buffer))
        if stop <= start:
            return 0
        buffer[: stop - start] = self._path.read_ranges([start], [stop])[0]
        self._position = stop
        return stop - start


Place = Path | RemotePath
Location = str | os.PathLike[str] | RemotePath


def locate(location: Location) -> Place:
    if isinstance(location, RemotePath):
        return location
    text = os.fspath(location)
    if text.startswith("file://") or not (URL.match(text) and "://" in text):
        return Path(text.removeprefix("file://")).expanduser()
    if "::" in text.partition("://")[0] or text.count("://") > 1 or "?" in text:
        raise Error(f"{without_passwords(text)}: give a plain URL here, without a chain (::) or a query (?)")
    return RemotePath(text.rstrip("/"))


@contextmanager
def remote_errors() -> Iterator[None]:
    """Turns a failure at a URL into an `Error`. It is a decorator too."""
    try:
        yield
    except RemoteError as error:
        raise Error(f"{error.filename}: {error.strerror}") from None


def names_in(folder: Place) -> list[str]:
    """What a folder holds, if it is there. At a URL these are only its files, so that one request tells."""
    return list(folder.sizes()) if isinstance(folder, RemotePath) else branches(folder)


def branches(folder: Place) -> list[str]:
    """The files and folders in a small tree, which another rank may have just removed.

    At a URL, a folder counts only if it has a file below it: some stores go on listing an emptied one.
    """
    if isinstance(folder, RemotePath):
        return list({path.partition("/")[0] for path in folder.files()})
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def remove_file(path: Place) -> None:
    if isinstance(path, Path):
        platform.remove(path)
    else:
        path.unlink(missing_ok=True)


def remove_tree(folder: Place) -> None:
    if isinstance(folder, Path):
        shutil.rmtree(folder, ignore_errors=True)
    elif names := folder.files():
        with suppress(FileNotFoundError), folder._system() as (system, path):
            if folder.has_folders:
                system.rm(path, recursive=True)
            else:
                system.rm([f"{path}/{name}" for name in names])


def publish(local: Path, target: Place) -> None:
    """Move a finished file to where it belongs. It appears there whole, or not at all."""
    if isinstance(target, Path):
        platform.replace(local, target)
    else:
        target.upload(local)
        local.unlink()


def write_bytes(target: Place, data: bytes, *, durable: bool = False) -> None:
    if isinstance(target, RemotePath):
        target.write_bytes(data)
    else:
        with atomic_write(target, durable=durable) as file:
            file.write(data)


@contextmanager
def writing(target: Place) -> Iterator[BinaryIO]:
    """As `atomic_write`, for any place."""
    if isinstance(target, Path):
        with atomic_write(target) as file:
            yield file
        return
    with tempfile.TemporaryDirectory(prefix="bytemill-") as folder:
        with Path(folder, "upload").open("wb") as file:
            yield file
        target.upload(Path(folder, "upload"))


@contextmanager
def scratch(work: Place) -> Iterator[Path]:
    """A local folder for the files that are being written for `work`, from which `publish` can move them.

    For a URL it is a temporary folder, and whatever a killed run left for the same work is removed.
    """
    if isinstance(work, Path):
        yield work
        return
    prefix = f"bytemill-{hashlib.sha256(os.fsencode(str(work))).hexdigest()[:16]}-"
    for stale in Path(tempfile.gettempdir()).glob(prefix + "*"):
        shutil.rmtree(stale, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def temporary_file(near: Place) -> BinaryIO:
    """A file without a name: in that folder, or for a URL in the system's temporary one."""
    return cast(BinaryIO, tempfile.TemporaryFile(dir=near if isinstance(near, Path) else None))  # noqa: SIM115
