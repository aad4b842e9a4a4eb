"""A tokenizer: what users ask of it, put to the engine and the decoder."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NoReturn, SupportsIndex, overload

import numpy as np

from bytemill import formats
from bytemill.errors import UnknownLetterError
from bytemill.runtime.engine import Engine, add_shortcuts, gathered, thread_count, utf8
from bytemill.runtime.options import ALLOW_ALL, PLAIN, AllowSpecial, Options, make_options, whole_text_stretch
from bytemill.runtime.tokens import NDArray, Tokens, as_list
from bytemill.tokenizer.cache_entries import StoredSpec, special_tokens_of, tables_of

# What a load from the cache and a first encode do not need is imported where it is used.
if TYPE_CHECKING:
    from bytemill.corpus import Documents
    from bytemill.runtime.conversation import Conversation
    from bytemill.runtime.decoding import Decoder, StreamDecoder
    from bytemill.runtime.decoding.ids import Ids
    from bytemill.spec import Spec

_set = object.__setattr__
# Up to this many characters, making the ids is quicker than only counting them.
_SHORT_TEXT = 4096


class Tokenizer:
    """Made by `load` or `train`. It is immutable, picklable, and safe across threads and forks.

    The constructor, `source`, and what is marked as internal are for bytemill's own modules, and may change
    in any release. The pickles of 0.1 call the constructor with a Spec.
    """

    __slots__ = (
        "__weakref__", "_decoder", "_drops", "_encoder", "_engine", "_first_made", "_ids_by_token", "_spec",
        "_usual_options", "special_tokens", "source",
    )  # fmt: skip
    special_tokens: Mapping[str, int]
    source: formats.Located | None  # Internal. The files that it was loaded from.
    _spec: Spec | StoredSpec
    _drops: bool
    _engine: Engine | None
    _encoder: object  # The engine's, which the shortcuts below borrow. So it is never replaced by another.
    _first_made: dict[str, Engine]
    _decoder: Decoder | None
    _ids_by_token: dict[bytes, int] | None
    _usual_options: dict[tuple[bool, bool], Options]

    def __init__(
        self,
        spec: Spec | StoredSpec,
        engine: Engine | None = None,
        source: formats.Located | None = None,
        drops: bool = False,
    ) -> None:
        _set(self, "_drops", drops)
        _set(self, "_spec", spec)
        _set(self, "special_tokens", MappingProxyType(special_tokens_of(spec)))
        _set(self, "_engine", engine)
        _set(self, "_encoder", engine and engine.encoder)
        _set(self, "_first_made", {})
        _set(self, "source", source)
        _set(self, "_decoder", None)
        _set(self, "_ids_by_token", None)
        _set(self, "_usual_options", {})

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("a Tokenizer is immutable")

    __delattr__ = __setattr__

    def __reduce__(self) -> tuple[Any, ...]:
        from msgspec import msgpack

        from bytemill.pickles import reduced

        return reduced("tokenizer", msgpack.encode(self.spec), *([True] if self._drops else []))

    def __deepcopy__(self, memo: object = None) -> Tokenizer:
        return self

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        return f"<Tokenizer of {self.vocab_size:,} ids, {len(self.special_tokens):,} of them special>"

    @property
    def spec(self) -> Spec:
        """Internal. One from the cache is decoded on first use."""
        if isinstance(spec := self._spec, StoredSpec):
            spec = spec.decode()
            _set(self, "_spec", spec)
        return spec

    @property
    def engine(self) -> Engine:
        """Internal. Made on first use. No lock guards that, since a fork could leave it locked."""
        if (engine := self._engine) is None:
            engine = self._first_made.setdefault("engine", Engine(tables_of(self.spec), drops=self._drops))
            _set(self, "_encoder", engine.encoder)
            _set(self, "_engine", engine)
        return engine

    def engine_on(self, device: str, threads: int | None) -> Engine:
        """Internal. Returns the engine for a device, ready for this many threads."""
        from bytemill.runtime.devices import card_number

        if (number := card_number(device)) is None:
            return self.engine
        from bytemill.runtime.gpu.engine import GpuEngine
        from bytemill.runtime.gpu.tables import refuse_unsupported
        from bytemill.runtime.gpu.workspaces import open_gpu

        if (name := f"cuda:{number}") not in self._first_made:
            refuse_unsupported(compiled := tables_of(self.spec))
            self._first_made.setdefault(name, GpuEngine(compiled, open_gpu(number), self._drops))
        open_gpu(number).make_room_for(thread_count(threads))
        return self._first_made[name]

    def unguarded(self) -> Tokenizer:
        """Internal. Returns one whose model may make special tokens of text, as in the reference library."""
        return Tokenizer(self._spec, self.engine.unguarded, self.source, self._drops)

    def dropping(self) -> Tokenizer:
        """Internal. Returns one that drops what it has no token for, as the reference library does."""
        engine = self.engine.dropping
        return self if engine is self._engine else Tokenizer(self._spec, engine, self.source, drops=True)

    @property
    def vocab_size(self) -> int:
        """One more than the greatest id."""
        return self.spec.vocab_size

    @property
    def bos_id(self) -> int | None:
        return self.token_id(self.spec.roles.bos or "")

    @property
    def eos_id(self) -> int | None:
        """The token that closes a document."""
        return self.token_id(self.spec.roles.eos or "")

    @property
    def pad_id(self) -> int | None:
        return self.token_id(self.spec.roles.pad or "")

    def token_id(self, token: str | bytes) -> int | None:
        """Returns the id of the added token or the model's token that is exactly this, if there is one."""
        data = utf8(token, self.spec.reference == "tiktoken")
        added = (token.id for token in self.spec.added_tokens if token.content.encode() == data)
        if (id := next(added, None)) is not None or not data:
            return id
        if (ids := self._ids_by_token) is None:
            ids = {token: id for id, token in enumerate(self.spec.model.tokens())}
            _set(self, "_ids_by_token", ids)
        return ids.get(data)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write tokenizer.json and tokenizer_config.json, and tokenizer.tiktoken if ranks can express it."""
        formats.save(self.spec, folder)

    def encode(
        self,
        text: str | bytes,
        *,
        allow_special: AllowSpecial = False,
        add_special_tokens: bool = False,
        limit: int | None = None,
        threads: int | None = None,
    ) -> NDArray[np.uint32]:
        """Returns a text's ids.

        `add_special_tokens` adds those of the post-processor, such as BOS. With `limit` there are at most
        that many ids, those included, and the rest of the text is not read.
        """
        if type(allow_special) is bool and not add_special_tokens and limit is None:  # Saves a call.
            options = ALLOW_ALL if allow_special else PLAIN
        else:
            options = self._options(allow_special, add_special_tokens, limit)
        engine = self._engine or self.engine
        guarded = allow_special is False or not options.unguarded
        encoder = engine.encoder if guarded else engine.unguarded_encoder or engine.unguarded.encoder
        ids = encoder.encode_prompt(text, options, False, 0) if threads is None else None
        if (
            ids is None
            and (ids := encoder.encode_prompt(text, options, False, thread_count(threads))) is None
        ):
            return engine.encode_text(text, options, limit, threads)
        return ids

    def encode_list(
        self,
        text: str | bytes,
        *,
        allow_special: AllowSpecial = False,
        add_special_tokens: bool = False,
        limit: int | None = None,
        threads: int | None = None,
    ) -> list[int]:
        """Returns the ids of `encode` as a list, faster than making one of the array."""
        if type(allow_special) is bool and not add_special_tokens and limit is None:  # Saves a call.
            options = ALLOW_ALL if allow_special else PLAIN
        else:
            options = self._options(allow_special, add_special_tokens, limit)
        engine = self._engine or self.engine
        guarded = allow_special is False or not options.unguarded
        encoder = engine.encoder if guarded else engine.unguarded_encoder or engine.unguarded.encoder
        ids = encoder.encode_prompt(text, options, True, 0) if threads is None else None
        if ids is None and (ids := encoder.encode_prompt(text, options, True, thread_count(threads))) is None:
            return as_list(engine.encode_text(text, options, limit, threads))
        return ids

    def count(
        self, text: str | bytes, *, allow_special: AllowSpecial = False, threads: int | None = None
    ) -> int:
        """Counts a text's ids, without keeping them."""
        if type(text) is str and len(text) < _SHORT_TEXT:
            try:
                return len(self.encode(text, allow_special=allow_special, threads=threads))
            except UnknownLetterError:  # A count loses no text.
                pass
        return len(self.engine.dropping.encode_texts([text], self._options(allow_special), threads, width=0))

    def encode_batch(
        self,
        documents: Documents,
        *,
        allow_special: AllowSpecial = False,
        add_special_tokens: bool = False,
        limit: int | None = None,
        threads: int | None = None,
        spans: Literal["char", "byte"] | None = None,
        device: str = "cpu",
    ) -> Tokens:
        """Encodes a `Corpus`, an Arrow string array or any iterable of texts. `limit` is per document.

        With `spans`, the result's `.spans` says where each token lies, as `encode_with_offsets` does. The
        `device` "cuda" or "cuda:N" gives the same ids from a GPU, without `limit` or `spans`.
        """
        options = self._options(allow_special, add_special_tokens, limit)
        if device == "cpu":
            engine = self.engine
        else:
            from bytemill.runtime.devices import refuse_on_gpu

            refuse_on_gpu(device, limit=limit, spans=spans)
            engine = self.engine_on(device, threads)
        if isinstance(documents, (list, tuple)):
            if spans is None:
                return Tokens(*gathered(engine.encode_texts(documents, options, threads)))
            from bytemill.runtime.offsets import locate_texts

            return Tokens(*locate_texts(engine, documents, options, spans, threads)[:3])
        from bytemill.runtime import batches  # A server is spared the corpus's readers.

        if allow_special and hasattr(documents, "with_special_tokens"):
            named = isinstance(allow_special, Collection)
            documents = documents.with_special_tokens(allow_special if named else self.special_tokens)
        if spans is None:
            return batches.encode_documents(engine, documents, options, threads)
        return Tokens(*batches.locate_documents(engine, documents, options, spans, threads)[:3])

    def encode_with_offsets(
        self,
        text: str | bytes,
        *,
        unit: Literal["char", "byte"] = "char",
        allow_special: AllowSpecial = False,
        add_special_tokens: bool = False,
    ) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
        """Returns the ids, and for each its (start, end) in the text, in characters or in bytes of UTF-8.

        In characters, a token that is part of one spans all of it. One that was added spans (0, 0).
        """
        from bytemill.runtime.offsets import locate_texts

        options = self._options(allow_special, add_special_tokens)
        found = locate_texts(self.engine, [text], options, unit, name="unit")
        return found.ids, found.spans.astype(np.int64)

    def chunk(self, text: str, max_tokens: int | None = None, *, overlap: int = 0) -> NDArray[np.int64]:
        """Returns the (start, end) of each chunk, in characters. Only white space lies outside every chunk.

        A chunk has at most `max_tokens` ids when it is encoded alone with `add_special_tokens`, with or
        without `allow_special`. It ends at the best break near that limit.
        Neighbours share at most `overlap` tokens. An embedding model's own limit is the default for
        `max_tokens`, and the most that it may be.
        """
        from bytemill.formats.embedding_limit import chunk_size
        from bytemill.runtime.chunks import chunk

        max_tokens = chunk_size(self.source, max_tokens)
        return chunk(self.engine, text, max_tokens, overlap, len(self.spec.before) + len(self.spec.after))

    def chunk_batch(
        self,
        texts: Iterable[str],
        max_tokens: int | None = None,
        *,
        overlap: int = 0,
        threads: int | None = None,
    ) -> list[NDArray[np.int64]]:
        """Returns what `chunk` gives for each of the texts. Threads share them out."""
        from bytemill.formats.embedding_limit import chunk_size
        from bytemill.runtime.chunks import chunk_batch

        return chunk_batch(self, texts, chunk_size(self.source, max_tokens), overlap=overlap, threads=threads)

    @overload
    def encode_chat(
        self,
        messages: Sequence[Mapping[str, Any]] | Mapping[str, Any],
        *,
        tools: Sequence[Mapping[str, Any]] | None = None,
        template: str | None = None,
        allow_special: AllowSpecial = False,
        allow_loss: Iterable[str] = (),
        each_turn: Literal[False] = False,
    ) -> tuple[NDArray[np.uint32], NDArray[np.bool_]]: ...

    @overload
    def encode_chat(
        self,
        messages: Sequence[Mapping[str, Any]] | Mapping[str, Any],
        *,
        tools: Sequence[Mapping[str, Any]] | None = None,
        template: str | None = None,
        allow_special: AllowSpecial = False,
        allow_loss: Iterable[str] = (),
        each_turn: Literal[True],
    ) -> list[tuple[NDArray[np.uint32], NDArray[np.bool_]]]: ...

    def encode_chat(
        self,
        messages: Sequence[Mapping[str, Any]] | Mapping[str, Any],
        *,
        tools: Sequence[Mapping[str, Any]] | None = None,
        template: str | None = None,
        allow_special: AllowSpecial = False,
        allow_loss: Iterable[str] = (),
        each_turn: bool = False,
    ) -> tuple[NDArray[np.uint32], NDArray[np.bool_]] | list[tuple[NDArray[np.uint32], NDArray[np.bool_]]]:
        """Returns a chat's ids, and a mask of what the assistant says and the tokens that end its turns.

        `messages` may also be a whole record. `template` is Jinja text, by default the model's, and
        `allow_special` is for what the messages spell. If the template leaves out a part of the chat, that is
        an `Error`, unless `allow_loss` names its kind. With `each_turn` it returns a list: for each answer,
        the chat up to there, with only that answer trained on.
        """
        from bytemill.tokenizer.chats import encode_chat

        examples = encode_chat(self, messages, tools, template, allow_special, allow_loss, each_turn)
        return examples if each_turn else examples[0]

    def conversation(self, *, allow_special: AllowSpecial = False) -> Conversation:
        """Makes an encoder for a text that grows at its end."""
        from bytemill.runtime.conversation import Conversation

        return Conversation(self, allow_special)

    def decode(self, ids: Ids, *, skip_special: bool = False) -> str:
        """Returns the ids' text. Bytes that are not UTF-8 become U+FFFD. An unknown id is an error."""
        return (self._decoder or self._new_decoder()).decode(ids, skip_special)

    def decode_bytes(self, ids: Ids, *, skip_special: bool = False) -> bytes:
        return (self._decoder or self._new_decoder()).decode_bytes(ids, skip_special)

    def token_bytes(self, id: SupportsIndex) -> bytes:
        """Returns the bytes of one token, as in the middle of a text."""
        return (self._decoder or self._new_decoder()).token_bytes(id)

    def token_sizes(self) -> NDArray[np.int64]:
        """Returns the number of bytes of each id's token, for bits per byte. A special token has 0."""
        sizes = np.fromiter(map(len, self.spellings()), np.int64)
        sizes[list(self.special_tokens.values())] = 0
        return sizes

    def spellings(self) -> list[bytes]:
        """Internal. Returns `token_bytes` for every id, and nothing for a gap in the ids."""
        return (self._decoder or self._new_decoder()).spellings()

    def stream_decoder(self, prompt: Ids = (), *, skip_special: bool = False) -> StreamDecoder:
        """Makes a decoder for ids that come one by one, after those of `prompt`."""
        return (self._decoder or self._new_decoder()).stream(prompt, skip_special)

    def _new_decoder(self) -> Decoder:
        from bytemill.runtime.decoding import Decoder

        _set(self, "_decoder", decoder := Decoder(self.spec))
        return decoder

    def _options(self, allow: AllowSpecial, add: bool = False, limit: int | None = None) -> Options:
        usual = limit is None and (allow is False or allow is True)
        if usual and (options := self._usual_options.get((allow is True, add))):
            return options
        before, after = (self.spec.before, self.spec.after) if add else ((), ())
        options = make_options(whole_text_stretch(allow, self.special_tokens), before, after, limit)
        if usual:
            self._usual_options[allow is True, add] = options
        return options


add_shortcuts(Tokenizer, "_encoder")


def unpickle(data: bytes, drops: bool = False) -> Tokenizer:
    from msgspec import msgpack

    from bytemill.spec import Spec

    return Tokenizer(msgpack.decode(data, type=Spec), drops=drops)
