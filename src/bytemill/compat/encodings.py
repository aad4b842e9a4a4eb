"""Encodings that have their ids and masks from bytemill, and ask the original for the rest on demand."""

import os
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np
from tokenizers import Encoding, Tokenizer

from bytemill.compat.twin import Twin
from bytemill.errors import Error

# The values of TOKENIZERS_PARALLELISM that mean one thread.
_OFF = ("", "off", "false", "f", "no", "n", "0")


def _options(backend: Any) -> tuple[Any, Any, bool]:
    """transformers sets these anew on every call."""
    return backend.truncation, backend.padding, backend.encode_special_tokens


def encode_lazily(backend: Any, texts: Any, add_special_tokens: Any, method: str) -> list["LazyEncoding"]:
    """What the backend's `method` returns, or nothing for a call that only the original can answer."""
    if not (isinstance(texts, list | tuple) and isinstance(add_special_tokens, bool)):
        return []
    if not texts or not all(map(isinstance, texts, repeat(str))):
        return []
    twin = backend._bytemill.twin_of(backend, sum(map(len, texts)))
    if twin is None:
        return []
    call = Call(backend, twin, tuple(texts), add_special_tokens, method)
    try:
        return list(map(LazyEncoding, repeat(call), range(len(texts)))) if call.encode() else []
    except Error:  # The original has its own errors.
        return []


class Call:
    """One batch: its ids, and all that it takes to put the same question to the original later."""

    def __init__(
        self, backend: Any, twin: Twin, texts: Sequence[str], add_special: bool, method: str
    ) -> None:
        self._backend = backend
        self._options = _options(backend)
        self._texts = texts
        self._add_special = add_special
        self._method = method
        self.twin = twin
        self.originals: list[Any] = []
        spec = twin.tokenizer.spec
        self.before, self.after = (spec.before, spec.after) if add_special else ((), ())
        self.padding = self._options[1]
        self.width = 0

    def encode(self) -> bool:
        truncation, padding, specials_are_text = self._options
        room = limit = None
        if truncation:
            room = truncation["max_length"] - len(self.before) - len(self.after)
            if room <= truncation["stride"] or truncation["strategy"] == "only_second":
                return False  # These are errors, but only for some texts.
            limit = room if truncation["direction"] == "right" else None
        self._tokens = self.twin.tokenizer.encode_batch(
            self._texts,
            allow_special=not specials_are_text,
            limit=limit,
            threads=1 if os.environ.get("TOKENIZERS_PARALLELISM", "1").lower() in _OFF else None,
        )
        self._room = room
        self._unread: list[list[int] | None] = []
        lengths = np.diff(self._tokens.offsets)
        self.lengths = (np.minimum(lengths, room or lengths) + len(self.before) + len(self.after)).tolist()
        if padding:
            self.width = max(self.lengths) if padding["length"] is None else padding["length"]
            self.width += -self.width % (padding["pad_to_multiple_of"] or 1)
        return True

    def ids(self, row: int) -> list[int]:
        """A new list on each reading. The first are made all at once, which is several times faster."""
        if not self._unread:
            self._unread = [*self._tokens.to_lists()]
        ids, self._unread[row] = self._unread[row], None
        if ids is None:
            ids = self._tokens[row].tolist()
        if self._room:
            del ids[: -self._room]
        ids[:0] = self.before
        ids += self.after
        return ids

    def ask_original(self) -> list[Any]:
        """For the whole batch, since whoever reads one row's offsets will read the others'."""
        if not self.originals:
            originals = self._ask(self._backend) if self._unchanged() else None
            if originals is None or not self._unchanged():
                originals = self._ask_copy()
            self.originals = originals
        return self.originals

    def _unchanged(self) -> bool:
        backend = self._backend
        return _options(backend) == self._options and backend._bytemill.is_current(backend, self.twin)

    def _ask(self, backend: Any) -> list[Any]:
        return getattr(Tokenizer, self._method)(backend, self._texts, False, self._add_special)  # type: ignore[no-any-return]

    def _ask_copy(self) -> list[Any]:
        backend = self.twin.borrow()
        truncation, padding, backend.encode_special_tokens = self._options
        backend.enable_truncation(**truncation) if truncation else backend.no_truncation()
        backend.enable_padding(**padding) if padding else backend.no_padding()
        originals = self._ask(backend)
        self.twin.give_back(backend)
        return originals


class LazyEncoding:
    """Stands in for a `tokenizers.Encoding`. Once the original exists it answers all, since it can change."""

    __slots__ = ("_call", "_row")

    def __init__(self, call: Call, row: int) -> None:
        self._call = call
        self._row = row

    @property
    def ids(self) -> Any:
        call = self._call
        if call.originals:
            return self._original().ids
        ids = call.ids(self._row)
        return self._padded(ids, call.padding["pad_id"]) if call.width else ids

    @property
    def attention_mask(self) -> Any:
        call = self._call
        if call.originals:
            return self._original().attention_mask
        mask = [1] * call.lengths[self._row]
        return self._padded(mask, 0) if call.width else mask

    @property
    def type_ids(self) -> Any:
        call = self._call
        if call.originals or call.twin.has_type_ids:
            return self._original().type_ids
        types = [0] * call.lengths[self._row]
        return self._padded(types, call.padding["pad_type_id"]) if call.width else types

    @property
    def special_tokens_mask(self) -> Any:
        call = self._call
        if call.originals:
            return self._original().special_tokens_mask
        before, after = len(call.before), len(call.after)
        return self._padded([1] * before + [0] * (call.lengths[self._row] - before - after) + [1] * after, 1)

    @property
    def n_sequences(self) -> Any:
        return self._original().n_sequences if self._call.originals else 1

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """Makes isinstance(encoding, Encoding) true."""
        return Encoding

    def __len__(self) -> int:
        call = self._call
        return len(self._original()) if call.originals else max(call.lengths[self._row], call.width)

    def __getattr__(self, name: str) -> Any:
        getattr(Encoding, name)  # A name that it lacks too is no reason to run the original.
        return getattr(self._original(), name)

    def __repr__(self) -> str:
        return repr(self._original())

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._original().__reduce_ex__(protocol)

    def _original(self) -> Any:
        return self._call.ask_original()[self._row]

    def _padded(self, values: list[int], filler: int) -> list[int]:
        call = self._call
        if (missing := call.width - len(values)) > 0:
            at = 0 if call.padding["direction"] == "left" else len(values)
            values[at:at] = [filler] * missing
        return values


def real(argument: Any) -> Any:
    """An argument with real encodings in place of lazy ones."""
    if isinstance(argument, list | tuple):
        return list(map(real, argument))
    return argument._original() if type(argument) is LazyEncoding else argument
