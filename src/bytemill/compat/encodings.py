"""Encodings that have their ids and masks from bytemill, and ask the original for the rest on demand."""

import os
from collections.abc import Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any

from tokenizers import Encoding, Tokenizer

from bytemill.compat.lists import encode_lists
from bytemill.compat.twin import Twin
from bytemill.errors import Error

# The values of TOKENIZERS_PARALLELISM that mean one thread.
_OFF = ("", "off", "false", "f", "no", "n", "0")
# Too few to be worth asking how many threads there may be.
_FEW_CHARACTERS = 1 << 14
# transformers sets these anew on every call.
_options = attrgetter("truncation", "padding", "encode_special_tokens")


def encode_lazily(backend: Any, texts: Any, add_special_tokens: Any, method: str) -> list["LazyEncoding"]:
    """What the backend's `method` returns, or nothing for a call that only the original can answer."""
    if not (isinstance(texts, (list, tuple)) and texts and isinstance(add_special_tokens, bool)):
        return []
    if not all(map(isinstance, texts, repeat(str))):
        return []
    characters = sum(map(len, texts))
    twin = backend._bytemill.twin_of(backend, characters)
    if twin is None:
        return []
    call = Call(backend, twin, tuple(texts), add_special_tokens, method)
    alone = characters < _FEW_CHARACTERS or os.environ.get("TOKENIZERS_PARALLELISM", "1").lower() in _OFF
    try:
        encoded = call.encode(1 if alone else None)
    except Error:  # The original has its own errors.
        return []
    return list(map(LazyEncoding, repeat(call), range(len(texts)))) if encoded else []


class Call:
    """One batch: its ids, and all that it takes to put the same question to the original later."""

    def __init__(
        self, backend: Any, twin: Twin, texts: Sequence[str], add_special: bool, method: str
    ) -> None:
        self._backend = backend
        self._options = _options(backend)
        self._truncation, self.padding, self._specials_are_text = self._options
        self._texts = texts
        self._add_special = add_special
        self._method = method
        self.twin = twin
        self.originals: list[Any] = []
        spec = twin.tokenizer.spec
        # How many ids the post-processor adds on each side.
        self.before, self.after = (len(spec.before), len(spec.after)) if add_special else (0, 0)
        self.width = 0

    def encode(self, threads: int | None) -> bool:
        if truncation := self._truncation:
            room = truncation["max_length"] - self.before - self.after
            if room <= truncation["stride"] or truncation["strategy"] == "only_second":
                return False  # These are errors, but only for some texts.
        rows = self._encoded(self._texts, threads)
        self._unread = dict(enumerate(rows))
        self.lengths = list(map(len, rows))
        if padding := self.padding:
            self.width = max(self.lengths) if padding["length"] is None else padding["length"]
            self.width += -self.width % (padding["pad_to_multiple_of"] or 1)
        return True

    def ids(self, row: int) -> list[int]:
        """A new list on each reading. Most are read once, and encoding again costs about a copy."""
        return self._unread.pop(row, None) or self._encoded([self._texts[row]], 1)[0]

    def _encoded(self, texts: Sequence[str], threads: int | None) -> list[list[int]]:
        tokenizer, truncation = self.twin.tokenizer, self._truncation
        allow, add = not self._specials_are_text, self._add_special
        limit = truncation["max_length"] if truncation and truncation["direction"] == "right" else None
        if len(texts) == 1:
            rows = [
                tokenizer.encode_list(
                    texts[0], allow_special=allow, add_special_tokens=add, limit=limit, threads=threads
                )
            ]
        else:
            rows = encode_lists(
                tokenizer, texts, allow_special=allow, add_special_tokens=add, limit=limit, threads=threads
            )
        if truncation and limit is None:
            for ids in rows:
                del ids[self.before : self.before + max(0, len(ids) - truncation["max_length"])]
        return rows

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
        before, after = call.before, call.after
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
