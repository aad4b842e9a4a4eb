"""What loading made of a tokenizer's files, kept on disk so that a later load need not make it again.

A file is its checksum and then MessagePack. Its name is a digest of what it was made from and of this very
build of bytemill, so no build ever reads another's format. One that is damaged counts as absent. Files are
read and not mapped: a mapped one could be changed or cut short after its checksum was taken.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np
import xxhash
from msgspec import structs

from bytemill import _kernels
from bytemill.spec import Roles, Spec
from bytemill.support.background import Background
from bytemill.support.files import atomic_write, cache_folder

MOST_BYTES = 512 << 20
_CHECKSUM = 16
_BLOCK = 1 << 18
_SHARED_FROM = 4 << 20  # A file of this size is hashed by two threads.
Value = TypeVar("Value")


def name_of_files(settings: object, files: Sequence[Path]) -> str:
    """The name for what is made of these settings and of the files' contents."""
    return _name(settings, list(map(_digests, files)))


def name_of_tables(spec: Spec) -> str:
    """The name for a tokenizer's compiled tables. The parts that the compiler does not read are left out."""
    compiled = structs.replace(spec, before=(), after=(), decoders=None, roles=Roles(), extras=b"")
    # The model's arrays are hashed where they lie, since encoding them would copy megabytes.
    arrays = {name: value for name, value in structs.asdict(spec.model).items() if isinstance(value, bytes)}
    model = structs.replace(
        spec.model, **{name: xxhash.xxh3_128_digest(each) for name, each in arrays.items()}
    )
    return _name(msgspec.msgpack.encode(structs.replace(compiled, model=model)))


def read(name: str, kind: type[Value]) -> Value | None:
    """A `msgspec.Raw` in the value is a view of the file's bytes, and costs nothing until it is decoded."""
    try:
        data = np.fromfile(_path(name), np.uint8).data  # NumPy asks for huge pages, which fill much faster.
    except OSError:
        return None
    if xxhash.xxh3_128_digest(data[_CHECKSUM:]) != data[:_CHECKSUM]:
        return None
    return msgspec.msgpack.decode(data[_CHECKSUM:], type=kind)


def write(name: str, value: object) -> None:
    """Does nothing if the cache cannot be written. The files that were used longest ago make room."""
    path, data = _path(name), msgspec.msgpack.encode(value)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path, durable=False) as file:
            file.write(xxhash.xxh3_128_digest(data))
            file.write(data)
        room = MOST_BYTES
        for stat, other in sorted(((other.stat(), other) for other in path.parent.iterdir()), key=_age):
            if (room := room - stat.st_size) < 0:
                other.unlink(missing_ok=True)


def _path(name: str) -> Path:
    return cache_folder() / "tables" / name


def _name(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(repr((parts, _build())).encode())


def _digests(path: Path) -> list[bytes]:
    size = path.stat().st_size
    if size < _SHARED_FROM:
        return [_digest(path, 0, size)]
    with Background(lambda: _digest(path, size // 2, size)) as second_half:
        return [_digest(path, 0, size // 2), second_half.result()]


def _digest(path: Path, start: int, end: int) -> bytes:
    digest, block = xxhash.xxh3_128(), memoryview(bytearray(_BLOCK))
    with path.open("rb", buffering=0) as file:
        file.seek(start)
        while size := file.readinto(block[: end - file.tell()]):
            digest.update(block[:size])
    return digest.digest()


@cache
def _build() -> str:
    """Changes with any of the code and data that the tables come from."""
    root = Path(__file__).parents[1]
    names = (
        "",
        "compiler",
        "formats",
        "formats/gguf",
        "patterns",
        "runtime",
        "tokenizer",
        "unicode",
        "vocabulary",
    )
    files = [entry for name in names for entry in os.scandir(root / name) if entry.is_file()]
    stats = [*((entry.name, entry.stat()) for entry in files), ("", os.stat(_kernels.__file__))]
    return repr(sorted((name, stat.st_size, stat.st_mtime_ns) for name, stat in stats))


def _age(file: tuple[os.stat_result, Path]) -> float:
    return -max(file[0].st_atime, file[0].st_mtime)
