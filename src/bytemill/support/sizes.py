"""Sizes as people write them."""

import re

from bytemill.errors import Error


def byte_count(option: str, text: str) -> int:
    """Such as 4096, 400MB or 1.5GiB."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", text.lower())
    if match is None:
        raise Error(f"{option} takes a size, such as 400MB or 2GiB, not {text!r}")
    scale: int = (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")
    return round(float(match[1]) * scale)
