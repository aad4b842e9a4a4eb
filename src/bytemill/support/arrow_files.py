"""Reading Arrow from a Python file, on the calling thread alone.

Arrow's threads must never hold a Python object. One may let go of it after the call has returned, and asks
for the GIL to do so. If Python has begun to exit by then, the process aborts with "terminate called without
an active exception".

`pyarrow.ipc.open_file` reads a file's footer on such a thread, whatever `use_threads` says. The reader of
streams starts none. So here a file's messages are found by its footer, and given to that reader.
"""

import io
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa

_MARK = b"ARROW1"
_TAIL = struct.Struct("<i6s")  # the footer's size, and the mark
_BLOCK = struct.Struct("<qi4xq")  # where a message starts, and the sizes of its head and its body
# Fields of the table Footer, in Arrow's File.fbs.
_SCHEMA, _DICTIONARIES, _BATCHES = 1, 2, 3


def open_stream(source: Any, memory_pool: Any = None) -> Any:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    return pa.ipc.open_stream(source, options=options, memory_pool=memory_pool)


class ArrowFile:
    """A file in Arrow's IPC file format, to be iterated once. Damage raises one of pyarrow's errors."""

    def __init__(self, file: BinaryIO, memory_pool: Any = None) -> None:
        self._file = file
        file.seek(0, io.SEEK_END)
        self._size = file.tell()
        tail = self._read(self._size - _TAIL.size, _TAIL.size)
        footer_size, mark = _TAIL.unpack(tail)
        if mark != _MARK:
            raise pa.ArrowInvalid("it does not end as an Arrow file does")
        self._footer = self._read(self._size - _TAIL.size - footer_size, footer_size)
        # This checks every offset in the footer. The copy is in Arrow's own memory.
        pa.ipc.open_file(arrow_copy(_MARK, b"\0\0", self._footer, tail))
        self._source = _Source(_schema_message(self._footer))
        self._reader = open_stream(self._source, memory_pool)
        self.schema = self._reader.schema

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        """Each record batch, with its custom metadata or None."""
        dictionaries = list(self._messages(_DICTIONARIES))
        for message in self._messages(_BATCHES):
            self._source.unread = memoryview(b"".join([*dictionaries, message]))
            dictionaries = []
            try:
                yield self._reader.read_next_batch_with_custom_metadata()
            except StopIteration:
                raise pa.ArrowInvalid("its footer lists a record batch that is not there") from None

    def _messages(self, field: int) -> Iterator[bytes]:
        if vector := _target(self._footer, field):
            (count,) = struct.unpack_from("<I", self._footer, vector)
            for start, head, body in _BLOCK.iter_unpack(self._footer[vector + 4 :][: count * _BLOCK.size]):
                yield self._read(start, head + body)

    def _read(self, start: int, size: int) -> bytes:
        if 0 <= start < start + size <= self._size:
            self._file.seek(start)
            if len(data := self._file.read(size)) == size:
                return data
        raise pa.ArrowInvalid("a part of it lies outside the file")


def arrow_copy(*parts: bytes) -> Any:
    """The parts joined, in memory that any thread can free without Python."""
    buffer = pa.allocate_buffer(sum(map(len, parts)))
    writer = pa.FixedSizeBufferWriter(buffer)
    for part in parts:
        writer.write(part)
    return buffer


class _Source:
    """As much of a file as pyarrow needs to read a stream. It can be refilled."""

    closed = False

    def __init__(self, data: bytes) -> None:
        self.unread = memoryview(data)

    def read(self, size: int) -> memoryview:
        data, self.unread = self.unread[:size], self.unread[size:]
        return data


def _target(footer: bytes, field: int) -> int:
    """The place in the footer, a FlatBuffer, that one of its fields points to; 0 if it is absent."""
    (table,) = struct.unpack_from("<I", footer)
    vtable = table - struct.unpack_from("<i", footer, table)[0]
    (vtable_size,) = struct.unpack_from("<H", footer, vtable)
    entry = 4 + 2 * field
    offset = struct.unpack_from("<H", footer, vtable + entry)[0] if entry < vtable_size else 0
    return offset and int(table + offset + struct.unpack_from("<I", footer, table + offset)[0])


def _schema_message(footer: bytes) -> bytes:
    """What a stream starts with: a table Message, of Arrow's Message.fbs, that points to the footer's schema.

    Serializing the schema anew would lose the ids by which the file's messages name their dictionaries.
    """
    message = b"".join(
        [
            struct.pack("<I", 16),  # The table is at byte 16.
            # Its vtable: the sizes of both, and where in the table the version, the kind and the pointer are.
            struct.pack("<5H2x", 10, 12, 8, 10, 4),
            # The table: the way back to the vtable; the pointer, at byte 20; version V5; and the kind Schema.
            struct.pack("<iIhB5x", 12, 32 - 20 + _target(footer, _SCHEMA), 4, 1),
            footer,  # at byte 32
            bytes(-len(footer) % 8),
        ]
    )
    return struct.pack("<ii", -1, len(message)) + message
