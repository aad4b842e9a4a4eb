"""Text files: one document, or many between separators."""

import sys
from collections.abc import Iterator
from functools import partial

from bytemill._kernels import between, count_newlines
from bytemill.corpus.batch import BadRecord, Batch, Cuts
from bytemill.corpus.opening.content import Content
from bytemill.corpus.opening.windows import Slider, Window, lines_before
from bytemill.corpus.readers.separators import refuse_unparted, separator_in
from bytemill.corpus.settings import Settings
from bytemill.corpus.units import resolve, separator_boundary
from bytemill.storage.listing import Part

# A forgotten separator is sought in a sixteenth of a file, within these bounds. A book has a few megabytes.
_LEAST_SEARCHED, _MOST_SEARCHED = 1 << 20, 64 << 20


def read(content: Content, part: Part, settings: Settings, size: int) -> Iterator[Batch]:
    separator, cuts = separator_in(content, settings), content.cuts
    if separator:
        span = resolve(content, part, separator_boundary(separator), len(separator))
    elif cuts:
        span = resolve(content, part, cuts.next_cut, cuts.reach)
    else:
        span = None if part.start else (0, None)
    if span is None:
        return
    start, stop = span
    slider = Slider(content, size, start, stop)
    resumed = start > 0 and not separator
    lines = keep = 0
    searched = (
        0 if separator else min(max((part.file.size or sys.maxsize) // 16, _LEAST_SEARCHED), _MOST_SEARCHED)
    )
    while True:
        window = slider.advance(keep)
        data = window.data
        if window.offset < searched:
            refuse_unparted(content.file, data[: searched - window.offset], settings)
        starts, ends = between(data, separator or b"")
        if window.last:
            unfinished = stop is not None and not separator
        else:
            ends[-1] = _end_of_open_document(window, int(starts[-1]), separator, cuts)
            unfinished = bool(ends[-1] > starts[-1])
        used = int(ends[-1])
        if used == starts[-1]:
            starts, ends = starts[:-1], ends[:-1]
        blame = partial(_blame, content, settings, window, None if content.seekable else lines, [0, 0])
        begun = resumed and len(starts) > 0 and bool(starts[0] == 0)
        yield Batch(
            data, starts, ends, begun, unfinished, window.progress, (), blame, None, (len(starts) - begun,)
        )
        if window.last:
            return
        if used:
            resumed = unfinished
        if not content.seekable:
            lines += count_newlines(data[:used])
        keep = len(data) - used


def _end_of_open_document(window: Window, start: int, separator: bytes | None, cuts: Cuts | None) -> int:
    """Returns where this batch ends in the window's last document, which begins at `start` and may go on.

    One that fills half of the window is parted at its last cut. A shorter one is left for the next batch.
    """
    if cuts is None or start > len(window.data) // 2:
        return start
    # The window may end inside a separator, which is no part of the document.
    text = window.data[start : max(start, len(window.data) - len(separator or b""))]
    cut = cuts.last_cut(text)
    return start + cut if cut and cut < len(text) else start


def _blame(
    content: Content, settings: Settings, window: Window, lines: int | None, counted: list[int], position: int
) -> BadRecord:
    """Names the line at `position`. `counted` keeps the last place, so that many faults cost one pass."""
    if position < counted[0]:
        counted[:] = 0, 0
    counted[:] = position, counted[1] + count_newlines(window.data[counted[0] : position])
    if lines is None:
        lines = lines_before(content.file, window.offset)
    place = [] if lines is None else [f"line {lines + counted[1] + 1}"]
    if not settings.transcoded:
        place.append(f"byte offset {window.offset + position}")
    return BadRecord(content.file.name, ", ".join(place), settings.undecodable)
