"""Rendered chats to ids and masks."""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from bytemill.chats.rendering import Rendered
from bytemill.errors import Error, marked
from bytemill.spec import Spec

Offsets = NDArray[np.int64]


class Engine(Protocol):
    """All that chats ask of a tokenizer."""

    table: Any  # the kernel that spells ids, if the tokenizer's decoders allow one

    def encode(self, data: bytearray, bounds: Offsets) -> tuple[NDArray[np.uint32], Offsets]:
        """Returns the ids of the texts between `bounds`, with all special tokens, and the ids' bounds."""

    def trace(self, text: bytes, spelled: list[int]) -> tuple[NDArray[np.uint32], Offsets]:
        """Returns a text's ids and their spans. No special token may cover a byte in `spelled`."""

    def trace_plain(self, text: bytes) -> tuple[NDArray[np.uint32], Offsets]:
        """Returns a text's ids and their spans, as if the tokenizer had no added tokens."""


class Encoded(NamedTuple):
    ids: NDArray[np.uint32]
    mask: NDArray[np.bool_]
    ends: Offsets  # of each example


class ChatEncoder:
    """Encodes each chat as one text. A token is trained on if any byte of it lies in a trained span.

    Tracing each token to its bytes is slow. But where the tokens decode to the very text, as they nearly
    always do, their places are the running sum of their lengths.
    """

    def __init__(self, spec: Spec, engine: Engine, sanitizes: bool) -> None:
        """With `sanitizes`, a token that a message spells is encoded apart from the text around it."""
        self._engine = engine
        added = [token.content.encode() for token in spec.added_tokens] if sanitizes else []
        self._added = sorted(added, key=len, reverse=True)

    def encode(self, rendered: Rendered) -> Encoded:
        data, edges, bounds = rendered.data, np.asarray(rendered.edges), np.append(0, rendered.ends)
        ids, offsets = self._engine.encode(data, bounds)
        mask, traced = np.empty(len(ids), bool), range(len(rendered.ends))
        if table := self._engine.table:
            traced = table.mark(ids, offsets, np.frombuffer(data, np.uint8), bounds, edges, mask).tolist()
        if not traced and not rendered.spelled:
            return Encoded(ids, mask, offsets[1:])
        parts: list[tuple[NDArray[np.uint32], NDArray[np.bool_]]] = []
        sizes, done = np.diff(offsets), 0
        for number in sorted({*traced, *rendered.spelled}):
            (start, end), spelled = bounds[number : number + 2], rendered.spelled.get(number, [])
            trace = self._trace_apart if spelled and self._added else self._engine.trace
            own, spans = trace(bytes(data[start:end]), spelled)
            low, high = 2 * edges[::2].searchsorted([start, end])
            before = slice(done, offsets[number])
            parts += (ids[before], mask[before]), (own, _mask(spans + start, edges[low:high]))
            sizes[number], done = len(own), offsets[number + 1]
        all_ids, masks = zip(*parts, (ids[done:], mask[done:]), strict=True)
        return Encoded(np.concatenate(all_ids), np.concatenate(masks), np.cumsum(sizes))

    def faults(self, rendered: Rendered) -> dict[int, str]:
        """Returns why each example that cannot be encoded is bad, by its number."""
        faults = {}
        for number, bounds in enumerate(pairwise([0, *rendered.ends])):
            try:
                self._engine.encode(rendered.data[slice(*bounds)], np.subtract(bounds, bounds[0]))
            except Error as error:
                faults[number] = marked(error)
        return faults

    def _trace_apart(self, text: bytes, spelled: list[int]) -> tuple[NDArray[np.uint32], Offsets]:
        """Returns the ids that transformers gives under `sanitize_control_tokens`, and their spans."""
        cuts = [0]
        for start in spelled:
            size = next((len(token) for token in self._added if text.startswith(token, start)), 0)
            if size and start >= cuts[-1]:
                cuts += start, start + size
        newline = self._engine.trace(b"\n", [])[0].tolist()
        all_ids, all_spans = [], []
        for number, (start, end) in enumerate(pairwise([*cuts, len(text)])):
            trace = self._engine.trace_plain if number % 2 else partial(self._engine.trace, spelled=[])
            # After a line break, SentencePiece puts no space before the piece.
            ids, spans = trace(b"\n" + text[start:end])
            if number and ids[: len(newline)].tolist() == newline:
                ids, spans = ids[len(newline) :], spans[len(newline) :] - 1
            else:
                ids, spans = trace(text[start:end])
            all_ids.append(ids)
            all_spans.append(spans + start)
        return np.concatenate(all_ids), np.concatenate(all_spans)


def _mask(spans: Offsets, edges: Offsets) -> NDArray[np.bool_]:
    """Returns which tokens' spans overlap a trained one. `edges` has those starts and ends, in order."""
    turns = np.empty(len(edges) + 2, np.int64)  # the tokens at which the mask turns on or off
    turns[0], turns[-1] = 0, len(spans)
    turns[1:-1:2] = np.searchsorted(spans[:, 1], edges[::2], "right")
    turns[2:-1:2] = np.searchsorted(spans[:, 0], edges[1::2], "left")
    return np.repeat(np.arange(len(turns) - 1) % 2 == 1, np.diff(np.maximum.accumulate(turns)))
