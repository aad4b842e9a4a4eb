"""Where in a text each of its tokens lies."""

import re
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from bytemill.errors import Error
from bytemill.runtime.engine import Engine
from bytemill.runtime.options import Options


def encode_with_offsets(
    engine: Engine, text: str | bytes, options: Options, unit: Literal["char", "byte"]
) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
    if unit not in ("char", "byte"):
        raise Error(f"unit must be 'char' or 'byte', not {unit!r}")
    data = engine.utf8(text)
    found = engine.encoder.trace([data], options)
    ids, spans = np.frombuffer(found[0], np.uint32), np.frombuffer(found[1], np.int64).reshape(-1, 2)
    if unit == "char" and not data.isascii():
        begun = np.cumsum(np.frombuffer(data, np.uint8) & 0xC0 != 0x80)
        spans = np.column_stack([begun[spans[:, 0]] - 1, begun[spans[:, 1] - 1]])
        if isinstance(text, str) and begun[-1] < len(text):  # Pairs of surrogates became one character.
            seconds = [pair.start() + 1 for pair in re.finditer("[\ud800-\udbff][\udc00-\udfff]", text)]
            spans = np.delete(np.arange(len(text) + 1), seconds)[spans]
    return ids, spans
