"""The digests that are stored in users' files, and the encoding that they are taken of.

A manifest names its tokenizer by a digest, and an unfinished job is found again by one. If such a digest
changed between releases, those files would be orphaned. So no digest is taken of a struct as it happens to be
laid out, but of this plain data:

- A struct is a map. A part of a tokenizer starts with "type", its tag: the name of its class, but "Model"
  for Bpe.
- The fields that `LAYOUTS` lists as `always` follow, in that order, whatever their values.
- A field that is listed as `later` follows those, unless it has the value listed with it. That is the value
  with which the struct means what it meant before it had the field.
- A tuple is an array, and everything else is itself.

That data is written as MessagePack, in the shortest form of each value, or as JSON without white space and
with bytes in base64. `Strip(True, False)` is `{"type":"Strip","left":true,"right":false}`.

A new kind of step or model gets a layout of its own, and a new field goes into `later` or `ignored`.
Nothing that has been released may change. tests/released/test_digests.py checks both.
"""

import functools
import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import xxhash
from msgspec import Struct

from bytemill.spec import Part, Spec


class Layout(NamedTuple):
    """How the fields of one struct are encoded. `always` and `ignored` are names, with spaces between."""

    always: str = ""
    later: Mapping[str, object] = {}
    ignored: str = ""


# By the name of the class.
LAYOUTS = {
    # The ignored fields have no bearing on the ids of a document in a shard.
    "Spec": Layout(
        "model normalizers splitters added_tokens", ignored="reference before after decoders roles extras"
    ),
    # Models.
    "Bpe": Layout(
        "token_data token_bounds merge_data byte_level ignore_merges unmatchable byte_fallback unknown "
        "fuse_unknown continuing_prefix end_of_word_suffix"
    ),
    "WordLevel": Layout("token_data token_bounds byte_level unmatchable unknown"),
    "WordPiece": Layout(
        "token_data token_bounds byte_level unmatchable unknown continuing_prefix longest_word"
    ),
    "Unigram": Layout(
        "token_data token_bounds byte_level unmatchable unknown score_data byte_fallback sentencepiece "
        "unused user_defined"
    ),
    "AddedToken": Layout("id content special normalized verbatim lstrip rstrip single_word"),
    "Pattern": Layout("source dialect"),
    # Normalizers.
    "UnicodeForm": Layout("form", later={"tokenizers1": False}),
    "Lowercase": Layout(later={"tokenizers1": False}),
    "Prepend": Layout("text"),
    "Replace": Layout("pattern content"),
    "Strip": Layout("left right"),
    "BertNormalizer": Layout(
        "clean_text handle_chinese_chars strip_accents lowercase",
        later={"llama_cpp": False, "tokenizers1": False},
    ),
    "StripAccents": Layout(),
    "Nmt": Layout(),
    "Precompiled": Layout("charsmap"),
    "SentencePieceRules": Layout("charsmap kept"),
    # Splitters.
    "Split": Layout("pattern behavior invert"),
    "ByteSplit": Layout("pattern behavior invert"),
    "PrefixSpace": Layout(),
    "Metaspace": Layout("replacement prepend split"),
    # The records of jobs. A field that is not listed counts as `later`, with its default as the value.
    "Settings": Layout("separator field on_error encoding format", ignored="field_chosen special_tokens"),
    "Job": Layout("version tokenizer_digest vocab_size format dtype eot eot_id shard_size settings inputs"),
    "Shard": Layout("name tokens documents continues files"),
    "Checksum": Layout("size xxh128"),
}


def tokenizer_digest(spec: Spec) -> str:
    """Names the parts of a tokenizer that decide its ids, in a manifest.

    It is the SHA-256 of a MessagePack array: the Spec's `always` fields, and then a map of its `later`
    fields if there are any.
    """
    fields = _fields(spec)
    parts = [fields.pop(name) for name in LAYOUTS["Spec"].always.split()]
    return hashlib.sha256(msgspec.msgpack.encode([*parts, fields] if fields else parts)).hexdigest()


def splitting_digest(spec: Spec) -> str:
    """Names the steps that split text into pieces, in a tally: the `key` of normalizers and splitters."""
    return key(spec.normalizers, spec.splitters)


def key(*parts: Any) -> str:
    """Names a job or a work unit: the 128-bit XXH3 of the parts as a JSON array."""
    return xxhash.xxh3_128_hexdigest(stable_json(parts))


def stable_json(value: Any) -> bytes:
    """Returns the JSON to take a digest of."""
    return msgspec.json.encode(_plain(value))


def _plain(value: Any) -> Any:
    if type(value) in (str, int):  # A corpus of many files has millions.
        return value
    if isinstance(value, Part):
        return {"type": value.__struct_config__.tag} | _fields(value)
    if isinstance(value, Struct):
        return _fields(value)
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    return value


def _fields(struct: Struct) -> dict[str, Any]:
    layout = LAYOUTS[type(struct).__name__]
    names, later = layout.always.split(), dict(layout.later)
    if unlisted := set(struct.__struct_fields__) - {*names, *later, *layout.ignored.split()}:
        later |= {name: default for name, default in _defaults(type(struct)).items() if name in unlisted}
    names += [name for name, usual in later.items() if getattr(struct, name) != usual]
    return {name: _plain(getattr(struct, name)) for name in names}


@functools.cache
def _defaults(kind: type[Struct]) -> dict[str, object]:
    return {
        field.name: field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        for field in msgspec.structs.fields(kind)
    }
