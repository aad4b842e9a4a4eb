"""Sizes as people write them."""

import re
from contextlib import suppress
from decimal import Decimal

from bytemill.errors import Error


def byte_count(option: str, text: str) -> int:
    """Such as 4096, 400MB or 1.5GiB."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", text.lower())
    if match is None:
        raise Error(f"{option} takes a size, such as 400MB or 2GiB, not {text!r}")
    scale: int = (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")
    return round(float(match[1]) * scale)


def vocabulary_size(option: str, text: str) -> int:
    """Such as 50257, 32k (32,000) or 32Ki (32,768)."""
    with suppress(ValueError):
        return int(text)
    if match := re.fullmatch(r"(\d{1,9}(?:\.\d{1,9})?)k(i?)", text.lower()):
        size = Decimal(match[1]) * (1024 if match[2] else 1000)
        if size == int(size):
            return int(size)
    raise Error(f"{option} takes a whole number, such as 50257, 32k or 32Ki, not {text!r}")
