"""Cutting texts into chunks that fit a model's limit."""

from bytemill.runtime.chunks.chunker import Chunker, chunk, chunk_batch, chunker_of

__all__ = ["Chunker", "chunk", "chunk_batch", "chunker_of"]
