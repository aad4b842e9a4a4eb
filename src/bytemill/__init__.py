"""Train tokenizers and tokenize text, with exactly the ids of tokenizers and tiktoken."""

from importlib import import_module
from typing import TYPE_CHECKING

from bytemill.errors import Error, InvalidTextError, TokenizerWarning, UnsupportedError

if TYPE_CHECKING:
    from bytemill import compat as compat
    from bytemill import shards as shards
    from bytemill.adapting import prune, resize
    from bytemill.comparison import compare
    from bytemill.compat.transformers import accelerate as accelerate
    from bytemill.compat.transformers import call_counts as call_counts
    from bytemill.compat.transformers import patch_transformers as patch_transformers
    from bytemill.compat.transformers import unpatch_transformers as unpatch_transformers
    from bytemill.corpus import Corpus
    from bytemill.runtime.conversation import Conversation
    from bytemill.runtime.decoding import StreamDecoder
    from bytemill.runtime.tokens import Tokens
    from bytemill.tokenizer import Tokenizer
    from bytemill.tokenizer.loading import load
    from bytemill.training import Tally, tally, train

# Without the drop-ins, which need the library that they speed up.
__all__ = [
    "Conversation",
    "Corpus",
    "Error",
    "InvalidTextError",
    "StreamDecoder",
    "Tally",
    "Tokenizer",
    "TokenizerWarning",
    "Tokens",
    "UnsupportedError",
    "compare",
    "load",
    "prune",
    "resize",
    "tally",
    "train",
]

# Each name is imported when it is first used, so that importing bytemill costs nothing.
_HOMES = {
    "Conversation": "runtime.conversation",
    "Corpus": "corpus",
    "StreamDecoder": "runtime.decoding",
    "Tally": "training",
    "Tokenizer": "tokenizer",
    "Tokens": "runtime.tokens",
    "accelerate": "compat.transformers",
    "call_counts": "compat.transformers",
    "compare": "comparison",
    "load": "tokenizer.loading",
    "patch_transformers": "compat.transformers",
    "prune": "adapting",
    "resize": "adapting",
    "tally": "training",
    "train": "training",
    "unpatch_transformers": "compat.transformers",
}


def __getattr__(name: str) -> object:
    if name in ("compat", "shards"):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
