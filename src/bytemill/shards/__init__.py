"""From a corpus to the training loop: writing, opening, checking, mixing, packing and loading shards."""

from bytemill.shards.checking import check_shards
from bytemill.shards.encoding import write_shards
from bytemill.shards.manifest import Manifest
from bytemill.shards.mixing import mix_shards
from bytemill.shards.packing import pack_shards
from bytemill.shards.reader import Shards, open_shards
from bytemill.shards.rows import Batches, Rows, open_rows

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
