"""Writing a tokenizer to a folder, in the formats that other libraries read."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path

from bytemill.errors import UnsupportedError
from bytemill.formats.config import write_config
from bytemill.formats.json_writer import to_json
from bytemill.formats.rank_writer import to_ranks
from bytemill.spec import Spec
from bytemill.support.files import atomic_write

RANK_FILE = "tokenizer.tiktoken"
TEMPLATE_FILE = "chat_template.jinja"


def save(spec: Spec, folder: str | os.PathLike[str]) -> None:
    """Write tokenizer.json, tokenizer_config.json and, where ranks give the same ids, tokenizer.tiktoken."""
    folder = Path(folder)
    files = {"tokenizer.json": to_json(spec), "tokenizer_config.json": write_config(spec)}
    with suppress(UnsupportedError):
        files[RANK_FILE] = to_ranks(spec).file()
    # A template in a file of its own overrides the one in the config.
    if spec.roles.chat_template is not None and (folder / TEMPLATE_FILE).exists():
        files[TEMPLATE_FILE] = spec.roles.chat_template.encode()

    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as renames:  # none until all are written
        for name, data in files.items():
            file = renames.enter_context(atomic_write(folder / name))
            file.write(data)
            file.flush()
    if RANK_FILE not in files:
        (folder / RANK_FILE).unlink(missing_ok=True)  # of the tokenizer that was here before
