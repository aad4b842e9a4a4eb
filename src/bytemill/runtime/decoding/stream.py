"""Decoding ids as a model generates them."""

import codecs
from typing import SupportsIndex

from bytemill.compiler.decoders import REPLACE_EACH_BYTE, Metaspace, fallback_byte
from bytemill.runtime.decoding.ids import Ids, checked_id, checked_ids
from bytemill.runtime.decoding.tables import Tables
from bytemill.runtime.decoding.vocabulary import Vocabulary

# So many tokens that are not empty hold all that can be unfinished, with room to spare.
_LAST_TOKENS = 8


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
        # BPEDecoder spells "mill</w>" as "mill " if a token follows, and as "mill" at the end. So "mill" is
        # given out at once, and these hold the rest for either case: " " and "".
        self._if_more = self._if_last = b""

        self._emit(b"".join(map(self._spell, self._telling(checked_ids(prompt, self._known).tolist()))))

    def _telling(self, prompt: list[int]) -> list[int]:
        """Returns the ids that decide what follows a prompt: its first token, and its last few bytes."""
        if len(prompt) > 2 * _LAST_TOKENS:
            last = [id for id in prompt[-2 * _LAST_TOKENS :] if id not in self._skipped]
            first = next((id for id in prompt if id not in self._skipped), 0)
            spelled = sum(1 for id in last if self._tables.body[id])
            if spelled >= _LAST_TOKENS and first not in self._tables.passing_on:
                return [first, *last]
        return [id for id in prompt if id not in self._skipped]

    def step(self, ids: SupportsIndex | Ids) -> str:
        """Take one id or several, and return the text that they complete, which may be empty."""
        if type(ids) is int and not (self._unfinished or self._first or self._tables.last):
            # The usual step: a token in the middle of the text that spells whole characters.
            try:
                return "" if ids in self._skipped else self._tables.body[ids].decode()
            except (TypeError, LookupError, UnicodeDecodeError):
                pass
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


class MetaspaceStream(StreamDecoder):
    """For ByteFallback and then Metaspace, where `tables` are those of ByteFallback alone.

    In that order a space mark may be spelled by three byte tokens, so marks are replaced in the decoded
    text. Metaspace drops the marks of the first token, and to it a run of byte tokens is one token.
    """

    def __init__(
        self, metaspace: Metaspace, tables: Tables, vocabulary: Vocabulary, prompt: Ids, skip_special: bool
    ) -> None:
        self._metaspace = metaspace
        self._names = vocabulary.names
        self._started = False
        self._in_first_token = True
        super().__init__(tables, vocabulary, (), skip_special)
        self.step(checked_ids(prompt, self._known))

    def step(self, ids: SupportsIndex | Ids) -> str:
        if not hasattr(ids, "__iter__") or getattr(ids, "ndim", 1) == 0:
            return self._take(checked_id(ids, self._known))
        return "".join(map(self._take, checked_ids(ids, self._known).tolist()))

    def _take(self, id: int) -> str:
        if id in self._skipped:
            return ""
        is_byte = bool(fallback_byte(self._names[id]))
        is_first = self._in_first_token and (is_byte or not self._started)
        self._started, self._in_first_token = True, is_first and is_byte
        replace_marks = self._metaspace.first if is_first else self._metaspace.others
        return replace_marks([self._emit(self._spell(id))])[0]


class TidyingStream(StreamDecoder):
    """Makes replacements in the text of another stream, such as "." for " .", one after the other.

    Each holds back the end of the text for as long as that could be the start of what it replaces.
    """

    def __init__(self, stream: StreamDecoder, replacements: list[tuple[str, str]]) -> None:
        self._stream = stream
        self._replacements = replacements
        self._held = [""] * len(replacements)

    def step(self, ids: SupportsIndex | Ids) -> str:
        return self._tidy(self._stream.step(ids), more=True)

    def finish(self) -> str:
        return self._tidy(self._stream.finish(), more=False)

    def _tidy(self, text: str, *, more: bool) -> str:
        for index, (old, new) in enumerate(self._replacements):
            *parts, rest = (self._held[index] + text).split(old)
            sizes = range(min(len(old) - 1, len(rest)) if more else 0, -1, -1)
            end = len(rest) - next(size for size in sizes if rest.endswith(old[:size]))
            text, self._held[index] = new.join([*parts, rest[:end]]), rest[end:]
        return text
