"""Stored pickles of `Tokens` name this module."""

from bytemill.runtime.tokens import Tokens

__all__ = ["Tokens"]
