"""Looks for every part of a chat in the chat's own text.

A part that is found is struck out of the text, and the longest are sought first. So an answer "Yes." is not
found in reasoning that says "Yes.", nor the second of two like calls in the first. The steps get dearer, and
each takes only what the one before has left:

1. A part stands in its message's turn, as it is or as JSON; or outside all turns, as a system message may.
2. It stands anywhere in what is left, whatever its case, white space and escapes, and apart from the
   switches that the template takes out, such as `/no_think`.

A short part may have been found in other text: the template's own words, a function's name that it writes
twice, or anything in step 2. That is then confirmed, by rendering the chat with a mark after the part.
"""

import html
import json
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import getitem
from typing import Any, NamedTuple

from markupsafe import escape

from bytemill.chats.messages import (
    REASONING_KEYS,
    RESULT_ROLES,
    ROLES,
    SYSTEM_ROLES,
    Message,
    Span,
    TextParts,
    leaves,
)
from bytemill.chats.records import Chat
from bytemill.chats.sandbox import Rendering, Template
from bytemill.errors import Error

_OPENS_REASONING = re.compile(r"<[\w:]*think\w*>|\[THINK\]|<\|channel>(?:thought)?|<\|START_THINKING\|>")
_CLOSES_REASONING = re.compile(r"</[\w:]*think\w*>|\[/THINK\]|<channel\|>|<\|END_THINKING\|>")
# The other keys of a message that say something, with their kinds.
_SAYING = {
    "function_calls": "calls",
    "tool_responses": "results",
    "functions": "tools",
    "tools": "tools",
    "tool_plan": "reasoning",
    "refusal": "content",
}
_NAMED = ("calls", "tools")  # the kinds whose text is the name of a function
_LONGEST_DOUBTFUL = 64
_LONGEST_IN_A_WORD = 8
_WORD = re.compile("[a-z]{6,}")
_dumps = json.JSONEncoder(ensure_ascii=False, default=str).encode


class Part(NamedTuple):
    kind: str  # one of `losses.KINDS`
    name: str  # for the user, such as "call 2"
    number: int | None  # of its message, from 0
    text: str
    # The keys that lead from the chat to the string that has the text, and where the text ends in it.
    path: tuple[Any, ...] = ()
    end: int = 0
    # The arguments of a call, the schema of a tool, or a result that is no string.
    value: Any = None


class Missing(NamedTuple):
    part: Part
    written: bool  # whether it is in the text after all, but on the wrong side of the mask


class PartFinder:
    """Finds the parts of chats in the renderings of one template."""

    def __init__(self, template: Template, render: Callable[[Chat], str]) -> None:
        self._template, self._render = template, render

    def missing(
        self, chat: Chat, rendering: Rendering, spans: list[Span], trained: Collection[int]
    ) -> list[Missing]:
        """Returns the parts that are not where they belong. `trained` has the ids of rendered messages."""
        fitted = rendering.messages
        parts = list(_parts_beside(chat))
        for number, own in enumerate(fitted):
            parts += _parts_of(chat.messages[number], own, number)
        # Of two that say the same, it is the earlier that a template drops.
        parts.sort(key=lambda part: (-len(part.text), part.kind not in _NAMED, -(part.number or 0)))

        def home(part: Part) -> tuple[int | None, bool]:
            key = None if part.number is None else id(fitted[part.number])
            return key, key in trained and part.kind not in ("names", "tools", "results")

        regions = _regions(rendering, spans)
        strays = [part for part in parts if not _strike(part, regions[home(part)], _exactly)]
        strays = [part for part in strays if not _strike(part, regions[None, home(part)[1]], _exactly)]
        missing = []
        if strays:
            rest = [
                _Text(_squashed("\0".join(text.left for key, text in regions.items() if key[1] == side)))
                for side in (False, True)
            ]
            astray = [part for part in strays if not _strike(part, rest[home(part)[1]], self._loosely)]
            missing = [
                Missing(each, _strike(each, rest[not home(each)[1]], self._loosely)) for each in astray
            ]
        absent = [each.part for each in missing if not each.written]
        names = "\0".join(part.text for part in parts if part.kind in _NAMED)
        short = [
            part for part in parts if part.path and len(part.text) <= _LONGEST_DOUBTFUL and part not in absent
        ]
        if doubtful := [part for part in short if part in strays or self._is_common(part, names)]:
            unwritten = self._unconfirmed(chat, doubtful)
            missing = [each for each in missing if each.part not in unwritten]
            missing += [Missing(part, False) for part in unwritten]
        return sorted(missing, key=lambda each: -1 if each.part.number is None else each.part.number)

    def _loosely(self, words: str, text: "_Text") -> bool:
        """Strikes out words in any of their forms: all together, or else line by line and around switches."""
        # No form changes a run of letters, so one word tells of most reasoning that has been dropped.
        if (word := _WORD.search(words)) and word[0] not in text.left and word[0] not in self._own_words:
            return False
        pieces = [piece for piece in self._breaks.split(words) if piece.strip()]
        if len(_squashed("".join(pieces))) > len(text.left):
            return False
        if text.strike(_loose_forms(words)):
            return True
        return pieces != [words] and all(text.strike(_loose_forms(piece)) for piece in pieces)

    @cached_property
    def _breaks(self) -> re.Pattern[str]:
        """A line break, or what the template looks for in a message and may take out of it."""
        sought = [each for each in self._template.sought if len(each.strip()) > 2 and not each.isidentifier()]
        return re.compile("|".join(map(re.escape, sorted([*sought, "\n"], key=len, reverse=True))))

    def _is_common(self, part: Part, names: str) -> bool:
        """Returns whether the template's own words, or the names of the functions, could hold a part."""
        in_names = part.kind not in _NAMED and part.text in names
        return len(part.text) <= 3 or in_names or _squashed(part.text) in self._own_words

    @cached_property
    def _own_words(self) -> str:
        return _squashed("\0".join([*self._template.texts, *ROLES, *self._template.names.values()]))

    def _unconfirmed(self, chat: Chat, parts: list[Part]) -> list[Part]:
        """Returns the parts that the template does not write when each has a mark after it."""
        fields: Any = deepcopy({"messages": chat.messages, "tools": chat.tools})
        for number, part in sorted(enumerate(parts), key=lambda each: -each[1].end):
            *way, key = part.path
            holder = reduce(getitem, way, fields)
            said = holder[key]
            marked = said[: part.end] + _mark(number) + said[part.end :]
            for alias in REASONING_KEYS if key in REASONING_KEYS else [key]:
                if holder.get(alias) == said:
                    holder[alias] = marked
        try:
            text = self._render(chat._replace(messages=fields["messages"] or [], tools=fields["tools"]))
        except Error:  # It wants these very words, and so it has read them.
            return []
        return [part for number, part in enumerate(parts) if _mark(number) not in text]


def _mark(number: int) -> str:
    return f"7303{number}09462"


@dataclass(slots=True)
class _Text:
    """What is left of some text, as parts are struck out of it."""

    left: str = ""
    place: int = 0  # of the last strike

    def strike(self, forms: Iterable[str]) -> bool:
        for form in forms:
            if (place := self.left.find(form)) >= 0:
                if len(form) <= _LONGEST_IN_A_WORD:
                    place = _whole_word(form, self.left, place)
                self.left = f"{self.left[:place]}\0{self.left[place + len(form) :]}"
                self.place = place
                return True
        return False


def _whole_word(form: str, text: str, first: int) -> int:
    """Returns where `form` stands alone, or else `first`. So "hi" is not taken from a tool's "this"."""
    if not (text[first - 1 : first].isalnum() or text[first + len(form) : first + len(form) + 1].isalnum()):
        return first
    alone = re.search(rf"(?<!\w){re.escape(form)}(?!\w)", text)
    return alone.start() if alone else first


def _regions(rendering: Rendering, spans: list[Span]) -> defaultdict[tuple[int | None, bool], _Text]:
    """Returns the text by the id of the message that it was written for, and by whether it is trained on."""
    text, pieces = rendering.text, defaultdict(list)
    edges = [edge for span in spans for edge in span]

    def add(key: int | None, start: int, end: int) -> None:
        number = bisect_right(edges, start)
        while start < end:
            stop = min(end, edges[number]) if number < len(edges) else end
            pieces[key, number % 2 == 1].append(text[start:stop])
            start, number = stop, number + 1

    place = 0
    for start, end, message in rendering.turns:
        add(None, place, start)
        add(id(message), start, end)
        place = end
    add(None, place, len(text))
    return defaultdict(_Text, {key: _Text("\0".join(texts)) for key, texts in pieces.items()})


def _strike(part: Part, text: _Text, strike: Callable[[str, _Text], bool]) -> bool:
    """Strikes out all of a part, or else nothing. `strike` does so for one string."""
    before, is_tool = text.left, part.kind == "tools"
    if is_tool and part.value is not None and text.strike([_dumps(part.value)]):
        return True
    if not part.text or strike(part.text, text):
        if part.value is None or (not is_tool and text.strike([_dumps(part.value)])):
            return True
        words = (word.strip() for word in (_described(part.value) if is_tool else leaves(part.value)))
        longest_first = sorted(filter(None, words), key=len, reverse=True)
        # They are first sought after their name, so that a call's 1 is not taken from an earlier call's 12.
        for start in dict.fromkeys((text.place if part.text else 0, 0)):
            rest = _Text(text.left[start:])
            if all(strike(word, rest) for word in longest_first):
                text.left = text.left[:start] + rest.left
                return True
    text.left = before
    return False


def _exactly(words: str, text: _Text) -> bool:
    return text.strike([words]) or text.strike([_dumps(words)[1:-1]])


def _loose_forms(text: str) -> Iterator[str]:
    yield _squashed(text)
    yield from (_squashed(quoted(text)[1:-1]) for quoted in (_dumps, json.dumps, repr))
    yield from map(_squashed, (html.escape(text), html.escape(text, quote=False), escape(text)))


def _squashed(text: str) -> str:
    """Returns a text without what templates change as they write it: case, white space and backslashes."""
    return "".join(text.split()).replace("\\", "").casefold() or text


def _described(schema: Any) -> Iterator[str]:
    """Yields a schema's names, descriptions and choices. Templates put its keywords in their own words."""
    if isinstance(schema, list | tuple):
        for item in schema:
            yield from _described(item)
    elif isinstance(schema, dict):
        for key, value in schema.items():
            if key in ("properties", "parameter_definitions") and isinstance(value, dict):
                yield from map(str, value)
                yield from _described(list(value.values()))
            elif key in ("description", "enum"):
                yield from leaves(value)
            else:
                yield from _described(value)


def _part(kind: str, name: str, number: int | None, text: str, path: tuple[Any, ...], start: int = 0) -> Part:
    return Part(kind, name, number, text.strip(), path, start + len(text.rstrip()))


def _parts_beside(chat: Chat) -> Iterator[Part]:
    for number, tool in enumerate(chat.tools or ()):
        function = tool.get("function")
        if isinstance(function, dict) and isinstance(name := function.get("name"), str):
            path = ("tools", number, "function", "name")
            yield _part("tools", f"the tool {name[:80]!r}", None, name, path)._replace(value=function)
        else:
            yield Part("tools", f"tool {number + 1}", None, str(tool.get("name", "")), value=tool)
    if documents := (chat.variables or {}).get("documents"):
        listed = documents if isinstance(documents, list) else [documents]
        values = [list(each.values()) if isinstance(each, dict) else each for each in listed]
        yield Part("documents", "the documents", None, "", value=values)


def _parts_of(message: Message, fitted: Message, number: int) -> list[Part]:
    role, content, here = message["role"], message["content"], ("messages", number)
    kind = "system" if role in SYSTEM_ROLES else "results" if role in RESULT_ROLES else "content"
    name = "the content" if role == "assistant" else f"what {role[:80]!r} says"
    parts = []
    texts: list[tuple[str, tuple[Any, ...]]] = []
    if isinstance(content, str):
        texts = [(content, (*here, "content"))]
    elif isinstance(content, TextParts):
        texts = [(part["text"], (*here, "content", n, "text")) for n, part in enumerate(content)]
    else:
        parts.append(Part(kind, name, number, "", value=content))
    for text, path in texts:
        if role == "assistant" and (closing := _CLOSES_REASONING.search(text)):
            opening = _OPENS_REASONING.search(text, 0, closing.start())
            before, start = opening.span() if opening else (0, 0)
            reasoning = _part(
                "reasoning", "the reasoning", number, text[start : closing.start()], path, start
            )
            after = _part(kind, name, number, text[closing.end() :], path, closing.end())
            parts += _part(kind, name, number, text[:before], path), reasoning, after
        else:
            parts.append(_part(kind, name, number, text, path))
    if len(message) > 2:
        reasonings = {message[key]: key for key in REASONING_KEYS if isinstance(message.get(key), str)}
        for text, key in reasonings.items():
            parts.append(_part("reasoning", "the reasoning", number, text, (*here, key)))
        for n, call in enumerate(fitted.get("tool_calls", ())):
            function, path = call["function"], (*here, "tool_calls", n, "function", "name")
            part = _part("calls", f"call {n + 1}", number, function["name"], path)
            parts.append(part._replace(value=function["arguments"] or None))
        if kind != "results" and isinstance(speaker := message.get("name"), str) and speaker.lower() != role:
            parts.append(_part("names", "the speaker's name", number, speaker, (*here, "name")))
        for key in filter(message.get, _SAYING):
            if isinstance(said := message[key], str):
                parts.append(_part(_SAYING[key], repr(key), number, said, (*here, key)))
            else:
                parts.append(Part(_SAYING[key], repr(key), number, "", value=said))
    return [part for part in parts if part.text or part.value is not None]
