"""What a tokenizer gives to the code that renders and encodes chats."""

import warnings
from collections.abc import Iterable, Mapping
from datetime import date
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from bytemill.chats.encoding import ChatEncoder, Offsets
from bytemill.chats.losses import EARLIER_REASONING, UNANSWERED, describe, read_kinds
from bytemill.chats.messages import MessageReader, read_tools
from bytemill.chats.records import Chat, read_chat
from bytemill.chats.rendering import ChatSettings, Rendered, Renderer
from bytemill.corpus.batch import Batch
from bytemill.corpus.buffers import borrow
from bytemill.errors import Error, TokenizerWarning, UnknownLetterError
from bytemill.formats.extras import Extras, named_tokens
from bytemill.runtime.offsets import locate_texts
from bytemill.runtime.options import ALLOW_ALL, EVERYWHERE, PLAIN, Options, Stretch, whole_text_stretch
from bytemill.spec import Roles

if TYPE_CHECKING:
    from bytemill.tokenizer import AllowSpecial, Tokenizer

_encoders: "WeakKeyDictionary[Tokenizer, dict[bool, ChatEncoder]]" = WeakKeyDictionary()
_renderers: "WeakKeyDictionary[Tokenizer, dict[object, Renderer]]" = WeakKeyDictionary()
_MOST_RENDERERS = 16
# Bytes of text. Freeing a batch's own memory would hold the GIL for half a millisecond.
_WORTH_A_BUFFER = 1 << 18
_ANYWHERE: Stretch = (EVERYWHERE, True, ())


def chat_settings(
    tokenizer: "Tokenizer",
    template: str | None,
    allow_special: "AllowSpecial",
    day: date,
    allow_loss: Iterable[str] = (),
    each_turn: bool = False,
) -> ChatSettings:
    """Returns all that decides a chat's text. `template` is Jinja, or the name of one of the model's."""
    if not isinstance(template, str | None):
        raise TypeError(f"a chat template is Jinja text, not {type(template).__name__}")
    roles, config = tokenizer.spec.roles, Extras.of(tokenizer.spec).config
    listed = config.get("chat_template")
    named = {entry["name"]: entry["template"] for entry in listed} if isinstance(listed, list) else {}
    if template is not None and template not in named and "{" not in template:
        raise Error(
            f"the chat template {template[:80]!r} is neither Jinja text nor the name of one of the model's "
            "templates; if it names a file, give that file's text"
        )
    _, every, ids = whole_text_stretch(allow_special, tokenizer.special_tokens)
    special = tokenizer.special_tokens
    guards, control = sanitizes(tokenizer) and not every, config.get("chat_control_tokens")
    added = [token.content for token in tokenizer.spec.added_tokens if not token.special] if guards else []
    return ChatSettings(
        roles.chat_template if template is None else named.get(template, template),
        named.get("tool_use") if template is None else None,
        tuple(named_tokens(tokenizer.spec).items()),
        tuple(special),
        tuple(token for token, id in special.items() if every or id in ids),
        ((tokenizer.bos_id in tokenizer.spec.before and roles.bos) or "", roles.eos or ""),
        day,
        read_kinds(allow_loss),
        bool(each_turn),
        tuple(added if control is None else ()),
        tuple(token for token in added if token in (control or ())),
    )


def sanitizes(tokenizer: "Tokenizer") -> bool:
    """Returns whether the model asks that no message can spell a token of its template."""
    return bool(Extras.of(tokenizer.spec).config.get("sanitize_control_tokens"))


class _ChatEngine:
    """A tokenizer's engine and decoder, as `chats.encoding.Engine` describes them."""

    def __init__(self, tokenizer: "Tokenizer", allows_all: bool) -> None:
        """Unless it `allows_all`, a special token is only ever made of its very spelling."""
        decoder = tokenizer._decoder or tokenizer._new_decoder()
        self._engine, self.table = tokenizer.engine, decoder.table
        self._spec, self._make = tokenizer.spec, type(tokenizer)
        self._allows_all = allows_all
        loose = [token for token in self._spec.added_tokens if token.special and token.normalized]
        self._normalized = {} if allows_all else {token.id: token.content.encode() for token in loose}

    def encode(self, data: bytearray, bounds: Offsets) -> tuple[NDArray[np.uint32], Offsets]:
        batch = Batch(np.frombuffer(data, np.uint8), bounds[:-1], bounds[1:])
        out = borrow(4 * len(data)) if len(data) > _WORTH_A_BUFFER else None
        allowed = self._allows_all or [_ANYWHERE]
        try:
            return self._engine.encode_flat(batch, threads=1, allow_special=allowed, out=out)
        except UnknownLetterError as error:
            raise _in_a_chat(error, data, int(bounds[error.document]) + error.offset) from None

    def trace(self, text: bytes, spelled: list[int]) -> tuple[NDArray[np.uint32], Offsets]:
        stretches: list[Stretch] = []
        for place in spelled:
            if place > (stretches[-1][0] if stretches else 0):
                stretches.append((place, True, ()))
            stretches.append((place + 1, False, ()))
        options = ALLOW_ALL if self._allows_all else Options([*stretches, _ANYWHERE], (), (), None)
        try:
            found = locate_texts(self._engine, [text], options, "byte", threads=1)
        except UnknownLetterError as error:
            raise _in_a_chat(error, text, error.offset) from None
        # A normalizer can make a token of a message's text, as lower case does of `</S>`.
        made = set(spelled)
        for number in np.flatnonzero(np.isin(found.ids, list(self._normalized))) if self._normalized else ():
            start, end = found.spans[number].tolist()
            if self._normalized[int(found.ids[number])] not in (said := text[start:end]):
                made.add(end - len(said.lstrip()))
        if len(made) > len(set(spelled)):
            return self.trace(text, sorted(made))
        return found.ids, found.spans.astype(np.int64)

    def trace_plain(self, text: bytes) -> tuple[NDArray[np.uint32], Offsets]:
        found = locate_texts(self._plain.engine.dropping, [text], PLAIN, "byte", threads=1)
        return found.ids, found.spans.astype(np.int64)

    @cached_property
    def _plain(self) -> "Tokenizer":
        return self._make(structs.replace(self._spec, added_tokens=(), before=(), after=(), roles=Roles()))


def _in_a_chat(error: UnknownLetterError, text: bytes | bytearray, place: int) -> Error:
    """Names the place by the words around it, since the rendered text is in no file."""
    near = text[max(0, place - 30) : place + 30].decode(errors="ignore")
    return Error(f"in the chat that has {near!r}, {error.cause}")


def chat_encoder(tokenizer: "Tokenizer", allows_all: bool = False) -> ChatEncoder:
    """Returns the tokenizer's encoder of chats. `allows_all` is for `allow_special=True`."""
    encoders = _encoders.setdefault(tokenizer, {})
    if allows_all not in encoders:
        engine = _ChatEngine(tokenizer, allows_all)
        encoders[allows_all] = ChatEncoder(tokenizer.spec, engine, sanitizes(tokenizer))
    return encoders[allows_all]


def encode_chat(
    tokenizer: "Tokenizer",
    messages: Any,
    tools: Any,
    template: str | None,
    allow_special: "AllowSpecial",
    allow_loss: Iterable[str],
    each_turn: bool,
) -> list[tuple[NDArray[np.uint32], NDArray[np.bool_]]]:
    """Returns the ids and the mask of each example that a chat gives."""
    _, every, ids = whole_text_stretch(allow_special, tokenizer.special_tokens)
    renderers, day = _renderers.setdefault(tokenizer, {}), date.today()
    kinds = read_kinds(allow_loss) if allow_loss else frozenset()
    if (renderer := renderers.get(key := (template, every, tuple(ids), day, kinds, each_turn))) is None:
        if len(renderers) >= _MOST_RENDERERS:
            renderers.clear()
        settings = chat_settings(tokenizer, template, allow_special, day, kinds, each_turn)
        renderer = renderers[key] = Renderer(settings)
    if isinstance(messages, Mapping):
        chat = read_chat(
            {**messages, "functions": messages.get("tools"), "tools": tools} if tools else dict(messages)
        )
    else:
        reader = MessageReader()
        chat = Chat(reader.read(messages), (tools and read_tools(tools)) or None, lost=reader.lost)
    rendered = Rendered()
    renderer.add(chat, rendered)
    for kind in (EARLIER_REASONING, UNANSWERED):
        if kind in rendered.lost:
            warnings.warn(describe(kind, rendered.lost[kind]), TokenizerWarning, stacklevel=3)
    all_ids, mask, ends = chat_encoder(tokenizer, every).encode(rendered)
    return [(all_ids[start:end], mask[start:end]) for start, end in pairwise([0, *ends.tolist()])]
