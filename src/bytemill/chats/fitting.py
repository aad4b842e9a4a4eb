"""Puts a chat into the shape that one template expects, as a server does with a request.

The shape is learned from small chats whose parts are marks. That only chooses a shape: whether a real chat
came through in it is for parts.py to say.
"""

import hashlib
import re
import string
from collections import deque
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from itertools import product
from typing import Any, NamedTuple

from bytemill.chats.messages import RESULT_ROLES, Message, TextParts, text_of, unpacked
from bytemill.chats.sandbox import Template, to_json
from bytemill.errors import Error

# Digits come through a change of case, and through JSON.
MARK, _OTHER, _NAME, _KEY, _ID = (f"7302{digit}9462" for digit in range(5))
_SHORT_ID = re.compile("[a-zA-Z0-9]{9}")  # the only kind that Mistral's templates take
_ID_CHARACTERS = string.ascii_letters + string.digits
_USUAL_ROLES = ("user", "assistant", "system")


def probe_tools(name: str = "mill") -> list[Any]:
    parameters = {"type": "object", "properties": {}, "required": []}
    return [{"type": "function", "function": {"name": name, "description": "a", "parameters": parameters}}]


def probe_call(name: str = "mill", arguments: object = None) -> dict[str, Any]:
    return {"id": _ID, "type": "function", "function": {"name": name, "arguments": arguments or {}}}


class _CallShape(NamedTuple):
    no_content: str | None  # what stands beside a call where nothing is said
    as_string: bool  # whether the arguments are a string of JSON


class Fitter:
    """One template's wishes. Each is learned when a chat first needs it."""

    def __init__(self, template: Template, stays_text: Callable[[str], bool]) -> None:
        """`stays_text` tells whether a message that spells a tag would not get the template's token."""
        self._template, self._stays_text = template, stays_text
        self._takes_parts: Callable[[str], bool] = lru_cache(64)(self._probe_parts)

    def fit(self, messages: list[Message], tools: list[Any] | None) -> tuple[list[Message], list[Any] | None]:
        """Returns a message for each of these, and the tools. What fits as it is, is not copied."""
        fitted, has_calls, needs_parts = messages.copy(), False, self._needs_parts
        for number, message in enumerate(messages):
            is_usual = len(message) == 2 and message["role"] in _USUAL_ROLES
            if needs_parts or not is_usual or type(message["content"]) is not str:
                fitted[number] = self._message(message.copy(), number + 1)
                has_calls = has_calls or "tool_calls" in message
        if has_calls:
            self._link(messages, fitted)
        if not tools:
            return fitted, tools
        if self._tool_defaults:
            tools = [_with_defaults(tool, self._tool_defaults) for tool in tools]
        if self._tools_key and fitted:
            fitted[0] = {self._tools_key: to_json(tools)} | fitted[0]
        return fitted, tools

    def _message(self, message: Message, number: int) -> Message:
        role, content = message["role"], message["content"]
        message["role"] = self._role(role)
        if isinstance(content, TextParts):
            if not content or not self._takes_parts(message["role"]):
                content = text_of(content)
        elif not isinstance(content, str) and not self._takes_json_results:
            content = to_json(content)
        message["content"] = self._content(content)
        if "tool_calls" in message:
            calls = message["tool_calls"] = [self._call(call, number) for call in message["tool_calls"]]
            if not content and self._call_shapes[0].no_content is None:
                message["content"] = None
            if (plan := content or message.get("reasoning_content")) and self._says_in_plan:
                message.setdefault("tool_plan", plan)
            if self._calls_as_code:
                message.setdefault("function_calls", "\n".join(map(_as_code, calls)))
        return self._place_reasoning(message) if message.get("reasoning_content") else message

    def _role(self, role: str) -> str:
        """Returns the template's own word for a role that has several."""
        known = self._template.roles
        if role in known:
            return role
        if role in RESULT_ROLES:
            return next(filter(known.__contains__, RESULT_ROLES), role if role == "ipython" else "tool")
        return "system" if role == "developer" else role

    def _content(self, content: Any) -> Any:
        return _parts(content) if isinstance(content, str) and self._needs_parts else content

    def _call(self, call: dict[str, Any], number: int) -> dict[str, Any]:
        shape, arguments = self._call_shapes[0], call["function"]["arguments"]
        if isinstance(arguments, str) and not shape.as_string:
            try:
                for _ in range(2):  # Some sets have been through JSON twice.
                    arguments = unpacked(arguments or {}, f"'arguments' of a call in message {number}")
            except Error:
                if shape._replace(as_string=True) not in self._call_shapes:
                    raise
        return _shaped(call, arguments, shape)

    def _link(self, messages: list[Message], fitted: list[Message]) -> None:
        """Gives each call an id, and each result the id and the name of its call, where they lack them."""
        waiting: deque[tuple[object, object, str]] = deque()  # the record's id, the template's, and the name
        seed = str(messages[0]["content"])[-200:]
        for number, (message, own) in enumerate(zip(messages, fitted, strict=True)):
            if message["role"] == "assistant" and "tool_calls" in message:
                if number and "tool_calls" not in messages[number - 1]:
                    waiting.clear()
                for call, own_call in zip(message["tool_calls"], own["tool_calls"], strict=True):
                    id = call.get("id")
                    if not self._takes_id(id):
                        seed = own_call["id"] = _new_id(f"{seed} {call}")
                    waiting.append((id, own_call.get("id"), call["function"]["name"]))
            elif message["role"] in RESULT_ROLES and waiting:
                id, name = message.get("tool_call_id"), message.get("name")
                same = (each for each in waiting if (each[0] == id if id and each[0] else each[2] == name))
                if (answered := next(same, None if id and waiting[0][0] else waiting[0])) is None:
                    continue
                waiting.remove(answered)
                if answered[1] and (id or "id" not in self._optional_links):
                    own["tool_call_id"] = answered[1]
                if not name and "name" not in self._optional_links:
                    own["name"] = answered[2]

    def _takes_id(self, id: object) -> bool:
        if not id:
            return "id" in self._optional_links
        return self._takes_long_ids or bool(_SHORT_ID.fullmatch(str(id)))

    # All that follows asks the template.

    def _text(self, messages: list[Message], tools: list[Any] | None = None) -> str:
        """Returns the text of a small chat, which is empty if the template refuses it."""
        for given in [tools] if tools else [None, probe_tools()]:  # A template for tools may need some.
            try:
                return self._template.render(messages, given, None).text
            except Error:
                continue
        return ""

    def _exchange(self, content: object = "a", **answer: object) -> list[Message]:
        question = {"role": "user", "content": self._content("a")}
        return [question, {"role": "assistant", "content": self._content(content), **answer}]

    def _with_result(self, content: object = "a", id: str | None = _ID, name: str | None = _NAME) -> str:
        shape = self._call_shapes[0]
        call = {key: value for key, value in (_shaped(probe_call(), {}, shape) | {"id": id}).items() if value}
        result = {"role": self._role("tool"), "content": self._content(content)}
        result |= {key: value for key, value in [("tool_call_id", id), ("name", name)] if value}
        return self._text([*self._exchange(shape.no_content, tool_calls=[call]), result])

    @cached_property
    def _needs_parts(self) -> bool:
        """Some templates of vision models write nothing for content that is a plain string."""
        texts = (self._text([{"role": "user", "content": content}]) for content in (MARK, _parts(MARK)))
        return MARK not in next(texts) and MARK in next(texts)

    def _probe_parts(self, role: str) -> bool:
        """Given parts, most templates fail, write nothing, or write Python's notation for a list."""
        parts = _parts(MARK, _OTHER)
        if role in RESULT_ROLES:
            text = self._with_result(parts)
        elif role == "assistant":
            text = self._text(self._exchange(parts))
        else:
            text = self._text([{"role": role, "content": parts}, *self._exchange()[role == "user" :]])
        return MARK in text and _OTHER in text and not re.search(f"""['"]text['"]: ?['"]{MARK}""", text)

    @cached_property
    def _takes_json_results(self) -> bool:
        texts = [self._with_result(result) for result in ({_KEY: MARK}, [{_KEY: MARK}])]
        return all(_KEY in text and MARK in text and f"'{_KEY}'" not in text for text in texts)

    @cached_property
    def _call_shapes(self) -> list[_CallShape]:
        """The shapes in which a call comes through, with the best first."""
        shapes = [_CallShape(*each) for each in product(("", None), (False, True))]
        return list(filter(self._writes_call, shapes)) or shapes[:2]

    def _writes_call(self, shape: _CallShape) -> bool:
        call = _shaped(probe_call(_NAME), {_KEY: MARK}, shape)
        text = self._text(self._exchange(shape.no_content, tool_calls=[call]))
        # Python's notation shows that a string was wanted, and escaped quotes that it was not.
        wrong = f'\\"{_KEY}' if shape.as_string else f"{{'{_KEY}'"
        return _NAME in text and MARK in text and wrong not in text

    @cached_property
    def _calls_as_code(self) -> bool:
        """Olmo 3 Think's template takes calls only as the text that Olmo 3 Instruct's makes of them."""
        as_code = self._text(self._exchange(function_calls=MARK))
        return f"<function_calls>{MARK}" in as_code and not self._writes_call(self._call_shapes[0])

    @cached_property
    def _says_in_plan(self) -> bool:
        """Cohere's templates take what is said beside a call from `tool_plan`."""
        text = self._text(self._exchange(MARK, tool_plan=_OTHER, tool_calls=[self._call(probe_call(), 2)]))
        return _OTHER in text and MARK not in text

    @cached_property
    def _takes_long_ids(self) -> bool:
        return bool(self._with_result(id=f"call_{_ID}")) or not self._with_result()

    @cached_property
    def _optional_links(self) -> set[str]:
        """Which of an id and a result's name the template writes only if given, leaving no gap otherwise."""
        whole = self._with_result()
        without = [("id", _ID, self._with_result(id=None)), ("name", _NAME, self._with_result(name=None))]
        return {link for link, mark, text in without if 0 < len(text) < len(whole.replace(mark, ""))}

    @cached_property
    def _tools_key(self) -> str | None:
        """Olmo 3 Think's and Phi-4-mini's templates take the tools as JSON, in the first message."""
        if _NAME in self._text(self._exchange(), probe_tools(_NAME)):
            return None
        system = {"role": "system", "content": self._content("a"), "functions": MARK, "tools": _OTHER}
        text = self._text([system, *self._exchange()])
        return "functions" if f">{MARK}" in text else "tools" if f">{_OTHER}" in text else None

    @cached_property
    def _tool_defaults(self) -> dict[str, Any]:
        """The keys of a tool without which the template fails, though a schema need not have them."""
        whole = probe_tools()[0]["function"]
        empty = {"description": "", "parameters": whole["parameters"]}

        def fails(function: dict[str, Any]) -> bool:
            return not self._text(self._exchange(), [{"type": "function", "function": function}])

        needed = [key for key in empty if fails({other: whole[other] for other in whole if other != key})]
        return {} if fails(whole) else {key: empty[key] for key in needed}

    @cached_property
    def _place_reasoning(self) -> Callable[[Message], Message]:
        question, answer = self._exchange(reasoning_content=MARK, thinking=MARK)
        for place in (dict.copy, _under_other_keys, _as_a_part):
            text = self._text([question, place(answer)])
            if MARK in text and not re.search(f"""['"]{MARK}""", text):
                return place
        # A template that knows the tags but has no key for reasoning expects it in the content.
        template, question = self._template, question | {"content": self._content(_OTHER)}
        has_tags = "think>" in "".join(template.texts) and not self._stays_text("<think></think>")
        if has_tags and "reasoning_content" not in template.source:
            for opening in ("<think>\n", ""):  # It may write the first tag itself.
                text = self._text([question, self._in_tags(opening, answer)]).partition(_OTHER)[2]
                if MARK in text and text.count("<think>") == text.count("</think>") == 1:
                    return partial(self._in_tags, opening)
        return dict.copy

    def _in_tags(self, opening: str, message: Message) -> Message:
        said, reasoning = text_of(message["content"] or ""), message["reasoning_content"].strip()
        if message["role"] != "assistant" or "</think>" in said:
            return message
        return message | {"content": self._content(f"{opening}{reasoning}\n</think>\n\n{said}")}


def _under_other_keys(message: Message) -> Message:
    return dict.fromkeys(("reasoning", "thought"), message["reasoning_content"]) | message


def _as_a_part(message: Message) -> Message:
    content = message["content"] or []
    thought = {"type": "thinking", "thinking": message["reasoning_content"]}
    return message | {"content": [thought, *(_parts(content) if isinstance(content, str) else content)]}


def _parts(*texts: str) -> TextParts:
    return TextParts({"type": "text", "text": text} for text in texts)


def _shaped(call: dict[str, Any], arguments: object, shape: _CallShape) -> dict[str, Any]:
    if shape.as_string and not isinstance(arguments, str):
        arguments = to_json(arguments)
    return call | {"function": call["function"] | {"arguments": arguments}}


def _as_code(call: dict[str, Any]) -> str:
    name, given = call["function"]["name"], call["function"]["arguments"]
    if not isinstance(given, dict):
        return f"{name}({to_json(given)})"
    return f"{name}({', '.join(f'{key}={to_json(value)}' for key, value in given.items())})"


def _with_defaults(tool: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(function := tool.get("function"), dict):
        return tool
    return tool | {"function": function | {key: defaults[key] for key in defaults if not function.get(key)}}


def _new_id(seed: str) -> str:
    """Returns an id that looks as random as a server's, since a model is trained to write it."""
    digest = hashlib.sha256(seed.encode(errors="replace")).digest()
    return "".join(_ID_CHARACTERS[byte % len(_ID_CHARACTERS)] for byte in digest[:9])
