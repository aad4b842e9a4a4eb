"""From a corpus to training shards: writing, opening, checking and mixing them."""

from bytemill.shards.checking import check_shards
from bytemill.shards.encoding import write_shards
from bytemill.shards.manifest import Manifest
from bytemill.shards.mixing import mix_shards
from bytemill.shards.reader import Shards, open_shards

__all__ = ["Manifest", "Shards", "check_shards", "mix_shards", "open_shards", "write_shards"]
