"""Compiled tables on disk, so that a later load need not compile. They come from the tokenizer alone.

A file is its checksum and then MessagePack. Its name is a digest of the source and of this very build of
bytemill, so no build ever reads another's format. One that is damaged is made again.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec
import xxhash

from bytemill import _kernels
from bytemill.support.files import atomic_write, cache_folder

MOST_BYTES = 512 << 20
Value = TypeVar("Value")


def stored(settings: object, files: Iterable[Path], kind: type[Value], make: Callable[[], Value]) -> Value:
    """What `make` makes of those settings and files."""
    files = list(files)
    path = cache_folder() / "tables" / _name(settings, files)
    try:
        data = memoryview(path.read_bytes())
        if xxhash.xxh3_128_digest(data[16:]) != data[:16]:
            raise OSError
        return msgspec.msgpack.decode(data[16:], type=kind)
    except OSError:
        value = make()
        if path.name == _name(settings, files):  # else a file changed while it was read
            with suppress(OSError):
                _write(path, msgspec.msgpack.encode(value))
    return value


def _name(settings: object, files: list[Path]) -> str:
    digest = xxhash.xxh3_128(repr((settings, _build())).encode())
    block = bytearray(1 << 18)
    for path in files:
        with path.open("rb", buffering=0) as file:
            while size := file.readinto(block):
                digest.update(memoryview(block)[:size])
            digest.update(b" %d " % file.tell())
    return digest.hexdigest()


@cache
def _build() -> list[tuple[str, int, int]]:
    """Changes with any of the code and data that the tables come from."""
    root = Path(__file__).parents[1]
    folders = [
        root / name for name in ("", "compiler", "formats", "patterns", "runtime", "unicode", "vocabulary")
    ]
    paths = [entry.path for folder in folders for entry in os.scandir(folder) if entry.is_file()]
    stats = {path: os.stat(path) for path in (*paths, _kernels.__file__)}
    return sorted((os.path.basename(path), stat.st_size, stat.st_mtime_ns) for path, stat in stats.items())


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path, durable=False) as file:
        file.write(xxhash.xxh3_128_digest(data))
        file.write(data)
    room = MOST_BYTES
    for stat, other in sorted(((other.stat(), other) for other in path.parent.iterdir()), key=_age):
        if (room := room - stat.st_size) < 0:
            other.unlink(missing_ok=True)


def _age(file: tuple[os.stat_result, Path]) -> float:
    return -max(file[0].st_atime, file[0].st_mtime)
