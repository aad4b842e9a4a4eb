"""Vocabularies as plain data."""

from bytemill.vocabulary.alphabet import ALPHABET, spell, unspell
from bytemill.vocabulary.arrays import (
    ID_LIMIT,
    NO_TOKEN,
    flatten,
    head_start,
    implied_merges,
    joined_bytes,
    merge_table,
    reachable_merges,
)
from bytemill.vocabulary.building import from_merges, keep_matches, special_tokens_at, usual_end_of_text

__all__ = [
    "ALPHABET",
    "ID_LIMIT",
    "NO_TOKEN",
    "reachable_merges",
    "flatten",
    "from_merges",
    "head_start",
    "implied_merges",
    "joined_bytes",
    "keep_matches",
    "merge_table",
    "special_tokens_at",
    "spell",
    "unspell",
    "usual_end_of_text",
]
