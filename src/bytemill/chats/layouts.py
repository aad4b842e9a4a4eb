"""The quick way to check a chat, and to find its mask.

A template puts the same text around what is said in nearly all chats that have the same outline:

    <|im_start|>user\\n  Rye?  <|im_end|>\\n<|im_start|>assistant\\n  Yes.  <|im_end|>\\n
    piece 0             1     2                                    3     4

If a chat's own text is those pieces with its own words between them, then it has lost just what the chat did
that the layout was taken from, and its spans lie where they did there. Any other chat takes the long way.
The words of a tool are its JSON, and those of a call's arguments that or each key and value.
"""

import json
import re
from bisect import bisect_right
from itertools import accumulate, chain, count
from typing import Any, NamedTuple

import msgspec

from bytemill.chats.fitting import probe_call, probe_tools
from bytemill.chats.losses import EARLIER_REASONING, Loss
from bytemill.chats.messages import REASONING_KEYS, RESULT_ROLES, TRAINING_FLAGS, Message, Span
from bytemill.chats.records import Chat

_MARK, _MARKS = "7304{}09462", re.compile(r"7304(\d+?)09462")
# What stands for some words: the JSON of a tool, that of a call's arguments, or a mark alone.
_TOOL = re.escape(json.dumps(probe_tools("@")[0]["function"]))
_WORDS = re.compile(rf'({_TOOL}|\{{"@": "@"(?:, "@": "@")*\}}|@)'.replace("@", r"7304\d+?09462"))
_PLAIN_KEYS = {"role", "content", "tool_calls", "tool_call_id", *TRAINING_FLAGS, *REASONING_KEYS}
_RESULT_KEYS = {*_PLAIN_KEYS, "name"}
_MOST_CALLS = 6  # Chats with more seldom share an outline, and a new layout costs as much as the long way.

# Each message's role; or that, whether it has content, the keys of its reasoning, and its calls' sizes.
Outline = tuple[str | tuple[str, bool, tuple[str, ...], tuple[int, ...]], ...]


def outline_of(
    chat: Chat, fitted: list[Message], tools: list[Any] | None, answers: list[int]
) -> tuple[Outline, list[str]] | None:
    """Returns a chat's outline, and all that it says; or None if there is more to it."""
    outline: list[Any] = []
    said, calls = [], 0
    for message in chat.messages:
        role, content = message["role"], message["content"]
        if type(content) is not str:
            return None
        said.append(content)
        if len(message) == 2:
            outline.append(role)
            continue
        if not message.keys() <= (_RESULT_KEYS if role in RESULT_ROLES else _PLAIN_KEYS):
            return None
        if keys := tuple(filter(message.__contains__, REASONING_KEYS)):
            said.append(message[keys[0]])
            if _is_unusual(said[-1]) or any(message[key] != said[-1] for key in keys):
                return None
        sizes = []
        for call in fitted[len(outline)].get("tool_calls", ()):
            whole = _json(arguments := call["function"]["arguments"])
            pairs = arguments.items() if isinstance(arguments, dict) else [(whole, whole)]
            said += call["function"]["name"], whole, *map(_json, chain.from_iterable(pairs))
            sizes.append(len(pairs))
        if (calls := calls + len(sizes)) > _MOST_CALLS:
            return None
        outline.append((role, bool(content), keys, tuple(sizes)))
    for number in answers:
        message = chat.messages[number]
        if _is_unusual(message["content"]) and (message["content"] or "tool_calls" not in message):
            return None
    if tools:
        said += [_json(tool.get("function", tool)) for tool in tools]
    return None if chat.variables and "documents" in chat.variables else (tuple(outline), said)


def _is_unusual(said: object) -> bool:
    """Returns whether the assistant says nothing, or opens with a tag, which its prompt may hold too."""
    return type(said) is not str or said.lstrip()[:1] in "<["


def _json(value: object) -> str:
    """Returns what `tojson` nearly always gives, but faster. A string is JSON already."""
    if isinstance(value, str):
        return value
    try:
        return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    except (TypeError, ValueError):
        return "\0"  # No text has it there, so the chat takes the long way.


def marked_chat(outline: Outline, tool_count: int, variables: dict[str, Any] | None) -> Chat:
    """Returns the chat that a layout is taken from, which says only marks."""
    marks, messages = map(_MARK.format, count()), []
    for each in outline:
        role, has_content, keys, sizes = (each, True, (), ()) if isinstance(each, str) else each
        mark = next(marks)
        message: Message = {"role": role, "content": mark if has_content else ""}
        message |= dict.fromkeys(keys, next(marks) if keys else "")
        for size in sizes:
            name, _ = next(marks), next(marks)  # The second is for the arguments as a whole.
            call = probe_call(name, {next(marks): next(marks) for _ in range(size)})
            message.setdefault("tool_calls", []).append(call)
        messages.append(message)
    tools = [tool for _ in range(tool_count) for tool in probe_tools(next(marks))]
    return Chat(messages, tools or None, variables)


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
    """Returns the layout of the text of a `marked_chat`, if it has lost nothing but reasoning."""
    if any(loss.kind not in ("reasoning", EARLIER_REASONING) for loss in losses):
        return None
    pieces = _WORDS.split(text)
    # The arguments as a whole come just before their first key.
    order = [int(_MARKS.findall(words)[0]) - words.startswith('{"7304') for words in pieces[1::2]]
    starts = [0, *accumulate(map(len, pieces))][:-1:2]  # of the pieces that the template wrote

    def placed(edge: int) -> tuple[int, int]:
        number = bisect_right(starts, edge) - 1
        return 2 * number, edge - starts[number]

    return Layout(pieces, order, [(*placed(start), *placed(end)) for start, end in spans], stop, losses)
