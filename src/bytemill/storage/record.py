"""The one answer to "did bytemill write this file?".

A name only says where to look. A file is ours if

- a manifest or a receipt lists it, or it is that manifest;
- its contents are those of a checkpoint or a tally; or
- it has a mark that still fits its contents: see marks.py.

`shards` and `training` write the first two kinds. The few fields that are read here are the same in every
version.
"""

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Annotated, Any, BinaryIO, TypeVar

import msgspec
from msgspec import Meta, Struct

from bytemill.errors import Error
from bytemill.storage import marks, places
from bytemill.storage.listing import File, identity
from bytemill.storage.names import (
    CHECKPOINT,
    CHECKPOINT_UNIT,
    JOB_KEY,
    KEPT,
    KEPT_SUFFIX,
    MANIFEST,
    SHARD_FILE,
    TALLY_KEY,
    WORK,
)
from bytemill.storage.places import Place

# More files than this with one suffix are the corpus itself, and opening each would hold up the start.
_MOST_OPENED = 100
_USUAL_ENDINGS = {"txt", "json", "jsonl", "ndjson", "csv", "tsv", "parquet", "gz", "zst", "zstd", "xz", "bz2"}
_HEAD = 1 << 16
# A path without any of these is none of ours by its name, which is quick to rule out.
_TELLING = re.compile(rf"-\d{{5}}\.|{MANIFEST}|{CHECKPOINT}|{KEPT}")
_Name = Annotated[str, Meta(pattern=r"^\w[\w.-]*$")]  # so that a record cannot point out of its folder


class _Shard(Struct):
    files: dict[_Name, msgspec.Raw]


class _Receipt(Struct):
    shards: list[_Shard]


class _Manifest(_Receipt):
    version: int
    tokenizer_digest: str
    tokenizer: dict[_Name, msgspec.Raw] | None = None


class _Checkpoint(Struct):
    version: int
    splitting: dict[str, Any]
    corpora: list[str]
    unit_sizes: list[int]


_Record = TypeVar("_Record", bound=Struct)
_Opener = Callable[[], AbstractContextManager[BinaryIO]]


def unfinished_jobs(folder: Place) -> list[Place]:
    """List the work folder of each job that was begun in `folder`."""
    return [folder / WORK / name for name in places.branches(folder / WORK) if JOB_KEY.fullmatch(name)]


def recorded_files(folder: Place) -> set[str]:
    """Name the files of a folder of shards that its receipts or manifest list, and that manifest."""
    names, records = set[str](), list[_Receipt | None]()
    # Receipts are read first, because a job that is finishing removes them after writing its manifest.
    for path in places.files_below(folder / WORK):
        job, *rest = path.split("/")
        if not JOB_KEY.fullmatch(job):
            continue
        if len(rest) == 1 and path.endswith(KEPT_SUFFIX):
            names.add(f"{KEPT}/{rest[0].removesuffix(KEPT_SUFFIX)}")
        elif len(rest) == 2 and "." not in rest[1]:
            records.append(_read(_opener(folder / WORK / path), _Receipt, b'"shards"'))
    if manifest := _read(_opener(folder / MANIFEST), _Manifest, b'"tokenizer_digest"'):
        names |= {MANIFEST, *(f"{KEPT}/{name}" for name in manifest.tokenizer or ())}
    shards = (shard for record in (*records, manifest) if record for shard in record.shards)
    return names.union(*(shard.files for shard in shards))


def find_own_output(files: Sequence[File]) -> set[File]:
    """Pick out what bytemill wrote, from the files that one folder or glob stands for."""
    files = [file for file in files if file.size is not None]
    found = marks.find_marked(files)
    by_output: defaultdict[Place, dict[str, File]] = defaultdict(dict)
    for file in files:
        if not _TELLING.search(file.location):
            continue
        *_, parent, name = "", *file.path.rsplit("/", 2)
        if name == MANIFEST or SHARD_FILE.fullmatch(name):
            by_output[file.place.parent][name] = file
        elif parent == KEPT:
            by_output[file.place.parent.parent][f"{KEPT}/{name}"] = file
        elif name == CHECKPOINT and _is_checkpoint(file.open):
            found.add(file)
    for folder, named in by_output.items():
        with suppress(OSError):  # reading it as a corpus says what is wrong
            found.update(named[name] for name in recorded_files(folder) if name in named)
    others = [file for file in files if file not in found] if found else files
    return found | {file for file in _possible_tallies(others) if _is_tally(file.open)}


def written_in(output: Place, files: Iterable[File]) -> set[File]:
    """Pick out what bytemill wrote at `output`, which is a file, a checkpoint or a folder of shards.

    A job must not read its own output, even where a shell's wildcard or a link names that.
    """
    if isinstance(output, Path) and not output.exists():
        return set()
    if output.is_file():
        ours = [output] if is_own(output) else []
    else:
        units = filter(CHECKPOINT_UNIT.fullmatch, places.names_in(output))
        ours = [output / name for name in recorded_files(output)]
        ours += [output / name for name in (CHECKPOINT, *units) if is_own(output / name)]
    known = {identity(str(place) if isinstance(place, Path) else place.url) for place in ours}
    return {file for file in files if identity(file.location) in known} if known else set()


def is_own(place: Place) -> bool:
    """Whether a single file is a tally, a checkpoint's record, or an output that has not been changed."""
    if not place.is_file():
        return False
    opener = _opener(place)
    return (
        marks.is_marked(place) or _is_tally(opener) or (place.name == CHECKPOINT and _is_checkpoint(opener))
    )


def is_tally(location: places.Location) -> bool:
    """Whether a file starts as a tally does. It may still be damaged.

    Of the URLs that a user gives as text, only plain ones that end in .arrow are looked into.
    """
    if isinstance(location, str) and re.fullmatch(r"[\w+.-]+://((?!::)[^?*])*\.arrow", location):
        location = places.locate(location)
    if isinstance(location, places.RemotePath):
        return _is_tally(location.open)
    return os.path.isfile(location) and _is_tally(_opener(Path(location)))


def starts_as_tally(stream: BinaryIO) -> bool:
    """Whether an Arrow file's schema has the key. In its rows, that would be only a user's text."""
    start = stream.read(16)  # the magic, a marker, and the schema's length
    length = min(int.from_bytes(start[12:], "little"), 1 << 20)
    return start.startswith(b"ARROW1") and TALLY_KEY in stream.read(length)


def _opener(place: Place) -> _Opener:
    return lambda: place.open("rb")


def _is_tally(opener: _Opener) -> bool:
    with suppress(Error, OSError), opener() as stream:  # reading it as a corpus says what is wrong
        return starts_as_tally(stream)
    return False


def _is_checkpoint(opener: _Opener) -> bool:
    with suppress(Error, OSError):
        return _read(opener, _Checkpoint, b'"splitting"') is not None
    return False


def _read(opener: _Opener, kind: type[_Record], sign: bytes) -> _Record | None:
    """Read a record, if the file is one. A user's file may be huge, so it must show `sign` early."""
    absent = FileNotFoundError, NotADirectoryError, IsADirectoryError
    with suppress(*absent, msgspec.MsgspecError, UnicodeError, RecursionError), opener() as stream:
        if sign in (head := stream.read(_HEAD)):
            return msgspec.json.decode(head.removeprefix(b"\xef\xbb\xbf") + stream.read(), type=kind)
    return None


def _possible_tallies(files: Sequence[File]) -> Iterator[File]:
    """A tally may have any name, but only on a disk is it cheap to doubt one such as .jsonl."""
    paths = (file.path for file in files) if files and files[0].remote else (file.name for file in files)
    tails = (path.rpartition(".")[2].lower() for path in paths)
    endings = ["" if "/" in tail or os.sep in tail else tail for tail in tails]
    counts = Counter(endings)
    for file, ending in zip(files, endings, strict=True):
        if counts[ending] <= _MOST_OPENED:
            if not file.remote or ending not in _USUAL_ENDINGS:
                yield file
        elif ending in ("arrow", "tally") and (
            not file.remote or CHECKPOINT_UNIT.fullmatch(posixpath.basename(file.path))
        ):
            yield file
