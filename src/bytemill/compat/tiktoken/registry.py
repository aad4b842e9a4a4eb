"""Encodings by name: OpenAI's, and those of the plugins installed in tiktoken_ext."""

import pkgutil
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from bytemill.compat.tiktoken.core import Encoding
from bytemill.errors import Error
from bytemill.formats.tiktoken import encodings
from bytemill.formats.tiktoken.reader import load_encoding

# The encodings that have been loaded, by name.
ENCODINGS: dict[str, Encoding] = {}


def _published(name: str) -> dict[str, Any]:
    try:
        pattern, ranks, special_tokens = load_encoding(name)
    except Error as error:
        # A failed download has its exception as the cause. A file with the wrong hash has no cause.
        raise (OSError if error.__cause__ else ValueError)(str(error)) from error.__cause__
    return {"name": name, "pat_str": pattern, "mergeable_ranks": ranks, "special_tokens": special_tokens}


@cache
def _constructors() -> dict[str, Callable[[], dict[str, Any]]]:
    found: dict[str, Any] = {name: partial(_published, name) for name in encodings.ENCODINGS}
    namespace = find_spec("tiktoken_ext")
    for plugin in pkgutil.iter_modules(namespace.submodule_search_locations if namespace else []):
        if plugin.name != "openai_public":
            found |= import_module(f"tiktoken_ext.{plugin.name}").ENCODING_CONSTRUCTORS
    return found


def list_encoding_names() -> list[str]:
    return list(_constructors())


def get_encoding(encoding_name: str) -> Encoding:
    if not isinstance(encoding_name, str) or encoding_name not in ENCODINGS | _constructors():
        raise ValueError(f"Unknown encoding {encoding_name!r}; there are {', '.join(_constructors())}")
    if encoding_name not in ENCODINGS:
        encoding = Encoding(**_constructors()[encoding_name]())
        encoding._is_registered = True
        ENCODINGS.setdefault(encoding_name, encoding)
    return ENCODINGS[encoding_name]


def unpickle(data: bytes) -> Encoding:
    return get_encoding(data.decode())
