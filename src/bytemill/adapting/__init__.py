"""Fitting a published tokenizer to other text, and its model to the new tokenizer."""

from bytemill.adapting.pruning import prune
from bytemill.adapting.resizing import Resized, resize

__all__ = ["Resized", "prune", "resize"]
