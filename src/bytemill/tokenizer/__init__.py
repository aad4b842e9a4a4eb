"""The public class, and loading one. Stored pickles name this package, so its names must stay."""

from bytemill.tokenizer.core import AllowSpecial, Tokenizer

__all__ = ["AllowSpecial", "Tokenizer"]
