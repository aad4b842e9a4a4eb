"""From a corpus to the training loop: writing, opening, checking, mixing, packing and loading shards.

This package holds the stored format, its reader, and the one way to write a folder. The features that are
built on those lie in packages above it, and are imported when their names are first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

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

_HOMES = {
    "Batches": "loading.batches",
    "Collator": "loading.collator",
    "Manifest": "shards.manifest",
    "Rows": "loading.rows",
    "Shards": "shards.reader",
    "check_shards": "shards.checking",
    "mix_shards": "mixing.mix",
    "open_rows": "loading.rows",
    "open_shards": "shards.reader",
    "pack_shards": "mixing.pack",
    "sft_trainer": "loading.sft",
    "write_shards": "encoding.job",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"bytemill.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
