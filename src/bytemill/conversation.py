"""Stored pickles of a `Conversation` name this module."""

from bytemill.runtime.conversation import Conversation

__all__ = ["Conversation"]
