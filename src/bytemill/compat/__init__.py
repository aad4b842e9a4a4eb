"""Stand-ins for other libraries: change one import, or add one call, and keep the rest of the code."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bytemill.compat import rustbpe as rustbpe
    from bytemill.compat import tiktoken as tiktoken


def __getattr__(name: str) -> object:
    if name in ("rustbpe", "tiktoken"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
