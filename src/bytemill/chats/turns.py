"""What the assistant says, in the text of a template that has no {% generation %} blocks.

The sandbox tells which span the template wrote for each message. Of the assistant's span, the model is given
the header, and never writes what follows the token that ends its turn:

    <|im_start|>assistant\\n  Rye, mostly.<|im_end|>  \\n
    header                   trained                 trailer

Headers and trailers are learned once, from small chats whose every content is a mark that is easy to find.
Nothing compares one render of a real chat with another, so a template may rewrite earlier turns as it likes.

A template that does not write as it loops is rendered again, with marks around what is said. An answer with
calls or reasoning has no one place for marks, and is found after the prompt that would ask for it.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, starmap
from os.path import commonprefix
from typing import Any

from bytemill.chats.fitting import probe_call
from bytemill.chats.messages import RESULT_ROLES, Message, PartlyTrained, Span
from bytemill.chats.sandbox import Rendering, Turn
from bytemill.chats.spelled import SpecialTokens
from bytemill.errors import Error

# Fits and renders messages, and with True also the prompt for the assistant's next turn.
Render = Callable[[list[Message], bool], Rendering]

# Digits come through a change of case, and through JSON.
_SYSTEM, _USER, _EARLIER, _RESULT, _ANSWER = (f"7301{digit}9462" for digit in range(5))
_ROLES = ("system", "user", "assistant", "tool")
# A header is matched in whole tags and words, so that `<think>` takes nothing from an answer `<b>`.
_PARTS = re.compile(r"<[^<>\s]*>|\w+|.", re.DOTALL)
_MARK, _MARKS = "7305{}09462", re.compile(r"7305(\d+?)09462")  # message n is between 2n and 2n + 1


def unknown_mask(cause: str) -> Error:
    return Error(
        f"cannot tell which tokens are the assistant's: {cause}; put {{% generation %}} and "
        "{% endgeneration %} around them in the template"
    )


def _says(role: str, content: str, **more: Any) -> Message:
    return {"role": role, "content": content, **more}


def _leading_up_to(role: str | None) -> list[Message]:
    """Returns a small chat that ends with a message of this role."""
    user = _says("user", _USER)
    chats = {
        "system": [_says("system", _SYSTEM)],
        "user": [user],
        "assistant": [user, _says("assistant", _EARLIER)],
        "tool": [user, _says("assistant", "", tool_calls=[probe_call()]), _says("tool", _RESULT)],
    }
    return chats[role] if role else []


def _two_exchanges() -> list[Message]:
    return [*_leading_up_to("assistant"), _says("user", _USER), _says("assistant", _ANSWER)]


def chosen_spans(spans: list[Span], rendering: Rendering, trained: Collection[int]) -> list[Span]:
    """Returns the spans, but for those of the assistant's messages whose ids are not in `trained`."""
    known = set(map(id, rendering.messages))
    starts = [start for start, _, _ in rendering.turns]
    chosen = []
    for span in spans:
        number = bisect_right(starts, span[0]) - 1
        if number < 0 or id(message := rendering.turns[number][2]) not in known:
            raise Error("cannot train on only some of the assistant's turns with this chat template")
        if id(message) in trained or message["role"] != "assistant":
            chosen.append(span)
    return chosen


def without_untrained(
    spans: list[Span], rendering: Rendering, message: Message, fitted: Message
) -> list[Span]:
    """Returns the spans without the parts of a message's content or reasoning that it marks as untrained."""
    text = rendering.text
    for said in (message["content"], message.get("reasoning_content")):
        if not isinstance(said, PartlyTrained) or not said.untrained or not (core := said.strip()):
            continue
        if said is not message["content"] and core not in text:  # Reasoning may be dropped.
            continue
        own = [(start, end) for start, end, each in rendering.turns if each is fitted] or [(0, len(text))]
        within = [(start, end) for start, end in spans if own[0][0] <= start < own[-1][1]]
        if not within or text.count(core, within[0][0], within[-1][1]) != 1:
            raise Error(
                "cannot train on only a part of an answer that this chat template rewrites or repeats"
            )
        place = text.index(core, within[0][0])
        origin = place - said.index(core)
        for first, last in said.untrained:
            if (low := max(origin + first, place)) < (high := min(origin + last, place + len(core))):
                sides = [(start, min(end, low)) for start, end in spans]
                sides += [(max(start, high), end) for start, end in spans]
                spans = [(start, end) for start, end in sides if start < end]
    return spans


def _marked(message: Message, number: int, is_trained: bool) -> Message:
    """Returns a message with a mark after its content, and before it if that is all of an answer to train on.

    The marks stand inside any white space, which a template may trim.
    """
    content = message["content"]
    is_whole = is_trained and message.keys().isdisjoint(("tool_calls", "reasoning_content"))
    if not isinstance(content, str) or not ((core := content.strip()) or is_whole):
        return message
    opening = _MARK.format(2 * number) if is_whole else ""
    return message | {"content": content.replace(core, opening + core + _MARK.format(2 * number + 1), 1)}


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
        # If not, the template does not write as it loops, and needs `spans_by_marks`.
        self.by_loop = self._learn_endings()

    def missing_stop(self, text: str, last: Message) -> str:
        """Returns the token to add to a text that ends with the answer `last`, or an empty string.

        GLM's model stops at the `<|user|>` that opens the next turn, which a last answer does not have.
        """
        stop = self._call_stop if "tool_calls" in last else self._answer_stop
        return stop if stop and not text.rstrip().endswith(stop) else ""

    @cached_property
    def _answer_stop(self) -> str:
        for text in self._texts([_two_exchanges()]):
            if text.rstrip().endswith(_ANSWER) and _EARLIER in text:
                end = text.index(_EARLIER) + len(_EARLIER)
                return text[end : self._past_end_token(text, end)].removeprefix(text.rpartition(_ANSWER)[2])
        return ""

    @cached_property
    def _call_stop(self) -> str:
        chat = _leading_up_to("tool")
        texts = [text.rstrip() for text in self._texts([chat[:-1], chat])]
        if self._answer_stop and len(texts) == 2 and texts[1].startswith(texts[0]):
            return self._token_after(texts[1], len(texts[0]))
        return ""

    def _token_after(self, text: str, place: int) -> str:
        return text[place : self._past_end_token(text, place)].lstrip()

    def spans(self, text: str, turns: list[Turn]) -> list[Span]:
        """Returns the spans of all the assistant's messages. `text` has any stop token that was missing."""
        spans = []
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
                elif "tool_calls" in message and self._call_end and text.startswith(self._call_end, end):
                    end += len(self._call_end)
                else:
                    for trailer in self._trailers:
                        if text.endswith(trailer, start, end):
                            end -= len(trailer)
                            break
                if start < end:
                    spans.append((start, end))
            previous = role if role in _ROLES else "tool" if role in RESULT_ROLES else "user"
        return spans

    def spans_by_marks(
        self, text: str, rendering: Rendering, trained: Collection[int], render: Callable[..., Rendering]
    ) -> list[Span]:
        """Returns the spans of the messages whose ids are in `trained`. `render` takes fitted messages."""
        messages = rendering.messages
        marked = [_marked(message, number, id(message) in trained) for number, message in enumerate(messages)]
        pieces = _MARKS.split(render(marked).text)
        if "".join(pieces[::2]) != rendering.text:  # The marks have changed what the template does.
            marked, pieces = messages, []
        places = dict(zip(map(int, pieces[1::2]), accumulate(map(len, pieces[::2])), strict=False))
        spans = []
        for number in [number for number, message in enumerate(messages) if id(message) in trained]:
            start, end = places.get(2 * number), places.get(2 * number + 1)
            if start is None:
                before, prompt = (render(marked[:number], prompt=asks).text for asks in (False, True))
                start = self._after_prompt(text, places, before, prompt)
            if end is None or "tool_calls" in messages[number]:
                end = self._end_of_answer(text, end or start, render(messages[: number + 1]).text.rstrip())
            spans.append((start, self._past_end_token(text, end)))
        return spans

    def _after_prompt(self, text: str, places: dict[int, int], before: str, prompt: str) -> int:
        """Returns where an answer starts, given the texts of the marked chat before it, and of its prompt.

        Only what follows their last mark is compared, since a template may rewrite earlier turns.
        """
        *earlier, prompt = _MARKS.split(prompt)
        start, before = places.get(int(earlier[-1]), -1) if earlier else 0, _MARKS.split(before)[-1].rstrip()
        if start >= 0 and text.startswith(before, start) and prompt.startswith(before):
            beginnings = accumulate(_PARTS.findall(prompt, len(before)), initial=before)
            given = max((each for each in beginnings if text.startswith(each, start)), key=len)
            if given != before or self._special.ending(before):  # The header is known.
                return start + len(given)
        raise unknown_mask("the template neither writes as it loops, nor writes an answer after its prompt")

    def _end_of_answer(self, text: str, start: int, through: str) -> int:
        """Returns where an answer that has no mark at its end stops, given the text of the chat up to it."""
        if self._closing and (end := text.find(self._closing, start)) >= 0:
            return end
        if text.startswith(through) and start < len(through):
            return len(through)
        raise unknown_mask("the template neither writes as it loops, nor ends an answer in a known way")

    @cached_property
    def _closing(self) -> str:
        """The token that ends an answer, or else all that comes between an answer and the next question."""
        user, answer = _says("user", _USER), _says("assistant", _ANSWER)
        for text in self._texts([[user, answer, _says("user", _RESULT)], [user, answer]]):
            after = text.partition(_ANSWER)[2]
            return self._token_after(after, 0) or (after.partition(_RESULT)[0] if _RESULT in after else "")
        return ""

    def _past_end_token(self, text: str, end: int) -> int:
        token, after = self._special.following(text, end)
        return end if token in (None, self._bos) else after

    def _try(self, chats: list[list[Message]]) -> Iterator[tuple[list[Message], Rendering]]:
        for messages in chats:
            with suppress(Error):
                yield messages, self._render(messages, False)

    def _texts(self, chats: list[list[Message]]) -> list[str]:
        return [rendering.text for _, rendering in self._try(chats)]

    def _learn_endings(self) -> bool:
        """Returns whether the template's loops tell the assistant's text from the others'."""
        chats = [[_says("system", _SYSTEM), *_two_exchanges()], _two_exchanges(), _two_exchanges()[2:]]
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
        """Returns what follows the end token, which is the first word after the answer, up to any EOS."""
        if not (words := closing.split()):
            return ""
        return closing.partition(self._eos if self._eos and self._eos in words[0] else words[0])[2]

    @cached_property
    def _call_end(self) -> str:
        """The token that ends a tool call. Gemma 4 writes it as a part of the result, if one follows."""
        said = [
            text for _, made in self._try([_leading_up_to("tool")[:-1]]) for text in _assistant_texts(made)
        ]
        return self._special.ending("".join(said).rstrip())

    @cached_property
    def _first_opening(self) -> str:
        """How an answer's header starts, if other text can come before it in a chat's first turn.

        SmolLM2's template, for one, writes a default system message in the first round of its loop.
        """
        turns = [*_two_exchanges()[1:], _says("user", _USER)]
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
        chats = [[*_leading_up_to(previous), _says("assistant", _ANSWER)]]
        headers = next(filter(None, starmap(self._last_headers, self._try(chats))), None)
        if headers is None and previous == "user":
            raise unknown_mask("the template does not answer a user's message")
        self._headers[previous] = headers = headers or self._learn_header("user")
        return headers

    def _last_headers(self, messages: list[Message], rendering: Rendering) -> Sequence[str] | None:
        """Returns what the model is given of a small chat's last turn, when it is asked to write it."""
        text = rendering.text
        answer = text.rfind(_ANSWER)
        start = next((start for start, end, _ in rendering.turns if start <= answer < end), None)
        if start is None:
            return None
        written = text[start:answer]
        # Without a prompt, as in Mistral's, the model itself writes the space before its answer.
        header = written if written.strip(" ") else ""
        with suppress(Error):
            mark = messages[-2]["content"] if len(messages) > 1 else _ANSWER
            prompt = self._render(messages[:-1], True).text.rpartition(mark)[2]
            between = text[:start].rpartition(mark)[2]
            given = _from_header(prompt.removeprefix(between), written)
            if prompt.startswith(between) and given and given.startswith(written[:1]):
                header = given
        # A prompt may go on with `<think>`, which earlier turns lack.
        beginnings = list(filter(written.startswith, accumulate(_PARTS.findall(header), initial="")))
        return [header, *reversed(beginnings)]


def _from_header(given: str, written: str) -> str:
    """Returns the end of a prompt, from where it is most like the start of an answer's turn.

    Command R+ ends every chat with a turn of its own, which comes before the header in the prompt.
    """
    first = _PARTS.findall(written)[:1]
    starts = [part.start() for part in _PARTS.finditer(given) if [part[0]] == first]
    return given[max([0, *starts], key=lambda start: len(commonprefix([given[start:], written]))) :]


def _assistant_texts(rendering: Rendering) -> list[str]:
    turns = rendering.turns
    return [rendering.text[start:end] for start, end, message in turns if message["role"] == "assistant"]
