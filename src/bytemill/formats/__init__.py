"""Files and live objects to a Spec, and back.

A load from compiled tables needs only `locate`, so everything else is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from bytemill.formats.sources import Located, locate

if TYPE_CHECKING:
    from bytemill.formats.huggingface.reader import from_json
    from bytemill.formats.huggingface.writer import to_json
    from bytemill.formats.reading import read
    from bytemill.formats.saving import save
    from bytemill.formats.tiktoken.reader import from_ranks

__all__ = ["Located", "from_json", "from_ranks", "locate", "read", "save", "to_json"]

_MODULES = {
    "from_json": "huggingface.reader",
    "from_ranks": "tiktoken.reader",
    "read": "reading",
    "save": "saving",
    "to_json": "huggingface.writer",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
