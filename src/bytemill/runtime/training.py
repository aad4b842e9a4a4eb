"""The kernels that training runs: counting pieces, adding up sorted counts, merging, and Unigram's sums."""

from bytemill._kernels import Lattice, Merger, Tallier, combine

__all__ = ["Lattice", "Merger", "Tallier", "combine"]
