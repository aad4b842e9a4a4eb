"""Chats to text and the spans to train on. It needs no vocabulary, so other processes can do it cheaply."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import Any

import msgspec

from bytemill.chats.omissions import MARK, Omissions, probe_call, probe_tools
from bytemill.chats.records import Chat, Message, TextParts
from bytemill.chats.sandbox import Rendering, Template
from bytemill.chats.spelled import SpecialTokens
from bytemill.chats.turns import Span, Turns, chosen_spans, marked_answers
from bytemill.errors import Error, option


class NoTemplateError(Error):
    """It is no fault of one record, so it is never skipped."""


@dataclass(frozen=True)
class ChatSettings:
    """All that decides a chat's text."""

    template: str | None
    tool_template: str | None  # for chats with tools, where a model has a second template
    names: tuple[tuple[str, str], ...]  # such as ("bos_token", "<s>")
    special_tokens: tuple[str, ...]
    allowed: tuple[str, ...]  # the special tokens that a message may spell
    around: tuple[str, str]  # what goes before and after a prompt and its completion, without a template
    day: date  # for a template that prints the date


@dataclass
class Rendered:
    """The UTF-8 of some chats, one after another. All places are counted in bytes from the start."""

    data: bytearray = field(default_factory=bytearray)
    ends: list[int] = field(default_factory=list)
    edges: list[int] = field(default_factory=list)  # the start and the end of each trained span
    # By a chat's number: where special tokens start in it that must stay text, counted from its own start.
    spelled: dict[int, list[int]] = field(default_factory=dict)
    # Each warning, with the number of the first chat that it is about.
    warnings: dict[str, int] = field(default_factory=dict)

    def add(self, text: str, spans: list[Span], spelled: list[int]) -> None:
        try:
            data = text.encode()
        except UnicodeEncodeError:
            raise Error("the chat holds a lone surrogate, which is not valid Unicode") from None
        edges = [edge for span in spans for edge in span]
        if len(data) != len(text):
            edges, spelled = _in_bytes(text, edges), _in_bytes(text, spelled)
        if spelled:
            self.spelled[len(self.ends)] = spelled
        self.edges += map(len(self.data).__add__, edges)
        self.data += data
        self.ends.append(len(self.data))


def _in_bytes(text: str, places: list[int]) -> list[int]:
    return list(accumulate([len(text[start:end].encode()) for start, end in pairwise([0, *places])]))


class Renderer:
    """Safe across threads."""

    def __init__(self, settings: ChatSettings) -> None:
        self.settings = settings
        self._special = SpecialTokens(settings.special_tokens)
        refused = set(settings.special_tokens) - set(settings.allowed)
        self._refused = SpecialTokens(refused) if settings.allowed else self._special
        self._usual, self._for_tools = (
            None if source is None else _Dialogue(source, settings, self._special)
            for source in (settings.template, settings.tool_template)
        )

    def add(self, chat: Chat, rendered: Rendered) -> None:
        """Render one more chat, or raise an `Error` and leave `rendered` as it was."""
        dialogue = (chat.tools is not None and self._for_tools) or self._usual
        try:
            text, spans, spelled = self._with_template(chat, dialogue) if dialogue else self._joined(chat)
            warnings = list(dialogue.omissions.of(chat, text)) if dialogue else []
        except RecursionError:
            raise Error("the chat is nested too deeply") from None
        rendered.add(text, spans, spelled)
        for warning in warnings:
            rendered.warnings.setdefault(warning, len(rendered.ends) - 1)

    def _with_template(self, chat: Chat, dialogue: "_Dialogue") -> tuple[str, list[Span], list[int]]:
        messages, left_out, answers = chat.messages, [], 0
        for number, message in enumerate(messages):
            if type(message.get("content")) is not str or dialogue.needs_parts:
                dialogue.fit(message)
            if message["role"] == "assistant":
                answers += 1
                if number < chat.prompt_size or message.get("weight") == 0:
                    left_out.append(message)
        if answers == len(left_out):
            roles = ", ".join(dict.fromkeys(repr(message["role"]) for message in messages))
            raise Error(f"the chat has no message of the assistant to train on (its roles: {roles})")
        rendering = dialogue.template.render(messages, chat.tools, chat.variables)
        if not dialogue.template.has_generations:
            spans = dialogue.spans(rendering, chat, left_out)
        else:
            spans = rendering.generations
            spans = chosen_spans(spans, rendering, messages, left_out) if left_out else spans
            spans = _merged(spans, len(rendering.text))
        if not any(start < end for start, end in spans):
            raise Error("the chat template writes nothing for the assistant, so there is nothing to train on")
        refused, extras = self._refused, (chat.tools, chat.variables)
        if refused.spelled_by(messages) or (extras != (None, None) and refused.spelled_in(extras)):
            return rendering.text, spans, self._spelled(rendering.text, messages, chat, dialogue)
        return rendering.text, spans, []

    def _spelled(self, text: str, messages: list[Message], chat: Chat, dialogue: "_Dialogue") -> list[int]:
        refused = self._refused
        tools, variables = refused.disguised((chat.tools, chat.variables))
        # A template may cut an answer at a token such as `</think>`, and then it has to see that token.
        for seen in ((), dialogue.sought):
            disguised = [
                refused.disguised_message(message, seen if message["role"] == "assistant" else ())
                for message in messages
            ]
            other = dialogue.template.render(disguised, tools, variables).text
            if (places := refused.differences(text, other)) is not None:
                return places
        raise Error(
            "a message spells a special token, and the chat template rewrites it beyond telling it from the "
            f"template's own; with {option('allow_special', True)} both become tokens"
        )

    def _joined(self, chat: Chat) -> tuple[str, list[Span], list[int]]:
        """A base model has no template, and learns a completion as the text that follows its prompt."""
        if not chat.plain or len(chat.messages) != 2:
            raise NoTemplateError(
                "the tokenizer has no chat template; give one with "
                + option("template", flag="--chat-template")
            )
        before, after = self.settings.around
        prompt, completion = (message["content"] for message in chat.messages)
        if before in self.settings.allowed:
            prompt = prompt.removeprefix(before)
        if after in self.settings.allowed:
            completion = completion.removesuffix(after)
        if not completion + after:
            raise Error("the completion is empty, so there is nothing to train on")
        text, spelled = before + prompt + completion + after, None
        if self._refused.spelled_in(prompt + completion):
            disguised = before + self._refused.disguised(prompt + completion) + after
            spelled = self._refused.differences(text, disguised)
        return text, [(len(before + prompt), len(text))], spelled or []


def _merged(spans: Iterable[Span], size: int) -> list[Span]:
    """In order and apart. Blocks in a macro, or within each other, can overlap."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            start, end = merged[-1][0], max(end, merged.pop()[1])
        merged.append((start, min(end, size)))
    return merged


class _Dialogue:
    """One template, and what has been learned of its ways."""

    def __init__(self, source: str, settings: ChatSettings, special: SpecialTokens) -> None:
        self._source, self._names, self._special = source, dict(settings.names), special
        self.template = Template(source, self._names, settings.day)
        self._turns: Callable[[bool, bytes], Turns] = lru_cache(64)(self._new_turns)
        self._takes_parts: Callable[[str], bool] = lru_cache(64)(self._probe_parts)
        self.omissions = Omissions(self._probe, self._fitted_text, self.template.has_generations)

    def spans(self, rendering: Rendering, chat: Chat, left_out: list[Message]) -> list[Span]:
        variables = msgspec.json.encode(chat.variables) if chat.variables else b"null"
        turns = self._turns(chat.tools is not None, variables)
        if turns.by_loop:
            return turns.spans(rendering, chat.messages, left_out)
        marked = self.template.render(marked_answers(chat.messages, left_out), chat.tools, chat.variables)
        return turns.marked_spans(rendering.text, marked.text)

    def _new_turns(self, has_tools: bool, encoded_variables: bytes) -> Turns:
        tools, variables = probe_tools("mill") if has_tools else None, msgspec.json.decode(encoded_variables)

        def render(messages: list[Message], prompt: bool) -> Rendering:
            if self.needs_parts:
                messages = [self.fit(message.copy()) for message in messages]
            return self.template.render(messages, tools, variables, prompt=prompt)

        return Turns(render, self._special, self._names.get("eos_token"), self._names.get("bos_token"))

    @cached_property
    def sought(self) -> list[str]:
        """The special tokens that the template looks for, as in `'</think>' in content` or a `split`."""
        found = re.findall(r"""(['"])([^'"]+)\1 +(?:not +)?in\b|split\((['"])([^'"]+)\3""", self._source)
        return [match[1] or match[3] for match in found]

    @cached_property
    def needs_parts(self) -> bool:
        """Some templates of vision models write nothing for content that is a plain string."""
        return MARK not in self._probe("user", MARK) and MARK in self._probe("user", _parts(MARK))

    def fit(self, message: Message) -> Message:
        """Put a message's content in the form that the template can write."""
        content = message.get("content")
        if isinstance(content, TextParts) and not self._takes_parts(message["role"]):
            content = message["content"] = content.text()
        if isinstance(content, str) and self.needs_parts:
            message["content"] = _parts(content)
        return message

    def _probe_parts(self, role: str) -> bool:
        """Given parts, most templates fail, write nothing, or write Python's notation for a list."""
        text = self._probe(role, _parts(MARK, MARK[::-1]))
        return MARK in text and MARK[::-1] in text and not any(f"{q}{MARK}{q}" in text for q in "'\"")

    def _probe(self, role: str, content: object) -> str:
        """The text of a small chat in which the message of `role` has this content."""
        for other in ("a", _parts("a")):
            roles = ["system"] * (role == "system") + ["user", "assistant"]
            messages = [{"role": each, "content": content if each == role else other} for each in roles]
            if role not in roles:
                messages[-1]["tool_calls"] = [probe_call("mill")]
                messages.append({"role": role, "content": content, "tool_call_id": "call00001"})
            if text := self._text(messages, None):
                return text
        return ""

    def _fitted_text(self, messages: list[Message], tools: list[Any] | None) -> str:
        return self._text(list(map(self.fit, messages)), tools)

    def _text(self, messages: list[Message], tools: list[Any] | None) -> str:
        try:
            return self.template.render(messages, tools, None).text
        except Error:
            return ""


def _parts(*texts: str) -> TextParts:
    return TextParts({"type": "text", "text": text} for text in texts)
