"""Encoding a text that grows at its end."""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bytemill import _kernels
from bytemill.corpus import Batch
from bytemill.errors import InvalidTextError
from bytemill.runtime.engine import Stretch

if TYPE_CHECKING:
    from bytemill.tokenizer import AllowSpecial, Tokenizer


class Conversation:
    """The ids of all that was appended, as one text. Only what follows the last cut is encoded again.

    One thread at a time may use it.
    """

    def __init__(self, tokenizer: "Tokenizer", allow_special: "AllowSpecial" = False) -> None:
        self._tokenizer = tokenizer
        self._default = tokenizer._stretch(allow_special)
        self._ids = np.empty(256, np.uint32)
        self._size = self._settled = 0
        self._tail = b""
        self._resumed = False
        self._stretches: list[Stretch] = []

    def __len__(self) -> int:
        return self._size

    def __copy__(self) -> "Conversation":
        return copy.deepcopy(self)  # A branch must not write into this one's ids.

    def __getitem__(self, index: Any) -> Any:
        """A copy of some of the ids."""
        return self._ids[: self._size][index].copy()

    @property
    def ids(self) -> NDArray[np.uint32]:
        """A copy of all the ids."""
        return self._ids[: self._size].copy()

    def append(self, text: str | bytes, *, allow_special: "AllowSpecial | None" = None) -> int:
        """Add text, and return how many of the earlier ids stay as they were.

        A special token matches only if all the texts that spell it allow it.
        """
        data = self._tokenizer._utf8(text)
        if faults := _kernels.invalid_places([data]):
            raise InvalidTextError(*faults[0])
        _, every, named = self._default if allow_special is None else self._tokenizer._stretch(allow_special)
        if not data:
            return self._size
        tail = self._tail + data
        stretches = self._stretches
        if stretches and stretches[-1][1:] == (every, named):
            stretches = stretches[:-1]
        stretches = [*stretches, (len(tail), every, named)]

        cut = self._tokenizer.engine.last_cut(np.frombuffer(tail, np.uint8)) or 0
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
        return kept

    def _encode(self, data: bytes, resumed: bool, stretches: list[Stretch]) -> NDArray[np.uint32]:
        batch = Batch(np.frombuffer(data, np.uint8), np.array([0]), np.array([len(data)]), resumed)
        return self._tokenizer.engine.encode_spans(batch, allow_special=stretches)[0]
