"""Training: tallies/ counts the pieces of a text, and a trainer such as bpe/ makes a vocabulary of those."""

from bytemill.training.tallier import tally
from bytemill.training.tallies.file import Tally
from bytemill.training.trainer import train

__all__ = ["Tally", "tally", "train"]
