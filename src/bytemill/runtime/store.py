"""What loading made of a tokenizer's files, kept on disk so that a later load need not make it again.

    checksum (16 bytes), size of the JSON (8), JSON, arrays

In the JSON, a record is {its class's name: its fields}, and an array is {"": [start, end]}. A file's name is
a digest of what it was made from and of this very build of bytemill, so no build ever reads another's format.
One that is damaged counts as absent. Files are read and not mapped: a mapped one could be changed or cut
short after its checksum was taken.
"""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import xxhash

from bytemill import _kernels
from bytemill.support.cache import cache_folder
from bytemill.support.records import KINDS, Record, kind_name

if TYPE_CHECKING:
    from bytemill.spec import Spec

MOST_BYTES = 512 << 20
# A file's times are those of a coarse clock, so a second change soon after a first may leave them the same.
SETTLING_NANOSECONDS = 2 * 10**9
_CHECKSUM, _JSON_START = 16, 24
# Nothing that is stored comes from these. Leaving one out of this list costs only time.
_UNRELATED = (
    "__pycache__", "adapting", "chats", "chunking", "chunks", "cli", "comparison", "compat", "corpus",
    "decoding", "encoding", "gpu", "jobs", "loading", "mixing", "shards", "storage", "training",
    "verification",
)  # fmt: skip
Value = TypeVar("Value")


def digest(data: bytes | memoryview) -> bytes:
    return xxhash.xxh3_128_digest(data)


def name_of(*parts: object) -> str:
    """Returns the name for what is made of these, which are told apart by their repr."""
    return xxhash.xxh3_128_hexdigest(repr((parts, _build())).encode())


def name_of_stamps(settings: object, files: Sequence[Path]) -> str:
    """Returns a name that needs no reading. Store under it only if the files `are_settled`."""
    stats = map(os.stat, files)
    return name_of(settings, [(s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats])


def are_settled(files: Sequence[Path]) -> bool:
    """Tells whether any change to these files, from now on, will show in their stamps.

    A write sets a file's ctime to the time of its file system, and no program can set it back. So it is
    enough that the ctime is well in the past by that clock, which is read by touching the cache's folder.
    That leaves out files on other file systems, Windows, whose ctime is the time of creation, and FAT, which
    has no ctime and is known by its steps of 10 ms or more.
    """
    try:
        _folder().mkdir(parents=True, exist_ok=True)
        os.utime(_folder())
        now = _folder().stat()
    except OSError:
        return False
    return all(
        stat.st_dev == now.st_dev
        and not hasattr(stat, "st_file_attributes")
        and stat.st_ctime_ns % 10**7 != 0
        and max(stat.st_ctime_ns, stat.st_mtime_ns) + SETTLING_NANOSECONDS <= now.st_ctime_ns
        for stat in map(os.stat, files)
    )


def name_of_tables(spec: "Spec") -> str:
    """Returns the name for a tokenizer's tables, from the parts of it that the compiler reads."""
    from msgspec import msgpack, structs  # A load from the cache does without these.

    from bytemill.spec import Roles

    compiled = structs.replace(spec, before=(), after=(), decoders=None, roles=Roles(), extras=b"")
    # The model's arrays are hashed where they lie, since encoding them would copy megabytes.
    model = structs.replace(spec.model, **{name: digest(each) for name, each in spec.model.arrays().items()})
    return name_of(msgpack.encode(structs.replace(compiled, model=model)))


def contents(path: Path) -> bytes:
    """Returns a regular file's bytes. Copying them is what takes the time, so a second thread helps."""
    with open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        return _kernels.read_bytes(file.fileno(), size, 2 if size > 2 << 20 else 1) or file.readall()


def read(name: str, kind: type[Value]) -> Value | None:
    """Reads what `write` stored, or returns None. Tuples come back as lists, and bytes as memoryviews."""
    try:
        data = memoryview(contents(_folder() / name))
    except OSError:
        return None
    if digest(data[_CHECKSUM:]) != data[:_CHECKSUM]:
        return None
    json_end = _JSON_START + int.from_bytes(data[_CHECKSUM:_JSON_START], "little")
    arrays = data[json_end:]

    def revive(entry: dict[str, Any]) -> object:
        [(key, value)] = entry.items()
        return KINDS[key](*value) if key else arrays[value[0] : value[1]]

    value = json.loads(bytes(data[_JSON_START:json_end]), object_hook=revive)
    return value if isinstance(value, kind) else None


def write(name: str, value: object) -> None:
    """Store records, sequences, bytes, strings and numbers, but no dictionary.

    Does nothing if the cache cannot be written. The files that were used longest ago make room.
    """
    from bytemill.storage.files import atomic_write  # A load from the cache does without it.

    parts, checksum = _parts(value), xxhash.xxh3_128()
    for part in parts:
        checksum.update(part)
    with suppress(OSError):
        _folder().mkdir(parents=True, exist_ok=True)
        with atomic_write(_folder() / name, durable=False) as file:
            file.writelines([checksum.digest(), *parts])
        room = MOST_BYTES
        for stat, other in sorted(((other.stat(), other) for other in _folder().iterdir()), key=_age):
            if (room := room - stat.st_size) < 0:
                other.unlink(missing_ok=True)


def _parts(value: object) -> list[bytes]:
    """Returns what follows the checksum."""
    arrays: list[bytes] = []
    ends = [0]

    def describe(item: Record | bytes) -> object:
        if isinstance(item, Record):
            return {kind_name(type(item)): [getattr(item, field) for field in item.field_names]}
        arrays.append(item)
        ends.append(ends[-1] + len(item))
        return {"": ends[-2:]}

    text = json.dumps(value, default=describe).encode()
    return [len(text).to_bytes(_JSON_START - _CHECKSUM, "little"), text, *arrays]


def _folder() -> Path:
    return cache_folder() / "tables"


@cache
def _build() -> bytes:
    """Returns a digest that changes with any of the code and data that the tables come from."""
    stats = [*_stats_below(os.path.dirname(os.path.dirname(__file__))), ("", os.stat(_kernels.__file__))]
    return digest(repr(sorted((name, stat.st_size, stat.st_mtime_ns) for name, stat in stats)).encode())


def _stats_below(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    for entry in os.scandir(folder):
        if entry.is_file():
            yield entry.name, entry.stat()
        elif entry.is_dir() and entry.name not in _UNRELATED:
            yield from _stats_below(entry.path)


def _age(file: tuple[os.stat_result, Path]) -> float:
    return -max(file[0].st_atime, file[0].st_mtime)
