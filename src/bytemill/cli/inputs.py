"""The files behind a command's arguments, so that it can refuse to write over them."""

import os
from pathlib import Path

from bytemill import formats


def tokenizer_files(source: str) -> list[Path]:
    return list(formats.locate(source).files) if os.path.isdir(source) else [Path(source)]
