"""Checking a folder of shards against its manifest."""

import logging
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from bytemill.errors import Error
from bytemill.shards import kept_tokenizer
from bytemill.shards.manifest import Manifest, file_faults, read_manifest
from bytemill.shards.reader import Shards, document_ends
from bytemill.storage.names import KEPT, MANIFEST
from bytemill.storage.places import Location, Place, is_folder, locate, remote_errors
from bytemill.storage.record import recorded_files
from bytemill.support.progress import Progress, silent

if TYPE_CHECKING:
    from bytemill.tokenizer import Tokenizer

_MOST_LISTED = 20


def outputs_in(named: Place) -> list[Place]:
    """Returns the folders of shards that a name stands for: a folder or its manifest, and a mix's splits."""
    if named.name == MANIFEST:
        return [named.parent]
    splits = [named / "train", named / "validation"]
    if (named / MANIFEST).exists():  # Its train/ may be the user's corpus.
        return [named, *(split for split in splits if MANIFEST in recorded_files(split))]
    return list(filter(is_folder, splits)) or [named]


@remote_errors()
def check_shards(
    folder: Location, tokenizer: "Tokenizer | None" = None, *, progress: Progress = silent
) -> Manifest:
    """Read every file. Returns the manifest if all is as it says, else raises an `Error` that lists why."""
    folder = locate(folder)
    manifest = read_manifest(folder)
    shards = Shards(folder, manifest)
    faults = manifest.listing_faults(folder)
    if faults and not manifest.listing_faults(folder, recorded_files(folder)):
        faults = []
        logging.getLogger("bytemill").warning("%s also holds the shards of an unfinished append", folder)
    faults += file_faults(folder / KEPT, manifest.tokenizer or {})
    if tokenizer is not None and not kept_tokenizer.wrote(tokenizer, manifest):
        faults.append("the shards were written with another tokenizer")

    def examine(number: int) -> list[str]:
        if found := manifest.shards[number].faults(folder):
            return found
        try:
            shards.view(number)
            deque(document_ends(shards, number), 0)
        except Error as error:
            return [str(error)]
        return []

    sizes = [sum(file.size for file in shard.files.values()) for shard in manifest.shards]
    done, total = 0, sum(sizes)
    progress(f"checking {folder}", done, total)
    with ThreadPoolExecutor(8) as pool:
        for size, found in zip(sizes, pool.map(examine, range(len(sizes))), strict=True):
            faults += found
            progress(f"checking {folder}", done := done + size, total)
    if faults:
        if len(faults) > _MOST_LISTED:
            faults[_MOST_LISTED:] = [f"and {len(faults) - _MOST_LISTED:,} more"]
        raise Error("\n  ".join([f"{folder} does not match its manifest:", *faults]))
    return manifest
