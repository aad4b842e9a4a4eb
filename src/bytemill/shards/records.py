"""Which files in a folder bytemill wrote. Its own records say so: a name alone proves nothing."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from bytemill.errors import Error
from bytemill.shards.manifest import MANIFEST, WORK, read_manifest
from bytemill.shards.receipts import Receipts

_JOB_KEY = re.compile("[0-9a-f]{32}")


def listing(folder: Path) -> list[str]:
    """The names in a folder, which another rank may have just removed."""
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def unfinished_jobs(folder: Path) -> list[Path]:
    """The work folder of each job that was begun in `folder`."""
    return [folder / WORK / name for name in listing(folder / WORK) if _JOB_KEY.fullmatch(name)]


def recorded_files(folder: Path) -> set[str]:
    """The files that receipts or a manifest of bytemill list, with that manifest itself."""
    # Receipts are read first, because a job that is finishing removes them after writing its manifest.
    units = [work / name for work in unfinished_jobs(folder) for name in listing(work)]
    names = {name for unit in units for shard in Receipts(unit).shards() for name in shard.files}
    with suppress(Error):
        names |= {MANIFEST, *(name for shard in read_manifest(folder).shards for name in shard.files)}
    return names


def remove_output(folder: Path) -> None:
    """Remove the recorded files. The records go last, so that a removal that is stopped can be finished."""
    names = recorded_files(folder)
    for name in sorted(names, key=lambda name: name == MANIFEST):
        (folder / name).unlink(missing_ok=True)
    remove_work(folder)


def remove_work(folder: Path) -> None:
    for work in unfinished_jobs(folder):
        shutil.rmtree(work, ignore_errors=True)
    with suppress(OSError):
        (folder / WORK).rmdir()
