"""Compressed streams, in which truncation or damage is always an error."""

import importlib
import io
import re
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

_STEP = 1 << 17
# For more text at a time, the decompressors allocate blocks so large that malloc may give them back to the
# system after every call. Their fresh pages then cost nearly as much as decompressing zstd does.
_TEXT_STEP = 96 << 10
_MARKS = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),  # a frame, or a skippable one
    "xz": re.compile(rb"\xfd7zXZ\x00"),
    "bzip2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
}


def compression_of(head: bytes) -> str | None:
    return next((name for name, mark in _MARKS.items() if mark.match(head)), None)


def decompressed(source: io.RawIOBase, compression: str) -> Any:
    """Returns the decompressed stream. A library is loaded only now, since a Python may lack bz2 or lzma."""
    if compression == "gzip":
        return importlib.import_module("isal.igzip").open(source)
    if compression == "bzip2":
        return _Members(source, importlib.import_module("bz2").BZ2Decompressor)
    if compression == "xz":
        return _Members(source, importlib.import_module("lzma").LZMADecompressor, padding=b"\0")
    zstd = importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    window = zstd.DecompressionParameter.window_log_max
    return _Members(source, partial(zstd.ZstdDecompressor, options={window: window.bounds()[1]}))


class _Members(io.RawIOBase):
    """Decompresses a file of several members (or frames), such as `cat a.xz b.xz` makes.

    The file classes of bz2 and lzma take a damaged member for the end of the file, without a word. That
    of zstd takes the GIL back after every 8 kB, which stalls the other threads.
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
            if data := self._member.decompress(packed, min(len(buffer), _TEXT_STEP)):
                buffer[: len(data)] = data
                return len(data)
