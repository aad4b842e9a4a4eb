"""How tokenizers truncates texts, and parts what is left over into windows."""

from typing import Any

from bytemill.errors import Error


class StrideError(Error, ValueError):
    """Raised where tokenizers panics. It is a ValueError too, like the checks that tokenizers does make."""


def kept_lengths(lengths: list[int], room: int, truncation: dict[str, Any]) -> list[int] | None:
    """Returns how many tokens stay of a text or a pair if `room` fit, or None for an error in tokenizers."""
    excess = sum(lengths) - room
    if excess <= 0:
        return lengths
    if room == 0:
        return [0] * len(lengths)
    kept = lengths.copy()
    if truncation["strategy"] != "longest_first":
        text = int(truncation["strategy"] == "only_second")
        if text >= len(lengths) or lengths[text] <= excess:
            return None
        kept[text] -= excess
    elif len(lengths) == 1:
        kept[0] = room
    else:
        # The shorter text gets up to half the room, rounded down. Of two equal ones, that is the first.
        shorter = int(lengths[0] > lengths[1])
        kept[shorter] = min(lengths[shorter], room // 2)
        kept[1 - shorter] = room - kept[shorter]
    for length, size in zip(lengths, kept, strict=True):
        if 0 < size <= truncation["stride"] and size < length:
            raise StrideError(
                f"stride={truncation['stride']} must be less than the {size} tokens that "
                f"max_length={truncation['max_length']} leaves for a text's window, after the special tokens "
                "and the other text of a pair"
            )
    return kept


def window_count(length: int, kept: int, stride: int) -> int:
    """Returns how many windows a text of `length` tokens has, of which the first is the `kept` tokens."""
    if length <= kept:
        return 1
    if kept == 0:  # The whole text overflows, as one window.
        return 2
    return 1 - (kept - length) // (kept - stride)


def window_bounds(length: int, kept: int, window: int, truncation: dict[str, Any] | None) -> tuple[int, int]:
    """Returns where a window starts and ends.

    With 10 tokens, 4 kept and a stride of 1: (0, 4), (3, 7) and (6, 10), or from the left the reverse.
    """
    if truncation is None or (window and kept == 0):
        return 0, length
    start = window * (kept - truncation["stride"])
    end = min(start + kept, length)
    return (start, end) if truncation["direction"] == "right" else (length - end, length - start)
