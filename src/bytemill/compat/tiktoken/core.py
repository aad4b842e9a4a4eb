"""tiktoken's Encoding, with its results and its types of exception."""

import operator
import re
from collections.abc import Collection, Iterable, Sequence, Set
from functools import cached_property, lru_cache
from itertools import accumulate, repeat
from typing import Any, Literal

import numpy as np
from msgspec import msgpack
from numpy.typing import NDArray

from bytemill.compat.lists import encode_lists
from bytemill.compat.tiktoken import unstable
from bytemill.errors import Error
from bytemill.formats import from_ranks
from bytemill.pickles import reduced
from bytemill.runtime.engine import thread_count
from bytemill.spec import Pattern
from bytemill.tokenizer import Tokenizer

Allowed = Literal["all"] | Set[str]
Disallowed = Literal["all"] | Collection[str]

_CONTINUATIONS = bytes(range(0x80, 0xC0))


@lru_cache(maxsize=128)
def _finder(names: frozenset[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(names))))


def _text(text: object) -> str:
    if not isinstance(text, str):
        raise TypeError(f"the text is a str, not {type(text).__name__}")
    return text


def _threads(num_threads: int | None) -> int:
    if num_threads is not None and num_threads < 1:
        raise ValueError(f"num_threads is at least 1, not {num_threads}")
    return min(num_threads or thread_count(None), thread_count(None))


def _id(token: Any) -> int:
    if not 0 <= (id := operator.index(token)) < 1 << 32:
        raise OverflowError("a token id is an unsigned integer of 32 bits")
    return id


class Encoding:
    _is_registered = False  # The registry sets this, so that its encodings are pickled by name alone.

    def __init__(
        self,
        name: str,
        *,
        pat_str: str,
        mergeable_ranks: dict[bytes, int],
        special_tokens: dict[str, int],
        explicit_n_vocab: int | None = None,
    ) -> None:
        self.name = name
        self._pat_str = pat_str
        self._mergeable_ranks = mergeable_ranks
        self._special_tokens = special_tokens
        self.max_token_value = max(max(mergeable_ranks.values()), *map(_id, special_tokens.values()), 0)
        _id(min(mergeable_ranks.values()))
        count = len(mergeable_ranks) + len(special_tokens)
        if explicit_n_vocab and not explicit_n_vocab == count == self.n_vocab:
            raise AssertionError(f"{count} tokens with ids below {self.n_vocab} are not {explicit_n_vocab}")
        self._special_names = frozenset(special_tokens)
        self._special_token_values = set(special_tokens.values())
        try:
            spec = from_ranks(mergeable_ranks, Pattern(pat_str, "tiktoken"), special_tokens)
            self._tokenizer = Tokenizer(spec)
            self._tokenizer.encode("")  # Compiles, so that a bad pattern is an error here.
        except Error as error:
            raise ValueError(str(error)) from None

    def __repr__(self) -> str:
        return f"<Encoding {self.name!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._is_registered:
            return reduced("tiktoken name", self.name.encode())
        parts = {
            "name": self.name,
            "pat_str": self._pat_str,
            "mergeable_ranks": self._mergeable_ranks,
            "special_tokens": self._special_tokens,
        }
        if type(self) is not Encoding:  # A user's class. The pickles of 0.1 have this form too.
            return object.__new__, (type(self),), parts
        return reduced("tiktoken", msgpack.encode(parts, enc_hook=operator.index))

    def __setstate__(self, parts: dict[str, Any]) -> None:
        Encoding.__init__(self, **parts)

    @property
    def n_vocab(self) -> int:
        return self.max_token_value + 1

    @property
    def eot_token(self) -> int:
        return self._special_tokens["<|endoftext|>"]

    @cached_property
    def special_tokens_set(self) -> set[str]:
        return set(self._special_names)

    def is_special_token(self, token: int) -> bool:
        if not isinstance(token, int):
            raise AssertionError(f"a token is an int, not {type(token).__name__}")
        return token in self._special_token_values

    def token_byte_values(self) -> list[bytes]:
        return list(self._sorted_tokens)

    def encode_ordinary(self, text: str) -> list[int]:
        return self._tokenizer.encode_list(_text(text))

    def encode(
        self, text: str, *, allowed_special: Allowed = frozenset(), disallowed_special: Disallowed = "all"
    ) -> list[int]:
        allowed = self._screen([text], allowed_special, disallowed_special)
        return self._tokenizer.encode_list(text, allow_special=allowed)

    def encode_to_numpy(
        self, text: str, *, allowed_special: Allowed = frozenset(), disallowed_special: Disallowed = "all"
    ) -> NDArray[np.uint32]:
        allowed = self._screen([text], allowed_special, disallowed_special)
        # In this call, tiktoken does not mend a lone surrogate.
        return self._tokenizer.encode(text.encode(), allow_special=allowed)

    def encode_ordinary_batch(self, text: Iterable[str], *, num_threads: int = 8) -> list[list[int]]:
        return self.encode_batch(text, num_threads=num_threads, disallowed_special=())

    def encode_batch(
        self,
        text: Iterable[str],
        *,
        num_threads: int = 8,
        allowed_special: Allowed = frozenset(),
        disallowed_special: Disallowed = "all",
    ) -> list[list[int]]:
        threads, texts = _threads(num_threads), list(text)
        disallowed: Disallowed = "all" if disallowed_special == "all" else frozenset(disallowed_special)
        allowed = self._screen(texts, allowed_special, disallowed)
        return encode_lists(self._tokenizer, texts, allow_special=allowed, threads=threads)

    def encode_with_unstable(
        self, text: str, *, allowed_special: Allowed = frozenset(), disallowed_special: Disallowed = "all"
    ) -> tuple[list[int], list[list[int]]]:
        """Returns the ids that no further text can change, and the ways in which the rest might begin."""
        ids = self.encode_to_numpy(
            text, allowed_special=allowed_special, disallowed_special=disallowed_special
        )
        stable, rest = unstable.split(
            self._tokenizer, self._mergeable_ranks, self._pat_str, text.encode(), ids.tolist()
        )
        return stable, unstable.completions(self._tokenizer, self._mergeable_ranks, self._sorted_tokens, rest)

    def encode_single_token(self, text_or_bytes: str | bytes) -> int:
        token = text_or_bytes.encode() if isinstance(text_or_bytes, str) else text_or_bytes
        if not isinstance(token, bytes):
            raise TypeError(f"a token is a str or bytes, not {type(token).__name__}")
        id = self._mergeable_ranks.get(
            token, self._special_tokens.get(token.decode(errors="surrogateescape"))
        )
        if id is None:
            raise KeyError(token)
        return id

    def decode_bytes(self, tokens: Sequence[int]) -> bytes:
        if isinstance(tokens, str | dict) or not hasattr(tokens, "__getitem__"):
            raise TypeError(f"the tokens are a sequence of integers, not {type(tokens).__name__}")
        try:
            return self._tokenizer.decode_bytes(tokens)
        except Error:
            pass
        return b"".join(self.decode_tokens_bytes(list(map(_id, tokens))))

    def decode(self, tokens: Sequence[int], errors: str = "replace") -> str:
        return self.decode_bytes(tokens).decode("utf-8", errors)

    def decode_single_token_bytes(self, token: int) -> bytes:
        try:
            return self._tokenizer.token_bytes(_id(token))
        except Error:
            raise KeyError(str(token)) from None

    def decode_tokens_bytes(self, tokens: Iterable[int]) -> list[bytes]:
        return list(map(self.decode_single_token_bytes, tokens))

    def decode_with_offsets(self, tokens: Sequence[int]) -> tuple[str, list[int]]:
        """Returns the text, and for each token the index of the character in which it starts."""
        parts = self.decode_tokens_bytes(tokens)
        begun = accumulate((len(part.translate(None, _CONTINUATIONS)) for part in parts), initial=0)
        offsets = [count - (part[0] in _CONTINUATIONS) for part, count in zip(parts, begun, strict=False)]
        return b"".join(parts).decode(), offsets

    def decode_batch(
        self, batch: Iterable[Sequence[int]], *, errors: str = "replace", num_threads: int = 8
    ) -> list[str]:
        return [
            data.decode("utf-8", errors) for data in self.decode_bytes_batch(batch, num_threads=num_threads)
        ]

    def decode_bytes_batch(self, batch: Iterable[Sequence[int]], *, num_threads: int = 8) -> list[bytes]:
        _threads(num_threads)  # Only checked: most of the work is reading lists, which needs the GIL.
        return list(map(self.decode_bytes, batch))

    def _encode_bytes(self, text: bytes) -> list[int]:
        """Encodes bytes. From the first that is not UTF-8, the rest is one piece with the one before it."""
        try:
            return self.encode_ordinary(text.decode())
        except UnicodeDecodeError as error:
            valid, invalid = text[: error.start], text[error.start :]
        stable, rest = unstable.split(
            self._tokenizer, self._mergeable_ranks, self._pat_str, valid, self.encode_ordinary(valid.decode())
        )
        return stable + self._encode_single_piece(rest + invalid)

    def _encode_single_piece(self, text_or_bytes: str | bytes) -> list[int]:
        piece = text_or_bytes.encode() if isinstance(text_or_bytes, str) else text_or_bytes
        return unstable.encode_piece(self._mergeable_ranks, piece)

    @cached_property
    def _sorted_tokens(self) -> list[bytes]:
        return sorted(self._mergeable_ranks)

    def _screen(self, texts: list[str], allowed: Allowed, disallowed: Disallowed) -> bool | Collection[str]:
        """Refuse texts that spell a disallowed token, and return bytemill's `allow_special`."""
        names = self._special_names
        if allowed == "all":
            allowed = names
        elif not isinstance(allowed, (frozenset, set)) or not all(map(isinstance, allowed, repeat(str))):
            raise TypeError(f'allowed_special is a set of str or "all", not {allowed!r}')
        if disallowed == "all":
            disallowed = names - allowed if allowed else names
        find = _finder(frozenset(disallowed)).search if disallowed else None
        for text in map(_text, texts):
            if find and (found := find(text)):
                raise ValueError(
                    f"the text holds the disallowed special token {found[0]!r}. Name it in allowed_special "
                    "to encode it as that token, or pass disallowed_special=() to encode it as text."
                )
        return allowed is names or names & allowed or False


def unpickle(data: bytes) -> Encoding:
    return Encoding(**msgpack.decode(data))
