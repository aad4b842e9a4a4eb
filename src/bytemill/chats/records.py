"""Records of chats, in the shapes that people keep them in, as one kind of messages."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple, cast

import msgspec

from bytemill.errors import Error
from bytemill.support.fields import field_of, missing_field

Message = dict[str, Any]

# The fields of a record that a chat is made from.
CHAT_FIELDS = ("messages", "conversations", "prompt", "completion", "system", "tools", "chat_template_kwargs")
NEEDS_FIELDS = "a chat needs 'messages', 'conversations', or 'prompt' and 'completion'"
# The roles that published templates know. A tuple, since a record's role may be a list, which has no hash.
ROLES = ("user", "assistant", "system", "tool", "developer", "ipython", "function", "observation")
_SHAREGPT_ROLES = {
    "human": "user",
    "observation": "tool",
    **dict.fromkeys(("gpt", "chatgpt", "bard", "bing", "function_call"), "assistant"),
}
_REASONING = ("reasoning_content", "thinking", "reasoning")
_USUAL_KEYS = {"role", "content"}
_START_OF_TURNS = re.compile(r"\s*\[\s*\{")


class TextParts(list[dict[str, str]]):
    """Content as a list of text parts, unlike a tool's result that happens to be an array."""

    def text(self) -> str:
        return "".join(part["text"] for part in self)


class Chat(NamedTuple):
    messages: list[Message]
    tools: list[Any] | None = None
    # Further variables for the template, such as `enable_thinking`.
    variables: dict[str, Any] | None = None
    # How many messages are the prompt of a record that has a completion. They are not trained on.
    prompt_size: int = 0
    # Whether the record was a prompt and a completion that are both plain strings.
    plain: bool = False


def is_chat(record: Mapping[str, Any], field: str | None) -> bool:
    """Returns whether a record that is read for its text is a chat. `field` is the user's choice."""
    return field is None and "text" not in record and _has_chat(record)


def needed_fields(names: list[str], field: str | None) -> list[str]:
    """Returns those of a table's columns that its chats are made from."""
    columns = [name for name in CHAT_FIELDS if name in names]
    if field is not None:
        keys = [field] if field in names else field.split(".")
        if keys[0] not in names:
            raise Error(missing_field(keys, 0, names))
        return list(dict.fromkeys([keys[0], *columns]))
    if not _has_chat(dict.fromkeys(columns, True)):
        raise Error(f"{NEEDS_FIELDS}, and this table has {', '.join(map(repr, names[:20]))}")
    return columns


def _has_chat(fields: Mapping[str, Any]) -> bool:
    """Whether a record with these fields is meant as a chat."""
    present = {name for name in CHAT_FIELDS if fields.get(name) is not None}
    return bool(present & {"messages", "conversations"}) or {"prompt", "completion"} <= present


def read_chat(record: dict[str, Any], field: str | None = None) -> Chat:
    """The chat in a record of JSON or Parquet. `field` names its messages, if they are not where usual."""
    prompt_size, plain = 0, False
    if field is not None and _answers_prompt(record, field):
        return read_chat(
            {**record, "messages": None, "conversations": None, "completion": field_of(record, field)}
        )
    if field is not None:
        messages = read_messages(unpacked(field_of(record, field), repr(field)))
    elif (turns := record.get("messages")) is not None or (turns := record.get("conversations")) is not None:
        messages = read_messages(unpacked(turns, "the list of messages"))
    elif _has_chat(record):
        prompt, completion = _text_or_turns(record["prompt"]), _text_or_turns(record["completion"])
        plain = isinstance(prompt, str) and isinstance(completion, str)
        messages = _side(prompt, "user")
        prompt_size = len(messages)
        messages += _side(completion, "assistant")
    else:
        present = [repr(name[:80]) for name, value in record.items() if value is not None]
        raise Error(f"{NEEDS_FIELDS}, and this record has {', '.join(present[:20]) or 'no field'}")
    if (system := record.get("system")) and messages[0]["role"] != "system":
        messages = [*_side(system, "system"), *messages]
        prompt_size += bool(prompt_size)
    if variables := record.get("chat_template_kwargs"):
        variables = unpacked(variables, "'chat_template_kwargs'")
        if not isinstance(variables, dict):
            raise Error(f"'chat_template_kwargs' must be an object, not {_kind(variables)}")
    # Some templates announce tools even for an empty list, by which a record means that it has none.
    tools = (read_tools(tools) or None) if (tools := record.get("tools")) else None
    return Chat(messages, tools, variables or None, prompt_size, plain)


def read_messages(turns: object) -> list[Message]:
    """Copies of the messages, as transformers hands them to a template."""
    if not isinstance(turns, list | tuple):
        raise Error(f"the messages must be a list, not {_kind(turns)}")
    if not turns:
        raise Error("the chat has no messages")
    messages = []
    for turn in turns:
        if (
            type(turn) is dict
            and turn.keys() == _USUAL_KEYS
            and turn["role"] in ROLES
            and type(turn["content"]) is str
        ):
            messages.append(turn.copy())
        else:
            messages.append(_message(turn, f"message {len(messages) + 1}"))
    return messages


def read_tools(tools: object) -> list[Any]:
    tools = unpacked(tools, "'tools'")
    if not isinstance(tools, list | tuple):
        raise Error(f"'tools' must be a list, not {_kind(tools)}")
    schemas = [unpacked(tool, "a tool") for tool in tools]
    for schema in schemas:
        if not isinstance(schema, dict):
            raise Error(f"a tool must be a JSON schema, not {_kind(schema)}")
    return schemas


def chat_text(record: dict[str, Any], field: str | None) -> str:
    """What is said in a chat, without any template: each text on a line of its own.

    Of tool calls it has the strings, so that it is never longer than the record's JSON.
    """
    texts = []
    for message in read_chat(record, field).messages:
        content = message.get("content")
        said = content.text() if isinstance(content, TextParts) else content
        calls = message.get("tool_calls")
        functions = (
            [c.get("function", c) if isinstance(c, dict) else c for c in calls]
            if isinstance(calls, list)
            else calls
        )
        texts += _strings([message.get("reasoning_content"), said, functions])
    return "\n".join(filter(None, texts))


def _strings(value: object) -> list[str]:
    found, waiting = [], [value]
    while waiting:
        if isinstance(value := waiting.pop(), str):
            found.append(value)
        elif isinstance(value, dict | list):
            waiting += reversed(value.values() if isinstance(value, dict) else value)
    return found


def _answers_prompt(record: dict[str, Any], field: str) -> bool:
    """A preference set has in `chosen` either the whole chat, or only what follows its `prompt`."""
    if field in ("messages", "conversations", "prompt") or record.get("prompt") is None:
        return False
    return bool(_side(_text_or_turns(field_of(record, field)), "assistant")[0]["role"] == "assistant")


def _text_or_turns(value: object) -> object:
    """A string stays text unless it is the JSON of a list of messages."""
    if isinstance(value, str) and _START_OF_TURNS.match(value):
        with suppress(Error):
            turns = cast("list[object]", unpacked(value, "a prompt"))
            if all(isinstance(t, dict) and ("role" in t or {"from", "value"} <= t.keys()) for t in turns):
                return turns
    return value


def _side(value: object, role: str) -> list[Message]:
    return [{"role": role, "content": value}] if isinstance(value, str) else read_messages(value)


def _message(turn: object, name: str) -> Message:
    turn = unpacked(turn, name)
    if not isinstance(turn, Mapping):
        raise Error(f"{name} must be an object with a role and content, not {_kind(turn)}")
    message = {key: value for key, value in turn.items() if value is not None}
    if "role" not in message and isinstance(speaker := message.pop("from", None), str):
        message["role"] = _SHAREGPT_ROLES.get(speaker.lower(), speaker)
        if speaker.lower() == "function_call":
            calls = unpacked(message.pop("value", None), f"the function call of {name}")
            calls = calls if isinstance(calls, list) else [calls]
            message["tool_calls"] = [{"type": "function", "function": call} for call in calls]
            message["content"] = ""
        elif "value" in message:
            message["content"] = message.pop("value")
    if not isinstance(message.get("role"), str):
        raise Error(f"{name} has no role")
    if message["role"].lower() in ROLES:
        message["role"] = message["role"].lower()
    if calls := message.get("tool_calls"):
        message["tool_calls"] = _read_calls(calls, name)
    if isinstance(content := message.get("content"), list | tuple):
        if all(map(_is_text_part, content)) and (content or message["role"] != "tool"):
            message["content"] = TextParts({"type": "text", "text": part["text"]} for part in content)
        elif message["role"] != "tool":  # whose result may be any JSON
            raise Error(f"{name} has a part that is not text, such as an image")
    elif content is None:
        if not any(map(message.get, ("tool_calls", "function_call", "function_calls", *_REASONING))):
            raise Error(f"{name} has no content")
    elif not isinstance(content, str) and message["role"] != "tool":
        raise Error(f"the content of {name} must be a string or a list of text parts, not {_kind(content)}")
    # Templates know the reasoning under two names.
    if (reasoning := next((message[key] for key in _REASONING if key in message), None)) is not None:
        message = {"thinking": reasoning, **message, "reasoning_content": reasoning}
    return message


def _read_calls(calls: object, name: str) -> object:
    calls = unpacked(calls, f"'tool_calls' of {name}") or []
    return [unpacked(call, f"a tool call of {name}") for call in calls] if isinstance(calls, list) else calls


def _is_text_part(part: object) -> bool:
    return isinstance(part, dict) and part.get("type", "text") == "text" and isinstance(part.get("text"), str)


def unpacked(value: object, name: str) -> object:
    """Tables often hold what has no fixed shape as a string of JSON."""
    if not isinstance(value, str):
        return value
    try:
        return msgspec.json.decode(value)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Error(f"{name} is a string that does not hold JSON: {error}") from None


def _kind(value: object) -> str:
    names = {dict: "an object", list: "a list", str: "a string", int: "a number", float: "a number"}
    return "null" if value is None else names.get(type(value), type(value).__name__)
