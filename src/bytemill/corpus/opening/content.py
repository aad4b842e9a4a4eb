"""Opening a file: what it holds, and its bytes without compression, as UTF-8."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

from bytemill.corpus.compression import compression_of, decompressed
from bytemill.corpus.formats import named_kind
from bytemill.corpus.members import SideBySide
from bytemill.corpus.opening.failed_downloads import check_download
from bytemill.corpus.readers.csv_header import Header, find_header
from bytemill.corpus.settings import Format, Settings
from bytemill.errors import Error, option
from bytemill.storage.listing import File

_HEAD_SIZE = 8192
_PARQUET_MARK = re.compile(rb"PAR1[\x00-\x1f]")
_ARROW_MARK = re.compile(rb"ARROW1\x00\x00|\xff\xff\xff\xff..\x00\x00", re.DOTALL)
_ARRAY_OF_RECORDS = re.compile(rb'(\xef\xbb\xbf)?\s*\[\s*\{\s*"[^"]*"\s*:')
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\v\f\r\x1b"))

# Undecodable bytes become a lone surrogate, and so invalid UTF-8, which is later reported with its line.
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
    stream: Stream  # the same, decompressed and in UTF-8
    header: Header | None  # of a CSV or TSV file
    doubt: str | None  # a warning about the file, in words that follow its name
    decompressor: Executor | None  # a thread that may read `stream` ahead of its parser
    readers: int = 1  # the threads that share the reading and parsing of a window

    @property
    def seekable(self) -> bool:
        return self.stream is self.stored and self.file.size is not None and self.raw.seekable()


@contextmanager
def open_content(file: File, settings: Settings, *, decompressors: int = 0) -> Iterator[Content]:
    """`decompressors` is how many other threads may decompress the file ahead of its parser."""
    with file.open() as raw, ExitStack() as stack:
        stream = stored = Stream(raw, file.name)
        named_format, named_compression = named_kind(file)
        compression = compression_of(stored.head)
        if compression:
            text: Any
            if decompressors > 1:
                text = stack.enter_context(SideBySide(stored, stored.head, compression, decompressors))
            else:
                text = decompressed(stored, compression)
            stream = Stream(text, file.name, compression)
        doubt = None
        if not compression and not _table_format(stored.head):
            doubt = check_download(file, stored.head, settings)
            if named_compression and len(stored.head) < 10:
                raise Error(f"{file.name}: truncated {named_compression} data: only {len(stored.head)} bytes")
        if named_format in ("csv", "tsv") and settings.version == 1:
            named_format = None
        format = settings.format or _table_format(stream.head) or named_format
        if settings.transcoded and format not in ("parquet", "arrow"):
            stream = Stream(cast(BinaryIO, _Transcoded(stream, str(settings.encoding))), file.name)
        header = None
        if format in ("csv", "tsv"):
            header = find_header(stream.head, format, settings.field)
            if not (header.columns(settings.field) or settings.field_chosen or settings.format):
                format = None
                doubt = doubt or (
                    f"has no column {settings.field!r}, so it is not read by rows, but as it is; "
                    f"{option('field')} chooses a column"
                )
        if format is None:
            # Under a name, an array may be source code to be read as text. A pipe has no name to go by.
            piped_array = file.size is None and _ARRAY_OF_RECORDS.match(stream.head)
            format = "jsonl" if piped_array or _starts_with_record(stream.head) else "text"
        decompressor = None
        if decompressors and compression:
            decompressor = stack.enter_context(ThreadPoolExecutor(1, "bytemill-decompress"))
        yield Content(file, format, compression, raw, stored, stream, header, doubt, decompressor)


def why_not_text(head: bytes, settings: Settings) -> str | None:
    """Why a file that starts like this is not text, even where it happens to be valid UTF-8."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return f"the text is UTF-32, not UTF-8; set {option('encoding', 'utf-32')}"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return f"the text is UTF-16, not UTF-8; set {option('encoding', 'utf-16')}"
    if head.startswith(b"%PDF-"):
        return "a PDF file, not text"
    controls = len(head) - len(head.translate(None, _CONTROLS))
    if b"\0" in head and controls * 100 > len(head) and not settings.encoding:
        return f"binary data, not text (if it is text after all, set {option('encoding')})"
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
