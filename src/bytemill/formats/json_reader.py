"""tokenizer.json to a Spec, as tokenizers 0.23 reads it."""

from collections.abc import Sequence

import msgspec
import numpy as np
from msgspec import Raw, Struct, structs

from bytemill import vocabulary
from bytemill._kernels import TokenizerJson
from bytemill.errors import Error, UnsupportedError
from bytemill.formats import json_steps
from bytemill.formats.config import Config, ListedToken, Warn, token_fields, unheard
from bytemill.formats.extras import Extras
from bytemill.formats.json_steps import Json
from bytemill.formats.settings import follow_settings
from bytemill.spec import AddedToken, Model, Spec


class JsonModel(Struct):
    type: str | None = None
    # The kernel reads a BPE vocabulary and its merges itself, and leaves these two empty.
    vocab: dict[str, Raw] | list[Raw] | None = None
    merges: list[Raw] | None = None
    dropout: float | None = None
    unk_token: str | None = None
    continuing_subword_prefix: str | None = None
    end_of_word_suffix: str | None = None
    fuse_unk: bool | None = None
    byte_fallback: bool | None = None
    ignore_merges: bool | None = None
    max_input_chars_per_word: int | None = None  # tells WordPiece in an old file without "type"


class JsonFile(Struct):
    model: JsonModel | None = None
    version: str | int = "1.0"
    truncation: Json | None = None
    padding: Json | None = None
    added_tokens: list[ListedToken] = []
    normalizer: Json | None = None
    pre_tokenizer: Json | None = None
    post_processor: Json | None = None
    decoder: Json | None = None
    config: Raw = Raw()  # only tekken.json has one


def parse_json(data: bytes | memoryview) -> tuple[JsonFile, TokenizerJson]:
    """The file's settings, and its vocabulary and merges."""
    try:
        vocab = TokenizerJson(data)
        return msgspec.json.decode(vocab.rest(), type=JsonFile), vocab
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise Error(f"not a valid tokenizer.json: {error}") from None


def from_json(data: bytes | str) -> Spec:
    return read_json(*parse_json(data.encode() if isinstance(data, str) else data), Config())


def read_json(file: JsonFile, vocab: TokenizerJson, config: Config, warn: Warn = unheard) -> Spec:
    source = _bpe_model(file)
    pre_tokenizer = json_steps.read_pre_tokenizer(file.pre_tokenizer)
    before, after = json_steps.read_post_processor(file.post_processor)
    model = _read_model(source, vocab, pre_tokenizer.byte_level)
    in_file = {token.content for token in file.added_tokens}
    config = config.with_class_roles(lambda token: token in in_file or vocab.find(token) is not None)
    numbered = _number_added_tokens(file.added_tokens, config.added_tokens, vocab, warn)
    added_tokens = _with_flags_of_config(numbered, config, warn)
    extras = Extras(file.pre_tokenizer, file.post_processor, file.truncation, file.padding)
    spec = Spec(
        model,
        normalizers=json_steps.read_normalizers(file.normalizer),
        splitters=pre_tokenizer.splitters,
        added_tokens=added_tokens,
        before=before,
        after=after,
        decoders=json_steps.read_decoders(file.decoder),
        extras=structs.replace(extras, overruled=added_tokens != numbered).encode(),
    )
    if (greatest := max((*before, *after), default=-1)) >= spec.vocab_size:
        raise Error(f"the post-processor adds the id {greatest}, which is not in the vocabulary")
    return follow_settings(config.apply(spec), config, warn)


def _bpe_model(file: JsonFile) -> JsonModel:
    model = file.model
    if model is None:
        raise Error('not a tokenizer: this JSON has no "model"')
    if file.version != "1.0":
        raise UnsupportedError(f"version {file.version} of tokenizer.json is not supported, only 1.0")
    if model.type is not None:
        kind = model.type
    elif model.merges is not None or model.vocab is None:
        kind = "BPE"
    elif isinstance(model.vocab, list):
        kind = "Unigram"
    else:
        kind = "WordLevel" if model.max_input_chars_per_word is None else "WordPiece"
    if kind != "BPE":
        raise UnsupportedError(f"a {kind} model is not supported, only BPE")
    if not isinstance(model.vocab, dict) or model.merges is None:
        raise Error('a BPE model needs a "vocab" object and a "merges" array')
    if model.dropout:
        raise UnsupportedError(f"BPE dropout ({model.dropout}) is not supported")
    return model


def _read_model(source: JsonModel, vocab: TokenizerJson, byte_level: bool) -> Model:
    def affix(name: str) -> bytes:
        spelling: str = getattr(source, name) or ""
        data = vocabulary.unspell(spelling) if byte_level else spelling.encode()
        if data is None:
            raise UnsupportedError(f"a {name} outside the byte-level alphabet is not supported")
        return data

    prefix, suffix = affix("continuing_subword_prefix"), affix("end_of_word_suffix")
    data, bounds, unmatchable = vocab.flatten(vocabulary.ALPHABET if byte_level else ())
    fallback = [vocab.find(f"<0x{byte:02X}>") for byte in range(256)] if source.byte_fallback else []
    if all(id is None for id in fallback):
        fallback = []
    unknown = None if source.unk_token is None else vocab.find(source.unk_token)

    # Where every byte is a token, neither the fallback nor the unknown token is ever used.
    complete = byte_level and not prefix and not suffix
    complete = complete and all(vocab.find(chr(code)) is not None for code in vocabulary.ALPHABET)
    if byte_level and fallback:
        if not complete:
            raise UnsupportedError("byte_fallback is not supported in a byte-level model that lacks bytes")
        fallback = []
    if source.unk_token is not None and unknown is None and not complete and None in (fallback or [None]):
        raise Error(f"the unknown token {source.unk_token!r} is not in the vocabulary")

    model = Model(
        data,
        bounds,
        vocab.merges(),
        byte_level,
        ignore_merges=bool(source.ignore_merges),
        unmatchable=tuple(unmatchable),
        byte_fallback=tuple(-1 if id is None else id for id in fallback),
        unknown=unknown,
        fuse_unknown=bool(source.fuse_unk),
        continuing_prefix=prefix,
        end_of_word_suffix=suffix,
    )
    _check_utf8(model)
    if unmatchable:
        parts = model.merges[:, :2]
        dead = np.isin(parts, [id for id in unmatchable if id != unknown]).any(axis=1)
        model = structs.replace(model, merge_data=model.merges[~dead].tobytes())
    return model


def _check_utf8(model: Model) -> None:
    """The tokens that were kept as the file spells them. Those in the byte-level alphabet are valid."""
    bounds = model.bounds.astype(np.intp)
    # With a NUL between them, no two broken tokens can add up to a valid character.
    if model.byte_level:
        text = b"\0".join(model.token_data[bounds[id] : bounds[id + 1]] for id in model.unmatchable)
    else:
        text = np.insert(np.frombuffer(model.token_data, np.uint8), bounds, 0).tobytes()
    try:
        text.decode()
    except UnicodeError:
        raise Error("the vocabulary is not valid UTF-8") from None


def _number_added_tokens(
    in_file: Sequence[ListedToken], in_config: Sequence[ListedToken], vocab: TokenizerJson, warn: Warn
) -> tuple[AddedToken, ...]:
    """Give the ids that tokenizers gives, which ignores those that the file states.

    A token of the vocabulary keeps its id there, and the others count on from the vocabulary's size.
    """
    tokens: dict[str, AddedToken] = {}
    moved: list[str] = []
    next_id = vocab.token_count()
    for position, listed in enumerate([*in_file, *in_config]):
        earlier = tokens.get(listed.content)
        if not listed.content or (earlier and position >= len(in_file)):
            continue
        id = earlier.id if earlier else vocab.find(listed.content)
        if id is None:
            id, next_id = next_id, next_id + 1
        if listed.id not in (id, None):
            moved.append(f"{listed.content!r} with the id {listed.id}, but it gets {id}")
        token = listed.at(id)
        tokens[listed.content] = (
            structs.replace(token, special=True) if earlier and earlier.special else token
        )
    if moved:
        others = f" (and {len(moved) - 1} more like it)" if len(moved) > 1 else ""
        warn(f"lists the added token {moved[0]}, as in tokenizers{others}")
    by_id = {token.id: token for token in tokens.values()}
    return tuple(by_id[id] for id in sorted(by_id))


def _with_flags_of_config(
    tokens: tuple[AddedToken, ...], config: Config, warn: Warn
) -> tuple[AddedToken, ...]:
    """transformers adds the tokens of added_tokens_decoder again, which replaces their flags.

    A token that is special stays so.
    """
    stated = {listed.content: listed for listed in config.overriding}
    result, changes = [], []
    for token in tokens:
        new = stated[token.content].at(token.id) if token.content in stated else token
        result.append(new := structs.replace(new, special=new.special or token.special))
        if new != token:
            flags = [flag for flag, value in token_fields(new).items() if value != getattr(token, flag)]
            changes.append(f"{' and '.join(flags)} for {token.content!r}")
    if changes:
        others = f" (and for {len(changes) - 1} more)" if len(changes) > 1 else ""
        warn(
            f"has another {changes[0]}{others} in added_tokens_decoder than in tokenizer.json; "
            "tokenizer_config.json wins, as in transformers"
        )
    return tuple(result)
