"""Turning paths, folders, globs and URLs into a list of files."""

import glob
import io
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

from msgspec import Struct

from bytemill.errors import Error

STANDARD_INPUT = "-"
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+(://|::)")
# What the file systems of fsspec call the value that changes when a file does.
_STAMPS = ("ETag", "etag", "generation", "blob_id", "mtime", "LastModified", "last_modified", "created")


class File(Struct, frozen=True):
    name: str  # as the user would write it
    location: str  # an absolute path or a URL, which means the same in any process
    size: int | None  # None for a pipe, which can be read only once
    stamp: str = ""

    @property
    def remote(self) -> bool:
        return _URL.match(self.location) is not None

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        if self.location == STANDARD_INPUT:
            with open(0, "rb", closefd=False) as stream:
                yield stream
        elif self.remote:
            with _remote_errors(self.name):
                system, path = _file_system(self.location)
                system.invalidate_cache()
                remote = system.open(path, "rb")
            with remote:
                if self.size is not None and getattr(remote, "size", None) not in (None, self.size):
                    raise Error(f"{self.name} has changed since the corpus was opened")
                yield cast(BinaryIO, io.BufferedReader(_RemoteFile(remote, self.name)))
        else:
            with _local_errors(self.name):
                stream = open(self.location, "rb")  # noqa: SIM115
            with stream:
                if self.size is not None and _local_file(self.name, self.location) != self:
                    raise Error(f"{self.name} has changed since the corpus was opened")
                yield stream


def find_files(path: str) -> list[File]:
    """The files that `path` stands for, in order of name. Folders' hidden entries are left out."""
    if path == STANDARD_INPUT:
        return [File("standard input", STANDARD_INPUT, None)]
    if _URL.match(path):
        with _remote_errors(path):
            files = _remote_files(path)
    else:
        with _local_errors(path):
            pattern = not os.path.lexists(path) and glob.has_magic(path)
            matches = glob.glob(os.path.expanduser(path), recursive=True) if pattern else [path]
            names = {name for match in matches for name in _walk(os.path.expanduser(match))}
            files = [_local_file(name, os.path.abspath(name)) for name in sorted(names)]
    if not files:
        raise Error(f"{path}: no files found")
    return files


def _walk(path: str, parents: tuple[str, ...] = ()) -> Iterator[str]:
    if not os.path.isdir(path):
        yield os.path.normpath(path) if ".." not in path else path
    elif (real := os.path.realpath(path)) not in parents:  # a link may lead back up
        for name in os.listdir(path):
            if not name.startswith("."):
                yield from _walk(os.path.join(path, name), (*parents, real))


def _local_file(name: str, location: str) -> File:
    status = os.stat(location)
    if not stat.S_ISREG(status.st_mode):
        return File(name, location, None)
    return File(name, location, status.st_size, str(status.st_mtime_ns))


def _file_system(url: str) -> tuple[Any, str]:
    import fsspec

    return cast(tuple[Any, str], fsspec.core.url_to_fs(url))


def _remote_files(url: str) -> list[File]:
    system, path = _file_system(url)
    system.invalidate_cache()
    # In a web address, "?" starts the query.
    pattern = glob.has_magic(path.partition("?")[0] if url.startswith("http") else path)
    found = {}
    for match, info in (system.glob(path, detail=True) if pattern else {path: system.info(path)}).items():
        if info["type"] != "directory":
            found[match] = info
            continue
        for name, entry in system.find(match, detail=True).items():
            if "/." not in name[len(match.rstrip("/")) :] and not name.endswith("/"):
                found[name] = entry
    _, chained, outer = url.partition("::")
    files = []
    for name, info in sorted(found.items()):
        location = url if name == path else system.unstrip_protocol(name) + chained + outer
        stamp = next((str(info[key]) for key in _STAMPS if info.get(key)), "")
        files.append(File(location, location, info.get("size"), stamp))
    return files


@contextmanager
def _local_errors(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"{error.filename or name}: {error.strerror}") from error


@contextmanager
def _remote_errors(name: str) -> Iterator[None]:
    """Each file system raises the exceptions of its own client library, which share no base."""
    try:
        yield
    except FileNotFoundError as error:
        raise Error(f"{name}: No such file or directory") from error
    except Exception as error:
        raise Error(f"{name}: {str(error) or type(error).__name__}") from error


class _RemoteFile(io.RawIOBase):
    """A file of fsspec whose failures are `Error`s."""

    def __init__(self, file: Any, name: str) -> None:
        self._file = file
        self._name = name

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return bool(self._file.seekable())

    def tell(self) -> int:
        return int(self._file.tell())

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with _remote_errors(self._name):
            return int(self._file.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        with _remote_errors(self._name):
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
