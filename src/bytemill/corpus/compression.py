"""Compressed streams, in which truncation or damage is always an error."""

import importlib
import io
import re
import sys
from collections.abc import Callable
from typing import Any, cast

import numpy as np

_STEP = 1 << 17
MARKS = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),  # a frame, or a skippable one
    "xz": re.compile(rb"\xfd7zXZ\x00"),
    "bzip2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
}


def compression_of(head: bytes) -> str | None:
    return next((name for name, mark in MARKS.items() if mark.match(head)), None)


def decompressed(source: io.RawIOBase, compression: str, step: int) -> Any:
    """Returns the decompressed stream. gzip and zstd read `step` bytes of the source at a time.

    A library is loaded only now, since a Python may lack bz2 or lzma.
    """
    if compression == "gzip":
        # What `igzip.open` wraps. That, like isal's other public readers, copies every byte once more, which
        # takes 3 to 5% longer and holds the GIL.
        return importlib.import_module("isal.isal_zlib")._GzipReader(source, step)
    if compression == "bzip2":
        return _Members(source, importlib.import_module("bz2").BZ2Decompressor)
    if compression == "xz":
        return _Members(source, importlib.import_module("lzma").LZMADecompressor, padding=b"\0")
    if sys.version_info >= (3, 14) and not sys._is_gil_enabled():  # zstandard has no wheel for such a Python.
        zstd = importlib.import_module("compression.zstd")
        window = zstd.DecompressionParameter.window_log_max
        return _Members(source, lambda: zstd.ZstdDecompressor(options={window: window.bounds()[1]}))
    return _Frames(source, step)


class _Frames(io.RawIOBase):
    """Decompresses zstd straight into the caller's buffer, without the GIL.

    Python's own module returns new bytes, which it copies under the GIL. The zstandard package does not, but
    it takes the end of its input for the end of a frame. So a frame of ours follows the file, and its text
    comes out alone and intact only if the file's last frame was whole.
    """

    _LAST_TEXT = b"\xff" * 32
    _LAST_FRAME = b"\x28\xb5\x2f\xfd\x20\x20\x03\x01\x00\xff"  # one block, of one byte 32 times

    def __init__(self, source: io.RawIOBase, step: int) -> None:
        import zstandard

        self._source = _Followed(source, self._LAST_FRAME, step)
        decompressor = zstandard.ZstdDecompressor(max_window_size=1 << zstandard.WINDOWLOG_MAX)
        self._reader = decompressor.stream_reader(
            cast(Any, self._source), read_across_frames=False, closefd=False
        )

    def readinto(self, buffer: Any) -> int:
        if self._source.has_ended:
            return 0
        count = int(self._reader.readinto(buffer))
        if not self._source.has_ended:
            return count
        if bytes(buffer[:count]) + self._reader.read(2 * len(self._LAST_TEXT)) != self._LAST_TEXT:
            raise EOFError("the file ends too soon")
        return 0


class _Followed:
    """A stream and then `end`. What `read` returns is valid until its next call."""

    def __init__(self, source: io.RawIOBase, end: bytes, step: int) -> None:
        self._source, self._end = source, end
        self._buffer = np.empty(step, np.uint8).data
        self.has_ended = False

    def read(self, _: int) -> memoryview | bytes:
        if self.has_ended:
            return b""
        count = self._source.readinto(self._buffer)
        self.has_ended = not count
        return self._buffer[:count] if count else self._end


class _Members(io.RawIOBase):
    """Decompresses a file of several members, such as `cat a.xz b.xz` makes.

    The file classes of bz2 and lzma take a damaged member for the end of the file, without a word.
    """

    def __init__(self, source: io.RawIOBase, new_member: Callable[[], Any], padding: bytes = b"") -> None:
        self._source, self._new_member, self._padding = source, new_member, padding
        self._member = new_member()

    def readinto(self, buffer: Any) -> int:
        while True:
            packed = b""
            if self._member.eof:
                packed = self._member.unused_data
                while not (packed := packed.lstrip(self._padding)):
                    if not (packed := self._source.read(_STEP)):
                        return 0
                self._member = self._new_member()
            elif self._member.needs_input and not (packed := self._source.read(_STEP)):
                raise EOFError("the file ends too soon")
            if data := self._member.decompress(packed, min(len(buffer), _STEP)):
                buffer[: len(data)] = data
                return len(data)
