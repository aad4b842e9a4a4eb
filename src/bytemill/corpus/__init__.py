"""Files and iterables, read as batches of documents. Nothing here knows of tokenizers.

A job on shards needs only `batch`, so the readers are imported on first use.
"""

from typing import TYPE_CHECKING

from bytemill.corpus.batch import Batch, Cuts, SharedCuts
from bytemill.support.lazy import lazy_names

if TYPE_CHECKING:
    from bytemill.corpus.corpus import Corpus
    from bytemill.corpus.documents import Documents
    from bytemill.corpus.driver import Done, Driver
    from bytemill.corpus.units import Unit

__all__ = ["Batch", "Corpus", "Cuts", "Documents", "Done", "Driver", "SharedCuts", "Unit"]
__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "corpus.corpus": "Corpus",
        "corpus.documents": "Documents",
        "corpus.driver": "Done Driver",
        "corpus.units": "Unit",
    },
)
