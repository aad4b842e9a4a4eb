"""Train BPE tokenizers and tokenize text, with exactly the ids of tokenizers and tiktoken."""

from bytemill.errors import Error

__all__ = ["Error"]
