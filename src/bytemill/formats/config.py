"""tokenizer_config.json and the files beside it: roles, the chat template, and further added tokens."""

import codecs
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from bytemill.errors import Error
from bytemill.formats.extras import Extras
from bytemill.spec import AddedToken, Roles, Spec
from bytemill.vocabulary import ID_LIMIT, usual_end_of_text

_ROLES = ("bos", "eos", "pad", "unk")
_OTHER_ROLES = ("sep", "cls", "mask")
_FLAGS = ("special", "normalized", "lstrip", "rstrip", "single_word")
# What is saved again. The rest of a config is arguments for one model's own Python class.
_KEPT = (
    *(f"{role}_token" for role in _OTHER_ROLES),
    "chat_template",
    "clean_up_tokenization_spaces",
    "model_input_names",
    "model_max_length",
    "padding_side",
    "truncation_side",
)


class ListedToken(Struct, frozen=True):
    """An added token as a file lists it. The id that it really gets may be another."""

    content: str
    id: int | None = None
    special: bool = False
    normalized: bool | None = None
    lstrip: bool = False
    rstrip: bool = False
    single_word: bool = False

    def at(self, id: int) -> AddedToken:
        if not 0 <= id < ID_LIMIT:
            raise Error(f"the id of {self.content!r} is {id}, but ids go from 0 to {ID_LIMIT - 1:,}")
        flags = {flag: getattr(self, flag) for flag in _FLAGS}
        if self.normalized is None:
            flags["normalized"] = not self.special
        return AddedToken(id, self.content, **flags)


def token_fields(token: AddedToken) -> dict[str, Any]:
    return {"content": token.content} | {flag: getattr(token, flag) for flag in _FLAGS}


class _NamedTemplate(Struct):
    name: str
    template: str


class Config(Struct, frozen=True):
    added_tokens: tuple[ListedToken, ...] = ()
    roles: Roles = Roles()
    kept: dict[str, Any] = {}

    def apply(self, spec: Spec) -> Spec:
        """`spec` with these roles and settings. Its added tokens are left to each format."""
        roles = {
            name: getattr(self.roles, name) or getattr(spec.roles, name) for name in Roles.__struct_fields__
        }
        roles["eos"] = roles["eos"] or usual_end_of_text(spec.added_tokens)
        extras = structs.replace(Extras.of(spec), config=self.kept)
        return structs.replace(spec, roles=Roles(**roles), extras=extras.encode())


def read_config(paths: Iterable[Path]) -> Config:
    """From any of sources.CONFIG_FILES, with the precedence that transformers gives them."""
    files = {path.name: _read_file(path) for path in paths}
    settings = files.get("tokenizer_config.json", {})
    try:
        if "added_tokens_decoder" not in settings:
            ids = msgspec.convert(files.get("added_tokens.json", {}), dict[str, int])
            settings |= files.get("special_tokens_map.json", {})
            special = {token.content for token in _special_tokens(settings)}
            settings["added_tokens_decoder"] = {
                str(id): {"content": content, "special": content in special} for content, id in ids.items()
            }
        return from_settings(settings | files.get("chat_template.jinja", {}))
    except msgspec.ValidationError as error:
        raise Error(f"{' or '.join(files)} has a setting of the wrong kind: {error}") from None


def _read_file(path: Path) -> dict[str, Any]:
    try:
        if path.suffix == ".jinja":
            return {"chat_template": path.read_text("utf-8-sig")}
        return msgspec.json.decode(path.read_bytes().removeprefix(codecs.BOM_UTF8), type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Error(f"{path.name} is damaged: {error}") from None


def from_settings(settings: dict[str, Any]) -> Config:
    by_id = msgspec.convert(settings.get("added_tokens_decoder") or {}, dict[int, ListedToken], str_keys=True)
    listed = [structs.replace(by_id[id], id=id) for id in sorted(by_id)]
    named = {role: _token(settings.get(f"{role}_token")) for role in _ROLES}
    kept = {name: settings[name] for name in _KEPT if settings.get(name) is not None}

    template = msgspec.convert(kept.get("chat_template"), str | list[_NamedTemplate] | None)
    if isinstance(template, list):
        template = next((entry.template for entry in template if entry.name == "default"), None)
    else:
        kept.pop("chat_template", None)
    roles = Roles(**{role: token.content for role, token in named.items() if token}, chat_template=template)
    return Config((*listed, *_special_tokens(settings)), roles, kept)


def _token(value: object) -> ListedToken | None:
    token = msgspec.convert(value, str | ListedToken | None)
    if isinstance(token, str):
        token = ListedToken(token)
    return structs.replace(token, special=True) if token and token.content else None


def _special_tokens(settings: dict[str, Any]) -> list[ListedToken]:
    """The tokens that transformers adds because they have a role, in the order in which it does."""
    values = [settings.get(f"{role}_token") for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]
    for name in ("additional_special_tokens", "extra_special_tokens"):
        more = msgspec.convert(settings.get(name) or [], list[Any] | dict[str, Any])
        values += more.values() if isinstance(more, dict) else more
    return list(filter(None, map(_token, values)))


def write_config(spec: Spec) -> bytes:
    settings: dict[str, Any] = {
        # The one name that both transformers 4 and 5 load without rebuilding the pipeline.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
    }
    settings |= {f"{role}_token": token for role in _ROLES if (token := getattr(spec.roles, role))}
    kept = Extras.of(spec).config
    settings |= kept
    if spec.roles.chat_template not in (None, from_settings(kept).roles.chat_template):
        settings["chat_template"] = spec.roles.chat_template
    settings["added_tokens_decoder"] = {token.id: token_fields(token) for token in spec.added_tokens}
    return msgspec.json.format(msgspec.json.encode(settings)) + b"\n"
