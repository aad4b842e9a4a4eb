"""Reading Arrow from a Python file, on the calling thread alone.

Arrow's threads must never hold a Python object. One may let go of it after the call has returned, and asks
for the GIL to do so. If Python has begun to exit by then, the process aborts with "terminate called without
an active exception".

`pyarrow.ipc.open_file` reads a file's footer on such a thread, whatever `use_threads` says, so it may be
given only Arrow's own files and buffers. The reader of streams starts no thread.
"""

import io
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, BinaryIO

import pyarrow as pa

_MARK = b"ARROW1"


def open_stream(source: Any, memory_pool: Any = None) -> Any:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    return pa.ipc.open_stream(source, options=options, memory_pool=memory_pool)


class ArrowFile:
    """A file that pyarrow wrote in Arrow's file format, to be iterated once. Damage raises pyarrow's errors.

    It is read as the stream that lies between its first 8 bytes and its footer. Not every other writer puts a
    valid one there.
    """

    def __init__(self, file: BinaryIO, memory_pool: Any = None) -> None:
        size = file.seek(0, io.SEEK_END)
        file.seek(max(0, size - len(_MARK)))
        end = file.read()
        file.seek(0)
        if not (end == _MARK and file.read(8).startswith(_MARK)):
            raise pa.ArrowInvalid("it does not start and end as an Arrow file does")
        # A damaged length must not be taken for the memory to ask for.
        bounded = SimpleNamespace(closed=False, read=lambda count: file.read(max(0, min(count, size))))
        self._reader = open_stream(bounded, memory_pool)
        self.schema = self._reader.schema

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        """Yields each record batch, with its custom metadata or None."""
        return iter(self._reader.read_next_batch_with_custom_metadata, None)


def arrow_copy(*parts: bytes) -> Any:
    """Returns the parts joined, in memory that any thread can free without Python."""
    buffer = pa.allocate_buffer(sum(map(len, parts)))
    writer = pa.FixedSizeBufferWriter(buffer)
    for part in parts:
        writer.write(part)
    return buffer
