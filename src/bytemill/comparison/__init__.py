"""Comparing tokenizers on a user's own text."""

from bytemill.comparison.results import Comparison
from bytemill.comparison.token_use import compare

__all__ = ["Comparison", "compare"]
