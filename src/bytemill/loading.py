"""Stored pickles that refer to the function `load` name this module."""

from bytemill.tokenizer.loading import load

__all__ = ["load"]
