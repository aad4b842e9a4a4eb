"""The one function that our pickles name. This module and `restore` may never move.

A pickle holds a kind, a version and bytes, so the code that reads them is free to change its place.
"""

from importlib import import_module
from typing import Any, Literal

from bytemill.errors import Error

Kind = Literal["tokenizer", "tokenizers", "tracker", "tiktoken", "tiktoken name", "rustbpe"]

VERSION = 1
# For each kind, the module and the function that read its bytes.
_READERS = {
    "tokenizer": ("tokenizer.core", "unpickle"),  # a Spec as MessagePack, and then True for drop_unknown
    "tokenizers": ("compat.backend.methods", "unpickle"),  # a tokenizer.json, and then a tracker
    "tracker": ("compat.backend.tracker", "unpickle"),  # no bytes
    "tiktoken": ("compat.tiktoken.core", "unpickle"),  # the arguments of an Encoding as MessagePack
    "tiktoken name": ("compat.tiktoken.registry", "unpickle"),  # UTF-8
    "rustbpe": ("compat.rustbpe", "unpickle"),  # a pattern and a Spec as MessagePack
}


def reduced(kind: Kind, data: bytes, *objects: object) -> tuple[Any, ...]:
    """Returns what `__reduce__` does for an object of this kind."""
    return restore, (kind, VERSION, data, *objects)


def restore(kind: str, version: int, data: bytes, *objects: object) -> Any:
    """Makes the object again that `reduced` described."""
    if version > VERSION or kind not in _READERS:
        raise Error(f"a later release made this pickle ({kind}, version {version}): upgrade bytemill")
    module, function = _READERS[kind]
    return getattr(import_module(f"bytemill.{module}"), function)(data, *objects)
