"""Regular expressions in the dialects of tiktoken and tokenizers."""

from bytemill.patterns.named import NAMED, resolve
from bytemill.patterns.parser import parse
from bytemill.patterns.translation import translate

__all__ = ["NAMED", "parse", "resolve", "translate"]
