"""Train tokenizers and tokenize text, with exactly the ids of tokenizers and tiktoken."""

from typing import TYPE_CHECKING

from bytemill.errors import Error, InvalidTextError, TokenizerWarning, UnsupportedError
from bytemill.support.lazy import lazy_names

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

__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "adapting": "prune resize",
        "comparison": "compare",
        "compat": "compat",
        "compat.transformers": "accelerate call_counts patch_transformers unpatch_transformers",
        "corpus": "Corpus",
        "runtime.conversation": "Conversation",
        "runtime.decoding": "StreamDecoder",
        "runtime.tokens": "Tokens",
        "shards": "shards",
        "tokenizer": "Tokenizer",
        "tokenizer.loading": "load",
        "training": "Tally tally train",
    },
)
