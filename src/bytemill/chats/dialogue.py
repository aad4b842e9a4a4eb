"""One template, and what has been learned of its ways: from a chat to its text, its mask and its losses."""

from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import msgspec

from bytemill.chats.fitting import MARK, Fitter, probe_call, probe_tools
from bytemill.chats.layouts import Layout, Outline, layout_of, marked_chat, outline_of
from bytemill.chats.losses import EARLIER_REASONING, Loss
from bytemill.chats.messages import ROLES, Message, Span, TextParts, leaves
from bytemill.chats.parts import Missing, PartFinder
from bytemill.chats.records import Chat
from bytemill.chats.sandbox import Rendering, Template
from bytemill.chats.spelled import SpecialTokens
from bytemill.chats.turns import Turns, chosen_spans, unknown_mask, without_untrained
from bytemill.errors import Error, option

_THINKING_SWITCHES = ("enable_thinking", "thinking")
_EACH_TURN = f"make an example for each answer with {option('each_turn', True)}"


class Example(NamedTuple):
    """What becomes one document. Places are counted in characters."""

    text: str
    spans: list[Span]  # to train on, in order and apart
    spelled: list[int]  # where the special tokens start that must stay text
    losses: list[Loss]


class Dialogue:
    def __init__(self, template: Template, special: SpecialTokens, refused: SpecialTokens) -> None:
        """`refused` has the tokens that stay text where a message spells them."""
        self._template, self._special, self._refused = template, special, refused
        self._fitter = Fitter(template, refused.spelled_in)
        self._finder = PartFinder(template, lambda chat: self._render(chat).text)
        self._thinking_switch = next(filter(template.variables.__contains__, _THINKING_SWITCHES), None)
        self._turns: Callable[[bool, bytes], Turns] = lru_cache(64)(self._new_turns)
        self._layout: Callable[..., Layout | None] = lru_cache(2048)(self._new_layout)
        self._writes_last: Callable[..., bool] = lru_cache(64)(self._probe_last)

    def example(self, chat: Chat, answers: list[int], done: Collection[int] = ()) -> Example:
        """Returns a chat's text, with a mask of the messages whose numbers are in `answers`.

        The messages in `done` have been trained on in examples of their own, where they were checked.
        """
        fitted, tools = self._fitter.fit(chat.messages, chat.tools)
        rendering = self._template.render(fitted, tools, chat.variables)
        outline, said = outline_of(chat, fitted, tools, answers) or ((), [])
        key = len(tools or ()), tuple(answers), tuple(done), _key(chat.variables)
        layout = self._layout(outline, *key) if outline else None
        if layout and (spans := layout.spans_in(rendering.text, said)):
            text, losses = rendering.text + layout.stop, list(layout.losses)
        else:
            text, spans, losses = self._checked(chat, rendering, answers, done)
            # The parts of a message may also spell a token together, once they are trimmed.
            listed = [each["content"] for each in fitted if isinstance(each["content"], TextParts)]
            said = leaves([fitted, tools]) + [
                "".join(part["text"].strip() for part in each) for each in listed
            ]
        if losses and _lacks_thinking(losses) and (switch := self._thinking_switch):
            # Some templates write reasoning only in a mode for it, in which such a chat is also served.
            variables = chat.variables or {}
            if variables.keys().isdisjoint(_THINKING_SWITCHES):
                other = self.example(chat._replace(variables={**variables, switch: True}), answers, done)
                if not _lacks_thinking(other.losses):
                    return other
        if self._refused.spelled_in("\0".join(said + leaves(chat.variables) if chat.variables else said)):
            return Example(text, spans, self._spelled(rendering, chat.variables), losses)
        return Example(text, spans, [], losses)

    def _new_layout(
        self,
        outline: Outline,
        tool_count: int,
        answers: Sequence[int],
        done: Collection[int],
        variables: bytes,
    ) -> Layout | None:
        try:
            rendering = self._render(chat := marked_chat(outline, tool_count, msgspec.json.decode(variables)))
            text, spans, losses = self._checked(chat, rendering, list(answers), done)
        except Error:
            return None
        return layout_of(rendering.text, text[len(rendering.text) :], spans, losses)

    def _checked(
        self, chat: Chat, rendering: Rendering, answers: list[int], done: Collection[int]
    ) -> tuple[str, list[Span], list[Loss]]:
        """Returns any chat's text, its spans to train on and its losses, by looking for each of its parts."""
        fitted = rendering.messages
        trained = {id(fitted[number]) for number in answers}
        text, spans = self._mask(chat, rendering, trained)
        if not spans:
            raise Error("the chat template writes nothing for the assistant, so there is nothing to train on")
        missing = self._finder.missing(chat, rendering, spans, trained)
        losses = [loss for each in missing if (loss := self._loss(each, chat, answers, done))]
        for number, message in enumerate(chat.messages):
            if message["role"] not in ROLES:
                losses += self._unknown_role(message["role"], number, missing)
            elif id(fitted[number]) in trained:
                spans = without_untrained(spans, rendering, message, fitted[number])
        return text, spans, losses

    def _render(self, chat: Chat, prompt: bool = False) -> Rendering:
        messages, tools = self._fitter.fit(chat.messages, chat.tools)
        return self._template.render(messages, tools, chat.variables, prompt=prompt)

    def _mask(self, chat: Chat, rendering: Rendering, trained: set[int]) -> tuple[str, list[Span]]:
        """Returns the text, with any stop token that its last answer lacks, and the spans to train on."""
        text, fitted = rendering.text, rendering.messages
        if self._template.has_generations:
            spans = rendering.generations
        else:
            turns = self._turns(chat.tools is not None, _key(chat.variables))
            text += turns.missing_stop(text, fitted[-1]) if id(fitted[-1]) in trained else ""
            if not turns.by_loop:
                render = partial(self._template.render, tools=rendering.tools, variables=chat.variables)
                return text, _merged(turns.spans_by_marks(text, rendering, trained, render), len(text))
            spans = turns.spans(text, rendering.turns)
        if len(trained) < [message["role"] for message in fitted].count("assistant"):
            spans = chosen_spans(spans, rendering, trained)
        return text, _merged(spans, len(text)) if self._template.has_generations else spans

    def _new_turns(self, has_tools: bool, encoded_variables: bytes) -> Turns:
        tools, variables = probe_tools() if has_tools else None, msgspec.json.decode(encoded_variables)

        def render(messages: list[Message], prompt: bool) -> Rendering:
            return self._render(Chat(messages, tools, variables), prompt)

        names = self._template.names
        return Turns(render, self._special, names.get("eos_token"), names.get("bos_token"))

    def _loss(self, missing: Missing, chat: Chat, answers: list[int], done: Collection[int]) -> Loss | None:
        """Returns what it means that a part is not where it belongs, or None if nothing is lost by it."""
        (kind, name, number, *_), written = missing
        if number is None:
            return None if written else Loss(kind, f"the chat template leaves out {name}")
        message, what = chat.messages[number], f"{name} in message {number + 1}"
        if written:
            if number in answers and kind not in ("names", "tools", "results"):
                return Loss("untrained", f"the chat template writes {what}, but it is not trained on")
            # A template with blocks says itself what else is trained on, but cannot overrule the record.
            if kind != "names" and (message["role"] == "assistant" or not self._template.has_generations):
                raise unknown_mask(f"the template writes {what} within an answer")
            return None
        cause, has_calls = f"the chat template leaves out {what}", "tool_calls" in message
        if message["role"] != "assistant" or not (kind == "reasoning" or (kind == "content" and has_calls)):
            return Loss(kind, cause)
        if number in done:
            return None
        inline = kind == "reasoning" and "content" in missing.part.path
        if kind == "reasoning" and number not in answers:
            return Loss(EARLIER_REASONING, cause)
        is_last = number == len(chat.messages) - 1
        if is_last or not self._writes_last(kind, inline, has_calls, _key(chat.variables)):
            return Loss(kind, cause)
        if kind == "reasoning" and number < answers[-1]:
            return Loss(EARLIER_REASONING, cause)
        return Loss(kind, cause, _EACH_TURN)

    def _probe_last(self, kind: str, inline: bool, has_calls: bool, encoded_variables: bytes) -> bool:
        """Returns whether the template writes such a part in a last answer, and so drops others by design."""
        answer: Message = {"role": "assistant", "content": "" if has_calls else "a"}
        if has_calls:
            answer["tool_calls"] = [probe_call()]
        if kind == "content":
            answer["content"] = MARK
        elif inline:
            answer["content"] = f"<think>{MARK}</think>{answer['content']}"
        else:
            answer.update(reasoning_content=MARK, thinking=MARK)
        chat = Chat([{"role": "user", "content": "a"}, answer], None, msgspec.json.decode(encoded_variables))
        try:
            return MARK in self._render(chat).text
        except Error:
            return False

    def _unknown_role(self, role: str, number: int, missing: list[Missing]) -> list[Loss]:
        """A role that neither we nor the template know may be the record's own word for the assistant."""
        if role in self._template.roles or any(each.part.number == number for each in missing):
            return []
        cause = f"message {number + 1} has the unknown role {role[:80]!r}, and is not trained on"
        remedy = f"say who that is with {option('field', 'assistant=ROLE,user=ROLE')}"
        return [Loss("untrained", cause, remedy)]

    def _spelled(self, rendering: Rendering, variables: Any) -> list[int]:
        refused = self._refused
        tools, variables = refused.disguised((rendering.tools, variables))
        # A template may cut an answer at a token such as `</think>`, and then it has to see that token.
        for seen in ((), self._template.sought):
            disguised = [
                refused.disguised_message(message, seen if message["role"] == "assistant" else ())
                for message in rendering.messages
            ]
            other = self._template.render(disguised, tools, variables).text
            if (places := refused.differences(rendering.text, other)) is not None:
                return places
        raise Error(
            "a message spells a special token, and the chat template rewrites it beyond telling it from the "
            f"template's own; with {option('allow_special', True)} both become tokens"
        )


def _lacks_thinking(losses: list[Loss]) -> bool:
    return any(loss.kind in ("reasoning", "untrained") for loss in losses)


def _key(variables: dict[str, Any] | None) -> bytes:
    return msgspec.json.encode(variables) if variables else b"null"


def _merged(spans: list[Span], size: int) -> list[Span]:
    """Returns the spans in order and apart. Blocks in a macro, or within each other, can overlap."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            start, end = merged[-1][0], max(end, merged.pop()[1])
        if start < min(end, size):
            merged.append((start, min(end, size)))
    return merged
