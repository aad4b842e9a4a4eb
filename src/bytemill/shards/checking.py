"""Checking a folder of shards against its manifest."""

import os
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from bytemill.errors import Error
from bytemill.shards.manifest import Manifest, read_manifest, tokenizer_digest
from bytemill.shards.output import local_folder
from bytemill.shards.reader import Shards, document_ends
from bytemill.support.progress import Progress, silent

if TYPE_CHECKING:
    from bytemill.tokenizer import Tokenizer

_MOST_LISTED = 20


def check_shards(
    folder: str | os.PathLike[str], tokenizer: "Tokenizer | None" = None, *, progress: Progress = silent
) -> Manifest:
    """Read every file. Returns the manifest if all is as it says, else raises an `Error` that lists why."""
    folder = local_folder(folder)
    manifest = read_manifest(folder)
    shards = Shards(folder, manifest)
    faults = manifest.listing_faults(folder)
    if tokenizer is not None and tokenizer_digest(tokenizer.spec) != manifest.tokenizer_digest:
        faults.append("the shards were written with another tokenizer")

    def examine(number: int) -> list[str]:
        if found := manifest.shards[number].faults(folder):
            return found
        try:
            shards.ids(number)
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
        more = [f"and {len(faults) - _MOST_LISTED:,} more"] * (len(faults) > _MOST_LISTED)
        raise Error("\n  ".join([f"{folder} does not match its manifest:", *faults[:_MOST_LISTED], *more]))
    return manifest
