"""Vocabularies that are ranks: the files and named encodings of tiktoken, and tekken.json."""

from collections.abc import Mapping, Sequence

SpecialTokens = Mapping[str, int] | Sequence[str]  # as a user gives them for a rank file
