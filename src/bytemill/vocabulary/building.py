"""The parts of a Spec that a trained tokenizer and a rank file both need."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bytemill.errors import Error
from bytemill.spec import AddedToken, Bpe, Pattern, Roles, Spec, Split
from bytemill.vocabulary.arrays import ID_LIMIT, flatten

# In order of preference: a model that ends documents with one may end chat turns with a later one.
_END_OF_TEXT = ("<|endoftext|>", "<|end_of_text|>", "<｜end▁of▁sentence｜>", "</s>", "<eos>", "[EOS]")


def keep_matches(pattern: Pattern) -> tuple[Split]:
    """Return the splitters of tiktoken, which drops the text that its pattern does not match."""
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
    # A subclass, such as an Enum or NumPy's str, could not be stored.
    return tuple(AddedToken(int(token.id), str.__str__(token.content)) for token in tokens)


def usual_end_of_text(added_tokens: Iterable[AddedToken]) -> str | None:
    """Return the end-of-text token, for a tokenizer that does not say which it is."""
    contents = {token.content for token in added_tokens}
    return next((name for name in _END_OF_TEXT if name in contents), None)


def from_merges(
    merges: NDArray[np.integer[Any]],
    pattern: Pattern,
    special_tokens: Sequence[str],
    roles: Roles = Roles(),  # noqa: B008
) -> Spec:
    """Return a trained tokenizer: the 256 bytes by value, a token for each merge, then the special tokens."""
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
        Bpe(data, bounds.tobytes(), rows.tobytes(), byte_level=True),
        splitters=keep_matches(pattern),
        added_tokens=added,
        roles=Roles(roles.bos, eos, roles.pad, roles.unk, roles.chat_template),
    )
