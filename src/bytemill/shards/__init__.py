"""From a corpus to the training loop: writing, opening, checking, mixing, packing and loading shards."""

from bytemill.encoding.job import write_shards
from bytemill.loading.rows import Batches, Rows, open_rows
from bytemill.mixing.mix import mix_shards
from bytemill.mixing.pack import pack_shards
from bytemill.shards.checking import check_shards
from bytemill.shards.manifest import Manifest
from bytemill.shards.reader import Shards, open_shards

__all__ = [
    "Batches",
    "Manifest",
    "Rows",
    "Shards",
    "check_shards",
    "mix_shards",
    "open_rows",
    "open_shards",
    "pack_shards",
    "write_shards",
]
