"""Many small files in one batch, without the Python that opening each of them takes.

The kernel reads them all. This module vouches only for those that are plainly text or JSON Lines, and valid.
Any other is read again on its own, by the readers, which also find the words for what is wrong with it.
"""

import os
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import groupby

import numpy as np

from bytemill._kernels import find_all, read_files
from bytemill.corpus.batch import Batch, Bytes, Offsets, Unparsed, invalid_documents
from bytemill.corpus.buffers import borrow
from bytemill.corpus.compression import MARKS
from bytemill.corpus.formats import BY_SUFFIX, COMPRESSIONS, FORMATS, JSON_LINES, TEXT, Format
from bytemill.corpus.opening.failed_downloads import OTHER_BINARY_SUFFIXES, SIGNS
from bytemill.corpus.readers.jsonl import plain_lines
from bytemill.corpus.readers.separators import TOKEN_SIGNS
from bytemill.corpus.settings import Settings
from bytemill.storage.listing import File

_BY_SUFFIX: dict[str, Format | None] = {**BY_SUFFIX, **dict.fromkeys([*COMPRESSIONS, *OTHER_BINARY_SUFFIXES])}
# How a file starts that may not be text after all: with a mark, a record, or what a failed download leaves.
_MARKS = [*MARKS.values(), *(format.mark for format in FORMATS.values() if format.mark)]
_NEEDS_A_LOOK = b"|".join(
    [*(mark.pattern for mark in _MARKS), rb"\xef\xbb\xbf|%PDF-|\s*\{", b"(?i:%b)" % SIGNS]
)
_ANYWHERE = (b"\0", *TOKEN_SIGNS)  # Zeros are a sign of binary data.


def read_small_files(
    files: Sequence[File], settings: Settings, read_alone: Callable[[File], Iterator[Batch | Unparsed]]
) -> Generator[Batch | Unparsed, None, None]:
    """Yields the documents of local files, in order."""
    for format, alike in groupby(
        files, lambda file: _BY_SUFFIX.get(file.location.rpartition(".")[2].lower(), TEXT)
    ):
        if settings.format and format in (TEXT, JSON_LINES):
            format = FORMATS[settings.format]
        run = list(alike)
        is_plain = format is JSON_LINES or (format is TEXT and not settings.separator)
        if is_plain and len(run) > 1 and not settings.transcoded and settings.chats != "records":
            yield from _read_together(run, format is TEXT, settings, read_alone)
        else:
            for file in run:
                yield from read_alone(file)


def _read_together(
    files: list[File],
    is_text: bool,
    settings: Settings,
    read_alone: Callable[[File], Iterator[Batch | Unparsed]],
) -> Iterator[Batch | Unparsed]:
    sizes = np.array([file.size for file in files], np.int64)
    data = borrow(int(sizes.sum()) + len(files))
    starts, ends = read_files(os.fsencode("\0".join([file.location for file in files])), sizes, data)
    data = data[: ends[-1]]
    doubted = set(np.flatnonzero(starts == ends).tolist())
    if is_text:
        whole, firsts = Batch(data, starts, ends), np.arange(len(files) + 1)
        places = _doubted_in_text(data, starts, ends)
    else:
        whole, doubtful = plain_lines(data, settings)
        firsts = np.append(whole.starts.searchsorted(starts), len(whole))
        places = whole.starts[doubtful]
    invalid = whole.starts[invalid_documents(whole)]
    doubted.update((starts.searchsorted(np.append(places, invalid), "right") - 1).tolist())

    first = 0
    for stop in [*sorted(doubted), len(files)]:
        if first < stop:
            own = slice(firsts[first], firsts[stop])
            yield Batch(
                whole.data,
                whole.starts[own],
                whole.ends[own],
                progress=int(sizes[first:stop].sum()),
                counts=np.diff(firsts[first : stop + 1]).tolist(),
                files=files[first:stop],
                kept=None if whole.kept is None else whole.kept[own],
            )
        if stop < len(files):
            yield from read_alone(files[stop])
        first = stop + 1


def _doubted_in_text(data: Bytes, starts: Offsets, ends: Offsets) -> Offsets:
    """Returns a position in each file that may not be one document as it stands."""
    view, match = data.data, re.compile(_NEEDS_A_LOOK, re.DOTALL).match
    at_start = [
        start for start, end in zip(starts.tolist(), ends.tolist(), strict=True) if match(view, start, end)
    ]
    return np.concatenate([np.array(at_start, np.int64), *(find_all(data, sign) for sign in _ANYWHERE)])
