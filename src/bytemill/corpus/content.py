"""Opening a file: what it holds, and its bytes without compression, as UTF-8."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

from bytemill.corpus.compression import compression_of, decompressed
from bytemill.corpus.settings import Format, Settings
from bytemill.corpus.sources import File
from bytemill.errors import Error

_HEAD_SIZE = 8192
_COMPRESSION_SUFFIXES = {"gz": "gzip", "zst": "zstd", "zstd": "zstd", "xz": "xz", "bz2": "bzip2"}
_FORMAT_SUFFIXES: dict[str, Format] = {
    "txt": "text",
    "json": "jsonl",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "parquet": "parquet",
    "arrow": "arrow",
    "feather": "arrow",
}
_PARQUET_MARK = re.compile(rb"PAR1[\x00-\x1f]")
_ARROW_MARK = re.compile(rb"ARROW1\x00\x00|\xff\xff\xff\xff..\x00\x00", re.DOTALL)
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\v\f\r\x1b"))

# Undecodable bytes become a lone surrogate, and so invalid UTF-8, which is found and blamed as any other.
codecs.register_error("bytemill.mark", lambda error: ("\udcff", cast(UnicodeDecodeError, error).end))


class Stream(io.RawIOBase):
    """A stream that counts what is read from it, and whose first bytes are known beforehand."""

    def __init__(self, source: BinaryIO, name: str, compression: str | None = None) -> None:
        self._source = source
        self._name = name
        self._compression = compression
        self.count = 0
        self._unread = b""
        self.head = self._unread = self.read(_HEAD_SIZE)
        self.count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        """Fills `buffer`, unless the stream ends first."""
        view = memoryview(buffer)
        filled = min(len(view), len(self._unread))
        view[:filled], self._unread = self._unread[:filled], self._unread[filled:]
        try:
            while filled < len(view) and (count := self._source.readinto(view[filled:])):  # type: ignore[attr-defined]
                filled += count
        except (Error, MemoryError):
            raise
        except Exception as error:  # each decompressor has exceptions of its own
            fault = f"truncated or damaged {self._compression} data: " if self._compression else ""
            raise Error(f"{self._name}: {fault}{error}") from error
        self.count += filled
        return filled


class _Transcoded(io.RawIOBase):
    def __init__(self, source: Stream, encoding: str) -> None:
        self._text = io.TextIOWrapper(io.BufferedReader(source), encoding, "bytemill.mark", newline="")
        self._rest = b""

    def readinto(self, buffer: Any) -> int:
        if not self._rest:
            self._rest = self._text.read(1 << 16).encode("utf-8", "surrogatepass")
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


@dataclass(frozen=True)
class Content:
    file: File
    format: Format
    compression: str | None
    raw: BinaryIO  # the file itself; seek in it only if `seekable`
    stored: Stream  # the bytes on disk
    stream: Stream  # what they stand for

    @property
    def seekable(self) -> bool:
        return self.stream is self.stored and self.file.size is not None and self.raw.seekable()


@contextmanager
def open_content(file: File, settings: Settings) -> Iterator[Content]:
    with file.open() as raw:
        stream = stored = Stream(raw, file.name)
        named_format, named_compression = named_kind(file)
        compression = compression_of(stored.head)
        if compression:
            stream = Stream(decompressed(stored, compression), file.name, compression)
        elif named_compression and len(stored.head) < 10:
            raise Error(f"{file.name}: truncated {named_compression} data: only {len(stored.head)} bytes")
        format = settings.format or _table_format(stream.head) or named_format
        if settings.transcoded and format not in ("parquet", "arrow"):
            stream = Stream(cast(BinaryIO, _Transcoded(stream, str(settings.encoding))), file.name)
        format = format or ("jsonl" if _starts_with_record(stream.head) else "text")
        yield Content(file, format, compression, raw, stored, stream)


def named_kind(file: File) -> tuple[Format | None, str | None]:
    """The format and the compression that a file's name claims."""
    name = file.name.partition("::")[0].partition("?")[0] if file.remote else file.name
    suffixes = ["", "", *name.lower().rpartition("/")[2].split(".")[1:]]
    compression = _COMPRESSION_SUFFIXES.get(suffixes[-1])
    return _FORMAT_SUFFIXES.get(suffixes[-2 if compression else -1]), compression


def why_not_text(head: bytes, settings: Settings) -> str | None:
    """Why a file that starts like this is not text, even where it happens to be valid UTF-8."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "the text is UTF-32, not UTF-8; set --encoding utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "the text is UTF-16, not UTF-8; set --encoding utf-16"
    if head.startswith(b"%PDF-"):
        return "a PDF file, not text"
    controls = len(head) - len(head.translate(None, _CONTROLS))
    if b"\0" in head and controls * 100 > len(head) and not settings.encoding:
        return "binary data, not text (if it is text after all, set --encoding)"
    return None


def _table_format(head: bytes) -> Format | None:
    return "parquet" if _PARQUET_MARK.match(head) else "arrow" if _ARROW_MARK.match(head) else None


def _starts_with_record(head: bytes) -> bool:
    line, newline, _ = head.removeprefix(codecs.BOM_UTF8).lstrip().partition(b"\n")
    if not newline and len(head) == _HEAD_SIZE:
        return re.match(rb'\{\s*"[^"]*"\s*:', line) is not None
    try:
        return line.startswith(b"{") and bool(json.loads(line))
    except (ValueError, RecursionError):
        return False
