"""Turning paths, folders, globs and URLs into a list of files."""

import glob
import io
import os
import re
import stat
import time
import weakref
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, cast

from msgspec import Struct

from bytemill.errors import Error
from bytemill.storage.urls import URL, without_passwords
from bytemill.support.platform import with_forward_slashes

STANDARD_INPUT = "-"
# What the file systems of fsspec call the value that changes when a file does.
_STAMPS = ("ETag", "etag", "generation", "blob_id", "mtime", "LastModified", "last_modified", "created")
# The links of a chained URL that keep a copy of a file, and have no path of their own.
_CACHES = re.compile(r"(?:(?:simplecache|filecache|blockcache|cached)(?:://)?::)*")
# These file systems list a file's whole folder to open it, so a listing is kept for so many seconds.
_LISTING_LIFETIMES = {"hf": 60, "ftp": 60}
_listed_at: "weakref.WeakKeyDictionary[Any, float]" = weakref.WeakKeyDictionary()


class File(Struct, frozen=True):
    name: str  # as the user would write it, but without a password
    location: str  # an absolute path or a URL, which means the same in any process
    size: int | None  # None for a pipe, which can be read only once
    stamp: str = ""

    @property
    def remote(self) -> bool:
        return URL.match(self.location) is not None

    @property
    def path(self) -> str:
        """The name with forward slashes, and without a URL's query or the other links of its chain."""
        if self.remote:
            return _split_chain(self.name)[1].partition("?")[0]
        return with_forward_slashes(self.name)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        if self.location == STANDARD_INPUT:
            with open(0, "rb", closefd=False) as stream:
                yield stream
        elif self.remote:
            with _remote_errors(self.name):
                # `system` has to outlive the file: that of an archive closes it when it is freed.
                system, path = _file_system(self.location)
                _forget_old_listings(system, self.location)
                remote = system.open(path, "rb")
            with remote:
                if self.size is not None and getattr(remote, "size", None) not in (None, self.size):
                    raise Error(f"{self.name} has changed since the corpus was opened")
                yield cast(BinaryIO, io.BufferedReader(_RemoteFile(remote, self.name)))
        else:
            with _local_errors(self.name):
                stream = open(self.location, "rb")  # noqa: SIM115
            with stream:
                self.check_unchanged(stream)
                try:
                    yield stream
                except Error:
                    self.check_unchanged(stream)  # a change is the real cause of whatever went wrong
                    raise
                self.check_unchanged(stream)

    def check_unchanged(self, stream: BinaryIO) -> None:
        """Raises an error if the local file that `stream` reads has been written to since it was listed."""
        if self.size is not None and not self.remote and not self._matches(os.fstat(stream.fileno())):
            raise Error(f"{self.name} has changed since the corpus was opened")

    def was_rewritten(self) -> bool:
        """Whether a local file's name stands for other contents than when it was listed."""
        try:
            return self.size is not None and not self.remote and not self._matches(os.stat(self.location))
        except OSError:
            return False  # a script may well delete the inputs that have been read

    def _matches(self, status: os.stat_result) -> bool:
        return (status.st_size, str(status.st_mtime_ns)) == (self.size, self.stamp)


class Part(Struct, frozen=True):
    """A file, or the records between the first boundaries after its bytes `start` and `stop`."""

    file: File
    start: int = 0
    stop: int | None = None

    @property
    def size(self) -> int:
        return (self.stop or self.file.size or 0) - self.start


class Folder(Struct, frozen=True):
    """The folder of a listed file, in which to look for files that the listing may lack."""

    location: str
    outer: str = ""  # the further links of a chained URL

    @classmethod
    def of(cls, file: File) -> "Folder":
        if not file.remote:
            return cls(with_forward_slashes(os.path.dirname(file.location)))
        caches, link, outer = _split_chain(file.location)
        return cls(caches + link.rpartition("/")[0], outer)

    @property
    def parent(self) -> "Folder":
        return Folder(self.location.rpartition("/")[0], self.outer)

    def files(self, name: str) -> list[File]:
        """The regular files at or below `name`. A running job may remove any of them at any moment."""
        path, found = f"{self.location}/{name}{self.outer}", []
        if URL.match(path):
            with suppress(Error):
                found = find_files(path)
        else:
            below = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
            for location in (path, *below):
                with suppress(OSError):
                    found.append(_local_file(location, location))
        return [file for file in found if file.size is not None]


def is_named(file: File, path: str) -> bool:
    """Whether `path` is the file's own, rather than a folder or a glob that it was found in."""
    return file.location in (path, os.path.abspath(os.path.expanduser(path)))


def find_files(path: str) -> list[File]:
    """The files that `path` stands for, in order of name. Folders' hidden entries are left out."""
    if path == STANDARD_INPUT:
        return [File("standard input", STANDARD_INPUT, None)]
    if URL.match(path):
        with _remote_errors(path):
            files = _remote_files(path)
    else:
        with _local_errors(path):
            pattern = not os.path.lexists(path) and glob.has_magic(path)
            matches = glob.glob(os.path.expanduser(path), recursive=True) if pattern else [path]
            names = {name for match in matches for name in _walk(os.path.expanduser(match))}
            files = [
                _local_file(name, os.path.abspath(name)) for name in sorted(names, key=with_forward_slashes)
            ]
    if not files:
        raise Error(f"{without_passwords(path)}: no files found")
    return files


def identity(location: str) -> Hashable:
    """A value that all the paths of one file share, through links and mounts too."""
    if URL.match(location):
        _, link, outer = _split_chain(location)
        if outer or not link.startswith("file://"):
            return link + outer
        location = link.removeprefix("file://")
    try:
        status = os.stat(location)
    except OSError:
        return location
    # Some file systems number no files.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(location)


def repeated(files: Sequence[File]) -> list[tuple[File, File]]:
    """Each file that has occurred before, after its first occurrence. Empty files and pipes do not count."""
    # Only files that look alike cost a system call. A file:// URL has another kind of stamp than a path.
    stamped = not any("file://" in file.location for file in files)
    looks = [(file.size, stamped and file.stamp) for file in files]
    alike = Counter(looks)
    first: dict[Hashable, File] = {}
    found = []
    for file, look in zip(files, looks, strict=True):
        if file.size and alike[look] > 1:
            if (key := identity(file.location)) in first:
                found.append((first[key], file))
            first.setdefault(key, file)
    return found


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


def _split_chain(url: str) -> tuple[str, str, str]:
    """A chained URL's link that names files, between what stands before it and after it.

    "simplecache::zip://*.txt::s3://b/a.zip" gives "simplecache::", "zip://*.txt" and "::s3://b/a.zip".
    """
    caches = cast(re.Match[str], _CACHES.match(url))[0]
    link, chained, outer = url[len(caches) :].partition("::")
    return caches, link, chained + outer


def _forget_old_listings(system: Any, url: str) -> None:
    """An old listing would hide that a file's size has changed."""
    lifetime = _LISTING_LIFETIMES.get(_split_chain(url)[1].partition("://")[0], 0)
    now = time.monotonic()
    if now - _listed_at.setdefault(system, now) >= lifetime:
        system.invalidate_cache()
        _listed_at[system] = now


def _url_of(name: str, system: Any, url: str) -> str:
    """The URL of a file that was listed under `url`, given the name that its file system has for it."""
    caches, link, outer = _split_chain(url)
    # The names of ftp, sftp, hdfs and others leave out the host, and those of abfs the account.
    if server := re.match(r"[^:/]+://([^/]+)", link):
        root = system._strip_protocol(server[0] + "/").rstrip("/")
        if server[1] not in root and name.startswith(root):
            return f"{caches}{server[0]}/{name[len(root) :].lstrip('/')}{outer}"
    return f"{caches}{(system.fs if caches else system).unstrip_protocol(name)}{outer}"


def _remote_files(url: str) -> list[File]:
    system, path = _file_system(url)
    system.invalidate_cache()
    _listed_at[system] = time.monotonic()
    # In a web address, "?" starts the query.
    pattern = glob.has_magic(path.partition("?")[0] if path.startswith("http") else path)
    found = {}
    for match, info in (system.glob(path, detail=True) if pattern else {path: system.info(path)}).items():
        if info["type"] != "directory":
            found[match] = info
            continue
        for name, entry in system.find(match, detail=True).items():
            if "/." not in name[len(match.rstrip("/")) :] and not name.endswith("/"):
                found[name] = entry
    files = []
    for name, info in sorted(found.items()):
        location = url if name == path else _url_of(name, system, url)
        stamp = next((str(info[key]) for key in _STAMPS if info.get(key)), "")
        files.append(File(without_passwords(location), location, info.get("size"), stamp))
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
    except Exception as error:
        cause = "No such file or directory" if isinstance(error, FileNotFoundError) else str(error)
        # The client's own exception is not chained, since a traceback would show the URL in it.
        raise Error(without_passwords(f"{name}: {cause or type(error).__name__}")) from None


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
