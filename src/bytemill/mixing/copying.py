"""Copying documents from the sources to a shard, a window at a time, on several threads."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from bytemill.corpus.batch import Offsets
from bytemill.jobs.runner import Worker
from bytemill.mixing.file_array import FileArray
from bytemill.mixing.lists import LENGTH, ORIGIN, START
from bytemill.shards.writer import Run
from bytemill.support.crew import Crew

if TYPE_CHECKING:
    from bytemill.mixing.field_rows import FieldRows

_WINDOW = 1 << 21  # tokens
# From a URL, more documents at once means more that share a request.
_REMOTE_WINDOW = 1 << 24
_WINDOW_DOCUMENTS = 1 << 18
# One thread takes the results, and cannot keep up with more than this many that make them.
_MOST_HELPERS = 8

Item = TypeVar("Item")
Made = TypeVar("Made")


class Window(NamedTuple):
    """Some tokens to copy. They may begin and end inside a document, which may be larger than memory."""

    runs: Offsets  # rows that begin with a start and a length
    tokens: int
    ends: Offsets  # of the documents that end in it
    origins: Offsets  # of the same


@dataclass(frozen=True)
class SourceTokens:
    """The ids of all the sources, end to end, and their masks and fields if any source has them."""

    ids: FileArray
    masks: FileArray | None
    fields: "FieldRows | None" = None
    have_origins: bool = False  # Then they are copied too.

    @property
    def window_size(self) -> int:
        return _REMOTE_WINDOW if self.ids.is_remote else _WINDOW

    def windows(self, rows: Offsets, after: int = -1, stop: int | None = None) -> Iterator[Window]:
        """Parts the tokens of `rows` from `after` to `stop`. An empty document at `after` is left out."""
        bounds = np.zeros(len(rows) + 1, np.int64)
        ends = np.cumsum(rows[:, LENGTH], out=bounds[1:])
        stop = bounds.item(-1) if stop is None else min(stop, bounds.item(-1))
        first, low = int(ends.searchsorted(after, "right")), max(after, 0)
        while first < len(rows) and low <= stop:
            high = min(stop, low + self.window_size, bounds.item(min(len(rows), first + _WINDOW_DOCUMENTS)))
            last = int(ends.searchsorted(high, "right"))
            runs = rows[first : last + (bounds.item(last) < high)]
            skipped = low - bounds.item(first)
            if len(runs) and (skipped or bounds.item(last) < high):
                runs = runs.copy()
                runs[-1, LENGTH] = high - bounds.item(first + len(runs) - 1)
                runs[0, START] += skipped
                runs[0, LENGTH] -= skipped
            if len(runs):
                yield Window(runs, high - low, ends[first:last] - low, rows[first:last, ORIGIN])
            if high == stop:
                return
            first, low = last, high

    def copy(self, window: Window) -> Run:
        mask = self.masks.gather(window.runs, window.tokens) if self.masks else None
        origins, kept = window.origins, None
        if self.fields and len(origins):
            origins, kept = self.fields.take(origins)
        return Run(
            self.ids.gather(window.runs, window.tokens),
            window.ends,
            origins if self.have_origins else None,
            mask,
            kept,
        )

    def runs(self, rows: Offsets) -> Iterator[Run]:
        """Yields the tokens of these documents, a window at a time."""
        return map(self.copy, self.windows(rows))


def in_order(make: Callable[[Item], Made], items: Iterable[Item], worker: Worker) -> Iterator[Made]:
    """Works as `map` does, while the worker's other threads make the results that come next."""
    with Crew(lambda: min(worker.threads + worker.spare(), _MOST_HELPERS)) as crew:
        yield from crew.map(make, items)
