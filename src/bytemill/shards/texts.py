"""What tells a document's text from others under every tokenizer: the remainder of its letters.

The letters (runtime/letters.py) are read as one number in base 256, and divided by 2^64 - 59. Most tokenizers
keep every letter, so the remainder can be had from the ids. With any other, `encode` stores a .texts file
beside each shard. It has two uint64 for each entry of the shard's index: a remainder, and the bytes of its
letters. Those of a document's parts add up by `joined`.

Validation sets depend on this rule, so it may never change.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bytemill.runtime import store
from bytemill.runtime.letters import remainders_of
from bytemill.spec import (
    Bpe,
    Metaspace,
    Part,
    Pattern,
    PrefixSpace,
    Prepend,
    Replace,
    Split,
    Strip,
    UnicodeForm,
    Unigram,
)

if TYPE_CHECKING:
    from bytemill.tokenizer import Tokenizer

Remainders = NDArray[np.uint64]  # rows of a remainder and a size
TextsOf = Callable[[Any], Remainders | None]  # of a batch, or a list of texts
NO_TEXT: Remainders = np.zeros(2, np.uint64)
_MODULUS = 2**64 - 59
# The bytes that the UTF-8 of a letter may have.
_LETTER_BYTES = [*range(ord("0"), ord("z") + 1), *range(0x80, 0xC0), *range(0xC2, 0xF1)]


def joined(first: Remainders, second: Remainders) -> Remainders:
    """Returns the row of two texts end to end."""
    (left, left_size), (right, right_size) = first.tolist(), second.tolist()
    value = (left * pow(256, right_size, _MODULUS) + right) % _MODULUS
    return np.array([value, left_size + right_size], np.uint64)


def remainders_to_store(tokenizer: "Tokenizer") -> TextsOf:
    """Returns the function that gives what `encode` stores of some texts. For most tokenizers it is None."""
    return (lambda _: None) if keeps_letters(tokenizer) else remainders_of


def keeps_letters(tokenizer: "Tokenizer") -> bool:
    """Whether it is certain that the tokens of any text spell all its letters, and no others."""
    spec, model = tokenizer.spec, tokenizer.spec.model
    if not isinstance(model, Bpe | Unigram):
        return False
    if isinstance(model, Bpe) and (model.continuing_prefix or model.end_of_word_suffix):
        return False
    has_token = np.array(model.byte_fallback or [-1] * 256) >= 0
    if model.byte_level:
        singles = model.bounds[:-1][np.diff(model.bounds) == 1]
        has_token[np.frombuffer(model.token_data, np.uint8)[singles]] = True
    is_public = bool(tokenizer.source)  # Nothing of any other goes into the cache.
    steps = (_leaves_letters(step, is_public) for step in (*spec.normalizers, *spec.splitters))
    return bool(has_token[_LETTER_BYTES].all()) and all(steps)


@lru_cache
def _leaves_letters(step: Part, may_cache: bool) -> bool:
    match step:
        case Prepend(text) | Replace(Pattern(" ", "literal"), text) | Metaspace(text):
            return text in (" ", "▁")
        case Split(pattern, "removed", True):
            # Importing the parser of patterns would add a twentieth to a short job.
            if (covers := store.read(name := store.name_of("covers all text", pattern), bool)) is None:
                from bytemill.formats.pattern_coverage import covers_all_text

                covers = covers_all_text(pattern)
                if may_cache:
                    store.write(name, covers)
            return covers
        case Split(_, behavior):
            return behavior != "removed"
    return isinstance(step, UnicodeForm | Strip | PrefixSpace)
