"""Training: tallies/ counts the pieces of a text, and the other folders make a vocabulary of those."""

from bytemill.training.tallier import tally
from bytemill.training.tallies.file import Tally
from bytemill.training.trainer import train

__all__ = ["Tally", "tally", "train"]
