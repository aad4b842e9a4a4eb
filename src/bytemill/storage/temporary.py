"""Temporary folders that the next run removes, if this one is killed.

Beside each folder lies a file that its run holds. So a folder whose file nobody holds is a leftover.
"""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bytemill.storage.files import held_file
from bytemill.support import platform

_HOLDER = re.compile(r"\.?bytemill-(?P<host>[0-9a-f]{8})-(?P<purpose>[0-9a-f]{8})-[0-9a-f]{12}\.held")


def short_digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:8]


def holder_path(purpose: str, token: str, parent: Path | None = None) -> Path:
    """Name the file by which a run shows that it is alive. `token` is 12 hex digits."""
    name = f"bytemill-{short_digest(platform.host_name())}-{short_digest(purpose)}-{token}.held"
    return parent / f".{name}" if parent else Path(tempfile.gettempdir(), name)


def remove_leftovers(own: Path) -> None:
    """Remove the folders and holders that killed runs left beside the holder `own`.

    Some shared disks keep each host's locks apart. So another host's go only if they had the same purpose.
    """
    mine = _HOLDER.fullmatch(own.name)
    assert mine
    for other in filter(None, map(_HOLDER.fullmatch, os.listdir(own.parent))):
        if other["host"] == mine["host"] or other["purpose"] == mine["purpose"]:
            with suppress(OSError), platform.probing(holder := own.parent / other[0]) as held:
                if held is False:
                    shutil.rmtree(holder.with_suffix(""), ignore_errors=True)
                    holder.unlink()


@contextmanager
def temporary_folder(parent: Path | None = None, purpose: str = "") -> Iterator[Path]:
    """Yield a private folder: a hidden one in `parent`, or else one in the system's temporary folder.

    `purpose` names work that only one run does at a time, so that any host may clear up after it.
    """
    token = os.urandom(6).hex()
    holder = holder_path(purpose or (parent.name if parent else token), token, parent)
    remove_leftovers(holder)
    with held_file(holder):
        folder = holder.with_suffix("")
        try:
            folder.mkdir(0o777 if parent else 0o700)
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
