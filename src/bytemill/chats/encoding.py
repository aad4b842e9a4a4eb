"""Rendered chats to ids and masks."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from bytemill.chats.rendering import Rendered
from bytemill.spec import Spec

Offsets = NDArray[np.int64]


class Engine(Protocol):
    """All that chats ask of a tokenizer."""

    def encode(self, data: bytearray, bounds: Offsets) -> tuple[NDArray[np.uint32], Offsets]:
        """Returns the ids of the texts between `bounds`, with all special tokens, and the ids' bounds."""

    def trace(self, text: bytes, spelled: list[int]) -> tuple[NDArray[np.uint32], Offsets]:
        """Returns a text's ids and their spans. No special token may cover a byte in `spelled`."""

    def trace_plain(self, text: bytes) -> tuple[NDArray[np.uint32], Offsets]:
        """Returns a text's ids and their spans, as if the tokenizer had no added tokens."""

    def decode(self, ids: NDArray[np.uint32]) -> bytes: ...

    def token_bytes(self, id: int) -> bytes: ...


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
        # Each token's length in bytes, or 0 until the engine has been asked for it.
        self._lengths = np.zeros(spec.vocab_size, np.int64)
        if spec.model.byte_level:
            self._lengths[: spec.model.size] = np.diff(spec.model.bounds)
            self._lengths[[token.id for token in spec.added_tokens]] = 0

    def encode(self, rendered: Rendered) -> Encoded:
        data, edges = rendered.data, np.array(rendered.edges, np.int64)
        bounds = np.array([0, *rendered.ends], np.int64)
        ids, offsets = self._engine.encode(data, bounds)
        places = self._places(ids)
        sound = np.diff(places[offsets]) == np.diff(bounds)
        if sound.all() and self._engine.decode(ids) == data and not rendered.spelled:
            return Encoded(ids, _mask(places[:-1], places[1:], edges), offsets[1:])

        # Chats that need nothing else are still taken in runs, between those that do.
        parts: list[tuple[NDArray[np.uint32], NDArray[np.bool_]]] = []
        sizes, done = np.diff(offsets), 0

        def own_edges(first: int, stop: int) -> Offsets:
            low, high = np.searchsorted(edges[::2], bounds[[first, stop]])
            return edges[2 * low : 2 * high] - int(bounds[first])

        def take_run(stop: int) -> None:
            run = places[offsets[done] : offsets[stop] + 1] - places[offsets[done]]
            parts.append(
                (ids[offsets[done] : offsets[stop]], _mask(run[:-1], run[1:], own_edges(done, stop)))
            )

        for number in range(len(sizes)):
            text, spelled = data[bounds[number] : bounds[number + 1]], rendered.spelled.get(number, [])
            own = ids[offsets[number] : offsets[number + 1]]
            if spelled or not sound[number] or self._engine.decode(own) != text:
                if done < number:
                    take_run(number)
                trace = self._trace_apart if spelled and self._added else self._engine.trace
                own, spans = trace(bytes(text), spelled)
                parts.append((own, _mask(spans[:, 0], spans[:, 1], own_edges(number, number + 1))))
                sizes[number], done = len(own), number + 1
        take_run(len(sizes))
        all_ids, masks = zip(*parts, strict=True)
        return Encoded(np.concatenate(all_ids), np.concatenate(masks), np.cumsum(sizes))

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

    def _places(self, ids: NDArray[np.uint32]) -> Offsets:
        """Returns where each token starts, and the last one ends."""
        places = np.empty(len(ids) + 1, np.int64)
        places[0] = 0
        lengths = self._lengths.take(ids, out=places[1:], mode="clip")
        if not lengths.all():
            new = np.unique(ids[lengths == 0]).tolist()
            self._lengths[new] = [len(self._engine.token_bytes(id)) for id in new]
            self._lengths.take(ids, out=lengths, mode="clip")
        return np.cumsum(places, out=places)


def _mask(starts: Offsets, ends: Offsets, edges: Offsets) -> NDArray[np.bool_]:
    """Returns which tokens overlap a span. `edges` has the start and the end of each span, in order."""
    turns = np.empty(len(edges) + 2, np.int64)  # the tokens at which the mask turns on or off
    turns[0], turns[-1] = 0, len(starts)
    turns[1:-1:2] = np.searchsorted(ends, edges[::2], "right")
    turns[2:-1:2] = np.searchsorted(starts, edges[1::2], "left")
    return np.repeat(np.arange(len(turns) - 1) % 2 == 1, np.diff(np.maximum.accumulate(turns)))
