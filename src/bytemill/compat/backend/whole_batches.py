"""Filling a `BatchEncoding` a field at a time.

transformers reads a batch's Encodings one by one into lists, and makes its tensors from those. That takes
several times as long as bytemill takes to encode them. So for a batch, its own code is called with one
stand-in instead. That checks the arguments, sets the backend's options and shows which fields are wanted, as
the installed release does it. The real texts' fields are then put into the result.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

from bytemill.compat.backend import batch
from bytemill.compat.backend.columns import KEYS, columns
from bytemill.compat.backend.original import Request

# A smaller batch gains less than the extra call costs.
_FEWEST_ROWS = 8
_FEWEST_ROWS_WITH_OFFSETS = 3


class StandIn(str):
    """An empty text. An accelerated backend notes the request here, and gives it back as its own encoding."""

    request: Request | None = None
    ids = type_ids = attention_mask = special_tokens_mask = offsets = ()
    overflowing = n_sequences = None


@functools.cache
def install(base: Any, name: str, keyword: str) -> None:
    """Gives the method `name`, which takes the inputs as `keyword`, a fast path for batches."""
    if (original := vars(base).get(name)) is None:
        return

    @functools.wraps(original)
    def method(tokenizer: Any, /, *arguments: Any, **options: Any) -> Any:
        inputs = options.get(keyword)
        fewest = _FEWEST_ROWS_WITH_OFFSETS if options.get("return_offsets_mapping") else _FEWEST_ROWS
        if type(inputs) is list and len(inputs) >= fewest and not arguments:
            reads_as_usual = type(tokenizer)._convert_encoding is base._convert_encoding
            if reads_as_usual and (result := _encode(tokenizer, original, keyword, options)) is not None:
                return result
        return original(tokenizer, *arguments, **options)

    setattr(base, name, method)


def _encode(tokenizer: Any, original: Callable[..., Any], keyword: str, options: dict[str, Any]) -> Any:
    backend, inputs, seconds = tokenizer._tokenizer, options[keyword], options.get("text_pair")
    tensors = options.get("return_tensors")
    if "_bytemill" not in getattr(backend, "__dict__", ()) or tensors not in (None, "np", "pt"):
        return None
    if options.get("is_split_into_words"):
        return None
    stand_in = StandIn()
    replaced = {keyword: [stand_in], "return_tensors": None}
    if seconds is not None:
        if type(seconds) is not list or len(seconds) != len(inputs):
            return None
        inputs, replaced["text_pair"] = list(zip(inputs, seconds, strict=True)), None
    result = original(tokenizer, **options | replaced)
    if stand_in.request is None or not set(result) <= KEYS:
        return None
    encoded = batch.prepare(backend, inputs, stand_in.request)
    if encoded is None or (found := columns(encoded, list(result), as_arrays=bool(tensors))) is None:
        return None
    encoded.counts["encode_fast"] += 1
    data, encodings = found
    longest = max(data["input_ids"], key=len) if tensors is None else data["input_ids"][0]
    tokenizer._eventual_warn_about_too_long_sequence(
        longest, options.get("max_length"), options.get("verbose", True)
    )
    if tensors == "pt" and "torch" in sys.modules:
        data = {key: sys.modules["torch"].as_tensor(values) for key, values in data.items()}
    return type(result)(data, encodings, tensor_type=tensors)
