"""llama.cpp's WordPiece and Unigram, which it calls "bert" and "t5"."""

import numpy as np

from bytemill import vocabulary
from bytemill.compiler.charsmaps import read_keys
from bytemill.errors import Error, UnsupportedError
from bytemill.formats.gguf.tokens import MARK_SPACES, PREFIX, Tokens
from bytemill.formats.sentencepiece.reader import Kind
from bytemill.spec import (
    BertNormalizer,
    Metaspace,
    Normalizer,
    Pattern,
    PrefixSpace,
    Prepend,
    Replace,
    SentencePieceRules,
    Spec,
    Split,
    Unigram,
    WordPiece,
)

_ANY_LENGTH = 2**31 - 1
_UNKNOWN_PENALTY = 10


def word_piece(tokens: Tokens, unknown: int | None) -> Spec:
    """Build the WordPiece tokenizer.

    The tokens have a mark where a word starts, and no ## where it goes on.
    """
    data, bounds = vocabulary.flatten([text.encode() for text in tokens.texts])
    lowercase = tokens.header.flag(PREFIX + "normalizer.lowercase", True)
    strips = tokens.header.flag(PREFIX + "normalizer.strip_accents", lowercase)
    return Spec(
        WordPiece(data, bounds.tobytes(), False, (), _required(unknown), b"", _ANY_LENGTH),
        normalizers=(BertNormalizer(strip_accents=strips, lowercase=lowercase, llama_cpp=True),),
        splitters=(
            Split(Pattern(r"\s+", "tokenizers"), "removed"),
            PrefixSpace(),
            Metaspace("▁", "never", split=False),
        ),
    )


def unigram(tokens: Tokens, unknown: int | None) -> Spec:
    """Build the Unigram tokenizer. llama.cpp builds this model before it mends the tokens' types."""
    if tokens.header.flag(PREFIX + "normalizer.nfc", False):
        raise UnsupportedError(f"{PREFIX}normalizer.nfc = true is not supported")
    kinds, scores = tokens.stated_kinds, tokens.scores().astype(np.float64)
    if np.isinf(scores).any():
        raise Error(f"the score of token {np.isinf(scores).argmax():,} is infinite")
    data, bounds = vocabulary.flatten([text.encode() for text in tokens.texts])
    # Only normal tokens decide an unknown character's score. A filler that scores less than as many unknown
    # characters as it has bytes is never chosen.
    worst = scores[kinds == Kind.NORMAL].min(initial=0)
    filler = (kinds == Kind.UNUSED) & (scores < (worst - _UNKNOWN_PENALTY) * np.diff(bounds))
    matched = np.isin(kinds, [Kind.NORMAL, Kind.USER_DEFINED, Kind.UNUSED]) & ~filler
    scores[~matched | (kinds == Kind.USER_DEFINED)] = 0
    if scores.min() < worst:
        raise UnsupportedError(f"the unused token {scores.argmin():,} scores below every normal one")
    hidden = tuple(np.flatnonzero(~matched).tolist())
    # Parting the words changes no best path, and lets them be cached.
    by_words = "▁" in tokens.ids and not any("▁" in tokens.texts[id][1:] for id in np.flatnonzero(matched))
    return Spec(
        Unigram(data, bounds.tobytes(), False, hidden, _required(unknown), scores.tobytes()),
        normalizers=(*_rules(tokens), *_spaces(tokens), MARK_SPACES),
        splitters=(Split(Pattern("▁", "literal"), "merged_with_next"),) if by_words else (),
    )


def _required(unknown: int | None) -> int:
    if unknown is None:
        raise Error(f"the GGUF file has no {PREFIX}unknown_token_id")
    return unknown


def _rules(tokens: Tokens) -> list[Normalizer]:
    listed = tokens.header.numbers(PREFIX + "precompiled_charsmap", "uint8", "int8")
    own = [tokens.texts[id] for id in np.flatnonzero(tokens.stated_kinds == Kind.USER_DEFINED)]
    if strange := [text for text in own if not text.isascii()]:
        # llama.cpp would take the first byte of any character that starts alike, and damage the rest.
        raise UnsupportedError(
            f"the user-defined token {strange[0][:80]!r} is not supported: it is not ASCII"
        )
    if listed is None:
        return []
    read_keys(listed.tobytes())  # so that a damaged one is refused here
    # The rules pass over even the start of a user-defined token.
    starts = {text[:end] for text in own for end in range(1, min(len(text), 4096) + 1)}
    return [SentencePieceRules(listed.tobytes(), tuple(sorted(starts)))]


def _spaces(tokens: Tokens) -> list[Normalizer]:
    def replace(source: str, content: str) -> Replace:
        return Replace(Pattern(source, "tokenizers"), content)

    if tokens.header.flag(PREFIX + "remove_extra_whitespaces", False):
        return [Prepend(" "), replace(" {2,}", " "), replace(r" \z", "")]
    if tokens.header.flag(PREFIX + "add_space_prefix", False):
        return [Prepend(" "), replace(r"\A (?= *\z)", "")]  # A text of only spaces gets no more.
    return []
