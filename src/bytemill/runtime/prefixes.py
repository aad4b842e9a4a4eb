"""The prefix cache: reusing the ids of a recent prompt that starts as a new one does.

    recent  |You are an agent. ... Read the file.|
    new     |You are an agent. ... Read the file. It says ...|
                                            ^ the last cut in the text that they share

The ids before the cut are copied, and only the text after it is encoded. A prompt is stored as it came,
with its ids, so that one which shares nothing costs little more than without the cache.

A fast answer shows a caller that somebody sent the same prefix. So the cache is off unless it is asked for.
"""

import sys
from itertools import count
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from bytemill._kernels import shared_prefix_length
from bytemill.runtime.engine import Engine, thread_count
from bytemill.runtime.options import ALLOW_ALL

if TYPE_CHECKING:
    from bytemill.corpus import Batch

# In characters. With Qwen on two cores, English of 64,000 took 104 µs with a hit and 94 µs without the cache,
# 96,000 took 130 and 139 µs, and 256,000 took 235 and 348 µs. A miss adds a tenth.
SHORTEST_PREFIX = 96 << 10
MOST_PROMPTS = 512
# A new prompt replaces one of which it shares all but this many characters, as the next turn of a chat does.
_REPLACED_TAIL = 1 << 10
_MOST_KNOWN_CUTS = 8

_clock = count()


class _Excerpt(NamedTuple):
    """Part of a document, in the form of a `corpus.Batch`. Importing that would load the corpus's readers."""

    data: NDArray[np.uint8]
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    resumed: bool
    unfinished: bool


class _Prompt:
    __slots__ = ("ids", "known_cuts", "last_used", "size", "text")

    def __init__(self, text: str, ids: NDArray[np.uint32], known_cuts: list[tuple[int, int]]) -> None:
        self.text = text
        self.ids = ids
        # Pairs of a cut, in characters, and the number of ids before it.
        self.known_cuts = known_cuts
        self.size = sys.getsizeof(text) + ids.nbytes
        self.last_used = next(_clock)


class PrefixCache:
    """Encodes long texts, in which special tokens match, and keeps the latest up to `most_bytes`.

    Any number of threads may use it. It has no lock, which a fork could leave locked: the list of prompts is
    never changed, only replaced. If two threads replace it at once, one prompt is not kept.
    """

    def __init__(self, engine: Engine, most_bytes: int) -> None:
        self._engine = engine.unguarded
        self._most_bytes = most_bytes
        # The prompts in the order of their texts, and the sum of their sizes.
        self._contents: tuple[list[_Prompt], int] = [], 0

    @property
    def size(self) -> int:
        return self._contents[1]

    def encode(self, text: str, threads: int | None) -> tuple[NDArray[np.uint32], int]:
        """Returns the ids, which must not be changed, and how many were copied from a recent prompt."""
        _, recent, shared = _closest(self._contents[0], text)
        cut = self._last_cut(text, shared) if shared >= SHORTEST_PREFIX else None
        if recent is None or cut is None:
            ids = self._encode_whole(text, threads)
            self._keep(_Prompt(text, ids, []), None)
            return ids, 0
        copied = self._ids_before(recent, cut, threads)
        ids = np.concatenate([recent.ids[:copied], self._encode_part(text, cut, len(text), threads)])
        recent.last_used = next(_clock)
        replaced = recent if len(recent.text) - shared <= _REPLACED_TAIL else None
        self._keep(_Prompt(text, ids, [known for known in recent.known_cuts if known[0] <= cut]), replaced)
        return ids, copied

    def _last_cut(self, text: str, end: int) -> int | None:
        """Finds the last cut that holds for every text that starts with `text[:end]`."""
        length = 4 * self._engine.reach
        while True:
            start = max(0, end - length)
            data = self._engine.utf8(text[start:end])
            if (cut := self._engine.last_cut(np.frombuffer(data, np.uint8))) is not None:
                return start + len(data[:cut].decode())
            if start == 0:
                return None
            length *= 8

    def _ids_before(self, prompt: _Prompt, cut: int, threads: int | None) -> int:
        """Counts the ids before a cut, from the nearest place where their number is known."""
        known = [(0, 0), (len(prompt.text), len(prompt.ids)), *prompt.known_cuts]
        place, number = min(known, key=lambda pair: abs(pair[0] - cut))
        if place < cut:
            number += len(self._encode_part(prompt.text, place, cut, threads))
        elif place > cut:
            number -= len(self._encode_part(prompt.text, cut, place, threads))
        if abs(place - cut) > _REPLACED_TAIL:  # The end of a system prompt, say, which will be sought again.
            prompt.known_cuts = [(cut, number), *prompt.known_cuts][:_MOST_KNOWN_CUTS]
        return number

    def _encode_whole(self, text: str, threads: int | None) -> NDArray[np.uint32]:
        """Returns ids in an array of their exact size. That of `encode_text` may start a larger block."""
        ids = self._engine.encoder.encode_prompt(text, ALLOW_ALL, False, thread_count(threads))
        return self._engine.encode_text(text, ALLOW_ALL, None, threads).copy() if ids is None else ids

    def _encode_part(self, text: str, start: int, end: int, threads: int | None) -> NDArray[np.uint32]:
        data = np.frombuffer(self._engine.utf8(text[start:end]), np.uint8)
        bounds = np.array([0, len(data)], np.int64)
        excerpt = _Excerpt(data, bounds[:1], bounds[1:], start > 0, end < len(text))
        return self._engine.encode_flat(cast("Batch", excerpt), threads=threads, allow_special=True)[0]

    def _keep(self, prompt: _Prompt, replaced: _Prompt | None) -> None:
        if prompt.size > self._most_bytes:
            return
        prompts, size = self._contents
        prompts = prompts.copy()
        if replaced in prompts:
            prompts.remove(replaced)
            size -= replaced.size
        while size + prompt.size > self._most_bytes or len(prompts) >= MOST_PROMPTS:
            oldest = min(prompts, key=attrgetter("last_used"))
            prompts.remove(oldest)
            size -= oldest.size
        prompts.insert(_closest(prompts, prompt.text)[0], prompt)
        self._contents = prompts, size + prompt.size


def _closest(prompts: list[_Prompt], text: str) -> tuple[int, _Prompt | None, int]:
    """Finds where `text` belongs among the sorted prompts, the one that shares most with it, and how much.

    The one that shares most is a neighbour of that place, and a binary search visits both neighbours.
    """
    low, high = 0, len(prompts)
    closest, most_shared = None, 0
    while low < high:
        middle = (low + high) // 2
        other = prompts[middle].text
        shared = shared_prefix_length(text, other)
        if shared > most_shared:
            closest, most_shared = prompts[middle], shared
        if text[shared : shared + 1] < other[shared : shared + 1]:
            high = middle
        else:
            low = middle + 1
    return low, closest, most_shared
