"""A JSON array of records, turned into JSON Lines one window at a time.

ijson would do this too, but it holds the GIL, and cannot go on after a bad element.
"""

import re
from collections.abc import Iterator
from functools import partial

from bytemill._kernels import find_all, outer_commas
from bytemill.corpus.batch import Batch, Bytes, Offsets
from bytemill.corpus.opening.content import Content
from bytemill.corpus.opening.windows import Slider
from bytemill.corpus.readers.jsonl import extract_lines
from bytemill.corpus.settings import Settings
from bytemill.errors import Error
from bytemill.storage.listing import Part

_NOT_SPACE = re.compile(rb"\S")
# By the byte at which the search for commas stops; there is none at the end of the file.
_FAULTS = {
    b"\n": "a string is not closed on its line",
    b"}": "a '}' closes nothing",
    b"": "the file ends before the closing ']'",
}


def read(content: Content, part: Part, settings: Settings, size: int) -> Iterator[Batch]:
    """Makes newlines of the commas between elements, and spaces of the file's newlines and outer brackets.

    Every window starts between two elements, so no state is carried from one to the next. A fault that hides
    where an element ends is an error even when bad records are skipped.
    """
    if part.start:  # No element's start can be told from the middle, so the file's first part reads it all.
        return
    name, share = content.file.name, part.size / content.file.size if content.file.size else 1
    slider, opening = Slider(content, size), content.stream.head.index(b"[")
    lines = records = keep = 0
    closed = False

    def damaged(position: int, cause: str) -> Error:
        line = lines + newlines.searchsorted(position) + 1
        return Error(f"{name}, line {line}: truncated or damaged JSON array: {cause}")

    while True:
        window = slider.advance(keep)
        data, used = window.data, 0
        newlines = find_all(data, b"\n")
        if 0 <= opening - window.offset < len(data):
            data[opening - window.offset] = ord(" ")
        if not closed:
            commas = outer_commas(data)
            stop = data[commas[-1] :][:1].tobytes()
            if stop in _FAULTS and (stop or window.last):
                raise damaged(commas[-1], _FAULTS[stop])
            if not (closed := stop == b"]"):
                commas = commas[:-1]
            used = int(commas[-1]) + 1 if len(commas) else 0
            data[newlines[newlines < used]] = ord(" ")
            data[commas] = ord("\n")
        if closed and (more := _NOT_SPACE.search(data.data, used)):
            raise damaged(more.start(), "more follows the closing ']'")
        batch = extract_lines(
            name, data[:used].copy(), settings, partial(_place, data[:used], newlines, lines, records)
        )
        batch.progress = int(window.progress * share)
        records += batch.counts[0]
        yield batch
        if window.last:
            return
        keep = 0 if closed else len(data) - used
        lines += int(newlines.searchsorted(len(data) - keep))


def _place(data: Bytes, newlines: Offsets, lines: int, records: int, index: int, position: int) -> str:
    """Names the element that starts after `position`, in a window after so many lines and records."""
    text = _NOT_SPACE.search(data.data, position)
    line = lines + newlines.searchsorted(text.start() if text else position) + 1
    return f"line {line}, record {records + index + 1}"
