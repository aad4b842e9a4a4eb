"""What a tokenizer's files hold that encoding does not need, kept in `Spec.extras` to be saved again."""

from typing import Any

import msgspec
from msgspec import Struct

from bytemill.spec import Spec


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

    @staticmethod
    def of(spec: Spec) -> "Extras":
        return msgspec.json.decode(spec.extras or b"{}", type=Extras)

    def encode(self) -> bytes:
        return msgspec.json.encode(self)
