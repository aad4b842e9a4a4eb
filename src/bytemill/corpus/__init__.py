"""Files and iterables, read as batches of documents. Nothing here knows of tokenizers."""

from bytemill.corpus.batch import BadRecord, Batch, Cuts, SharedCuts
from bytemill.corpus.corpus import Corpus
from bytemill.corpus.documents import Documents, as_batches, is_columnar
from bytemill.corpus.driver import Done, Driver
from bytemill.corpus.units import Unit

__all__ = [
    "BadRecord",
    "Batch",
    "Corpus",
    "Cuts",
    "Documents",
    "Done",
    "Driver",
    "SharedCuts",
    "Unit",
    "as_batches",
    "is_columnar",
]
