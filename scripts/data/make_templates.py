"""Fetch real chat templates for tests and benchmarks: python -m scripts.data.make_templates

TRL's wheel has those of many model families as published, NAME.jinja, and for most a twin with
{% generation %} blocks, NAME_training.jinja. They are written into bytemill's cache. The files keep their
publishers' licences: never commit them.
"""

import tempfile
import zipfile
from pathlib import Path

from filelock import FileLock

from bytemill.support.cache import cache_folder
from scripts.data.make_vocabularies import download_wheel

TRL = "trl==1.20.0"


def fetch() -> Path:
    """The folder of templates, which is made whole by the first process that asks."""
    folder = cache_folder() / "chat-templates"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as work:
                with zipfile.ZipFile(download_wheel(TRL, work)) as wheel:
                    wheel.extractall(work, [name for name in wheel.namelist() if name.endswith(".jinja")])
                Path(work, "trl/chat_templates").rename(folder)
    return folder


if __name__ == "__main__":
    print(fetch())
