"""Opening a file: what it holds, and its bytes without compression, as UTF-8."""

import codecs
import io
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

from bytemill.corpus.batch import Cuts
from bytemill.corpus.compression import compression_of, decompressed
from bytemill.corpus.formats import FORMATS, HEAD_SIZE, Format, binary_format, named_kind, text_format
from bytemill.corpus.opening.failed_downloads import refuse_failed_download
from bytemill.corpus.opening.members import Joined, texts_of
from bytemill.corpus.settings import Settings
from bytemill.errors import Error, option
from bytemill.storage.listing import File

# Looking into every file of a larger corpus would hold up the start.
MOST_OPENED = 100
_LONGEST_FIRST_LINE = 1 << 20
# How many compressed bytes are read at a time. Each step costs some Python.
_SHORT_STEP, _LONG_STEP = 64 << 10, 4 << 20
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
        self.head = self.peek(HEAD_SIZE)

    def peek(self, size: int) -> bytes:
        """Returns the first `size` bytes, which stay to be read. Nothing may have been read yet."""
        if len(self._unread) < size:
            self._unread = self.read(size)
            self.count = 0
        return self._unread[:size]

    def first_lines(self) -> bytes:
        """Returns `head`, or more if the first line is longer."""
        return self.head if b"\n" in self.head else self.peek(_LONGEST_FIRST_LINE)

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
    cuts: Cuts | None  # where a long text may be parted
    seekable: bool

    @property
    def plain_path(self) -> str | None:
        """The path at which a library finds the bytes of `stream`, if there is one."""
        return self.file.local_path if self.seekable else None

    def why_not_text(self, settings: Settings) -> str | None:
        """Returns why a file that should be text is not, even where it happens to be valid UTF-8."""
        head = b"" if self.format.mark else self.stream.head
        if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
            return f"the text is UTF-32, not UTF-8; set {option('encoding', 'utf-32')}"
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return f"the text is UTF-16, not UTF-8; set {option('encoding', 'utf-16')}"
        if head.startswith(b"%PDF-"):
            return "a PDF file, not text"
        controls = len(head) - len(head.translate(None, _CONTROLS)) if b"\0" in head else 0
        if controls * 100 > len(head) and not settings.encoding:
            return f"binary data, not text (if it is text after all, set {option('encoding')})"
        return None


@contextmanager
def open_content(
    file: File, settings: Settings, cuts: Cuts | None = None, threads: int = 0
) -> Iterator[Content]:
    """Opens a file, and finds its format. If all of it will be read, `threads` may decompress it."""
    with file.open() as raw, ExitStack() as stack:
        stream = stored = Stream(raw, file.name)
        named_format, named_compression = named_kind(file)
        compression = compression_of(stored.head)
        if compression and threads > 1:
            texts = stack.enter_context(closing(texts_of(stored, stored.head, compression, threads)))
            stream = Stream(cast(BinaryIO, Joined(texts)), file.name, compression)
        elif compression:
            step = min(max(file.size or _LONG_STEP, _SHORT_STEP), _LONG_STEP) if threads else _SHORT_STEP
            stream = Stream(decompressed(stored, compression, step), file.name, compression)
        if not compression and not binary_format(stored.head):
            if settings.format != "text":
                refuse_failed_download(file, stored.head)
            # A longer one is taken to have been unpacked on its way, as browsers do.
            if named_compression and len(stored.head) < 10:
                raise Error(f"{file.name}: truncated {named_compression} data: only {len(stored.head)} bytes")
        format = FORMATS[settings.format] if settings.format else binary_format(stream.head) or named_format
        if not (format and format.mark):
            if settings.transcoded:
                stream = Stream(cast(BinaryIO, _Transcoded(stream, str(settings.encoding))), file.name)
            format = text_format(stream.head, format, piped=file.size is None)
        seekable = stream is stored and file.size is not None and raw.seekable()
        yield Content(file, format, compression, raw, stored, stream, cuts, seekable)
