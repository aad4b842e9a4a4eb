"""Telling what bytemill wrote into a corpus's folder from the corpus.

A name only says where to look. A file is ours if a manifest or a receipt lists it, or if its own contents are
those of a manifest, a checkpoint or a tally. `shards` and `training` write these records; the few fields that
are read here are the same in every version.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, BinaryIO, TypeVar

import msgspec
from msgspec import Struct

from bytemill.errors import Error
from bytemill.storage.listing import File, Folder

MANIFEST = "manifest.json"
WORK = ".unfinished"
KEPT = "kept-tokenizer"  # the folder of the copy of the tokenizer
# In a job's work folder, an empty NAME.kept is the receipt for that file of the tokenizer.
KEPT_SUFFIX = ".kept"
SHARD_FILE = re.compile(r"(shard-\d+|train|validation|rows)-\d{5}\.[a-z.]+")
CHECKPOINT = "checkpoint.json"
CHECKPOINT_UNIT = re.compile(r"unit-\d+-\d{5,}\.arrow")
TALLY_KEY = b"bytemill.tally"
# More files than this with one suffix are the corpus itself, and opening each would hold up the start.
_MOST_OPENED = 100
_USUAL_ENDINGS = {"txt", "json", "jsonl", "ndjson", "csv", "tsv", "parquet", "gz", "zst", "zstd", "xz", "bz2"}
_HEAD = 1 << 16


class _Shard(Struct):
    files: dict[str, msgspec.Raw]


class _Receipt(Struct):
    shards: list[_Shard]


class _Manifest(_Receipt):
    version: int
    tokenizer_digest: str
    tokenizer: dict[str, msgspec.Raw] | None = None


class _Checkpoint(Struct):
    version: int
    splitting: dict[str, Any]
    corpora: list[str]
    unit_sizes: list[int]


_Record = TypeVar("_Record", bound=Struct)


def find_own_output(files: Sequence[File]) -> set[File]:
    """Which of the files that one folder or glob stands for were written by bytemill."""
    files = [file for file in files if file.size is not None]
    found = set()
    by_output: defaultdict[Folder, dict[str, File]] = defaultdict(dict)
    for file in files:
        *_, parent, name = "", *file.path.rsplit("/", 2)
        if name == MANIFEST or SHARD_FILE.fullmatch(name):
            by_output[Folder.of(file)][name] = file
        elif parent == KEPT:
            by_output[Folder.of(file).parent][f"{KEPT}/{name}"] = file
        elif name == CHECKPOINT and _read(file, _Checkpoint, b'"splitting"'):
            found.add(file)
    for folder, named in by_output.items():
        found.update(named[name] for name in _recorded(folder) if name in named)
    return found | set(filter(_is_tally, _possible_tallies([file for file in files if file not in found])))


def starts_as_tally(stream: BinaryIO) -> bool:
    """Whether an Arrow file's schema has the key. In its rows, that would be only a user's text."""
    start = stream.read(16)  # the magic, a marker, and the schema's length
    length = min(int.from_bytes(start[12:], "little"), 1 << 20)
    return start.startswith(b"ARROW1") and TALLY_KEY in stream.read(length)


def _recorded(folder: Folder) -> Iterator[str]:
    # Receipts are read first, because a job that is finishing removes them after writing its manifest.
    for file in folder.files(WORK):
        name = posixpath.basename(file.path)
        if name.endswith(KEPT_SUFFIX):
            yield f"{KEPT}/{name.removesuffix(KEPT_SUFFIX)}"
        elif "." not in name and (receipt := _read(file, _Receipt, b'"shards"')):
            yield from (name for shard in receipt.shards for name in shard.files)
    for file in folder.files(MANIFEST):
        if manifest := _read(file, _Manifest, b'"tokenizer_digest"'):
            yield MANIFEST
            yield from (name for shard in manifest.shards for name in shard.files)
            yield from (f"{KEPT}/{name}" for name in manifest.tokenizer or ())


def _read(file: File, kind: type[_Record], sign: bytes) -> _Record | None:
    """A user's file of the same name may be huge, so a long one is read on only if it shows `sign` early."""
    with suppress(Error, msgspec.MsgspecError, UnicodeError, RecursionError), file.open() as stream:
        if sign in (head := stream.read(_HEAD)):
            return msgspec.json.decode(head.removeprefix(b"\xef\xbb\xbf") + stream.read(), type=kind)
    return None


def _possible_tallies(files: Sequence[File]) -> Iterator[File]:
    """A tally may have any name, but only on a disk is it cheap to doubt one such as .jsonl."""
    endings = [posixpath.splitext(file.path.lower())[1][1:] for file in files]
    counts = Counter(endings)
    for file, ending in zip(files, endings, strict=True):
        if counts[ending] <= _MOST_OPENED:
            if not file.remote or ending not in _USUAL_ENDINGS:
                yield file
        elif ending in ("arrow", "tally") and (
            not file.remote or CHECKPOINT_UNIT.fullmatch(posixpath.basename(file.path))
        ):
            yield file


def _is_tally(file: File) -> bool:
    with suppress(Error, OSError), file.open() as stream:  # reading it as a corpus says what is wrong
        return starts_as_tally(stream)
    return False
