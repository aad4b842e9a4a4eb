"""Chats to text and the spans to train on. It needs no vocabulary, so other processes can do it cheaply."""

from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property, partial
from itertools import accumulate, chain, pairwise

from bytemill.chats.dialogue import Dialogue, Example
from bytemill.chats.losses import UNANSWERED, Loss, refuse_unless_allowed
from bytemill.chats.messages import ROLES
from bytemill.chats.records import Chat
from bytemill.chats.sandbox import Template
from bytemill.chats.spelled import SpecialTokens
from bytemill.errors import Error, option

# A job stores this. Raise it whenever the same record and settings can give other ids or another mask, or be
# good where they were bad or the reverse, so that no folder holds chats of two sets of rules.
RULES = 3
_numbers = partial(array, "q")  # Unlike a list, it is pickled without a step for each.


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
    allow_loss: frozenset[str] = frozenset()
    each_turn: bool = False
    # For a model that asks for `sanitize_control_tokens`: its other added tokens, of which those that the
    # template has stay text as special tokens do, and those that it lists as control tokens in any case.
    added_tokens: tuple[str, ...] = ()
    control_tokens: tuple[str, ...] = ()


@dataclass
class Rendered:
    """The UTF-8 of some examples, one after another. All places are counted in bytes from the start."""

    data: bytearray = field(default_factory=bytearray)
    ends: "array[int]" = field(default_factory=_numbers)
    edges: "array[int]" = field(default_factory=_numbers)  # the start and the end of each trained span
    # By an example's number: where tokens start in it that must stay text, counted from its own start.
    spelled: dict[int, list[int]] = field(default_factory=dict)
    # How many examples each chat gave.
    sizes: "array[int]" = field(default_factory=_numbers)
    # How many parts were lost, by their kind.
    lost: Counter[str] = field(default_factory=Counter)

    def add(self, examples: list[Example]) -> None:
        """Adds all the examples of one chat, or none of them."""
        try:
            encoded = list(map(_in_bytes, examples))
        except UnicodeEncodeError:
            raise Error("the chat holds a lone surrogate, which is not valid Unicode") from None
        for data, edges, spelled in encoded:
            if spelled:
                self.spelled[len(self.ends)] = spelled
            self.edges.fromlist([len(self.data) + edge for edge in edges])
            self.data += data
            self.ends.append(len(self.data))
        self.sizes.append(len(examples))


def _in_bytes(example: Example) -> tuple[bytes, Iterable[int], list[int]]:
    """Returns an example's UTF-8, and in that the edges of its spans and the starts of its spelled tokens."""
    text, spans, spelled, _ = example
    edges = chain.from_iterable(spans)
    if text.isascii():
        return text.encode(), edges, spelled
    pieces = _cut(text, [*edges, len(text)])
    spelled = spelled and list(accumulate(map(len, _cut(text, spelled))))
    return b"".join(pieces), accumulate(map(len, pieces[:-1])), spelled


def _cut(text: str, places: list[int]) -> list[bytes]:
    return [text[start:end].encode() for start, end in pairwise([0, *places])]


class Renderer:
    """Renders chats by one set of settings. It is safe across threads."""

    def __init__(self, settings: ChatSettings) -> None:
        self.settings = settings
        self._special = SpecialTokens(settings.special_tokens)
        self._usual, self._for_tools = map(self._dialogue, (settings.template, settings.tool_template))

    def _dialogue(self, source: str | None) -> Dialogue | None:
        if source is None:
            return None
        template = Template(source, dict(self.settings.names), self.settings.day)
        return Dialogue(template, self._special, self._refused("\0".join(template.texts)))

    def _refused(self, template_text: str) -> SpecialTokens:
        """Returns the tokens that stay text where a message spells them."""
        own = self.settings
        written = [token for token in own.added_tokens if token in template_text and not token.isspace()]
        tokens = {*own.special_tokens, *own.control_tokens, *written} - set(own.allowed)
        return self._special if tokens == set(own.special_tokens) else SpecialTokens(tokens)

    def add(self, chat: Chat, rendered: Rendered) -> None:
        """Renders one more chat, or raises an `Error` and leaves `rendered` as it was."""
        dialogue, allowed = (chat.tools and self._for_tools) or self._usual, self.settings.allow_loss
        if chat.lost:
            refuse_unless_allowed(chat.lost, allowed)
        try:
            if dialogue is None or chat.plain == "segments":
                examples = [self._segments(chat) if chat.plain == "segments" else self._joined(chat)]
                if chat.tools:
                    examples[0].losses.append(Loss("tools", "without a chat template the tools are left out"))
            elif self.settings.each_turn:
                examples = _for_each_turn(chat, dialogue)
            else:
                examples = [dialogue.example(chat, _answers(chat))]
        except RecursionError:
            raise Error("the chat is nested too deeply") from None
        # The examples of one chat share its first messages, and what those lose counts once.
        losses = [*chat.lost, *{loss: None for example in examples for loss in example.losses}]
        if losses:
            refuse_unless_allowed(losses, allowed)
        rendered.add(examples)
        for loss in losses:
            rendered.lost[loss.kind] += 1

    def _joined(self, chat: Chat) -> Example:
        """Returns a completion as the text that follows its prompt, for a base model, with no template."""
        if not chat.plain or len(chat.messages) != 2:
            give = option("template", flag="--chat-template")
            raise NoTemplateError(f"the tokenizer has no chat template; give one with {give}")
        before, after = self.settings.around
        prompt, completion = (message["content"] for message in chat.messages)
        if before in self.settings.allowed:
            prompt = prompt.removeprefix(before)
        if after in self.settings.allowed:
            completion = completion.removesuffix(after)
        if not completion + after:
            raise Error("the completion is empty, so there is nothing to train on")
        text, spelled = before + prompt + completion + after, None
        if self._refused_in_plain.spelled_in(prompt + completion):
            disguised = before + self._refused_in_plain.disguised(prompt + completion) + after
            spelled = self._refused_in_plain.differences(text, disguised)
        return Example(text, [(len(before + prompt), len(text))], spelled or [], [])

    def _segments(self, chat: Chat) -> Example:
        """Returns the texts as they stand. They have their own BOS and EOS, which must not become text."""
        texts = [message["content"] for message in chat.messages]
        if self._refused_in_plain.spelled_in(text := "".join(texts)):
            allow = option("allow_special", True)
            raise Error(f"the segments spell a special token; if they are meant to, give {allow}")
        places = [0, *accumulate(map(len, texts))]
        trained = [n for n, text in enumerate(texts) if text and chat.messages[n]["role"] == "assistant"]
        if not trained:
            raise Error("no segment has a true label and text, so there is nothing to train on")
        return Example(text, [(places[n], places[n + 1]) for n in trained], [], [])

    @cached_property
    def _refused_in_plain(self) -> SpecialTokens:
        return self._refused("")


def _answers(chat: Chat) -> list[int]:
    """Returns the numbers of the messages to train on."""
    answers = [
        number
        for number, message in enumerate(chat.messages)
        if message["role"] == "assistant" and message.get("weight") != 0 and number >= chat.prompt_size
    ]
    if not answers:
        roles = dict.fromkeys(message["role"] for message in chat.messages)
        hint = f"; name its role with {option('field', 'assistant=ROLE')}" if roles.keys() - ROLES else ""
        listed = ", ".join(repr(role[:80]) for role in roles)
        raise Error(f"the chat has no message of the assistant to train on (its roles: {listed}){hint}")
    return answers


def _for_each_turn(chat: Chat, dialogue: Dialogue) -> list[Example]:
    """Returns the chat up to each answer, with only that answer trained on, as a model meets it in use."""
    answers, examples = _answers(chat), []
    for count, number in enumerate(answers):
        start = chat._replace(messages=chat.messages[: number + 1])
        examples.append(dialogue.example(start, [number], done=answers[:count]))
    for number in range(answers[-1] + 1, len(chat.messages)):
        examples[-1].losses.append(Loss(UNANSWERED, f"message {number + 1} has no answer"))
    return examples
