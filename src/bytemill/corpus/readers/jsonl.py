"""JSON Lines: a document in one field of each object."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import msgspec
import numpy as np

from bytemill._kernels import extract_field, find_all, find_values, whole_lines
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
    lines_read = keep = 0
    while True:
        window = slider.advance(keep)
        count, end = whole_lines(window.data)
        lines = window.data if window.last else window.data[:end]
        place = partial(_place_of_line, content, span[0], lines_read, window.offset)
        yield Unparsed(partial(extract_lines, content.file.name, lines, settings, place), window.progress)
        if window.last:
            return
        lines_read += count
        keep = len(window.data) - end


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
    """Names a line of the window at byte `offset`, which is `earlier` lines after the part's `origin`."""
    before = lines_before(content.file, origin)
    if before is None:
        return f"the line at byte offset {offset + start}"
    return f"line {before + earlier + line + 1}"


def extract_lines(file: str, data: Bytes, settings: Settings, place: NameLine) -> Batch:
    """Returns the documents of whole lines, in their place. Python parses those that the kernel doubts."""
    kept_values = kept_fields(data, settings)
    starts, ends, doubtful = _records(data) if settings.chats == "records" else fields(data, settings)
    blame = partial(_blame, file, settings.undecodable, starts, place)
    batch = Batch(data, starts, ends, blame=blame, counts=(len(starts),), kept=kept_values)
    if not doubtful:
        return batch
    skipped, blank, kept = [], [], np.ones(len(starts), bool)
    for line in doubtful:
        start, end = int(starts[line]), starts[line + 1] if line + 1 < len(starts) else len(data)
        try:
            text = _parse_line(data[start:end].tobytes(), settings)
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


def fields(data: Bytes, settings: Settings) -> tuple[Offsets, Offsets, list[int]]:
    """Writes each line's text over its start. Returns the texts' bounds, and the lines that are in doubt."""
    names = [name.encode(errors="surrogateescape") for name in names_in(settings.field)]
    if len(names) == 1 or not len(data):
        return extract_field(data, names[0])
    # The kernel takes the name that most lines go by. The other lines are put back, for Python.
    bounds = _bounds(data)
    found = find_values(data, bounds[:-1], bounds[1:], names)
    firsts, lasts = np.frombuffer(found, np.int64).reshape(-1, len(names), 2).T
    chosen = ((lasts > firsts) & (data[firsts] != ord("n"))).argmax(axis=0)
    usual = np.bincount(chosen).argmax()
    others = np.flatnonzero((chosen != usual) | (firsts[0] < 0)).tolist()
    originals = [data[bounds[line] : bounds[line + 1]].copy() for line in others]
    starts, ends, doubtful = extract_field(data, names[usual])
    for line, original in zip(others, originals, strict=True):
        data[bounds[line] : bounds[line + 1]] = original
    return starts, ends, sorted({*doubtful, *others})


def kept_fields(data: Bytes, settings: Settings) -> Any:
    """Returns a copy of each line's `Kept` fields, or None if none are kept. Call it before `fields`."""
    if not settings.keep:
        return None
    from bytemill.corpus.kept import kept_of_json  # It loads pyarrow.

    bounds = _bounds(data)
    return kept_of_json(data, bounds[:-1], bounds[1:], settings.keep)


def _bounds(data: Bytes) -> Offsets:
    """Returns where each line starts, and the last ends."""
    bounds = np.append(0, find_all(data, b"\n") + 1)
    return np.append(bounds, len(data)) if bounds[-1] < len(data) else bounds


def _records(data: Bytes) -> tuple[Offsets, Offsets, list[int]]:
    """As `fields`, with each line as its own text."""
    bounds = _bounds(data)
    return bounds[:-1], bounds[1:].copy(), np.flatnonzero(data[bounds[:-1]] != ord("{")).tolist()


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
