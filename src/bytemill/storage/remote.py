"""Files and folders at a URL. No other module calls fsspec."""

import errno
import glob
import os
import posixpath
import re
import shutil
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

from bytemill.errors import Error
from bytemill.storage.download import Download
from bytemill.storage.names import WORK
from bytemill.storage.urls import address, split_chain, split_query, without_secrets_of

# These have no folders. Making one would create the bucket, and removing one can delete it.
_OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "abfs", "abfss", "az", "oss", "oci", "hf"}
# Their `rmdir` is known to refuse a folder that holds something. That of hdfs removes all of it.
_CAREFUL_RMDIR = {"file", "ftp", "memory", "sftp", "smb"}
# These show a file while it is being written, and can rename one.
_SHOWING_PARTS = {"ftp", "hdfs", "sftp", "ssh"}
# These list a file's whole folder to open it, so for reading, a listing is kept for so many seconds.
_LISTING_LIFETIMES = {"hf": 60, "ftp": 60}
_listed_at: "weakref.WeakKeyDictionary[Any, float]" = weakref.WeakKeyDictionary()
# What file systems call the value that changes when a file does. Those of the second row are spelled
# differently in a listing and for a single file, so they cannot be compared when the file is opened.
_TAGS = ("ETag", "etag", "generation", "blob_id", "mtime")
_TIMES = ("LastModified", "last_modified", "created")
# By default, s3fs holds ten parts of 50 MiB in memory for each upload.
_S3_UPLOAD = {"chunksize": 16 << 20, "max_concurrency": 4}
_REMOVALS_AT_ONCE = 16


class RemoteError(OSError):
    """Whatever went wrong at a URL. The clients' own exceptions share no base, and may hold a secret."""


class _AbsentError(RemoteError, FileNotFoundError):
    pass


class _DeniedError(RemoteError, PermissionError):
    pass


@contextmanager
def remote_errors() -> Iterator[None]:
    """Turn a failure at a URL into an `Error`. This is a decorator too."""
    try:
        yield
    except RemoteError as error:
        raise Error(f"{error.filename}: {error.strerror}") from None


class Status(NamedTuple):
    st_size: int


class Listed(NamedTuple):
    url: str
    size: int | None
    stamp: str  # changes when the file does; empty if the store has nothing of the kind


@dataclass(frozen=True, repr=False)
class RemotePath:
    """A file or a folder at a URL, with the few methods of a `Path` that jobs need.

    It prints without its secrets, and takes no character of its name for a wildcard, except in `find`.
    """

    url: str

    def __str__(self) -> str:
        return address(self.url)

    def __repr__(self) -> str:
        return f"RemotePath({str(self)!r})"

    def _with_path(self, change: Callable[[str], str]) -> "RemotePath":
        caches, link, outer = split_chain(self.url)
        link, query = split_query(link)
        return RemotePath(caches + change(link) + query + outer)

    def __truediv__(self, name: str) -> "RemotePath":
        return self._with_path(lambda path: f"{path}/{name}") if name else self

    @property
    def name(self) -> str:
        return split_query(split_chain(self.url)[1])[0].rpartition("/")[2]

    @property
    def parent(self) -> "RemotePath":
        return self._with_path(lambda path: path.rpartition("/")[0])

    @property
    def scheme(self) -> str:
        return split_chain(self.url)[1].partition("://")[0]

    @property
    def has_folders(self) -> bool:
        return self.scheme not in _OBJECT_STORES

    @property
    def _chained(self) -> bool:
        return split_chain(self.url)[1] != self.url

    def absolute(self) -> "RemotePath":
        return self

    resolve = absolute

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turn a client's exception into a `RemoteError`, whose traceback does not show the other."""
        try:
            yield
        except (Error, RemoteError):
            raise
        except Exception as error:
            cause = without_secrets_of(self.url, str(error)) or type(error).__name__
            if isinstance(error, FileNotFoundError):
                # s3fs has no type of its own for a missing bucket, and its words are the better ones.
                cause = cause if "bucket does not" in cause else os.strerror(errno.ENOENT)
                raise _AbsentError(errno.ENOENT, cause, str(self)) from None
            kind = _DeniedError if isinstance(error, PermissionError) else RemoteError
            raise kind(errno.EIO, cause, str(self)) from None

    @contextmanager
    def _system(self, *, fresh: bool = True) -> Iterator[tuple[Any, str]]:
        """Yield the file system and this path in it. With `fresh`, it trusts no earlier listing.

        fsspec keeps a client for each process, so asking every time is cheap, and safe after a fork.
        """
        import fsspec

        with self.errors():
            plain = self.has_folders or self._chained or self.scheme == "hf"
            system, path = fsspec.core.url_to_fs(self.url, **({} if plain else {"use_listings_cache": False}))
            now = time.monotonic()
            if fresh or now - _listed_at.setdefault(system, now) >= _LISTING_LIFETIMES.get(self.scheme, 0):
                _listed_at[system] = now
                if self.scheme == "hf" and not self._chained:
                    system.dircache.clear()  # `invalidate_cache` would forget that the repository exists
                else:
                    system.invalidate_cache()
            yield system, path

    def _info(self, *, fresh: bool = True) -> dict[str, Any]:
        with self._system(fresh=fresh) as (system, path):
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

    def stat(self) -> Status:
        return Status(int(self._info()["size"]))

    def sizes(self) -> dict[str, int]:
        """Return the files right in this folder, by name."""
        with suppress(FileNotFoundError), self._system() as (system, path):
            files = (entry for entry in system.ls(path, detail=True) if entry["type"] == "file")
            return {posixpath.basename(entry["name"]): int(entry["size"]) for entry in files}
        return {}

    def files(self, *, folders: bool = False) -> list[str]:
        """Return the files at any depth below this folder, by their paths from it."""
        with suppress(FileNotFoundError), self._system() as (system, path):
            start = posixpath.join(path.strip("/"), "")
            names = (name.lstrip("/") for name in system.find(path, withdirs=folders))
            return [name[len(start) :] for name in names if name.startswith(start) and name[-1:] not in "/"]
        return []

    def find(self) -> list[Listed]:
        """List this file, or this folder without its hidden entries, or what this glob matches."""
        with self._system() as (system, path):
            found = {}
            for match, info in _matches(system, path).items():
                if info["type"] != "directory":
                    found[match] = info
                    continue
                for name, entry in system.find(match, detail=True).items():
                    if "/." not in name[len(match.rstrip("/")) :] and not name.endswith("/"):
                        found[name] = entry
            return [
                Listed(
                    self.url if name == path else self._url_of(name, system),
                    info.get("size"),
                    _stamp(info, _TAGS + _TIMES),
                )
                for name, info in sorted(found.items())
            ]

    def _url_of(self, name: str, system: Any) -> str:
        """Return the URL of a file that was listed here, given the name that its file system has for it."""
        caches, link, outer = split_chain(self.url)
        # The names of ftp, sftp, hdfs and others leave out the host, and those of abfs the account.
        if server := re.match(r"[^:/]+://([^/]+)", link):
            root = system._strip_protocol(server[0] + "/").rstrip("/")
            if server[1] not in root and name.startswith(root):
                return f"{caches}{server[0]}/{name[len(root) :].lstrip('/')}{outer}"
        return f"{caches}{(system.fs if caches else system).unstrip_protocol(name)}{outer}"

    def read_bytes(self) -> bytes:
        with self._system() as (system, path):
            return bytes(system.cat_file(path))

    def stamp(self, *, fresh: bool = True) -> str:
        """Return a value that changes when the file does."""
        info = self._info(fresh=fresh)
        return _stamp(info, _TAGS + _TIMES) or f"{info.get('size')} {info.get('modify')}"  # ftp's name

    def read_ranges(self, starts: Sequence[int], stops: Sequence[int], stamp: str = "") -> list[bytes]:
        """Read several runs of the file, at once where the file system can do that.

        With `stamp`, it is an `Error` if the file no longer has that.
        """
        if stamp and self.scheme in ("s3", "s3a"):
            # Any failure is left to the general way, which tries again and finds the cause.
            with suppress(RemoteError), self._system() as (system, path):
                return _read_from_s3(system, path, starts, stops, stamp)
        try:
            if self.scheme in _LISTING_LIFETIMES:
                with suppress(RemoteError):  # The kept listing may be older than the file.
                    return self._read_ranges(starts, stops, fresh=False)
            return self._read_ranges(starts, stops, fresh=True)
        finally:
            if stamp and self.stamp(fresh=False) != stamp and self.stamp() != stamp:
                raise Error(f"{self} has been replaced since it was opened; open it again")

    def _read_ranges(self, starts: Sequence[int], stops: Sequence[int], *, fresh: bool) -> list[bytes]:
        with self._system(fresh=fresh) as (system, path):
            if system.async_impl:
                found: list[bytes] = system.cat_ranges([path] * len(starts), list(starts), list(stops))
            else:
                with self._open_exact(system, path) as file:
                    found = [_read_at(file, *run) for run in zip(starts, stops, strict=True)]
            for data, start, stop in zip(found, starts, stops, strict=True):
                if isinstance(data, Exception):
                    raise data
                if len(data) != stop - start:
                    raise ValueError("it became shorter while it was being read")
            return found

    def _open_exact(self, system: Any, path: str) -> Any:
        """Open a file that fetches just what is read. s3fs and adlfs would add 50 MiB to each request."""
        return system.open(path, "rb", **({} if self._chained else {"cache_type": "none"}))

    def open(self, mode: str = "rb", buffering: int = -1, *, fresh: bool = True) -> BinaryIO:
        """Open the file for reading. Without `fresh`, a listing of the last minute may say what is there."""
        assert mode == "rb"
        return cast(BinaryIO, self._download(self.errors, fresh)[0])

    @contextmanager
    def open_listed(self, size: int | None, stamp: str, changed: Error) -> Iterator[BinaryIO]:
        """Read the file as it was listed, or raise `changed`. Every failure is an `Error`."""

        @contextmanager
        def errors() -> Iterator[None]:
            with remote_errors(), self.errors():
                yield

        def check(info: dict[str, Any]) -> None:
            tag = _stamp(info, _TAGS)
            resized = size is not None and info.get("size") not in (None, size)
            if resized or (tag and stamp and tag.strip('"') != stamp.strip('"')):
                raise changed

        def check_again() -> None:
            with suppress(RemoteError):  # a script may well delete the inputs that have been read
                check(self._info(fresh=False))

        with errors():
            download, info = self._download(errors, fresh=False)
        with download:
            check(info)
            if stamp and not _stamp(info, _TAGS + _TIMES):
                check_again()
            try:
                yield cast(BinaryIO, download)
            except Error:
                check_again()  # a change is the real cause of whatever went wrong
                raise
            if download.requests > 1:
                check_again()

    def _download(self, errors: Callable[[], Any], fresh: bool) -> tuple[Download, dict[str, Any]]:
        """Open the file. Returns it, and what the store said of it meanwhile."""
        with self._system(fresh=fresh) as (system, path), ExitStack() as stack:
            file = stack.enter_context(self._open_exact(system, path))
            size, seekable = getattr(file, "size", None), bool(file.seekable())
            if seekable and not isinstance(size, int):  # as for a cached copy, SFTP or a member of a tar
                file.seek(0, os.SEEK_END)
                size = file.tell()
            info = getattr(file, "details", None) or {"size": size}
            opened = stack.pop_all()

        def fetch(start: int, stop: int) -> bytes:
            nonlocal file
            with errors():
                try:
                    return _read_at(file, start, stop) if seekable else bytes(file.read(stop - start))
                except ValueError:
                    if self.scheme not in ("http", "https"):
                        raise
                # This web server sends only whole files.
                file = opened.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                with system.open(path, "rb", block_size=0) as stream:
                    shutil.copyfileobj(stream, file)
                return _read_at(file, start, stop)

        # `fetch` keeps `system` alive. That of an archive closes its files when it is freed.
        return Download(fetch, size, seekable, opened.close), info

    def write_bytes(self, data: bytes) -> None:
        self._write(data)

    def upload(self, local: Path) -> None:
        self._write(local)

    def _write(self, content: bytes | Path) -> None:
        """Store a whole file. If that is stopped, none of it shows under this name."""
        self.parent.mkdir()
        with self._system() as (system, path):
            if self.scheme == "hf":
                _commit_to_hub(system, path, content)
            elif self.scheme in _SHOWING_PARTS and not self.name.startswith("."):
                # A run that goes on after a kill writes the same name, and so leaves no stray file.
                partial = posixpath.join(posixpath.dirname(path), f".{self.name}.partial")
                _store(system, partial, content)
                try:
                    system.mv(partial, path)
                except Exception:  # Another rank has moved it, or this server renames over no file.
                    _store(system, path, content)
                    (self.parent / posixpath.basename(partial)).unlink()
            else:
                _store(system, path, content)

    def touch(self) -> None:
        self.write_bytes(b"")

    def unlink(self, missing_ok: bool = True) -> None:
        # Only `rm_file` takes a name as it is: `rm` expands wildcards.
        if (not self.has_folders and self.scheme != "hf") or self.is_file():
            with suppress(FileNotFoundError), self._system() as (system, path):
                system.rm_file(path)

    def mkdir(self, parents: bool = True, exist_ok: bool = True) -> None:
        if self.has_folders:
            with self._system() as (system, path):
                system.makedirs(path, exist_ok=True)

    def rmdir(self) -> None:
        """Remove the folder if it is empty.

        A file may arrive just after the listing. So where `rmdir` might take that along, only bytemill's
        own work folders are removed.
        """
        if not self.has_folders:
            return
        with self._system() as (system, path):
            protocols = [system.protocol] if isinstance(system.protocol, str) else system.protocol
            if (_CAREFUL_RMDIR.intersection(protocols) or WORK in path.split("/")) and not system.ls(path):
                system.rmdir(path)

    def remove_tree(self) -> None:
        """Remove each file below this folder by its name, and then the folders that are empty."""
        from concurrent.futures import ThreadPoolExecutor

        files = [self / name for name in self.files()]
        with self._system() as (system, path):
            if files and self.scheme == "hf" and not glob.has_magic(path):
                system.rm(path, recursive=True)  # one commit, and not one for each file
            elif system.async_impl:
                with ThreadPoolExecutor(_REMOVALS_AT_ONCE) as pool:
                    list(pool.map(RemotePath.unlink, files))
            else:
                for file in files:
                    file.unlink()
        if self.has_folders:
            for name in sorted(["", *self.files(folders=True)], reverse=True):
                with suppress(OSError):
                    (self / name).rmdir()


def _matches(system: Any, path: str) -> dict[str, dict[str, Any]]:
    """Return what a path names, or else what it matches. Brackets that match nothing are part of a name."""
    name = split_query(path)[0] if "://" in path else path  # web addresses keep their scheme
    if not glob.has_magic(name):
        return {path: system.info(path)}
    if "*" not in name:
        with suppress(FileNotFoundError):
            return {path: system.info(path)}
    found: dict[str, dict[str, Any]] = system.glob(path, detail=True)
    if not found and "[" in name:
        found = system.glob(path.replace("[", "[[]"), detail=True)
    return found


def _stamp(info: dict[str, Any], keys: Sequence[str]) -> str:
    return next((str(info[key]) for key in keys if info.get(key)), "")


def _read_at(file: Any, start: int, stop: int) -> bytes:
    file.seek(start)
    return bytes(file.read(stop - start))


def _read_from_s3(
    system: Any, path: str, starts: Sequence[int], stops: Sequence[int], tag: str
) -> list[bytes]:
    """Read runs of the object whose ETag is `tag`. Each answer names its own, which saves asking for it."""
    import asyncio

    from fsspec.asyn import sync

    bucket, key, _ = system.split_path(path)

    async def read(start: int, stop: int) -> bytes:
        answer = await system._call_s3(
            "get_object", Bucket=bucket, Key=key, Range=f"bytes={start}-{stop - 1}"
        )
        try:
            data: bytes = await answer["Body"].read()
        finally:
            answer["Body"].close()
        if answer["ETag"] != tag or len(data) != stop - start:
            raise ValueError("it has changed")
        return data

    async def read_all() -> list[bytes]:
        return await asyncio.gather(*map(read, starts, stops))

    return cast(list[bytes], sync(system.loop, read_all))


def _store(system: Any, path: str, content: bytes | Path) -> None:
    from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

    def has_own(method: str) -> bool:
        return system.async_impl or getattr(type(system), method) is not getattr(AbstractFileSystem, method)

    if isinstance(content, bytes) and has_own("pipe_file"):
        system.pipe_file(path, content)
    elif isinstance(content, Path) and has_own("put_file"):
        system.put_file(str(content), path, **(_S3_UPLOAD if "s3" in system.protocol else {}))
    else:
        # fsspec's own two methods close the file after a failure, and closing commits it.
        source = content.open("rb") if isinstance(content, Path) else BytesIO(content)
        with source, system.open(path, "wb") as file:
            try:
                shutil.copyfileobj(source, file, 4 << 20)
            except BaseException:
                if isinstance(file, AbstractBufferedFile):
                    file.closed = True
                raise


def _commit_to_hub(system: Any, path: str, content: bytes | Path) -> None:
    """Upload in one call. The file system's own way leaves a copy in the temporary folder after a kill."""
    from huggingface_hub import HfApi

    api, place = HfApi(endpoint=system.endpoint, token=system.token), system.resolve_path(path)
    if hasattr(place, "bucket_id"):
        api.batch_bucket_files(place.bucket_id, add=[(content, place.path)])
    else:
        api.upload_file(
            path_or_fileobj=content,
            path_in_repo=place.path_in_repo,
            repo_id=place.repo_id,
            repo_type=place.repo_type,
            revision=place.revision,
        )
    system.dircache.clear()
