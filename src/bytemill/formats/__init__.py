"""Files and live objects to a Spec, and back.

A load from compiled tables needs only `locate`, so everything else is imported on first use.
"""

from typing import TYPE_CHECKING

from bytemill.formats.sources import Located, locate
from bytemill.support.lazy import lazy_names

if TYPE_CHECKING:
    from bytemill.formats.huggingface.reader import from_json
    from bytemill.formats.huggingface.writer import to_json
    from bytemill.formats.reading import read
    from bytemill.formats.saving import save
    from bytemill.formats.tiktoken.reader import from_ranks

__all__ = ["Located", "from_json", "from_ranks", "locate", "read", "save", "to_json"]

__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "formats.huggingface.reader": "from_json",
        "formats.huggingface.writer": "to_json",
        "formats.reading": "read",
        "formats.saving": "save",
        "formats.tiktoken.reader": "from_ranks",
    },
)
