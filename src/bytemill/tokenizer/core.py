"""A tokenizer: what users ask of it, put to the engine and the decoder."""

import operator
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NoReturn, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from bytemill import _kernels, formats
from bytemill.errors import Error, InvalidTextError
from bytemill.runtime.engine import EVERYWHERE, Engine, Stretch, gathered, thread_count
from bytemill.runtime.tokens import Tokens
from bytemill.spec import Spec

if TYPE_CHECKING:
    from bytemill.corpus import Documents
    from bytemill.runtime.conversation import Conversation
    from bytemill.runtime.decoding import Decoder, StreamDecoder
    from bytemill.runtime.decoding.ids import Ids

# Whether text that spells a special token becomes that token: for none, for all, or for those named.
AllowSpecial = bool | Collection[str]
_LISTED_AT_ONCE = 1 << 14
_BATCH_SIZE = 32 << 20
_ID = np.dtype(np.uint32)
_PLAIN = _kernels.Options([], (), (), None)
_set = object.__setattr__


class Tokenizer:
    """Made by `load` or `train`. It is immutable, picklable, and safe across threads and forks.

    The constructor, `spec` and `engine` are for bytemill's own modules, and may change in any release.
    """

    __slots__ = (
        "__weakref__", "_decoder", "_engine", "_ids_by_token", "_usual_options", "spec", "special_tokens",
    )  # fmt: skip
    spec: Spec
    special_tokens: Mapping[str, int]
    _engine: Engine | None
    _decoder: "Decoder | None"
    _ids_by_token: dict[bytes, int] | None
    _usual_options: dict[tuple[bool, bool], _kernels.Options]

    def __init__(self, spec: Spec, engine: Engine | None = None) -> None:
        if not isinstance(spec, Spec):
            raise TypeError("a Tokenizer is made by bytemill.load or bytemill.train")
        special = {token.content: token.id for token in spec.added_tokens if token.special}
        _set(self, "spec", spec)
        _set(self, "special_tokens", MappingProxyType(special))
        _set(self, "_engine", engine)
        _set(self, "_decoder", None)
        _set(self, "_ids_by_token", None)
        _set(self, "_usual_options", {})

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("a Tokenizer is immutable")

    __delattr__ = __setattr__

    def __reduce__(self) -> tuple[Any, ...]:
        return Tokenizer, (self.spec,)

    def __deepcopy__(self, memo: object = None) -> "Tokenizer":
        return self

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        return f"<Tokenizer of {self.vocab_size:,} ids, {len(self.special_tokens):,} of them special>"

    @property
    def engine(self) -> Engine:
        """Internal. Compiled on first use. No lock guards that, since a fork could leave it locked."""
        if (engine := self._engine) is None:
            from bytemill.runtime.compiling import compile_spec

            _set(self, "_engine", engine := Engine(compile_spec(self.spec)))
        return engine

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
        """The id of the added token or the model's token that is exactly this, if there is one."""
        data = self._utf8(token)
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
        """A text's ids.

        `add_special_tokens` adds those of the post-processor, such as BOS. With `limit` there are at most
        that many ids, those included, and the rest of the text is not read.
        """
        plain = allow_special is False and not add_special_tokens and limit is None  # Saves a call.
        options = _PLAIN if plain else self._options(allow_special, add_special_tokens, limit)
        if threads is not None:
            thread_count(threads)
        if (data := (self._engine or self.engine).encoder.encode_short(text, options, False)) is not None:
            return np.frombuffer(data, _ID)
        if limit is not None and isinstance(text, str) and not text.isascii():
            # Python would make UTF-8 of it all.
            size = 1024 + 8 * limit
            while size < len(text):
                start = text[:size].encode("utf-8", "surrogatepass")
                opening = start[: self.engine.last_cut(np.frombuffer(start, np.uint8)) or 0]
                ids = gathered(self._encode_all([opening.decode("utf-8", "surrogatepass")], options, 1))[0]
                if len(ids) == limit:
                    return ids
                size *= 4
        return gathered(self._encode_all([text], options, threads))[0]

    def encode_list(
        self,
        text: str | bytes,
        *,
        allow_special: AllowSpecial = False,
        add_special_tokens: bool = False,
        limit: int | None = None,
        threads: int | None = None,
    ) -> list[int]:
        """As `encode`, but a list, and faster than making one of the array."""
        plain = allow_special is False and not add_special_tokens and limit is None  # Saves a call.
        options = _PLAIN if plain else self._options(allow_special, add_special_tokens, limit)
        if threads is not None:
            thread_count(threads)
        if (ids := (self._engine or self.engine).encoder.encode_short(text, options, True)) is not None:
            return ids
        array = self.encode(
            text,
            allow_special=allow_special,
            add_special_tokens=add_special_tokens,
            limit=limit,
            threads=threads,
        )
        return _kernels.to_lists(array, np.array([0, len(array)]))[0]

    def count(
        self, text: str | bytes, *, allow_special: AllowSpecial = False, threads: int | None = None
    ) -> int:
        """How many ids a text has, without keeping them."""
        return len(self._encode_all([text], self._options(allow_special), threads, width=0))

    def encode_batch(
        self,
        documents: "Documents",
        *,
        allow_special: AllowSpecial = False,
        add_special_tokens: bool = False,
        limit: int | None = None,
        threads: int | None = None,
    ) -> Tokens:
        """The ids of a `Corpus`, an Arrow string array or any iterable of texts. `limit` is per document."""
        options = self._options(allow_special, add_special_tokens, limit)
        if isinstance(documents, (list, tuple)):
            return Tokens(*gathered(self._encode_all(documents, options, threads)))
        from bytemill.corpus import Corpus, as_batches, is_columnar

        batches = as_batches(documents, self.engine if limit is None else None, size=_BATCH_SIZE)
        if not is_columnar(documents):
            return Tokens(*gathered(self._encode_all(documents, options, threads)))
        output, threads, done = _kernels.Output(4), thread_count(threads), 0
        corpus = documents if isinstance(documents, Corpus) else None
        if corpus and limit is None:
            output.reserve(min((corpus.size or 0) // 2, 1 << 29))
        for batch in batches:
            try:
                self.engine.encoder.encode(batch, options, threads, output)
            except InvalidTextError as error:
                in_array = InvalidTextError(done + error.document, error.offset)
                raise corpus.explain(error, batch) if corpus else in_array from None
            if batch.unfinished:
                output.drop_last_offset()
            done += len(batch)
        return Tokens(*gathered(output))

    def encode_with_offsets(
        self,
        text: str | bytes,
        *,
        unit: Literal["char", "byte"] = "char",
        allow_special: AllowSpecial = False,
        add_special_tokens: bool = False,
    ) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
        """The ids, and for each its (start, end) in the text, in characters or in bytes of UTF-8.

        In characters, a token that is part of one spans all of it. One that was added spans (0, 0).
        """
        if unit not in ("char", "byte"):
            raise Error(f"unit must be 'char' or 'byte', not {unit!r}")
        data = self._utf8(text)
        found = self.engine.encoder.trace([data], self._options(allow_special))
        ids, spans = np.frombuffer(found[0], np.uint32), np.frombuffer(found[1], np.int64).reshape(-1, 2)
        if unit == "char" and not data.isascii():
            begun = np.cumsum(np.frombuffer(data, np.uint8) & 0xC0 != 0x80)
            spans = np.column_stack([begun[spans[:, 0]] - 1, begun[spans[:, 1] - 1]])
            if isinstance(text, str) and begun[-1] < len(text):  # Pairs of surrogates became one character.
                seconds = [pair.start() + 1 for pair in re.finditer("[\ud800-\udbff][\udc00-\udfff]", text)]
                spans = np.delete(np.arange(len(text) + 1), seconds)[spans]
        if add_special_tokens:
            before, after = (np.array(added, np.uint32) for added in (self.spec.before, self.spec.after))
            return np.concatenate([before, ids, after]), np.pad(spans, ((len(before), len(after)), (0, 0)))
        return ids, spans

    def encode_chat(
        self,
        messages: Sequence[Mapping[str, Any]],
        *,
        tools: Sequence[Mapping[str, Any]] | None = None,
        template: str | None = None,
        allow_special: AllowSpecial = False,
    ) -> tuple[NDArray[np.uint32], NDArray[np.bool_]]:
        """A chat's ids, and a mask of what the assistant says and the tokens that end its turns.

        `template` is Jinja text, by default the model's. `allow_special` is for what the messages spell.
        """
        from bytemill.tokenizer.chats import encode_chat

        return encode_chat(self, messages, tools, template, allow_special)

    def conversation(self, *, allow_special: AllowSpecial = False) -> "Conversation":
        """An encoder for a text that grows at its end."""
        from bytemill.runtime.conversation import Conversation

        return Conversation(self, allow_special)

    def decode(self, ids: "Ids", *, skip_special: bool = False) -> str:
        """Bytes that are not UTF-8 become U+FFFD. An unknown id is an error."""
        return (self._decoder or self._new_decoder()).decode(ids, skip_special)

    def decode_bytes(self, ids: "Ids", *, skip_special: bool = False) -> bytes:
        return (self._decoder or self._new_decoder()).decode_bytes(ids, skip_special)

    def token_bytes(self, id: SupportsIndex) -> bytes:
        """The bytes of one token, as in the middle of a text."""
        return (self._decoder or self._new_decoder()).token_bytes(id)

    def stream_decoder(self, prompt: "Ids" = (), *, skip_special: bool = False) -> "StreamDecoder":
        """A decoder for ids that come one by one, after those of `prompt`."""
        return (self._decoder or self._new_decoder()).stream(prompt, skip_special)

    def _utf8(self, text: str | bytes) -> bytes:
        """A text as the engine reads it. tiktoken mends lone surrogates; for others they stay invalid."""
        if not isinstance(text, str | bytes):
            raise TypeError(f"a text must be str or bytes, not {type(text).__name__}")
        if isinstance(text, bytes):
            return text
        if self.spec.reference == "tiktoken" and not text.isascii():
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return text.encode("utf-8", "surrogatepass")

    def _stretch(self, allow_special: AllowSpecial) -> Stretch:
        """What the engine makes of `allow_special`."""
        if isinstance(allow_special, str | bytes):
            raise TypeError("allow_special takes True, False or a collection of tokens, not one string")
        if not isinstance(allow_special, Iterable):
            return EVERYWHERE, bool(allow_special), ()
        try:
            return EVERYWHERE, False, sorted({self.special_tokens[name] for name in allow_special})
        except KeyError as error:
            raise Error(f"allow_special: {error} is not one of the tokenizer's special tokens") from None

    def _new_decoder(self) -> "Decoder":
        from bytemill.runtime.decoding import Decoder

        _set(self, "_decoder", decoder := Decoder(self.spec))
        return decoder

    def _options(self, allow: AllowSpecial, add: bool = False, limit: int | None = None) -> _kernels.Options:
        usual = limit is None and (allow is False or allow is True)
        if usual and (options := self._usual_options.get((allow is True, add))):
            return options
        before, after = (self.spec.before, self.spec.after) if add else ((), ())
        if limit is not None:
            if operator.index(limit) < len(before + after):
                raise Error(f"limit must be at least {len(before + after)}, not {limit}")
            limit = min(limit - len(before + after), 2**62)
        stretch = self._stretch(allow)
        options = _kernels.Options([stretch] if stretch[1] or stretch[2] else [], before, after, limit)
        if usual:
            self._usual_options[allow is True, add] = options
        return options

    def _encode_all(
        self, texts: Iterable[str | bytes], options: _kernels.Options, threads: int | None, width: int = 4
    ) -> _kernels.Output:
        encode, threads = self.engine.encoder.encode, thread_count(threads)
        output, remaining, done = _kernels.Output(width), iter(texts), 0
        while group := list(islice(remaining, _LISTED_AT_ONCE)):
            try:
                try:
                    encode(group, options, threads, output)
                except InvalidTextError:
                    output.rewind(done)
                    encode([self._utf8(text) for text in group], options, threads, output)
            except InvalidTextError as error:
                raise InvalidTextError(done + error.document, error.offset) from None
            except TypeError as error:
                index = next(i for i, text in enumerate(group) if not isinstance(text, str | bytes))
                raise TypeError(f"document {done + index}: {error}") from None
            done += len(group)
        return output
