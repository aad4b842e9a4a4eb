"""Messages, calls and tools, in the shapes that people keep them in, as one kind.

That kind is OpenAI's: a message has a `role` and `content`, and perhaps `reasoning_content`, `tool_calls`
and `"weight": 0`. Keys that mean nothing here are kept for the template.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import msgspec

from bytemill.chats.losses import Loss
from bytemill.errors import Error

Message = dict[str, Any]
Span = tuple[int, int]

SYSTEM_ROLES = ("system", "developer")
RESULT_ROLES = ("tool", "ipython", "function", "observation", "environment")
# The roles that published templates know. A tuple, since a record's role may be a list, which has no hash.
ROLES = ("user", "assistant", *SYSTEM_ROLES, *RESULT_ROLES)
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
MEDIA_FIELDS = ("images", "image", "videos", "video", "audios", "audio")
_SPEAKERS = {
    "human": "user",
    **dict.fromkeys(("gpt", "chatgpt", "bard", "bing", "model", "function_call"), "assistant"),
}
# The keys with which OpenAI, Axolotl, LLaMA-Factory and others say whether something is trained on.
TRAINING_FLAGS = ("weight", "loss_weight", "loss_mask", "loss", "train", "training")
_TEXT_KEYS = ("text", "value", "content")
_TEXT_TYPES = ("text", "input_text", "output_text", "refusal")


class TextParts(list[dict[str, str]]):
    """Content as a list of text parts, unlike a tool's result that happens to be an array."""


class PartlyTrained(str):
    """Text of which a record says that some spans are not to be trained on."""

    untrained: list[Span]

    def without(self, spans: list[Span]) -> "PartlyTrained":
        self.untrained = [(start, end) for start, end in spans if start < end]
        return self


class MessageReader:
    """Reads the messages of one record. `lost` gains the parts that no text can hold, such as images."""

    def __init__(self, names: Mapping[str, Sequence[str]] | None = None) -> None:
        """`names` has the record's own words for the keys `role` and `content`, and for roles."""
        self._names = names or {}
        self.lost: list[Loss] = []

    def read(self, turns: object) -> list[Message]:
        """Returns copies of the messages."""
        if not isinstance(turns, list | tuple):
            turns = _listed(turns)
        if not turns:
            raise Error("the chat has no messages")
        return [
            turn.copy() if _is_usual(turn) and not self._names else self._message(turn, f"message {number}")
            for number, turn in enumerate(turns, 1)
        ]

    def note_media(self, holder: Mapping[str, Any], name: str) -> None:
        """Notes the images and the like that a message or a record has in a field."""
        for key in filter(holder.get, MEDIA_FIELDS):
            self.lost.append(Loss("media", f"{name} has {key!r}, which is not text"))

    def _message(self, turn: object, name: str) -> Message:
        turn = unpacked(turn, name)
        if not isinstance(turn, Mapping):
            raise Error(f"{name} must be an object with a role and content, not {kind_of(turn)}")
        message = {key: value for key, value in turn.items() if value is not None}
        self._read_speaker(message, name)
        if len(message) == 2 and type(message.get("content")) is str:
            return message
        if _is_untrained(message):
            message["weight"] = 0
        elif cause := _beyond_a_mask(message):
            self.lost.append(Loss("weights", f"{name} {cause}"))
        self.note_media(message, name)
        calls = _listed_calls(message.pop("tool_calls", None), f"'tool_calls' of {name}")
        # OpenAI's older form, which some records have beside the newer.
        older = _listed_calls(message.pop("function_call", None), f"the function call of {name}")
        if calls:
            message["tool_calls"] = calls
        self._read_content(message, name)
        if older or "tool_calls" in message:
            calls = [_call(call, name) for call in message.get("tool_calls", ())]
            known = [call["function"] for call in calls]
            calls += [call for each in older if (call := _call(each, name))["function"] not in known]
            message["tool_calls"] = calls
        if not message.keys().isdisjoint(REASONING_KEYS):
            _read_reasoning(message, name)
        if "content" not in message:
            if not any(map(message.get, ("tool_calls", "function_calls", *REASONING_KEYS))):
                raise Error(f"{name} has no content")
            message["content"] = ""
        return message

    def _read_speaker(self, message: Message, name: str) -> None:
        """Puts the role under `role`, and what is said under `content`."""
        for key, usual in (("role", "from"), ("content", "value")):
            for own in self._names.get(key) or ([] if key in message else [usual]):
                if own in message:
                    message[key] = message.pop(own)
        if not isinstance(speaker := message.get("role"), str):
            raise Error(f"{name} has no role")
        lowered = speaker.lower()
        message["role"] = _SPEAKERS.get(lowered, lowered if lowered in ROLES else speaker)
        for role in ("user", "assistant", "tool"):
            if speaker in self._names.get(role, ()):
                message["role"] = role
        if lowered == "function_call":
            said = message.pop("content", None)
            if isinstance(said, str) and "</think>" in said and said.lstrip().startswith("<think>"):
                reasoning, _, said = said.lstrip().removeprefix("<think>").partition("</think>")
                message["reasoning_content"] = reasoning.strip()
            message["function_call"] = said

    def _read_content(self, message: Message, name: str) -> None:
        content = message.get("content")
        if isinstance(refusal := message.get("refusal"), str) and refusal and not content:
            content = message["content"] = message.pop("refusal")
        if message["role"] in RESULT_ROLES:  # A result may be any JSON.
            if isinstance(content, list | tuple) and content and all(map(_is_wrapped_text, content)):
                message["content"] = _joined(content)
        elif isinstance(content, list | tuple):
            message["content"] = _joined([part for part in content if self._is_said(part, message, name)])
        elif not isinstance(content, str | None):
            raise Error(
                f"the content of {name} must be a string or a list of text parts, not {kind_of(content)}"
            )
        elif content and (details := message.get("train_detail")):
            message["content"] = _with_details(content, details, name)

    def _is_said(self, part: object, message: Message, name: str) -> bool:
        """Returns whether a part is text. Reasoning and calls are moved to the message's own keys."""
        if _words(part) is not None:
            return True
        if not isinstance(part, dict) or not isinstance(kind := part.get("type"), str) or kind in _TEXT_TYPES:
            raise Error(f"{name} has a part of its content with no text")
        inner = next((part[key] for key in (kind, *_TEXT_KEYS) if part.get(key) is not None), None)
        if kind in REASONING_KEYS and isinstance(inner, str):
            earlier = message.get("reasoning_content")
            message["reasoning_content"] = f"{earlier}\n{inner}" if earlier and earlier != inner else inner
        elif kind == "tool_call" and inner is not None:
            message["tool_calls"] = [*message.get("tool_calls", ()), inner]
        else:
            self.lost.append(Loss("media", f"{name} has a part that is not text, of the type {kind[:80]!r}"))
        return False


def _is_usual(turn: Any) -> bool:
    return (
        type(turn) is dict
        and len(turn) == 2
        and turn.get("role") in ROLES
        and type(turn.get("content")) is str
    )


def is_message(value: object) -> bool:
    return isinstance(value, dict) and ("role" in value or {"from", "value"} <= value.keys())


def _listed(turns: object) -> list[Any]:
    """Returns the messages of an object with a list for each key, as `datasets` stores a sequence."""
    if isinstance(turns, dict) and is_message(turns):
        columns = turns.values()
        if all(isinstance(column, list) for column in columns) and len(set(map(len, columns))) == 1:
            return [dict(zip(turns, row, strict=True)) for row in zip(*columns, strict=True)]
        return [turns]
    raise Error(f"the messages must be a list, not {kind_of(turns)}")


def is_false(flag: object) -> bool:
    return flag.lower() in ("0", "0.0", "false") if isinstance(flag, str) else flag == 0


def _is_untrained(holder: Mapping[str, Any]) -> bool:
    """Returns whether a message, or a part of one, has a flag against training. `masked` is torchtune's."""
    return any(map(is_false, map(holder.get, holder.keys() & TRAINING_FLAGS))) or holder.get("masked") is True


def _beyond_a_mask(message: Message) -> str | None:
    """Returns what a message asks of training, if that is not just to train on an answer."""
    if message["role"] != "assistant":
        asks = message.get("train") is True or message.get("training") is True
        return "is marked to be trained on, but is not the assistant's" if asks else None
    weight = message.get("weight", message.get("loss_weight"))
    is_other = isinstance(weight, int | float) and weight != 1
    return f"has the weight {weight}, but a mask has only 0 and 1" if is_other else None


def read_segments(given: object) -> list[Message]:
    """Returns Axolotl's `segments` as messages, of which the assistant's are those to train on."""
    segments = _converted(given, _Segment, "'segments'")
    return [{"role": "assistant" if each.label else "user", "content": each.text} for each in segments]


def _words(part: object) -> str | None:
    if isinstance(part, dict) and part.get("type") in (None, *_TEXT_TYPES):
        return next((part[key] for key in (*_TEXT_KEYS, "refusal") if isinstance(part.get(key), str)), None)
    return part if isinstance(part, str) else None


def _is_wrapped_text(item: object) -> bool:
    """Returns whether an item of a tool's result is a text part, and holds no data besides."""
    if not isinstance(item, dict) or _words(item) is None:
        return False
    keys = {key for key, value in item.items() if value is not None}
    return keys == {"text"} or ("type" in keys and len(keys) == 2)


def _joined(parts: Sequence[Any]) -> TextParts | PartlyTrained:
    texts = [_words(part) or "" for part in parts]
    spans = zip(pairwise(accumulate(map(len, texts), initial=0)), parts, strict=True)
    untrained = [span for span, part in spans if isinstance(part, dict) and _is_untrained(part)]
    if untrained:
        return PartlyTrained("".join(texts)).without(untrained)
    return TextParts({"type": "text", "text": text} for text in texts)


class _Detail(msgspec.Struct):
    """A span of Axolotl's `train_detail`. Its last character is the one at `end_offset`."""

    begin_offset: int
    end_offset: int
    train: bool


class _Segment(msgspec.Struct):
    text: str
    label: bool


def _converted(given: object, kind: Any, name: str) -> list[Any]:
    try:
        return msgspec.convert(unpacked(given, name), list[kind], strict=False)
    except msgspec.ValidationError as error:
        raise Error(f"{name} is not valid: {error}") from None


def _with_details(content: str, given: object, name: str) -> PartlyTrained:
    """Only the spans that are marked for it are trained on."""
    details = _converted(given, _Detail, f"'train_detail' of {name}")
    untrained, done = [], 0
    for start, last in sorted((each.begin_offset, each.end_offset) for each in details if each.train):
        untrained.append((done, min(start, len(content))))
        done = max(done, last + 1)
    return PartlyTrained(content).without([*untrained, (done, len(content))])


def _read_reasoning(message: Message, name: str) -> None:
    """Puts the reasoning under both of the names that most templates know it by."""
    given = [key for key in REASONING_KEYS if key in message]
    for key in given:
        if isinstance(value := message[key], list | tuple) and None not in map(_words, value):
            message[key] = text_of(_joined(value))
        elif isinstance(value, dict | list | tuple):
            raise Error(f"{key!r} of {name} must be a string or a list of text parts, not {kind_of(value)}")
    if texts := [message[key] for key in given if isinstance(message[key], str)]:
        message["reasoning_content"] = next(filter(None, texts), "")
        message["thinking"] = message.get("thinking") or message["reasoning_content"]


def _listed_calls(calls: object, name: str) -> list[Any]:
    calls = (calls and unpacked(calls, name)) or []
    return list(calls) if isinstance(calls, list | tuple) else [calls]


def _call(given: object, name: str) -> dict[str, Any]:
    """Returns a call with its `name` and `arguments` under `function`. The arguments stay as they are."""
    given = unpacked(given, f"a tool call of {name}")
    items = given.items() if isinstance(given, dict) else ()
    call = {key: value for key, value in items if value is not None}
    if "function" not in call:
        call = {key: call.pop(key) for key in ("id", "type") if key in call} | {"function": call}
    function = unpacked(call["function"], f"a tool call of {name}")
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise Error(f"a tool call of {name} does not name its function")
    function = dict(function)
    if function.get("arguments") is None:
        key = next((key for key in ("parameters", "args", "input") if key in function), "arguments")
        function["arguments"] = function.pop(key, None) or {}
    return ({} if "type" in call else {"type": "function"}) | call | {"function": function}


def read_tools(tools: object) -> list[Any]:
    """Returns the tools' JSON schemas, each function's under `function`."""
    tools = unpacked(tools, "'tools'") or []
    if isinstance(tools, dict) and ("function" in tools or "name" in tools):
        tools = [tools]
    if not isinstance(tools, list | tuple):
        raise Error(f"'tools' must be a list, not {kind_of(tools)}")
    return [_tool(unpacked(tool, "a tool")) for tool in tools]


def _tool(tool: object) -> dict[str, Any]:
    if not isinstance(tool, dict):
        raise Error(f"a tool must be a JSON schema, not {kind_of(tool)}")
    # Others, such as Cohere's older kind, have a shape that only their own template knows.
    if "name" in tool and tool.get("type", "function") == "function" and "parameter_definitions" not in tool:
        tool = {"type": "function", "function": {key: tool[key] for key in tool if key != "type"}}
    function = unpacked(tool.get("function"), "a tool")
    if not isinstance(function, dict):
        return tool
    if isinstance(parameters := function.get("parameters"), str):
        function = function | {"parameters": unpacked(parameters or "{}", "'parameters' of a tool")}
    return tool | {"function": function}


def unpacked(value: object, name: str) -> object:
    """Returns what a string of JSON holds, as tables store what has no fixed shape. All else is left."""
    if not isinstance(value, str):
        return value
    try:
        return msgspec.json.decode(value)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Error(f"{name} is a string that does not hold JSON: {error}") from None


def leaves(value: Any) -> list[str]:
    """Returns the keys, strings and numbers in a value of JSON. True and null have too many spellings."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    elif not isinstance(value, list | tuple):
        return [] if isinstance(value, bool | None) else [str(value)]
    return [leaf for item in value for leaf in ((item,) if isinstance(item, str) else leaves(item))]


def text_of(content: Any) -> Any:
    """Returns the text of content that is in parts, and any other as it is."""
    return "".join(part["text"] for part in content) if isinstance(content, TextParts) else content


def kind_of(value: object) -> str:
    names = {dict: "an object", list: "a list", str: "a string", int: "a number", float: "a number"}
    return "null" if value is None else names.get(type(value), type(value).__name__)
