"""JSON Lines: one object a line, with the document in one of its fields."""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bytemill._kernels import extract_field
from bytemill.corpus.batch import BadRecord, Batch, Offsets
from bytemill.corpus.buffers import borrow
from bytemill.corpus.content import Content
from bytemill.corpus.fields import missing_field
from bytemill.corpus.settings import Settings
from bytemill.corpus.units import Part, line_boundary, resolve
from bytemill.corpus.windows import Slider, lines_before
from bytemill.errors import Error

_DOUBTFUL = -1
# An array of objects, or an object laid out over several lines.
_WHOLE_FILE_JSON = re.compile(rb'\s*(\[\s*[{"]|\{[ \t]*\r?\n\s*")')
_KINDS = {type(None): "null", bool: "a boolean", float: "a number", list: "an array", dict: "an object"}
_decode = json.JSONDecoder(parse_int=float).decode  # no number is needed, and a huge int would be refused


@dataclass(frozen=True)
class _Lines:
    """Where the lines of one window lie in their file."""

    content: Content
    settings: Settings
    origin: int  # the byte at which counting began
    counted: int  # lines from there to the window
    offset: int
    bounds: Offsets

    def record(self, line: int, cause: str) -> BadRecord:
        before = lines_before(self.content.file, self.origin)
        if before is None:
            place = f"the line at byte offset {self.offset + self.bounds[line]}"
        else:
            place = f"line {before + self.counted + line + 1}"
        return BadRecord(self.content.file.name, place, cause)

    def blame(self, position: int) -> BadRecord:
        return self.record(
            int(np.searchsorted(self.bounds, position, "right")) - 1, self.settings.undecodable
        )


def read_jsonl(content: Content, part: Part, settings: Settings, size: int) -> Iterator[Batch]:
    head = content.stream.head.removeprefix(codecs.BOM_UTF8)
    if _WHOLE_FILE_JSON.match(head) and not re.search(rb"\n\{.*\}\r?\n", head):
        raise Error(
            f"{content.file.name}, line 1: this is one JSON value, not JSON Lines with an object on each "
            "line; `jq -c '.[]'` converts an array, and `jq -c .` indented objects"
        )
    span = resolve(content, part, line_boundary, 1)
    if span is None:
        return
    slider = Slider(content, size, *span)
    field = settings.field.encode(errors="surrogateescape")
    counted = keep = 0
    while True:
        window = slider.advance(keep)
        # Each text is written where its line starts, and is never longer than the line.
        texts = borrow(len(window.data))
        found = extract_field(window.data, field, window.last, texts)
        bounds, lengths = (np.frombuffer(column, np.int64) for column in found)
        lines = _Lines(content, settings, span[0], counted, window.offset, bounds)
        skipped = []
        for line in np.flatnonzero(lengths == _DOUBTFUL).tolist():
            start = bounds[line]
            try:
                text = _judge(window.data[start : bounds[line + 1]].tobytes(), settings)
            except ValueError as error:
                skipped.append(settings.reject(lines.record(line, str(error))))
                continue
            if text is not None:
                texts.data[start : start + len(text)] = text
                lengths[line] = len(text)
        starts = bounds[:-1][lengths >= 0]
        ends = starts + lengths[lengths >= 0]
        yield Batch(texts, starts, ends, progress=window.progress, skipped=tuple(skipped), blame=lines.blame)
        if window.last:
            return
        counted += len(lengths)
        keep = len(window.data) - int(bounds[-1])


def _judge(line: bytes, settings: Settings) -> bytes | None:
    """A line's document, or None for a blank line. A ValueError says what is wrong with any other."""
    line = line.removeprefix(codecs.BOM_UTF8).rstrip()  # files joined by cat keep their marks
    if not line:
        return None
    try:
        value = _decode(line.decode("utf-8", "surrogateescape"))
    except json.JSONDecodeError as error:
        if re.search(rb"\}\r+\{", line):
            raise ValueError("the lines end with CR alone; `tr '\\r' '\\n'` converts them") from None
        fault, near = error.msg.removesuffix(" at"), error.doc[max(0, error.pos - 10) : error.pos + 20]
        raise ValueError(f"not valid JSON: {fault} at column {error.colno}, near {near!r}") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    if not isinstance(value, dict):
        raise ValueError(f"the line is {_KINDS.get(type(value), 'a string')}, not a JSON object")
    keys = [settings.field] if settings.field in value else settings.field.split(".")
    for depth, key in enumerate(keys):
        if not isinstance(value, dict) or key not in value:
            raise ValueError(missing_field(keys, depth, list(value) if isinstance(value, dict) else []))
        value = value[key]
    if not isinstance(value, str):
        raise ValueError(f"the field {settings.field!r} is {_KINDS[type(value)]}, not a string")
    try:
        return value.encode()
    except UnicodeEncodeError as error:
        try:
            line.decode()
        except UnicodeDecodeError:
            raise ValueError(settings.undecodable) from None
        raise ValueError(f"the text has a lone surrogate, U+{ord(value[error.start]):04X}") from None
