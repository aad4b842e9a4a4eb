"""A JSON array of records, turned into JSON Lines one window at a time.

ijson would do this too, but with its C parser it reads 273 MB/s where this reads 449 (one core, records of
1.7 kB), holds the GIL meanwhile, and cannot go on after a bad element.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec.structs import replace

from bytemill._kernels import find_all
from bytemill.corpus.batch import Batch, Bytes, Offsets
from bytemill.corpus.opening.content import Content
from bytemill.corpus.opening.windows import Slider, Window
from bytemill.corpus.readers.jsonl import extract_lines
from bytemill.corpus.settings import Settings
from bytemill.errors import Error
from bytemill.storage.listing import Part

_NOT_SPACE = re.compile(rb"\S")


@dataclass(frozen=True)
class _Elements:
    """Whole elements of the array, one on each line of the window, each at its offset in the file."""

    window: Window
    lines_before: int
    newlines: Offsets  # where the file itself has them

    def place(self, earlier: int, index: int, position: int) -> str:
        """Names the element that starts after `position`, by its line and its number in the file."""
        text = _NOT_SPACE.search(self.window.data.data, position)
        line = self.lines_before + int(np.searchsorted(self.newlines, text.start() if text else position)) + 1
        return f"line {line}, record {earlier + index + 1}"


def read(content: Content, part: Part, settings: Settings, size: int) -> Iterator[Batch]:
    """No element's start can be told from the middle of an array, so the file's first part reads it all."""
    if part.start:
        return
    share = part.size / content.file.size if content.file.size else 1
    records = 0
    for elements in _as_lines(content, size):
        batch = extract_lines(
            content.file.name, elements.window.data.copy(), settings, partial(elements.place, records)
        )
        batch.progress = int(elements.window.progress * share)
        records += batch.counts[0]
        yield batch


def _as_lines(content: Content, size: int) -> Iterator[_Elements]:
    """The commas between elements become newlines. The file's newlines and the outer brackets become spaces.

    Every window starts between two elements, so no state is carried from one to the next. A fault that
    hides where an element ends is an error even when bad records are skipped.
    """
    slider = Slider(content, size)
    lines = keep = 0
    opening = content.stream.head.index(b"[")
    closed = False

    def damaged(position: int, cause: str) -> Error:
        line = lines + int(np.searchsorted(newlines, position)) + 1
        return Error(f"{content.file.name}, line {line}: truncated or damaged JSON array: {cause}")

    while True:
        window = slider.advance(keep)
        data = window.data
        newlines = find_all(data, b"\n")
        if 0 <= opening - window.offset < len(data):
            data[opening - window.offset] = ord(" ")
        used = 0
        if not closed:
            quotes = _string_quotes(data)
            commas, end = _outer_marks(data, quotes)
            inside = newlines[np.searchsorted(quotes, newlines) % 2 == 1]
            if len(inside) and (end is None or inside[0] < end):
                raise damaged(inside[0], "a string is not closed on its line")
            if end is not None:
                if data[end] != ord("]"):
                    raise damaged(end, "a '}' closes nothing")
                commas, closed = np.append(commas, end), True
            elif window.last:
                raise damaged(len(data), "the file ends before the closing ']'")
            used = int(commas[-1]) + 1 if len(commas) else 0
            data[newlines[newlines < used]] = ord(" ")
            data[commas] = ord("\n")
        if closed and (more := _NOT_SPACE.search(data.data, used)):
            raise damaged(more.start(), "more follows the closing ']'")
        yield _Elements(replace(window, data=data[:used]), lines, newlines)
        if window.last:
            return
        keep = 0 if closed else len(data) - used
        lines += int(np.searchsorted(newlines, len(data) - keep))


def _string_quotes(data: Bytes) -> Offsets:
    """Returns the quotes that open or close a string: those after an even number of backslashes."""
    quotes = find_all(data, b'"')
    # Pairs are found from the left and do not overlap, so a backslash that ends none escapes what follows.
    escaped = (data[quotes - 1] == ord("\\")) & (quotes > 0)
    if escaped.any():
        escaped[escaped] = ~np.isin(quotes[escaped] - 2, find_all(data, b"\\\\"))
    return np.compress(~escaped, quotes)


def _outer_marks(data: Bytes, quotes: Offsets) -> tuple[Offsets, int | None]:
    """Returns the commas between the array's elements, and the bracket that ends it if that is in `data`."""
    # The stretches between strings are a small part of a corpus, so only their bytes are looked at.
    edges = np.concatenate([[-1], quotes, [] if len(quotes) % 2 else [len(data)]]).astype(np.int64)
    starts = edges[::2] + 1
    lengths = edges[1::2] - starts
    places = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
    marks = data[places]
    folded = marks | 0x20  # turns [ into {, and ] into }
    depths = np.cumsum((folded == ord("{")).astype(np.int8) - (folded == ord("}")), dtype=np.int32)
    commas = places[(marks == ord(",")) & (depths == 0)]
    if not (depths < 0).any():
        return commas, None
    end = int(places[np.argmax(depths < 0)])
    return commas[commas < end], end
