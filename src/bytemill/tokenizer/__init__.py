"""The public class, and loading one. The pickles of 0.1 ask for `Tokenizer` here and in core.py."""

from bytemill.runtime.options import AllowSpecial
from bytemill.tokenizer.core import Tokenizer

__all__ = ["AllowSpecial", "Tokenizer"]
