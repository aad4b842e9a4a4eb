"""JSON Lines: a document in one field of each object."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

import msgspec
import numpy as np

from bytemill._kernels import count_newlines, end_of_last_line, read_lines
from bytemill.corpus.batch import BadRecord, Batch, Bytes, Offsets, Unparsed
from bytemill.corpus.opening.content import Content
from bytemill.corpus.opening.windows import Slider, lines_before
from bytemill.corpus.settings import Settings
from bytemill.corpus.units import line_boundary, resolve
from bytemill.errors import Error, marked
from bytemill.storage.listing import Part
from bytemill.support.fields import chosen_field, field_of, names_in

# An array, an object laid out over several lines, or an object that wraps an array with a record a line.
_WHOLE_FILE_JSON = re.compile(rb'\s*(\[\s*[{"]|\{[ \t]*\r?\n\s*"|\{.*\[\s*\n\s*\{)')
_KINDS = {type(None): "null", bool: "a boolean", list: "an array", dict: "an object"}
_KINDS |= dict.fromkeys([int, float], "a number")
_decode = json.JSONDecoder(parse_int=float).decode  # no number is needed, and a huge int would be refused
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


# Names a line in its file, given its index and its start in the window.
NameLine = Callable[[int, int], str]


def read(content: Content, part: Part, settings: Settings, size: int) -> Iterator[Unparsed]:
    _refuse_one_value(content)
    span = resolve(content, part, line_boundary, 1)
    if span is None:
        return
    slider = Slider(content, size, *span)
    # A file on a disk is read again if a line has to be named. That spares it a pass which counts them.
    is_on_disk, earlier, keep = bool(content.plain_path), 0, 0
    while True:
        window = slider.advance(keep)
        lines = window.data if window.last else window.data[: end_of_last_line(window.data)]
        origin = window.offset if is_on_disk else span[0]
        place = partial(_place_of_line, content, origin, earlier, window.offset)
        earlier += 0 if is_on_disk else count_newlines(lines)
        yield Unparsed(partial(extract_lines, content.file.name, lines, settings, place), window.progress)
        if window.last:
            return
        keep = len(window.data) - len(lines)


def _refuse_one_value(content: Content) -> None:
    head = content.stream.head.removeprefix(codecs.BOM_UTF8)
    if not _WHOLE_FILE_JSON.match(head):
        return
    # JSON Lines with a damaged first line can start alike, but no comma follows their records.
    if re.search(rb"\},\r?\n|\n\s*\]", head) or not re.search(rb"\n\{.*\}\r?\n", head):
        raise Error(
            f"{content.file.name}, line 1: this is one JSON value, not JSON Lines or an array of objects; "
            "`jq -c .` converts indented objects, and `jq -c '.data[]'` an array under the key \"data\""
        )


def _place_of_line(content: Content, origin: int, earlier: int, offset: int, line: int, start: int) -> str:
    """Names a line of the window at byte `offset`, which is `earlier` lines after byte `origin`."""
    before = lines_before(content.file, origin)
    if before is None:
        return f"the line at byte offset {offset + start}"
    return f"line {before + earlier + line + 1}"


def extract_lines(file: str, data: Bytes, settings: Settings, place: NameLine) -> Batch:
    """Returns the documents of whole lines, in their place. Python parses those that the kernel doubts."""
    batch, doubtful = plain_lines(data, settings)
    starts, ends = batch.starts, batch.ends
    batch.blame = partial(_blame, file, settings.undecodable, starts, place)
    if not doubtful:
        return batch
    skipped, blank, kept = [], [], np.ones(len(starts), bool)
    for line in doubtful:
        start = int(starts[line])
        try:
            text = _parse_line(_line(batch, line), settings)
        except Error as error:
            skipped.append(settings.reject(BadRecord(file, place(line, start), marked(error))))
            kept[line] = False
            continue
        if text is None:
            blank.append(line)
            kept[line] = False
        else:
            data.data[start : start + len(text)] = text
            ends[line] = start + len(text)
    batch.numbers = batch.records - np.searchsorted(blank, batch.records)
    batch.skipped, batch.counts = tuple(skipped), (len(starts) - len(blank),)
    return batch.only(kept)


def _blame(file: str, cause: str, starts: Offsets, place: NameLine, position: int) -> BadRecord:
    line = int(np.searchsorted(starts, position, "right")) - 1
    return BadRecord(file, place(line, int(starts[line])), cause)


def plain_lines(data: Bytes, settings: Settings) -> tuple[Batch, list[int]]:
    """Writes each line's text over its start. Returns them all, and the lines that the kernel doubts."""
    starts, ends, doubtful, unkept, values = read_lines(data, *_names(settings))
    batch = Batch(data, starts, ends, counts=(len(starts),))
    if values:
        from bytemill.corpus.kept import kept_of_json  # It loads pyarrow.

        batch.kept = kept_of_json(values, {line: _line(batch, line) for line in unkept}, settings.keep)
    return batch, doubtful


@lru_cache(16)
def _names(settings: Settings) -> tuple[list[bytes], list[bytes]]:
    """Returns the fields of the text, which a whole record has none of, and those to keep."""
    fields = [] if settings.chats == "records" else names_in(settings.field)
    return [name.encode(errors="surrogateescape") for name in fields], list(map(str.encode, settings.keep))


def _line(batch: Batch, line: int) -> bytes:
    return batch.data[
        batch.starts[line] : batch.starts[line + 1] if line + 1 < len(batch) else None
    ].tobytes()


def parse_record(line: bytes, settings: Settings) -> dict[str, Any]:
    """Returns a line's object, with exact numbers."""
    try:
        return _decode_object(line)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        pass
    # Python's parser takes NaN, which Python writes, and gives better messages.
    try:
        return _parse_object(line, json.loads, "strict")
    except UnicodeDecodeError:
        raise Error(settings.undecodable) from None
    except ValueError as error:  # a number of thousands of digits
        raise Error(f"not valid JSON: {error}") from None


def _parse_object(line: bytes, decode: Callable[[str], Any], errors: str) -> dict[str, Any]:
    try:
        value = decode(line.decode("utf-8", errors))
    except json.JSONDecodeError as error:
        if re.search(rb"\}\r+\{", line):
            raise Error("the lines end with CR alone; `tr '\\r' '\\n'` converts them") from None
        fault, near = error.msg.removesuffix(" at"), error.doc[max(0, error.pos - 10) : error.pos + 20]
        raise Error(f"not valid JSON: {fault} at column {error.colno}, near {near!r}") from None
    except RecursionError:
        raise Error("the JSON is nested too deeply") from None
    if not isinstance(value, dict):
        raise Error(f"the line is {_KINDS.get(type(value), 'a string')}, not a JSON object")
    return value


def _parse_line(line: bytes, settings: Settings) -> bytes | None:
    """Returns a line's document, or None for a blank line. An `Error` says what is wrong with any other."""
    line = line.removeprefix(codecs.BOM_UTF8).rstrip()  # files joined by cat keep their marks
    if not line or settings.chats == "records":
        return line or None
    from bytemill.chats.records import chat_text, is_chat  # Most corpora have no doubtful line.

    record = _parse_object(line, _decode, "surrogateescape")
    chosen = settings.field if settings.field_chosen else None
    if not is_chat(record, chosen):
        value = field_of(record, chosen_field(record, settings.field))
    elif settings.chats == "refused":
        raise Error(settings.needs_chat)
    else:
        value = chat_text(parse_record(line, settings), chosen)
    if not isinstance(value, str):
        raise Error(f"the field {settings.field!r} is {_KINDS[type(value)]}, not a string")
    try:
        return value.encode()
    except UnicodeEncodeError as error:
        try:
            line.decode()
        except UnicodeDecodeError:
            raise Error(settings.undecodable) from None
        raise Error(f"the text has a lone surrogate, U+{ord(value[error.start]):04X}") from None
