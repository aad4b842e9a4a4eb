"""What a chat has that its template does not write, or that is not trained on though it may be an answer.

Many templates pass over a role that they do not know, and over tools. transformers then says nothing.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from bytemill.chats.records import ROLES, Chat, Message, TextParts

MARK = "730159462"


def probe_call(name: str) -> dict[str, Any]:
    return {"id": "call00001", "type": "function", "function": {"name": name, "arguments": {}}}


def probe_tools(name: str) -> list[Any]:
    parameters = {"type": "object", "properties": {}}
    return [{"type": "function", "function": {"name": name, "description": "", "parameters": parameters}}]


class Omissions:
    """A template may rewrite what it is given, so it is asked with small chats whether it writes a part."""

    def __init__(
        self,
        with_role: Callable[[str, object], str],
        render: Callable[[list[Message], list[Any] | None], str],
        marks_answers: bool,
    ) -> None:
        """Both functions give the text of a small chat, which is empty if the template refuses it."""
        self._with_role, self._render = with_role, render
        self._marks_answers = marks_answers  # The template itself says what is trained on.
        self._drops_role: dict[str, bool] = {}

    def of(self, chat: Chat, text: str) -> Iterator[str]:
        """The warnings about a chat that was rendered as `text`."""
        if chat.tools and self._drops_tools:
            yield "the chat template leaves out the list of tools"
        for message in chat.messages:
            if (role := message["role"]) == "assistant":
                if message.get("tool_calls") and self._drops_calls:
                    yield "the chat template leaves out tool calls, so they are not trained on"
            elif role != "user" and (role not in ROLES or self._drops(role)):
                if _said(message) not in text:
                    yield f"the chat template leaves out messages of the role {role[:80]!r}"
                elif role not in ROLES and not self._marks_answers:
                    yield f"messages of the role {role[:80]!r} are not trained on; only 'assistant' is"

    def _drops(self, role: str) -> bool:
        if role not in self._drops_role:
            self._drops_role[role] = _lacks_mark(self._with_role(role, MARK))
        return self._drops_role[role]

    @cached_property
    def _drops_tools(self) -> bool:
        return _lacks_mark(self._render(_exchange(), probe_tools(MARK)))

    @cached_property
    def _drops_calls(self) -> bool:
        return _lacks_mark(self._render(_exchange(content="", tool_calls=[probe_call(MARK)]), None))


def _exchange(**answer: object) -> list[Message]:
    return [{"role": "user", "content": "a"}, {"role": "assistant", "content": "a", **answer}]


def _lacks_mark(text: str) -> bool:
    return bool(text) and MARK not in text


def _said(message: Message) -> str:
    content = message.get("content", "")
    return (content.text() if isinstance(content, TextParts) else str(content)).strip()
