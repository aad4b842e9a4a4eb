"""Just enough of the wire format of Protocol Buffers to read and write a SentencePiece model."""

import struct
from typing import TypeVar

from bytemill.errors import Error

Value = TypeVar("Value", int, float, bytes)


class Message:
    """The fields of one message, by number. Raises Error if it is cut short or malformed."""

    def __init__(self, data: bytes) -> None:
        self._fields: dict[int, list[int | float | bytes]] = {}
        at = 0
        while at < len(data):
            key, at = _varint(data, at)
            value: int | float | bytes
            match key & 7:
                case 0:
                    value, at = _varint(data, at)
                case 1:
                    value, at = _take(data, at, 8)
                case 2:
                    size, at = _varint(data, at)
                    value, at = _take(data, at, size)
                case 5:
                    raw, at = _take(data, at, 4)
                    value = struct.unpack("<f", raw)[0]
                case _:
                    raise _damaged("a field is of no known kind")
            self._fields.setdefault(key >> 3, []).append(value)

    def __contains__(self, number: int) -> bool:
        return number in self._fields

    def all(self, number: int, kind: type[Value]) -> list[Value]:
        values = self._fields.get(number, [])
        of_kind = [value for value in values if isinstance(value, kind)]
        if len(of_kind) < len(values):
            raise _damaged(f"field {number} is of the wrong kind")
        return of_kind

    def get(self, number: int, default: Value) -> Value:
        return self.all(number, type(default))[-1] if number in self._fields else default

    def text(self, number: int, default: str) -> str:
        try:
            return self.get(number, default.encode()).decode()
        except UnicodeError:
            raise _damaged("a string is not valid UTF-8") from None

    def message(self, number: int) -> "Message":
        return Message(b"".join(self.all(number, bytes)))


def _damaged(reason: str) -> Error:
    return Error(f"the SentencePiece model is damaged: {reason}")


def _take(data: bytes, at: int, size: int) -> tuple[bytes, int]:
    if at + size > len(data):
        raise _damaged("it is cut short")
    return data[at : at + size], at + size


def _varint(data: bytes, at: int) -> tuple[int, int]:
    if at < len(data) and data[at] < 0x80:
        return data[at], at + 1
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise _damaged("it is cut short")


def field(number: int, value: int | float | bytes) -> bytes:
    """Encode one field. A message is its fields, one after the other."""
    if isinstance(value, bytes):
        return _as_varint(number << 3 | 2) + _as_varint(len(value)) + value
    if isinstance(value, float):
        return _as_varint(number << 3 | 5) + struct.pack("<f", value)
    return _as_varint(number << 3) + _as_varint(value)


def _as_varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _as_varint(value >> 7)
