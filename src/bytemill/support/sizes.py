"""Sizes as people write them: a number, then perhaps a suffix, in either letter case.

Libraries guess here. humanfriendly 10 reads 32Ki as 32,000 and 2.5B as 2, and quantiphy 2 reads 1g as 1.
"""

import re
from collections.abc import Mapping
from decimal import Decimal

from bytemill.errors import Error

_DECIMAL = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_BINARY = {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
_BYTES = {prefix + unit: scale for prefix, scale in (_DECIMAL | _BINARY).items() for unit in ("", "b")}


def byte_count(option: str, text: str) -> int:
    """Read a number of bytes, such as 4096, 400MB or 1.5GiB."""
    return _read(text, _BYTES, f"{option} takes a size, such as 400MB or 2GiB", rounded=True)


def vocabulary_size(option: str, text: str) -> int:
    """Read a number of ids, such as 50257, 32k (32,000) or 32Ki (32,768)."""
    return _read(text, _DECIMAL | _BINARY, f"{option} takes a whole number, such as 50257, 32k or 32Ki")


def token_count(option: str, text: str) -> int:
    """Read a number of tokens, such as 250k, 1e8 or 2.5B, where B is a billion."""
    expected = f"{option} takes a number of tokens, such as 250000, 100M or 2.5B"
    return _read(text, _DECIMAL | {"b": 10**9}, expected)


def _read(text: str, scales: Mapping[str, int], expected: str, *, rounded: bool = False) -> int:
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?(?:e\d\d?)?) ?([a-z]*)", text.strip().lower().replace("_", ""))
    if match and match[2] in scales:
        number = Decimal(match[1]) * scales[match[2]]
        if number < 2**62 and (rounded or number == int(number)):
            return round(number)
    raise Error(f"{expected}, not {text!r}")
