"""From a corpus to the training loop: writing, opening, checking, mixing, packing and loading shards.

This package holds the stored format, its reader, and the one way to write a folder. The features that are
built on those lie in packages above it, and are imported when their names are first used.
"""

from typing import TYPE_CHECKING

from bytemill.support.lazy import lazy_names

if TYPE_CHECKING:
    from bytemill.encoding.job import write_shards
    from bytemill.loading.batches import Batches
    from bytemill.loading.collator import Collator
    from bytemill.loading.rows import Rows, open_rows
    from bytemill.loading.sft import sft_trainer
    from bytemill.mixing.mix import mix_shards
    from bytemill.mixing.pack import pack_shards
    from bytemill.shards.checking import check_shards
    from bytemill.shards.manifest import Manifest
    from bytemill.shards.reader import Shards, open_shards

__all__ = [
    "Batches",
    "Collator",
    "Manifest",
    "Rows",
    "Shards",
    "check_shards",
    "mix_shards",
    "open_rows",
    "open_shards",
    "pack_shards",
    "sft_trainer",
    "write_shards",
]

__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "encoding.job": "write_shards",
        "loading.batches": "Batches",
        "loading.collator": "Collator",
        "loading.rows": "Rows open_rows",
        "loading.sft": "sft_trainer",
        "mixing.mix": "mix_shards",
        "mixing.pack": "pack_shards",
        "shards.checking": "check_shards",
        "shards.manifest": "Manifest",
        "shards.reader": "Shards open_shards",
    },
)
