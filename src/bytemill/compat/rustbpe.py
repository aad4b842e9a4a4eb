"""rustbpe's interface: `from bytemill.compat import rustbpe`."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import msgpack

from bytemill import tokenizer
from bytemill.errors import Error
from bytemill.patterns import NAMED
from bytemill.pickles import reduced
from bytemill.spec import Pattern, Spec
from bytemill.training.tallies.total import EmptyCorpusError
from bytemill.training.trainer import train
from bytemill.vocabulary import from_merges

__all__ = ["Tokenizer"]


class _ValueError(Error, ValueError):
    """An error of bytemill's that is also the ValueError which rustbpe's callers catch."""


def _text(text: object) -> str:
    if not isinstance(text, str):
        raise TypeError(f"expected str, not {type(text).__name__}")
    return text


def _without_merges(pattern: Pattern) -> tokenizer.Tokenizer:
    return tokenizer.Tokenizer(from_merges(np.empty((0, 2), np.uint32), pattern, ()))


class Tokenizer:
    """Before it is trained it has the 256 bytes, and a pattern that matches nothing."""

    def __init__(self) -> None:
        self._pattern = ""
        self._tokenizer = _without_merges(Pattern(r"[^\s\S]", "tiktoken"))

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced("rustbpe", msgpack.encode((self._pattern, self._tokenizer.spec)))

    def train_from_iterator(
        self, iterator: Iterable[str], vocab_size: int, buffer_size: int = 8192, pattern: str | None = None
    ) -> None:
        """Trains on the texts. `buffer_size` changes no result, and bytemill sizes its own batches."""
        if operator.index(buffer_size) < 1:
            raise _ValueError(f"buffer_size must be at least 1, not {buffer_size}")
        regex = NAMED["gpt4"] if pattern is None else Pattern(_text(pattern), "tiktoken")
        texts: Iterator[str] = map(_text, iterator)
        try:
            self._tokenizer = train(texts, operator.index(vocab_size), pattern=regex)
        except EmptyCorpusError:
            self._tokenizer = _without_merges(regex)
        except Error as error:
            raise _ValueError(str(error)) from None
        self._pattern = regex.source

    @property
    def vocab_size(self) -> int:
        return self._tokenizer.vocab_size

    def get_pattern(self) -> str:
        return self._pattern

    def get_mergeable_ranks(self) -> list[tuple[bytes, int]]:
        return [(token, id) for id, token in enumerate(self._tokenizer.spec.model.tokens())]

    def encode(self, text: str) -> list[int]:
        return self._tokenizer.encode_list(_text(text).encode())

    def batch_encode(self, texts: Sequence[str]) -> list[list[int]]:
        if isinstance(texts, str):
            raise TypeError("expected a list of str, not one str")
        return self._tokenizer.encode_batch([_text(text).encode() for text in texts]).to_lists()

    def decode(self, ids: Sequence[int]) -> str:
        """Returns the ids' text. Ids that are not whole UTF-8 are a UnicodeDecodeError."""
        if len(ids) and min(ids) < 0:
            raise OverflowError(f"an id cannot be negative: {min(ids)}")
        try:
            return self._tokenizer.decode_bytes(ids).decode()
        except Error as error:
            raise _ValueError(str(error)) from None


def unpickle(data: bytes) -> Tokenizer:
    made = Tokenizer()
    made._pattern, spec = msgpack.decode(data, type=tuple[str, Spec])
    made._tokenizer = tokenizer.Tokenizer(spec)
    return made
