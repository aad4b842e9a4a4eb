"""The methods of an accelerated backend, each of which chooses between bytemill and the original.

`tokenizers.Tokenizer` cannot be subclassed, and DecodeStream and xgrammar accept no other class, so the
backend stays the object that it is. Bound methods stored on it would make a reference cycle that tokenizers
0.22 never frees. So the class itself gets descriptors, which give every other backend its original method.
"""

import functools
import sys
from collections.abc import Callable
from types import MethodType
from typing import Any

from tokenizers import Encoding, Tokenizer
from tokenizers.processors import PostProcessor

from bytemill.compat.backend import batch, retraining, whole_batches
from bytemill.compat.backend.encoding import encodings_of, real
from bytemill.compat.backend.original import Request
from bytemill.compat.backend.tracker import Tracker
from bytemill.compat.backend.truncation import StrideError
from bytemill.errors import Error
from bytemill.pickles import reduced

_ROW_TYPES = (list, tuple)


class _Method:
    """`replacement` on an accelerated backend, and the original anywhere else, the class included."""

    def __init__(self, original: Any, replacement: Callable[..., Any]) -> None:
        self._original = original
        self._replacement = replacement

    def __get__(self, backend: Any, owner: type | None = None) -> Any:
        if backend is not None and "_bytemill" in backend.__dict__:
            return MethodType(self._replacement, backend)
        return self._original.__get__(backend, owner)


def attach(backend: Any) -> str | None:
    """Accelerate a backend, or return why it is left as it is."""
    tracker = backend.__dict__.get("_bytemill") or Tracker()
    if tracker.snapshot(backend, warn=False) is None:
        return tracker.refusal
    _install()
    backend._bytemill = tracker
    return None


def unpickle(state: bytes, tracker: Tracker) -> Any:
    """Makes an accelerated backend. The pickles of 0.1 ask for this function, and for `Tracker`, by name."""
    _install()
    backend = Tokenizer.from_buffer(state)
    backend._bytemill = tracker.copy()
    return backend


def _reduce(backend: Any, protocol: int) -> tuple[Any, ...]:
    return reduced("tokenizers", backend.__getstate__(), backend._bytemill)


def _encode(
    backend: Any,
    sequence: Any,
    pair: Any = None,
    is_pretokenized: Any = False,
    add_special_tokens: Any = True,
) -> Any:
    if is_pretokenized is False and isinstance(sequence, str):
        inputs = [sequence if pair is None else (sequence, pair)]
        if encodings := _encode_fast(backend, "encode_batch", inputs, add_special_tokens):
            return encodings[0]
    return _encode_original(backend, "encode", sequence, pair, is_pretokenized, add_special_tokens)


def _batch_encoder(name: str) -> Callable[..., Any]:
    def encode_batch(
        backend: Any, input: Any, is_pretokenized: Any = False, add_special_tokens: Any = True
    ) -> Any:
        if type(input) is list and len(input) == 1 and type(input[0]) is whole_batches.StandIn:
            input[0].request = Request.read(backend, name, add_special_tokens)
            return input
        encodings = is_pretokenized is False and _encode_fast(backend, name, input, add_special_tokens)
        return encodings or _encode_original(backend, name, input, is_pretokenized, add_special_tokens)

    return encode_batch


def _encode_fast(backend: Any, name: str, inputs: Any, add_special_tokens: Any) -> list[Any] | None:
    encoded = batch.prepare(backend, inputs, Request.read(backend, name, add_special_tokens))
    if encoded is None or not encoded.encode(as_lists=True):
        return None
    encoded.counts["encode_fast"] += 1
    return encodings_of(encoded)


def _encode_original(backend: Any, name: str, *arguments: Any) -> Any:
    backend._bytemill.counts["encode_original"] += 1
    try:
        return getattr(Tokenizer, name)(backend, *arguments)
    except BaseException as error:  # A panic in Rust is no Exception, so a server would not survive it.
        has_stride = backend.truncation is not None and backend.truncation["stride"] > 0
        if has_stride and type(error).__name__ == "PanicException":
            raise StrideError(str(error)) from None
        raise


def _decode(backend: Any, ids: Any, skip_special_tokens: Any = True) -> Any:
    tracker = backend._bytemill
    if type(ids) in _ROW_TYPES and type(skip_special_tokens) is bool:
        snapshot = tracker.snapshot(backend, len(ids))
        if snapshot is not None and snapshot.can_decode:
            try:
                text = snapshot.decode(ids, skip_special_tokens)
            except Error:  # The original skips an unknown id, and has its own errors for the rest.
                pass
            else:
                tracker.counts["decode_fast"] += 1
                return text
    tracker.counts["decode_original"] += 1
    return Tokenizer.decode(backend, ids, skip_special_tokens)


def _decode_batch(backend: Any, sequences: Any, skip_special_tokens: Any = True) -> Any:
    tracker = backend._bytemill
    are_rows = type(sequences) in _ROW_TYPES and set(map(type, sequences)).issubset(_ROW_TYPES)
    if are_rows and type(skip_special_tokens) is bool:
        snapshot = tracker.snapshot(backend, sum(map(len, sequences)))
        if snapshot is not None and snapshot.can_decode:
            try:
                texts = [snapshot.decode(ids, skip_special_tokens) for ids in sequences]
            except Error:
                pass
            else:
                tracker.counts["decode_fast"] += 1
                return texts
    tracker.counts["decode_original"] += 1
    return Tokenizer.decode_batch(backend, sequences, skip_special_tokens)


def _with_real_encodings(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        return function(*map(real, arguments), **{name: real(value) for name, value in options.items()})

    return call


def _install() -> None:
    _replace_methods()
    if module := sys.modules.get("transformers.tokenization_utils_tokenizers"):  # transformers 5
        whole_batches.install(module.TokenizersBackend, "_encode_plus", "text")
        retraining.install(module.TokenizersBackend)
    elif module := sys.modules.get("transformers.tokenization_utils_fast"):
        whole_batches.install(
            module.PreTrainedTokenizerFast, "_batch_encode_plus", "batch_text_or_text_pairs"
        )
        retraining.install(module.PreTrainedTokenizerFast)


@functools.cache
def _replace_methods() -> None:
    replacements: dict[str, Callable[..., Any]] = {
        "encode": _encode,
        "encode_batch": _batch_encoder("encode_batch"),
        "encode_batch_fast": _batch_encoder("encode_batch_fast"),
        "decode": _decode,
        "decode_batch": _decode_batch,
        "__reduce_ex__": _reduce,
    }
    for name, replacement in replacements.items():
        setattr(Tokenizer, name, _Method(getattr(Tokenizer, name), replacement))
    # These are all that take an Encoding as an argument, and they accept only a real one.
    Tokenizer.post_process = _with_real_encodings(Tokenizer.post_process)
    PostProcessor.process = _with_real_encodings(PostProcessor.process)
    Encoding.merge = staticmethod(_with_real_encodings(Encoding.merge))
