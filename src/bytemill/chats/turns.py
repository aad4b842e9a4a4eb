"""What the assistant says, in the text of a template that has no {% generation %} blocks.

The sandbox tells which span the template wrote for each message. Of the assistant's span, the model is given
the header, and never writes what follows the token that ends its turn:

    <|im_start|>assistant\\n  Rye, mostly.<|im_end|>  \\n
    header                   trained                 trailer

Headers and trailers are learned once, from small chats whose every content is a mark that is easy to find.
Nothing compares one render of a real chat with another, so a template may rewrite earlier turns as it likes.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, starmap
from typing import Any

from bytemill.chats.records import Message
from bytemill.chats.sandbox import Rendering
from bytemill.chats.spelled import SpecialTokens
from bytemill.errors import Error

Span = tuple[int, int]
# Renders messages, and with True also the prompt for the assistant's next turn.
Render = Callable[[list[Message], bool], Rendering]

# Digits come through a change of case, and through JSON.
_SYSTEM, _USER, _EARLIER, _RESULT, _ANSWER = (f"7301{digit}9462" for digit in range(5))
_ARGUMENTS: tuple[object, ...] = ({}, "{}")
_ROLES = ("system", "user", "assistant", "tool")
_CALL = {"id": "call00001", "type": "function"}
# A header is matched in whole tags and words, so that `<think>` takes nothing from an answer `<b>`.
_PARTS = re.compile(r"<[^<>\s]*>|\w+|.", re.DOTALL)
_OPEN, _CLOSE = "\U0010fff0", "\U0010fff1"


def unknown_mask(cause: str) -> Error:
    return Error(
        f"cannot tell which tokens are the assistant's: {cause}; put {{% generation %}} and "
        "{% endgeneration %} around them in the template"
    )


def _says(role: str, content: str, **more: Any) -> Message:
    return {"role": role, "content": content, **more}


def _leading_up_to(role: str | None) -> list[list[Message]]:
    """Small chats that end with a message of this role. Templates differ in which they accept."""
    user = _says("user", _USER)
    if role == "tool":
        calls = [[{**_CALL, "function": {"name": "mill", "arguments": given}}] for given in _ARGUMENTS]
        result = _says("tool", _RESULT, name="mill", tool_call_id=_CALL["id"])
        return [[user, _says("assistant", "", tool_calls=call), result] for call in calls]
    if role == "assistant":
        return [[user, _says("assistant", _EARLIER)]]
    if role == "system":
        return [[_says("system", _SYSTEM)]]
    return [[user] if role else []]


def chosen_spans(
    spans: list[Span], rendering: Rendering, messages: list[Message], left_out: list[Message]
) -> list[Span]:
    """The spans that were not written for one of the messages in `left_out`."""
    known, unwanted = set(map(id, messages)), set(map(id, left_out))
    starts = [turn.start for turn in rendering.turns]
    chosen = []
    for span in spans:
        number = bisect_right(starts, span[0]) - 1
        if number < 0 or id(rendering.turns[number].message) not in known:
            raise Error("cannot train on only some of the assistant's turns with this chat template")
        if id(rendering.turns[number].message) not in unwanted:
            chosen.append(span)
    return chosen


def marked_answers(messages: list[Message], left_out: list[Message]) -> list[Message]:
    """The messages with marks around each answer, inside any white space, which a template may trim."""
    unwanted, marked = set(map(id, left_out)), []
    for message in messages:
        if message["role"] == "assistant" and id(message) not in unwanted:
            content = message.get("content")
            if message.keys() & {"tool_calls", "reasoning_content"} or not isinstance(content, str):
                raise unknown_mask("the template does not write each message as it loops over them")
            message = {
                **message,
                "content": content.replace(core := content.strip(), _OPEN + core + _CLOSE, 1),
            }
        marked.append(message)
    return marked


class Turns:
    """Finds the trained spans in the renderings of one template, with one set of variables."""

    def __init__(self, render: Render, special: SpecialTokens, eos: str | None, bos: str | None) -> None:
        self._render, self._special, self._eos = render, special, eos
        self._bos = bos if bos != eos else None
        # By the role of the turn before: a header, and then its ever shorter beginnings.
        self._headers: dict[str | None, Sequence[str]] = {}
        self._trailers: list[str] = []
        # Whether an earlier turn, and the last, have no end token. GLM stops at the next `<|user|>` instead.
        self._open_ended = [False, False]
        # The token that ends a tool call. Gemma 4 writes it as a part of the result, if one follows.
        self._call_end = ""
        # If not, the template does not write as it loops, and only `marked_spans` finds the answers.
        self.by_loop = self._learn_endings()
        self._results_apart = self.by_loop and self._learn_calls()

    def spans(self, rendering: Rendering, messages: list[Message], left_out: list[Message]) -> list[Span]:
        """The spans of the assistant's messages, but for those in `left_out`."""
        for message in messages:
            if "tool_responses" in message or (not self._results_apart and message["role"] == "tool"):
                raise unknown_mask("the template writes a tool's result within the assistant's turn")
        spans = self._by_turn(rendering)
        return chosen_spans(spans, rendering, messages, left_out) if left_out else spans

    def _by_turn(self, rendering: Rendering) -> list[Span]:
        text, turns, spans = rendering.text, rendering.turns, []
        previous: str | None = None
        for start, end, message in turns:
            if (role := message["role"]) == "assistant":
                if previous is None and self._first_opening:
                    if (start := text.find(self._first_opening, start, end)) < 0:
                        raise unknown_mask("the template writes more than the answer in a chat's first turn")
                    previous = "user"
                for header in self._headers.get(previous) or self._learn_header(previous):
                    if text.startswith(header, start, end):
                        start += len(header)
                        break
                if self._open_ended[end == turns[-1][1]]:
                    end = self._past_end_token(text, end)
                elif self._call_end and text.startswith(self._call_end, end) and "tool_calls" in message:
                    end += len(self._call_end)
                else:
                    for trailer in self._trailers:
                        if text.endswith(trailer, start, end):
                            end -= len(trailer)
                            break
                if start < end:
                    spans.append((start, end))
            previous = role if role in _ROLES else "user"
        return spans

    def marked_spans(self, text: str, marked: str) -> list[Span]:
        """The spans of the answers, given also the text of `marked_answers`."""
        pieces = re.split(f"{_OPEN}([^{_OPEN}{_CLOSE}]*){_CLOSE}", marked)
        if "".join(pieces) != text or len(pieces) == 1:
            raise unknown_mask("the template leaves out or rewrites what the assistant says")
        ends = list(accumulate(map(len, pieces)))
        return [(ends[n - 1], self._past_end_token(text, ends[n])) for n in range(1, len(ends), 2)]

    def _past_end_token(self, text: str, end: int) -> int:
        token, after = self._special.following(text, end)
        return end if token in (None, self._bos) else after

    def _try(self, chats: list[list[Message]]) -> Iterator[tuple[list[Message], Rendering]]:
        for messages in chats:
            try:
                rendering = self._render(messages, False)
            except Error:
                continue
            yield messages, rendering

    def _learn_endings(self) -> bool:
        """Returns whether the template's loops tell the assistant's text from the others'."""
        user, answer = _says("user", _USER), _says("assistant", _ANSWER)
        turns = [user, _says("assistant", _EARLIER), user.copy(), answer]
        chats = [[_says("system", _SYSTEM), *turns], turns, [user, answer]]
        for _, rendering in self._try(chats):
            said = _assistant_texts(rendering)
            if any(mark in text for mark in (_SYSTEM, _USER) for text in said):
                return False
            for is_last, mark in enumerate((_EARLIER, _ANSWER)):
                closings = [text.rpartition(mark)[2] for text in said if mark in text]
                if not closings and (is_last or mark in rendering.text):
                    return False
                for closing in closings:
                    self._open_ended[is_last] = not closing.strip()
                    self._trailers.append(self._trailer(closing))
            self._trailers = sorted(filter(None, set(self._trailers)), key=len, reverse=True)
            return True
        return False

    def _trailer(self, closing: str) -> str:
        """The end token is the first word after the answer, and nothing after EOS belongs to it."""
        if not (words := closing.split()):
            return ""
        return closing.partition(self._eos if self._eos and self._eos in words[0] else words[0])[2]

    def _learn_calls(self) -> bool:
        """Returns whether a tool's result lies outside the assistant's turns."""
        for _, rendering in self._try([chat[:-1] for chat in _leading_up_to("tool")]):
            self._call_end = self._special.ending("".join(_assistant_texts(rendering)).rstrip())
            break
        chats = [[*chat, _says("assistant", _ANSWER)] for chat in _leading_up_to("tool")]
        return not any(_RESULT in text for _, made in self._try(chats) for text in _assistant_texts(made))

    @cached_property
    def _first_opening(self) -> str:
        """How an answer's header starts, if other text can come before it in a chat's first turn.

        SmolLM2's template, for one, writes a default system message in the first round of its loop.
        """
        user = _says("user", _USER)
        turns = [_says("assistant", _EARLIER), user, _says("assistant", _ANSWER), user.copy()]
        for _, rendering in self._try([turns, [_says("system", _SYSTEM), *turns]]):
            texts = _assistant_texts(rendering)
            first, usual = (
                next((text.partition(mark)[0] for text in texts if mark in text), "")
                for mark in (_EARLIER, _ANSWER)
            )
            if first != usual and first.endswith(usual):
                return next(filter(usual.startswith, self._learn_header("user")))
        return ""

    def _learn_header(self, previous: str | None) -> Sequence[str]:
        chats = [[*chat, _says("assistant", _ANSWER)] for chat in _leading_up_to(previous)]
        headers = next(filter(None, starmap(self._last_headers, self._try(chats))), None)
        if headers is None and previous == "user":
            raise unknown_mask("the template does not answer a user's message")
        self._headers[previous] = headers = headers or self._learn_header("user")
        return headers

    def _last_headers(self, messages: list[Message], rendering: Rendering) -> Sequence[str] | None:
        """What the model is given of the last turn of a small chat, when it is asked to write that turn."""
        text = rendering.text
        answer = text.rfind(_ANSWER)
        start = next((turn.start for turn in rendering.turns if turn.start <= answer < turn.end), None)
        if start is None:
            return None
        written = text[start:answer]
        # Without a prompt, as in Mistral's, the model itself writes the space before its answer.
        header = written if written.strip(" ") else ""
        with suppress(Error):
            mark = messages[-2]["content"] if len(messages) > 1 else _ANSWER
            prompt = self._render(messages[:-1], True).text.rpartition(mark)[2]
            between = text[:start].rpartition(mark)[2]
            given = prompt.removeprefix(between)
            if prompt.startswith(between) and given and given.startswith(written[:1]):
                header = given
        # A prompt may go on with `<think>`, which earlier turns lack.
        beginnings = list(filter(written.startswith, accumulate(_PARTS.findall(header), initial="")))
        return [header, *reversed(beginnings)]


def _assistant_texts(rendering: Rendering) -> list[str]:
    turns = rendering.turns
    return [rendering.text[start:end] for start, end, message in turns if message["role"] == "assistant"]
