"""The kernels that training runs: counting pieces, adding up sorted counts, and choosing merges."""

from bytemill._kernels import Merger, Tallier, combine

__all__ = ["Merger", "Tallier", "combine"]
