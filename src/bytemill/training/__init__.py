"""Training: tally the pieces of a text, then choose merges."""

from bytemill.training.tallies.file import Tally
from bytemill.training.trainer import tally, train

__all__ = ["Tally", "tally", "train"]
