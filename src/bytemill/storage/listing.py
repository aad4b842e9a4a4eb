"""Turning paths, folders, globs and URLs into a list of files."""

import glob
import os
import stat
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from bytemill.errors import Error
from bytemill.storage.remote import RemotePath, remote_errors
from bytemill.storage.urls import URL, address, public_name, split_chain
from bytemill.support.platform import entry_status, with_forward_slashes

STANDARD_INPUT = "-"


class File(Struct, frozen=True, gc=False):
    name: str  # as the user would write it, or the public name of its URL
    location: str  # an absolute path or a URL, which means the same in any process
    size: int | None  # None for a pipe, which can be read only once
    stamp: str = ""

    def __repr__(self) -> str:
        return f"File({self.name!r}, size={self.size})"

    @property
    def remote(self) -> bool:
        return self.location[:1] != "/" and URL.match(self.location) is not None

    @property
    def is_slow(self) -> bool:
        """Whether opening it and each read take a request."""
        return self.remote

    @property
    def is_pipe(self) -> bool:
        """Whether only this process can read it, and only once. A URL of unknown size is no pipe."""
        return self.size is None and not self.remote

    @property
    def local_path(self) -> str | None:
        """Its path, for a library that opens files itself. Only then has `open`'s stream a descriptor."""
        return None if self.size is None or self.remote else self.location

    @property
    def place(self) -> Path | RemotePath:
        return RemotePath(self.location) if self.remote else Path(self.location)

    @property
    def path(self) -> str:
        """The name with forward slashes, and without a URL's secrets or the other links of its chain."""
        if self.location[:1] == "/":  # This is asked several times of each of millions of files.
            return self.name
        return split_chain(address(self.location))[1] if self.remote else with_forward_slashes(self.name)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Read the file. It is an `Error` if it is not as it was listed, or changes meanwhile."""
        if self.location == STANDARD_INPUT:
            with open(0, "rb", closefd=False) as stream:
                yield stream
        elif self.remote:
            with RemotePath(self.location).open_listed(self.size, self.stamp, self._changed()) as download:
                yield download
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
            raise self._changed()

    def was_rewritten(self) -> bool:
        """Whether a local file's name stands for other contents than when it was listed."""
        try:
            return self.size is not None and not self.remote and not self._matches(os.stat(self.location))
        except OSError:
            return False  # a script may well delete the inputs that have been read

    def _changed(self) -> Error:
        return Error(f"{self.name} has changed since the corpus was opened")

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


def is_named(file: File, path: str) -> bool:
    """Whether `path` is the file's own, rather than a folder or a glob that it was found in."""
    return file.location in (path, os.path.abspath(os.path.expanduser(path)))


def find_files(path: str) -> list[File]:
    """List the files that `path` stands for, in order of name. Folders' hidden entries are left out."""
    if path == STANDARD_INPUT:
        return [File("standard input", STANDARD_INPUT, None)]
    if URL.match(path):
        with remote_errors():
            files = [File(public_name(url), url, size, stamp) for url, size, stamp in RemotePath(path).find()]
    else:
        with _local_errors(path):
            files = _local_files(path)
    if not files:
        raise Error(f"{public_name(path)}: no files found")
    return files


def identity(location: str) -> Hashable:
    """A value that all the paths of one file share, through links and mounts too."""
    if URL.match(location):
        _, link, outer = split_chain(location)
        if outer or not link.startswith("file://"):
            return link + outer
        location = link.removeprefix("file://")
    try:
        status = os.stat(location)
    except OSError:
        return location
    # Some file systems number no files.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(location)


def comparable_stamps(location: str, other: str) -> bool:
    """Whether two names of one file give it the same stamp. A path and a file:// URL do not."""
    return bool(URL.match(location)) == bool(URL.match(other))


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


def _local_files(path: str) -> list[File]:
    matches = [os.path.expanduser(path)]
    if not os.path.lexists(matches[0]) and glob.has_magic(path):
        # Brackets that match nothing are part of a name, as in "data[v1]/*.txt".
        patterns = dict.fromkeys([matches[0], matches[0].replace("[", "[[]")])
        matches = next(filter(None, (glob.glob(pattern, recursive=True) for pattern in patterns)), [])
    files: list[File] = []
    for match in matches:
        name = match if ".." in match else os.path.normpath(match)
        location, status = os.path.abspath(name), os.stat(name)
        if stat.S_ISDIR(status.st_mode):
            _walk(name, location, (), files)
        else:
            files.append(_local_file(name, location, status))
    if len(matches) > 1:  # "**" matches a folder and all that is in it
        files = list({file.name: file for file in files}.values())
    files.sort(key=attrgetter("name") if os.sep == "/" else attrgetter("path"))
    return files


def _walk(name: str, location: str, parents: tuple[str, ...], files: list[File]) -> None:
    """Add the files below a folder to `files`. There may be millions, so each costs one system call."""
    if (real := os.path.realpath(name)) in parents:  # a link may lead back up
        return
    names, locations = "" if name == "." else os.path.join(name, ""), os.path.join(location, "")
    with os.scandir(name) as entries:
        for entry in entries:
            if (own := entry.name)[0] == ".":
                continue
            if entry.is_dir():
                _walk(names + own, locations + own, (*parents, real), files)
            else:
                files.append(_local_file(names + own, locations + own, entry_status(entry)))


def _local_file(name: str, location: str, status: os.stat_result) -> File:
    if not stat.S_ISREG(status.st_mode):
        return File(name, location, None)
    return File(name, location, status.st_size, str(status.st_mtime_ns))


@contextmanager
def _local_errors(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"{error.filename or name}: {error.strerror}") from error
