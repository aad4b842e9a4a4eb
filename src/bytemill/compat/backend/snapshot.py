"""A bytemill tokenizer that equals a backend as it was at one moment."""

import copy
import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

import tokenizers

from bytemill.compat.backend.alignment import Aligner
from bytemill.compat.backend.templates import Template, read_template
from bytemill.errors import Error, TokenizerWarning, UnsupportedError
from bytemill.formats import from_json
from bytemill.formats.live import refuse_sampling
from bytemill.runtime.decoding import Decoder
from bytemill.runtime.engine import Engine
from bytemill.runtime.prefixes import PrefixCache
from bytemill.tokenizer import Tokenizer
from bytemill.tokenizer.cache_entries import tables_of

# Chains of decoders in which a token after the first adds the same text whatever came before it.
_TOKEN_BY_TOKEN = (
    ("ByteLevel",),
    ("Metaspace",),
    ("Replace", "ByteFallback", "Fuse"),
    ("Replace", "ByteFallback", "Fuse", "Strip"),
)


class Snapshot:
    def __init__(self, backend: Any, prefix_cache_bytes: int) -> None:
        try:
            self._json: bytes = backend.__getstate__()
        except Exception as error:
            raise UnsupportedError("a step written in Python is not supported") from error
        refuse_sampling(backend)
        with warnings.catch_warnings():
            # These warn of oddities in the file, which the original has too and does not mention.
            warnings.simplefilter("ignore", TokenizerWarning)
            spec = from_json(self._json, live=True)
        refusing = Engine(tables_of(spec), guarded=False, drops=False)
        engine = refusing.dropping
        self.tokenizer = Tokenizer(spec, engine, drops=True)
        usable = prefix_cache_bytes and engine.has_cuts
        self.prefixes = PrefixCache(engine, prefix_cache_bytes) if usable else None
        self.aligner = Aligner(backend, Tokenizer(spec, refusing))
        self._processor = copy.deepcopy(backend.post_processor)
        self._templates: dict[tuple[bool, bool], Template | None] = {}
        self._idle_backends: list[Any] = []
        self.can_decode = self._check_normalized_tokens(backend)
        kinds = tuple(getattr(step, "kind", "Replace") for step in spec.decoders or ())
        strips_end = any(getattr(step, "options", {}).get("stop") for step in spec.decoders or ())
        self._tokens_stand_alone = self.can_decode and kinds in _TOKEN_BY_TOKEN and not strips_end
        self._first_is_as_others = kinds == ("ByteLevel",)
        # The results of `token_texts`: with special tokens kept, and with them skipped.
        self.known_texts: tuple[dict[int, tuple[str, str]], ...] = ({}, {})

    @cached_property
    def decode(self) -> Callable[[Any, bool], str]:
        """Takes the ids, and whether to skip special tokens."""
        return Decoder(self.tokenizer.spec).decode

    def token_texts(self, id: int, skip_special: bool) -> tuple[str, str] | None:
        """Returns what a token spells after other text, and at the start: " the" and "the" for SentencePiece.

        None if that depends on its neighbours, as for a part of a character.
        """
        if not self._tokens_stand_alone:
            return None
        try:
            later = first = self.decode([id], skip_special)
            if not self._first_is_as_others:
                later = self.decode([id, id], skip_special)[len(first) :]
        except Error:
            return None
        if not first or "\ufffd" in first:
            return None
        self.known_texts[skip_special][id] = later, first
        return later, first

    def template(self, is_pair: bool, add_special_tokens: bool) -> Template | None:
        key = is_pair, add_special_tokens
        if key not in self._templates:
            self._templates[key] = read_template(self._processor, *key)
        return self._templates[key]

    def _check_normalized_tokens(self, backend: Any) -> bool:
        """Refuse a backend that finds other added tokens than we do. Return whether it decodes them alike.

        The releases differ on added tokens with `normalized=True`. tokenizers 0.22 matches them by the
        normalizer that was set when they were added, and only 0.23 decodes them in their normalized form.
        """
        added = {token.id: token.content for token in self.tokenizer.spec.added_tokens if token.normalized}
        allow = not backend.encode_special_tokens
        for id, content in added.items():
            try:
                found = id in tokenizers.Tokenizer.encode(backend, content, add_special_tokens=False).ids
            except Exception:  # The backend's truncation may be one that fails on a single text.
                found = False
            if found != (id in self.tokenizer.encode_list(content, allow_special=allow)):
                raise UnsupportedError(f"the normalizer has changed since the token {content!r} was added")
        ids = [*added] * 2  # Twice, since a decoder may spell the first token differently.
        return not ids or bool(self.decode(ids, False) == tokenizers.Tokenizer.decode(backend, ids, False))

    def take_backend(self) -> Any:
        """Returns a plain backend that equals this snapshot, for the caller alone until `return_backend`.

        No lock guards the idle one, since a fork could leave it locked.
        """
        try:
            return self._idle_backends.pop()
        except IndexError:
            return tokenizers.Tokenizer.from_buffer(self._json)

    def return_backend(self, backend: Any) -> None:
        self._idle_backends = [backend]
