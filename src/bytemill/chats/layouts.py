"""The quick way to check a plain chat and to find its mask.

A template puts the same text around the contents of nearly all chats that have the same roles:

    <|im_start|>user\\n  Rye?  <|im_end|>\\n<|im_start|>assistant\\n  Yes.  <|im_end|>\\n
    piece 0             1     2                                    3     4

If a chat's own text is those pieces with its own contents between them, then it has lost nothing, and its
spans lie where they did in the chat that the layout was taken from. Any other chat takes the long way.
"""

import re
from bisect import bisect_right
from itertools import accumulate
from typing import NamedTuple

from bytemill.chats.messages import Span

_MARKS = re.compile(r"7304(\d+?)09462")


def mark(number: int) -> str:
    """Returns the content for message `number` of the chat that a layout is taken from."""
    return f"7304{number}09462"


class Layout(NamedTuple):
    pieces: list[str]  # The odd ones are for the contents.
    order: list[int]  # the message whose content each of those is
    spans: list[tuple[int, int, int, int]]  # a piece and a place in it, for the start and then for the end
    stop: str  # a token to add, which the template does not write

    def spans_in(self, text: str, contents: list[str]) -> list[Span] | None:
        """Returns the spans to train on, or None if the text is not this layout of these contents."""
        pieces = self.pieces.copy()
        pieces[1::2] = map(contents.__getitem__, self.order)
        if "".join(pieces) != text:
            pieces[1::2] = map(str.strip, pieces[1::2])
            if "".join(pieces) != text:
                return None
        places = [0, *accumulate(map(len, pieces))]
        return [(places[first] + start, places[last] + end) for first, start, last, end in self.spans]


def layout_of(text: str, stop: str, spans: list[Span], size: int) -> Layout | None:
    """Returns the layout of the text of `size` marks, if it has each of them once and whole."""
    pieces = _MARKS.split(text)
    order = list(map(int, pieces[1::2]))
    if sorted(order) != list(range(size)):
        return None
    pieces[1::2] = map(mark, order)
    starts = [0, *accumulate(map(len, pieces))][:-1:2]  # of the pieces that the template wrote

    def placed(edge: int) -> tuple[int, int]:
        number = bisect_right(starts, edge) - 1
        return 2 * number, edge - starts[number]

    return Layout(pieces, order, [(*placed(start), *placed(end)) for start, end in spans], stop)
