"""Decoding ids as a model generates them."""

import codecs
from typing import SupportsIndex

from bytemill.compiler.decoders import REPLACE_EACH_BYTE
from bytemill.runtime.decoding.ids import Ids, checked_id, checked_ids
from bytemill.runtime.decoding.tables import Tables
from bytemill.runtime.decoding.vocabulary import Vocabulary


class StreamDecoder:
    """Turns one sequence's ids into text as they come, in constant time a token.

    It gives out each character as soon as it is whole, and never half of one. The prompt's own text is
    left out, except for a character that the prompt leaves unfinished.
    """

    def __init__(self, tables: Tables, vocabulary: Vocabulary, prompt: Ids, skip_special: bool) -> None:
        self._tables = tables
        self._known = vocabulary.known
        self._skipped = vocabulary.special if skip_special else frozenset()
        self._errors = REPLACE_EACH_BYTE if tables.byte_fallback else "replace"
        self._first = tables.first
        self._unfinished = b""
        # Where the last token is spelled apart: the rest of the latest token if another follows, and if not.
        self._if_more = self._if_last = b""

        ids = [id for id in checked_ids(prompt, self._known).tolist() if id not in self._skipped]
        self._emit(b"".join(map(self._spell, ids)))

    def step(self, ids: SupportsIndex | Ids) -> str:
        """Take one id or several, and return the text that they complete, which may be empty."""
        if not hasattr(ids, "__iter__") or getattr(ids, "ndim", 1) == 0:
            id = checked_id(ids, self._known)
            return "" if id in self._skipped else self._emit(self._spell(id))
        checked = checked_ids(ids, self._known).tolist()
        return self._emit(b"".join(self._spell(id) for id in checked if id not in self._skipped))

    def finish(self) -> str:
        """Return what is still held back. An unfinished character becomes U+FFFD."""
        data = self._unfinished + self._if_last
        self._unfinished = self._if_more = self._if_last = b""
        return data.decode("utf-8", self._errors)

    def _spell(self, id: int) -> bytes:
        if first := self._first:
            if id not in self._tables.passing_on:
                self._first = None
            return first[id]
        data = self._tables.body[id]
        if last := self._tables.last:
            held, ending = self._if_more, last[id]
            certain = len(ending) if data.startswith(ending) else 0
            self._if_more, self._if_last = data[certain:], ending[certain:]
            return held + data[:certain]
        return data

    def _emit(self, data: bytes) -> str:
        data = self._unfinished + data
        text, used = codecs.utf_8_decode(data, self._errors, False)
        self._unfinished = data[used:]
        return text
