"""Stand-ins for other libraries: change one import, or add one call, and keep the rest of the code."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bytemill.compat import rustbpe as rustbpe
    from bytemill.compat import tiktoken as tiktoken

# The first release's pickles ask for `detours.revive` and `twin.Link`, and this module answers for both.
sys.modules[f"{__name__}.detours"] = sys.modules[f"{__name__}.twin"] = sys.modules[__name__]
_PICKLED_NAMES = {"revive": "unpickle", "Link": "Tracker"}


def __getattr__(name: str) -> object:
    if name in ("rustbpe", "tiktoken"):
        return import_module(f"{__name__}.{name}")
    if name in _PICKLED_NAMES:
        return getattr(import_module(f"{__name__}.backend.methods"), _PICKLED_NAMES[name])
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
