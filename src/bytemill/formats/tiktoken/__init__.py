"""Vocabularies that are ranks: the files and named encodings of tiktoken, and tekken.json."""
