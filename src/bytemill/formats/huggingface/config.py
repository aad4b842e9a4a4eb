"""tokenizer_config.json and the files beside it: roles, the chat template, and further added tokens."""

import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from bytemill.errors import Error, UnsupportedError
from bytemill.formats.extras import Extras, OwnClass, saved_class
from bytemill.formats.huggingface import classes
from bytemill.formats.huggingface.classes import (
    ADVICE,
    SENTENCEPIECE,
    TokenizerClass,
    builds_pipeline,
    class_of,
)
from bytemill.formats.layout import MODEL_CONFIG, PROCESSOR_TEMPLATE, TEMPLATE_FOLDER
from bytemill.spec import AddedToken, Pattern, Replace, Roles, Spec
from bytemill.vocabulary import ID_LIMIT, usual_end_of_text

_ROLES = ("bos", "eos", "pad", "unk")
# In the order in which transformers adds those that the vocabulary lacks.
_ROLE_SETTINGS = tuple(f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask"))
_FLAGS = ("special", "normalized", "lstrip", "rstrip", "single_word")
# What is saved again, with the tokens that have a role. The rest is for one model's own Python class.
_KEPT = (
    "chat_control_tokens",
    "chat_template",
    "clean_up_tokenization_spaces",
    "model_input_names",
    "model_max_length",
    "padding_side",
    "sanitize_control_tokens",
    "split_special_tokens",
    "truncation_side",
)
# The settings that hold ids or name files, and those that `write_config` has from elsewhere.
_NOT_FOR_THE_CLASS = re.compile(
    r"added_tokens_decoder|auto_map|chat_template|model_max_length|name_or_path|vocab_size|.*_(file|token_ids?)"
)

# Is told what is odd about a tokenizer, in words that follow its name.
Warn = Callable[[str], object]


def unheard(message: str) -> None:
    pass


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


def tokens_to_list(spec: Spec) -> list[AddedToken]:
    """Return the added tokens, without SentencePiece's user-defined pieces that have a plain space.

    sentencepiece seeks those in text whose spaces have all become marks, and so never finds them.
    """
    marks_spaces = Replace(Pattern(" ", "literal"), "▁") in spec.normalizers
    return [
        token for token in spec.added_tokens if not (marks_spaces and token.verbatim and " " in token.content)
    ]


class _NamedTemplate(Struct):
    name: str
    template: str


class Config(Struct, frozen=True):
    added_tokens: tuple[ListedToken, ...] = ()
    roles: Roles = Roles()
    kept: dict[str, Any] = {}
    # All of tokenizer_config.json, and the class that transformers would load it with.
    settings: dict[str, Any] = {}
    tokenizer_class: TokenizerClass | None = None
    # The tokens of added_tokens_decoder, whose flags win over those in the tokenizer's own file.
    overriding: tuple[ListedToken, ...] = ()
    model_type: object = None  # of config.json

    def flag(self, name: str) -> bool | None:
        value = self.settings.get(name)
        if value is None or isinstance(value, bool):
            return value
        raise Error(f"{name} in tokenizer_config.json must be true or false, not {value!r}")

    def role(self, name: str) -> str | None:
        """Return the text of the token that has a role, such as "sep"."""
        token = _token(self.settings.get(f"{name}_token"))
        return token.content if token else None

    def with_default_roles(self, has_token: Callable[[str], bool], in_file: dict[str, str]) -> "Config":
        """Fill the roles that no setting mentions from the tokenizer's own file, and then from the class.

        Only tokens that the tokenizer has are taken.
        """
        known = self.tokenizer_class
        if known is None and not in_file:
            return self
        listed = {token.content for token in self.added_tokens}
        roles = (known.roles if known else {}) | in_file
        defaults = {role: token for role, token in roles.items() if token in listed or has_token(token)}
        filled = from_settings((known.settings if known else {}) | defaults | self.settings)
        return structs.replace(
            filled, tokenizer_class=known, overriding=self.overriding, model_type=self.model_type
        )

    def require_class_of(self, files: str) -> None:
        """Refuse a bare vocabulary, unless it is known what the class builds around it."""
        if (known := self.tokenizer_class) and files not in known.reads:
            raise UnsupportedError(f"{files} with {known.name} is not supported: {ADVICE}")
        # The other vocabularies show by their contents whether they fit. This one may need lower case, say.
        if not known and self.model_type and files == SENTENCEPIECE:
            raise UnsupportedError(
                f"{files} with the unknown model type {self.model_type!r} is not supported: {ADVICE}; "
                "for those of sentencepiece, load the file itself"
            )

    def apply(self, spec: Spec) -> Spec:
        """Return `spec` with these roles and settings. Its added tokens are left to each format."""
        roles = {
            name: getattr(self.roles, name) or getattr(spec.roles, name) for name in Roles.__struct_fields__
        }
        roles["eos"] = roles["eos"] or usual_end_of_text(spec.added_tokens)
        extras = structs.replace(Extras.of(spec), config=self.kept, own_class=self._own_class())
        return structs.replace(spec, roles=Roles(**roles), extras=extras.encode())

    def _own_class(self) -> OwnClass | None:
        if not (self.tokenizer_class and builds_pipeline(self.tokenizer_class)):
            return None
        settings = {
            # A token's flags are in added_tokens_decoder.
            name: _as_text(value) if name.endswith(("_token", "_special_tokens")) else value
            for name, value in self.settings.items()
            if not _NOT_FOR_THE_CLASS.fullmatch(name)
        }
        return OwnClass(settings | {"tokenizer_class": self.tokenizer_class.name})


def _as_text(value: Any) -> Any:
    """Returns a setting with each token in it as its text alone."""
    if isinstance(value, list):
        return list(map(_as_text, value))
    return value.get("content", value) if isinstance(value, dict) else value


def read_config(paths: Sequence[Path], warn: Warn = unheard, *, needs_class: bool = False) -> Config:
    """Read the files beside a tokenizer, with the precedence that transformers gives them.

    `needs_class` is for a bare vocabulary, whose ids depend on the class.
    """
    files, templates, model_config = {}, {}, {}
    for path in paths:
        if path.suffix == ".jinja":
            templates[path.stem if path.parent.name == TEMPLATE_FOLDER else "default"] = _read_text(path)
        elif path.name == PROCESSOR_TEMPLATE:
            continue
        elif path.name != MODEL_CONFIG:
            files[path.name] = read_object(path)
        else:
            try:
                model_config = read_object(path)
            except Error as error:  # Any program may keep a file of this name beside a tokenizer.
                if needs_class and not files.get("tokenizer_config.json", {}).get("tokenizer_class"):
                    raise Error(f"the tokenizer's class is unknown, since {error}") from None
                warn(f"is read without the model's type, since {error}")
    try:
        settings = _merged(files, templates, warn)
        if settings.get("chat_template") is None and (template := processor_template(paths)):
            settings["chat_template"] = template
        known = class_of(settings, model_config)
        for name in known.ignored if known else ():
            settings.pop(name, None)
        config = from_settings(settings)
        stated = "added_tokens_decoder" in files.get("tokenizer_config.json", {})
        overriding = tuple(token for token in config.added_tokens if stated and token.id is not None)
        return structs.replace(
            config,
            tokenizer_class=known,
            overriding=overriding,
            model_type=model_config.get("model_type"),
        )
    except msgspec.ValidationError as error:
        raise Error(f"{' or '.join(files)} has a setting of the wrong kind: {error}") from None


def processor_template(paths: Iterable[Path]) -> Any:
    """Return the template in chat_template.json, which transformers reads only for a model's processor."""
    return next(
        (read_object(path).get("chat_template") for path in paths if path.name == PROCESSOR_TEMPLATE), None
    )


def _merged(files: dict[str, dict[str, Any]], templates: dict[str, str], warn: Warn) -> dict[str, Any]:
    settings = dict(files.get("tokenizer_config.json", {}))
    older = files.get("special_tokens_map.json", {})
    is_recent = "added_tokens_decoder" in settings  # Then transformers reads neither of the older files.
    for name in _ROLE_SETTINGS:
        ours, theirs = _token(settings.get(name)), _token(older.get(name))
        if ours and theirs and ours.content != theirs.content:
            warn(
                f"has the {name} {ours.content!r} in tokenizer_config.json and {theirs.content!r} in "
                f"special_tokens_map.json; the {'first' if is_recent else 'second'} wins, as in transformers"
            )
    if not is_recent:
        ids = msgspec.convert(files.get("added_tokens.json", {}), dict[str, int])
        settings |= older
        special = {token.content for token in _special_tokens(settings)}
        if ids:
            settings["added_tokens_decoder"] = {
                str(id): {"content": content, "special": content in special} for content, id in ids.items()
            }
    if templates:
        listed = [{"name": name, "template": text} for name, text in templates.items()]
        template = templates["default"] if list(templates) == ["default"] else listed
        if settings.get("chat_template") not in (None, template, templates.get("default")):
            warn(
                "has one chat_template in tokenizer_config.json and another in a .jinja file; "
                "the .jinja file wins, as in transformers"
            )
        settings["chat_template"] = template
    return settings


def _read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeError as error:
        raise Error(f"{path.name} is damaged: {error}") from None


def read_object(path: Path) -> dict[str, Any]:
    """Read a file that holds a JSON object.

    Python's own reader is used, as by transformers, because it accepts Infinity and NaN.
    """
    try:
        value = json.loads(_read_text(path))
        msgspec.json.encode(value)  # Refuses a lone surrogate, which that reader lets through.
        return msgspec.convert(value, dict[str, Any])
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise Error(f"{path.name} is damaged: {error}") from None


def from_settings(settings: dict[str, Any]) -> Config:
    by_id = msgspec.convert(settings.get("added_tokens_decoder") or {}, dict[int, ListedToken], str_keys=True)
    listed = [structs.replace(by_id[id], id=id) for id in sorted(by_id)]
    named = {role: _token(settings.get(f"{role}_token")) for role in _ROLES}
    kept = {name: settings[name] for name in _KEPT if settings.get(name) is not None}
    kept |= {
        # transformers needs the "__type" in tokenizer_config.json, though not in special_tokens_map.json.
        name: {"__type": "AddedToken"} | value if isinstance(value, dict) else value
        for name, value in _named_tokens(settings).items()
        if name.removesuffix("_token") not in _ROLES
    }
    if kept.get("model_max_length") == math.inf:  # JSON has no such number, and no limit means the same.
        del kept["model_max_length"]

    template = msgspec.convert(kept.get("chat_template"), str | list[_NamedTemplate] | None)
    if isinstance(template, list):
        template = next((entry.template for entry in template if entry.name == "default"), None)
    else:
        kept.pop("chat_template", None)
    roles = Roles(**{role: token.content for role, token in named.items() if token}, chat_template=template)
    return Config((*listed, *_special_tokens(settings)), roles, kept, settings)


def _token(value: object) -> ListedToken | None:
    token = msgspec.convert(value, str | ListedToken | None)
    if isinstance(token, str):
        token = ListedToken(token)
    return structs.replace(token, special=True) if token and token.content else None


def _named_tokens(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the usual roles, and then a model's own, such as image_token."""
    named = {name: settings[name] for name in _ROLE_SETTINGS if settings.get(name) is not None}
    for name, value in settings.items():
        is_token = isinstance(value, str) or (isinstance(value, dict) and "__type" in value)
        if name.endswith("_token") and is_token:
            named[name] = value
    more = settings.get("extra_special_tokens")
    return named | (more if isinstance(more, dict) else {})


def _special_tokens(settings: dict[str, Any]) -> list[ListedToken]:
    """Return the tokens that transformers adds because they have a role, in the order in which it does."""
    values = list(_named_tokens(settings).values())
    for name in ("additional_special_tokens", "extra_special_tokens"):
        more = msgspec.convert(settings.get(name) or [], list[Any] | dict[str, Any])
        values += more.values() if isinstance(more, dict) else more
    return list(filter(None, map(_token, values)))


def write_config(spec: Spec, **overrides: object) -> bytes:
    settings: dict[str, Any] = {
        # The one name that both transformers 4 and 5 load without rebuilding the pipeline.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
    }
    if own := saved_class(spec):
        # The class would add a default token that the vocabulary lacks, at an id that no model has a row for.
        known = classes.named(own.settings["tokenizer_class"])
        defaults = () if known.template else (f"{role}_token" for role in _ROLES)
        settings = {name: None for name in defaults if name in known.roles} | own.settings
    settings |= {f"{role}_token": token for role in _ROLES if (token := getattr(spec.roles, role))}
    kept = Extras.of(spec).config
    settings |= kept
    if spec.roles.chat_template not in (None, from_settings(kept).roles.chat_template):
        settings["chat_template"] = spec.roles.chat_template
    settings["added_tokens_decoder"] = {token.id: token_fields(token) for token in tokens_to_list(spec)}
    return msgspec.json.format(msgspec.json.encode(settings | overrides)) + b"\n"
