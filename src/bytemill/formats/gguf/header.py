"""The keys and values at the start of a GGUF file. The tensors after them are never read.

    "GGUF", version (4 bytes), tensor count (8), key count (8), and for each key: a string, type (4), value

A string is its length (8) and its bytes. An array is its items' type (4), their count (8), and the items.
"""

import struct
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bytemill.errors import Error, UnsupportedError
from bytemill.formats.sources import GGUF_MAGIC

MOST_BYTES = 256 << 20
MOST_KEYS = 1 << 16
MOST_STRINGS = 1 << 23  # in all arrays together

_READ_SIZE = 1 << 18
# By the number of the type. All but "string" and "array" are NumPy's names too.
_TYPES = "uint8 int8 uint16 int16 uint32 int32 float32 bool string array uint64 int64 float64".split()  # noqa: SIM905
_length_at = struct.Struct("<Q").unpack_from


class _Value(NamedTuple):
    type: str  # of the items, if it is an array
    length: int | None  # None unless it is an array
    start: int


def _damaged(cause: str) -> Error:
    return Error(f"the GGUF header is damaged: {cause}")


class Header:
    """A value of another type than llama.cpp asks for is an error, as it is there."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            scanner = _Scanner(file, path.stat().st_size)
            self._values = scanner.values()
        self.data = bytes(memoryview(scanner.data)[: scanner.at])
        self.keys = list(self._values)

    def text(self, key: str) -> str | None:
        value = self._find(key, ("string",), array=False)
        if value is None:
            return None
        return _decoded(self._strings(value.start, 1), key)[0]

    def texts(self, key: str) -> list[str] | None:
        value = self._find(key, ("string",), array=True)
        return None if value is None else _decoded(self._strings(value.start, value.length or 0), key)

    def flag(self, key: str, default: bool) -> bool:
        value = self._find(key, ("bool",), array=False)
        return default if value is None else bool(self.data[value.start])

    def number(self, key: str) -> int | None:
        value = self._find(key, ("uint32",), array=False)
        return None if value is None else int.from_bytes(self.data[value.start : value.start + 4], "little")

    def numbers(self, key: str, *types: str) -> NDArray[Any] | None:
        value = self._find(key, types, array=True)
        return None if value is None else np.frombuffer(self.data, value.type, value.length or 0, value.start)

    def _find(self, key: str, types: tuple[str, ...], *, array: bool) -> _Value | None:
        value = self._values.get(key)
        if value and (value.type not in types or (value.length is not None) != array):
            found = value.type if value.length is None else f"an array of {value.type}"
            wanted = ("an array of " if array else "") + " or ".join(types)
            raise _damaged(f"{key!r} is {found}, not {wanted}")
        return value

    def _strings(self, at: int, count: int) -> list[bytes]:
        data, strings = self.data, []
        for _ in range(count):
            start = at + 8
            at = start + _length_at(data, at)[0]
            strings.append(data[start:at])
        return strings


def _decoded(strings: list[bytes], key: str) -> list[str]:
    try:
        return list(map(bytes.decode, strings))
    except UnicodeDecodeError as error:
        raise _damaged(f"string {strings.index(error.object):,} of {key!r} is not UTF-8") from None


class _Scanner:
    """Finds where each value lies. No length is trusted until the file is known to have that many bytes."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self.file, self.size = file, size
        self.data = bytearray()
        self.at = 0
        self.place = "the first 24 bytes"
        self.strings = 0

    def values(self) -> dict[str, _Value]:
        self.skip(len(GGUF_MAGIC))
        version = self.integer(4)
        if version and not version & 0xFFFF:
            raise UnsupportedError("a big-endian GGUF file is not supported")
        if version not in (2, 3):
            raise UnsupportedError(f"version {version} of GGUF is not supported, only 2 and 3")
        self.skip(8)
        if (count := self.integer(8)) > MOST_KEYS:
            raise _damaged(f"it claims {count:,} keys, and the limit is {MOST_KEYS:,}")
        values = {}
        for index in range(count):
            self.place = f"key {index + 1:,} of {count:,}"
            key = self.data[self.skip(self.integer(8)) : self.at].decode(errors="replace")
            if not key or key in values:
                raise _damaged(f"{self.place} is {f'a second {key[:80]!r}' if key else 'empty'}")
            self.place = f"the value of {key[:80]!r}"
            values[key] = self.value()
        return values

    def value(self) -> _Value:
        type, length = self.type(), None
        if type == "array":
            type, length = self.type(), self.integer(8)
        value, count = _Value(type, length, self.at), 1 if length is None else length
        if type == "array":
            raise _damaged(f"{self.place} is an array of arrays")
        if type == "string":
            self.skip_strings(count)
        else:
            self.skip(count * np.dtype(type).itemsize)
        return value

    def type(self) -> str:
        if (number := self.integer(4)) >= len(_TYPES):
            raise _damaged(f"{self.place} has the unknown type {number}")
        return _TYPES[number]

    def integer(self, size: int) -> int:
        return int.from_bytes(self.data[self.skip(size) : self.at], "little")

    def skip(self, size: int) -> int:
        """Returns where the skipped bytes start."""
        start, self.at = self.at, self.at + size
        self.read_to(self.at)
        return start

    def skip_strings(self, count: int) -> None:
        self.strings += count
        if self.strings > MOST_STRINGS:
            raise _damaged(f"{self.place} claims {count:,} strings, and the limit in all is {MOST_STRINGS:,}")
        data, at = self.data, self.at
        for _ in range(count):
            if at + 8 > len(data):
                self.read_to(at + 8)
            at += 8 + _length_at(data, at)[0]
        self.skip(at - self.at)

    def read_to(self, end: int) -> None:
        if MOST_BYTES < end <= self.size:
            raise _damaged(f"{self.place} ends past the limit of {MOST_BYTES >> 20} MiB")
        if len(self.data) < end <= self.size:
            self.data += self.file.read(max(end - len(self.data), _READ_SIZE))
        if len(self.data) < end:
            raise _damaged(f"the file has {self.size:,} bytes, and ends within {self.place}")
