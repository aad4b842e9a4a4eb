"""Leading the common calls of a `tokenizers.Tokenizer`, here called a backend, to bytemill.

The class cannot be subclassed, and DecodeStream and xgrammar take no look-alike, so the backend stays what
it is. Methods stored on it would make a cycle that tokenizers 0.22 never frees. So the class gets
descriptors, which hand every backend that was not accelerated its original method.
"""

import functools
from collections.abc import Callable
from contextlib import suppress
from types import MethodType
from typing import Any

from tokenizers import Encoding, Tokenizer
from tokenizers.normalizers import Sequence
from tokenizers.processors import PostProcessor

from bytemill.compat.encodings import encode_lazily, real
from bytemill.compat.twin import Link, Replacements
from bytemill.errors import Error

# Below this many ids, the original has decoded before we have checked that the backend is unchanged.
FEW_IDS = 48


class Detour:
    """A method that is `replacement` on an accelerated backend, and the original anywhere else."""

    def __init__(self, original: Any, replacement: Callable[..., Any]) -> None:
        self._original = original
        self._replacement = replacement

    def __get__(self, backend: Any, owner: type | None = None) -> Any:
        if backend is not None and "_bytemill" in backend.__dict__:
            return MethodType(self._replacement, backend)
        return self._original.__get__(backend, owner)


def attach(backend: Any) -> None:
    link = backend.__dict__.get("_bytemill") or Link()
    if link.twin_of(backend):
        _install()
        backend._bytemill = link


def encode(
    backend: Any,
    sequence: Any,
    pair: Any = None,
    is_pretokenized: Any = False,
    add_special_tokens: Any = True,
) -> Any:
    plain = pair is None and is_pretokenized is False
    if plain and (encodings := encode_lazily(backend, [sequence], add_special_tokens, "encode_batch")):
        return encodings[0]
    return Tokenizer.encode(backend, sequence, pair, is_pretokenized, add_special_tokens)


def _batch_encoder(name: str) -> Callable[..., Any]:
    def encode_batch(
        backend: Any, input: Any, is_pretokenized: Any = False, add_special_tokens: Any = True
    ) -> Any:
        if is_pretokenized is False and (
            encodings := encode_lazily(backend, input, add_special_tokens, name)
        ):
            return encodings
        return getattr(Tokenizer, name)(backend, input, is_pretokenized, add_special_tokens)

    return encode_batch


def decode(backend: Any, ids: Any, skip_special_tokens: Any = True) -> Any:
    if isinstance(ids, (list, tuple)) and len(ids) >= FEW_IDS:
        texts = _decoded(backend, [ids], skip_special_tokens)
        if texts:
            return texts[0]
    return Tokenizer.decode(backend, ids, skip_special_tokens)


def decode_batch(backend: Any, sequences: Any, skip_special_tokens: Any = True) -> Any:
    plain = isinstance(sequences, list | tuple) and set(map(type, sequences)) <= {list, tuple}
    texts = plain and _decoded(backend, sequences, skip_special_tokens)
    return texts or Tokenizer.decode_batch(backend, sequences, skip_special_tokens)


def _decoded(backend: Any, rows: Any, skip_special: Any) -> list[str] | None:
    twin = backend._bytemill.twin_of(backend, sum(map(len, rows)))
    if twin and twin.decodes and isinstance(skip_special, bool):
        with suppress(Error):  # The original skips an unknown id, and has its own errors for the rest.
            return [twin.tokenizer.decode(ids, skip_special=skip_special) for ids in rows]
    return None


def _reduce(backend: Any, protocol: int) -> tuple[Any, ...]:
    return revive, (backend.__getstate__(), backend._bytemill)


def revive(state: bytes, link: Link) -> Any:
    """Pickles name this function."""
    _install()
    backend = Tokenizer.from_buffer(state)
    backend._bytemill = link.copy()
    return backend


def _reporting(change: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a change to the vocabulary, which takes too long to look for on every call."""

    def changing(backend: Any, /, *arguments: Any, **options: Any) -> Any:
        try:
            return change(backend, *arguments, **options)
        finally:
            if link := backend.__dict__.get("_bytemill"):
                link.version += 1

    return changing


def _setting_normalizer(descriptor: Any) -> Callable[[Any, Any], None]:
    """A backend's own settings show every other change of normalizer, but not one Precompiled for another."""

    def state(backend: Any) -> object:
        with suppress(Exception):  # What tokenizers raises for a step written in Python, or there is none.
            return backend.normalizer.__getstate__()
        return None

    def set_normalizer(backend: Any, normalizer: Any) -> None:
        link = backend.__dict__.get("_bytemill")
        before = link and state(backend)
        descriptor.__set__(backend, normalizer)
        if link and state(backend) != before:
            link.version += 1

    return set_normalizer


def _counted(replace: Callable[..., None]) -> Callable[..., None]:
    def replacing(*arguments: Any) -> None:
        replace(*arguments)
        Replacements.count += 1

    return replacing


def _with_real_encodings(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        return function(*map(real, arguments), **{name: real(value) for name, value in options.items()})

    return call


@functools.cache
def _install() -> None:
    changes = ("add_tokens", "add_special_tokens", "train", "train_from_iterator", "__setstate__")
    replacements: dict[str, Callable[..., Any]] = {
        "encode": encode,
        "encode_batch": _batch_encoder("encode_batch"),
        "encode_batch_fast": _batch_encoder("encode_batch_fast"),
        "decode": decode,
        "decode_batch": decode_batch,
        "__reduce_ex__": _reduce,
        **{name: _reporting(getattr(Tokenizer, name)) for name in changes},
    }
    for name, replacement in replacements.items():
        setattr(Tokenizer, name, Detour(getattr(Tokenizer, name), replacement))
    model = Tokenizer.model
    Tokenizer.model = property(model.__get__, _reporting(model.__set__), doc=model.__doc__)
    normalizer = Tokenizer.normalizer
    Tokenizer.normalizer = property(
        normalizer.__get__, _setting_normalizer(normalizer), doc=normalizer.__doc__
    )
    Sequence.__setitem__ = _counted(Sequence.__setitem__)
    # All that takes an Encoding as an argument.
    Tokenizer.post_process = _with_real_encodings(Tokenizer.post_process)
    PostProcessor.process = _with_real_encodings(PostProcessor.process)
    Encoding.merge = staticmethod(_with_real_encodings(Encoding.merge))
