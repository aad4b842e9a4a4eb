"""Encoding a text that grows at its end."""

import copy
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from bytemill import _kernels
from bytemill.corpus import Batch
from bytemill.errors import Error, InvalidTextError
from bytemill.runtime.engine import Engine
from bytemill.runtime.options import AllowSpecial, Stretch, whole_text_stretch

# Text without a cut is encoded again at every append. That may cost this many bytes, and this many times
# the text's own size besides.
MOST_REPEATED_BYTES = 4 << 20
MOST_REPEATS = 64


class Tokenizer(Protocol):
    @property
    def engine(self) -> Engine: ...
    @property
    def special_tokens(self) -> Mapping[str, int]: ...


class Conversation:
    """The ids of all that was appended, as one text. Only what follows the last cut is encoded again.

    One thread at a time may use it.
    """

    def __init__(self, tokenizer: Tokenizer, allow_special: AllowSpecial = False) -> None:
        self._tokenizer = tokenizer
        self._default = whole_text_stretch(allow_special, tokenizer.special_tokens)
        self._ids = np.empty(256, np.uint32)
        self._size = self._settled = 0
        self._tail = b""
        self._resumed = False
        self._repeated = 0  # the bytes that were encoded again since the last cut
        self._stretches: list[Stretch] = []

    def __len__(self) -> int:
        return self._size

    def __copy__(self) -> "Conversation":
        return copy.deepcopy(self)  # A branch must not write into this one's ids.

    def __getitem__(self, index: Any) -> Any:
        """Returns a copy of some of the ids."""
        return self._ids[: self._size][index].copy()

    @property
    def ids(self) -> NDArray[np.uint32]:
        """A copy of all the ids."""
        return self._ids[: self._size].copy()

    def append(self, text: str | bytes, *, allow_special: AllowSpecial | None = None) -> int:
        """Add text, and return how many of the earlier ids stay as they were.

        A special token matches only if all the texts that spell it allow it. A run of thousands of
        appends with no boundary between words, such as one letter repeated, is refused.
        """
        engine = self._tokenizer.engine
        data = engine.utf8(text)
        if faults := _kernels.invalid_places([data]):
            raise InvalidTextError(*faults[0])
        _, every, named = (
            self._default
            if allow_special is None
            else whole_text_stretch(allow_special, self._tokenizer.special_tokens)
        )
        if not data:
            return self._size
        tail = self._tail + data
        stretches = self._stretches
        if stretches and stretches[-1][1:] == (every, named):
            stretches = stretches[:-1]
        stretches = [*stretches, (len(tail), every, named)]

        cut = engine.last_cut(np.frombuffer(tail, np.uint8)) or 0
        repeated = 0 if cut else self._repeated + len(self._tail)
        if engine.has_cuts and repeated > MOST_REPEATED_BYTES + MOST_REPEATS * len(tail):
            raise Error(
                f"the last {len(tail):,} bytes of the conversation have no safe boundary, such as the "
                "start of a word, so every append encodes them all again, and that has passed its limit; "
                "nothing was appended: append the rest of this run as one text, with what follows it"
            )
        settled = self._encode(tail[:cut], self._resumed, stretches)
        stretches = [(end - cut, every, named) for end, every, named in stretches if end > cut]
        resumed = self._resumed or cut > 0
        ids = np.concatenate([settled, self._encode(tail[cut:], resumed, stretches)])

        start, end = self._settled, self._settled + len(ids)
        shared = min(self._size, end) - start
        kept = start + int(np.append(self._ids[start : start + shared] != ids[:shared], True).argmax())
        if end > len(self._ids):
            self._ids = np.concatenate([self._ids[:start], np.empty(2 * end - start, np.uint32)])
        self._ids[start:end] = ids
        self._size, self._settled = end, start + len(settled)
        self._tail, self._resumed, self._stretches = tail[cut:], resumed, stretches
        self._repeated = repeated
        return kept

    def _encode(self, data: bytes, resumed: bool, stretches: list[Stretch]) -> NDArray[np.uint32]:
        if not data:
            return self._ids[:0]
        batch = Batch(np.frombuffer(data, np.uint8), np.array([0]), np.array([len(data)]), resumed)
        allows_all = all(every for _, every, _ in stretches)
        return self._tokenizer.engine.encode_flat(batch, allow_special=allows_all or stretches)[0]
