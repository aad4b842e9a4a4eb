"""The quick way to check a chat of contents and reasoning alone, and to find its mask.

A template puts the same text around what is said in nearly all chats that have the same outline:

    <|im_start|>user\\n  Rye?  <|im_end|>\\n<|im_start|>assistant\\n  Yes.  <|im_end|>\\n
    piece 0             1     2                                    3     4

If a chat's own text is those pieces with its own words between them, then it has lost just what the chat did
that the layout was taken from, and its spans lie where they did there. Any other chat takes the long way.
"""

import re
from bisect import bisect_right
from itertools import accumulate, count
from typing import NamedTuple

from bytemill.chats.losses import EARLIER_REASONING, Loss
from bytemill.chats.messages import REASONING_KEYS, TRAINING_FLAGS, Message, Span
from bytemill.chats.records import Chat

_MARK, _MARKS = "7304{}09462", re.compile(r"7304(\d+?)09462")
_PLAIN_KEYS = {"role", "content", *TRAINING_FLAGS, *REASONING_KEYS}

# Each message's role, and the keys under which it has its reasoning.
Outline = tuple[tuple[str, tuple[str, ...]], ...]


def outline_of(chat: Chat, answers: list[int]) -> tuple[Outline, list[str]] | None:
    """Returns a chat's outline, and each content and then any reasoning; or None if there is more to it."""
    outline, said = [], []
    for message in chat.messages:
        keys: tuple[str, ...] = ()
        said.append(message["content"])
        if len(message) > 2:
            keys = tuple(filter(message.__contains__, REASONING_KEYS))
            if not message.keys() <= _PLAIN_KEYS or any(message[key] != message[keys[0]] for key in keys):
                return None
            if keys:
                said.append(message[keys[0]])
                if _is_unusual(said[-1]):
                    return None
        if type(message["content"]) is not str:
            return None
        outline.append((message["role"], keys))
    for number in answers:
        if _is_unusual(chat.messages[number]["content"]):
            return None
    return None if chat.variables and "documents" in chat.variables else (tuple(outline), said)


def _is_unusual(said: object) -> bool:
    """Returns whether the assistant says nothing, or opens with a tag, which its prompt may hold too."""
    return type(said) is not str or said.lstrip()[:1] in "<["


def marked_messages(outline: Outline) -> list[Message]:
    """Returns the messages that a layout is taken from, which say only marks."""
    marks = map(_MARK.format, count())
    return [
        {"role": role, "content": next(marks), **dict.fromkeys(keys, next(marks) if keys else "")}
        for role, keys in outline
    ]


class Layout(NamedTuple):
    pieces: list[str]  # The odd ones are for what is said.
    order: list[int]  # which of the chat's texts each of those is
    spans: list[tuple[int, int, int, int]]  # a piece and a place in it, for the start and then for the end
    stop: str  # a token to add, which the template does not write
    losses: list[Loss]

    def spans_in(self, text: str, said: list[str]) -> list[Span] | None:
        """Returns the spans to train on, or None if the text is not this layout of what is said."""
        pieces = self.pieces.copy()
        pieces[1::2] = map(said.__getitem__, self.order)
        if "".join(pieces) != text:
            pieces[1::2] = map(str.strip, pieces[1::2])
            if "".join(pieces) != text:
                return None
        places = [0, *accumulate(map(len, pieces))]
        return [(places[first] + start, places[last] + end) for first, start, last, end in self.spans]


def layout_of(text: str, stop: str, spans: list[Span], losses: list[Loss]) -> Layout | None:
    """Returns the layout of the text of `marked_messages`, if it has lost nothing but reasoning."""
    if any(loss.kind not in ("reasoning", EARLIER_REASONING) for loss in losses):
        return None
    pieces = _MARKS.split(text)
    order = list(map(int, pieces[1::2]))
    pieces[1::2] = map(_MARK.format, order)
    starts = [0, *accumulate(map(len, pieces))][:-1:2]  # of the pieces that the template wrote

    def placed(edge: int) -> tuple[int, int]:
        number = bisect_right(starts, edge) - 1
        return 2 * number, edge - starts[number]

    return Layout(pieces, order, [(*placed(start), *placed(end)) for start, end in spans], stop, losses)
