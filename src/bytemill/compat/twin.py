"""Pickles of an accelerated tokenizer name `Link` in this module."""

from bytemill.compat.backend.tracker import Tracker as Link

__all__ = ["Link"]
