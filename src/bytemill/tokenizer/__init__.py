"""The public class, and loading one. Stored pickles name this package, so its names must stay."""

from bytemill.runtime.options import AllowSpecial
from bytemill.tokenizer.core import Tokenizer

__all__ = ["AllowSpecial", "Tokenizer"]
