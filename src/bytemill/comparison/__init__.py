"""Comparing tokenizers on a user's own text."""

from bytemill.comparison.measuring import compare
from bytemill.comparison.results import Comparison

__all__ = ["Comparison", "compare"]
