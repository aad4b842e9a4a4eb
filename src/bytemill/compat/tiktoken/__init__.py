"""tiktoken's interface on bytemill's engine: `from bytemill.compat import tiktoken`."""

from bytemill.compat.tiktoken import core, load, model, registry
from bytemill.compat.tiktoken.core import Encoding
from bytemill.compat.tiktoken.model import encoding_for_model, encoding_name_for_model
from bytemill.compat.tiktoken.registry import get_encoding, list_encoding_names

__all__ = [
    "Encoding",
    "core",
    "encoding_for_model",
    "encoding_name_for_model",
    "get_encoding",
    "list_encoding_names",
    "load",
    "model",
    "registry",
]

# The release whose behaviour this has.
__version__ = "0.14.0"
