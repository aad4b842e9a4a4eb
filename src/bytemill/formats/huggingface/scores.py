"""Unigram's scores as tokenizers reads them from JSON, which is not always the nearest float.

Its parser takes the digits as a whole number, rounds that to a float, and then divides by a power of ten. The
last bit that this can change decides between two ways to spell a word that would otherwise tie.
"""

import math
import re

from bytemill.errors import UnsupportedError

_POWERS = [float(10**exponent) for exponent in range(309)]
_NUMBER = re.compile(rb"(-?)(\d+)(?:\.(\d+))?(?:[eE]([-+]?\d+))?")


def read_score(text: bytes) -> float:
    """Read a score. Raises ValueError unless `text` is a JSON number within the range of floats."""
    whole, _, fraction = text.partition(b".")
    if len(text) <= 20 and fraction.isdigit():
        return float(int(whole + fraction)) / _POWERS[len(fraction)]
    if len(text) > 1000 or not (number := _NUMBER.fullmatch(text)):
        raise ValueError
    sign, whole, fraction, power = number.groups(b"")
    # Digits that would not fit in 64 bits are passed over.
    digits, exponent = 0, int(power or 0) + len(whole)
    for part in (whole, fraction):
        for digit in part:
            if (longer := 10 * digits + digit - ord("0")) >= 2**64:
                break
            digits, exponent = longer, exponent - 1
    value = float(digits)
    while value and exponent < -308:
        value, exponent = value / 1e308, exponent + 308
    if value and exponent < 0:
        value /= _POWERS[-exponent]
    elif value:
        value *= _POWERS[exponent] if exponent <= 308 else math.inf
    if math.isinf(value):
        raise ValueError
    return -value if sign else value


def write_score(score: float) -> bytes:
    """Return a number that `read_score` reads as exactly this."""
    if read_score(text := repr(score).encode()) == score:
        return text
    near = [score + steps * math.ulp(score) / 2 for steps in (0, 2, -2, 1, -1, 4, -4)]
    for style in ("", ".15e", ".16e", ".17e", ".18e", ".19e"):
        for value in filter(math.isfinite, near):
            if read_score(text := format(value, style).encode()) == score:
                return text
    raise UnsupportedError(
        f"tokenizer.json cannot express this tokenizer: tokenizers reads no number as the score {score}"
    )
