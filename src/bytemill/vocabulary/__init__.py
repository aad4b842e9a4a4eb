"""Vocabularies as plain data."""

from bytemill.vocabulary.building import (
    ALPHABET,
    ID_LIMIT,
    flatten,
    from_merges,
    implied_merges,
    keep_matches,
    special_tokens_at,
    spell,
    unspell,
    usual_end_of_text,
)

__all__ = [
    "ALPHABET",
    "ID_LIMIT",
    "flatten",
    "from_merges",
    "implied_merges",
    "keep_matches",
    "special_tokens_at",
    "spell",
    "unspell",
    "usual_end_of_text",
]
