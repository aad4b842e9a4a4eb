"""Random chats with a marker in each part, and what becomes of them under a template.

python -m tests.chats.marked_chats [FOLDER] prints the share that TRL's templates, or the folder's, refuse.
"""

import datetime
import json
import random
import re
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bytemill.chats.records import read_chat
from bytemill.chats.rendering import ChatSettings, Rendered, Renderer
from bytemill.errors import Error
from scripts.data import make_templates
from tests.chats.helpers import TAGS

# What a chat has besides questions and answers.
FEATURES = ("plain", "system", "reasoning", "tools", "everything")


class Marker(NamedTuple):
    text: str
    kind: str
    trained: bool
    earlier: bool  # reasoning that is not the last answer's


class MarkedChat:
    """A record in one of the shapes that people use, with `markers` for all that it says."""

    def __init__(self, generator, feature):
        self.generator, self.markers, self.feature = generator, [], feature
        messages, self.tools, exchanges = [], [], generator.randint(1, 3)
        if self.has("system"):
            messages.append({"role": "system", "content": self.says("system")})
        for number in range(exchanges):
            last = number == exchanges - 1
            messages.append({"role": "user", "content": self.content("content", False)})
            if self.has("tools") and (last or generator.random() < 0.4):
                messages += self.use_of_tools()
            messages.append(self.answer(last or generator.random() < 0.8, last))
        self.record = {"messages": messages}
        if self.tools:
            self.record |= generator.choice(
                [{"tools": self.tools}, {"chat_template_kwargs": {"tools": self.tools}}]
            )

    def has(self, feature):
        return self.feature == feature or (self.feature == "everything" and self.generator.random() < 0.6)

    def marker(self, kind, trained=False, earlier=False):
        self.markers.append(
            Marker(f"m{len(self.markers)}x{self.generator.randrange(10**5)}z", kind, trained, earlier)
        )
        return self.markers[-1].text

    def says(self, *marker):
        before, after = self.generator.choices(["", "", " ", "\n", 'a "b"\n', "é & <i> ", "\\ "], k=2)
        return before + self.marker(*marker) + after

    def content(self, kind, trained):
        if self.generator.random() < 0.15:
            return [{"type": "text", "text": self.says(kind, trained)} for _ in range(2)]
        return self.says(kind, trained)

    def answer(self, trained, last):
        message = {"role": "assistant", "content": self.content("content", trained)}
        if self.has("reasoning"):
            reasoning = self.says("reasoning", trained, not last)
            key = self.generator.choice(["reasoning_content", "thinking", "reasoning", "content"])
            if key != "content":
                message[key] = reasoning
            elif isinstance(message["content"], str):
                message["content"] = f"<think>\n{reasoning}\n</think>\n\n{message['content']}"
            else:
                self.markers.pop()
        if not trained:
            message |= self.generator.choice(
                [{"weight": 0}, {"loss_mask": 0}, {"train": False}, {"loss": False}]
            )
        return message | self.generator.choice([{}, {}, {"tool_calls": []}, {"tool_calls": None}])

    def use_of_tools(self):
        calls, results, with_ids = [], [], self.generator.random() < 0.5
        for number in range(self.generator.choice([1, 1, 1, 2])):
            grain = {"type": "string", "description": self.marker("tools")}
            parameters = {"type": "object", "properties": {self.marker("tools"): grain}, "required": []}
            function = {
                "name": self.marker("tools"),
                "description": self.says("tools"),
                "parameters": parameters,
            }
            self.tools.append({"type": "function", "function": function})
            arguments = {self.marker("calls", True): self.says("calls", True)}
            function = {
                "name": self.marker("calls", True),
                "arguments": self.generator.choice([arguments, json.dumps(arguments)]),
            }
            calls.append({"type": "function", "function": function})
            results.append({"role": "tool", "content": self.says("results")})
            if with_ids:
                calls[-1]["id"] = results[-1]["tool_call_id"] = f"call_{len(self.tools)}_{number}_of_openai"
        call = {"role": "assistant", "content": self.generator.choice([None, ""]), "tool_calls": calls}
        if len(calls) == 1 and not with_ids and self.generator.random() < 0.3:
            call["function_call"], results[0]["role"] = call.pop("tool_calls")[0]["function"], "function"
        if self.feature == "everything" and self.generator.random() < 0.3:
            call["content"] = self.says("content", True)
        if self.feature == "everything" and self.generator.random() < 0.3:
            call["reasoning_content"] = self.says("reasoning", True, True)
        return [call, *results]


def renderer(source, **options):
    """A renderer for a model that has the template's tags as special tokens."""
    names = (("bos_token", "<s>"), ("eos_token", "</s>"))
    special = tuple({"<s>", "</s>", *TAGS.findall(source)})
    return Renderer(
        ChatSettings(source, None, names, special, (), ("", ""), datetime.date.today(), **options)
    )


def rendered_texts(renderer, record):
    """All the text of a record, the text that is trained on, and the counts of what was lost."""
    rendered = Rendered()
    renderer.add(read_chat(record), rendered)
    spans = zip(rendered.edges[::2], rendered.edges[1::2], strict=True)
    trained = b"\0".join(rendered.data[start:end] for start, end in spans)
    return rendered.data.decode(), trained.decode(), rendered.lost


def refusal(renderer, chat):
    """Holds one chat to the rule. Returns why it was refused, or None."""
    try:
        text, trained, lost = rendered_texts(renderer, chat.record)
    except Error as error:
        # Nothing is called lost that is there.
        if "leaves out" in str(error):
            allowed = re.search(r"allow_loss='(.*)'", str(error))[1].split(",")
            assert _loses(renderer, chat, frozenset(allowed)), f"{error}\n{chat.record}"
        return str(error)
    dropped = [marker for marker in chat.markers if marker.text not in text]
    assert all(marker.earlier for marker in dropped), f"{dropped}\n{text}"
    assert len(dropped) == lost["earlier_reasoning"], f"{dropped}\n{text}"
    for marker in set(chat.markers) - set(dropped):
        assert (marker.text in trained) == marker.trained, f"{marker}\n{text}\n-----\n{trained}"
    return None


def _loses(renderer, chat, allowed):
    strict = renderer.settings
    renderer.settings = replace(strict, allow_loss=allowed)
    try:
        text, *_ = rendered_texts(renderer, chat.record)
    finally:
        renderer.settings = strict
    return any(marker.text not in text and marker.kind in allowed for marker in chat.markers)


def refusals(path, count):
    """For each feature, the causes of the refusals among `count` chats."""
    own, generator = renderer(path.read_text(encoding="utf-8")), random.Random(path.name)
    return {
        feature: [cause for _ in range(count) if (cause := refusal(own, MarkedChat(generator, feature)))]
        for feature in FEATURES
    }


if __name__ == "__main__":
    paths = sorted((Path(sys.argv[1]) if sys.argv[1:] else make_templates.fetch()).glob("*.jinja"))
    refused = Counter()
    for path in paths:
        refused.update({feature: len(causes) for feature, causes in refusals(path, 10).items()})
    for feature in FEATURES:
        print(f"{feature}: {refused[feature] / (10 * len(paths)):.0%} refused under {len(paths)} templates")
