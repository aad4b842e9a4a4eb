"""Which files in a folder bytemill wrote. Its own records say so: a name alone proves nothing."""

import re
from contextlib import suppress

from bytemill.errors import Error
from bytemill.shards.manifest import KEPT, MANIFEST, WORK, read_manifest
from bytemill.shards.receipts import Receipts
from bytemill.storage import places
from bytemill.storage.own_output import KEPT_SUFFIX
from bytemill.storage.places import Place

_JOB_KEY = re.compile("[0-9a-f]{32}")


def unfinished_jobs(folder: Place) -> list[Place]:
    """The work folder of each job that was begun in `folder`."""
    return [folder / WORK / name for name in places.branches(folder / WORK) if _JOB_KEY.fullmatch(name)]


def recorded_files(folder: Place) -> set[str]:
    """The files that receipts or a manifest of bytemill list, with that manifest itself."""
    # Receipts are read first, because a job that is finishing removes them after writing its manifest.
    units = [work / name for work in unfinished_jobs(folder) for name in places.branches(work)]
    kept = [unit.name.removesuffix(KEPT_SUFFIX) for unit in units if unit.name.endswith(KEPT_SUFFIX)]
    names = {name for unit in units for shard in Receipts(unit).shards() for name in shard.files}
    with suppress(Error):
        manifest = read_manifest(folder)
        names |= {MANIFEST, *(name for shard in manifest.shards for name in shard.files)}
        kept += manifest.tokenizer or ()
    return names | {f"{KEPT}/{name}" for name in kept}


def remove_output(folder: Place) -> None:
    """Remove the recorded files. The records go last, so that a removal that is stopped can be finished."""
    names = recorded_files(folder)
    for name in sorted(names, key=lambda name: name == MANIFEST):
        places.remove_file(folder / name)
    with suppress(OSError):
        (folder / KEPT).rmdir()
    remove_work(folder)


def remove_work(folder: Place) -> None:
    for work in unfinished_jobs(folder):
        places.remove_tree(work)
    with suppress(OSError):
        (folder / WORK).rmdir()
