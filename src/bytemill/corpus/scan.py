"""Loops over a batch's bytes."""

import re
from collections.abc import Sequence

import numpy as np

from bytemill.corpus.batch import Bytes, Offsets


def find_all(data: Bytes, needle: bytes) -> Offsets:
    return np.array([match.start() for match in re.finditer(re.escape(needle), data.data)], np.int64)


def first_invalid(data: Bytes, starts: Offsets, ends: Offsets) -> tuple[int, int] | None:
    for document, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        try:
            str(data.data[start:end], "utf-8")
        except UnicodeDecodeError as error:
            return document, error.start
    return None


def pack(documents: Sequence[str | bytes]) -> tuple[Bytes, Offsets, Offsets]:
    texts = [text.encode("utf-8", "surrogatepass") if isinstance(text, str) else text for text in documents]
    bounds = np.cumsum([0, *map(len, texts)], dtype=np.int64)
    return np.frombuffer(b"".join(texts), np.uint8), bounds[:-1], bounds[1:]
