"""Cutting a text into chunks that fit a model's limit."""

from bytemill.runtime.chunks.chunker import chunk, room_for_text

__all__ = ["chunk", "room_for_text"]
