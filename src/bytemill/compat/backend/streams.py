"""A `DecodeStream` that decodes with bytemill.

It follows the original's rule, so that both give the same text at the same step, whatever the decoder: decode
the ids of the last text that was given out, then those together with the new ones, and give out the
difference unless it ends in U+FFFD. At the first step the earlier ids are the whole prompt, which the
original takes milliseconds to decode.
"""

import copy
from array import array
from typing import Any

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream as OriginalStream

from bytemill.compat.backend import changes
from bytemill.compat.backend.snapshot import Snapshot
from bytemill.errors import Error

_UNFINISHED = "\ufffd"


class DecodeStream:
    """In place of `tokenizers.decoders.DecodeStream`, which it uses for a backend that is not accelerated."""

    # Set by a step that holds nothing back: its backend, the count of changes then, and what they lead to.
    _backend: Any = None
    _settled_at: int | None = None
    _snapshot: Snapshot
    _known_texts: dict[int, tuple[str, str]]
    _counts: dict[str, int]

    def __init__(self, ids: Any = None, skip_special_tokens: Any = False) -> None:
        self._original: Any = None
        self._started = False
        self._skip = skip_special_tokens
        # The first `_given_count` of the ids spell `_given`. The text of the others is being held back.
        self._given, self._given_count = "", 0
        checked = _as_array(() if ids is None else ids)
        self._ids: Any = checked
        if checked is None or type(skip_special_tokens) is not bool:
            self._original = OriginalStream(ids, skip_special_tokens)

    def step(self, tokenizer: Any, id: Any) -> Any:
        if tokenizer is self._backend and self._settled_at == changes.count and type(id) is int:
            # Nothing is held back, so a token that spells whole characters adds just those.
            texts = self._known_texts.get(id) or self._snapshot.token_texts(id, self._skip)
            if texts is not None:
                self._ids, self._given, self._given_count = [id], texts[1], 1
                self._counts["stream_fast"] += 1
                return texts[0]
        if self._original is not None:
            return self._original.step(tokenizer, id)
        tracker = getattr(tokenizer, "_bytemill", None)
        if tracker is None and not self._started:
            self._original = OriginalStream(list(self._ids), self._skip)
            return self._original.step(tokenizer, id)
        change_count, self._settled_at = changes.count, None
        snapshot = tracker and tracker.snapshot(tokenizer)
        if snapshot is not None and not snapshot.can_decode:
            snapshot = None
        if tracker is not None:
            tracker.counts["stream_original" if snapshot is None else "stream_fast"] += 1
        text = self._step_by_decoding(tokenizer, snapshot, id)
        if text and snapshot is not None and self._given and not self._given.endswith(_UNFINISHED):
            self._backend, self._settled_at, self._snapshot = tokenizer, change_count, snapshot
            self._known_texts, self._counts = snapshot.known_texts[self._skip], tokenizer._bytemill.counts
        return text

    def _step_by_decoding(self, backend: Any, snapshot: Snapshot | None, id: Any) -> str | None:
        if type(id) is int and 0 <= id < 2**32:
            new_ids: Any = (id,)
        else:
            OriginalStream().step(backend, id)  # For its errors.
            new_ids = (
                [int(id)] if getattr(id, "ndim", 0) == 0 and hasattr(id, "__index__") else list(map(int, id))
            )
        ids, self._started = self._ids, True
        if (
            ids
            and not self._given
            and not (given := self._decode(backend, snapshot, ids)).endswith(_UNFINISHED)
        ):
            self._given, self._given_count = given, len(ids)
        ids.extend(new_ids)
        text, given = self._decode(backend, snapshot, ids), self._given
        if text.endswith(_UNFINISHED) or text == given:
            return None
        if not text.startswith(given):
            if len(text.encode()) <= len(given.encode()):
                return None
            raise Exception(  # vLLM knows this error by its first words.
                f"Invalid prefix encountered while decoding stream. Token ID: {ids[-1]}, "
                f"Expected prefix: '{given}', Actual string: '{text}'"
            )
        self._ids = ids = list(ids[self._given_count :])
        self._given, self._given_count = self._decode(backend, snapshot, ids), len(ids)
        return text[len(given) :]

    def _decode(self, backend: Any, snapshot: Snapshot | None, ids: Any) -> str:
        if snapshot is not None:
            try:
                return snapshot.decode(ids, self._skip)
            except Error:  # The original skips an unknown id.
                pass
        return str(Tokenizer.decode(backend, list(ids), self._skip))

    def __copy__(self) -> "DecodeStream":
        stream = DecodeStream()
        vars(stream).update(vars(self), _ids=copy.copy(self._ids), _original=copy.copy(self._original))
        return stream

    def __deepcopy__(self, memo: object) -> "DecodeStream":
        return self.__copy__()


def _as_array(ids: Any) -> "array[int] | None":
    """Returns a copy that needs no Python object for each id, or None to leave `ids` to the original."""
    try:
        return array("I", ids) if type(ids) in (list, tuple, array) else None
    except (OverflowError, TypeError):
        return None
