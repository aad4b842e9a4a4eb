"""Vocabularies as plain data."""

from bytemill.vocabulary.alphabet import ALPHABET, spell, unspell
from bytemill.vocabulary.arrays import ID_LIMIT, flatten, implied_merges
from bytemill.vocabulary.building import from_merges, keep_matches, special_tokens_at, usual_end_of_text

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
