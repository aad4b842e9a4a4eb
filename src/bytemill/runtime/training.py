"""The kernels that training runs: counting pieces, adding up sorted counts, merging, and Unigram's sums."""

from bytemill._kernels import Census, Lattice, Merger, Tallier, combine

__all__ = ["Census", "Lattice", "Merger", "Tallier", "combine"]
