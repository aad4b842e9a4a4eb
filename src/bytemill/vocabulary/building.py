"""Tokens as flat arrays, and GPT-2's printable alphabet, in which tokenizer.json spells bytes."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bytemill import _vocabulary
from bytemill.errors import Error
from bytemill.spec import AddedToken, Model, Pattern, Roles, Spec, Split

ID_LIMIT = _vocabulary.ID_LIMIT

# A byte that prints in Latin-1 stands for itself. The others take the characters from U+0100 up.
_UNPRINTABLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
ALPHABET = [0x100 + _UNPRINTABLE.index(byte) if byte in _UNPRINTABLE else byte for byte in range(256)]
_BYTE_OF = {chr(code): byte for byte, code in enumerate(ALPHABET)}

# In order of preference: a model that ends documents with one may end chat turns with a later one.
_END_OF_TEXT = ("<|endoftext|>", "<|end_of_text|>", "<｜end▁of▁sentence｜>", "</s>", "<eos>", "[EOS]")


def spell(data: bytes) -> str:
    return data.decode("latin-1").translate(ALPHABET)


def unspell(spelling: str) -> bytes | None:
    """The bytes that `spelling` stands for, or None if it strays outside the alphabet."""
    try:
        return bytes(map(_BYTE_OF.__getitem__, spelling))
    except KeyError:
        return None


def flatten(tokens: Sequence[bytes]) -> tuple[bytes, NDArray[np.uint32]]:
    """A Model's `token_data` and bounds."""
    bounds = np.cumsum([0, *map(len, tokens)])
    if len(tokens) > ID_LIMIT or bounds[-1] >= 2**32:
        raise Error(f"the vocabulary is over the limit of {ID_LIMIT:,} tokens or 4 GB")
    return b"".join(tokens), bounds.astype(np.uint32)


def implied_merges(data: bytes, bounds: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Every way to make a token of two others, ranked by the id of the result."""
    return np.frombuffer(_vocabulary.implied_merges(data, bounds), np.uint32).reshape(-1, 4)


def keep_matches(pattern: Pattern) -> tuple[Split]:
    """The splitters of tiktoken, which drops the text that its pattern does not match."""
    return (Split(pattern, "removed", invert=True),)


def special_tokens_at(ids: Iterable[tuple[str, int]]) -> tuple[AddedToken, ...]:
    tokens = tuple(AddedToken(id, content) for content, id in ids)
    seen = set()
    for token in tokens:
        if not isinstance(token.content, str) or not token.content:
            raise Error(f"a special token must be a string that is not empty, not {token.content!r}")
        if any("\ud800" <= character <= "\udfff" for character in token.content):
            raise Error(f"the special token {token.content!r} is not valid Unicode")
        if not isinstance(token.id, int) or not 0 <= token.id < ID_LIMIT:
            raise Error(f"the id of {token.content!r} is {token.id!r}, but ids go from 0 to {ID_LIMIT - 1:,}")
        if token.content in seen:
            raise Error(f"the special token {token.content!r} is listed twice")
        seen.add(token.content)
    return tokens


def usual_end_of_text(added_tokens: Iterable[AddedToken]) -> str | None:
    """The end-of-text token, for a tokenizer that does not say which it is."""
    contents = {token.content for token in added_tokens}
    return next((name for name in _END_OF_TEXT if name in contents), None)


def from_merges(
    merges: NDArray[np.integer[Any]],
    pattern: Pattern,
    special_tokens: Sequence[str],
    roles: Roles = Roles(),  # noqa: B008
) -> Spec:
    """A trained tokenizer: the 256 bytes by value, a token for each merge, then the special tokens."""
    pairs = np.asarray(merges).reshape(-1, 2)
    tokens = [bytes([byte]) for byte in range(256)]
    for left, right in pairs.tolist():
        tokens.append(tokens[left] + tokens[right])
    data, bounds = flatten(tokens)
    ranks = np.arange(len(pairs))
    rows = np.column_stack([pairs, ranks + 256, ranks]).astype(np.uint32)
    added = special_tokens_at((content, id) for id, content in enumerate(special_tokens, len(tokens)))
    eos = roles.eos or usual_end_of_text(added)
    return Spec(
        Model(data, bounds.tobytes(), rows.tobytes(), byte_level=True),
        splitters=keep_matches(pattern),
        added_tokens=added,
        roles=Roles(roles.bos, eos, roles.pad, roles.unk, roles.chat_template),
    )
