"""tokenizer.json to a Spec, as tokenizers reads it: 0.23 for version 1.0 of the file, and 1.0 for 2.0."""

from collections.abc import Sequence
from functools import partial

from msgspec import structs

from bytemill._kernels import TokenizerJson
from bytemill.errors import Error, UnsupportedError
from bytemill.formats.extras import Extras
from bytemill.formats.huggingface import steps
from bytemill.formats.huggingface.config import Config, ListedToken, Warn, token_fields, unheard
from bytemill.formats.huggingface.json_file import JsonFile, parse_json
from bytemill.formats.huggingface.models import Spellings, read_model
from bytemill.formats.huggingface.settings import follow_settings
from bytemill.spec import AddedToken, Spec
from bytemill.support.background import Background


def from_json(data: bytes | str, *, live: bool = False) -> Spec:
    """Read the text of a tokenizer.json. `live` is for the JSON that an object in memory gives of itself."""
    return read_json(*parse_json(data.encode() if isinstance(data, str) else data), Config(), live=live)


def read_json(
    file: JsonFile, parsed: TokenizerJson, config: Config, warn: Warn = unheard, *, live: bool = False
) -> Spec:
    if file.model is None:
        raise Error('not a tokenizer: this JSON has no "model"')
    if file.version == "2.0":
        from bytemill.formats.huggingface.version2 import as_version_1  # Few files need it.

        # An object of tokenizers 1.0 is built from its JSON, so its scores are rounded as a file's are.
        file, live = as_version_1(file), False
    elif file.version != "1.0":
        raise UnsupportedError(f"version {file.version} of tokenizer.json is not supported, only 1.0 and 2.0")
    assert file.model is not None
    byte_level = steps.is_byte_level(file.pre_tokenizer)
    # Unspelling the tokens in the kernels takes about as long as parsing the patterns does.
    with Background(partial(read_model, file.model, parsed, byte_level, live=live)) as reading:
        pre_tokenizer = steps.read_pre_tokenizer(file.pre_tokenizer)
        before, after = steps.read_post_processor(file.post_processor)
    model, vocab = reading.result()
    in_file = {token.content for token in file.added_tokens}
    config = config.with_default_roles(
        lambda token: token in in_file or vocab.find(token) is not None, file.role_to_token or {}
    )
    numbered = _number_added_tokens(file.added_tokens, config.added_tokens, vocab, warn)
    added_tokens = _with_flags_of_config(numbered, config, warn)
    extras = Extras(file.pre_tokenizer, file.post_processor, file.truncation, file.padding)
    spec = Spec(
        model,
        reference="tokenizers 1.0" if file.version == "2.0" else "tokenizers",
        normalizers=steps.read_normalizers(file.normalizer),
        splitters=pre_tokenizer.splitters,
        added_tokens=added_tokens,
        before=before,
        after=after,
        decoders=steps.read_decoders(file.decoder),
        extras=structs.replace(extras, overruled=added_tokens != numbered).encode(),
    )
    if (greatest := max((*before, *after), default=-1)) >= spec.vocab_size:
        raise Error(f"the post-processor adds the id {greatest}, which is not in the vocabulary")
    return _with_overruled_steps(follow_settings(config.apply(spec), config, warn), spec, file)


def _with_overruled_steps(spec: Spec, in_file: Spec, file: JsonFile) -> Spec:
    """Note the steps of the file that the folder's settings have changed."""
    pairs = {
        "normalizer": (spec.normalizers, in_file.normalizers),
        "pre_tokenizer": (spec.splitters, in_file.splitters),
        "decoder": (spec.decoders, in_file.decoders),
    }
    changed = {name: getattr(file, name) for name, (now, before) in pairs.items() if now != before}
    if not changed or not (extras := Extras.of(spec)).own_class:
        return spec
    extras.own_class.steps = changed
    return structs.replace(spec, extras=extras.encode())


def _number_added_tokens(
    in_file: Sequence[ListedToken], in_config: Sequence[ListedToken], vocab: Spellings, warn: Warn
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
    """Give the tokens the flags that the config states.

    transformers adds the tokens of added_tokens_decoder again, which replaces their flags.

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
