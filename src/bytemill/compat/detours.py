"""Pickles of an accelerated tokenizer name `revive` in this module."""

from bytemill.compat.backend.methods import unpickle as revive

__all__ = ["revive"]
