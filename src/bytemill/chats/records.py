"""The chat in a record, in the shapes that public data sets have.

Every function here takes the `field` that the user chose, or None. It names the messages or one answer, or
it is a mapping from our names to the record's, such as "prompt=question,completion=answer".
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import permutations
from typing import Any, Literal, NamedTuple

from bytemill.chats.losses import Loss
from bytemill.chats.messages import (
    MEDIA_FIELDS,
    SYSTEM_ROLES,
    Message,
    MessageReader,
    is_false,
    is_message,
    kind_of,
    read_segments,
    read_tools,
    text_of,
    unpacked,
)
from bytemill.errors import Error, option
from bytemill.support.fields import chosen_field, field_of, missing_field, names_in

_LISTS = ("messages", "conversations", "conversation")
# Those of these that a record has make the user's message, each on a line of its own.
_QUESTIONS = ("instruction", "question", "input", "context")
_ANSWERS = ("completion", "output", "response")
_CHOSEN = ("chosen", "chosen_messages", "preferred_output")
_PREFERENCES = (*_CHOSEN, "rejected", "rejected_messages", "non_preferred_output")
_REASONINGS = ("reasoning", "reasoning_content", "thinking")
_REVISIONS = ("reflection", "corrected")  # of the answer, in one of Axolotl's shapes
_BESIDE = ("history", "system", "system_prompt", "functions", "chat_template_kwargs", "label", "kto_tag")
_STEPS = ("completions", "labels")
_SAID = (*_LISTS, "segments", *_STEPS, "prompt", *_QUESTIONS, *_ANSWERS, *_PREFERENCES, *_REVISIONS)
_FIELDS = (*_SAID, *_REASONINGS, *_BESIDE, "tools", *MEDIA_FIELDS)
_UNUSUAL = frozenset(_FIELDS) - {"messages", "tools"}

# What a mapping may name: fields of the record, and then keys and roles of its messages.
_MAPPED_FIELDS = ("messages", "prompt", "completion", "reasoning", "history", "system", "tools", "label")
_MAPPED_WORDS = ("role", "content", "user", "assistant", "tool")
_SYNONYMS = {"instruction": "prompt", "input": "prompt", "output": "completion"}
_A_MAPPING = option("field", "prompt=NAME,completion=NAME")
_NEEDS = "a chat needs 'messages', 'conversations', 'prompt' and 'completion', or 'instruction' and 'output'"
_START_OF_TURNS = re.compile(r'\s*(\[\s*\{|\{\s*"(role|from|content|value)")')


class Chat(NamedTuple):
    messages: list[Message]
    tools: list[Any] | None = None
    # Further variables for the template, such as `enable_thinking`.
    variables: dict[str, Any] | None = None
    # How many messages are the prompt of a record that has a completion. They are not trained on.
    prompt_size: int = 0
    # Records that need no template: "pair" for a prompt and a completion that are both strings, and
    # "segments" for texts that are always joined as they stand.
    plain: Literal["pair", "segments", None] = None
    # What the record has that is not in this chat.
    lost: Sequence[Loss] = ()


def is_chat(record: Mapping[str, Any], field: str | None) -> bool:
    """Returns whether a record that is read for its text is a chat."""
    if field is None:
        present = {name for name in _FIELDS if record.get(name) is not None}
        lists = any(isinstance(record.get(name), list) for name in _CHOSEN)
        return "text" not in record and (lists or "segments" in present or _make_a_chat(present))
    if _mapping(field):
        return field not in record
    with suppress(Error):
        value = field_of(dict(record), chosen_field(record, field))
        return is_message(value[0] if isinstance(value, list) and value else value)
    return False


def needed_fields(names: list[str], field: str | None) -> list[str]:
    """Returns those of a table's columns that its chats are made from."""
    columns = [name for name in _FIELDS if name in names]
    if field is None:
        if not _make_a_chat(columns) and not any(name in columns for name in (*_CHOSEN, "segments")):
            raise _no_chat("table", names)
        return columns
    present = [name for name in names_in(field) if name in names or name.split(".")[0] in names]
    for path in _paths(_mapping(field)) if _mapping(field) and field not in names else present or [field]:
        keys = [path] if path in names else path.split(".")
        if keys[0] not in names:
            raise Error(missing_field(keys, 0, names))
        columns.append(keys[0])
    return list(dict.fromkeys(columns))


def read_chat(record: dict[str, Any], field: str | None = None) -> Chat:
    """Returns the chat in a record of JSON or Parquet."""
    if field is None and _UNUSUAL.isdisjoint(record) and type(record.get("messages")) is list:
        reader, tools = MessageReader(), record.get("tools")
        return Chat(reader.read(record["messages"]), (tools and read_tools(tools)) or None, lost=reader.lost)
    return _Record(record, field).chat()


def chat_text(record: dict[str, Any], field: str | None) -> str:
    """Returns what is said in a chat, without any template: each text on a line of its own.

    Of tool calls it has the strings, so that it is never longer than the record's JSON.
    """
    texts, own = [], _Record(record, field)
    for message in own.all_said():
        said = text_of(message["content"])
        functions = [call["function"] for call in message.get("tool_calls", ())]
        texts += _strings([message.get("reasoning_content"), said, functions, message.get("function_calls")])
    return ("" if own.has_segments else "\n").join(filter(None, texts))


class _Record:
    """The fields of one record, under our names."""

    def __init__(self, record: dict[str, Any], field: str | None) -> None:
        field = field and chosen_field(record, field)
        if field == "segments" and record.get(field) is not None:
            record, field = {field: record[field]}, None
        mapping = _mapping(field) if field is not None and field not in record else {}
        self._reader = MessageReader({word: mapping[word] for word in _MAPPED_WORDS if word in mapping})
        self._field = None if mapping else field
        self._chosen = None if self._field is None else field_of(record, self._field)
        taken = {path if path in record else path.split(".")[0] for path in _paths(mapping) or [field or ""]}
        if not mapping.keys().isdisjoint(("messages", "prompt", "completion")):
            taken.update(_PREFERENCES, _REVISIONS, _LISTS + _QUESTIONS if "prompt" in mapping else ())
        self._fields = {key: value for key, value in record.items() if value is not None and key not in taken}
        if isinstance(request := self._fields.get("input"), dict) and "messages" in request:
            del self._fields["input"]  # OpenAI's preference records hold the request there.
            self._fields.update(request)
        steps = self._fields.get("completions")
        if isinstance(steps, list) and "labels" in self._fields and self._list_name() is None:
            # TRL's stepwise records have an answer in steps, and a label for each.
            labels = self._fields["labels"]
            self._fields.setdefault("completion", _lines(steps or [""], ["completions"] * (len(steps) or 1)))
            self._fields.setdefault("label", all(labels) if isinstance(labels, list) else labels)
        self.has_segments = not field and "segments" in self._fields and not _make_a_chat(self._fields)
        self._reasoning = self._reasoning_beside_answer()
        for name in filter(mapping.__contains__, _MAPPED_FIELDS):
            value = _lines([field_of(record, path) for path in mapping[name]], mapping[name])
            if name == "reasoning":
                self._reasoning = value
            elif value is not None:
                self._fields[name] = value
            elif name in ("messages", "prompt", "completion"):
                raise Error(f"the field {mapping[name][0]!r} is null")

    def _reasoning_beside_answer(self) -> str | None:
        """Returns the reasoning that has a field of its own, unless the answer holds it too."""
        answer = next((self._fields[name] for name in _ANSWERS if name in self._fields), None)
        for reasoning in map(self._fields.get, _REASONINGS):
            if isinstance(reasoning, str) and isinstance(answer, str) and reasoning.strip() not in answer:
                return reasoning
        return None

    def chat(self) -> Chat:
        fields, lost = self._fields, self._reader.lost
        messages, prompt_size = self._messages()
        sides = fields.get("prompt"), self._chosen or fields.get("completion")
        is_pair = len(messages) == 2 and prompt_size == 1 and not self._reasoning
        is_pair = is_pair and all(isinstance(side, str) for side in sides)
        system = self._system(messages)
        if system and messages[0]["role"] in SYSTEM_ROLES:
            cause = "the record has one system message in a field and another among its messages"
            lost.append(Loss("system", cause, "keep only one of them"))
        elif system:
            messages = system + messages
            prompt_size += len(system) if prompt_size else 0
        variables = unpacked(fields.get("chat_template_kwargs") or {}, "'chat_template_kwargs'") or {}
        if not isinstance(variables, dict):
            raise Error(f"'chat_template_kwargs' must be an object, not {kind_of(variables)}")
        variables = dict(variables)
        tools = self._tools([variables.pop("tools", None), fields.get("tools"), fields.get("functions")])
        self._reader.note_media(fields, "the record")
        # A label of 0 is KTO's in its own shape, with a `completion`. Beside anything else it may be a class.
        false_labels = ("false", "0", "0.0") if "completion" in fields else ("false",)
        if is_false(fields.get("kto_tag")) or str(fields.get("label")).lower() in false_labels:
            cause = "the record is labelled false, as an answer that a model should not give"
            lost.append(Loss("label", cause))
        plain: Any = "segments" if self.has_segments else "pair" if is_pair else None
        return Chat(messages, tools, variables or None, prompt_size, plain, lost)

    def all_said(self) -> list[Message]:
        """Returns the messages as plain text has them: with no field chosen, both answers of a preference."""
        answers = [self._fields.pop(name) for name in _PREFERENCES if _is_answer(self._fields.get(name))]
        if answers and self._field is None:
            messages = self._history()
            for answer in (self._side(each, "assistant") for each in answers):
                messages += [message for message in answer if message not in messages]
        else:
            messages, _ = self._messages()
        if media := [loss.cause for loss in self._reader.lost if loss.kind == "media"]:
            raise Error(media[0])
        return self._system(messages) + messages

    def _messages(self) -> tuple[list[Message], int]:
        """Returns the messages, and how many of them are a prompt."""
        if self.has_segments:
            return read_segments(self._fields["segments"]), 0
        messages, prompt_size = self._usual() if self._field is None else self._with_field(self._field)
        if self._reasoning:
            answer = messages.pop()
            messages += self._reader.read([answer | {"reasoning_content": self._reasoning}])
        return messages, prompt_size

    def _usual(self) -> tuple[list[Message], int]:
        fields = self._fields
        chosen = next((name for name in _CHOSEN if _is_answer(fields.get(name))), None)
        if chosen is None and not _make_a_chat(set(fields) - set(_STEPS)):
            raise _no_chat("record", fields)
        messages, name = self._history(), next(filter(fields.__contains__, _ANSWERS), None)
        is_whole = bool(messages) and messages[-1]["role"] == "assistant" and self._list_name() is not None
        if name is not None and not is_whole:
            # LLaMA-Factory trains on the answers in an Alpaca record's history too.
            is_alpaca = name != "completion" and not self._is_listed()
            answer = self._side(fields[name], "assistant")
            if not messages and answer[0]["role"] == "assistant":
                raise _no_question(name)
            for revision in filter(fields.get, _REVISIONS):
                cause = f"the field {revision!r} revises the answer, and is not read"
                self._reader.lost.append(Loss("content", cause, f"name the fields to read with {_A_MAPPING}"))
            repeats = len(answer) > len(messages) and answer[: len(messages)] == messages
            return answer if repeats else messages + answer, 0 if is_alpaca else len(messages)
        # Some sets hold the chosen chat twice, and then nothing is lost.
        if chosen and not (
            is_whole and _said(self._side(fields[chosen], "assistant")[-1]) == _said(messages[-1])
        ):
            raise Error(
                f"the record has its answer in {chosen!r}, which would not be trained on; "
                f"choose it with {option('field', chosen)}"
            )
        return messages, 0

    def _with_field(self, field: str) -> tuple[list[Message], int]:
        """A preference set has in `chosen` either the whole chat, or only what follows its history."""
        if field in (*_LISTS, "prompt"):
            return self._reader.read(unpacked(self._chosen, repr(field))), 0
        answer = self._side(self._chosen, "assistant")
        only_answers = all(message["role"] != "user" for message in answer)
        is_preference = field.rpartition(".")[2] in _PREFERENCES
        if not (is_preference or answer[0]["role"] == "assistant"):
            return answer, 0
        history = self._history()
        if only_answers and history and history[-1]["role"] == "assistant" and "prompt" in self._fields:
            history = self._side(self._fields["prompt"], "user")  # The list is one of the finished chats.
        if not history and only_answers:
            raise _no_question(field)
        if only_answers:
            return history + answer, len(history)
        if not history:
            return answer, 0
        if _repeats(history, answer):
            lacks_system = history[0]["role"] in SYSTEM_ROLES and answer[0]["role"] not in SYSTEM_ROLES
            return history[:1] + answer if lacks_system else answer, 0
        # Beside a whole chat, a `prompt` that is a string is only a copy or a title, as it is in UltraChat.
        answers = answer[0]["role"] == "assistant" and history[-1]["role"] != "assistant"
        return (
            (history + answer, len(history))
            if answers or (is_preference and self._is_listed())
            else (answer, 0)
        )

    def _list_name(self) -> str | None:
        return next(filter(self._fields.__contains__, _LISTS), None)

    def _is_listed(self) -> bool:
        return self._list_name() is not None or isinstance(self._fields.get("prompt"), list)

    def _history(self) -> list[Message]:
        """Returns all that comes before the record's answer, which is the whole chat if it has none apart."""
        fields = self._fields
        if name := self._list_name():
            return self._reader.read(unpacked(fields[name], "the list of messages"))
        if not (asked := self._question()):
            return []
        if "prompt" not in asked and not any(asked.values()):
            raise Error(f"the record has no question: nothing stands in {' or '.join(map(repr, asked))}")
        earlier = fields.get("history")
        if isinstance(earlier, str):
            earlier = unpacked(earlier, "'history'") if earlier.startswith("[") else None
        messages = []
        for item in earlier if isinstance(earlier, list) else ():
            if isinstance(item, list) and len(item) == 2:
                messages += self._side(item[0], "user") + self._side(item[1], "assistant")
            else:
                messages += self._reader.read([item])
        return messages + self._side(_lines(list(asked.values()), list(asked)), "user")

    def _question(self) -> dict[str, Any]:
        """Returns the fields that make the user's message, in order. What `prompt` has is not said again."""
        fields, prompt = self._fields, _held(self._fields.get("prompt"))
        further = {name: fields[name] for name in _QUESTIONS if name in fields}
        is_alpaca = "instruction" in fields and "completion" not in fields and self._field is None
        if prompt is None or (is_alpaca and isinstance(prompt, str)):  # It is a wording of the whole record.
            return further
        asked = "\n".join(_strings(prompt)) if further else ""
        for name in [
            name for name in further if all(text.strip() in asked for text in _strings(further[name]))
        ]:
            del further[name]
        # A completion goes on from the end of its prompt.
        return further | {"prompt": prompt} if "completion" in fields else {"prompt": prompt} | further

    def _side(self, value: object, role: str) -> list[Message]:
        """Returns the messages that a field holds. Plain text is one message of `role`."""
        value = _held(value)
        if type(value) is int:  # as the answers to sums are often stored
            value = str(value)
        elif isinstance(value, bool | float):
            raise Error(f"what the {role} says must be text, not {value}; store it as a string")
        elif isinstance(value, dict) and not is_message(value):
            value = [value]  # Its keys may be in the mapping.
        return [{"role": role, "content": value}] if isinstance(value, str) else self._reader.read(value)

    def _system(self, messages: list[Message]) -> list[Message]:
        """Returns the system message that stands in a field of its own, unless the chat starts with it."""
        given = self._fields.get("system") or self._fields.get("system_prompt")
        system = self._side(given, "system") if given else []
        return [] if system and messages and _said(system[0]) == _said(messages[0]) else system

    def _tools(self, places: list[object]) -> list[Any] | None:
        """Returns the first list of tools. Some templates announce tools even for an empty one."""
        lists = [tools for given in places if given and (tools := read_tools(given))]
        if any(tool not in lists[0] for tools in lists[1:] for tool in tools):
            cause = "the record has two lists of tools"
            self._reader.lost.append(Loss("tools", cause, "keep only one of them"))
        return lists[0] if lists else None


def _held(value: object) -> object:
    """Returns the messages in a string of their JSON, and anything else as it is."""
    if isinstance(value, str) and _START_OF_TURNS.match(value):
        with suppress(Error):
            held = unpacked(value, "a field")
            if all(map(is_message, held if isinstance(held, list) else [held])):
                return held
    return value


@lru_cache(16)
def _mapping(field: str) -> dict[str, list[str]]:
    """Returns the record's names for each of ours. It is empty if `field` is no mapping."""
    mapping: dict[str, list[str]] = {}
    for item in field.split(","):
        ours, _, theirs = (side.strip() for side in item.partition("="))
        ours = _SYNONYMS.get(ours, ours)
        if not theirs or ours not in _MAPPED_FIELDS + _MAPPED_WORDS:
            return {}
        mapping.setdefault(ours, []).append(theirs)
    for one, other in permutations(_paths(mapping), 2):
        if f"{one}.".startswith(f"{other}."):
            raise Error(f"{option('field')} names {other!r} twice")
    return mapping


def _paths(mapping: dict[str, list[str]]) -> list[str]:
    return [path for name in _MAPPED_FIELDS for path in mapping.get(name, ())]


def _make_a_chat(names: Iterable[str]) -> bool:
    """Returns whether fields of these names hold messages, or a question and its answer."""
    fields = set(names)
    asked = not fields.isdisjoint(("prompt", "instruction", "question", "input"))
    answered = not fields.isdisjoint(_ANSWERS + _CHOSEN) or fields.issuperset(_STEPS)
    return not fields.isdisjoint(_LISTS) or (asked and answered)


def _no_chat(holder: str, names: Iterable[str]) -> Error:
    present = ", ".join([repr(name[:80]) for name in names][:20]) or "no field"
    return Error(f"{_NEEDS}, and this {holder} has {present}; name other fields with {_A_MAPPING}")


def _no_question(field: str) -> Error:
    return Error(f"the field {field!r} holds an answer, but to no question; name both with {_A_MAPPING}")


def _is_answer(value: object) -> bool:
    return isinstance(value, str | list | dict) and bool(value)


def _lines(values: list[Any], names: Sequence[str]) -> Any:
    """Returns the one value, or else several texts with a line break between them."""
    given = [(name, value) for name, value in zip(names, values, strict=True) if value not in (None, "")]
    if len(given) < 2:
        return given[0][1] if given else values[0]
    for name, value in given:
        if not isinstance(value, str):
            raise Error(
                f"the fields {' and '.join(map(repr, names))} cannot be joined, since {name!r} is "
                f"{kind_of(value)}; name those to read with {_A_MAPPING}"
            )
    return "\n".join(value for _, value in given)


def _said(message: Message) -> str:
    return str(text_of(message["content"])).strip()


def _repeats(history: list[Message], chat: list[Message]) -> bool:
    """Returns whether a chat has the history's first question, perhaps within other text."""
    asked = [_said(message) for message in history if message["role"] == "user"][:1]
    questions = [_said(message) for message in chat if message["role"] == "user"]
    return any(one in other or other in one for one in asked for other in questions)


def _strings(value: object) -> list[str]:
    found, waiting = [], [value]
    while waiting:
        if isinstance(value := waiting.pop(), str):
            found.append(value)
        elif isinstance(value, dict | list):
            waiting += reversed(value.values() if isinstance(value, dict) else value)
    return found
