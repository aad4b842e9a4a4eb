"""What a tokenizer's files hold that encoding does not need, kept in `Spec.extras` to be saved again."""

from typing import Any

import msgspec
from msgspec import Struct, structs

from bytemill.spec import Spec


class OwnClass(Struct, omit_defaults=True):
    """What a folder says to a class of transformers that builds its own pipeline, such as GPT2Tokenizer."""

    settings: dict[str, Any]  # those of tokenizer_config.json, with the class's name and without any id
    # The steps of tokenizer.json that those settings overrule, as the file has them.
    steps: dict[str, Any] = {}
    is_saved: bool = False


class Extras(Struct, omit_defaults=True):
    # As tokenizer.json has them. These two also decide offsets and pairs, in other libraries.
    pre_tokenizer: dict[str, Any] | None = None
    post_processor: dict[str, Any] | None = None
    truncation: dict[str, Any] | None = None
    padding: dict[str, Any] | None = None
    # The settings of tokenizer_config.json that Roles has no place for.
    config: dict[str, Any] = {}
    # The folder's settings changed what the tokenizer's own file says, so transformers is the reference.
    overruled: bool = False
    # It was trained to give the same ids in sentencepiece, so a tokenizer.model is saved beside its JSON.
    also_sentencepiece: bool = False
    own_class: OwnClass | None = None

    @staticmethod
    def of(spec: Spec) -> "Extras":
        return msgspec.json.decode(spec.extras or b"{}", type=Extras)

    def encode(self) -> bytes:
        return msgspec.json.encode(self)


def under_own_class(spec: Spec, wanted: bool = True) -> Spec:
    """Returns `spec`, to be saved under the class and the settings that its folder had.

    Each library then reads the new folder as it read the old one, which an adapted model relies on. Any other
    tokenizer is saved under a plain class, so that every library gives bytemill's ids.
    """
    if not (own := (extras := Extras.of(spec)).own_class):
        return spec
    extras.own_class = structs.replace(own, is_saved=wanted)
    return structs.replace(spec, extras=extras.encode())


def saved_class(spec: Spec) -> OwnClass | None:
    own = Extras.of(spec).own_class
    return own if own and own.is_saved else None


def named_tokens(spec: Spec) -> dict[str, Any]:
    """Return each token that has a role, by transformers' name for it, such as `{"eos_token": "</s>"}`."""
    names = {f"{role}_token": getattr(spec.roles, role) for role in ("bos", "eos", "pad", "unk")}
    for name, token in Extras.of(spec).config.items():
        if name.endswith("_token"):  # sep, cls and mask, and a model's own, such as eot_token
            names[name] = token.get("content") if isinstance(token, dict) else token
    return {name: token for name, token in names.items() if token}
