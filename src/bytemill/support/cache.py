"""Where bytemill keeps what it can make again. A load from there imports nothing of `storage`."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """Returns the folder for downloads and compiled tables. Anything in it is safe to delete."""
    if folder := os.environ.get("BYTEMILL_CACHE"):
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "bytemill"
